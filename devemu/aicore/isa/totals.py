"""Reducing a whole tensor to one value. The vendor's library builds that from several instructions; here it is one.

Both functions take every lane under the mask, and end in the number of repeats and a's repeat stride.
"""

from typing import Any, NamedTuple

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa.conversion import is_integer, saturate_floats
from devemu.aicore.isa.lanes import AT_ONCE, Coverage, cover, lanes_per_repeat, mask_count
from devemu.aicore.isa.operands import Operand, issue, on_vector_pipe
from devemu.aicore.isa.overlap import check_overlap
from devemu.aicore.isa.rearranging import begin, rules_of
from devemu.aicore.isa.reduction import (
    Groups,
    Reduction,
    as_bits,
    neutral,
    ranks,
    saturation,
    sum_in_order,
    tree_sum,
    tree_summer,
)
from devemu.aicore.isa.scratch import around, room_at, scratch_space
from devemu.aicore.isa.special import saturates_floats
from devemu.aicore.table.rules import REPEAT_STRIDE, REPEATS, Call
from devemu.machine.records import align


class _Input(NamedTuple):
    covered: Coverage
    width: int
    """The lanes of a repeat."""
    repeats: int
    whole_repeats: int
    """It leaves out a count's partial repeat, unless that is the only one. The manual sizes scratch space by this."""
    repeat_stride: int

    @classmethod
    def of(cls, block: Block, call: Call, a: TypedPointer, repeats: int, a_repeat: int) -> "_Input":
        counts, width = block.registers.mask_counts, lanes_per_repeat([a])
        repeats, a_repeat = call.field(REPEATS, repeats), call.field(REPEAT_STRIDE, a_repeat)
        covered = cover(block, [a], repeats, (1, a_repeat), call)
        if not counts:
            return cls(covered, width, repeats, repeats, a_repeat)
        count = mask_count(block)
        return cls(covered, width, -(-count // width), max(count // width, 1), a_repeat)

    @property
    def values(self) -> Operand:
        return self.covered.operands[0]

    @property
    def active(self) -> int:
        """Return the number of active lanes."""
        return len(self.values.elements if self.covered.lanes is None else self.covered.lanes.lanes)

    def by_repeat(self) -> np.ndarray:
        """Return the values with a row for each repeat, and 0 in the inactive lanes."""
        found, lanes = self.values.get(), self.covered.lanes
        if lanes is not None:
            return Groups.of(lanes, self.width, max(self.repeats, 1)).table(found)
        if len(found) and not len(found) % self.width:
            return found.reshape(-1, self.width)
        table = np.zeros(max(self.repeats, 1) * self.width, found.dtype)
        table[: len(found)] = found
        return table.reshape(-1, self.width)

    def repeat_of_each(self) -> np.ndarray:
        return np.arange(self.active) // self.width if self.covered.lanes is None else self.covered.lanes.repeats

    def offset_of(self, number: int) -> int:
        """Return how many elements from the source's start an active lane is."""
        if self.covered.lanes is None:
            return number
        repeats, lanes, _ = self.covered.lanes
        return int(repeats[number] * self.repeat_stride * DATA_BLOCK // self.values.elements.itemsize + lanes[number])

    def scratch(self, block: Block, call: Call, at: TypedPointer, size: int, bytes_per_repeat: int) -> Operand:
        """Take scratch space, which starts with the results of each repeat. It may lie on the source."""
        space = scratch_space(block, call, at, size)
        if np.may_share_memory(space.elements, self.values.elements):
            check_overlap(call, space, [self.values], self.repeat_of_each(), np.arange(size) // bytes_per_repeat)
        return space


def _any(marks: np.ndarray) -> Any:
    return marks.any()


def reduce_sum(
    block: Block, d: TypedPointer, a: TypedPointer, scratch: TypedPointer, repeats: int, a_repeat: int
) -> None:
    counts, size = block.registers.mask_counts, a.dtype.itemsize
    if not repeats and not counts and rules_of(block.call("reduce_sum")).writes_empty_groups:
        repeats = 1
    call = begin(block, "reduce_sum", d, a, has_count=counts and repeats == AT_ONCE)
    given, settle = _Input.of(block, call, a, repeats, a_repeat), saturation(block)
    rules = rules_of(call)
    if not given.active and not rules.writes_empty_groups:
        return
    is_in_order = rules.sums_count_in_order and given.covered.lanes is None
    is_by_lane = counts and (given.repeats <= rules.most_repeats_added_by_lane or size == 8)
    out = Operand.first(block, d, 1, alignment=d.dtype.itemsize)
    summer = None if is_by_lane else tree_summer(block, given.values, given.width)

    def work() -> None:
        if is_by_lane:
            out.put(tree_sum(tree_sum(given.by_repeat().T, settle), settle))
            return
        sums = summer() if summer else tree_sum(given.by_repeat(), settle)
        out.elements[:] = sum_in_order(sums, settle) if is_in_order else tree_sum(sums, settle)

    needed = align(given.whole_repeats * size, DATA_BLOCK)
    if is_in_order:
        claimed = _claimed(block, call, scratch, needed)
        issue(block, "reduce_sum", PipeID.PIPE_V, work, [given.values], [out], flow=_any, claimed=claimed.spans)
    else:
        written = [] if is_by_lane else around(given.scratch(block, call, scratch, needed, size), out)
        on_vector_pipe(block, "reduce_sum", work, [given.values], [out], flow=_any, scratch=written)
    if is_in_order or given.repeats <= given.width:
        _store_by_scalar(block)


def _claimed(block: Block, call: Call, at: TypedPointer, size: int) -> Operand:
    """Take scratch space that this chip leaves as it is. Other chips write it, so it is recorded as written."""
    room = room_at(at, size)
    if room < size:
        call.reporter.warn(
            "out-of-bounds",
            f"{call.name} has {room} bytes of scratch space for {size} bytes of partial sums; "
            f"with a count, {call.arch} does not use it, but other chips do",
        )
    return Operand.first(block, at.cast(np.uint8), room)


def _store_by_scalar(block: Block) -> None:
    """The library's scalar pipe waits for the result and stores it, so later vector work comes after the call."""
    block.pipes.barrier(PipeID.PIPE_V)


def reduce_extreme(
    block: Block,
    d: TypedPointer,
    a: TypedPointer,
    scratch: TypedPointer,
    how: Reduction,
    with_index: bool,
    repeats: int,
    a_repeat: int,
) -> None:
    """The offset of the first extreme from a, in elements, can follow its value."""
    opcode, size = f"reduce_{how.name.lower()}", a.dtype.itemsize
    call = begin(block, opcode, d, a, has_count=block.registers.mask_counts and repeats == AT_ONCE)
    given = _Input.of(block, call, a, repeats, a_repeat)
    rules, count = rules_of(call), given.active
    if not count and not rules.writes_empty_groups:
        return
    if with_index and count and (last := given.offset_of(count - 1)) >> 8 * size:
        message = f"an index can be {last}, and {a.dtype.name} holds only up to {(1 << 8 * size) - 1}"
        block.reporter.complain("limit-exceeded", message)
    saturates = a.dtype == np.float16 and saturates_floats(block)
    results = 2 if with_index else 1
    out = Operand.first(block, d, results, alignment=results * d.dtype.itemsize)

    def work() -> None:
        found = given.values.get()
        if saturates:
            found = _saturated(found, given.repeat_of_each(), how)
        if rules.starts_finite:
            found = _from_finite(found, how)
        at = int(ranks(found, how, rules.orders_zeros).argmax())
        index = as_bits([given.offset_of(at) if count else 0], found.dtype)
        out.put(np.concatenate([found[at : at + 1], index])[: len(out.elements)])

    written = []
    if rules.scratch:
        written = around(
            given.scratch(block, call, scratch, _scratch_for_extreme(given, size, with_index), 2 * size), out
        )
    on_vector_pipe(block, opcode, work, [given.values], [out], flow=_any, scratch=written)
    if given.repeats > 1 or not with_index:
        _store_by_scalar(block)


def _saturated(values: np.ndarray, repeats: np.ndarray, how: Reduction) -> np.ndarray:
    """Each repeat's extreme saturates before the next round. So a NaN hides the rest of its repeat, and counts as 0."""
    is_nan = np.isnan(values)
    seen = np.where(np.isin(repeats, repeats[is_nan]) & ~is_nan, neutral(how, values.dtype), values)
    saturate_floats(seen)
    return seen


def _from_finite(values: np.ndarray, how: Reduction) -> np.ndarray:
    """Return the values as a search sees them that starts from the farthest finite one. There is at least that."""
    farthest = neutral(how, values.dtype).reshape(1)
    start = farthest if is_integer(values.dtype) else np.nextafter(farthest, np.zeros_like(farthest))
    return np.where(values == farthest, start, values) if len(values) else start


def _scratch_for_extreme(given: _Input, size: int, with_index: bool) -> int:
    """Each round leaves a value and an index for each of its repeats. To trace the index back, all rounds are kept."""
    repeats = given.whole_repeats
    total = align(2 * repeats * size, DATA_BLOCK)
    while with_index and repeats > 1:
        repeats = -(-2 * repeats // given.width)
        total += align(2 * repeats * size, DATA_BLOCK)
    return total
