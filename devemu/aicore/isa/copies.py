"""The instructions of the memory-transfer engines: strided copies between a core's memories and GM.

`sid` is a hint that does not touch the data. The rules are in table/transfers.py.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Space, Span, TypedPointer
from devemu.aicore.block import Block, this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa.operands import Operand, issue, lane_by_lane
from devemu.aicore.isa.routes import atomic_store, atomic_unit, route_call, takes
from devemu.aicore.records import Effect
from devemu.aicore.storage import arbitrary_bytes
from devemu.aicore.table import transfers as table
from devemu.aicore.table.rules import Call
from devemu.machine.records import align
from devemu.structures import dataclass

_GM, _MOVE = Space.GM, Effect.MOVE
_WIDEST_ELEMENT = 4
"""A padded copy moves an 8-byte element as two of these."""


def _carry(targets: list[Span], sources: list[Span]) -> None:
    block, (target,), (source,) = this_block(), targets, sources
    into, out_of = (target.bytes, source.bytes) if target.rows == source.rows == 1 else (target.runs(), source.runs())
    if source.pointer.space is _GM:
        block.polls.before_read(source)
    if target.pointer.space is _GM:
        block.core.store(into, out_of, None)
    else:
        into[...] = out_of


def _move(block: Block, opcode: str, pipe: PipeID, d: TypedPointer, target: Span, source: Span) -> None:
    atomic = atomic_store(block, d, target.size)
    if atomic is None:
        reads, writes = [source], [target]
        block.storage.can_move(reads if source.pointer.space is _GM else writes)
        block.issue(opcode, pipe, partial(_carry, writes, reads), reads, writes, _MOVE)
        return
    combine = atomic_unit(block, atomic.mode)

    def work() -> None:
        block.core.store(target.runs().view(atomic.dtype), source.runs().view(atomic.dtype), combine)

    block.issue(opcode, pipe, work, [source], [target], Effect.ATOMIC, subject=atomic)


@dataclass(frozen=True)
class Copy:
    """Copies runs whose length and gaps count data blocks."""

    opcode: str
    pipe: PipeID

    def __call__(
        self, block: Block, d: TypedPointer, a: TypedPointer, sid: int, runs: int, length: int, a_gap: int, d_gap: int
    ) -> None:
        call = route_call(block, self.opcode, d, a)
        runs, length = call.field(table.RUNS, runs), DATA_BLOCK * call.field(table.LENGTH, length)
        if not runs or not length or call.arch != block.core.profile.follows:
            return
        source = self._runs(block, call, "src", a, runs, length, a_gap)
        target = self._runs(block, call, "dst", d, runs, length, d_gap)
        if d.pointer.space is a.pointer.space and _overwrites_its_source(target, source):
            block.reporter.complain("overlap", f"{call.name} overwrites blocks of its source before it has read them")
        _move(block, self.opcode, self.pipe, d, target, source)

    @staticmethod
    def _runs(block: Block, call: Call, name: str, at: TypedPointer, runs: int, length: int, gap: int) -> Span:
        rules = cast(table.CopyRules, call.rules)
        is_by_element = rules.aligns_gm_to_elements and at.pointer.space is _GM
        alignment = at.dtype.itemsize if is_by_element else rules.alignment[name]
        pitch = length + DATA_BLOCK * call.field(table.GAP, gap)
        return block.storage.access(at.pointer, length, alignment, runs, pitch)


def _overwrites_its_source(target: Span, source: Span) -> bool:
    if not np.may_share_memory(target.bytes, source.bytes):
        return False
    written, read = (
        np.add.outer(np.arange(span.rows) * span.pitch, np.arange(0, span.size, DATA_BLOCK)) + span.pointer.address
        for span in (target, source)
    )
    _, written_at, read_at = np.intersect1d(written, read, return_indices=True)
    return bool((written_at < read_at).any())


copy_gm_to_ubuf = Copy("copy_gm_to_ubuf", PipeID.PIPE_MTE2)
copy_gm_to_cbuf = Copy("copy_gm_to_cbuf", PipeID.PIPE_MTE2)
copy_ubuf_to_gm = Copy("copy_ubuf_to_gm", PipeID.PIPE_MTE3)
copy_cbuf_to_gm = Copy("copy_cbuf_to_gm", PipeID.PIPE_MTE3)
copy_ubuf_to_ubuf = Copy("copy_ubuf_to_ubuf", PipeID.PIPE_V)


def widen_gm_to_cbuf(
    block: Block, d: TypedPointer, a: TypedPointer, runs: int, length: int, a_gap: int, d_gap: int, kept: int
) -> None:
    """Make a data block of each `kept` bytes, and fill it up with the padding value."""
    call, padding = block.call("copy_gm_to_cbuf"), block.registers.padding
    if length != 1 or a_gap:
        block.reporter.complain("limit-exceeded", f"to insert pads, {call.name} takes a length of 1 and no gap in GM")
    if kept > 1 and padding >> 16 != padding & 0xFFFF:  # the manual names each half
        raise NotImplementedError(f"devemu pads in {call.name} only with a value whose two halves are equal")
    runs, filler = call.field(table.RUNS, runs), np.frombuffer(padding.to_bytes(4, "little"), np.uint8)
    values = Operand.matrix(block, a.cast(np.uint8), runs, kept, kept)
    out = Operand.matrix(block, d.cast(np.uint8), runs, DATA_BLOCK, DATA_BLOCK * (1 + d_gap), DATA_BLOCK)

    def padded(found: np.ndarray, pad: np.ndarray | int = 0) -> np.ndarray:
        return np.hstack([found, np.resize(pad, (runs, DATA_BLOCK - kept)).astype(np.uint8)])

    def work() -> None:
        out.put(padded(values.get(), filler[: min(kept, 2)]))

    issue(block, "copy_gm_to_cbuf", PipeID.PIPE_MTE2, work, [values], [out], Effect.SHUFFLE, flow=padded)


def narrow_gm_to_cbuf(
    block: Block, d: TypedPointer, a: TypedPointer, runs: int, length: int, a_gap: int, d_gap: int, kept: int
) -> None:
    """Pack the first `kept` bytes of each data block."""
    call = block.call("copy_gm_to_cbuf")
    if d_gap:
        raise NotImplementedError(f"devemu removes pads in {call.name} only without a gap in L1")
    data_blocks = np.add.outer(np.arange(call.field(table.RUNS, runs)) * (length + a_gap), np.arange(length))
    places = np.add.outer(data_blocks * DATA_BLOCK, np.arange(kept)).ravel()
    values = Operand.scattered(block, a.cast(np.uint8), places, alignment=1)
    out = Operand.first(block, d.cast(np.uint8), len(places))

    def work() -> None:
        out.put(values.get())

    issue(block, "copy_gm_to_cbuf", PipeID.PIPE_MTE2, work, [values], [out], Effect.SHUFFLE, flow=np.copy)


def copy_cbuf_to_bt(
    block: Block, d: TypedPointer, a: TypedPointer, widen: bool, runs: int, length: int, a_gap: int, d_gap: int
) -> None:
    """Copy a bias into its table. `widen` turns 16-bit floats into float32. The units differ by architecture."""
    call = block.call("copy_cbuf_to_bt")
    rules = cast(table.BiasRules, call.rules)
    runs, length = call.field(table.RUNS, runs), rules.unit * call.field(table.BIAS_LENGTH, length)
    if not runs or not length or not takes(call, d, a if widen else TypedPointer(a.pointer, d.dtype)):
        return
    if not widen:
        a = TypedPointer(a.pointer, d.dtype)
    count, a_size, d_size = length // a.dtype.itemsize, a.dtype.itemsize, d.dtype.itemsize
    a_gap, d_gap = DATA_BLOCK * call.field(table.BIAS_GAP, a_gap), rules.unit * call.field(table.BIAS_GAP, d_gap)
    if count * d_size % rules.alignment["dst"]:
        message = f"a run of {count * d_size} bytes in the bias table is not a multiple of {rules.alignment['dst']}"
        block.reporter.complain("misaligned", message)
    values = Operand.matrix(block, a, runs, count, count + a_gap // a_size, rules.alignment["src"])
    out = Operand.matrix(block, d, runs, count, count + d_gap // d_size, rules.alignment["dst"])

    def work() -> None:
        out.put(values.get())

    issue(block, "copy_cbuf_to_bt", PipeID.PIPE_MTE1, work, [values], [out], Effect.SHUFFLE, flow=lane_by_lane)


@dataclass(frozen=True)
class PaddedCopy:
    """Copies runs of `length` bytes, between pads of so many elements, and fills each up to a whole data block.

    The gap in GM counts bytes, and the other data blocks.
    """

    opcode: str

    def __call__(
        self,
        block: Block,
        d: TypedPointer,
        a: TypedPointer,
        sid: int,
        runs: int,
        length: int,
        left: int,
        right: int,
        a_gap: int,
        d_gap: int,
    ) -> None:
        call = route_call(block, self.opcode, d, a)
        runs, length = _exact_runs(call, d, runs, length)
        if not runs or not length:
            return
        left, right = (call.field(table.PAD, pad * d.dtype.itemsize) for pad in (left, right))
        slot, a_gap = align(left + length + right, DATA_BLOCK), call.field(table.GM_GAP, a_gap)
        if a_gap < -length:
            block.reporter.complain("limit-exceeded", f"{table.GM_GAP} is {a_gap}, below minus the length, {-length}")
            a_gap = -length
        d_pitch = slot + DATA_BLOCK * call.field(table.LOCAL_GAP, d_gap)
        source = block.storage.access(a.pointer, length, call.rules.alignment["src"], runs, length + a_gap)
        slots = block.storage.access(d.pointer, slot, call.rules.alignment["dst"], runs, d_pitch)
        if slot == length:
            _move(block, self.opcode, PipeID.PIPE_MTE2, d, slots, source)
            return
        value, size = block.registers.pad_value, min(d.dtype.itemsize, _WIDEST_ELEMENT)
        always_repeats = cast(table.PaddedRules, call.rules).always_repeats_first
        repeats_first = not left and not right and (always_repeats or value is None)
        self._issue(block, source, slots, left, _Filler(value, size, repeats_first))

    def _issue(self, block: Block, source: Span, slots: Span, left: int, filler: "_Filler") -> None:
        end = left + source.size
        target = _part_of_each_run(slots, left, source.size)
        sides = _part_of_each_run(slots, 0, left), _part_of_each_run(slots, end, slots.size - end)
        pads = [pad for pad in sides if pad.size]
        sources, data = [source], target.runs()
        fills = [(pad.runs(), filler.picker(data, pad.size)) for pad in pads]

        def work() -> None:
            _carry([target], sources)
            for pad, pick in fills:
                pad[...] = pick()

        if filler.follows_source:
            values, *outs = (Operand(span.runs(), None, [span]) for span in (source, target, *pads))

            def flow(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                return marks, filler.bytes(marks, pads[0].size)

            sources = values.spans
            block.storage.can_move(sources, values.move_to)
            issue(block, self.opcode, PipeID.PIPE_MTE2, work, [values], outs, Effect.MOVE, flow=flow)
        else:
            arbitrary = pads if filler.value is None else ()
            block.storage.can_move(sources)
            block.issue(self.opcode, PipeID.PIPE_MTE2, work, sources, [target, *pads], Effect.MOVE, arbitrary)


@dataclass(frozen=True)
class _Filler:
    """What goes into the pads. Unless the kernel has set a value, it has asked for nothing there."""

    value: int | None
    element_size: int
    repeats_first: bool

    @property
    def follows_source(self) -> bool:
        return self.repeats_first and self.value is not None

    def bytes(self, runs: np.ndarray, size: int) -> np.ndarray:
        """Return the bytes of one pad beside each run."""
        return self.picker(runs, size)()

    def picker(self, runs: np.ndarray, size: int) -> Callable[[], np.ndarray]:
        if self.repeats_first:
            return partial(runs.__getitem__, (slice(None), np.arange(size) % min(self.element_size, runs.shape[1])))
        fixed = self._fixed(size)
        return lambda: fixed

    def _fixed(self, size: int) -> np.ndarray:
        if self.value is None:
            return arbitrary_bytes(size)
        return np.resize(np.frombuffer(self.value.to_bytes(8, "little"), np.uint8, self.element_size), size)


copy_gm_to_ubuf_align = PaddedCopy("copy_gm_to_ubuf_align")
copy_gm_to_cbuf_align = PaddedCopy("copy_gm_to_cbuf_align")


def copy_ubuf_to_gm_align(
    block: Block, d: TypedPointer, a: TypedPointer, sid: int, runs: int, length: int, a_gap: int, d_gap: int
) -> None:
    """Copy runs of `length` bytes, each from the start of a data block. The gap in GM counts bytes."""
    call = block.call("copy_ubuf_to_gm_align")
    runs, length = _exact_runs(call, d, runs, length)
    if not runs or not length:
        return
    slot = align(length, DATA_BLOCK)
    a_pitch, d_pitch = slot + DATA_BLOCK * call.field(table.LOCAL_GAP, a_gap), length + call.field(table.GM_GAP, d_gap)
    target = block.storage.access(d.pointer, length, call.rules.alignment["dst"], runs, d_pitch)
    slots = block.storage.access(a.pointer, slot, call.rules.alignment["src"], runs, a_pitch)
    _move(block, "copy_ubuf_to_gm_align", PipeID.PIPE_MTE3, d, target, _part_of_each_run(slots, 0, length))


def _exact_runs(call: Call, d: TypedPointer, runs: int, length: int) -> tuple[int, int]:
    runs, length, size = call.field(table.RUNS, runs), call.field(table.BYTES, length), d.dtype.itemsize
    if runs and length % size:
        call.reporter.complain("misaligned", f"a run of {length} bytes is no whole number of {size}-byte elements")
    return runs, length


def _part_of_each_run(span: Span, offset: int, size: int) -> Span:
    end = offset + (span.rows - 1) * span.pitch + size
    return Span(span.pointer + offset, size, span.rows, span.pitch, span.bytes[offset:end])
