"""The vector instructions that reduce each repeat, each data block, or each pair of neighbours.

They end in the number of repeats, d's repeat stride, and a's block and repeat strides.
"""

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block, this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa.conversion import bits_of, is_integer, saturate_floats
from devemu.aicore.isa.lanes import DATA_BLOCKS_PER_REPEAT, Lanes, masked_lanes
from devemu.aicore.isa.operands import Operand, issue
from devemu.aicore.isa.overlap import check_overlap
from devemu.aicore.isa.rearranging import begin, repeats_run, rules_of
from devemu.aicore.isa.special import saturates_floats
from devemu.aicore.registers import Result
from devemu.aicore.table.rules import BLOCK_STRIDE, REPEAT_STRIDE, REPEATS, Call
from devemu.machine.records import align
from devemu.structures import dataclass

Rounding = Callable[[np.ndarray], np.ndarray]
_SUM, _EXTREME = "ACC_VAL", "MAX_MIN_CNT"
_LOWEST_RANK = np.iinfo(np.int64).min


class Reduction(Enum):
    SUM = auto()
    MAX = auto()
    MIN = auto()


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


def saturation(block: Block) -> Rounding:
    """Return what CTRL has the vector unit make of each result, at the time of issue."""
    saturates = saturates_floats(block)

    def settle(results: np.ndarray) -> np.ndarray:
        if saturates and results.itemsize == 2:
            saturate_floats(results)
        return results

    return settle


def tree_sum(level: np.ndarray, settle: Rounding) -> np.ndarray:
    """Sum along the last axis, by neighbouring pairs and in the element type."""
    width = level.shape[-1]
    if width & (width - 1) == 0:  # then no pair spans two rows, and NumPy is quicker with one axis
        flat = level.ravel()
        for _ in range(width.bit_length() - 1):
            flat = settle(flat[::2] + flat[1::2])
        return flat.reshape(level.shape[:-1])
    while level.shape[-1] > 1:
        sums = settle(level[..., 0:-1:2] + level[..., 1::2])
        level = np.concatenate((sums, level[..., 2 * sums.shape[-1] :]), axis=-1)
    return level[..., 0]


