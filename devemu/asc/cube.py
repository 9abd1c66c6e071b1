"""The cube unit's own calls: into L1 as fractals, the multiply, and out through the fixpipe."""

from typing import Any, Self, cast

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Pointer, Space, TypedPointer
from devemu.aicore.block import Block, this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa import cube, sparse, special, staging, sync
from devemu.aicore.isa import fixpipe as fixpipes
from devemu.aicore.isa.fractals import SIDE
from devemu.aicore.isa.quantisation import Quant
from devemu.aicore.isa.routes import refuse_route
from devemu.aicore.table.transfers import FixpipeRules, MadRules
from devemu.asc.dtypes import uint64
from devemu.asc.enums import CO2Layout, QuantModes
from devemu.asc.repeating import repeatable
from devemu.asc.tensors import BaseTensor, GlobalTensor, LocalTensor, pointer_of, typed
from devemu.asc.vector.forms import bound
from devemu.structures import dataclass

_TO_NZ = {Space.L1: cube.copy_gm_to_cbuf_multi_nd2nz, Space.UB: cube.copy_gm_to_ubuf_nd2nz}
_WORDS_PER_UNIT, _MOST_WORDS = 16, 256
"""Of the fixpipe's table: in the unit of a copy into it, and in all."""
_FIXPIPES = {Space.GM: fixpipes.copy_matrix_cc_to_gm, Space.L1: fixpipes.copy_matrix_cc_to_cbuf}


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


_NEWER_FIELDS = "unit_flag", "cmatrix_source", "cmatrix_init_val"
_ALL_FIELDS = "is_bias", "fm_offset", "en_ssparse", "en_winograd_a", "en_winograd_b", *_NEWER_FIELDS
_BOOLS = bool, np.bool_


def _begins_as_older(others: tuple[Any, ...]) -> bool:
    """The older fields begin with a truth value and a number, and the newer ones the other way round."""
    if not others or not isinstance(others[0], _BOOLS):
        return False
    return bool(others[0]) or len(others) == 1 or not isinstance(others[1], _BOOLS)


@dataclass(init=False)
class MmadParams:
    """After m, n and k come either the three newer fields alone, or the five older ones and then those."""

    m: int
    n: int
    k: int
    unit_flag: int = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True
    is_bias: bool = False
    """It adds to what is in L0C. These chips ignore the other older fields."""
    fm_offset: int = 0
    en_ssparse: bool = False
    en_winograd_a: bool = False
    en_winograd_b: bool = False

    def __init__(self, m: int = 0, n: int = 0, k: int = 0, *others: Any, **named: Any) -> None:
        self.m, self.n, self.k = m, n, k
        names = _ALL_FIELDS if len(others) > len(_NEWER_FIELDS) or _begins_as_older(others) else _NEWER_FIELDS
        if len(others) > len(names) or (named and not named.keys() <= set(_ALL_FIELDS) - set(names[: len(others)])):
            raise TypeError(f"MmadParams takes m, n, k, {', '.join(_ALL_FIELDS)}, each at most once")
        for name, value in (*zip(names, others, strict=False), *named.items()):
            if value is not None:
                setattr(self, name, value)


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
class DataCopyCO12DstParams:
    """For a data_copy out of L0C. Between the strips of NZ output, `dst_stride` counts data blocks on every chip."""

    n_size: int
    m_size: int
    dst_stride: int
    src_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False


@dataclass
class FixpipeConfig:
    layout: CO2Layout

    @classmethod
    def cfg_nz(cls) -> Self:
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> Self:
        return cls(CO2Layout.ROW_MAJOR)


def space_of_tensor(name: str, tensor: object) -> Space:
    if not isinstance(tensor, BaseTensor):
        raise TypeError(f"{name} must be a tensor")
    return pointer_of(tensor).space


def require(name: str, tensor: object, *spaces: Space) -> None:
    if space_of_tensor(name, tensor) not in spaces:
        raise TypeError(f"{name} must be a tensor in {' or '.join(each.name for each in spaces)}")


