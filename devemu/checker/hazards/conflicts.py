"""From all the unordered accesses that one instruction meets to a finding: the nearest hazard, and a fix for all."""

from typing import NamedTuple

from devemu.aicore.addresses import Pointer, Space
from devemu.aicore.flags import PipeID, event_name
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.wording import call_name
from devemu.checker import messages
from devemu.checker.clocks import Access
from devemu.frames import quote_lines


class Conflict(NamedTuple):
    """Two unordered accesses to the same bytes, and whether each writes them."""

    earlier: Access
    wrote: bool
    later: Access
    writes: bool
    pointer: Pointer
    start: int
    end: int

    @property
    def is_reversed(self) -> bool:
        """The later one came first in the program, and has waited in a stalled pipe."""
        return self.later.order < self.earlier.order

    def in_program_order(self) -> "Conflict":
        if not self.is_reversed:
            return self
        return self._replace(earlier=self.later, wrote=self.writes, later=self.earlier, writes=self.wrote)


def describe(conflicts: list[Conflict], front_end: FrontEnd) -> str:
    needed = _needing_a_fix(conflicts)
    pair = needed[0].earlier, needed[0].later
    nearest = [each.in_program_order() for each in conflicts if (each.earlier, each.later) == pair]
    accesses = sorted((access for each in needed for access in (each.earlier, each.later)), key=lambda each: each.order)
    lines = quote_lines(*(each.site for each in accesses))
    idiom = _idiom(needed[0], front_end) if len(needed) == 1 else None
    return f"{_headline(nearest, front_end)}\n{lines}\nFix: {idiom or '; and '.join(map(_fix, needed))}."


def _needing_a_fix(conflicts: list[Conflict]) -> list[Conflict]:
    """Keep a conflict for each access that ordering another would not order too, the nearest first."""
    if reversed_ones := [each for each in conflicts if each.is_reversed]:
        return [min(reversed_ones, key=lambda each: each.earlier.order)]
    last = {each.earlier.pipe: each for each in sorted(conflicts, key=lambda each: (each.earlier.order, each.wrote))}
    needed = [
        each
        for pipe, each in last.items()
        if not any(other.earlier.known[pipe] >= each.earlier.number for other in last.values())
    ]
    return sorted(needed, key=lambda each: -each.earlier.order)


def _headline(conflicts: list[Conflict], front_end: FrontEnd) -> str:
    """They are all between the same two instructions."""
    first = min(conflicts, key=lambda each: each.writes)  # reading too early is what spoils a result
    alike = [each for each in conflicts if (each.writes, each.pointer.space) == (first.writes, first.pointer.space)]
    end = first.end
    for each in sorted(alike, key=lambda each: each.start):
        if each.start == end and (each.wrote, each.pointer.extent) == (first.wrote, first.pointer.extent):
            end = each.end
    wrote = sorted({each.wrote for each in alike if each.start == first.start})
    does = "write" if first.writes else "read"
    names = " and ".join(f"{does} after {'write' if each else 'read'}" for each in wrote)
    is_doing = " and ".join("writing" if each else "reading" for each in wrote)
    what = messages.bytes_of(front_end, first.pointer, first.start, end)
    earlier, later = PipeID(first.earlier.pipe).name, PipeID(first.later.pipe).name
    return f"{later} {does}s {what}, which {earlier} may still be {is_doing} ({names}){_reason(first)}"


def _reason(conflict: Conflict) -> str:
    earlier, later = conflict.earlier, conflict.later
    if conflict.pointer.space is Space.GM and conflict.wrote and conflict.writes and (earlier.atomic or later.atomic):
        return ": an atomic store commutes only with those of its own mode and type"
    if earlier.is_small_product and earlier.pipe == later.pipe:
        return ": so small a multiply is not finished when the next one starts"
    return ""


def _idiom(conflict: Conflict, front_end: FrontEnd) -> str | None:
    """Return the fix that the kernel's own structure calls for: its queue, or the flags of double buffering."""
    earlier, wrote, later, writes, pointer, _, _ = conflict
    is_plain = not (conflict.is_reversed or earlier.has_unit_flag or pointer.space is Space.GM)
    if not is_plain or not messages.has_flag(earlier.pipe, later.pipe):
        return None
    flag = messages.ordering(earlier.pipe, later.pipe, later.site)
    if wrote and front_end.has_skipped_queue(pointer, event_name(earlier.pipe, later.pipe)):
        where = messages.between(earlier.site, later.site)
        return f"enque the tensor and deque it {where}. Its queue will then {flag} for you"
    if writes and not wrote and (lines := messages.across_turns(earlier.site, later.site)):
        return f"{flag} {messages.reuse_in_a_loop(*lines)}"
    return None


def _fix(conflict: Conflict) -> str:
    earlier, wrote, later, _, pointer, _, _ = conflict.in_program_order()
    fix = f"{messages.ordering(earlier.pipe, later.pipe, later.site)} {messages.between(earlier.site, later.site)}"
    if conflict.is_reversed:
        return f"{fix}, and before that, set the flag that {PipeID(earlier.pipe).name} is still waiting for"
    if pointer.space is Space.GM and earlier.pipe == PipeID.PIPE_S and wrote:
        return f"{fix}, after a {call_name('dcci', earlier.site)} of that cache line"
    if (earlier.pipe, later.pipe) == (PipeID.PIPE_M, PipeID.PIPE_FIX) and earlier.has_unit_flag > later.has_unit_flag:
        # A flag alone would leave the multiply's unit flags set. Anywhere else, one more unit flag could deadlock.
        return f"give both a unit_flag of 3 (2 if another fixpipe reads it later), or give it to neither and {fix}"
    return fix
