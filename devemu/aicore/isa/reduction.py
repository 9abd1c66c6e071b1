"""The vector instructions that reduce each repeat, each data block, or each pair of neighbours.

They end in the number of repeats, d's repeat stride, and a's block and repeat strides.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.conversion import RoundMode, convert
from devemu.aicore.isa.lanes import DATA_BLOCKS_PER_REPEAT, Lanes, masked_lanes
from devemu.aicore.isa.operands import Operand, on_vector_pipe


class Reduction(Enum):
    SUM = auto()
    MAX = auto()
    MIN = auto()


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


def tree_sum(level: np.ndarray) -> np.ndarray:
    """Sum along the last axis, by neighbouring pairs and in the element type. Partial sums in float16 stop at 65504."""
    while level.shape[-1] > 1:
        left, right = level[..., 0:-1:2], level[..., 1::2]
        if level.dtype == np.float16:
            sums = convert(left.astype(np.float64) + right, level.dtype, RoundMode.CAST_RINT, saturate=True)
        else:
            sums = left + right
        level = np.concatenate((sums, level[..., 2 * sums.shape[-1] :]), axis=-1)
    return level[..., 0]


def as_bits(indices: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """Return elements of that type whose bits are the indices, unsigned."""
    return np.array(indices).astype(f"u{dtype.itemsize}").view(dtype)


def _groups(lanes: Lanes, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the groups of so many lanes that have an active one, and each lane's place among them."""
    return np.unique(lanes.places // size, return_inverse=True)


def reduce_groups(values: np.ndarray, lanes: Lanes, size: int, how: Reduction) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's result, and the lane of each extreme. A sum has no such lanes."""
    numbers, group_of = _groups(lanes, size)
    table = np.zeros((len(numbers), size), values.dtype)
    table[group_of, lanes.lanes % size] = values  # inactive lanes keep their places in the tree, which affects rounding
    if how is Reduction.SUM:
        return tree_sum(table), np.empty(0, int)
    ranks = np.full(table.shape, -np.inf if how is Reduction.MAX else np.inf)
    ranks[group_of, lanes.lanes % size] = values.astype(np.float64).clip(-1e300, 1e300)
    at = ranks.argmax(axis=1) if how is Reduction.MAX else ranks.argmin(axis=1)
    return table[np.arange(len(at)), at], at


@dataclass(frozen=True)
class ByRepeat:
    """Gives one result for each repeat. `d_repeat` counts results: values, pairs, or 32-bit indices."""

    opcode: str
    how: Reduction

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
        lanes = masked_lanes(block, [a], repeats)
        if order is ReduceOrder.ORDER_ONLY_INDEX:
            d = d.cast(np.uint32)
        width = 2 if order in (ReduceOrder.ORDER_VALUE_INDEX, ReduceOrder.ORDER_INDEX_VALUE) else 1
        places = (np.unique(lanes.repeats) * d_repeat * width)[:, None] + np.arange(width)
        values = lanes.of(block, a, a_block, a_repeat)
        out = Operand.scattered(block, d, places, width * d.dtype.itemsize)

        def work() -> None:
            results, at = reduce_groups(values.get(), lanes, lanes.per_repeat, self.how)
            indices = as_bits(at, d.dtype)
            columns = {
                ReduceOrder.ORDER_VALUE_INDEX: [results, indices],
                ReduceOrder.ORDER_INDEX_VALUE: [indices, results],
                ReduceOrder.ORDER_ONLY_VALUE: [results],
                ReduceOrder.ORDER_ONLY_INDEX: [indices],
            }
            out.put(np.stack(columns[order], axis=1))

        on_vector_pipe(block, self.opcode, work, [values], [out])


@dataclass(frozen=True)
class ByGroup:
    """Gives one result for each group of lanes. `d_repeat` counts a repeat's worth of results."""

    opcode: str
    how: Reduction
    lanes_per_group: int | None = None
    """Without it, a group is a data block."""

    def __call__(
        self, block: Block, d: TypedPointer, a: TypedPointer, repeats: int, d_repeat: int, a_block: int, a_repeat: int
    ) -> None:
        lanes = masked_lanes(block, [a], repeats)
        size = self.lanes_per_group or DATA_BLOCK // a.dtype.itemsize
        per_repeat = lanes.per_repeat // size
        repeat, place = np.divmod(_groups(lanes, size)[0], per_repeat)
        values = lanes.of(block, a, a_block, a_repeat)
        alignment = min(DATA_BLOCK, DATA_BLOCKS_PER_REPEAT * d.dtype.itemsize)
        out = Operand.scattered(block, d, repeat * d_repeat * per_repeat + place, alignment)
        on_vector_pipe(
            block, self.opcode, lambda: out.put(reduce_groups(values.get(), lanes, size, self.how)[0]), [values], [out]
        )


vcadd = ByRepeat("vcadd", Reduction.SUM)
vcmax = ByRepeat("vcmax", Reduction.MAX)
vcmin = ByRepeat("vcmin", Reduction.MIN)
vcgadd = ByGroup("vcgadd", Reduction.SUM)
vcgmax = ByGroup("vcgmax", Reduction.MAX)
vcgmin = ByGroup("vcgmin", Reduction.MIN)
vcpadd = ByGroup("vcpadd", Reduction.SUM, lanes_per_group=2)
