"""Where a matrix's elements lie in the cube unit's memories.

A fractal has 16 rows of one data block each, or of 16 elements in L0C. NZ cuts a matrix into strips of columns as wide
as a fractal, and stores one after the other. ZZ stores fractals row by row. ZN is the NZ of the transposed matrix.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.operands import Operand
from devemu.machine.records import align

SIDE = 16
FRACTAL = SIDE * DATA_BLOCK
"""In bytes, outside L0C."""


def unpacked(packed: np.ndarray, bits: int) -> np.ndarray:
    """Return the signed fields of that width in each byte, the lowest first, along the last axis."""
    shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    fields = (packed.view(np.uint8)[..., None] << shifts).view(np.int8) >> 8 - bits
    return np.reshape(fields, (*packed.shape[:-1], -1))


def _swapped(stored: np.ndarray, outer: int, inner: int, width: int) -> np.ndarray:
    """Return [..][outer][inner] runs of that width as [..][inner][outer]. NumPy is slow to transpose short runs."""
    runs = stored.reshape(-1, width)
    return runs.take(_swapped_order(len(runs), outer, inner), 0)


@lru_cache
def _swapped_order(count: int, outer: int, inner: int) -> np.ndarray:
    return np.arange(count).reshape(-1, outer, inner).swapaxes(1, 2).ravel()


class Factor(NamedTuple):
    """An input of a multiply. It takes whole fractals, whose spare elements are ignored."""

    operands: list[Operand]
    matrix: Callable[..., np.ndarray]
    """Picks the matrix out of the operands' values."""
    marks: Callable[..., np.ndarray] | None = None
    """The same for their marks, if that differs."""

    @classmethod
    def vector(cls, block: Block, at: TypedPointer, length: int, alignment: int) -> Self:
        return cls([Operand.first(block, at, length, alignment)], np.atleast_2d)

    @classmethod
    def zz(cls, block: Block, at: TypedPointer, rows: int, columns: int, row_length: int, alignment: int) -> Self:
        """`row_length` is the number of columns that the fractals are laid out for."""
        width, bands = DATA_BLOCK // at.dtype.itemsize, align(rows, SIDE) // SIDE
        taken, pitch = SIDE * align(columns, width), SIDE * align(row_length, width)

        def matrix(stored: np.ndarray) -> np.ndarray:
            return _swapped(stored, taken // (SIDE * width), SIDE, width).reshape(bands * SIDE, -1)[:rows, :columns]

        return cls([Operand.matrix(block, at, bands, taken, pitch, alignment)], matrix)

    @classmethod
    def nz(cls, block: Block, at: TypedPointer, rows: int, columns: int, alignment: int) -> Self:
        width, height = DATA_BLOCK // at.dtype.itemsize, align(rows, SIDE)

        def matrix(stored: np.ndarray) -> np.ndarray:
            return _swapped(stored, align(columns, width) // width, height, width).reshape(height, -1)[:rows, :columns]

        return cls([Operand.first(block, at, height * align(columns, width), alignment)], matrix)

    @classmethod
    def zn(cls, block: Block, at: TypedPointer, rows: int, columns: int, alignment: int) -> Self:
        transposed = cls.nz(block, at, columns, rows, alignment)
        return cls(transposed.operands, lambda stored: transposed.matrix(stored).T)

    def get(self) -> np.ndarray:
        return self.matrix(*map(Operand.get, self.operands))

    def of_marks(self, marks: Sequence[np.ndarray]) -> np.ndarray:
        return (self.marks or self.matrix)(*marks)


class Strips:
    """Exactly the elements of a matrix in NZ: one operand for its whole strips, and one for a narrower last strip."""

    def __init__(
        self,
        block: Block,
        at: TypedPointer,
        rows: int,
        columns: int,
        pitch: int,
        alignment: int,
        width: int = SIDE,
        last_width: int = SIDE,
    ) -> None:
        """`pitch` counts the elements from one strip's start to the next.

        The rows of a narrower last strip are `last_width` apart.
        """
        self._rows, self._width = rows, width
        self._whole, self._rest = divmod(columns, width)
        self.operands: list[Operand] = []
        if self._whole:
            self.operands.append(Operand.matrix(block, at, self._whole, rows * width, pitch, alignment))
        if self._rest:
            last = at.plus(self._whole * pitch)
            self.operands.append(
                Operand.matrix(block, last, rows, self._rest, last_width, 1 if self._whole else alignment)
            )

    def join(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Make the matrix out of each operand's values or marks."""
        if not self._whole:
            return parts[0]
        whole = _swapped(parts[0], self._whole, self._rows, self._width).reshape(self._rows, -1)
        return np.hstack([whole, parts[1]]) if self._rest else whole

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        if not self._whole:
            return [matrix]
        edge = self._whole * self._width
        whole = _swapped(matrix[:, :edge], self._rows, self._whole, self._width).reshape(self._whole, -1)
        return [whole, matrix[:, edge:]] if self._rest else [whole]

    def get(self) -> np.ndarray:
        return self.join([each.get() for each in self.operands])

    def put(self, matrix: np.ndarray) -> None:
        for operand, part in zip(self.operands, self.split(matrix), strict=True):
            operand.put(part)


class Rows(NamedTuple):
    """A plain matrix, to stand where `Strips` can."""

    operands: list[Operand]

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        return [matrix]


def spare_parts(block: Block, at: TypedPointer, rows: int, columns: int) -> list[Operand]:
    """Return what a product in L0C leaves over of its last fractals, below it and to its right."""
    height, (whole, rest) = align(rows, SIDE), divmod(columns, SIDE)
    strips, spare = align(columns, SIDE) // SIDE, []
    if rows < height:
        spare.append(Operand.matrix(block, at.plus(rows * SIDE), strips, (height - rows) * SIDE, height * SIDE))
    if rest:
        spare.append(Operand.matrix(block, at.plus(whole * height * SIDE + rest), rows, SIDE - rest, SIDE))
    return spare
