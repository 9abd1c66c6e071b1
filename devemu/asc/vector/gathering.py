"""Operations that find their elements by offsets or patterns. Offsets count bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK
from devemu.asc.dtypes import float16, int64, uint8, uint32
from devemu.asc.enums import GatherMaskMode
from devemu.asc.operands import Operand
from devemu.asc.scalars import number
from devemu.asc.tensors import LocalTensor, in_ub
from devemu.asc.vector.lanes import BLOCKS_PER_REPEAT, Lanes, Mask, bound, lanes_of, on_vector_pipe, same_type

_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}
"""gather_mask's own: one lane of each so many, and which."""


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


def _read_now(operand: Operand) -> np.ndarray:
    """Values that say what else an operation touches."""
    found: list[np.ndarray] = []
    on_vector_pipe(lambda: found.append(operand.get().copy()), [operand], [])
    if not found:
        raise NotImplementedError(
            "devemu cannot read offsets or patterns while the vector pipe waits for a flag that is set later"
        )
    return found[0]


def _in_elements(offsets: np.ndarray, size: int, alignment: int) -> np.ndarray:
    if len(odd := offsets[offsets % alignment != 0]):
        this_block().checker.complain("misaligned", f"the offset {odd[0]} is not a multiple of {alignment}")
    return np.asarray(offsets // size)


def _offsets(tensor: LocalTensor, indices: np.ndarray) -> np.ndarray:
    if same_type("an offset tensor", tensor).sizeof() != 4 or not tensor.dtype.is_int():
        raise TypeError(f"offsets are uint32, not {tensor.dtype}")
    return _read_now(Operand.scattered(tensor.reinterpret_cast(uint32), indices)).astype(np.int64)


def _by_offsets(
    name: str,
    plain: LocalTensor,
    indexed: LocalTensor,
    offsets: LocalTensor,
    base: int,
    stride: str,
    args: tuple[Any, ...],
    keywords: Mapping[str, Any],
) -> tuple[Operand, Operand]:
    size = same_type(name, plain, indexed).sizeof()
    how = bound(name, args, keywords, "count", f"mask repeat_times {stride}")
    if "count" in how:
        operand = Operand.first(plain, how["count"])
        places = np.arange(len(operand.elements))
    else:
        lanes = lanes_of(how["mask"], how["repeat_times"], True, plain)
        operand, places = lanes.of(plain, 1, how[stride]), lanes.places
    return operand, Operand.scattered(indexed, _in_elements(_offsets(offsets, places) + int(base), size, size))


def gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: int, *args: Any, **keywords: Any
) -> None:
    out, values = _by_offsets("gather", dst, src, src_offset, src_base, "dst_rep_stride", args, keywords)
    on_vector_pipe(lambda: out.put(values.get()), [values], [out], "shuffle")


def scatter(
    dst: LocalTensor, src: LocalTensor, dst_offset: LocalTensor, dst_base: int, *args: Any, **keywords: Any
) -> None:
    values, out = _by_offsets("scatter", src, dst, dst_offset, dst_base, "src_rep_stride", args, keywords)
    on_vector_pipe(lambda: out.put(values.get().copy()), [values], [out], "shuffle")


def _whole_repeats(tensor: LocalTensor, repeat_times: int) -> tuple[Lanes, np.ndarray, int]:
    """All lanes, the number of the block that each is in, and the lanes of a block."""
    width = BLOCKS_PER_REPEAT * (per_block := BLOCK // tensor.dtype.sizeof())
    places = np.arange(within("the number of repeats", repeat_times, 0, 255) * width)
    return Lanes(*np.divmod(places, width), width), places // per_block, per_block


def gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: int, repeat_params: GatherRepeatParams
) -> None:
    """Whole blocks, eight a repeat."""
    size = same_type("gatherb", dst, src0).sizeof()
    lanes, blocks, per_block = _whole_repeats(dst, repeat_times)
    values = Operand.scattered(src0, _in_elements(_offsets(offset, blocks), size, BLOCK) + lanes.lanes % per_block)
    out = lanes.of(dst, repeat_params.dst_blk_stride, repeat_params.dst_rep_stride)
    on_vector_pipe(lambda: out.put(values.get()), [values], [out], "shuffle")


def brcb(dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Each element fills a block, eight a repeat."""
    same_type("brcb", dst, src0)
    lanes, blocks, _ = _whole_repeats(dst, repeat_times)
    values, out = (
        Operand.scattered(src0, blocks),
        lanes.of(dst, repeat_params.dst_blk_stride, repeat_params.dst_rep_stride),
    )
    on_vector_pipe(lambda: out.put(values.get()), [values], [out], "shuffle")


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Packs the lanes whose bit is set, and returns their number. With `reduce_mode`, a repeat has `mask` lanes."""
    size = same_type("gather_mask", dst, src0).sizeof()
    width = int(mask) if reduce_mode else BLOCKS_PER_REPEAT * BLOCK // size
    repeats, lanes = np.divmod(
        np.arange(within("the number of lanes", int(params.repeat_times) * width, 0, 1 << 22)), max(width, 1)
    )
    if isinstance(src1_pattern, LocalTensor):
        in_ub(src1_pattern)
        places = repeats * int(params.src1_repeat_stride) * BLOCK + lanes // 8
        keeps = _read_now(Operand.scattered(src1_pattern.reinterpret_cast(uint8), places)) >> lanes % 8 & 1 == 1
    else:
        period, which = _PATTERNS[within("the pattern", src1_pattern, 1, 7)]
        keeps = lanes % period == which
    values = Lanes(repeats[keeps], lanes[keeps], width).of(src0, params.src0_block_stride, params.src0_repeat_stride)
    out = Operand.first(dst, int(keeps.sum()))
    on_vector_pipe(lambda: out.put(values.get()), [values], [out], "shuffle")
    this_block().gathered = len(out.elements)
    return get_gather_mask_remain_count()


def get_gather_mask_remain_count() -> Any:
    return number(this_block().gathered, int64)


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
    """Each step gathers eight blocks and scales them. The steps of one v add up, rounding each time."""
    if same_type("bilinear_interpolation", dst, src0, src1) != float16:
        raise TypeError(f"bilinear_interpolation needs float16, not {dst.dtype}")
    in_ub(shared_tmp_buffer)
    lanes, per_block = lanes_of(mask, 1, True, dst).lanes, BLOCK // 2
    rows, columns = (within("a number of repeats", each, 1, 255) for each in (v_repeat, h_repeat))
    steps = np.arange(rows * columns).reshape(rows, columns, 1)
    blocks = steps * BLOCKS_PER_REPEAT + lanes // per_block
    values = Operand.scattered(src0, _in_elements(_offsets(src0_offset, blocks), 2, BLOCK) + lanes % per_block)
    weights = Operand.scattered(src1, blocks if repeat_mode else steps)
    within_row = lanes // per_block * per_block * int(dst_blk_stride) + lanes % per_block
    out = Operand.scattered(dst, np.arange(rows)[:, None] * int(v_r_offset) + within_row)
    on_vector_pipe(
        lambda: out.put(np.add.accumulate(values.get() * weights.get(), axis=1)[:, -1]), [values, weights], [out]
    )
