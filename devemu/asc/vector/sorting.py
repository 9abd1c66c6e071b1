"""Sorting, from the highest score down. An entry has 8 bytes: the score first, and a 32-bit index in the last four."""

from collections.abc import Sequence
from dataclasses import dataclass

from devemu.aicore.block import this_block
from devemu.aicore.isa import sorting as isa
from devemu.aicore.isa.lanes import checked_repeats
from devemu.asc.dtypes import DataType
from devemu.asc.tensors import LocalTensor, in_ub, typed
from devemu.asc.vector.forms import same_type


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


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Each repeat sorts 32 scores of src0 with their indices in src1."""
    same_type("sort32", dst, src0)
    in_ub(src1)
    isa.vbitsort(this_block(), typed(dst), typed(src0), typed(src1), repeat_time)


def mrg_sort(
    dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info | None = None, *args: object, **keywords: object
) -> None:
    """Merge two to four sorted lists. Each further repeat takes the lists that follow all of those."""
    if args or keywords or not isinstance(params, MrgSort4Info) or params.if_exhausted_suspension:
        raise NotImplementedError("devemu implements mrg_sort only with MrgSort4Info, and without suspension")
    if params.valid_bit not in (3, 7, 15):
        raise ValueError(f"valid_bit must be 3, 7 or 15, not {params.valid_bit}")
    wanted = int(params.valid_bit).bit_count()
    lists = [each for each in sort_list._lists[:wanted] if each is not None]
    if len(lists) < wanted:
        raise ValueError(f"valid_bit {params.valid_bit} asks for {wanted} lists, and there are {len(lists)}")
    same_type("mrg_sort", dst, *lists)
    lengths = [int(each) for each in params.element_lengths[:wanted]]
    word = int(params.valid_bit) << 8 | checked_repeats(params.repeat_times)
    isa.vmrgsort4(this_block(), typed(dst), [typed(each) for each in lists], lengths, word)
