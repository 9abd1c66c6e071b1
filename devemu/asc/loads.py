"""Laying the cube unit's inputs out in L1 and L0: as they are, transposed, unrolled for a convolution, or filled."""

from collections.abc import Sequence
from typing import Any, cast

from devemu.aicore.addresses import Space
from devemu.aicore.block import Block, this_block
from devemu.aicore.isa import cube, sparse, staging
from devemu.aicore.isa.routes import refuse_route, route_call
from devemu.aicore.registers import FeatureMap, UnrollingRepeats
from devemu.aicore.rules import within
from devemu.aicore.table import staging as table
from devemu.aicore.table.transfers import FIRST_FRACTAL, FRACTAL_GAP
from devemu.asc.cube import require, space_of_tensor
from devemu.asc.dtypes import converted
from devemu.asc.repeating import repeatable
from devemu.asc.scalars import bits_of_number
from devemu.asc.tensors import BaseTensor, LocalTensor, pointer_of, typed
from devemu.structures import dataclass

_LOADS = {
    (Space.L1, Space.L0A): cube.load_cbuf_to_ca,
    (Space.L1, Space.L0B): cube.load_cbuf_to_cb,
    (Space.GM, Space.L0A): cube.load_gm_to_ca,
    (Space.GM, Space.L0B): cube.load_gm_to_cb,
    (Space.GM, Space.L1): cube.load_gm_to_cbuf,
}
_UNROLLINGS = {(Space.L1, Space.L0A): staging.img2colv2_cbuf_to_ca, (Space.L1, Space.L0B): staging.img2colv2_cbuf_to_cb}
_TRANSPOSES = {
    (Space.L1, Space.L0A): staging.load_cbuf_to_ca_transpose,
    (Space.L1, Space.L0B): staging.load_cbuf_to_cb_transpose,
}
_FILLS = {
    Space.L1: staging.create_cbuf_matrix,
    Space.L0A: staging.create_ca_matrix,
    Space.L0B: staging.create_cb_matrix,
}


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
class LoadData2dTransposeParams:
    """The start and the stride count squares, and the gaps fractals. The library ignores `addr_mode`."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


@dataclass
class LoadData3DParamsV2:
    """The pads are left, right, top and bottom."""

    pad_list: Sequence[int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    channel_size: int = 1
    k_extension: int = 1
    m_extension: int = 1
    k_start_pt: int = 0
    m_start_pt: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    en_transpose: bool = False
    pad_value: float = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False


@dataclass
class LoadData3DParamsV2Pro:
    """It takes the map and the padding value that the core has. The two words pack the fields of LoadData3DParamsV2."""

    channel_size: int = 0
    en_transpose: bool = False
    en_small_k: bool = False
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    ext_config: int = 0
    filter_config: int = 0x010101010101


@dataclass
class LoadDataRepeatParam:
    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0


@dataclass
class InitConstValueParams:
    """Lengths and gaps count data blocks in L1, and fractals in L0."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0


_Unrolled = LoadData3DParamsV2 | LoadData3DParamsV2Pro


def _instruction(name: str, routes: dict[tuple[Space, Space], Any], dst: BaseTensor, src: BaseTensor) -> Any:
    source, target = space_of_tensor(f"{name}'s src", src), space_of_tensor(f"{name}'s dst", dst)
    if dst.dtype != src.dtype:
        raise TypeError(f"{name} does not convert: it cannot go from {src.dtype} to {dst.dtype}")
    if (source, target) not in routes:
        refuse_route(this_block(), name, target, source)
    return routes.get((source, target))


@repeatable
def load_data(dst: LocalTensor, src: BaseTensor, params: LoadData2DParams | _Unrolled) -> None:
    if isinstance(params, _Unrolled):
        _unroll(this_block(), dst, src, params)
    elif not isinstance(params, LoadData2DParams):
        raise TypeError("load_data needs LoadData2DParams, LoadData3DParamsV2 or LoadData3DParamsV2Pro")
    elif load := _instruction("load_data", _LOADS, dst, src):
        steps = params.start_index, params.repeat_times, params.src_stride, params.dst_gap
        load(
            this_block(), typed(dst), typed(src), *steps, params.sid, bool(params.if_transpose), bool(params.addr_mode)
        )


