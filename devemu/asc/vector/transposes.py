"""Copying and transposing within UB."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from devemu.aicore.block import this_block
from devemu.aicore.isa import special
from devemu.aicore.isa import transposes as isa
from devemu.aicore.isa.elementwise import vcopy
from devemu.aicore.isa.special import ADDRESSES_PER_VA
from devemu.aicore.isa.transposes import SIDE
from devemu.asc.dtypes import uint64
from devemu.asc.enums import TransposeType
from devemu.asc.tensors import LocalTensor, in_ub, pointer_of, tensor_at, typed
from devemu.asc.vector.forms import Mask, same_type, use_mask

_TARGET_VA, _SOURCE_VA = 0, 2


@dataclass
class CopyRepeatParams:
    """It has the strides between data blocks, then those between repeats."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


@dataclass
class TransposeParamsExt:
    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@dataclass
class TransDataTo5HDParams:
    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    same_type("copy", dst, src)
    block, d, how = this_block(), typed(dst), repeat_params
    repeats = use_mask(block, [d], mask, repeat_time, is_set_mask)
    vcopy(block, d, typed(src), repeats, how.dst_stride, how.src_stride, how.dst_repeat_size, how.src_repeat_size)


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transpose one 16 x 16 matrix of a 16-bit type, unless `params` asks for NCHW to NHWC or back."""
    dtype, kind = same_type("transpose", dst, src), TransposeType(params.transpose_type) if params else None
    if params and kind in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        in_ub(shared_tmp_buffer)
        if pointer_of(dst).address == pointer_of(src).address:
            this_block().reporter.complain("limit-exceeded", f"{kind.name} cannot work in place")
        sides = int(params.c_size), int(params.h_size) * int(params.w_size)
        shape = (int(params.n_size), *(sides if kind is TransposeType.TRANSPOSE_NCHW2NHWC else sides[::-1]))
    elif kind not in (None, TransposeType.TRANSPOSE_ND2ND_B16):
        raise NotImplementedError(f"devemu does not implement transpose with {kind!r}")
    elif dtype.sizeof() != 2:
        raise TypeError(f"a 16 x 16 transpose needs a 16-bit type, not {dtype}")
    else:
        shape = (1, SIDE, SIDE)
    isa.vtranspose(this_block(), typed(dst), typed(src), *shape)


def _sixteen(blocks: LocalTensor | Sequence[Any]) -> list[LocalTensor]:
    """Find the 16 data blocks from views, from their addresses, or from a tensor of those."""
    if isinstance(blocks, LocalTensor) and blocks.dtype == uint64:
        blocks = [blocks.get_value(at) for at in range(SIDE)]
    if isinstance(blocks, LocalTensor) or len(blocks) != SIDE:
        raise TypeError("each side of trans_data_to_5hd is 16 tensors, 16 addresses, or a uint64 tensor of addresses")
    return [each if isinstance(each, LocalTensor) else tensor_at(int(each)) for each in blocks]


def trans_data_to_5hd(*args: Any, **keywords: Any) -> None:
    """Take (dst_list, src_list, params) or (dst, src, params). Element j of dst[i] becomes element i of src[j]."""
    _to_5hd(*args, **{name.removesuffix("_list"): value for name, value in keywords.items()})


def _to_5hd(dst: LocalTensor | Sequence[Any], src: LocalTensor | Sequence[Any], params: TransDataTo5HDParams) -> None:
    targets, sources = _sixteen(dst), _sixteen(src)
    size = same_type("trans_data_to_5hd", *targets, *sources).sizeof()
    if size > 4:
        raise TypeError("trans_data_to_5hd needs a type of up to 32 bits")
    block = this_block()
    for va, tensors in ((_TARGET_VA, targets), (_SOURCE_VA, sources)):
        pointers = [typed(each) for each in tensors]
        special.set_va_reg_sb(block, va, pointers[:ADDRESSES_PER_VA])
        special.set_va_reg_sb(block, va + 1, pointers[ADDRESSES_PER_VA:])
    strides = int(params.dst_rep_stride), int(params.src_rep_stride)
    halves = bool(params.dst_high_half), bool(params.src_high_half)
    isa.scatter_vnchwconv(block, _TARGET_VA, _SOURCE_VA, params.repeat_times, *strides, *halves)
