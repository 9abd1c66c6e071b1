"""Calls that the vendor builds from several vector operations. Here each is one, in double precision."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.storage import BLOCK
from devemu.asc.adv.tiling import SoftmaxTiling
from devemu.asc.dtypes import int8
from devemu.asc.operands import Operand
from devemu.asc.tensors import LocalTensor
from devemu.asc.unsupported import refuse_unless_default
from devemu.asc.vector.elementwise import apply
from devemu.asc.vector.lanes import on_vector_pipe, rename, same_type


def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Over the last axis of src's shape. `sum` and `max` get a block for each row, filled with its value."""
    refuse_unless_default("softmax", data_format_nz=data_format_nz)
    same_type("softmax", dst, src)
    per_block, info = BLOCK // same_type("softmax", sum, max).sizeof(), src.get_shape_info()
    shape = info._shape or (int(tiling.src_m), int(tiling.src_k))
    if not math.prod(shape):
        raise RuntimeError("softmax needs the shape of src: call set_shape_info on it")
    rows, columns = math.prod(shape[:-1]), (info._original or shape)[-1]
    values, out = (Operand.matrix(each, rows, columns, shape[-1], BLOCK) for each in (src, dst))
    sums, maxima = (Operand.matrix(each, rows, per_block, per_block, BLOCK) for each in (sum, max))

    def work() -> None:
        scores = values.elements.astype(np.float64)
        highest = scores.max(axis=1, keepdims=True)
        weights = np.exp(scores - highest)
        total = weights.sum(axis=1, keepdims=True)
        for operand, result in ((out, weights / total), (sums, total), (maxima, highest)):
            operand.put(result)

    on_vector_pipe(work, [values], [out, sums, maxima])


def _count(src: LocalTensor, count: int | None) -> tuple[int]:
    if count is None and not src.get_size():
        raise RuntimeError("this call needs a count, since its source has no size")
    return (src.get_size() if count is None else count,)


def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: float,
    offset: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: object = None,
) -> None:
    """The int8 that is nearest to src * scale + offset, as the type of src works that out."""
    refuse_unless_default("quant", config=config is not None, scale=isinstance(scale, LocalTensor))
    if same_type("quant", dst) != int8 or not same_type("quant", src).is_float():
        raise TypeError(f"quant goes from a float type to int8, not from {src.dtype} to {dst.dtype}")
    factor, shift = src.dtype._scalar(scale), src.dtype._scalar(offset)

    def formula(values: np.ndarray, out: np.ndarray) -> None:
        out[...] = convert(values * factor + shift, out.dtype, RoundMode.CAST_RINT, saturate=True)

    apply("quant", formula, (dst, src), _count(src, count), {})


def _unary(name: str, function: Callable[[np.ndarray], Any]) -> Callable[..., None]:
    def operation(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        if not same_type(name, dst, src).is_float():
            raise TypeError(f"{name} needs a float type, not {src.dtype}")
        apply(
            name,
            lambda x, out: np.copyto(out, function(x.astype(np.float64)), "unsafe"),
            (dst, src),
            _count(src, count),
            {},
        )

    rename(operation, name)
    return operation


def _binary(name: str, function: np.ufunc) -> Callable[..., None]:
    def operation(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        same_type(name, dst, src0, src1)
        apply(name, function, (dst, src0, src1), _count(src0, count), {})

    rename(operation, name)
    return operation


acos, acosh = _unary("acos", np.arccos), _unary("acosh", np.arccosh)
asin, asinh = _unary("asin", np.arcsin), _unary("asinh", np.arcsinh)
atan, atanh = _unary("atan", np.arctan), _unary("atanh", np.arctanh)
cos, cosh = _unary("cos", np.cos), _unary("cosh", np.cosh)
sin, sinh = _unary("sin", np.sin), _unary("sinh", np.sinh)
tan, tanh = _unary("tan", np.tan), _unary("tanh", np.tanh)
ceil, floor = _unary("ceil", np.ceil), _unary("floor", np.floor)
round, trunc = _unary("round", np.rint), _unary("trunc", np.trunc)
frac, sign, log = _unary("frac", lambda x: x - np.trunc(x)), _unary("sign", np.sign), _unary("log", np.log)
erf = _unary("erf", np.vectorize(math.erf, [np.float64]))
erfc = _unary("erfc", np.vectorize(math.erfc, [np.float64]))
power, xor = _binary("power", np.power), _binary("xor", np.bitwise_xor)
