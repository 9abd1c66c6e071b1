"""How instructions name memory: spaces, pointers, and the spans that they touch."""

from enum import Enum
from typing import Any

import numpy as np

from devemu.frames import Site
from devemu.structures import dataclass

DATA_BLOCK = 32
"""The size of a data block in bytes. It is the unit of copies, and the alignment of most operands."""


class Space(Enum):
    """A space is one of the memories. The values are the profile's keys under `memory`."""

    GM = "gm"
    UB = "ub"
    L1 = "l1"
    L0A = "l0a"
    L0B = "l0b"
    L0C = "l0c"
    BT = "bt"
    FB = "fb"
    L0B_INDEX = "l0b_index"

    __hash__ = object.__hash__  # Enum's own is slow


@dataclass(eq=False, slots=True)
class Extent:
    """The tensor or buffer that a pointer was derived from."""

    start: int
    stop: int
    name: str = ""
    taken_away: tuple[str, Site] | None = None
    """What has ended the kernel's right to use it, and where."""
    is_used: bool = False
    is_nominal: bool = False
    """Whether going past it is only a warning."""
    key: str = ""
    """It stands for the space, bounds and name in the key of a call, once one has needed it."""


@dataclass(slots=True)
class Pointer:
    """An address in one space. Adding to it counts bytes. Without an extent, only the space's size bounds it.

    Like a span it is never changed. They are not named tuples or frozen, since those are slower to read or to make.
    """

    space: Space
    address: int
    extent: Extent | None = None

    def __add__(self, offset: int) -> "Pointer":
        return Pointer(self.space, self.address + offset, self.extent)

    def unbounded(self) -> "Pointer":
        return Pointer(self.space, self.address)


@dataclass(slots=True)
class TypedPointer:
    """What an instruction takes for an operand. As in C, its type picks the variant of the instruction."""

    pointer: Pointer
    dtype: np.dtype[Any]

    def plus(self, elements: int) -> "TypedPointer":
        return TypedPointer(self.pointer + elements * self.dtype.itemsize, self.dtype)

    def cast(self, dtype: type[np.generic]) -> "TypedPointer":
        return TypedPointer(self.pointer, np.dtype(dtype))


class Span:
    """Runs of bytes of equal size, a pitch apart."""

    __slots__ = ("area", "bytes", "pitch", "pointer", "rows", "size")

    def __init__(self, pointer: Pointer, size: int, rows: int, pitch: int, bytes: np.ndarray) -> None:
        self.pointer = pointer
        self.size, self.rows, self.pitch = size, rows, pitch
        self.area = pointer.address, size, rows, pitch
        self.bytes = bytes
        """A view of the memory, from the first run's start to the last one's end."""

    def runs(self) -> np.ndarray:
        return np.ndarray((self.rows, self.size), np.uint8, self.bytes, 0, (self.pitch, 1))
