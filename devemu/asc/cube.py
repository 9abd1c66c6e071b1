"""The cube unit's own calls: into L1 and L0 as fractals, the multiply, and out through the fixpipe."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

from devemu.aicore.addresses import Space
from devemu.aicore.block import this_block
from devemu.aicore.isa import cube, special
from devemu.aicore.isa.matrices import accumulator_of
from devemu.aicore.rules import within
from devemu.asc.enums import CO2Layout, QuantModes, TPosition
from devemu.asc.tensors import BaseTensor, GlobalTensor, LocalTensor, pointer_of, typed

_LOADS = {
    Space.L1: {Space.L0A: cube.load_cbuf_to_ca, Space.L0B: cube.load_cbuf_to_cb},
    Space.GM: {Space.L0A: cube.load_gm_to_ca, Space.L0B: cube.load_gm_to_cb, Space.L1: cube.load_gm_to_cbuf},
}
_FIXPIPES = {Space.GM: cube.copy_matrix_cc_to_gm, Space.L1: cube.copy_matrix_cc_to_cbuf}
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
    """It counts fractals of 512 bytes."""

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
    if not isinstance(tensor, BaseTensor) or pointer_of(tensor).space not in spaces:
        raise TypeError(f"{name} must be a tensor in {' or '.join(each.name for each in spaces)}")


def copy_nd_to_nz(dst: BaseTensor, src: BaseTensor, params: Nd2NzParams) -> None:
    _require("the source of Nd2NzParams", src, Space.GM)
    _require("the target of Nd2NzParams", dst, Space.L1, Space.UB)
    sizes = [
        within("a size in Nd2NzParams", each, 0, 65535) for each in (params.nd_num, params.n_value, params.d_value)
    ]
    source_strides = params.src_nd_matrix_stride, params.src_d_value
    target_strides = params.dst_nz_c0_stride, params.dst_nz_n_stride, params.dst_nz_matrix_stride
    strides = map(int, (*source_strides, *target_strides))
    cube.copy_gm_to_cbuf_multi_nd2nz(this_block(), typed(dst), typed(src), 0, *sizes, *strides)


def load_data(dst: LocalTensor, src: BaseTensor, params: LoadData2DParams) -> None:
    if not isinstance(params, LoadData2DParams) or params.addr_mode:
        raise NotImplementedError("devemu implements load_data only with LoadData2DParams, and addr_mode 0")
    _require("load_data's src", src, *_LOADS)
    source = pointer_of(src).space
    _require("load_data's dst", dst, *_LOADS[source])
    if dst.dtype != src.dtype or (params.if_transpose and (dst.dtype.sizeof() != 2 or source is Space.GM)):
        raise TypeError("load_data needs one type on both sides, and transposes only 16-bit fractals from L1")
    load = _LOADS[source][pointer_of(dst).space]
    steps = int(params.start_index), params.repeat_times, int(params.src_stride), int(params.dst_gap)
    load(this_block(), typed(dst), typed(src), *steps, params.sid, bool(params.if_transpose))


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
    if fm.dtype != filter.dtype or typed(dst).dtype != accumulator_of(typed(fm).dtype):
        raise TypeError(f"mmad cannot multiply {fm.dtype} by {filter.dtype} into {dst.dtype}")
    m, n, k = (within("a size in MmadParams", each, 0, 4095) for each in (params.m, params.n, params.k))
    if not m * n * k:
        return
    if bias is None and params.cmatrix_source and not params.cmatrix_init_val:
        bias = LocalTensor(dst.dtype, TPosition.C2)
    if bias is not None:
        _require("mmad's bias", bias, Space.BT, Space.L0C)
    start = None if bias is None else typed(bias)
    cube.mad(this_block(), typed(dst), typed(fm), typed(filter), m, k, n, start, bool(params.cmatrix_init_val))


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
    _require("fixpipe's dst", dst, *_FIXPIPES)
    if dst.dtype.name != _NARROWED.get(params.quant_pre, src.dtype.name):
        raise TypeError(f"with {QuantModes(params.quant_pre).name}, fixpipe cannot go from {src.dtype} to {dst.dtype}")
    rows, columns = (within("a size in FixpipeParamsV220", each, 0, 8192) for each in (params.m_size, params.n_size))
    block, to_rows = this_block(), layout == CO2Layout.ROW_MAJOR
    if to_rows:
        matrices = within("nd_num", params.nd_num, 0, 65535)
        special.set_nd_para(block, matrices, int(params.src_nd_stride), int(params.dst_nd_stride))
    copy, strides = _FIXPIPES[pointer_of(dst).space], (int(params.dst_stride), int(params.src_stride))
    copy(block, typed(dst), typed(src), 0, columns, rows, *strides, bool(params.relu_en), to_rows)


def set_hf32_mode(hf32_mode: bool) -> None:
    """Round the float32 inputs of multiplies to HF32."""
    special.set_ctrl_bit(this_block(), this_block().limits.ctrl_bits.hf32, hf32_mode)


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """That rounding goes toward zero, not to the nearest even."""
    special.set_ctrl_bit(this_block(), this_block().limits.ctrl_bits.hf32_trans, trans_mode)


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """Have a multiply produce its results along N first. Their values and places stay the same."""
    special.set_ctrl_bit(this_block(), this_block().limits.ctrl_bits.mm_layout, mm_layout_mode)