def _unroll(block: Block, dst: LocalTensor, src: BaseTensor, params: _Unrolled) -> None:
    if not (unroll := _instruction("load_data of a feature map", _UNROLLINGS, dst, src)):
        return
    call, registers = block.call(unroll.opcode), block.registers
    rules = cast(table.UnrollingRules, call.rules)
    if not rules.is_served:
        raise NotImplementedError(f"devemu does not implement load_data of a feature map on {block.core.profile.arch}")
    if params.f_matrix_ctrl:
        block.reporter.complain("unsupported", "load_data takes f_matrix_ctrl only as False")
    if params.en_transpose and src.dtype.sizeof() not in rules.transposed_sizes:
        cube.refuse(call, f"transpose a feature map of {src.dtype}")
    if isinstance(params, LoadData3DParamsV2):
        sides = (call.field(table.MAP_SIDE, each) for each in (params.l1_w, params.l1_h))
        registers.feature_maps[False] = FeatureMap(
            *sides, *(call.field(table.MAP_PAD, each) for each in params.pad_list)
        )
        _set_padding(block, converted(params.pad_value, src.dtype).tobytes())
        part = [params.k_extension, params.m_extension, params.k_start_pt, params.m_start_pt]
        window = [params.stride_w, params.stride_h, params.filter_w, params.filter_h]
        window += [params.dilation_filter_w, params.dilation_filter_h]
    elif False not in registers.feature_maps:
        headline = "LoadData3DParamsV2Pro takes the map's shape from the core, and the kernel has set none"
        block.reporter.complain("uninitialized", f"{headline}\nFix: load with LoadData3DParamsV2 first.")
        return
    else:
        part = [int(params.ext_config) >> at & 0xFFFF for at in range(0, 64, 16)]
        window = [int(params.filter_config) >> at & 0xFF for at in range(0, 48, 8)]
    channels, k, m, k0 = (call.field(table.EXTENT, each) for each in (params.channel_size, *part[:3]))
    step_x, step_y, size_x, size_y, spread_x, spread_y = map(int, window)
    size = size_x + 256 * bool(params.filter_size_w), size_y + 256 * bool(params.filter_size_h)
    shape, m0 = staging.Filter((step_x, step_y), size, (spread_x, spread_y)), call.field(table.FIRST_ROW, part[3])
    unroll(block, typed(dst), typed(src), k, m, k0, m0, shape, bool(params.en_transpose), False, channels)


def _set_padding(block: Block, element: bytes) -> None:
    """An 8-bit value goes into the register twice."""
    block.registers.padding = int.from_bytes((element * 2 if len(element) == 1 else element)[:4], "little")


def set_load_data_padding_value(pad_value: float) -> None:
    """The register takes the bits of the value's own type."""
    _set_padding(this_block(), bits_of_number(pad_value))


def set_load_data_boundary(boundary: int) -> None:
    """Unless it is 0, a feature map wraps around to the start of L1 at this address."""
    this_block().registers.l1_boundary = within("the boundary", boundary, 0, 2**32 - 1)


def set_load_data_repeat(param: LoadDataRepeatParam) -> None:
    """Have each load of a feature map take several parts: along m in mode 0, and along k in mode 1."""
    parts, stride = (
        within("repeat_time", param.repeat_time, 0, 255),
        within("repeat_stride", param.repeat_stride, 0, 65535),
    )
    go_right = bool(within("repeat_mode", param.repeat_mode, 0, 1))
    this_block().registers.unrolling_repeats = UnrollingRepeats(parts, stride, go_right)


@repeatable
def load_data_with_transpose(dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams) -> None:
    if not isinstance(params, LoadData2dTransposeParams):
        raise TypeError("load_data_with_transpose needs LoadData2dTransposeParams")
    if load := _instruction("load_data_with_transpose", _TRANSPOSES, dst, src):
        block, d, a = this_block(), typed(dst), typed(src)
        call, given = route_call(block, load.opcode, d, a), (params.start_index, params.repeat_times, params.src_stride)
        steps = map(call.field, table.SQUARE_FIELDS, (*given, params.dst_gap))
        load(block, d, a, *steps, False, call.field(FRACTAL_GAP, params.dst_frac_gap))


def load_data_with_sparse(
    dst: LocalTensor, src: LocalTensor, idx: LocalTensor, load_data_params: LoadData2DParams
) -> None:
    """Only `start_index` and `repeat_times` count."""
    for name, tensor, space in (("dst", dst, Space.L0B), ("src", src, Space.L1), ("idx", idx, Space.L1)):
        require(f"load_data_with_sparse's {name}", tensor, space)
    block = this_block()
    first = block.call("load_cbuf_to_cb_sp").field(FIRST_FRACTAL, load_data_params.start_index)
    sparse.load_cbuf_to_cb_sp(block, typed(dst), typed(src), pointer_of(idx), first, load_data_params.repeat_times)


def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    require("init_const_value's dst", dst, *_FILLS)
    block, d, how, space = this_block(), typed(dst), init_const_value_params, pointer_of(dst).space
    if block.core.profile.follows not in block.table[_FILLS[space].opcode].rules:
        block.reporter.complain(
            "unsupported", f"init_const_value on {block.core.profile.arch} cannot fill {space.name}"
        )
        return
    call = block.call(_FILLS[space].opcode)
    call.check_types(d)
    runs, length, gap = (call.field(table.FILL_FIELD, each) for each in (how.repeat_times, how.block_num, how.dst_gap))
    _FILLS[space](block, d, gap << 32 | length << 16 | runs, converted(how.init_value, dst.dtype).flat[0])
