"""Typed views of GM and of a core's own memories. Bounds are checked on access, never on arithmetic."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Pointer, Space
from devemu.asc.dtypes import DataType, checked
from devemu.asc.enums import DataFormat, TPosition, space_of


def array(dtype: DataType, values: int | Sequence[float], /, fill_value: float = 0) -> np.ndarray:
    """A mutable array of scalars: of those values, or of that length."""
    numpy_type = checked(dtype)._numpy
    return np.array([fill_value] * values if isinstance(values, int) else values, numpy_type)


class ShapeInfo:
    def __init__(
        self,
        shape: Sequence[int] = (),
        original_shape: Sequence[int] | None = None,
        data_format: DataFormat = DataFormat.ND,
    ) -> None:
        self._shape = tuple(map(int, shape))
        self._original = self._shape if original_shape is None else tuple(map(int, original_shape))
        self.data_format = data_format
        most = this_block().limits.max_rank
        within("the rank", max(len(self._shape), len(self._original)), 0, most, "kernel.max_rank")

    def shape(self, dim: int) -> int:
        return self._shape[dim]

    def original_shape(self, dim: int) -> int:
        return self._original[dim]


def get_shape_size(shape_info: ShapeInfo) -> int:
    return math.prod(shape_info._shape)


class GlobalAddress:
    """What a tensor argument is inside a kernel. Adding to it counts elements."""

    def __init__(self, dtype: DataType, pointer: Pointer) -> None:
        self.dtype = dtype
        self._pointer = pointer

    def __add__(self, elements: int) -> "GlobalAddress":
        return GlobalAddress(self.dtype, self._pointer + operator.index(elements) * self.dtype.sizeof())

    def __index__(self) -> int:
        return self._pointer.address

    def __repr__(self) -> str:
        return f"GlobalAddress({self.dtype}, {self._pointer.address:#x})"


class BaseTensor:
    dtype: DataType
    _pointer: Pointer
    _bytes = 0
    _shape_info: ShapeInfo | None = None

    def __getitem__(self, index: int | slice) -> Self:
        """`t[n]` and `t[n:]` are both the view that starts n elements further on."""
        if isinstance(index, slice):
            if index.stop is not None or index.step is not None:
                raise RuntimeError("a tensor's slice has only a start, as in t[n:]")
            index = index.start or 0
        offset = operator.index(index) * self.dtype.sizeof()
        view = self._copy()
        view._pointer, view._bytes = self._pointer + offset, max(0, self._bytes - offset)
        return view

    __iter__ = None  # indexing never ends

    def _copy(self) -> Self:
        view = object.__new__(type(self))
        view.__dict__.update(self.__dict__)
        return view

    def get_size(self) -> int:
        return self._bytes // self.dtype.sizeof()

    def get_shape_info(self) -> ShapeInfo:
        return self._shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = shape_info

    def _element(self, index: int, writing: bool) -> np.ndarray:
        at = self._pointer + operator.index(index) * self.dtype.sizeof()
        return this_block().scalar(at, self.dtype._numpy, writing)

    def _load(self, index: int) -> Any:
        return self._element(index, writing=False).item()

    def _store(self, index: int, value: float) -> None:
        self._element(index, writing=True)[0] = self.dtype._scalar(value)

    def _elements(self, count: int, alignment: int = BLOCK) -> np.ndarray:
        size = within("the count", count, 0, 2**31 - 1) * self.dtype.sizeof()
        return this_block().storage.access(self._pointer, size, alignment).view(self.dtype._numpy)


class GlobalTensor(BaseTensor):
    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "_pointer"):
            raise RuntimeError("this GlobalTensor has no buffer yet: call set_global_buffer first")
        raise AttributeError(f"GlobalTensor has no {name} here")

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        if not isinstance(buffer, GlobalAddress):
            raise TypeError(f"set_global_buffer needs a GlobalAddress, not {buffer!r}")
        self.dtype, self._pointer = buffer.dtype, buffer._pointer
        self._bytes = operator.index(buffer_size or 0) * self.dtype.sizeof()

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress(self.dtype, self._pointer) + offset

    def get_value(self, offset: int) -> Any:
        """Through the data cache."""
        return self._load(offset)

    def set_value(self, offset: int, value: float) -> None:
        """Into the data cache: others see it after dcci, or when the block ends."""
        self._store(offset, value)


class LocalTensor(BaseTensor):
    """`addr` is in bytes and `tile_size` in elements. Making one reserves nothing."""

    _buffer: Any = None
    """The queue's buffer that it views, if any."""
    _user_tag = 0

    def __init__(self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0) -> None:
        self.dtype = checked(dtype)
        self._position = TPosition(pos)
        self._pointer = Pointer(space_of(self._position), operator.index(addr))
        self._bytes = operator.index(tile_size) * dtype.sizeof()

    def get_value(self, index: int) -> Any:
        return self._load(index)

    def set_value(self, index: int, value: float) -> None:
        self._store(index, value)

    def get_position(self) -> int:
        return int(self._position)

    def get_phy_addr(self, offset: int = 0) -> int:
        return self._pointer.address + offset * self.dtype.sizeof()

    def get_length(self) -> int:
        return self._bytes

    def set_size(self, size: int = 0) -> None:
        self._bytes = size * self.dtype.sizeof()

    def set_buffer_len(self, data_len: int) -> None:
        self._bytes = data_len

    def get_user_tag(self) -> int:
        tag: int = (self._buffer or self)._user_tag
        return tag

    def set_user_tag(self, tag: int = 0) -> None:
        (self._buffer or self)._user_tag = tag

    def reinterpret_cast(self, dtype: DataType) -> Self:
        if checked(dtype) == self.dtype:
            return self
        view = self._copy()
        view.dtype = dtype
        return view

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        self._pointer = src[offset]._pointer


def in_ub(*tensors: object) -> None:
    for tensor in tensors:
        if not isinstance(tensor, LocalTensor) or tensor._pointer.space is not Space.UB:
            raise TypeError(f"the vector unit works on LocalTensors in UB, not on {type(tensor).__name__} elsewhere")
