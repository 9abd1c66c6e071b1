"""The keys by which the core knows a call that it has decoded before."""

import functools
import struct
import sys
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from enum import Enum
from operator import attrgetter
from types import FrameType, NoneType
from typing import Any, TypeVar, cast

from devemu.aicore import decoded
from devemu.aicore.addresses import Extent, Pointer, Space
from devemu.aicore.block import running_block
from devemu.asc.dtypes import ScalarOperand, converted, float32
from devemu.asc.polled import Polled
from devemu.asc.scalars import Scalar
from devemu.asc.tensors import GlobalTensor, LocalTensor, pointer_of
from devemu.frames import users_site

_Call = TypeVar("_Call", bound=Callable[..., None])

# The classes of arguments, by kind. Each enters when it is first met. Plain sets are the quickest to ask.
_INTEGERS: set[type] = {int, bool, NoneType}
"""They stand for themselves in a key, as enums do."""
_FLOATS: set[type] = {float}
_ON_CHIP: set[type] = {LocalTensor}
_STRUCTS: dict[type, Callable[[Any], tuple[Any, ...]]] = {list: tuple, tuple: tuple}
"""Each has what returns its fields."""
_bits_of = struct.Struct("d").pack


def _meet(kind: type) -> None:
    """A number that is polled or unknown notes each use, so it is of no kind that a key can have."""
    if kind in _INTEGERS or kind in _ON_CHIP or kind in _STRUCTS:
        return
    if issubclass(kind, Scalar) and not issubclass(kind, Polled):
        (_INTEGERS if issubclass(kind, int) else _FLOATS).add(kind)
    elif not kind.__module__.startswith("devemu."):
        return
    elif issubclass(kind, Enum):
        _INTEGERS.add(kind)
    elif issubclass(kind, LocalTensor):
        _ON_CHIP.add(kind)
    elif is_dataclass(kind) and len(names := [each.name for each in fields(kind)]) > 1:
        _STRUCTS[kind] = attrgetter(*names)


def _without_key(call: Callable[..., None], args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Make a call that has no key, though it may have one from now on."""
    for each in (*args, *keywords.values()):
        _meet(type(each))
        if get_fields := _STRUCTS.get(type(each)):
            for value in get_fields(each):
                _meet(type(value))
    call(*args, **keywords)


def repeatable(call: _Call, scalar_at: int | None = None, keyed: Collection[str] = (), depth: int = 2) -> _Call:
    """Have a call decoded once for each site and arguments. aicore/decoded.py says which can be.

    The argument at `scalar_at` is a number for the type of the tensor before it, which can differ each time.
    `keyed` names the registers whose values are among its arguments. `depth` is 3 if devemu calls it for the user.
    """
    scalar_name = call.__code__.co_varnames[scalar_at] if scalar_at else ""

    @functools.wraps(call)
    def repeating(*args: Any, **keywords: Any) -> None:
        block = running_block.get()
        if block is None:
            return call(*args, **keywords)
        given, scalar, in_gm = args, None, None
        if scalar_at:
            if scalar_at == len(args) and scalar_name in keywords:
                args = given = *args, keywords.pop(scalar_name)
            if len(args) > scalar_at:
                tensor, value = args[scalar_at - 1], args[scalar_at]
                is_number = type(value) in _FLOATS or (type(value) in _INTEGERS and value is not None)
                if not is_number or type(tensor) not in _ON_CHIP:
                    return _without_key(call, args, keywords)
                scalar = float(value) if tensor.dtype is float32 else converted(value, tensor.dtype)  # for speed
                given = args[:scalar_at] + args[scalar_at + 1 :]
        parts: list[Any] = [call, users_site(depth)]
        if keywords:
            parts += keywords
            given = *given, *keywords.values()
        is_pedantic = block.reporter.is_pedantic
        for each in given:
            kind = type(each)
            if kind in _ON_CHIP:
                at = pointer_of(each)
                if (extent := at.extent) is None:
                    parts += at.address, each.dtype.name, at.space
                elif extent.taken_away or (is_pedantic and not extent.is_used):
                    return call(*args, **keywords)  # a repeat does not look at its tensors
                else:
                    parts += at.address, each.dtype.name, extent.key or _new_key(extent, at.space)
            elif kind in _INTEGERS:
                parts.append(each)
            elif kind is GlobalTensor and in_gm is None:
                in_gm = pointer_of(each)
                parts += kind, each.dtype.name
            elif kind in _STRUCTS and _INTEGERS.issuperset(map(type, values := _STRUCTS[kind](each))):
                parts += kind, values
            elif kind in _FLOATS:
                parts += kind, _bits_of(each)  # 0.0 equals -0.0, and a NaN has a sign and a payload
            else:
                return _without_key(call, args, keywords)
        key = tuple(parts)
        if decoded.repeat(block, key, scalar, in_gm):
            return None
        operand = None
        if scalar_at and scalar is not None:
            operand = converted(value, tensor.dtype)
            args = *args[:scalar_at], operand.view(ScalarOperand), *args[scalar_at + 1 :]
        bound = functools.partial(call, *args, **keywords)
        return decoded.decode(block, key, _pointers_in(given), bound, operand, keyed, in_gm)

    return cast(_Call, repeating)


def _new_key(extent: Extent, space: Space) -> str:
    """A string keeps its hash."""
    extent.key = f"{space.name} {extent.start} {extent.stop} {extent.name}"
    return extent.key


def _pointers_in(arguments: tuple[Any, ...]) -> list[Pointer]:
    return [pointer_of(each) for each in arguments if type(each) in _ON_CHIP]


def as_passed_now(pointer: Pointer) -> Pointer:
    """Return the argument that a pointer stands for. A call that is being repeated has those of its first time."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_filename, frame.f_code.co_name) != (__file__, "repeating"):
        frame = frame.f_back
    if frame is None or "key" not in (names := frame.f_locals):
        return pointer
    pairs = list(zip(decoded.first_pointers(names["block"], names["key"]), _pointers_in(names["given"]), strict=False))
    found = [now for first, now in pairs if first is pointer]
    found += [now for first, now in pairs if pointer.extent and first.extent is pointer.extent]
    return found[0] if found else pointer
