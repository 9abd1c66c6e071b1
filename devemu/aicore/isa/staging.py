"""More ways to lay the cube unit's inputs out: filling, transposing squares, and unrolling a feature map."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Space, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa.fractals import FRACTAL, SIDE, unpacked
from devemu.aicore.isa.operands import Operand, issue
from devemu.aicore.records import Effect
from devemu.aicore.registers import FeatureMap, UnrollingRepeats
from devemu.aicore.table import transfers as table
from devemu.aicore.table.rules import REPEATS, Call
from devemu.machine.records import align
from devemu.structures import dataclass

_TABLE_UNIT = 128
"""In bytes, of a copy into the fixpipe's table."""
_LEAST_BOUNDARY = 1024


@dataclass(frozen=True)
class Fill:
    """Fills with k's bits. The word has the runs in bits 0 to 14, their length in 16 to 30 and the gap in 32 to 46."""

    opcode: str
    pipe: PipeID
    unit: int
    """In bytes, of the length and the gap."""

    def __call__(self, block: Block, d: TypedPointer, word: int, k: np.generic) -> None:
        alignment, per_unit = block.call(self.opcode).rules.alignment["dst"], self.unit // k.itemsize
        runs, length, gap = (word >> at & 0x7FFF for at in (0, 16, 32))
        start = TypedPointer(d.pointer, k.dtype)
        out = Operand.matrix(block, start, runs, length * per_unit, (length + gap) * per_unit, alignment)
        issue(block, self.opcode, self.pipe, lambda: out.put(k), [], [out])


create_cbuf_matrix = Fill("create_cbuf_matrix", PipeID.PIPE_MTE2, DATA_BLOCK)
create_ca_matrix = Fill("create_ca_matrix", PipeID.PIPE_MTE1, FRACTAL)
create_cb_matrix = Fill("create_cb_matrix", PipeID.PIPE_MTE1, FRACTAL)


def copy_cbuf_to_fbuf(
    block: Block, d: TypedPointer, a: TypedPointer, runs: int, length: int, a_gap: int, d_gap: int
) -> None:
    """Copy quantisation words into their table. The gap in L1 counts data blocks, and the rest 128 bytes."""
    call = block.call("copy_cbuf_to_fbuf")
    runs, length, alignment = call.field(table.RUNS, runs), _TABLE_UNIT * length, call.rules.alignment
    if runs and length:
        source = block.storage.access(a.pointer, length, alignment["src"], runs, length + DATA_BLOCK * a_gap)
        target = block.storage.access(d.pointer, length, alignment["dst"], runs, length + _TABLE_UNIT * d_gap)

        def work() -> None:
            target.runs()[...] = source.runs()

        block.issue("copy_cbuf_to_fbuf", PipeID.PIPE_FIX, work, [source], [target], Effect.MOVE)


