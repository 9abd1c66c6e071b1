"""The words of a core's findings."""

from devemu.aicore.flags import HardEvent, PipeID, event_name
from devemu.aicore.storage import Pointer, Space
from devemu.frames import Site, live_users_frames, quote_lines, show_site


def bytes_of(at: Pointer, start: int, end: int) -> str:
    extent = at.extent
    if at.space is Space.GM and extent:
        return f"bytes {start - extent.start}..{end - extent.start} of {extent.name} in GM"
    name = _variable_of(at) or (extent and extent.name)
    if not name or not extent:
        return f"bytes {start}..{end} of {at.space.name}" + f" ({name})" * bool(name)
    return f"bytes {start - extent.start}..{end - extent.start} of {name} ({at.space.name} {start:#x}..{end:#x})"


def _variable_of(at: Pointer) -> str | None:
    for frame in live_users_frames():
        for name, value in frame.f_locals.items():
            own = getattr(value, "__dict__", {}).get("_pointer")
            if own is at or (isinstance(own, Pointer) and at.extent and own.extent is at.extent):
                return f"`{name}`"
    return None


def between(first: Site, second: Site) -> str:
    if first == second:
        return f"between the two accesses at line {first[1]}"
    if first[0] == second[0]:
        return f"between lines {first[1]} and {second[1]}"
    return f"between {show_site(first)} and {show_site(second)}"


def two_lines(headline: str, first: Site, second: Site, fix: str) -> str:
    return f"{headline}\n{quote_lines(first, second)}\nFix: {fix}."


def ordering(earlier: int, later: int) -> str:
    if earlier == later:
        return f"put pipe_barrier({PipeID(later).name})"
    event = event_name(earlier, later)
    return f"set and wait {event}" if event in HardEvent.__members__ else "put pipe_barrier(PIPE_ALL)"
