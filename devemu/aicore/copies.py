"""The memory-transfer engines: strided copies between a core's memories and GM."""

from dataclasses import dataclass

import numpy as np

from devemu.aicore.block import Block
from devemu.aicore.pipes import PipeID
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Pointer, Space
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
    """One element. Without it the pads keep what they held."""


def _pipe(target: Pointer, source: Pointer) -> PipeID:
    if (source.space, target.space) not in _PIPES:
        raise TypeError(f"a core cannot copy from {source.space.name} to {target.space.name} with this call")
    return _PIPES[source.space, target.space]


def _runs(block: Block, at: Pointer, runs: int, length: int, pitch: int, gm_alignment: int) -> np.ndarray:
    span = block.storage.access(at, (runs - 1) * pitch + length, gm_alignment if at.space is Space.GM else BLOCK)
    return np.ndarray((runs, length), np.uint8, span, 0, (pitch, 1))


def _move(block: Block, target: Pointer, source: Pointer, into: np.ndarray, out_of: np.ndarray) -> None:
    def work() -> None:
        if source.space is Space.GM:
            block.polls.before_read(source.address, (len(out_of) - 1) * out_of.strides[0] + out_of.shape[1])
        into[...] = out_of
        if target.space is Space.GM:
            block.core.announce_write()

    block.pipes.issue(_pipe(target, source), work)


def copy_blocks(
    block: Block, target: Pointer, source: Pointer, runs: int, length: int, gaps: tuple[int, int], element: int
) -> None:
    """`length` and the gaps (the source's, then the target's) count data blocks. A gap follows a run's end."""
    _pipe(target, source)
    runs = within("the number of runs", runs, 0, MAX_RUNS)
    length = BLOCK * within("a run's length in 32-byte blocks", length, 0, MAX_BLOCKS)
    source_gap, target_gap = (BLOCK * within("a gap in 32-byte blocks", gap, 0, MAX_BLOCKS) for gap in gaps)
    if runs and length:
        out_of = _runs(block, source, runs, length, length + source_gap, element)
        _move(block, target, source, _runs(block, target, runs, length, length + target_gap, element), out_of)


def copy_padded(
    block: Block,
    target: Pointer,
    source: Pointer,
    runs: int,
    length: int,
    gaps: tuple[int, int],
    element: int,
    padding: Padding,
) -> None:
    """`length` and the gap in GM count bytes. In UB each run fills whole data blocks, and the gap counts those."""
    if {source.space, target.space} != {Space.GM, Space.UB}:
        raise TypeError("a padded copy goes between GM and UB")
    inward = source.space is Space.GM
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
    if not inward:
        _move(block, target, source, in_gm, in_ub[:, :length])
        return
    if padding.filler is not None:
        filled = np.resize(np.frombuffer(padding.filler, np.uint8), slot)
        block.pipes.issue(PipeID.PIPE_MTE2, lambda: np.copyto(in_ub, filled))
    _move(block, target, source, in_ub[:, left : left + length], in_gm)