@dataclass(frozen=True)
class TransposingLoad:
    """Transposes a square each repeat: one fractal of 16-bit data, four of 4-bit data, and otherwise two.

    `first` and `a_stride` count squares, and the gaps fractals.
    """

    opcode: str
    has_nibbles: bool = False

    def __call__(
        self,
        block: Block,
        d: TypedPointer,
        a: TypedPointer,
        first: int,
        repeats: int,
        a_stride: int,
        d_gap: int,
        counts_down: bool,
        d_fractal_gap: int,
    ) -> None:
        call, size = block.call(self.opcode), d.dtype.itemsize
        call.check_types(d, a)
        if not (repeats := call.field(REPEATS, repeats)):
            return
        fractal, alignment, per_element = FRACTAL // size, call.rules.alignment, 2 if self.has_nibbles else 1
        width = DATA_BLOCK // size * per_element
        side = max(SIDE, width)
        square = side * side // per_element
        lowest = a.plus(square * (first - (repeats - 1) * a_stride if counts_down else first))
        values = Operand.matrix(block, lowest, repeats, square, a_stride * square, alignment["src"])
        starts = [d.plus(at * (1 + d_fractal_gap) * fractal) for at in range(square // fractal)]
        outs = [Operand.matrix(block, at, repeats, fractal, (1 + d_gap) * fractal, alignment["dst"]) for at in starts]

        def arranged(stored: np.ndarray) -> tuple[np.ndarray, ...]:
            if self.has_nibbles:
                stored = unpacked(stored, 4).view(np.uint8) & 15
            strips = (stored[::-1] if counts_down else stored).reshape(repeats, -1, side, width)
            transposed = strips.transpose(0, 1, 3, 2).reshape(repeats, side, -1, width)
            if self.has_nibbles:
                transposed = transposed[..., ::2] | transposed[..., 1::2] << 4
            return tuple(transposed.swapaxes(1, 2).reshape(repeats, -1, fractal).swapaxes(0, 1))

        def work() -> None:
            for out, fractals in zip(outs, arranged(values.get()), strict=True):
                out.put(fractals)

        issue(block, self.opcode, PipeID.PIPE_MTE1, work, [values], outs, Effect.SHUFFLE, flow=arranged)


load_cbuf_to_ca_transpose = TransposingLoad("load_cbuf_to_ca_transpose")
load_cbuf_to_cb_transpose = TransposingLoad("load_cbuf_to_cb_transpose")
load_cbuf_to_cb_transpose_s4 = TransposingLoad("load_cbuf_to_cb_transpose", has_nibbles=True)


class Filter(NamedTuple):
    """Each pair has the width first."""

    stride: tuple[int, int]
    size: tuple[int, int]
    dilation: tuple[int, int]


@dataclass(frozen=True)
class Unrolling:
    """Takes m x k elements, from (m0, k0), of the matrix that a convolution multiplies, and stores them as `mad` wants.

    The source is [C1][H][W][C0], where C0 is one data block. A row of the matrix is a position of the filter, and a
    column is (C1, the filter's row, its column, C0). What lies outside the map is the padding value. The last C0 can
    be as short as 4 bytes, and is then stored without a gap.
    """

    opcode: str

    def __call__(
        self,
        block: Block,
        d: TypedPointer,
        a: TypedPointer,
        k: int,
        m: int,
        k0: int,
        m0: int,
        window: Filter,
        transpose: bool,
        uses_b: bool,
        channels: int,
    ) -> None:
        call, registers, size = block.call(self.opcode), block.registers, d.dtype.itemsize
        width, space = DATA_BLOCK // size, d.pointer.space
        call.check_types(d, a)
        for stride, side, dilation in zip(*window, strict=True):
            call.field(table.FILTER_STRIDE, stride), call.field(table.FILTER_SIZE, side)
            call.field(table.DILATION, dilation)
        if (shape := registers.feature_maps.get(uses_b)) is None:
            setter = "set_fmatrix_b" if uses_b else "set_fmatrix"
            block.reporter.complain("uninitialized", f"{call.name} has no map's shape\nFix: call {setter} first.")
            return
        repeats = registers.unrolling_repeats
        if not m * k * channels * min(map(min, window)) * repeats.parts * shape.width * shape.height:
            return
        if k0 % width:
            block.reporter.complain("misaligned", f"{call.name} starts at column {k0}, no multiple of {width}")
        if channels % width * size not in (0, 4, 8, 16):
            message = f"the last {channels % width} of {call.name}'s {channels} channels take none of 4, 8 and 16 bytes"
            block.reporter.complain("limit-exceeded", message)
            channels = align(channels, width)
        rows, data_blocks = range(m0, m0 + m), range(k0 // width, k0 // width + align(k, width) // width)
        if repeats.parts > 1 and not (transpose or space is Space.L0B):
            _check_repeats(call, repeats, m)
        cells = _cells(shape, window, channels, width, rows, data_blocks, repeats)
        source, padding = _Source(block, call, a, cells), _padding(registers.padding, size)

        def stored(padding: np.ndarray | int, *found: np.ndarray) -> np.ndarray:
            return _as_fractals(source.matrix(padding, *found), space, transpose)

        count = _size(len(cells.is_inside), cells.is_inside.shape[1] * cells.length, width, space, transpose)
        out = Operand.first(block, d, count, call.rules.alignment["dst"])

        def work() -> None:
            out.put(stored(padding, *(each.get() for each in source.operands)).view(d.dtype))

        issue(
            block,
            self.opcode,
            PipeID.PIPE_MTE1,
            work,
            source.operands,
            [out],
            Effect.SHUFFLE,
            flow=lambda *marks: stored(0, *marks),
        )


def _check_repeats(call: Call, repeats: UnrollingRepeats, rows: int) -> None:
    """The parts are stored as one matrix. The manual says so for those that are transposed.

    Others are served where storing each by itself gives the same.
    """
    if rows > SIDE if repeats.go_right else rows % SIDE:
        direction = "k" if repeats.go_right else "m"
        raise NotImplementedError(f"devemu does not serve {call.name} with {rows} rows repeated along {direction}")


@lru_cache
def _padding(word: int, size: int) -> np.ndarray:
    """Return a data block of it. Elements of less than 4 bytes take the word's lower half."""
    pattern = word.to_bytes(4, "little")[: max(size, 2)]
    return np.frombuffer(pattern * (DATA_BLOCK // len(pattern)), f"u{size}")


class _Rectangle(NamedTuple):
    """The rows of a feature map's strips that hold some cells. All but `places` counts elements."""

    start: int
    strips: int
    length: int
    pitch: int
    places: np.ndarray
    """Each cell's number within it."""


class _Cells(NamedTuple):
    """The longest runs that lie together in a map and its unrolled matrix: data blocks, or else the last C0."""

    length: int
    is_inside: np.ndarray
    """For each of the matrix, whether it comes from the map."""
    offsets: np.ndarray
    """Where each of those starts there."""
    rectangle: _Rectangle | None
    """If they are data blocks. It has far fewer spans."""


@lru_cache(256)
def _cells(
    shape: FeatureMap, window: Filter, channels: int, width: int, m: range, k: range, repeats: UnrollingRepeats
) -> _Cells:
    """Find those of some rows and some data blocks of columns. `width` is a data block's elements."""
    rows, data_blocks, steps = np.array(m), np.array(k), np.arange(repeats.parts) * repeats.stride
    if repeats.go_right:
        data_blocks = np.add.outer(steps, data_blocks).ravel()
    else:
        rows = np.add.outer(steps * SIDE, rows).ravel()
    (whole, rest), taps, area = divmod(channels, width), math.prod(window.size), shape.width * shape.height
    length = rest or width
    columns = np.add.outer(data_blocks * width, np.arange(0, width, length)).ravel()
    strips = np.minimum(columns // (taps * width), whole)
    depths = np.where(strips < whole, width, length)
    tap, channel = np.divmod(columns - strips * taps * width, depths)
    pixels = _pixels(shape, window, rows, tap)
    is_inside = (pixels >= 0) & (columns < taps * channels)
    offsets = (strips * area * width + channel + pixels * depths)[is_inside]
    if rest or not offsets.size:
        return _Cells(length, is_inside, offsets, None)
    strips, pixels = np.divmod(offsets // width, area)
    first, low, count = int(strips.min()), int(pixels.min()), int(np.ptp(pixels)) + 1
    taken = (first * area + low) * width, int(np.ptp(strips)) + 1, count * width, area * width
    return _Cells(length, is_inside, offsets, _Rectangle(*taken, (strips - first) * count + pixels - low))


class _Source:
    """The part of a feature map that some cells come from."""

    def __init__(self, block: Block, call: Call, a: TypedPointer, cells: _Cells) -> None:
        self._cells, self._unsigned = cells, np.dtype(f"u{a.dtype.itemsize}")
        self.operands: list[Operand] = []
        offsets, alignment, boundary = cells.offsets, call.rules.alignment["src"], block.registers.l1_boundary
        if cells.rectangle and not boundary:
            start, strips, length, pitch, self._places = cells.rectangle
            self.operands = [Operand.matrix(block, a.plus(start), strips, length, pitch, alignment)]
        elif offsets.size:
            if boundary:
                offsets = _wrapped(call, a, offsets, boundary)
                if offsets.min() < 0:  # it has left its tensor on purpose
                    a = TypedPointer(a.pointer.unbounded(), a.dtype)
            self.operands = [Operand.scattered(block, a, np.add.outer(offsets, np.arange(cells.length)), alignment)]
            self._places = np.arange(len(offsets))

    def matrix(self, padding: np.ndarray | int, *found: np.ndarray) -> np.ndarray:
        """Make the rows and columns out of the operands' values or marks."""
        length, is_inside, offsets, _ = self._cells
        taken = [each.view(self._unsigned).reshape(-1, length).take(self._places, axis=0) for each in found]
        if len(offsets) == is_inside.size:
            return taken[0].reshape(len(is_inside), -1)
        cells = np.empty((*is_inside.shape, length), self._unsigned)
        cells[...] = np.resize(padding, length)
        if taken:
            cells[is_inside] = taken[0]
        return cells.reshape(len(cells), -1)


def _wrapped(call: Call, a: TypedPointer, offsets: np.ndarray, boundary: int) -> np.ndarray:
    start, size = a.pointer.address, a.dtype.itemsize
    if boundary < _LEAST_BOUNDARY or boundary % DATA_BLOCK or start >= boundary:
        needed = f"a multiple of {DATA_BLOCK} from {_LEAST_BOUNDARY} on, and above its source at {start}"
        call.reporter.complain("limit-exceeded", f"L1's boundary is {boundary}, and {call.name} needs {needed}")
        return offsets
    return np.asarray(((start + offsets * size) % boundary - start) // size)


def _pixels(shape: FeatureMap, window: Filter, rows: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Return the pixel under each of those places of the filter, for each row, or -1 outside the map."""
    (step_x, step_y), (size_x, _), (spread_x, spread_y) = window
    across = max((shape.width + shape.left + shape.right - spread_x * (size_x - 1) - 1) // step_x + 1, 1)
    y = np.add.outer(rows // across * step_y - shape.top, taps // size_x * spread_y)
    x = np.add.outer(rows % across * step_x - shape.left, taps % size_x * spread_x)
    return np.where((y >= 0) & (y < shape.height) & (x >= 0) & (x < shape.width), y * shape.width + x, -1)


def _padded_shape(m: int, k: int, width: int, space: Space, transpose: bool) -> tuple[int, int]:
    """Return the rows, in whole fractals, and the columns of what is stored."""
    if space is Space.L0B:
        return align(k, SIDE), align(m, width)
    return (align(k, SIDE), align(m, max(SIDE, width))) if transpose else (align(m, SIDE), k)


def _size(m: int, k: int, width: int, space: Space, transpose: bool) -> int:
    rows, columns = _padded_shape(m, k, width, space, transpose)
    return rows * columns


def _as_fractals(matrix: np.ndarray, space: Space, transpose: bool) -> np.ndarray:
    """Return ZZ for L0A. L0B has ZN, which is the transposed matrix in strips, whatever `transpose` says."""
    width = DATA_BLOCK // matrix.itemsize
    rows, columns = _padded_shape(matrix.shape[0], matrix.shape[1], width, space, transpose)
    matrix = matrix.T if transpose or space is Space.L0B else matrix
    padded = matrix
    if matrix.shape != (rows, columns):
        padded = np.zeros((rows, columns), matrix.dtype)
        padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    band = rows if space is Space.L0B else SIDE
    return padded.reshape(-1, band, columns // width, width).swapaxes(1, 2).ravel()


img2colv2_cbuf_to_ca = Unrolling("img2colv2_cbuf_to_ca")
img2colv2_cbuf_to_cb = Unrolling("img2colv2_cbuf_to_cb")
