"""Comparing into a bit mask, and selecting by one. Result i is bit i % 8 of byte i // 8."""

import operator
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import partial
from typing import Any

from devemu.aicore.addresses import TypedPointer
from devemu.aicore.block import Block, this_block
from devemu.aicore.isa import selection as isa
from devemu.aicore.isa.lanes import packed_strides
from devemu.aicore.isa.rearranging import rules_of
from devemu.aicore.isa.selection import CMPMODE, SelMode
from devemu.asc.dtypes import converted
from devemu.asc.repeating import repeatable
from devemu.asc.tensors import LocalTensor, in_ub, typed
from devemu.asc.vector.forms import (
    BinaryRepeatParams,
    UnaryRepeatParams,
    bound,
    counted,
    masked,
    masked_in_any_mode,
    same_type,
)

_MASKED = "mask repeat_times repeat_params is_set_mask?"


def _strides(name: str, how: Mapping[str, Any], kind: type[BinaryRepeatParams | UnaryRepeatParams]) -> tuple[int, ...]:
    params = how["repeat_params"]
    if not isinstance(params, kind):
        raise TypeError(f"{name} needs {kind.__name__}, not {params!r}")
    return tuple(getattr(params, field.name) for field in fields(kind))


def _mask_of_comparison(
    block: Block, a: TypedPointer, how: Mapping[str, Any], is_set_mask: bool
) -> AbstractContextManager[int]:
    """A chip that ignores the mask does not set it either."""
    if rules_of(block.call("vcmpv")).ignores_mask:
        return nullcontext(how["repeat_times"])
    return masked(block, [a], how["mask"], how["repeat_times"], is_set_mask)


@repeatable
def compare(*args: Any, **keywords: Any) -> None:
    """Take (dst, src0, src1, cmp_mode), then a count, or a mask and repeats. Without dst, the bits go to CMPMASK."""
    tensors = "dst src0 src1 cmp_mode"
    into_register = "src0 src1 cmp_mode mask repeat_params is_set_mask?"
    if "dst" not in keywords and sum(isinstance(each, LocalTensor) for each in (*args, *keywords.values())) == 2:
        how = bound("compare", args, keywords, into_register)
    else:
        how = bound("compare", args, keywords, f"{tensors} count", f"{tensors} {_MASKED}")
        in_ub(how["dst"])
    same_type("compare", how["src0"], how["src1"])
    block, a, b, test = this_block(), typed(how["src0"]), typed(how["src1"]), CMPMODE(how["cmp_mode"])
    if "count" in how:
        isa.compare_first(block, typed(how["dst"]), a, b, test, int(operator.index(how["count"])))
        return
    strides, is_set_mask = _strides("compare", how, BinaryRepeatParams), how.get("is_set_mask", True)
    if "dst" in how:
        # Here the library heeds is_set_mask only for a mask of bits.
        with _mask_of_comparison(block, a, how, is_set_mask or not isinstance(how["mask"], Iterable)) as repeats:
            isa.vcmpv(block, typed(how["dst"]), a, b, test, repeats, *strides)
    else:
        with masked(block, [a], how["mask"], 1, is_set_mask):
            isa.vcmp(block, a, b, test, 1, *strides)


@partial(repeatable, scalar_at=2)
def compare_scalar(
    dst: LocalTensor, src0: LocalTensor, src1_scalar: float, cmp_mode: CMPMODE, *args: Any, **keywords: Any
) -> None:
    in_ub(dst, src0)
    how, scalar = bound("compare_scalar", args, keywords, "count", _MASKED), converted(src1_scalar, src0.dtype)
    block, d, a, test = this_block(), typed(dst), typed(src0), CMPMODE(cmp_mode)
    if "count" in how:
        isa.compare_first(block, d, a, scalar, test, int(operator.index(how["count"])))
        return
    with _mask_of_comparison(block, a, how, how.get("is_set_mask", True)) as repeats:
        isa.vcmpvs(block, d, a, scalar, test, repeats, *_strides("compare_scalar", how, UnaryRepeatParams))


@repeatable
def set_cmp_mask(src: LocalTensor) -> None:
    """Load the 16 bytes of CMPMASK, for a select that has no mask."""
    in_ub(src)
    isa.set_cmpmask(this_block(), typed(src))


def get_cmp_mask(dst: LocalTensor) -> None:
    in_ub(dst)
    isa.get_cmpmask(this_block(), typed(dst))


@repeatable
def select(*args: Any, **keywords: Any) -> None:
    """Take (dst, sel_mask, src0, src1, sel_mode), then a count, or a mask and repeats. A 1 picks src0.

    The forms with repeats and no mask use the mask register as it is, and take what they lack from CMPMASK.
    """
    has_repeats = "repeat_params" in keywords or any(isinstance(each, BinaryRepeatParams) for each in args)
    if has_repeats and len(args) + len(keywords) <= 6:
        with_scalar = "dst sel_mask src0 repeat_times repeat_params"
        with_tensor = "dst src0 src1 repeat_times repeat_params sel_mode"
        _select_by_register(bound("select", args, keywords, with_scalar, with_tensor))
    else:
        _select(*args, **keywords)


def _select_by_register(how: Mapping[str, Any]) -> None:
    if "sel_mask" in how:
        same_type("select", how["dst"], how["src0"])
        in_ub(how["sel_mask"])
        mode, b = SelMode.VSEL_TENSOR_SCALAR_MODE, typed(how["sel_mask"])
    else:
        same_type("select", how["dst"], how["src0"], how["src1"])
        mode, b = SelMode(how["sel_mode"]), typed(how["src1"])
        if mode is SelMode.VSEL_TENSOR_SCALAR_MODE:
            raise TypeError("with VSEL_TENSOR_SCALAR_MODE, select takes a sel_mask and no src1")
    block, d, strides = this_block(), typed(how["dst"]), _strides("select", how, BinaryRepeatParams)
    with masked(block, [d], 0, how["repeat_times"], is_set_mask=False) as repeats:
        isa.vsel(block, d, typed(how["src0"]), b, repeats, *strides, mode=mode)


def _select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | float,
    sel_mode: SelMode,
    *args: Any,
    **keywords: Any,
) -> None:
    mode, tensors = SelMode(sel_mode), [dst, src0, src1] if isinstance(src1, LocalTensor) else [dst, src0]
    if len(tensors) != (2 if mode is SelMode.VSEL_TENSOR_SCALAR_MODE else 3):
        raise TypeError("src1 is a scalar with VSEL_TENSOR_SCALAR_MODE, and a tensor otherwise")
    dtype = same_type("select", *tensors)
    in_ub(sel_mask)
    how, block, d = bound("select", args, keywords, "count", _MASKED), this_block(), typed(dst)
    if "count" in how:
        form, strides = counted(block, how["count"]), packed_strides([d, d, d])
    else:  # the library ignores is_set_mask
        form, strides = (
            masked_in_any_mode(block, [d], how["mask"], how["repeat_times"]),
            _strides("select", how, BinaryRepeatParams),
        )
    isa.prepare_select(block, typed(sel_mask), mode)
    other = typed(src1) if isinstance(src1, LocalTensor) else converted(src1, dtype)
    with form as repeats:
        isa.select(block, d, typed(sel_mask), typed(src0), other, repeats, *strides, mode=mode)