def tree_summer(block: Block, values: Operand, width: int) -> Callable[[], np.ndarray] | None:
    """Return what gives the `tree_sum` of each so many elements, if they lie in a row and never saturate.

    The last ones are filled up with zeros.
    """
    level = values.elements
    if values.indices is not None or level.itemsize < 4 or level.ndim > 1 or not len(level):
        return None
    block.storage.count_held(level.nbytes)
    additions: list[Callable[[], object]] = []
    if len(level) % width:
        padded = np.zeros(align(len(level), width), level.dtype)
        additions.append(partial(padded.__setitem__, slice(len(level)), level))
        level = padded
    for _ in range(width.bit_length() - 1):
        left, right, level = level[::2], level[1::2], np.empty(len(level) // 2, level.dtype)
        additions.append(partial(np.add, left, right, level))

    def sums() -> np.ndarray:
        for add in additions:
            add()
        return level

    return sums


def sum_in_order(values: np.ndarray, settle: Rounding) -> np.ndarray:
    """Add one after another, in the element type. The result has one element."""
    if values.itemsize > 2:  # these never saturate
        return np.add.accumulate(values, dtype=values.dtype)[-1:]
    return reduce(lambda total, each: settle(total + each), values[:, None])


def as_bits(indices: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """Return elements of that type whose bits are the indices, unsigned."""
    return np.array(indices).astype(f"u{dtype.itemsize}").view(dtype)


def neutral(how: Reduction, dtype: np.dtype[Any]) -> np.ndarray:
    """Return the result of reducing nothing."""
    if how is Reduction.SUM:
        return np.zeros((), dtype)
    lowest, highest = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_integer(dtype) else (-np.inf, np.inf)
    return np.array(lowest if how is Reduction.MAX else highest, dtype)


def ranks(values: np.ndarray, how: Reduction, orders_zeros: bool) -> np.ndarray:
    """Return integers that are highest for the extreme. A NaN beats every number."""
    if is_integer(values.dtype):
        rising = values.astype(np.int64)
        if values.dtype == np.uint64:
            rising ^= _LOWEST_RANK
        return rising if how is Reduction.MAX else ~rising
    numbers = values.astype(np.float64) if how is Reduction.MAX else -values.astype(np.float64)
    bits = (numbers if orders_zeros else numbers + 0.0).view(np.int64)
    return np.where(np.isnan(numbers), ~_LOWEST_RANK, np.where(bits < 0, bits ^ ~_LOWEST_RANK, bits))


class Groups(NamedTuple):
    """Active lanes as a table, with a row for each group that has a result."""

    numbers: np.ndarray
    """Each row's group, counted through all the repeats."""
    size: int
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, lanes: Lanes, size: int, repeats: int | None = None) -> "Groups":
        """With a number of repeats, each of their groups has a row, even if it has no active lane."""
        group_of = lanes.places // size
        if repeats is None:
            numbers, group_of = np.unique(group_of, return_inverse=True)
        else:
            numbers = np.arange(repeats * lanes.per_repeat // size)
        return cls(numbers, size, group_of, lanes.lanes % size)

    def table(self, values: np.ndarray, filler: Any = 0) -> np.ndarray:
        """Inactive lanes keep their places, which affects the rounding of a sum."""
        if len(values) == len(self.numbers) * self.size:
            return values.reshape(-1, self.size)
        table = np.full((len(self.numbers), self.size), filler, values.dtype)
        table[self.rows, self.columns] = values
        return table


@dataclass(frozen=True)
class ByGroup:
    """Gives one result for each group of lanes. `d_repeat` counts a repeat's worth of results."""

    opcode: str
    how: Reduction
    group_size: Callable[[int], int]
    """The lanes of a group, from those of a repeat."""
    keeps_extreme: bool = False
    """Whether it leaves the first extreme of all its repeats in a register, with that one's number among the lanes."""

    def __call__(
        self,
        block: Block,
        d: TypedPointer,
        a: TypedPointer,
        repeats: int,
        d_repeat: int,
        a_block: int,
        a_repeat: int,
        order: ReduceOrder = ReduceOrder.ORDER_ONLY_VALUE,
    ) -> None:
        """With an order, a result is a value and its lane, or only the lane, in 32 bits."""
        call = begin(block, self.opcode, d, a)
        rules, repeats, settle = rules_of(call), call.field(REPEATS, repeats), saturation(block)
        lanes = masked_lanes(block, [a], repeats)
        values = _source(block, call, lanes, a, a_block, a_repeat)
        size = self.group_size(lanes.per_repeat)
        groups = Groups.of(lanes, size, repeats_run(block, lanes, repeats) if rules.writes_empty_groups else None)

        if order is ReduceOrder.ORDER_ONLY_INDEX:
            d = d.cast(np.uint32)
        width = 2 if order in (ReduceOrder.ORDER_VALUE_INDEX, ReduceOrder.ORDER_INDEX_VALUE) else 1
        per_repeat = lanes.per_repeat // size
        repeat, place = np.divmod(groups.numbers, per_repeat)
        results = repeat * call.field(REPEAT_STRIDE, d_repeat) * per_repeat + place
        alignment = min(DATA_BLOCK, per_repeat * width * d.dtype.itemsize)
        out = Operand.scattered(block, d, results[:, None] * width + np.arange(width), alignment)
        check_overlap(call, out, [values], lanes.repeats, repeat.repeat(width))
        kept = _new_result(block, _EXTREME) if self.keeps_extreme and len(lanes.lanes) else None

        is_plain_sum = self.how is Reduction.SUM and d.dtype == a.dtype and len(lanes.lanes) == len(results) * size
        sums = tree_summer(block, values, size) if is_plain_sum else None

        def work() -> None:
            if sums:
                out.put(sums()[:, None])
                return
            found = values.get()
            if self.how is Reduction.SUM:
                out.put(tree_sum(groups.table(found.astype(d.dtype)), settle)[:, None])
                return
            ranked = ranks(found, self.how, rules.orders_zeros)
            if kept:
                best = ranked.argmax()
                kept.words[:] = bits_of(settle(found[[best]]))[0], lanes.places[best]
            at = groups.table(ranked, _LOWEST_RANK).argmax(axis=1)
            extremes = groups.table(settle(found.copy()), neutral(self.how, found.dtype))[np.arange(len(at)), at]
            indices = as_bits(at, d.dtype)
            columns = {
                ReduceOrder.ORDER_VALUE_INDEX: [extremes, indices],
                ReduceOrder.ORDER_INDEX_VALUE: [indices, extremes],
                ReduceOrder.ORDER_ONLY_VALUE: [extremes],
                ReduceOrder.ORDER_ONLY_INDEX: [indices],
            }
            out.put(np.stack(columns[order], axis=1))

        def flow(marks: np.ndarray) -> Any:
            of_groups = groups.table(marks).any(axis=1, keepdims=True)
            return (of_groups, marks.any()) if kept else of_groups

        writes = [out, _operand(kept)] if kept else [out]
        issue(block, self.opcode, PipeID.PIPE_V, work, [values], writes, flow=flow, subject=kept)


def _source(block: Block, call: Call, lanes: Lanes, a: TypedPointer, a_block: int, a_repeat: int) -> Operand:
    strides, count = (call.field(BLOCK_STRIDE, a_block), call.field(REPEAT_STRIDE, a_repeat)), len(lanes.lanes)
    is_in_a_row = count and lanes.repeats[-1] * lanes.per_repeat + lanes.lanes[-1] == count - 1
    if is_in_a_row and strides == (1, DATA_BLOCKS_PER_REPEAT):
        block.storage.count_held(4 * lanes.lanes.nbytes)  # the lanes and their groups
        return Operand.first(block, a, count)
    return lanes.of(block, a, *strides)


def _repeat(lanes: int) -> int:
    return lanes


def _data_block(lanes: int) -> int:
    return lanes // DATA_BLOCKS_PER_REPEAT


vcadd = ByGroup("vcadd", Reduction.SUM, _repeat)
vcmax = ByGroup("vcmax", Reduction.MAX, _repeat, keeps_extreme=True)
vcmin = ByGroup("vcmin", Reduction.MIN, _repeat, keeps_extreme=True)
vcgadd = ByGroup("vcgadd", Reduction.SUM, _data_block)
vcgmax = ByGroup("vcgmax", Reduction.MAX, _data_block)
vcgmin = ByGroup("vcgmin", Reduction.MIN, _data_block)
vcpadd = ByGroup("vcpadd", Reduction.SUM, lambda lanes: 2)


def vcadd_to_register(block: Block, a: TypedPointer, repeats: int, a_block: int, a_repeat: int) -> None:
    """Add the repeats' sums one after another, for `get_acc_val`."""
    call, settle = begin(block, "vcadd", a), saturation(block)
    lanes = masked_lanes(block, [a], repeats, call)
    values = _source(block, call, lanes, a, a_block, a_repeat)
    if not len(lanes.lanes):
        return
    groups, total = Groups.of(lanes, lanes.per_repeat), _new_result(block, _SUM)

    def work() -> None:
        total.words[0] = bits_of(sum_in_order(tree_sum(groups.table(values.get()), settle), settle))[0]

    issue(block, "vcadd", PipeID.PIPE_V, work, [values], [_operand(total)], subject=total)


def get_acc_val(block: Block) -> int:
    return _read_result(block, "get_acc_val", _SUM, "vcadd with its last argument true")


def get_max_min_cnt(block: Block) -> int:
    """Return the extreme's bits, and from bit 32 its number."""
    return _read_result(block, "get_max_min_cnt", _EXTREME, "vcmax or vcmin")


def _new_result(block: Block, register: str) -> Result:
    """The scalar unit names it at once, and again whenever the call is repeated."""
    result = Result(register)
    block.pipes.issue(PipeID.PIPE_S, lambda: this_block().registers.name_result(result))
    return result


def _operand(result: Result) -> Operand:
    return Operand(result.words, None, [])


def _read_result(block: Block, opcode: str, register: str, writer: str) -> int:
    if (result := block.registers.results.get(register)) is None:
        headline = f"{opcode} reads {register}, which the kernel has not set"
        block.reporter.complain("uninitialized", f"{headline}\nFix: call {writer} first.")
        return 0
    issue(block, opcode, PipeID.PIPE_S, lambda: None, [_operand(result)], [], subject=result)
    return int(result.words.view(np.uint64)[0])
