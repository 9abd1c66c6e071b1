"""Comparing into a bit mask, and selecting by one. Result i is bit i % 8 of byte i // 8."""

from typing import Any

from devemu.aicore.block import this_block
from devemu.aicore.isa import selection as isa
from devemu.aicore.isa import special
from devemu.aicore.isa.selection import CMPMODE, SelMode
from devemu.asc.dtypes import converted
from devemu.asc.tensors import LocalTensor, in_ub, pointer_of, typed
from devemu.asc.vector.forms import BinaryRepeatParams, same_type, use_form


def compare(*args: Any, **keywords: Any) -> None:
    """Take (dst, src0, src1, cmp_mode), then a count, or a mask and repeats."""
    if "dst" not in keywords and sum(isinstance(each, LocalTensor) for each in (*args, *keywords.values())) == 2:
        raise NotImplementedError("devemu does not implement compare into the mask register, without a dst")
    _compare_tensors(*args, **keywords)


def _compare_tensors(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, *args: Any, **keywords: Any
) -> None:
    same_type("compare", src0, src1)
    in_ub(dst)
    block, a, b = this_block(), typed(src0), typed(src1)
    form = use_form("compare", block, (a, a, b), args, keywords, "count")  # dst's type has no bearing on the lanes
    isa.vcmpv(block, typed(dst), a, b, CMPMODE(cmp_mode), *form)


def compare_scalar(
    dst: LocalTensor, src0: LocalTensor, src1_scalar: float, cmp_mode: CMPMODE, *args: Any, **keywords: Any
) -> None:
    scalar = converted(src1_scalar, same_type("compare_scalar", src0))
    in_ub(dst)
    block, a = this_block(), typed(src0)
    form = use_form("compare_scalar", block, (a, a), args, keywords, "count")
    isa.vcmpvs(block, typed(dst), a, scalar, CMPMODE(cmp_mode), *form)


def select(*args: Any, **keywords: Any) -> None:
    """Take (dst, sel_mask, src0, src1, sel_mode), then a count, or a mask and repeats."""
    # The register forms are the only ones that have repeats without a mask.
    has_repeats = "repeat_params" in keywords or any(isinstance(each, BinaryRepeatParams) for each in args)
    if has_repeats and len(args) + len(keywords) <= 6:
        raise NotImplementedError("devemu does not implement select in the forms that use the mask register")
    _select(*args, **keywords)


def _select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | float,
    sel_mode: SelMode,
    *args: Any,
    **keywords: Any,
) -> None:
    """A 1 picks src0. With VSEL_CMPMASK_SPR, each 256 bytes reuse the first bits."""
    tensors = [dst, src0, src1] if isinstance(src1, LocalTensor) else [dst, src0]
    wanted = 2 if sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE else 3
    if len(tensors) != wanted:
        raise TypeError("src1 is a scalar with VSEL_TENSOR_SCALAR_MODE, and a tensor otherwise")
    dtype = same_type("select", *tensors)
    in_ub(sel_mask)
    block, d, a = this_block(), typed(dst), typed(src0)
    form = use_form("select", block, (d, a, a), args, keywords, "count")
    if isinstance(src1, LocalTensor):
        special.set_cmpmask_address(block, pointer_of(sel_mask))
        reuses_bits = sel_mode == SelMode.VSEL_CMPMASK_SPR
        mode = SelMode.VSEL_CMPMASK_SPR if reuses_bits else SelMode.VSEL_TENSOR_TENSOR_MODE
        isa.vsel(block, d, a, typed(src1), *form, mode=mode)
    else:
        special.set_cmpmask_value(block, converted(src1, dtype))
        isa.vsel(block, d, a, typed(sel_mask), *form, mode=SelMode.VSEL_TENSOR_SCALAR_MODE)
