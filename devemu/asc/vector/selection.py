"""Comparing into a bit mask, and selecting by one. Result i is bit i % 8 of byte i // 8."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from devemu.aicore.block import this_block
from devemu.asc.dtypes import uint8
from devemu.asc.enums import CMPMODE, SelMode
from devemu.asc.operands import Operand
from devemu.asc.tensors import LocalTensor, in_ub
from devemu.asc.vector.lanes import (
    BinaryRepeatParams,
    UnaryRepeatParams,
    bound,
    lanes_of,
    on_vector_pipe,
    same_type,
    strides_of,
)

_REPEAT = 256
_TESTS = (np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal)


def _covered(
    name: str,
    tensors: list[LocalTensor],
    first_stride: int,
    is_binary: bool,
    args: tuple[Any, ...],
    keywords: Mapping[str, Any],
) -> tuple[list[Operand], np.ndarray]:
    """The operands, and the number of each element's bit."""
    how = bound(name, args, keywords, "count", "mask repeat_times repeat_params is_set_mask?")
    if "count" in how:
        operands = [Operand.first(tensor, how["count"]) for tensor in tensors]
        return operands, np.arange(len(operands[0].elements))
    lanes = lanes_of(how["mask"], how["repeat_times"], how.get("is_set_mask", True), *tensors)
    strides = strides_of(name, how["repeat_params"], BinaryRepeatParams if is_binary else UnaryRepeatParams)
    operands = [lanes.of(tensor, *stride) for tensor, stride in zip(tensors, strides[first_stride:], strict=False)]
    return operands, lanes.places


def _bytes_for(mask: LocalTensor, bits: np.ndarray) -> Operand:
    in_ub(mask)
    return Operand.first(mask.reinterpret_cast(uint8), int(bits.max(initial=-1)) // 8 + 1)


def _compare(dst: LocalTensor, sources: list[Operand], bits: np.ndarray, mode: CMPMODE, *scalar: np.ndarray) -> None:
    if sources[0].indices is None and (size := sources[0].elements.nbytes) % _REPEAT:
        this_block().checker.complain("misaligned", f"a comparison spans a multiple of {_REPEAT} bytes, not {size}")
    out, test = _bytes_for(dst, bits), _TESTS[CMPMODE(mode)]

    def work() -> None:
        results = np.unpackbits(out.elements, bitorder="little")
        results[bits] = test(*(each.get() for each in sources), *scalar)
        out.put(np.packbits(results, bitorder="little"))

    on_vector_pipe(work, sources, [out])


def compare(*args: Any, **keywords: Any) -> None:
    """(dst, src0, src1, cmp_mode), then a count, or a mask and repeats."""
    if "dst" not in keywords and sum(isinstance(each, LocalTensor) for each in (*args, *keywords.values())) == 2:
        raise NotImplementedError("devemu does not implement compare into the mask register, without a dst")
    _compare_tensors(*args, **keywords)


def _compare_tensors(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, *args: Any, **keywords: Any
) -> None:
    same_type("compare", src0, src1)
    _compare(dst, *_covered("compare", [src0, src1], 1, True, args, keywords), cmp_mode)


def compare_scalar(
    dst: LocalTensor, src0: LocalTensor, src1_scalar: float, cmp_mode: CMPMODE, *args: Any, **keywords: Any
) -> None:
    scalar = same_type("compare_scalar", src0)._scalar(src1_scalar)
    _compare(dst, *_covered("compare_scalar", [src0], 1, False, args, keywords), cmp_mode, scalar)


def select(*args: Any, **keywords: Any) -> None:
    """(dst, sel_mask, src0, src1, sel_mode), then a count, or a mask and repeats."""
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
    if isinstance(src1, LocalTensor) == (sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE):
        raise TypeError("src1 is a scalar with VSEL_TENSOR_SCALAR_MODE, and a tensor otherwise")
    tensors = [dst, src0, src1] if isinstance(src1, LocalTensor) else [dst, src0]
    dtype = same_type("select", *tensors)
    (out, ones, *zeros), bits = _covered("select", tensors, 0, True, args, keywords)
    bits = bits % (_REPEAT // dtype.sizeof()) if sel_mode == SelMode.VSEL_CMPMASK_SPR else bits
    mask, scalar = _bytes_for(sel_mask, bits), None if zeros else dtype._scalar(src1)

    def work() -> None:
        picks = np.unpackbits(mask.elements, bitorder="little")[bits]
        out.put(np.where(picks, ones.get(), zeros[0].get() if scalar is None else scalar))

    on_vector_pipe(work, [mask, ones, *zeros], [out])