def copy_nd_to_nz(dst: BaseTensor, src: BaseTensor, params: Nd2NzParams) -> None:
    source, target = pointer_of(src).space, pointer_of(dst).space
    if source is not Space.GM or target not in _TO_NZ:
        refuse_route(this_block(), "data_copy with Nd2NzParams", target, source)
        return
    sizes = params.nd_num, params.n_value, params.d_value
    source_strides = params.src_nd_matrix_stride, params.src_d_value
    target_strides = params.dst_nz_c0_stride, params.dst_nz_n_stride, params.dst_nz_matrix_stride
    _TO_NZ[target](this_block(), typed(dst), typed(src), 0, *sizes, *source_strides, *target_strides)


@repeatable
def mmad(
    dst: LocalTensor,
    fm: LocalTensor,
    filter: LocalTensor,
    bias: LocalTensor | MmadParams | None = None,
    params: MmadParams | None = None,
) -> None:
    """A is in L0A, as ZZ on 2201 and as NZ on 3510. B is ZN in L0B, and C is NZ in L0C.

    A bias counts only without `cmatrix_init_val`. One in L0C stands for what dst holds.
    """
    if isinstance(bias, MmadParams):
        bias, params = None, bias
    if params is None:
        raise TypeError("mmad needs MmadParams")
    for name, tensor, space in (("dst", dst, Space.L0C), ("fm", fm, Space.L0A), ("filter", filter, Space.L0B)):
        require(f"mmad's {name}", tensor, space)
    block = this_block()
    heeds_is_bias = bias is None or cast(MadRules, block.call("mad").rules).always_heeds_is_bias
    from_zero = bool(params.cmatrix_init_val) and not (heeds_is_bias and params.is_bias)
    if bias is None:
        table, from_bias = Pointer(Space.BT, 0), bool(params.cmatrix_source)
    else:
        require("mmad's bias", bias, Space.BT, Space.L0C)
        table, from_bias = pointer_of(bias), pointer_of(bias).space is Space.BT
        if bias.dtype != dst.dtype:
            block.reporter.complain("unsupported", f"mmad into {dst.dtype} does not take a bias of {bias.dtype}")
    operands, sizes = (typed(dst), typed(fm), typed(filter)), (params.m, params.k, params.n)
    cube.mad(block, *operands, *sizes, params.unit_flag, from_bias=from_bias, from_zero=from_zero, bias=table)


def mmad_with_sparse(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, mmad_params: MmadParams) -> None:
    """B is what load_data_with_sparse has left in L0B. `k` counts A's columns."""
    for name, tensor, space in (("dst", dst, Space.L0C), ("fm", fm, Space.L0A), ("filter", filter, Space.L0B)):
        require(f"mmad_with_sparse's {name}", tensor, space)
    how, operands = mmad_params, (typed(dst), typed(fm), typed(filter))
    starts = bool(how.cmatrix_source), bool(how.cmatrix_init_val), Pointer(Space.BT, 0)
    sparse.mad_sp(this_block(), *operands, how.m, how.k, how.n, how.unit_flag, *starts)


def _out_of_l0c(name: str, dst: BaseTensor, src: BaseTensor) -> fixpipes.Fixpipe | None:
    require(f"{name}'s src", src, Space.L0C)
    block, target = this_block(), space_of_tensor(f"{name}'s dst", dst)
    block.storage.access(pointer_of(src), 0)  # a vector core fails here, and not at a barrier
    if target is Space.UB and block.limits.cube_reaches_ub:
        raise NotImplementedError(f"devemu does not implement {name} from L0C into UB")
    if target not in _FIXPIPES:
        refuse_route(block, name, target, Space.L0C)
    return _FIXPIPES.get(target)


def copy_from_l0c(dst: BaseTensor, src: BaseTensor, params: DataCopyCO12DstParams) -> None:
    """Unlike `fixpipe`, it has no barrier of its own."""
    quant = Quant[QuantModes(params.quant_pre).name]
    # pyasc has no calls to set the ND parameters, or the table of words.
    if quant.is_by_column or params.nz2nd_en or params.relu_pre not in (0, 1):
        raise NotImplementedError("devemu implements data_copy from L0C for NZ output, with at most one scale")
    if (copy := _out_of_l0c("data_copy", dst, src)) is None:
        return
    block, stride = this_block(), int(params.dst_stride)
    if cast(FixpipeRules, block.call(copy.opcode).rules).strips_in_elements:
        stride *= DATA_BLOCK // dst.dtype.sizeof()
    shape = params.n_size, params.m_size, stride, params.src_stride
    copy(block, typed(dst), typed(src), 0, *shape, 0, quant, bool(params.relu_pre), bool(params.channel_split))


