"""Copying and transposing within UB."""

from collections.abc import Sequence
from typing import Any

from devemu.aicore.block import this_block
from devemu.aicore.isa import special
from devemu.aicore.isa import transposes as isa
from devemu.aicore.isa.special import ADDRESSES_PER_VA
from devemu.aicore.isa.transposes import SIDE
from devemu.asc.dtypes import uint64
from devemu.asc.enums import TransposeType
from devemu.asc.repeating import repeatable
from devemu.asc.tensors import LocalTensor, in_ub, tensor_at, typed
from devemu.asc.vector.forms import Mask, masked, same_type
from devemu.structures import dataclass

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


@repeatable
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
    strides = how.dst_stride, how.src_stride, how.dst_repeat_size, how.src_repeat_size
    with masked(block, [d], mask, repeat_time, is_set_mask):
        isa.vcopy(block, d, typed(src), repeat_time, *strides)


@repeatable
def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transpose one 16 x 16 matrix of a 16-bit type, unless `params` asks for NCHW to NHWC or back."""
    same_type("transpose", dst, src)
    block, d, a = this_block(), typed(dst), typed(src)
    if params is None:
        isa.vtranspose(block, d, a)
        return
    kind, height, width = TransposeType(params.transpose_type), int(params.h_size), int(params.w_size)
    if kind is TransposeType.TRANSPOSE_ND2ND_B16:
        isa.transpose_b16(block, d, a, height, width)
    elif kind in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        if shared_tmp_buffer is None:
            raise TypeError(f"transpose with {kind.name} needs a shared_tmp_buffer")
        in_ub(shared_tmp_buffer)
        shape, to_last = (params.n_size, params.c_size, height * width), kind is TransposeType.TRANSPOSE_NCHW2NHWC
        isa.transpose_channels(block, d, a, typed(shared_tmp_buffer), *shape, to_last)
    elif kind is not TransposeType.TRANSPOSE_TYPE_NONE:
        block.reporter.complain("unsupported", f"transpose does nothing with {kind.name}, on any chip")


def _sixteen(blocks: LocalTensor | Sequence[Any]) -> list[LocalTensor]:
    """Find the 16 data blocks from views, from their addresses, or from a tensor of those."""
    if isinstance(blocks, LocalTensor) and blocks.dtype == uint64:
        in_ub(blocks)
        blocks = isa.read_addresses(this_block(), typed(blocks))
    if isinstance(blocks, LocalTensor) or len(blocks) != SIDE:
        raise TypeError("each side of trans_data_to_5hd is 16 tensors, 16 addresses, or a uint64 tensor of addresses")
    return [each if isinstance(each, LocalTensor) else tensor_at(int(each)) for each in blocks]


def trans_data_to_5hd(*args: Any, **keywords: Any) -> None:
    """Take (dst_list, src_list, params) or (dst, src, params). Element j of dst[i] becomes element i of src[j]."""
    _to_5hd(*args, **{name.removesuffix("_list").removesuffix("_or"): value for name, value in keywords.items()})


def _to_5hd(dst: LocalTensor | Sequence[Any], src: LocalTensor | Sequence[Any], params: TransDataTo5HDParams) -> None:
    if isinstance(dst, list) and not dst:  # pyasc emits nothing for it
        return
    targets, sources = _sixteen(dst), _sixteen(src)
    same_type("trans_data_to_5hd", *targets, *sources)
    block = this_block()
    for va, tensors in ((_TARGET_VA, targets), (_SOURCE_VA, sources)):
        pointers = [typed(each) for each in tensors]
        special.set_va_reg_sb(block, va, pointers[:ADDRESSES_PER_VA])
        special.set_va_reg_sb(block, va + 1, pointers[ADDRESSES_PER_VA:])
    strides = int(params.dst_rep_stride), int(params.src_rep_stride)
    halves = bool(params.dst_high_half), bool(params.src_high_half)
    isa.scatter_vnchwconv(block, _TARGET_VA, _SOURCE_VA, params.repeat_times, *strides, *halves)
