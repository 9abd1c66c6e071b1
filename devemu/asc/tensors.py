"""Typed views of GM and of a core's own memories. Bounds are checked on access, never on arithmetic."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Extent, Pointer, Space, TypedPointer
from devemu.aicore.block import this_block
from devemu.aicore.isa import scalar
from devemu.aicore.isa.operands import MOST_ELEMENTS, Operand
from devemu.aicore.rules import within
from devemu.asc.dtypes import DataType, checked, converted, int32, int64, numpy_dtype, uint64
from devemu.asc.enums import CacheMode, CacheRwMode, DataFormat, TPosition, space_of
from devemu.asc.polled import Polled, plain_index, polled
from devemu.asc.scalars import as_int32, maker, number, scalar_class
from devemu.asc.state import library_state
from devemu.asc.unknowns import UnknownScalar, marked
from devemu.asc.unsupported import lacking_members
from devemu.frames import users_site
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
    dtype: DataType,
    values: int | Iterable[float] = (),
    fill_value: float | None = None,
    *,
    length: int = 0,
    length_or_values: int | Iterable[float] | None = None,
) -> Array:
    """Make an array of those values, or of that length."""
    if length_or_values is not None:
        values = length_or_values
    fill_value = 0 if fill_value is None else fill_value
    if isinstance(values, Iterable):
        return Array(dtype, [fill_value] * length if length else values)
    return Array(dtype, [fill_value] * (length or values))


class ShapeInfo:
    def __init__(
        self,
        shape: Iterable[int] | None = None,
        original_shape: Iterable[int] | None = None,
        data_format: DataFormat | None = DataFormat.ND,
    ) -> None:
        self._shape = () if shape is None else tuple(map(int, shape))
        self._original = self._shape if original_shape is None else tuple(map(int, original_shape))
        self.data_format = DataFormat.ND if data_format is None else data_format
        most = this_block().limits.max_rank
        within("the rank", max(len(self._shape), len(self._original)), 0, most, "kernel.max_rank")

    def shape(self, dim: int) -> int:
        return as_int32(self._shape[dim])

    def original_shape(self, dim: int) -> int:
        return as_int32(self._original[dim])


def shape_of(shape_info: ShapeInfo) -> tuple[int, ...]:
    return shape_info._shape


def original_shape_of(shape_info: ShapeInfo) -> tuple[int, ...]:
    return shape_info._original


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
    shape: tuple[int, ...] | None = None
    """The shape that it was made with, if any."""
    _pointer: Pointer
    _bytes = 0
    _size_type = int32
    _shape_info: ShapeInfo | None = None

    def __getitem__(self, index: int | slice) -> Self:
        """`t[n]` and `t[n:]` are both the view that starts n elements further on."""
        if type(index) is slice:
            if index.stop is not None or index.step is not None:
                raise RuntimeError("a tensor's slice has only a start, as in t[n:]")
            index = index.start or 0
        offset, start = plain_index(index) * self.dtype.sizeof(), self._pointer
        view = self._copy()
        view._pointer = Pointer(start.space, start.address + offset, start.extent)
        view._bytes = self._bytes - offset if self._bytes > offset else 0
        return view

    def __call__(self, index: int) -> Self:
        return self[index]

    __iter__ = None  # indexing never ends

    def _copy(self) -> Self:
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__.copy()
        return view

    def get_size(self) -> Any:
        return maker(self._size_type)(self._bytes // self.dtype.sizeof())

    def get_shape_info(self) -> ShapeInfo:
        return self._shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = shape_info

    def _element(self, index: int) -> TypedPointer:
        dtype, start = numpy_dtype(self.dtype.name), self._pointer
        offset = (index if type(index) is int else plain_index(index)) * dtype.itemsize
        return TypedPointer(Pointer(start.space, start.address + offset, start.extent) if offset else start, dtype)

    def _load(self, index: int) -> Any:
        value, unknown, derived = scalar.load_tracked(this_block(), self._element(index), users_site(3))
        value = scalar_class(self.dtype.name)(value)
        if unknown:
            return marked(value, *unknown)
        return polled(value, derived.reading) if derived else value

    def _store(self, index: int, value: Any) -> None:
        if type(value) is UnknownScalar:
            value = number(value, self.dtype)  # this can drop its unknown bits
        value, unknown = (value.value, value.unknown) if type(value) is UnknownScalar else (value, None)
        value, derived = (value.plain, value.derived) if isinstance(value, Polled) else (value, None)
        scalar.store(this_block(), self._element(index), converted(value, self.dtype), unknown, derived, users_site(3))


class _UntilItHasABuffer:
    """A tensor's own attribute takes its place."""

    def __get__(self, tensor: object, kind: type) -> Any:
        if tensor is None:
            return self
        raise RuntimeError("this GlobalTensor has no buffer yet: call set_global_buffer first")


