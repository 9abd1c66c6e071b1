"""Sorting, from the highest score down. A record has 8 bytes: the score first, and a 32-bit index in the last four."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from devemu.aicore.rules import within
from devemu.asc.dtypes import DataType, uint32, uint64
from devemu.asc.operands import Operand
from devemu.asc.tensors import LocalTensor, in_ub
from devemu.asc.vector.lanes import MOST_REPEATS, on_vector_pipe, same_type

_GROUP = 32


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


def _descending(records: np.ndarray, dtype: np.dtype[np.generic]) -> np.ndarray:
    """Along the last axis. Equal scores keep their order."""
    scores = records.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float64)
    return np.take_along_axis(records, np.argsort(-scores, axis=-1, kind="stable"), axis=-1)


def _records(tensor: LocalTensor, count: int, alignment: int = 32) -> Operand:
    return Operand.first(tensor.reinterpret_cast(uint64), count, alignment)


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Each repeat sorts 32 scores of src0 with their indices in src1."""
    dtype, count = (
        same_type("sort32", dst, src0),
        _GROUP * within("the number of repeats", repeat_time, 0, MOST_REPEATS),
    )
    in_ub(src1)
    scores, indices, out = (
        Operand.first(src0, count),
        Operand.first(src1.reinterpret_cast(uint32), count),
        _records(dst, count),
    )

    def work() -> None:
        records = scores.get().view(f"u{dtype.sizeof()}").astype(np.uint64) | indices.get().astype(np.uint64) << 32
        out.put(_descending(records.reshape(-1, _GROUP), dtype._numpy).ravel())

    on_vector_pipe(work, [scores, indices], [out])


def mrg_sort(
    dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info | None = None, *args: object, **keywords: object
) -> None:
    """Merges two to four sorted lists. Each further repeat takes the lists that follow all of those."""
    if args or keywords or not isinstance(params, MrgSort4Info) or params.if_exhausted_suspension:
        raise NotImplementedError("devemu implements mrg_sort only with MrgSort4Info, and without suspension")
    if params.valid_bit not in (3, 7, 15):
        raise ValueError(f"valid_bit must be 3, 7 or 15, not {params.valid_bit}")
    wanted = int(params.valid_bit).bit_count()
    lists = [each for each in sort_list._lists[:wanted] if each is not None]
    if len(lists) < wanted:
        raise ValueError(f"valid_bit {params.valid_bit} asks for {wanted} lists, and there are {len(lists)}")
    dtype, lengths = same_type("mrg_sort", dst, *lists), list(map(int, params.element_lengths[: len(lists)]))
    repeats = np.arange(within("the number of repeats", params.repeat_times, 0, MOST_REPEATS))[:, None]
    ins = [
        Operand.scattered(each.reinterpret_cast(uint64), repeats * sum(lengths) + np.arange(length), alignment=8)
        for each, length in zip(lists, lengths, strict=True)
    ]
    out = _records(dst, len(repeats) * sum(lengths))
    on_vector_pipe(
        lambda: out.put(_descending(np.hstack([each.get() for each in ins]), dtype._numpy).ravel()),
        ins,
        [out],
        "shuffle",
    )
