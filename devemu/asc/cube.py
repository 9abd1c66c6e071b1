"""The cube unit's own calls: into L1 and L0 as fractals, the multiply, and out through the fixpipe."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.flags import PipeID
from devemu.aicore.matrices import accumulator_of, multiply
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Space
from devemu.asc.enums import CO2Layout, QuantModes, TPosition
from devemu.asc.operands import Operand, issue
from devemu.asc.tensors import BaseTensor, GlobalTensor, LocalTensor

_SIDE, _FRACTAL, _ACCUMULATOR_ALIGNMENT = 16, 512, 64
_NARROWED = {QuantModes.F322F16: "float16", QuantModes.F322BF16: "bfloat16"}


@dataclass
class Nd2NzParams:
    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


@dataclass
class LoadData2DParams:
    """In fractals of 512 bytes."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


@dataclass
class MmadParams:
    m: int = 0
    n: int = 0
    k: int = 0
    _: KW_ONLY
    unit_flag: int = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True


@dataclass
class FixpipeParamsV220:
    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: int = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


@dataclass
class FixpipeConfig:
    layout: CO2Layout

    @classmethod
    def cfg_nz(cls) -> Self:
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> Self:
        return cls(CO2Layout.ROW_MAJOR)


def _require(name: str, tensor: object, *spaces: Space) -> None:
    if not isinstance(tensor, BaseTensor) or tensor._pointer.space not in spaces:
        raise TypeError(f"{name} must be a tensor in {' or '.join(each.name for each in spaces)}")


