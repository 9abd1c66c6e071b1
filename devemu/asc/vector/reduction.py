"""Reductions: of a whole tensor, of each repeat, of each block, and of neighbouring pairs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK
from devemu.asc.dtypes import uint32
from devemu.asc.enums import ReduceOrder
from devemu.asc.operands import Operand
from devemu.asc.tensors import LocalTensor, in_ub
from devemu.asc.vector.lanes import BLOCKS_PER_REPEAT, Lanes, Mask, bound, lanes_of, on_vector_pipe, rename, same_type

Finder = Callable[..., Any]


def _tree_sum(level: np.ndarray) -> np.ndarray:
    """Along the last axis, by neighbouring pairs and in the element type. Partial sums in float16 stop at 65504."""
    while level.shape[-1] > 1:
        left, right = level[..., 0:-1:2], level[..., 1::2]
        if level.dtype == np.float16:
            sums = convert(left.astype(np.float64) + right, level.dtype, RoundMode.CAST_RINT, saturate=True)
        else:
            sums = left + right
        level = np.concatenate((sums, level[..., 2 * sums.shape[-1] :]), axis=-1)
    return level[..., 0]


def _as_bits(indices: Any, dtype: np.dtype[Any]) -> np.ndarray:
    return np.array(indices).astype(f"u{dtype.itemsize}").view(dtype)


def _whole_tensor(
    name: str,
    dst: LocalTensor,
    src: LocalTensor,
    scratch: LocalTensor,
    args: tuple[Any, ...],
    keywords: Mapping[str, Any],
    find: Finder | None,
) -> None:
    size, more = same_type(name, dst, src).sizeof(), " cal_index?" * bool(find)
    in_ub(scratch)
    if len(args) == 2 and not keywords and find:  # a count and cal_index
        keywords, args = {"cal_index": args[1]}, args[:1]
    how = bound(name, args, keywords, f"count{more}", f"mask repeat_time src_rep_stride{more}")
    lanes = None
    if "count" in how:
        values = Operand.first(src, within("the count", how["count"], 1, 2**31 - 1))
        places = np.arange(len(values.elements))
    else:
        lanes = lanes_of(how["mask"], within("the number of repeats", how["repeat_time"], 1, 255), True, src)
        values, places = lanes.of(src, 1, how["src_rep_stride"]), lanes.places
    out = Operand.first(dst, 1 + bool(how.get("cal_index")), alignment=size)

    def work() -> None:
        found = values.get()
        if find is None:
            # Inactive lanes keep their places in the tree, which matters for rounding.
            out.put(_tree_sum(found if lanes is None else _reduced(found, lanes, lanes.per_repeat, None)[0]))
        else:
            at = find(found)
            out.put(np.concatenate([found[[at]], _as_bits(places[[at]], found.dtype)])[: len(out.elements)])

    on_vector_pipe(work, [values], [out])


def reduce_sum(dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, *args: Any, **keywords: Any) -> None:
    _whole_tensor("reduce_sum", dst, src, shared_tmp_buffer, args, keywords, None)


def reduce_max(dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, *args: Any, **keywords: Any) -> None:
    """With `cal_index`, the bits of dst[1] are the first index of that value, unsigned."""
    _whole_tensor("reduce_max", dst, src, shared_tmp_buffer, args, keywords, np.argmax)


def reduce_min(dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, *args: Any, **keywords: Any) -> None:
    _whole_tensor("reduce_min", dst, src, shared_tmp_buffer, args, keywords, np.argmin)


def _groups(lanes: Lanes, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the groups of so many lanes that have an active one: their repeats, their places, and each lane's group."""
    numbers, group_of = np.unique(lanes.places // size, return_inverse=True)
    return *np.divmod(numbers, lanes.per_repeat // size), group_of


def _reduced(values: np.ndarray, lanes: Lanes, size: int, find: Finder | None) -> tuple[np.ndarray, np.ndarray]:
    """Each group's result, and for an extreme its lane."""
    repeats, _, group_of = _groups(lanes, size)
    table = np.zeros((len(repeats), size), values.dtype)
    table[group_of, lanes.lanes % size] = values
    if find is None:
        return _tree_sum(table), repeats
    ranks = np.full(table.shape, -np.inf if find is np.argmax else np.inf)
    ranks[group_of, lanes.lanes % size] = values.astype(np.float64).clip(-1e300, 1e300)
    at = find(ranks, axis=1)
    return table[np.arange(len(at)), at], at


def _whole_repeats(
    name: str,
    dst: LocalTensor,
    src: LocalTensor,
    lanes: Lanes,
    strides: tuple[int, int, int],
    find: Finder | None,
    order: ReduceOrder,
) -> None:
    same_type(name, dst, src)
    dst = dst.reinterpret_cast(uint32) if order == ReduceOrder.ORDER_ONLY_INDEX else dst
    width = 2 if order in (ReduceOrder.ORDER_VALUE_INDEX, ReduceOrder.ORDER_INDEX_VALUE) else 1
    places = (np.unique(lanes.repeats) * int(strides[0]) * width)[:, None] + np.arange(width)
    values, out = lanes.of(src, *strides[1:]), Operand.scattered(dst, places, width * dst.dtype.sizeof())

    def work() -> None:
        results, at = _reduced(values.get(), lanes, lanes.per_repeat, find)
        indices = _as_bits(at, dst.dtype._numpy)
        out.put(np.stack([(results, indices), (indices, results), (results,), (indices,)][order], axis=1))

    on_vector_pipe(work, [values], [out])


def whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """One result for each repeat. `dst_rep_stride` counts results."""
    lanes, strides = lanes_of(mask, repeat_time, is_set_mask, src), (dst_rep_stride, src_blk_stride, src_rep_stride)
    _whole_repeats("whole_reduce_sum", dst, src, lanes, strides, None, ReduceOrder.ORDER_ONLY_VALUE)


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: int,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """The hardware ignores `dst_blk_stride`."""
    whole_reduce_sum(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)


def _whole_extreme(name: str, find: Finder) -> Callable[..., None]:
    def operation(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        lanes, strides = lanes_of(mask, repeat_time, is_set_mask, src), (dst_rep_stride, src_blk_stride, src_rep_stride)
        _whole_repeats(name, dst, src, lanes, strides, find, ReduceOrder(order))

    rename(operation, name)
    return operation


def _in_groups(
    name: str,
    dst: LocalTensor,
    src: LocalTensor,
    lanes: Lanes,
    size: int,
    strides: tuple[int, int, int],
    find: Finder | None,
) -> None:
    """`strides[0]` counts a repeat's worth of results."""
    same_type(name, dst, src)
    repeats, places, _ = _groups(lanes, size)
    per_repeat = lanes.per_repeat // size
    alignment = min(BLOCK, BLOCKS_PER_REPEAT * dst.dtype.sizeof())
    values, out = (
        lanes.of(src, *strides[1:]),
        Operand.scattered(dst, repeats * int(strides[0]) * per_repeat + places, alignment),
    )
    on_vector_pipe(lambda: out.put(_reduced(values.get(), lanes, size, find)[0]), [values], [out])


def _by_block(name: str, find: Finder | None) -> Callable[..., None]:
    def operation(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
    ) -> None:
        lanes, strides = lanes_of(mask, repeat, True, src), (dst_rep_stride, src_blk_stride, src_rep_stride)
        _in_groups(name, dst, src, lanes, lanes.per_repeat // BLOCKS_PER_REPEAT, strides, find)

    rename(operation, name)
    return operation


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    lanes, strides = lanes_of(mask, repeat_time, is_set_mask, src), (dst_rep_stride, src_blk_stride, src_rep_stride)
    _in_groups("pair_reduce_sum", dst, src, lanes, 2, strides, None)


whole_reduce_max = _whole_extreme("whole_reduce_max", np.argmax)
whole_reduce_min = _whole_extreme("whole_reduce_min", np.argmin)
block_reduce_sum = _by_block("block_reduce_sum", None)
block_reduce_max = _by_block("block_reduce_max", np.argmax)
block_reduce_min = _by_block("block_reduce_min", np.argmin)
