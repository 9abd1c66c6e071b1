"""The keys by which the core knows a call that it has decoded before."""

import functools
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from enum import Enum
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar, cast

from devemu.aicore import decoded
from devemu.aicore.block import running_block
from devemu.asc.dtypes import ScalarOperand, converted, float32
from devemu.asc.polled import Polled
from devemu.asc.scalars import Scalar
from devemu.asc.tensors import GlobalTensor, LocalTensor, pointer_of
from devemu.frames import users_site

_Call = TypeVar("_Call", bound=Callable[..., None])
_INTEGER, _FLOAT, _TENSOR, _IN_GM, _STRUCT, _LIST, _OTHER = range(7)
"""Only an integer's is false."""


class _Kinds(dict[type, int]):
    """A number that is polled or unknown notes each use, so it is of no kind that a key can have."""

    def __missing__(self, kind: type) -> int:
        self[kind] = _OTHER
        if kind is NoneType:
            self[kind] = _INTEGER
        elif kind in (int, bool, float) or (issubclass(kind, Scalar) and not issubclass(kind, Polled)):
            self[kind] = _INTEGER if issubclass(kind, int) else _FLOAT
        elif kind.__module__.startswith("devemu."):
            if issubclass(kind, Enum):
                self[kind] = _INTEGER
            elif issubclass(kind, LocalTensor):
                self[kind] = _TENSOR
            elif issubclass(kind, GlobalTensor):
                self[kind] = _IN_GM
            elif is_dataclass(kind) and len(names := [each.name for each in fields(kind)]) > 1:
                self[kind], _FIELDS[kind] = _STRUCT, attrgetter(*names)
        elif kind in (list, tuple):
            self[kind] = _LIST
        return self[kind]


_KINDS = _Kinds()
_FIELDS: dict[type, Callable[[Any], tuple[Any, ...]]] = {}
_kind_of = _KINDS.__getitem__


def repeatable(call: _Call, scalar_at: int | None = None, keyed: Collection[str] = (), depth: int = 2) -> _Call:
    """Have a call decoded once for each site and arguments. aicore/decoded.py says which can be.

    The argument at `scalar_at` is a number for the type of the tensor before it, which can differ each time.
    `keyed` names the registers whose values are among its arguments. `depth` is 3 if devemu calls it for the user.
    """

    @functools.wraps(call)
    def repeating(*args: Any, **keywords: Any) -> None:
        block, given = running_block.get(), args
        scalar: object = None
        if block is None:
            return call(*args, **keywords)
        if scalar_at == len(args) and "scalar" in keywords:
            args = given = *args, keywords.pop("scalar")
        if scalar_at and len(args) > scalar_at:
            tensor, value = args[scalar_at - 1], args[scalar_at]
            if _KINDS[type(tensor)] != _TENSOR or _KINDS[type(value)] > _FLOAT or value is None:
                return call(*args, **keywords)
            scalar = float(value) if tensor.dtype is float32 else converted(value, tensor.dtype)  # the first is quicker
            given = args[:scalar_at] + args[scalar_at + 1 :]
        parts: list[Any] = [call, users_site(depth)]
        if keywords:
            parts += keywords
            given = *given, *keywords.values()
        extents, in_gm = [], None
        for each in given:
            if (kind := _KINDS[type(each)]) == _TENSOR:
                at = pointer_of(each)
                space, address, extent = at.space, at.address, at.extent
                if extent:
                    parts += space, address, each.dtype.name, extent.start, extent.stop, extent.name
                    extents.append(extent)
                else:
                    parts += space, address, each.dtype.name, None
            elif kind == _INTEGER:
                parts.append(each)
            elif kind == _IN_GM and in_gm is None:
                in_gm = pointer_of(each)
                parts += GlobalTensor, each.dtype.name
            elif kind == _STRUCT and not any(map(_kind_of, map(type, values := _FIELDS[type(each)](each)))):
                parts += type(each), values
            elif kind == _LIST and not any(map(_kind_of, map(type, each))):
                parts += list, tuple(each)
            else:
                return call(*args, **keywords)
        key = tuple(parts)
        if decoded.repeat(block, key, extents, scalar, in_gm):
            return None
        operand = None
        if scalar_at and scalar is not None:
            operand = converted(value, tensor.dtype)
            args = *args[:scalar_at], operand.view(ScalarOperand), *args[scalar_at + 1 :]
        return decoded.decode(block, key, extents, functools.partial(call, *args, **keywords), operand, keyed, in_gm)

    return cast(_Call, repeating)
