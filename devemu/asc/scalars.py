"""Run-time scalars, with C's arithmetic. An operation takes the type of its leftmost one, and promotes nothing."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from devemu.asc.dtypes import DataType, checked, converted, float32, int8, int32, int64, numpy_dtype
from devemu.asc.unknowns import UnknownScalar

Operation = Callable[[Any, Any], Any]
_NUMBERS = (int, float, np.integer, np.floating)


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _divided(a: float, b: float) -> float:
    return a / b if b else math.copysign(math.inf, a) * math.copysign(1, b) if a and a == a else math.nan


def _rejected(*operands: float) -> float:
    raise TypeError("a run-time scalar has no ** or ~, and a float none of %, &, |, ^, << and >>")


_FOR_BOTH: dict[str, Operation] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "pow": _rejected}
_ON_INTEGERS = _FOR_BOTH | {
    "truediv": _quotient,
    "floordiv": _quotient,
    "mod": lambda a, b: a - b * _quotient(a, b),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lshift": lambda a, b: a << min(b, 64),
    "rshift": operator.rshift,
}
_ON_FLOATS = dict.fromkeys(_ON_INTEGERS, _rejected) | _FOR_BOTH | {"truediv": _divided, "floordiv": _divided}


class Scalar:
    """Each is also a Python int or float."""

    __slots__ = ()
    dtype: ClassVar[DataType]

    def cast(self, dtype: DataType) -> Any:
        if self.dtype.is_int() != checked(dtype).is_int() and self.dtype.sizeof() != dtype.sizeof():
            raise TypeError(f"a cast between integer and float needs equal widths, unlike {self.dtype} and {dtype}")
        return number(self, dtype)

    def ceildiv(self: Any, other: Any) -> Any:
        return (self + other - 1) / other

    def __reduce__(self) -> tuple[Any, ...]:
        return number, ((int if self.dtype.is_int() else float)(self), self.dtype)  # type: ignore[call-overload, arg-type]


def _converter(dtype: DataType) -> Callable[[Any], Any]:
    """Return a function that gives the plain number that the type can hold."""
    if dtype.is_float():
        rounded = numpy_dtype(dtype.name).type
        return lambda value: float(rounded(float(value)))
    modulus = 1 << 8 * dtype.sizeof()
    half = modulus // 2 if dtype.is_signed() else 0
    return lambda value: (int(value) + half) % modulus - half


@functools.cache
def maker(dtype: DataType) -> Callable[[Any], Any]:
    """Return a function that converts any number to a scalar of that type."""
    base, convert = float if dtype.is_float() else int, _converter(dtype)

    def make(value: Any) -> Any:
        return value.through(make) if type(value) is UnknownScalar else kind(convert(value))

    def methods(operation: Operation) -> tuple[Operation, Operation]:
        def forward(self: Any, other: Any) -> Any:
            if type(other) is UnknownScalar or not isinstance(other, _NUMBERS):
                return NotImplemented
            return kind(convert(operation(base(self), convert(other))))

        def reflected(self: Any, other: Any) -> Any:
            if not isinstance(other, _NUMBERS):
                return NotImplemented
            return kind(convert(operation(convert(other), base(self))))

        return forward, reflected

    def wrapping_rarely(exact: Operation, general: Operation) -> Operation:
        """Most sums and products are offsets, which fit the type."""
        most = 1 << 8 * dtype.sizeof() - 1

        def forward(self: Any, other: Any) -> Any:
            if (type(other) is int or type(other) is kind) and 0 <= (result := exact(self, other)) < most:
                return kind(result)
            return general(self, other)

        return forward

    members: dict[str, Any] = {
        "__slots__": (),
        "dtype": dtype,
        "__pos__": make,
        "__invert__": _rejected,
        "__neg__": lambda self: make(-base(self)),
    }
    for name, operation in (_ON_FLOATS if dtype.is_float() else _ON_INTEGERS).items():
        members[f"__{name}__"], members[f"__r{name}__"] = methods(operation)
    for name in ("__add__", "__sub__", "__mul__") if dtype.is_int() else ():
        members[name] = wrapping_rarely(getattr(int, name), members[name])
    kind = type(dtype.name, (Scalar, base), members)
    return make


@functools.cache
def scalar_class(name: str) -> Callable[[Any], Any]:
    """Return the class itself, which takes only values that the type holds."""
    return type(maker(DataType(name))(0))


def number(value: Any, dtype: DataType) -> Any:
    return maker(checked(dtype))(value)


as_int32: Callable[[Any], int] = maker(int32)
_Int32, _Int8, _as_float32 = scalar_class(int32.name), scalar_class(int8.name), maker(float32)


def run_time(value: Any) -> Any:
    """Type a plain number as the compiler would. Anything else, and an integer too large for that, stays."""
    kind = type(value)
    if kind is int:
        return _Int32(value) if -(1 << 31) <= value < 1 << 31 else value
    if kind is float:
        return _as_float32(value)
    if kind is bool:
        return _Int8(value)
    if kind is UnknownScalar:
        return value.through(run_time)
    if kind is tuple:
        return tuple(map(run_time, value))
    if isinstance(value, np.generic) and value.dtype.kind in "iufbV":
        return number(value.item(), int8 if value.dtype.kind == "b" else DataType(value.dtype.name))
    return value


def bits_of_number(value: Any) -> bytes:
    """Return a number's bytes, in the type that the compiler gives it."""
    value = run_time(value)
    return converted(value, getattr(value, "dtype", int64)).tobytes()


class _Literal(float):
    """A float that lets a run-time integer on its right decide the type, which Python's own would not."""

    __slots__ = ()


def _deferring(name: str) -> Operation:
    own = getattr(float, name)
    return lambda self, other: NotImplemented if isinstance(other, Scalar) else own(self, other)


for _name in ("__add__", "__sub__", "__mul__", "__truediv__", "__floordiv__", "__mod__"):
    setattr(_Literal, _name, _deferring(_name))


def leading(left: Any) -> Any:
    return _Literal(left) if type(left) is float else left


def range(*bounds: int) -> Iterator[Any]:
    """Count in int32. It always tests `i < stop`, so it cannot count down."""
    steps = builtins.range(*bounds)
    if steps.step < 0 and steps.start < steps.stop:
        raise ValueError("this loop would never end: a kernel's range always tests i < stop")
    fits = steps.start >= -(1 << 31) and steps.stop <= 1 << 31
    return map(_Int32 if fits else as_int32, steps if steps.step > 0 else ())


def carried(value: Any) -> Any:
    """Type what a run-time loop assigns to a name from before it."""
    return run_time(value) if value.__class__ in (int, float) else value
