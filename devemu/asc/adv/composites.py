"""Calls that the vendor builds from several vector operations. The core executes each as one."""

import math
from collections.abc import Callable

from devemu.aicore.block import this_block
from devemu.aicore.isa import composites as isa
from devemu.aicore.isa.elementwise import Binary, Unary
from devemu.aicore.isa.lanes import packed_strides
from devemu.asc.adv.tiling import SoftmaxTiling
from devemu.asc.dtypes import converted, int8
from devemu.asc.tensors import LocalTensor, original_shape_of, shape_of, typed
from devemu.asc.unsupported import refuse_unless_default
from devemu.asc.vector.forms import rename, same_type, use_count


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
    """Work over the last axis of src's shape. `sum` and `max` get a data block for each row, full of its value."""
    refuse_unless_default("softmax", data_format_nz=data_format_nz)
    same_type("softmax", dst, src)
    same_type("softmax", sum, max)
    info = src.get_shape_info()
    shape = shape_of(info) or (int(tiling.src_m), int(tiling.src_k))
    if not math.prod(shape):
        raise RuntimeError("softmax needs the shape of src: call set_shape_info on it")
    rows, columns = math.prod(shape[:-1]), (original_shape_of(info) or shape)[-1]
    isa.softmax(this_block(), typed(dst), typed(sum), typed(max), typed(src), rows, columns, shape[-1])


def _form(count: int | None, dst: LocalTensor, *sources: LocalTensor) -> tuple[int, ...]:
    """Set the mask register for the count, or else the first source's size, and return the repeats and strides."""
    if count is None:
        count = sources[0].get_size()
        if not count:
            raise RuntimeError("this call needs a count, since its source has no size")
    return use_count(this_block(), count), *packed_strides([typed(each) for each in (dst, *sources)])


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
    """Give the int8 that is nearest to src * scale + offset, as the type of src works that out."""
    refuse_unless_default("quant", config=config is not None, scale=isinstance(scale, LocalTensor))
    if same_type("quant", dst) != int8 or not same_type("quant", src).is_float():
        raise TypeError(f"quant goes from a float type to int8, not from {src.dtype} to {dst.dtype}")
    factor, shift = converted(scale, src.dtype), converted(offset, src.dtype)
    isa.quant(this_block(), typed(dst), typed(src), factor, shift, *_form(count, dst, src))


def _unary(instruction: Unary) -> Callable[..., None]:
    name = instruction.opcode

    def operation(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        if not same_type(name, dst, src).is_float():
            raise TypeError(f"{name} needs a float type, not {src.dtype}")
        instruction(this_block(), typed(dst), typed(src), *_form(count, dst, src))

    rename(operation, name)
    return operation


def _binary(instruction: Binary) -> Callable[..., None]:
    name = instruction.opcode

    def operation(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        same_type(name, dst, src0, src1)
        instruction(this_block(), typed(dst), typed(src0), typed(src1), *_form(count, dst, src0, src1))

    rename(operation, name)
    return operation


acos, acosh = _unary(isa.acos), _unary(isa.acosh)
asin, asinh = _unary(isa.asin), _unary(isa.asinh)
atan, atanh = _unary(isa.atan), _unary(isa.atanh)
cos, cosh = _unary(isa.cos), _unary(isa.cosh)
sin, sinh = _unary(isa.sin), _unary(isa.sinh)
tan, tanh = _unary(isa.tan), _unary(isa.tanh)
ceil, floor = _unary(isa.ceil), _unary(isa.floor)
round, trunc = _unary(isa.round), _unary(isa.trunc)
sign, log = _unary(isa.sign), _unary(isa.log)
erf, erfc = _unary(isa.erf), _unary(isa.erfc)
frac = _unary(isa.frac)
power, xor = _binary(isa.power), _binary(isa.xor)