def set_fix_pipe_pre_quant_flag(config: int) -> None:
    """Set the word that scales a data_copy out of L0C."""
    this_block().registers.quant_word = int(config) & special.WORD


@repeatable
def fixpipe(dst: GlobalTensor | LocalTensor, src: LocalTensor, *args: Any, **keywords: Any) -> None:
    """Take (params, config), after a `cbuf_workspace` in L1 for the modes that scale each column by its own word."""
    has_words = "cbuf_workspace" in keywords or any(isinstance(each, BaseTensor) for each in args[:1])
    how = bound("fixpipe", args, keywords, "cbuf_workspace params config?" if has_words else "params config?")
    params, config = how["params"], how.get("config", FixpipeConfig.cfg_row_major)
    layout = getattr(config() if callable(config) else config, "layout", None)
    if layout not in (CO2Layout.NZ, CO2Layout.ROW_MAJOR):
        raise NotImplementedError("devemu implements fixpipe for NZ and row-major output")
    block, to_rows, quant = this_block(), layout == CO2Layout.ROW_MAJOR, Quant[QuantModes(params.quant_pre).name]
    if quant.is_by_column != ((words := how.get("cbuf_workspace")) is not None):
        raise TypeError(f"fixpipe with {quant.name} takes {'a' if quant.is_by_column else 'no'} cbuf_workspace")
    if (copy := _out_of_l0c("fixpipe", dst, src)) is None:
        return
    rules, n = cast(FixpipeRules, block.call(copy.opcode).rules), int(params.n_size)
    if to_rows:
        special.set_nd_para(block, params.nd_num, params.src_nd_stride, params.dst_nd_stride)
    if quant.takes_words and words is None:
        set_fix_pipe_pre_quant_flag(params.deq_scalar)
    modes = params.unit_flag, quant, bool(params.relu_en), bool(params.is_channel_split), to_rows
    step = _MOST_WORDS // 2 if words is not None and n > _MOST_WORDS else max(n, 1)
    for left in range(0, max(n, 1), step):
        d, a, columns = typed(dst), typed(src), min(step, n - left)
        if words is not None:
            _load_words(block, words, left, columns)
        if rules.follows_barrier or words is not None:
            sync.pipe_barrier(block, PipeID.PIPE_FIX)
        if left:
            pitch = int(params.dst_stride) * (1 if rules.strips_in_elements else DATA_BLOCK // d.dtype.itemsize)
            strips = left // max(SIDE, DATA_BLOCK // d.dtype.itemsize)
            d, a = d.plus(left if to_rows else strips * pitch), a.plus(left * int(params.src_stride))
        copy(block, d, a, 0, columns, params.m_size, params.dst_stride, params.src_stride, *modes)


def _load_words(block: Block, words: LocalTensor, first: int, count: int) -> None:
    require("fixpipe's cbuf_workspace", words, Space.L1)
    if words.dtype != uint64:
        raise TypeError(f"fixpipe needs a cbuf_workspace of uint64, not {words.dtype}")
    a, block.registers.quant_table = typed(words).plus(first), 0
    sync.pipe_barrier(block, PipeID.PIPE_FIX)
    staging.copy_cbuf_to_fbuf(
        block, TypedPointer(Pointer(Space.FB, 0), a.dtype), a, 1, -(-count // _WORDS_PER_UNIT), 0, 0
    )


def set_hf32_mode(hf32_mode: bool) -> None:
    """Round the float32 inputs of multiplies to HF32."""
    special.set_ctrl_bit(this_block(), this_block().limits.ctrl_bits.hf32, hf32_mode)


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """Have that rounding take a tie away from zero, and not to the even value."""
    special.set_ctrl_bit(this_block(), this_block().limits.ctrl_bits.hf32_trans, trans_mode)


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """Have a multiply produce its results along N first. Their values and places stay the same."""
    special.set_ctrl_bit(this_block(), this_block().limits.ctrl_bits.mm_layout, mm_layout_mode)
