"""The vector unit's element-by-element operations, in their count forms."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.philox import fill_philox
from devemu.aicore.pipes import PipeID
from devemu.asc.dtypes import DataType, uint32
from devemu.asc.tensors import LocalTensor, in_ub

Formula = Callable[..., Any]


def on_vector_pipe(work: Callable[[], object]) -> None:
    this_block().pipes.issue(PipeID.PIPE_V, work)


def same_type(name: str, *tensors: LocalTensor) -> DataType:
    in_ub(*tensors)
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise TypeError(f"{name} needs one type throughout, not {', '.join(str(each.dtype) for each in tensors)}")
    return tensors[0].dtype


def _apply(name: str, formula: Formula, takes: str, dst: LocalTensor, sources: tuple[Any, ...], count: int) -> None:
    """`formula` gets the sources, and then dst's old values as `out`. Sources that are not tensors are scalars."""
    tensors = [source for source in sources if not isinstance(source, np.ndarray)]
    dtype = same_type(name, dst, *tensors)
    if takes not in dtype.name:
        raise TypeError(f"{name} needs a {takes} type, not {dtype}")
    out = dst._elements(count)
    operands = [source if isinstance(source, np.ndarray) else source._elements(count) for source in sources]
    on_vector_pipe(lambda: formula(*operands, out=out))


class Unary(Protocol):
    def __call__(self, dst: LocalTensor, src: LocalTensor, count: int, is_set_mask: bool = True) -> None: ...


class Binary(Protocol):
    def __call__(
        self, dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int, is_set_mask: bool = True
    ) -> None: ...


class WithScalar(Protocol):
    def __call__(
        self, dst: LocalTensor, src: LocalTensor, scalar: float, count: int, is_set_mask: bool = True
    ) -> None: ...


def _rename(operation: Any, name: str) -> None:
    operation.__name__ = operation.__qualname__ = name


def _unary(name: str, formula: Formula, takes: str = "") -> Unary:
    def operation(dst: LocalTensor, src: LocalTensor, count: int, is_set_mask: bool = True) -> None:
        _apply(name, formula, takes, dst, (src,), count)

    _rename(operation, name)
    return operation


def _binary(name: str, formula: Formula, takes: str = "") -> Binary:
    def operation(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int, is_set_mask: bool = True) -> None:
        _apply(name, formula, takes, dst, (src0, src1), count)

    _rename(operation, name)
    return operation


def _with_scalar(name: str, formula: Formula, takes: str = "") -> WithScalar:
    def operation(dst: LocalTensor, src: LocalTensor, scalar: float, count: int, is_set_mask: bool = True) -> None:
        _apply(name, formula, takes, dst, (src, same_type(name, dst)._scalar(scalar)), count)

    _rename(operation, name)
    return operation


def _relu(x: np.ndarray, out: np.ndarray) -> None:
    np.maximum(x, np.zeros((), x.dtype), out=out)


abs = _unary("abs", np.abs)
exp = _unary("exp", np.exp, "float")
ln = _unary("ln", np.log, "float")
sqrt = _unary("sqrt", np.sqrt, "float")
rsqrt = _unary("rsqrt", lambda x, out: np.copyto(out, 1 / np.sqrt(x.astype(np.float64)), "unsafe"), "float")
reciprocal = _unary("reciprocal", np.reciprocal, "float")
relu = _unary("relu", _relu)
bitwise_not = _unary("bitwise_not", np.invert, "int")

add = _binary("add", np.add)
sub = _binary("sub", np.subtract)
mul = _binary("mul", np.multiply)
div = _binary("div", np.divide, "float")
max = _binary("max", np.maximum)
min = _binary("min", np.minimum)
bitwise_and = _binary("bitwise_and", np.bitwise_and, "int")
bitwise_or = _binary("bitwise_or", np.bitwise_or, "int")
add_relu = _binary("add_relu", lambda a, b, out: _relu(a + b, out))
sub_relu = _binary("sub_relu", lambda a, b, out: _relu(a - b, out))
mul_add_dst = _binary("mul_add_dst", lambda a, b, out: np.add(a * b, out, out=out))
fused_mul_add = _binary("fused_mul_add", lambda a, b, out: np.add(a * out, b, out=out))
fused_mul_add_relu = _binary("fused_mul_add_relu", lambda a, b, out: _relu(a * out + b, out))

adds = _with_scalar("adds", np.add)
muls = _with_scalar("muls", np.multiply)
divs = _with_scalar("divs", np.divide, "float")
maxs = _with_scalar("maxs", np.maximum)
mins = _with_scalar("mins", np.minimum)
shift_left = _with_scalar("shift_left", np.left_shift, "int")
shift_right = _with_scalar("shift_right", np.right_shift, "int")
leaky_relu = _with_scalar("leaky_relu", lambda x, s, out: np.copyto(out, np.where(x >= 0, x, x * s)), "float")
axpy = _with_scalar("axpy", lambda x, s, out: np.add(x * s, out, out=out), "float")


def duplicate(dst: LocalTensor, scalar: float, count: int) -> None:
    value = same_type("duplicate", dst)._scalar(scalar)
    _apply("duplicate", lambda scalar, out: out.fill(scalar), "", dst, (value,), count)


def cast(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: int) -> None:
    """Saturates unless CTRL's cast bit is set."""
    in_ub(dst, src)
    out, values, mode, saturate = (
        dst._elements(count),
        src._elements(count),
        RoundMode(round_mode),
        this_block().saturates,
    )
    on_vector_pipe(lambda: np.copyto(out, convert(values, out.dtype, mode, saturate)))


def philox(dst: LocalTensor, key: int, position: int, stream: int, positions: int, streams: int) -> None:
    """Philox4x32-10 words as [position][word][stream]. A counter is a 64-bit position, then a 64-bit stream."""
    if same_type("philox", dst) != uint32:
        raise TypeError(f"philox makes uint32, not {dst.dtype}")
    out = dst._elements(positions * 4 * streams).reshape(positions, 4, streams)
    on_vector_pipe(lambda: fill_philox(out, key, position, stream))
