"""The memory-transfer engines: strided copies between a core's memories and GM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Pointer, Space, Span
from devemu.machine.records import align

MAX_RUNS = 4095
MAX_BLOCKS = 65535
_MAX_PADDED_BYTES = 2097151

_PIPES = {
    (Space.GM, Space.UB): PipeID.PIPE_MTE2,
    (Space.GM, Space.L1): PipeID.PIPE_MTE2,
    (Space.UB, Space.GM): PipeID.PIPE_MTE3,
    (Space.L1, Space.GM): PipeID.PIPE_MTE3,
    (Space.UB, Space.UB): PipeID.PIPE_V,
    (Space.L1, Space.BT): PipeID.PIPE_MTE1,
}


@dataclass(frozen=True)
class Padding:
    left: int = 0
    right: int = 0
    """Both in bytes."""
    filler: bytes | None = None
    """One element. Without it the pads are garbage."""


def _pipe(target: Pointer, source: Pointer) -> PipeID:
    if (source.space, target.space) not in _PIPES:
        raise TypeError(f"a core cannot copy from {source.space.name} to {target.space.name} with this call")
    return _PIPES[source.space, target.space]


def _runs(block: Block, at: Pointer, runs: int, length: int, pitch: int, gm_alignment: int) -> Span:
    return block.storage.access(at, length, gm_alignment if at.space is Space.GM else BLOCK, runs, pitch)


def _part(span: Span, offset: int, size: int) -> Span:
    """Of each run."""
    return Span(span.pointer + offset, size, span.rows, span.pitch, span.bytes[offset:])


def _move(
    block: Block,
    target: Span,
    source: Span,
    dtype: np.dtype[Any],
    pads: Sequence[Span] = (),
    filler: bytes | None = None,
) -> None:
    into, out_of = target.runs(), source.runs()
    goes_out = target.pointer.space is Space.GM
    combine = block.atomic if goes_out else None

    def work() -> None:
        if source.pointer.space is Space.GM:
            block.polls.before_read(source.pointer.address, len(source.bytes))
        for pad in pads:
            if filler is not None:
                pad.runs()[...] = np.resize(np.frombuffer(filler, np.uint8), pad.size)
            elif block.hazards:
                block.hazards.spoil(pad)
        if combine:
            block.core.store(into.view(dtype), out_of.view(dtype), combine)
        elif goes_out:
            block.core.store(into, out_of, None)
        else:
            into[...] = out_of

    block.run(_pipe(target.pointer, source.pointer), work, [source], [target, *pads], "atomic" if combine else "move")


def copy_blocks(
    block: Block, target: Pointer, source: Pointer, runs: int, length: int, gaps: tuple[int, int], dtype: np.dtype[Any]
) -> None:
    """`length` and the gaps (the source's, then the target's) count data blocks. A gap follows a run's end."""
    _pipe(target, source)
    runs = within("the number of runs", runs, 0, MAX_RUNS)
    length = BLOCK * within("a run's length in 32-byte blocks", length, 0, MAX_BLOCKS)
    source_gap, target_gap = (BLOCK * within("a gap in 32-byte blocks", gap, 0, MAX_BLOCKS) for gap in gaps)
    if runs and length:
        out_of = _runs(block, source, runs, length, length + source_gap, dtype.itemsize)
        _move(block, _runs(block, target, runs, length, length + target_gap, dtype.itemsize), out_of, dtype)


def copy_padded(
    block: Block,
    target: Pointer,
    source: Pointer,
    runs: int,
    length: int,
    gaps: tuple[int, int],
    dtype: np.dtype[Any],
    padding: Padding,
) -> None:
    """`length` and the gap in GM count bytes. In UB each run fills whole data blocks, and the gap counts those."""
    if {source.space, target.space} != {Space.GM, Space.UB}:
        raise TypeError("a padded copy goes between GM and UB")
    inward, element = source.space is Space.GM, dtype.itemsize
    gm, ub = (source, target) if inward else (target, source)
    gm_gap, ub_gap = gaps if inward else reversed(gaps)
    runs = within("the number of runs", runs, 0, MAX_RUNS)
    length = within("a run's length in bytes", length, 0, _MAX_PADDED_BYTES)
    overlap = length if inward and block.core.profile.arch == 3510 else 0
    gm_gap = within("the gap in GM, in bytes", gm_gap, -overlap, 2**32 - 1)
    ub_gap = within("the gap in UB, in 32-byte blocks", ub_gap, 0, MAX_BLOCKS)
    left, right = (within("a pad in bytes", pad, 0, BLOCK) for pad in (padding.left, padding.right))
    if length % element:
        block.checker.complain("misaligned", f"a run of {length} bytes is no whole number of {element}-byte elements")
    if not runs or not length:
        return
    slot = align(left + length + right, BLOCK)
    in_gm = _runs(block, gm, runs, length, length + gm_gap, 1)
    in_ub = _runs(block, ub, runs, slot, slot + BLOCK * ub_gap, 1)
    if inward:
        pads = [pad for pad in (_part(in_ub, 0, left), _part(in_ub, left + length, slot - left - length)) if pad.size]
        _move(block, _part(in_ub, left, length), in_gm, dtype, pads, padding.filler)
    else:
        _move(block, in_gm, _part(in_ub, 0, length), dtype)
