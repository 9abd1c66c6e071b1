"""What the core is told about a kernel that runs as Python. It is all read from the live stack."""

from devemu.aicore.addresses import Pointer
from devemu.asc.program_state import program_state
from devemu.asc.queues import is_yet_to_enque
from devemu.asc.repeating import as_passed_now
from devemu.asc.state import LibraryState
from devemu.asc.tensors import pointer_held_by
from devemu.asc.tpipe import TPipe, check_buffers, queues_of
from devemu.frames import live_users_frames, users_site


class PythonFrontEnd(LibraryState):
    site = staticmethod(users_site)
    program_state = staticmethod(program_state)

    def variable_of(self, pointer: Pointer) -> str | None:
        variables = [
            (name, held)
            for frame in live_users_frames()
            for name, value in frame.f_locals.items()
            if (held := pointer_held_by(value))
        ]
        pointer = as_passed_now(pointer)
        extent = pointer.extent
        names = [name for name, held in variables if held is pointer or (extent and held.extent is extent)]
        alike = [name for name, held in variables if _is_in_same_place(held, pointer)]
        return next(iter(alike + names if extent and extent.taken_away else names + alike), None)

    def has_skipped_queue(self, pointer: Pointer, event: str) -> bool:
        queues = queues_of(self.tpipe) if isinstance(self.tpipe, TPipe) else []
        return any(is_yet_to_enque(queue, pointer, event) for queue in queues)

    def place(self) -> int:
        return hash(frozenset([(frame.f_code.co_firstlineno, frame.f_lineno) for frame in live_users_frames()]))

    def finish(self) -> None:
        if isinstance(self.tpipe, TPipe):
            check_buffers(self.tpipe)


def _is_in_same_place(held: Pointer, pointer: Pointer) -> bool:
    own, other = held.extent, pointer.extent
    if own is None or other is None:
        return held == pointer
    return not own.taken_away and (held.space, own.start, own.stop) == (pointer.space, other.start, other.stop)
