"""The forms of a vector call, a count or a mask and repeats, in terms of the mask register, repeats and strides."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from devemu.aicore.addresses import TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa import special
from devemu.aicore.isa.lanes import AT_ONCE, MOST_COUNTED, lanes_per_repeat, packed_strides
from devemu.aicore.isa.operands import MOST_ELEMENTS
from devemu.aicore.registers import ALL_LANES
from devemu.aicore.rules import within
from devemu.asc.dtypes import DataType
from devemu.asc.enums import MaskMode
from devemu.asc.state import library_state
from devemu.asc.tensors import LocalTensor, in_ub

COUNT_FORM = "count is_set_mask?"
_MASKED_FORM = "mask repeat_times repeat_params is_set_mask?"
Mask = int | Iterable[int]


@dataclass
class UnaryRepeatParams:
    """Strides count data blocks, from start to start."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


@dataclass
class BinaryRepeatParams:
    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


def set_mask_count() -> None:
    """From here on a mask is a total number of elements, and the number of repeats is ignored."""
    library_state().mask_counts = True


def set_mask_norm() -> None:
    library_state().mask_counts = False


def set_vector_mask(*args: Any, **keywords: Any) -> None:
    """Take a length, or the high and the low word. Calls with is_set_mask=False use it."""
    how = bound("set_vector_mask", args, keywords, "length dtype mode", "mask_high mask_low dtype mode")
    if "length" in how:
        library_state().mask = how["length"]
    else:
        low, high = how["mask_low"], how["mask_high"]
        library_state().mask = low if how["mode"] == MaskMode.COUNTER else (low, high)


def reset_mask() -> None:
    library_state().mask = None


def use_count(block: Block, count: int) -> int:
    """Set the mask register for a call's count, and return the number of repeats that goes with it."""
    special.set_mask_count(block)
    special.set_vector_mask(block, 0, within("the count", count, 0, MOST_ELEMENTS))
    return AT_ONCE


def use_mask(block: Block, pointers: Sequence[TypedPointer], mask: Any, repeats: int, is_set_mask: bool = True) -> int:
    """Set the mask register for a call's mask, or for the kernel's own, and return the number of repeats."""
    state = library_state()
    if not is_set_mask:
        mask = state.mask
    if state.mask_counts and mask is not None:
        total = next(iter(mask)) if isinstance(mask, Iterable) else mask
        special.set_mask_count(block)
        special.set_vector_mask(block, 0, within("the mask's count", total, 0, MOST_COUNTED))
        return 1
    bits = ALL_LANES if mask is None else _bits_of(block, mask, lanes_per_repeat(pointers))
    special.set_mask_norm(block)
    special.set_vector_mask(block, bits >> 64, bits & special.WORD)
    return repeats


def use_form(
    name: str,
    block: Block,
    pointers: Sequence[TypedPointer],
    args: tuple[Any, ...],
    keywords: Mapping[str, Any],
    count_form: str = COUNT_FORM,
) -> tuple[int, ...]:
    """Set the mask register from a call's last arguments, and return the repeats and the strides of those operands."""
    if len(args) + len(keywords) == 1 and (args or "count" in keywords):  # by far the most common, and binding is slow
        how = {"count": args[0] if args else keywords["count"]}
    else:
        how = bound(name, args, keywords, count_form, _MASKED_FORM)
    if "count" in how:
        return use_count(block, how["count"]), *packed_strides(pointers)
    params, kind = how["repeat_params"], BinaryRepeatParams if len(pointers) == 3 else UnaryRepeatParams
    if not isinstance(params, kind):
        raise TypeError(f"{name} needs {kind.__name__}, not {params!r}")
    repeats = use_mask(block, pointers, how["mask"], how["repeat_times"], how.get("is_set_mask", True))
    return repeats, *(getattr(params, field.name) for field in fields(kind))


def _bits_of(block: Block, mask: Any, width: int) -> int:
    if isinstance(mask, Iterable):
        bits = sum(operator.index(word) % (1 << 64) << 64 * at for at, word in enumerate(mask))
    else:
        bits = (1 << within("the mask", mask, 0, 1 << 16)) - 1
    if not 0 < bits < 1 << width:
        enabled = f"lane {bits.bit_length() - 1}" if bits else "no lane"
        block.reporter.complain("limit-exceeded", f"the mask enables {enabled}; this type has lanes 0..{width - 1}")
    return bits


def bound(name: str, args: tuple[Any, ...], keywords: Mapping[str, Any], *forms: str) -> dict[str, Any]:
    """Name the arguments by the first form that fits. A form lists names, and those with ? are optional."""
    for form in forms:
        names = [each.rstrip("?") for each in form.split()]
        given = dict(zip(names, args, strict=False))
        required = sum(not each.endswith("?") for each in form.split())
        if len(args) <= len(names) and all(key in names and key not in given for key in keywords):
            given |= keywords
            if all(each in given for each in names[:required]):
                return given
    spelt = " or ".join(f"({', '.join(form.replace('?', '').split())})" for form in forms)
    raise TypeError(f"{name} goes on with {spelt}")


def same_type(name: str, *tensors: LocalTensor) -> DataType:
    """Return the type that those tensors in UB share."""
    in_ub(*tensors)
    dtype = tensors[0].dtype
    for tensor in tensors:
        if tensor.dtype is not dtype and tensor.dtype != dtype:
            raise TypeError(f"{name} needs one type throughout, not {', '.join(str(each.dtype) for each in tensors)}")
    return dtype


def rename(operation: Any, name: str) -> None:
    operation.__name__ = operation.__qualname__ = name
