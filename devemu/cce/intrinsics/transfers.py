"""The intrinsics of the copies and the cube unit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from devemu.aicore.addresses import Pointer, Space, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa import copies, cube, fixpipe, sparse, staging
from devemu.aicore.isa.quantisation import Quant
from devemu.aicore.rules import within
from devemu.cce.intrinsics.prototypes import Served, each_of, narrowed, types_of

SERVED, REPEATABLE = Served(), Served(is_repeatable=True)
UNROLLING = Served(is_repeatable=True, keyed=("feature_maps", "padding", "unrolling_repeats", "l1_boundary"))
FIXPIPES = Served(is_repeatable=True, keyed=("nd_parameters", "quant_word", "quant_table"))

_BLOCKS = "u8 sid, u16 runs, u16 length, u16 a_gap, u16 d_gap"
_BYTES = "u8 sid, u16 runs, u32 length, u8 left, u8 right, u32 a_gap, u32 d_gap"
_TO_NZ = (
    "u8 sid, u16 matrices, u16 rows, u16 columns, u16 a_matrix_stride, u16 a_row_stride, "
    "u16 d_strip_stride, u16 d_row_stride, u16 d_matrix_stride"
)
_FRACTALS = "u16 first, u8 repeats, u16 a_stride, u16 d_gap"
_TRANSPOSING = f"{_FRACTALS}, bool counts_down, u16 d_fractal_gap"
_WINDOW = {
    **dict.fromkeys(("k", "m", "k0", "m0"), 16),
    **dict.fromkeys(("stride_w", "stride_h", "filter_w", "filter_h", "dilation_w", "dilation_h"), 8),
}
"""The first integers of img2colv2, with their widths."""
_UNROLLING = (
    f"{', '.join(f'u64 {name}' for name in _WINDOW)}, "
    "bool is_wide, bool is_high, bool transpose, bool uses_b, u16 channels"
)
_MULTIPLYING = "u16 m, u16 k, u16 n, u8 unit_flag, bool align_k, bool from_bias, bool from_zero"
_KEPT_BYTES = (1, 2, 4, 8, 16, 4, 8, 16)
"""Of a data block, from PAD_MODE1 on. The first five modes insert pads, and the others remove them."""
_FIXING = (
    "u8 sid, u16 n, u16 m, u32 d_stride, u16 a_stride, u8 unit_flag, choice quant, u8 relu, bool split, bool to_rows"
)
_BY_WIDTH = {8: "int8 uint8", 16: "int16 uint16 float16 bfloat16", 32: "int32 uint32 float32"}


def _copy_gm_to_cbuf(block: Block, d: TypedPointer, a: TypedPointer, sid: int, *rest: int) -> None:
    runs, length, a_gap, d_gap, pad = rest
    if not within("the pad mode", pad, 0, len(_KEPT_BYTES)):
        copies.copy_gm_to_cbuf(block, d, a, sid, runs, length, a_gap, d_gap)
    else:
        instruction = copies.widen_gm_to_cbuf if pad <= 5 else copies.narrow_gm_to_cbuf
        instruction(block, d, a, runs, length, a_gap, d_gap, _KEPT_BYTES[pad - 1])


def _as_type(
    instruction: Callable[..., None], bits: int, block: Block, d: TypedPointer, a: TypedPointer, *rest: int
) -> None:
    dtype = np.dtype(f"uint{bits}")
    instruction(block, TypedPointer(d.pointer, dtype), TypedPointer(a.pointer, dtype), *rest)


def _copy_out_padded(block: Block, d: TypedPointer, a: TypedPointer, *rest: int) -> None:
    sid, runs, length, left, right, a_gap, d_gap = rest
    if left or right:
        block.reporter.complain("unsupported", "a copy out to GM takes no pads")
    copies.copy_ubuf_to_gm_align(block, d, a, sid, runs, length, a_gap, d_gap)


def _copy_cbuf_to_bt(block: Block, d: int | TypedPointer, a: TypedPointer, widen: bool, *rest: int) -> None:
    table = block.front_end.on_chip(Space.BT, d) if isinstance(d, int) else d.pointer
    if a.dtype.itemsize == 1:  # a pointer to void
        a = a.cast(np.float16 if widen else np.float32)
    dtype = a.dtype if a.dtype.itemsize == 4 else np.dtype(np.float32)
    copies.copy_cbuf_to_bt(block, TypedPointer(table, dtype), a, widen, *rest)


def _fill_with_bits(instruction: staging.Fill, block: Block, d: TypedPointer, word: int, k: np.generic) -> None:
    instruction(block, d, word, k.astype(f"u{d.dtype.itemsize}"))


def _load_from_gm(instruction: Callable[..., None], block: Block, *arguments: Any) -> None:
    instruction(block, *arguments[:-1], counts_down=bool(arguments[-1]))


def _unroll(
    instruction: staging.Unrolling, per_element: int, block: Block, d: TypedPointer, a: TypedPointer, *rest: Any
) -> None:
    """`per_element` is 2 for integers of four bits, which are moved as bytes."""
    k, m, k0, m0, step_x, step_y, size_x, size_y, spread_x, spread_y = _unpacked(block, instruction.opcode, rest)
    is_wide, is_high, transpose, uses_b, channels = rest[len(_WINDOW) :]
    window = staging.Filter((step_x, step_y), (size_x + 256 * is_wide, size_y + 256 * is_high), (spread_x, spread_y))
    if per_element > 1 and (transpose or k0 % 2 or channels % 2):
        block.reporter.complain("unsupported", f"{instruction.opcode}_s4 neither transposes nor splits a byte")
    k, k0, channels = (-(-each // per_element) for each in (k, k0, channels))
    instruction(block, d, a, k, m, k0, m0, window, transpose, uses_b, channels)


def _unpacked(block: Block, intrinsic: str, words: tuple[int, ...]) -> Iterator[int]:
    """A caller that keeps neighbours in one word only shifts that, so what is lost of each is the next one."""
    for (name, bits), word, following in zip(_WINDOW.items(), words, words[1:], strict=False):
        yield narrowed(block, intrinsic, name, bits, word % (1 << bits) if word >> bits == following else word)


def _halves(block: Block, pointer: TypedPointer, upper: Space) -> tuple[TypedPointer, Pointer]:
    """Split a pointer that has a second address in its upper half."""
    high, low = divmod(pointer.pointer.address, 1 << 32)
    on_chip = block.front_end.on_chip
    return TypedPointer(on_chip(pointer.pointer.space, low), pointer.dtype), on_chip(upper, high)


def _multiply(instruction: Callable[..., None], block: Block, c: TypedPointer, *rest: Any) -> None:
    c, bias = _halves(block, c, Space.BT)
    instruction(block, c, *rest, bias)


def _mad_with_bias(block: Block, c: TypedPointer, a: TypedPointer, b: TypedPointer, bias: int, *rest: Any) -> None:
    m, k, n, unit_flag, align_k, from_bias, from_zero = rest
    if not from_bias and not from_zero and bias not in (0, c.pointer.address):
        raise NotImplementedError("devemu serves mad with a bias in the bias table, and not elsewhere in L0C")
    cube.mad(block, c, a, b, m, k, n, unit_flag, align_k, from_bias, from_zero, block.front_end.on_chip(Space.BT, bias))


def _load_sparse(block: Block, d: TypedPointer, a: TypedPointer, first: int, repeats: int) -> None:
    sparse.load_cbuf_to_cb_sp(block, d, *_halves(block, a, Space.L1), first, repeats)


def _fix(instruction: fixpipe.Fixpipe, block: Block, d: TypedPointer, a: TypedPointer, *rest: Any) -> None:
    sid, n, m, d_stride, a_stride, unit_flag, quant, relu, split, to_rows = rest
    if quant not in set(Quant) or relu > 1:
        raise NotImplementedError(f"devemu does not serve {instruction.opcode} with quant {quant} and relu {relu}")
    instruction(block, d, a, sid, n, m, d_stride, a_stride, unit_flag, Quant(quant), bool(relu), split, to_rows)


def _fix_packed(instruction: fixpipe.Fixpipe, block: Block, d: TypedPointer, a: TypedPointer, x: int, y: int) -> None:
    sizes = x & 15, x >> 4 & 0xFFF, x >> 16 & 0xFFFF, x >> 32, y & 0xFFFF
    _fix(instruction, block, d, a, *sizes, y >> 32 & 3, y >> 34 & 31, y >> 39 & 7, bool(y >> 42 & 1), bool(y >> 43 & 1))


def _copies() -> None:
    for name in ("copy_gm_to_ubuf", "copy_ubuf_to_gm", "copy_ubuf_to_ubuf", "copy_cbuf_to_gm"):
        source, target = ({"ubuf": "ub", "cbuf": "l1"}.get(each, each) for each in name.split("_")[1::2])
        REPEATABLE.add(name, f"{target} void d, {source} void a, {_BLOCKS}", getattr(copies, name))
    REPEATABLE.add("copy_gm_to_cbuf", f"l1 void d, gm void a, {_BLOCKS}, pad_t pad", _copy_gm_to_cbuf)
    for bits, types in _BY_WIDTH.items():
        handler = partial(_as_type, copies.copy_gm_to_ubuf_align, bits)
        REPEATABLE.add(f"copy_gm_to_ubuf_align_b{bits}", f"ub void d, gm void a, {_BYTES}", handler)
        handler = partial(_as_type, _copy_out_padded, bits)
        REPEATABLE.add(f"copy_ubuf_to_gm_align_b{bits}", f"gm void d, ub void a, {_BYTES}", handler)
        name = f"copy_gm_to_cbuf_multi_nd2nz_b{bits}{'s' if bits == 32 else ''}"
        REPEATABLE.add(name, f"l1 T d, gm T a, {_TO_NZ}", cube.copy_gm_to_cbuf_multi_nd2nz, each_of(types))
    runs = "u16 runs, u16 length, u16 a_gap, u16 d_gap"
    biases = each_of("float16 float32 int32")
    SERVED.add("copy_cbuf_to_bt", f"u64 d, l1 T a, bool widen, {runs}", _copy_cbuf_to_bt, [*biases, ("void",)])
    to_pointers = [("void", *each) for each in biases]
    SERVED.add("copy_cbuf_to_bt", f"bt T d, l1 U a, bool widen, {runs}", _copy_cbuf_to_bt, to_pointers)
    SERVED.add("copy_cbuf_to_fbuf", f"fb void d, l1 void a, {runs}", staging.copy_cbuf_to_fbuf)
    filled = each_of(f"{_BY_WIDTH[16]} {_BY_WIDTH[32]}")
    for buffer, space in (("cbuf", "l1"), ("ca", "l0a"), ("cb", "l0b")):
        name = f"create_{buffer}_matrix"
        fill = getattr(staging, name)
        SERVED.add(name, f"{space} T d, u64 word, uint32 k", partial(_fill_with_bits, fill), filled)
        SERVED.add(f"__devemu_{name}", f"{space} void d, u64 word, float16 k", fill)
        SERVED.add(f"{name}_bf16", f"{space} bfloat16 d, u64 word, bfloat16 k", fill)


def _cube() -> None:
    for buffer, space in (("ca", "l0a"), ("cb", "l0b")):
        operands, name = f"{space} T d, l1 T a", f"load_cbuf_to_{buffer}"
        listed = f"{operands}, {_FRACTALS}, u8 sid, bool transpose, addr_cal_mode_t direction"
        REPEATABLE.add(name, listed, getattr(cube, name), types_of(name))
        REPEATABLE.add(f"{name}_s4", listed, getattr(cube, name), each_of("void"))
        name += "_transpose"
        listed = f"{operands}, {_TRANSPOSING}"
        REPEATABLE.add(name, listed, getattr(staging, name), types_of(name))
        name = f"img2colv2_cbuf_to_{buffer}"
        UNROLLING.add(name, f"{operands}, {_UNROLLING}", partial(_unroll, getattr(staging, name), 1), types_of(name))
    listed = f"l0b void d, l1 void a, {_TRANSPOSING}"
    SERVED.add("load_cbuf_to_cb_transpose_s4", listed, staging.load_cbuf_to_cb_transpose_s4)
    listed = f"l0a void d, l1 void a, {_UNROLLING}"
    SERVED.add("img2colv2_cbuf_to_ca_s4", listed, partial(_unroll, staging.img2colv2_cbuf_to_ca, 2))
    SERVED.add("load_cbuf_to_cb_sp", "l0b int8 d, l1 int8 a, u16 first, u8 repeats", _load_sparse)
    for buffer, space in (("ca", "l0a"), ("cb", "l0b"), ("cbuf", "l1")):
        name = f"load_gm_to_{buffer}"
        listed = f"{space} T d, gm T a, {_FRACTALS}, u8 sid, addr_cal_mode_t direction"
        SERVED.add(name, listed, partial(_load_from_gm, getattr(cube, name)), types_of(name))
    operands = "l0c T c, l0a U a, l0b V b"
    REPEATABLE.add("mad", f"{operands}, {_MULTIPLYING}", partial(_multiply, cube.mad), types_of("mad"))
    REPEATABLE.add("mad", f"{operands}, u64 bias, {_MULTIPLYING}", _mad_with_bias, types_of("mad"))
    REPEATABLE.add("mad_s4", f"{operands}, {_MULTIPLYING}", partial(_multiply, cube.mad_s4), [("int32", "void")])
    listed = f"{operands}, {_MULTIPLYING.replace(' bool align_k,', '')}"
    SERVED.add("mad_sp", listed, partial(_multiply, sparse.mad_sp), types_of("mad_sp"))
    for buffer, space in (("gm", "gm"), ("cbuf", "l1")):
        name, operands = f"copy_matrix_cc_to_{buffer}", f"{space} T d, l0c U a"
        FIXPIPES.add(name, f"{operands}, {_FIXING}", partial(_fix, getattr(fixpipe, name)), types_of(name))
        FIXPIPES.add(name, f"{operands}, u64 x, u64 y", partial(_fix_packed, getattr(fixpipe, name)), types_of(name))


_copies()
_cube()
