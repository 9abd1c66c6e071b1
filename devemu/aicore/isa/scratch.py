"""Scratch space: what a call is handed for it, and the part of UB that the vendor's library keeps for itself."""

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Pointer, Space, Span, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.isa.operands import Operand, on_vector_pipe
from devemu.aicore.table.rearranging import LIBRARY_UB, LIBRARY_UB_OPCODE
from devemu.aicore.table.rules import Call

_BYTE = np.dtype(np.uint8)


def room_at(at: TypedPointer, wanted: int) -> int:
    """Return how many of the wanted bytes the pointer's tensor has."""
    address, extent = at.pointer.address, at.pointer.extent
    return min(wanted, max(0, extent.stop - address)) if extent else wanted


def scratch_space(block: Block, call: Call, at: TypedPointer, size: int, only_warns: bool = False) -> Operand:
    """Take so many bytes, even if that reaches past their tensor."""
    room = room_at(at, size)
    within_tensor = Operand.first(block, at.cast(np.uint8), room, DATA_BLOCK)
    if room == size:
        return within_tensor
    report = call.reporter.warn if only_warns else call.reporter.complain
    report("out-of-bounds", f"{call.name} writes {size} bytes of scratch space, and its tensor has {room}")
    return Operand.first(block, TypedPointer(at.pointer.unbounded(), _BYTE), size, alignment=1)


def around(space: Operand, result: Operand) -> list[Operand]:
    """Return the parts of scratch space before and after a result that is stored last, and may lie in it."""
    if not np.may_share_memory(space.elements, result.elements):
        return [space]
    (span,), start = space.spans, result.elements.ctypes.data - space.elements.ctypes.data
    bounds = (0, start), (start + result.elements.nbytes, span.size)
    parts = [(low, space.elements[low:high]) for low, high in bounds if low < high]
    return [Operand(part, None, [Span(span.pointer + low, len(part), 1, 0, part)]) for low, part in parts]


def check_apart(call: Call, what: str, one: Operand, *others: Operand) -> None:
    """Report an operand that reaches between the first and the last byte of another."""
    if any(np.may_share_memory(one.elements, other.elements) for other in others):
        call.reporter.complain("overlap", f"in {call.name}, {what} overlaps another operand, which it may not")


def overwrite_library_ub(block: Block, most: int | None = None) -> None:
    """Begin a call that works in the library's own UB: in all of it, or in at `most` so many bytes.

    As in the library, a barrier on the vector pipe follows.
    """
    area = LIBRARY_UB.get(block.core.profile.follows, range(0))
    size = min(area.stop, block.storage.size_of(Space.UB)) - area.start
    if most is not None:
        size = min(size, most)
    if size > 0:
        scratch = Operand.first(block, TypedPointer(Pointer(Space.UB, area.start), _BYTE), size)
        on_vector_pipe(block, LIBRARY_UB_OPCODE, lambda: None, [], [], scratch=[scratch])
        block.pipes.barrier(PipeID.PIPE_V)