def _grid(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(rows)[:, None], np.arange(columns)[None, :]


def copy_nd_to_nz(dst: BaseTensor, src: BaseTensor, params: Nd2NzParams) -> None:
    """Each row is cut into blocks, the last filled up with zeros, and the blocks of one column are stacked."""
    _require("the source of Nd2NzParams", src, Space.GM)
    _require("the target of Nd2NzParams", dst, Space.L1, Space.UB)
    matrices, rows, columns = (
        within("a size in Nd2NzParams", each, 0, 65535) for each in (params.nd_num, params.n_value, params.d_value)
    )
    per_block = BLOCK // dst.dtype.sizeof()
    row, column = _grid(rows, -(-columns // per_block) * per_block)
    blocks = column // per_block * int(params.dst_nz_c0_stride) + row * int(params.dst_nz_n_stride)
    ins = [
        Operand.matrix(src[at * int(params.src_nd_matrix_stride)], rows, columns, int(params.src_d_value))
        for at in range(matrices)
    ]
    places = (
        np.arange(matrices)[:, None, None] * int(params.dst_nz_matrix_stride) + blocks * per_block + column % per_block
    )
    out = Operand.scattered(dst, places)

    def work() -> None:
        padded = np.zeros(places.shape, dst.dtype._numpy)
        for matrix, each in zip(padded, ins, strict=True):
            matrix[:, :columns] = each.elements
        out.put(padded)

    issue(PipeID.PIPE_MTE2, work, ins, [out], "shuffle")


def load_data(dst: LocalTensor, src: BaseTensor, params: LoadData2DParams) -> None:
    if not isinstance(params, LoadData2DParams) or params.addr_mode:
        raise NotImplementedError("devemu implements load_data only with LoadData2DParams, and addr_mode 0")
    _require("load_data's src", src, Space.L1, Space.GM)
    is_from_gm = src._pointer.space is Space.GM
    _require("load_data's dst", dst, Space.L0A, Space.L0B, *[Space.L1] * is_from_gm)
    if dst.dtype != src.dtype or (params.if_transpose and (dst.dtype.sizeof() != 2 or is_from_gm)):
        raise TypeError("load_data needs one type on both sides, and transposes only 16-bit fractals from L1")
    fractal, repeats = _FRACTAL // dst.dtype.sizeof(), within("the number of repeats", params.repeat_times, 0, 255)
    first = src[int(params.start_index) * fractal]
    values = Operand.matrix(first, repeats, fractal, int(params.src_stride) * fractal, 1 if is_from_gm else BLOCK)
    out = Operand.matrix(
        dst,
        repeats,
        fractal,
        (1 + int(params.dst_gap)) * fractal,
        BLOCK if dst._pointer.space is Space.L1 else _FRACTAL,
    )
    transposes = bool(params.if_transpose)

    def work() -> None:
        found = values.elements
        out.put(found.reshape(-1, _SIDE, _SIDE).transpose(0, 2, 1).reshape(found.shape) if transposes else found)

    issue(
        PipeID.PIPE_MTE2 if is_from_gm else PipeID.PIPE_MTE1, work, [values], [out], "shuffle" if transposes else "move"
    )


def _in_accumulator(rows: int, columns: int, strip_rows: int) -> np.ndarray:
    """NZ: strips of 16 columns, one after the other."""
    row, column = _grid(rows, columns)
    places: np.ndarray = _SIDE * (column // _SIDE * strip_rows + row) + column % _SIDE
    return places


def mmad(
    dst: LocalTensor,
    fm: LocalTensor,
    filter: LocalTensor,
    bias: LocalTensor | MmadParams | None = None,
    params: MmadParams | None = None,
) -> None:
    """A is ZZ in L0A, B is ZN in L0B, and C is NZ in L0C."""
    if isinstance(bias, MmadParams):
        bias, params = None, bias
    if params is None:
        raise TypeError("mmad needs MmadParams")
    for name, tensor, space in (("dst", dst, Space.L0C), ("fm", fm, Space.L0A), ("filter", filter, Space.L0B)):
        _require(f"mmad's {name}", tensor, space)
    if fm.dtype != filter.dtype or dst.dtype._numpy != accumulator_of(fm.dtype._numpy):
        raise TypeError(f"mmad cannot multiply {fm.dtype} by {filter.dtype} into {dst.dtype}")
    m, n, k = (within("a size in MmadParams", each, 0, 4095) for each in (params.m, params.n, params.k))
    if not m * n * k:
        return
    depth = BLOCK // fm.dtype.sizeof()
    row, inner = _grid(m, k)
    in_a = (
        inner
        if m == 1
        else ((row // _SIDE * -(-k // depth) + inner // depth) * _SIDE + row % _SIDE) * depth + inner % depth
    )
    inner, column = _grid(k, n)
    in_b = (inner // depth * -(-n // _SIDE) * _SIDE + column) * depth + inner % depth
    a, b = Operand.scattered(fm, in_a, _FRACTAL), Operand.scattered(filter, in_b, _FRACTAL)
    out = Operand.scattered(dst, _in_accumulator(m, n, -(-m // _SIDE) * _SIDE), _ACCUMULATOR_ALIGNMENT)
    if bias is None and params.cmatrix_source and not params.cmatrix_init_val:
        bias = LocalTensor(dst.dtype, TPosition.C2)
    start = [] if params.cmatrix_init_val else [out]
    if bias is not None:
        _require("mmad's bias", bias, Space.BT, Space.L0C)
        start = [Operand.first(bias, n, _ACCUMULATOR_ALIGNMENT)]
    hf32 = this_block().hf32
    issue(
        PipeID.PIPE_M,
        lambda: out.put(multiply(a.get(), b.get(), hf32, *(each.get() for each in start))),
        [a, b, *start],
        [out],
    )


def fixpipe(
    dst: GlobalTensor | LocalTensor,
    src: LocalTensor,
    params: FixpipeParamsV220,
    config: object = FixpipeConfig.cfg_row_major,
    *others: object,
    cbuf_workspace: object = None,
) -> None:
    if others or cbuf_workspace is not None or isinstance(params, BaseTensor):
        raise NotImplementedError("devemu does not implement fixpipe with a cbuf_workspace")
    layout = getattr(config() if callable(config) else config, "layout", None)
    if (
        layout not in (CO2Layout.NZ, CO2Layout.ROW_MAJOR)
        or params.is_channel_split
        or params.quant_pre not in (0, *_NARROWED)
    ):
        raise NotImplementedError(
            "devemu implements fixpipe for NZ and row-major output, without channel split or scaling"
        )
    _require("fixpipe's src", src, Space.L0C)
    _require("fixpipe's dst", dst, Space.GM, Space.L1)
    if dst.dtype.name != _NARROWED.get(params.quant_pre, src.dtype.name):
        raise TypeError(f"with {QuantModes(params.quant_pre).name}, fixpipe cannot go from {src.dtype} to {dst.dtype}")
    rows, columns = (within("a size in FixpipeParamsV220", each, 0, 8192) for each in (params.m_size, params.n_size))
    for at in range(within("nd_num", params.nd_num, 0, 65535) if layout == CO2Layout.ROW_MAJOR else 1):
        first = src[at * int(params.src_nd_stride) * _SIDE * _SIDE]
        values = Operand.scattered(
            first, _in_accumulator(rows, columns, int(params.src_stride)), _ACCUMULATOR_ALIGNMENT
        )
        if layout == CO2Layout.ROW_MAJOR:
            outs = [Operand.matrix(dst[at * int(params.dst_nd_stride)], rows, columns, int(params.dst_stride))]
        else:
            strip = int(params.dst_stride) * BLOCK // dst.dtype.sizeof()
            outs = [
                Operand.matrix(dst[left // _SIDE * strip], rows, min(_SIDE, columns - left), _SIDE)
                for left in range(0, columns, _SIDE)
            ]
        _write_out(values, outs, bool(params.relu_en), dst._pointer.space is Space.GM)


def _write_out(values: Operand, outs: list[Operand], has_relu: bool, to_gm: bool) -> None:
    block = this_block()
    combine, saturates = block.atomic if to_gm else None, block.saturates

    def work() -> None:
        found, left = np.maximum(values.get(), 0) if has_relu else values.get(), 0
        for out in outs:
            part = convert(
                found[:, left : (left := left + out.elements.shape[1])],
                out.elements.dtype,
                RoundMode.CAST_RINT,
                saturates,
            )
            block.core.store(out.elements, part, combine)

    issue(PipeID.PIPE_FIX, work, [values], outs, "atomic" if combine else "compute")


def set_hf32_mode(hf32_mode: bool) -> None:
    """Round the float32 inputs of multiplies to HF32."""
    this_block().set_ctrl_bit(this_block().limits.ctrl_bits.hf32, hf32_mode)


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """That rounding goes toward zero, not to the nearest even."""
    this_block().set_ctrl_bit(this_block().limits.ctrl_bits.hf32_trans, trans_mode)


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """The order in which a multiply produces its results: along N first. Their values and places stay the same."""
    this_block().set_ctrl_bit(this_block().limits.ctrl_bits.mm_layout, mm_layout_mode)
