"""The vector instructions that compare into bits, and select by them. Lane i has bit i % 8 of byte i // 8."""

from enum import IntEnum
from typing import Any

import numpy as np

from devemu.aicore.addresses import Pointer, Space, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.lanes import REPEAT_SIZE, Coverage, cover, lanes_per_repeat
from devemu.aicore.isa.operands import Operand, on_vector_pipe, read_now
from devemu.aicore.registers import COMPARE_MASK_SIZE


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


_TESTS = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    CMPMODE.NE: np.not_equal,
}


def _bytes_for(block: Block, at: Pointer, bits: np.ndarray) -> Operand:
    return Operand.first(block, TypedPointer(at, np.dtype(np.uint8)), int(bits.max(initial=-1)) // 8 + 1)


def _compare(
    block: Block, opcode: str, d: TypedPointer | None, sources: Coverage, test: CMPMODE, *scalar: np.ndarray
) -> None:
    """Without d the bits go to CMPMASK, each repeat's over the last one's."""
    size, bits = sources.operands[0].elements.nbytes, sources.places
    if sources.lanes is None and size % REPEAT_SIZE:
        block.reporter.complain("misaligned", f"a comparison spans a multiple of {REPEAT_SIZE} bytes, not {size}")
    if d is None:
        bits = bits % (REPEAT_SIZE // sources.operands[0].elements.itemsize)
        block.registers.compare_mask = np.zeros(COMPARE_MASK_SIZE, np.uint8)
        out = Operand(block.registers.compare_mask, None, [])
    else:
        out = _bytes_for(block, d.pointer, bits)

    def work() -> None:
        results = np.unpackbits(out.elements, bitorder="little")
        results[bits] = _TESTS[test](*(each.get() for each in sources.operands), *scalar)
        out.put(np.packbits(results, bitorder="little"))

    on_vector_pipe(block, opcode, work, sources.operands, [out])


def vcmpv(
    block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, test: CMPMODE, repeats: int, *strides: int
) -> None:
    """Compare a with b. The bits are packed, so d's strides are ignored."""
    _, a_block, b_block, _, a_repeat, b_repeat = strides
    _compare(block, "vcmpv", d, cover(block, [a, b], repeats, (a_block, b_block, a_repeat, b_repeat)), test)


def vcmpvs(block: Block, d: TypedPointer, a: TypedPointer, k: Any, test: CMPMODE, repeats: int, *strides: int) -> None:
    """Compare a with a scalar."""
    _, a_block, _, a_repeat = strides
    _compare(block, "vcmpvs", d, cover(block, [a], repeats, (a_block, a_repeat)), test, np.array(k, a.dtype))


def vcmp(block: Block, a: TypedPointer, b: TypedPointer, test: CMPMODE, repeats: int, *strides: int) -> None:
    """Compare a with b, into CMPMASK."""
    _, a_block, b_block, _, a_repeat, b_repeat = strides
    _compare(block, "vcmp", None, cover(block, [a, b], repeats, (a_block, b_block, a_repeat, b_repeat)), test)


def set_cmpmask(block: Block, a: TypedPointer) -> None:
    """Load CMPMASK from UB."""
    source = Operand.first(block, a.cast(np.uint8), COMPARE_MASK_SIZE)
    block.registers.compare_mask = read_now(block, "set_cmpmask", source)


def vsel(
    block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int, mode: SelMode
) -> None:
    """Take a where a lane's bit is 1, and otherwise the other value.

    In mode 0 CMPMASK has the bits, which each repeat uses again. In mode 1 b has the bits, and CMPMASK the other value.
    In mode 2 CMPMASK has the bits' address.
    """
    register = block.registers.compare_mask
    source_of_bits: Pointer | np.ndarray = register
    if mode is SelMode.VSEL_TENSOR_SCALAR_MODE:
        if isinstance(register, Pointer):
            raise RuntimeError("vsel in mode 1 needs a value in CMPMASK, which has an address")
        d_block, a_block, _, d_repeat, a_repeat, _ = strides
        covered = cover(block, [d, a], repeats, (d_block, a_block, d_repeat, a_repeat))
        (out, ones), zeros = covered.operands, Operand(register.view(d.dtype)[:1], None, [])
        source_of_bits = b.pointer
    else:
        covered = cover(block, [d, a, b], repeats, strides)
        out, ones, zeros = covered.operands
    bits = covered.places
    if mode is SelMode.VSEL_CMPMASK_SPR:
        bits = bits % lanes_per_repeat([d])
    elif isinstance(source_of_bits, np.ndarray):
        source_of_bits = Pointer(Space.UB, int(source_of_bits.view(np.uint32)[0]))
    if isinstance(source_of_bits, Pointer):
        mask = _bytes_for(block, source_of_bits, bits)
    else:
        mask = Operand(source_of_bits, None, [])

    def work() -> None:
        picks = np.unpackbits(mask.elements, bitorder="little")[bits]
        out.put(np.where(picks, ones.get(), zeros.get()))

    on_vector_pipe(block, "vsel", work, [mask, ones, zeros], [out])
