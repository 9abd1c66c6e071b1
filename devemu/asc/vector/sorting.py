"""Sorting, from the highest score down. An entry has 8 bytes: the score first, and a 32-bit index in the last four."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block, this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa import copies, gathering, special
from devemu.aicore.isa import sorting as isa
from devemu.aicore.isa.lanes import DATA_BLOCKS_PER_REPEAT, checked_repeats
from devemu.aicore.table.rules import REPEATS
from devemu.asc.dtypes import DataType, uint16, uint32
from devemu.asc.repeating import repeatable
from devemu.asc.scalars import number
from devemu.asc.tensors import LocalTensor, in_ub, typed
from devemu.asc.vector.forms import bound, has_native_mask, leave_mask, same_type
from devemu.structures import dataclass

_ENTRY_SIZE, _ENTRIES_PER_REPEAT = 8, 32
_FLOATS_PER_ENTRY = 2
"""pyasc's sizes always count float32."""
_FIRST_OF_TWO, _SECOND_OF_TWO, _FIRST_OF_FOUR = 1, 2, 3
"""The built-in patterns of vreducev2."""


class MrgSortSrcList:
    def __init__(
        self,
        dtype: DataType,
        src1: LocalTensor,
        src2: LocalTensor,
        src3: LocalTensor | None = None,
        src4: LocalTensor | None = None,
    ) -> None:
        self.dtype, self._lists = dtype, (src1, src2, src3, src4)


@dataclass
class MrgSort4Info:
    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


@repeatable
def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Each repeat sorts 32 scores of src0 with their indices in src1."""
    same_type("sort32", dst, src0)
    in_ub(src1)
    isa.vbitsort(this_block(), typed(dst), typed(src0), typed(src1), repeat_time)


def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, *args: Any, **keywords: Any) -> None:
    """Merge two to four sorted lists. Each further repeat takes the lists that follow all of those.

    As in pyasc, `sorted_num` stays as it is; get_mrg_sort_result has those numbers.
    """
    spelt_out = "element_count_list sorted_num valid_bit repeat_time is_exhausted_suspension?"
    how, block = bound("mrg_sort", args, keywords, "params", spelt_out), this_block()
    params = how.get("params") or MrgSort4Info(
        how["element_count_list"], how.get("is_exhausted_suspension", False), how["valid_bit"], how["repeat_time"]
    )
    valid_bit = int(params.valid_bit)
    if valid_bit not in (3, 7, 15):
        block.reporter.complain("limit-exceeded", f"valid_bit must be 3, 7 or 15, not {valid_bit}")
        return
    wanted = valid_bit.bit_count()
    lists = [each for each in sort_list._lists[:wanted] if each is not None]
    if (given := min(len(lists), len(params.element_lengths))) < wanted:
        raise ValueError(f"valid_bit {valid_bit} asks for {wanted} lists, and there are {given}")
    same_type("mrg_sort", dst, *lists)
    repeats = block.call("vmrgsort4").field(REPEATS, params.repeat_times)
    word = bool(params.if_exhausted_suspension) << 12 | valid_bit << 8 | repeats
    isa.vmrgsort4(block, typed(dst), [typed(each) for each in lists], params.element_lengths, word)


def get_mrg_sort_result() -> tuple[Any, ...]:
    """Return how many entries each of the four lists has given to the last merge with suspension."""
    return tuple(number(each, uint16) for each in this_block().registers.merged_counts)


def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """Sort each 32 scores, and for a full sort merge those runs four at a time, through `tmp`."""
    same_type("sort", dst, concat, tmp)
    sort32(dst, concat, index, repeat_time)
    if not is_full_sort or not repeat_time:
        return
    block, d, spare = this_block(), typed(dst), typed(tmp)
    total, run = _ENTRIES_PER_REPEAT * int(repeat_time), _ENTRIES_PER_REPEAT
    while True:
        block.pipes.barrier(PipeID.PIPE_V)
        _copy_entries(block, spare, d, total)
        block.pipes.barrier(PipeID.PIPE_V)
        if run >= total:
            return
        for start in range(0, total, isa.LISTS * run):
            starts = range(start, min(start + isa.LISTS * run, total), run)
            lists, lengths = [_entry(spare, at) for at in starts], [min(run, total - at) for at in starts]
            if len(lists) == 1:
                _copy_entries(block, _entry(d, start), lists[0], lengths[0])
            else:
                isa.vmrgsort4(block, _entry(d, start), lists, lengths, (1 << len(lists)) - 1 << 8 | 1)
        run *= isa.LISTS


def _entry(entries: TypedPointer, at: int) -> TypedPointer:
    return entries.plus(at * _ENTRY_SIZE // entries.dtype.itemsize)


def _copy_entries(block: Block, d: TypedPointer, a: TypedPointer, count: int) -> None:
    copies.copy_ubuf_to_ubuf(block, d, a, 0, 1, count * _ENTRY_SIZE // DATA_BLOCK, 0, 0)


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: int) -> None:
    """These chips sort plain scores, so dst only becomes a view of src."""
    same_type("concat", dst, src, tmp)
    checked_repeats(repeat_time)
    vars(dst).update(vars(src))


def extract(dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: int) -> None:
    """Each repeat takes 32 entries apart into their scores and indices."""
    dtype, block, repeats = same_type("extract", dst_value, src), this_block(), checked_repeats(repeat_time)
    block.call("vbitsort").check_types(typed(src))
    if same_type("extract", dst_index) != uint32:
        raise TypeError(f"extract gives indices of uint32, not {dst_index.dtype}")
    is_half, is_native, a = dtype.sizeof() == 2, has_native_mask(block), typed(src)
    if is_half and is_native and 0 < dst_index.get_size() < (written := 2 * _ENTRIES_PER_REPEAT * repeats):
        headline = f"for float16, the library of {block.core.profile.arch} writes {written} indices, twice too many"
        block.reporter.warn("out-of-bounds", f"{headline}; devemu does not\nFix: give dst_index room for them.")
    counts, block.registers.mask_counts = block.registers.mask_counts, False
    _pick(block, typed(dst_value), a, repeats, _FIRST_OF_FOUR if is_half else _FIRST_OF_TWO)
    _pick(block, typed(dst_index), a.cast(np.uint32), repeats, _SECOND_OF_TWO)
    block.registers.mask_counts = counts
    if is_native:
        special.set_mask_norm(block)
        leave_mask(block, 0)


def _pick(block: Block, d: TypedPointer, a: TypedPointer, repeats: int, pattern: int) -> None:
    gathering.vreducev2(block, d, a, a, repeats, 1, pattern, DATA_BLOCKS_PER_REPEAT, 0)


def get_sort_len(elem_count: int) -> Any:
    """Return how many float32 hold so many entries."""
    return number(_FLOATS_PER_ENTRY * elem_count, uint32)


def get_sort_offset(elem_offset: int) -> Any:
    return get_sort_len(elem_offset)
