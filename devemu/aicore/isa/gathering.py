"""The vector instructions that find their elements by offsets or patterns. Offsets have 32 bits, and count bytes."""

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.lanes import MOST_COUNTED, Lanes, checked_repeats, cover, first_lanes, lanes_per_repeat
from devemu.aicore.isa.operands import Operand, on_vector_pipe, read_now
from devemu.aicore.isa.special import WORD
from devemu.aicore.records import Effect
from devemu.aicore.rules import within

_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}
"""vreducev2's own patterns keep one lane of each so many. The second number says which."""


def read_offsets(
    block: Block, opcode: str, offsets: TypedPointer, which: np.ndarray, alignment: int, displacement: int = 0
) -> np.ndarray:
    """Return some of the offsets, each with the displacement added."""
    found = read_now(block, opcode, Operand.scattered(block, offsets.cast(np.uint32), which))
    found = found.astype(np.int64) + displacement
    if len(odd := found[found % alignment != 0]):
        block.reporter.complain("misaligned", f"the offset {odd[0]} is not a multiple of {alignment}")
    return found


def _shuffle(block: Block, opcode: str, out: Operand, values: Operand) -> None:
    on_vector_pipe(block, opcode, lambda: out.put(values.get().copy()), [values], [out], Effect.SHUFFLE)


def vgather(
    block: Block,
    d: TypedPointer,
    offsets: TypedPointer,
    base: TypedPointer,
    d_repeat: int,
    repeats: int,
    displacement: int = 0,
) -> None:
    """Fetch each lane from its offset. Offsets count from `displacement` bytes past the base, which is aligned."""
    covered, size = cover(block, [d], repeats, (1, d_repeat)), d.dtype.itemsize
    places = read_offsets(block, "vgather", offsets, covered.places, size, displacement) // size
    _shuffle(block, "vgather", covered.operands[0], Operand.scattered(block, base, places))


def vscatter(
    block: Block,
    base: TypedPointer,
    offsets: TypedPointer,
    a: TypedPointer,
    a_repeat: int,
    repeats: int,
    displacement: int = 0,
) -> None:
    """Put each lane at its offset, as the reverse of vgather."""
    covered, size = cover(block, [a], repeats, (1, a_repeat)), a.dtype.itemsize
    places = read_offsets(block, "vscatter", offsets, covered.places, size, displacement) // size
    _shuffle(block, "vscatter", Operand.scattered(block, base, places), covered.operands[0])


def _all_lanes(d: TypedPointer, repeats: int) -> Lanes:
    width = lanes_per_repeat([d])
    return first_lanes(checked_repeats(repeats) * width, width)


def vgatherb(
    block: Block, d: TypedPointer, offsets: TypedPointer, base: TypedPointer, d_repeat: int, d_block: int, repeats: int
) -> None:
    """Fetch whole data blocks, eight a repeat. It ignores the mask."""
    lanes, size = _all_lanes(d, repeats), d.dtype.itemsize
    data_blocks, within_data_block = np.divmod(lanes.places, DATA_BLOCK // size)
    starts = read_offsets(block, "vgatherb", offsets, data_blocks, DATA_BLOCK) // size
    values = Operand.scattered(block, base, starts + within_data_block)
    _shuffle(block, "vgatherb", lanes.of(block, d, d_block, d_repeat), values)


def vbrcb(block: Block, d: TypedPointer, a: TypedPointer, d_block: int, d_repeat: int, repeats: int) -> None:
    """Fill a data block with each element, eight a repeat. It ignores the mask."""
    lanes = _all_lanes(d, repeats)
    values = Operand.scattered(block, a, lanes.places // (DATA_BLOCK // d.dtype.itemsize))
    _shuffle(block, "vbrcb", lanes.of(block, d, d_block, d_repeat), values)


def vreducev2(
    block: Block,
    d: TypedPointer,
    a: TypedPointer,
    b: TypedPointer,
    repeats: int,
    a_block: int,
    pattern: int,
    a_repeat: int,
    b_repeat: int,
) -> None:
    """Pack the lanes that a pattern keeps; pattern 0 is b's bits. In count mode, the mask is the lanes of a repeat."""
    registers = block.registers
    width = registers.mask & WORD if registers.mask_counts else lanes_per_repeat([a])
    every = first_lanes(within("the number of lanes", repeats * width, 0, MOST_COUNTED), max(width, 1))
    if pattern == 0:
        places = every.repeats * b_repeat * DATA_BLOCK + every.lanes // 8
        found = read_now(block, "vreducev2", Operand.scattered(block, b.cast(np.uint8), places))
        keeps = (found >> every.lanes % 8 & 1).astype(bool)
    else:
        period, which = _PATTERNS[within("the pattern", pattern, 0, 7)]
        keeps = every.lanes % period == which
    values = Lanes(every.repeats[keeps], every.lanes[keeps], width).of(block, a, a_block, a_repeat)
    kept = int(keeps.sum())
    _shuffle(block, "vreducev2", Operand.first(block, d, kept), values)
    registers.reserved_count = kept
