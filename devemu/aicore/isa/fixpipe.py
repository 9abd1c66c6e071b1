"""The fixpipe, which takes products out of L0C. The rules are in table/transfers.py."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Pointer, Space, TypedPointer
from devemu.aicore.block import Block, this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa.conversion import RoundMode, convert
from devemu.aicore.isa.cube import checked_unit_flag, refuse, unit_flags
from devemu.aicore.isa.fractals import SIDE, Rows, Strips
from devemu.aicore.isa.operands import Operand, issue
from devemu.aicore.isa.quantisation import Quant, quantised
from devemu.aicore.isa.routes import atomic_store, atomic_unit, check_rows_apart, takes
from devemu.aicore.isa.special import saturates_floats
from devemu.aicore.records import Effect
from devemu.aicore.registers import NdParameters
from devemu.aicore.table import transfers as table
from devemu.aicore.table.rules import Call, type_name
from devemu.structures import dataclass


@dataclass(frozen=True)
class Fixpipe:
    """Takes m rows of n columns out of L0C, and converts them to d's type. `a_stride` counts a strip's rows.

    With `to_rows`, `d_stride` counts the elements between rows, and the ND parameters say how many matrices there are.
    Without it, the strips stay as they are, or `split` halves them, and `d_stride` goes from one to the next.
    """

    opcode: str

    def __call__(
        self,
        block: Block,
        d: TypedPointer,
        a: TypedPointer,
        sid: int,
        n: int,
        m: int,
        d_stride: int,
        a_stride: int,
        unit_flag: int = 0,
        quant: Quant = Quant.NoQuant,
        relu: bool = False,
        split: bool = False,
        to_rows: bool = False,
    ) -> None:
        call = block.call(self.opcode)
        rules = cast(table.FixpipeRules, call.rules)
        unit_flag = checked_unit_flag(call, rules.unit_flags, unit_flag)
        if to_rows and not rules.writes_rows:
            refuse(call, f"write rows to {d.pointer.space.name}, only NZ")
            to_rows = False
        n, m = call.field(table.COLUMNS, n), call.field(table.ROWS_OF_MATRIX if to_rows else table.NZ_ROWS, m)
        nd = block.registers.nd_parameters if to_rows else NdParameters()
        matrices = call.field(table.MATRICES, nd.matrices)
        if not takes(call, d, a) or not n * m * matrices:
            return
        if not quant.converts(type_name(a.dtype), type_name(d.dtype)):
            refuse(call, f"go from {a.dtype} to {d.dtype} with {Quant(quant).name}")
        if split and (not rules.splits or to_rows or d.dtype != np.float32):
            refuse(call, "split channels but for float32 that goes to GM as NZ")
            split = False
        if split and unit_flag:
            block.reporter.warn("unsupported", "the manual allows no unit_flag when a fixpipe splits channels")
        a_stride, d_stride = call.field(table.SOURCE_STRIDE, a_stride), call.field(table.TARGET_STRIDE, d_stride)
        a_step = d_step = 0
        if matrices > 1:
            a_step = call.field(table.SOURCE_MATRIX_STRIDE, nd.source_stride) * rules.matrix_stride_unit
            d_step = call.field(table.TARGET_MATRIX_STRIDE, nd.target_stride)
        outs: Sequence[Rows | Strips]
        if to_rows:
            outs = _as_rows(block, call, d, m, n, d_stride, matrices, d_step)
        else:
            outs = [
                _as_strips(
                    block, call, d, m, n, d_stride, SIDE // 2 if split else max(SIDE, DATA_BLOCK // d.dtype.itemsize)
                )
            ]
        words = _words(block, call, quant, n)
        if len(outs) == len(outs[0].operands) == 1:
            block.storage.can_move(outs[0].operands[0].spans, outs[0].operands[0].move_to)
        for at in range(matrices):
            source = TypedPointer(a.pointer + at * a_step, a.dtype)
            values = Strips(block, source, m, n, SIDE * a_stride, rules.alignment["src"])
            with unit_flags(block, PipeID.PIPE_FIX, unit_flag, source, m, n, a_stride):
                self._issue(block, d, outs[at], values, words, relu, bool(unit_flag))

    def _issue(
        self,
        block: Block,
        d: TypedPointer,
        out: Rows | Strips,
        values: Strips,
        words: Operand | None,
        relu: bool,
        has_unit_flag: bool,
    ) -> None:
        atomic, saturate = atomic_store(block, d, out.operands[-1].elements[0].nbytes), saturates_floats(block)
        combine = atomic_unit(block, atomic.mode) if atomic else None

        def work() -> None:
            found = np.maximum(values.get(), 0) if relu else values.get()
            if words:
                found = quantised(found, words.get(), d.dtype, saturate)
            elif found.dtype != d.dtype:
                found = convert(found, d.dtype, RoundMode.CAST_RINT, saturate)
            for operand, part in zip(out.operands, out.split(found), strict=True):
                if atomic:
                    stored = np.ascontiguousarray(part).view(atomic.dtype)
                    this_block().core.store(operand.elements.view(atomic.dtype), stored, combine)
                elif d.pointer.space is Space.GM:
                    this_block().core.store(operand.elements, part, None)
                else:
                    operand.put(part)

        def flow(*marks: np.ndarray) -> tuple[np.ndarray, ...]:
            unknown = values.join(marks) != 0
            return tuple(out.split(unknown | (marks[-1] != 0) if tables else unknown))

        tables = [words] if words and words.spans else []
        is_plain = not relu and d.dtype == values.operands[0].elements.dtype
        issue(
            block,
            self.opcode,
            PipeID.PIPE_FIX,
            work,
            [*values.operands, *tables],
            out.operands,
            Effect.ATOMIC if atomic else Effect.SHUFFLE if is_plain else Effect.COMPUTE,
            flow=flow,
            subject=atomic,
            has_unit_flag=has_unit_flag,
        )


def _words(block: Block, call: Call, quant: Quant, columns: int) -> Operand | None:
    """Return the quantisation word of each column, or one for all, if the mode takes any."""
    registers = block.registers
    if quant.is_by_column:
        return Operand.first(
            block, TypedPointer(Pointer(Space.FB, registers.quant_table), np.dtype(np.uint64)), columns
        )
    if not quant.takes_words:
        return None
    if registers.quant_word is None:
        headline = f"{call.name} with {quant.name} scales by a word that the kernel has not set"
        block.reporter.complain("uninitialized", f"{headline}\nFix: call set_quant_pre first.")
    return Operand(np.array([registers.quant_word or 0], np.uint64), None, [])


def _as_rows(
    block: Block, call: Call, d: TypedPointer, m: int, n: int, pitch: int, matrices: int, step: int
) -> list[Rows]:
    alignment = call.rules.alignment["dst"]
    outs = [Rows([Operand.matrix(block, d.plus(at * step), m, n, pitch, alignment)]) for at in range(matrices)]
    if n * d.dtype.itemsize % alignment:
        block.reporter.complain("misaligned", f"a row of {n * d.dtype.itemsize} bytes is no multiple of {alignment}")
    check_rows_apart(call, matrices, step, m, pitch, n)
    return outs


def _as_strips(block: Block, call: Call, d: TypedPointer, m: int, n: int, stride: int, width: int) -> Strips:
    rules = cast(table.FixpipeRules, call.rules)
    pitch = stride if rules.strips_in_elements else stride * DATA_BLOCK // d.dtype.itemsize
    if n % (least := min(width, SIDE)):
        block.reporter.complain("limit-exceeded", f"NZ output takes a multiple of {least} columns, not {n}")
    if n > width and pitch < m * width:
        unit = "elements" if rules.strips_in_elements else "32-byte blocks"
        message = f"{call.name} writes strips of {m * width} elements over each other: its stride is {stride} {unit}"
        block.reporter.complain("overlap", f"{message} on {call.arch}")
    return Strips(block, d, m, n, pitch, rules.alignment["NZ dst"], width, least)


copy_matrix_cc_to_gm = Fixpipe("copy_matrix_cc_to_gm")
copy_matrix_cc_to_cbuf = Fixpipe("copy_matrix_cc_to_cbuf")
