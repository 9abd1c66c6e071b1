"""Comparing into a bit mask, and selecting by one. Result i is bit i % 8 of byte i // 8."""

import numpy as np

from devemu.aicore.block import this_block
from devemu.asc.dtypes import uint8
from devemu.asc.elementwise import on_vector_pipe, same_type
from devemu.asc.enums import CMPMODE, SelMode
from devemu.asc.tensors import LocalTensor, in_ub

_REPEAT = 256
_TESTS = (np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal)


def _mask_bytes(mask: LocalTensor, bits: int) -> np.ndarray:
    in_ub(mask)
    return mask.reinterpret_cast(uint8)._elements(-(-bits // 8))


def _compare(dst: LocalTensor, left: np.ndarray, right: np.ndarray, mode: CMPMODE) -> None:
    if left.nbytes % _REPEAT:
        this_block().checker.complain(
            "misaligned", f"a comparison spans a multiple of {_REPEAT} bytes, not {left.nbytes}"
        )
    out, test = _mask_bytes(dst, len(left)), _TESTS[CMPMODE(mode)]
    on_vector_pipe(lambda: np.copyto(out, np.packbits(test(left, right), bitorder="little")))


def compare(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, count: int) -> None:
    same_type("compare", src0, src1)
    _compare(dst, src0._elements(count), src1._elements(count), cmp_mode)


def compare_scalar(dst: LocalTensor, src0: LocalTensor, src1_scalar: float, cmp_mode: CMPMODE, count: int) -> None:
    scalar = same_type("compare_scalar", src0)._scalar(src1_scalar)
    _compare(dst, src0._elements(count), scalar, cmp_mode)


def select(
    dst: LocalTensor, sel_mask: LocalTensor, src0: LocalTensor, src1: LocalTensor | float, sel_mode: SelMode, count: int
) -> None:
    """A 1 picks src0. With VSEL_CMPMASK_SPR, each 256 bytes reuse the first bits."""
    dtype = same_type("select", dst, src0)
    if isinstance(src1, LocalTensor) == (sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE):
        raise TypeError("src1 is a scalar with VSEL_TENSOR_SCALAR_MODE, and a tensor otherwise")
    if isinstance(src1, LocalTensor):
        same_type("select", dst, src1)
    zeros = src1._elements(count) if isinstance(src1, LocalTensor) else dtype._scalar(src1)
    bits = min(count, _REPEAT // dtype.sizeof()) if sel_mode == SelMode.VSEL_CMPMASK_SPR else count
    out, ones, mask = dst._elements(count), src0._elements(count), _mask_bytes(sel_mask, bits)

    def work() -> None:
        out[:] = np.where(np.resize(np.unpackbits(mask, count=bits, bitorder="little"), count), ones, zeros)

    on_vector_pipe(work)