class GlobalTensor(BaseTensor):
    _size_type = int64
    dtype: Any = _UntilItHasABuffer()
    _pointer: Any = _UntilItHasABuffer()

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        if not isinstance(buffer, GlobalAddress):
            raise TypeError(f"set_global_buffer needs a GlobalAddress, not {buffer!r}")
        self.dtype, self._pointer = buffer.dtype, buffer._pointer
        self._bytes = operator.index(buffer_size or 0) * self.dtype.sizeof()

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """Take a hint about speed, which changes no value."""
        CacheMode(mode), CacheRwMode(rw_mode)

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress(self.dtype, self._pointer) + offset

    def get_value(self, offset: int) -> Any:
        """Read through the data cache."""
        return self._load(offset)

    def set_value(self, offset: int, value: float) -> None:
        """Write into the data cache. Others see it after dcci, or when the block ends."""
        self._store(offset, value)


class LocalTensor(BaseTensor):
    """`addr` is in bytes and `tile_size` in elements. Making one reserves nothing; without a size, it has no end."""

    _buffer: Any = None
    """The queue's buffer that it views, if any."""
    _user_tag = 0
    print, to_file = lacking_members("LocalTensor", "print", "to_file")

    def __init__(self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0) -> None:
        self.dtype = checked(dtype)
        self._position = TPosition(pos)
        self._bytes, start = operator.index(tile_size) * dtype.sizeof(), operator.index(addr)
        extent = Extent(start, align(start + self._bytes, DATA_BLOCK)) if self._bytes else None
        self._pointer = Pointer(space_of(self._position), start, extent)

    def get_value(self, index: int) -> Any:
        return self._load(index)

    def set_value(self, index: int, value: float) -> None:
        self._store(index, value)

    def get_position(self) -> int:
        return as_int32(self._position)

    def get_phy_addr(self, offset: int = 0) -> Any:
        view = library_state().addressed[self[offset]._pointer.address] = self[offset]
        return maker(uint64)(view._pointer.address)

    def get_length(self) -> int:
        return as_int32(self._bytes)

    def set_size(self, size: int = 0) -> None:
        self._bytes = int(size) * self.dtype.sizeof()

    def set_buffer_len(self, data_len: int) -> None:
        extent = self._pointer.extent
        if extent and data_len > (room := extent.stop - self._pointer.address):  # harmless until they are accessed
            this_block().reporter.warn("out-of-bounds", f"set_buffer_len claims {data_len} bytes of a buffer of {room}")
        self._bytes = int(data_len)

    def get_user_tag(self) -> int:
        return as_int32(self._buffer.user_tag if self._buffer else self._user_tag)

    def set_user_tag(self, tag: int = 0) -> None:
        if self._buffer:
            self._buffer.user_tag = tag
        else:
            self._user_tag = tag

    def reinterpret_cast(self, dtype: DataType) -> Self:
        if checked(dtype) == self.dtype:
            return self
        view = self._copy()
        view.dtype = dtype
        return view

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        self._pointer = src[offset]._pointer


# The rest of the library reaches a tensor's insides through these functions, so that users see only pyasc's names.


pointer_of: Callable[[BaseTensor | GlobalAddress], Pointer] = operator.attrgetter("_pointer")


def typed(tensor: BaseTensor | GlobalAddress) -> TypedPointer:
    """Return a tensor as instructions take it."""
    return TypedPointer(tensor._pointer, numpy_dtype(tensor.dtype.name))


def pointer_held_by(value: object) -> Pointer | None:
    """Return any value's pointer, if it is a tensor or an address that has one."""
    return vars(value).get("_pointer") if issubclass(type(value), BaseTensor | GlobalAddress) else None


def elements_of(tensor: BaseTensor, count: int, alignment: int = DATA_BLOCK) -> np.ndarray:
    """Return a view of the first elements, for an access by the library that is no instruction."""
    return Operand.first(this_block(), typed(tensor), int(operator.index(count)), alignment).elements


def printed(tensor: BaseTensor, count: int) -> np.ndarray:
    """Return a view of the first elements, which the library is about to print."""
    return scalar.printed(this_block(), typed(tensor), within("the count", count, 0, MOST_ELEMENTS))


def place(tensor: LocalTensor, pointer: Pointer, size: int) -> None:
    """Make a tensor view so many bytes at that place."""
    tensor._pointer, tensor._bytes = pointer, size


def view_of_buffer(buffer: object, dtype: DataType, position: TPosition, pointer: Pointer, size: int) -> LocalTensor:
    tensor = object.__new__(LocalTensor)
    tensor.dtype, tensor._position, tensor._buffer = dtype, position, buffer
    tensor._pointer, tensor._bytes = pointer, size
    return tensor


def buffer_of(tensor: object) -> Any:
    """Return the queue's buffer that a tensor views, or None."""
    return tensor._buffer if isinstance(tensor, LocalTensor) else None


def tensor_at(address: int) -> LocalTensor:
    """Return the view that an address stands for, with the type of the tensor whose get_phy_addr gave one like it."""
    known = library_state().addressed
    if (nearest := max((each for each in known if each <= address), default=None)) is None:
        raise ValueError(f"the address {address:#x} does not come from get_phy_addr")
    view: LocalTensor = known[nearest]._copy()
    view._pointer += address - nearest
    return view


def in_ub(*tensors: object) -> None:
    for tensor in tensors:
        if not isinstance(tensor, LocalTensor) or tensor._pointer.space is not Space.UB:
            raise TypeError(f"the vector unit works on LocalTensors in UB, not on {type(tensor).__name__} elsewhere")
