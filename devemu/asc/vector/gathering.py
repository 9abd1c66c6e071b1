"""The calls that find their elements by offsets or patterns. Offsets count bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from devemu.aicore.addresses import TypedPointer
from devemu.aicore.block import this_block
from devemu.aicore.isa import composites, special
from devemu.aicore.isa import gathering as isa
from devemu.aicore.isa.lanes import DATA_BLOCKS_PER_REPEAT, MOST_COUNTED
from devemu.aicore.rules import within
from devemu.asc.dtypes import float16, int64
from devemu.asc.enums import GatherMaskMode
from devemu.asc.scalars import number
from devemu.asc.tensors import LocalTensor, in_ub, typed
from devemu.asc.vector.forms import Mask, bound, same_type, use_count, use_mask


@dataclass
class BrcbRepeatParams:
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


class GatherRepeatParams(BrcbRepeatParams):
    pass


@dataclass
class GatherMaskParams:
    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


def _offsets(tensor: LocalTensor) -> TypedPointer:
    if same_type("an offset tensor", tensor).sizeof() != 4 or not tensor.dtype.is_int():
        raise TypeError(f"offsets are uint32, not {tensor.dtype}")
    return typed(tensor)


def _stride_and_repeats(
    name: str, tensor: LocalTensor, stride: str, args: tuple[Any, ...], keywords: Mapping[str, Any]
) -> tuple[int, int]:
    """Set the mask register for the tensor that is taken in order. `stride` names the argument for its repeats."""
    how = bound(name, args, keywords, "count", f"mask repeat_times {stride}")
    if "count" in how:
        return DATA_BLOCKS_PER_REPEAT, use_count(this_block(), how["count"])
    return how[stride], use_mask(this_block(), [typed(tensor)], how["mask"], how["repeat_times"])


def gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: int, *args: Any, **keywords: Any
) -> None:
    same_type("gather", dst, src)
    stride, repeats = _stride_and_repeats("gather", dst, "dst_rep_stride", args, keywords)
    isa.vgather(this_block(), typed(dst), _offsets(src_offset), typed(src), stride, repeats, int(src_base))


def scatter(
    dst: LocalTensor, src: LocalTensor, dst_offset: LocalTensor, dst_base: int, *args: Any, **keywords: Any
) -> None:
    same_type("scatter", src, dst)
    stride, repeats = _stride_and_repeats("scatter", src, "src_rep_stride", args, keywords)
    isa.vscatter(this_block(), typed(dst), _offsets(dst_offset), typed(src), stride, repeats, int(dst_base))


def gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: int, repeat_params: GatherRepeatParams
) -> None:
    """Gather whole data blocks, eight a repeat."""
    same_type("gatherb", dst, src0)
    strides = repeat_params.dst_rep_stride, repeat_params.dst_blk_stride
    isa.vgatherb(this_block(), typed(dst), _offsets(offset), typed(src0), *strides, repeat_times)


def brcb(dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Each element fills a data block, eight a repeat."""
    same_type("brcb", dst, src0)
    strides = repeat_params.dst_blk_stride, repeat_params.dst_rep_stride
    isa.vbrcb(this_block(), typed(dst), typed(src0), *strides, repeat_times)


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Pack the lanes whose bit is set, and return their number. With `reduce_mode`, a repeat has `mask` lanes."""
    same_type("gather_mask", dst, src0)
    block, repeats = this_block(), int(params.repeat_times)
    if reduce_mode:
        within("the number of lanes", repeats * int(mask), 0, MOST_COUNTED)
        use_count(block, max(int(mask), 0))
    else:
        special.set_mask_norm(block)
    if isinstance(src1_pattern, LocalTensor):
        in_ub(src1_pattern)
        bits, pattern = typed(src1_pattern), 0
    else:
        bits, pattern = typed(src0), within("the pattern", src1_pattern, 1, 7)
    strides = params.src0_repeat_stride, int(params.src1_repeat_stride)
    isa.vreducev2(block, typed(dst), typed(src0), bits, repeats, params.src0_block_stride, pattern, *strides)
    return get_gather_mask_remain_count()


def get_gather_mask_remain_count() -> Any:
    return number(special.get_rsvd_cnt(this_block()), int64)


def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Each step gathers eight data blocks and scales them. The steps of one v add up, rounding each time."""
    if same_type("bilinear_interpolation", dst, src0, src1) != float16:
        raise TypeError(f"bilinear_interpolation needs float16, not {dst.dtype}")
    in_ub(shared_tmp_buffer)
    block, d = this_block(), typed(dst)
    use_mask(block, [d], mask, 1)
    sources = typed(src0), _offsets(src0_offset), typed(src1)
    strides = int(dst_blk_stride), int(v_r_offset)
    composites.bilinear_interpolation(block, d, *sources, v_repeat, h_repeat, bool(repeat_mode), *strides)
