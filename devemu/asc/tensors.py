"""Typed views of GM and of a core's own memories. Bounds are checked on access, never on arithmetic."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Extent, Pointer, Space, Span
from devemu.asc.dtypes import DataType, checked, int32, int64, uint64
from devemu.asc.enums import CacheMode, CacheRwMode, DataFormat, TPosition, space_of
from devemu.asc.scalars import as_int32, maker, number
from devemu.asc.unsupported import missing_member
from devemu.machine.records import align


class Array:
    """A mutable array of run-time scalars."""

    def __init__(self, dtype: DataType, values: Iterable[float]) -> None:
        self.dtype = dtype
        self._values = [number(each, dtype) for each in values]

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> Any:
        return self._values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __setitem__(self, index: int, value: float) -> None:
        self._values[index] = number(value, self.dtype)

    def __repr__(self) -> str:
        return repr(self._values)


def array(
    dtype: DataType, values: int | Iterable[float] = (), fill_value: float | None = None, *, length: int = 0
) -> Array:
    """Of those values, or of that length."""
    if isinstance(values, Iterable):
        return Array(dtype, [fill_value or 0] * length if length else values)
    return Array(dtype, [fill_value or 0] * (length or values))


class ShapeInfo:
    def __init__(
        self,
        shape: Iterable[int] = (),
        original_shape: Iterable[int] | None = None,
        data_format: DataFormat = DataFormat.ND,
    ) -> None:
        self._shape = tuple(map(int, shape))
        self._original = self._shape if original_shape is None else tuple(map(int, original_shape))
        self.data_format = data_format
        most = this_block().limits.max_rank
        within("the rank", max(len(self._shape), len(self._original)), 0, most, "kernel.max_rank")

    def shape(self, dim: int) -> int:
        return as_int32(self._shape[dim])

    def original_shape(self, dim: int) -> int:
        return as_int32(self._original[dim])


def get_shape_size(shape_info: ShapeInfo) -> int:
    return as_int32(math.prod(shape_info._shape))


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
    _size_type = int32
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

    def get_size(self) -> Any:
        return maker(self._size_type)(self._bytes // self.dtype.sizeof())

    def get_shape_info(self) -> ShapeInfo:
        return self._shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = shape_info

    def _element(self, index: int, writing: bool) -> np.ndarray:
        at = self._pointer + operator.index(index) * self.dtype.sizeof()
        return this_block().scalar(at, self.dtype._numpy, writing)

    def _load(self, index: int) -> Any:
        return maker(self.dtype)(self._element(index, writing=False).item())

    def _store(self, index: int, value: float) -> None:
        self._element(index, writing=True)[0] = self.dtype._scalar(value)

    def _span(self, count: int, alignment: int = BLOCK) -> Span:
        size = within("the count", count, 0, 2**31 - 1) * self.dtype.sizeof()
        return this_block().storage.access(self._pointer, size, alignment)

    def _elements(self, count: int, alignment: int = BLOCK) -> np.ndarray:
        """For an access that is no operation of a pipe."""
        return self._span(count, alignment).bytes.view(self.dtype._numpy)


class GlobalTensor(BaseTensor):
    _size_type = int64

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "_pointer"):
            raise RuntimeError("this GlobalTensor has no buffer yet: call set_global_buffer first")
        return missing_member(self, name)

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        if not isinstance(buffer, GlobalAddress):
            raise TypeError(f"set_global_buffer needs a GlobalAddress, not {buffer!r}")
        self.dtype, self._pointer = buffer.dtype, buffer._pointer
        self._bytes = operator.index(buffer_size or 0) * self.dtype.sizeof()

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """A hint about speed, which changes no value."""
        CacheMode(mode), CacheRwMode(rw_mode)

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress(self.dtype, self._pointer) + offset

    def get_value(self, offset: int) -> Any:
        """Through the data cache."""
        return self._load(offset)

    def set_value(self, offset: int, value: float) -> None:
        """Into the data cache: others see it after dcci, or when the block ends."""
        self._store(offset, value)


class LocalTensor(BaseTensor):
    """`addr` is in bytes and `tile_size` in elements. Making one reserves nothing; without a size, it has no end."""

    _buffer: Any = None
    """The queue's buffer that it views, if any."""
    _user_tag = 0
    __getattr__ = missing_member

    def __init__(self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0) -> None:
        self.dtype = checked(dtype)
        self._position = TPosition(pos)
        self._bytes, start = operator.index(tile_size) * dtype.sizeof(), operator.index(addr)
        extent = Extent(start, align(start + self._bytes, BLOCK)) if self._bytes else None
        self._pointer = Pointer(space_of(self._position), start, extent)

    def get_value(self, index: int) -> Any:
        return self._load(index)

    def set_value(self, index: int, value: float) -> None:
        self._store(index, value)

    def get_position(self) -> int:
        return as_int32(self._position)

    def get_phy_addr(self, offset: int = 0) -> Any:
        view = this_block().addressed[self[offset]._pointer.address] = self[offset]
        return maker(uint64)(view._pointer.address)

    @staticmethod
    def _at(address: int) -> "LocalTensor":
        """The view that an address stands for, with the type of the tensor whose get_phy_addr gave one like it."""
        known = this_block().addressed
        if (nearest := max((each for each in known if each <= address), default=None)) is None:
            raise ValueError(f"the address {address:#x} does not come from get_phy_addr")
        view: LocalTensor = known[nearest]._copy()
        view._pointer += address - nearest
        return view

    def get_length(self) -> int:
        return as_int32(self._bytes)

    def set_size(self, size: int = 0) -> None:
        self._bytes = int(size) * self.dtype.sizeof()

    def set_buffer_len(self, data_len: int) -> None:
        extent = self._pointer.extent
        if extent and data_len > (room := extent.stop - self._pointer.address):  # harmless until they are accessed
            this_block().checker.warn("out-of-bounds", f"set_buffer_len claims {data_len} bytes of a buffer of {room}")
        self._bytes = int(data_len)

    def get_user_tag(self) -> int:
        return as_int32((self._buffer or self)._user_tag)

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
