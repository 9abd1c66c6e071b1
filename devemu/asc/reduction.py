"""Reducing a tensor to dst[0]."""

from collections.abc import Callable

import numpy as np

from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.rules import within
from devemu.asc.elementwise import on_vector_pipe, same_type
from devemu.asc.tensors import LocalTensor, in_ub


def _operands(
    name: str, dst: LocalTensor, src: LocalTensor, scratch: LocalTensor, count: int, results: int
) -> tuple[np.ndarray, np.ndarray]:
    size = same_type(name, dst, src).sizeof()
    in_ub(scratch)
    return dst._elements(results, alignment=size), src._elements(within("the count", count, 1, 2**31 - 1))


def reduce_sum(dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, count: int) -> None:
    """A tree of neighbouring pairs, in the element type. Partial sums in float16 stop at 65504."""
    out, values = _operands("reduce_sum", dst, src, shared_tmp_buffer, count, 1)

    def work() -> None:
        level = values
        while len(level) > 1:
            left, right = level[0:-1:2], level[1::2]
            if level.dtype == np.float16:
                sums = convert(left.astype(np.float64) + right, level.dtype, RoundMode.CAST_RINT, saturate=True)
            else:
                sums = left + right
            level = np.concatenate((sums, level[2 * len(sums) :]))
        out[:] = level

    on_vector_pipe(work)


def _extreme(out: np.ndarray, values: np.ndarray, find: Callable[[np.ndarray], np.intp]) -> None:
    def work() -> None:
        index = find(values)
        out[0] = values[index]
        out[1:].view(f"u{out.itemsize}")[:] = np.array(index).astype(f"u{out.itemsize}")

    on_vector_pipe(work)


def reduce_max(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, count: int, cal_index: bool = False
) -> None:
    """With `cal_index`, the bits of dst[1] are the first index of that value, unsigned."""
    _extreme(*_operands("reduce_max", dst, src, shared_tmp_buffer, count, 1 + cal_index), np.argmax)


def reduce_min(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, count: int, cal_index: bool = False
) -> None:
    _extreme(*_operands("reduce_min", dst, src, shared_tmp_buffer, count, 1 + cal_index), np.argmin)
