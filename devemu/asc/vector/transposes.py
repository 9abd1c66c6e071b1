"""Copying and transposing within UB."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK
from devemu.asc.dtypes import uint64
from devemu.asc.enums import TransposeType
from devemu.asc.operands import Operand
from devemu.asc.tensors import LocalTensor, in_ub
from devemu.asc.vector.elementwise import apply_by_repeat
from devemu.asc.vector.lanes import MOST_REPEATS, Mask, lanes_of, on_vector_pipe, same_type

_SIDE = 16


@dataclass
class CopyRepeatParams:
    """The strides between blocks, then those between repeats."""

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
    lanes, how = lanes_of(mask, repeat_time, is_set_mask, dst), repeat_params
    operands = [lanes.of(dst, how.dst_stride, how.dst_repeat_size), lanes.of(src, how.src_stride, how.src_repeat_size)]
    apply_by_repeat("copy", lambda values, out: np.copyto(out, values), lanes, operands, "shuffle")


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """One 16 x 16 matrix of a 16-bit type, unless `params` asks for NCHW to NHWC or back."""
    dtype, kind = same_type("transpose", dst, src), TransposeType(params.transpose_type) if params else None
    if params and kind in (TransposeType.TRANSPOSE_NCHW2NHWC, TransposeType.TRANSPOSE_NHWC2NCHW):
        in_ub(shared_tmp_buffer)
        if dst._pointer.address == src._pointer.address:
            this_block().checker.complain("limit-exceeded", f"{kind.name} cannot work in place")
        sides = int(params.c_size), int(params.h_size) * int(params.w_size)
        shape = (int(params.n_size), *(sides if kind is TransposeType.TRANSPOSE_NCHW2NHWC else sides[::-1]))
    elif kind not in (None, TransposeType.TRANSPOSE_ND2ND_B16):
        raise NotImplementedError(f"devemu does not implement transpose with {kind!r}")
    elif dtype.sizeof() != 2:
        raise TypeError(f"a 16 x 16 transpose needs a 16-bit type, not {dtype}")
    else:
        shape = (1, _SIDE, _SIDE)
    out, values = Operand.first(dst, prod(shape)), Operand.first(src, prod(shape))
    on_vector_pipe(
        lambda: out.put(values.get().reshape(shape).transpose(0, 2, 1).flatten()), [values], [out], "shuffle"
    )


def _sixteen(blocks: LocalTensor | Sequence[Any]) -> list[LocalTensor]:
    """From views, from their addresses, or from a tensor of those."""
    if isinstance(blocks, LocalTensor) and blocks.dtype == uint64:
        blocks = [blocks.get_value(at) for at in range(_SIDE)]
    if isinstance(blocks, LocalTensor) or len(blocks) != _SIDE:
        raise TypeError("each side of trans_data_to_5hd is 16 tensors, 16 addresses, or a uint64 tensor of addresses")
    return [each if isinstance(each, LocalTensor) else LocalTensor._at(int(each)) for each in blocks]


def trans_data_to_5hd(*args: Any, **keywords: Any) -> None:
    """(dst_list, src_list, params) or (dst, src, params). Element j of dst block i is element i of src block j."""
    _to_5hd(*args, **{name.removesuffix("_list"): value for name, value in keywords.items()})


def _to_5hd(dst: LocalTensor | Sequence[Any], src: LocalTensor | Sequence[Any], params: TransDataTo5HDParams) -> None:
    targets, sources = _sixteen(dst), _sixteen(src)
    size = same_type("trans_data_to_5hd", *targets, *sources).sizeof()
    if size > 4:
        raise TypeError("trans_data_to_5hd needs a type of up to 32 bits")
    times = within("the number of repeats", params.repeat_times, 0, MOST_REPEATS)
    repeats = np.array([1]) if times == 1 else np.arange(times)  # the hardware's quirk

    def side(tensors: list[LocalTensor], stride: int, is_high: bool) -> list[Operand]:
        elements = np.arange(min(_SIDE, BLOCK // size)) + _SIDE * (size == 1 and bool(is_high))
        return [
            Operand.scattered(each, repeats[:, None] * int(stride) * (BLOCK // size) + elements) for each in tensors
        ]

    outs, ins = (
        side(targets, params.dst_rep_stride, params.dst_high_half),
        side(sources, params.src_rep_stride, params.src_high_half),
    )

    def work() -> None:
        for part in (slice(at, at + 1) for at in range(len(repeats))):
            transposed = np.concatenate([each.get(part) for each in ins]).T.reshape(_SIDE, -1)
            for out, row in zip(outs, transposed, strict=True):
                out.put(row, part)

    on_vector_pipe(work, ins, outs, "shuffle")
