"""A core's pipes and the flags between them.

Work runs as it is issued, unless its pipe is stalled by a wait whose flag has not been set yet.
"""

from collections import deque
from collections.abc import Callable, Iterable, Set
from functools import partial
from typing import Any, NamedTuple

from devemu.aicore.addresses import Space
from devemu.aicore.core import Core
from devemu.aicore.flags import Flag, PipeID, event_name
from devemu.aicore.records import Effect, Instruction, Observer, Recorder
from devemu.aicore.rules import Reporter, RuleError, within
from devemu.aicore.storage import lacking
from devemu.aicore.wording import call_name
from devemu.frames import Site, is_compiled, quote_lines
from devemu.machine.waits import Wait
from devemu.structures import dataclass

_S, _BARRIER = PipeID.PIPE_S, Effect.BARRIER
"""An enum is slow to give out a member."""
_NO_SITE = "", 0
_CUBE_ONLY = {PipeID.PIPE_M, PipeID.PIPE_MTE1, PipeID.PIPE_FIX}
_STALLED_BY_UNITS = {
    PipeID.PIPE_M: (
        PipeID.PIPE_FIX,
        "unit flags in L0C that no fixpipe clears",
        "give unit_flag=3 only to the last multiply of a sum and 2 to the others, and take all of it out with 3",
    ),
    PipeID.PIPE_FIX: (
        PipeID.PIPE_M,
        "unit flags in L0C that no multiply sets",
        "give unit_flag=3 to the last multiply of the sum, and of the fixpipes that read it, only to the last",
    ),
}
"""By the pipe that is stalled: the one that it waits for, what it waits for, and the fix."""


class _OfMemory(NamedTuple):
    """The id of one of hset_flag's."""

    memory: Space
    number: int


class _FlagState:
    __slots__ = ("balance", "fired", "flag", "on_set", "on_wait", "set_at")

    def __init__(self, flag: Flag, observer: Observer | None) -> None:
        self.flag = flag
        self.fired = 0
        """Sets that have taken effect, and that no wait has consumed."""
        self.balance = 0
        """Sets less waits, as they were issued."""
        self.set_at: Site | None = None
        """Where it was last set, or None if a queue has set it."""
        setting = Instruction("set_flag", flag[0], _NO_SITE, Effect.SET_FLAG, subject=flag)
        waiting = Instruction("wait_flag", flag[1], _NO_SITE, Effect.WAIT_FLAG, subject=flag)
        self.on_set = observer.flag_observer(setting) if observer else None
        self.on_wait = observer.flag_observer(waiting) if observer else None


@dataclass(frozen=True)
class _Waiting:
    state: _FlagState
    site: Site


@dataclass(frozen=True)
class _WaitingForUnits:
    """PIPE_FIX waits until these parts of L0C have their unit flags set, and PIPE_M until none has."""

    units: Set[int]
    site: Site


def _name(flag: Flag) -> str:
    source, target, number = flag
    if isinstance(number, tuple):
        return f"flag {event_name(source, target)} {number[1]} of {number[0].name}"
    return f"flag {event_name(source, target)} {number}"


class Pipes:
    def __init__(self, core: Core, reporter: Reporter, recorder: Recorder) -> None:
        self._core = core
        self._reporter = reporter
        self._recorder = recorder
        self._is_checked = core.check != "off"
        self._observer = recorder.observer
        self._flags: dict[Flag, _FlagState] = {}
        self.stalled: dict[PipeID, deque[_Waiting | _WaitingForUnits | Callable[[], object]]] = {}
        self._units_set_at: dict[int, Site] = {}
        """The parts of L0C whose unit flags are set."""
        self.armed: dict[tuple[PipeID, Space, bool], list[Callable[[], None]]] = {}
        self._absent: set[PipeID] = set()
        if core.profile.kernel.split_cores and core.kind == "aiv":
            self._absent = _CUBE_ONLY
        elif core.profile.kernel.split_cores:
            self._absent = {PipeID.PIPE_V, PipeID.PIPE_MTE3} if core.profile.kernel.cube_reaches_ub else {PipeID.PIPE_V}

    def issue(self, pipe: PipeID, work: Callable[[], object]) -> None:
        if pipe in self._absent:
            raise self._lacking(pipe)
        if pipe in self.stalled:
            self.stalled[pipe].append(work)
        else:
            work()

    def set_flag(
        self, source: PipeID, target: PipeID, number: Any, site: Site | None = None, by_queue: bool = False
    ) -> None:
        """A caller that knows the site already passes it, which saves asking the front end."""
        state = (type(number) is int and self._flags.get((source, target, number))) or self._state(
            source, target, number
        )
        if site is None and (self._is_checked or self._observer):
            site = self._recorder.site()
        if self._is_checked:
            state.balance += 1
            if state.balance > 1:
                self._set_again(state)
            state.set_at = None if by_queue else site
        if source in self.stalled:
            self.stalled[source].append(partial(self._fire, state, site))
        else:
            self._fire(state, site)

    def wait_flag(self, source: PipeID, target: PipeID, number: Any, site: Site | None = None) -> None:
        state = (type(number) is int and self._flags.get((source, target, number))) or self._state(
            source, target, number
        )
        state.balance -= 1
        if state.fired and target not in self.stalled:
            self._consume(state, site)
            return
        self.stalled.setdefault(target, deque()).append(_Waiting(state, site or self._recorder.site()))
        if target is _S:  # the pipe that would have issued the set
            self._settle()

    def arm(self, source: PipeID, target: PipeID, number: int, memory: Space, sets: bool, at_once: bool) -> None:
        """Set or wait for a flag of that memory, at once or else with its pipe's next instruction that touches it."""
        self._state(source, target, number)
        act = partial(
            self.set_flag if sets else self.wait_flag, source, target, _OfMemory(memory, number), self._recorder.site()
        )
        if at_once:
            act()
        else:
            self.armed.setdefault((source if sets else target, memory, sets), []).append(act)

    def release(self, pipe: PipeID, memories: Iterable[Space], sets: bool) -> None:
        """Do what is armed: the waits before an instruction, and the sets after it."""
        for memory in memories:
            for act in self.armed.pop((pipe, memory, sets), ()):
                act()

    def wait_units(self, pipe: PipeID, units: Set[int]) -> None:
        """Stall PIPE_M or PIPE_FIX until it is that pipe's turn at those parts of L0C."""
        if pipe in self.stalled or not self.has_turn(pipe, units):
            self.stalled.setdefault(pipe, deque()).append(_WaitingForUnits(units, self._recorder.site()))

    def hand_over_units(self, pipe: PipeID, units: Set[int]) -> None:
        """Make it the other pipe's turn, once this one gets here."""
        self.issue(pipe, partial(self._hand_over, pipe, units, self._recorder.site()))

    def clear_units(self) -> None:
        """Make it PIPE_M's turn at all of L0C, once PIPE_FIX gets here."""
        site = self._recorder.site()
        self.issue(PipeID.PIPE_FIX, lambda: self._hand_over(PipeID.PIPE_FIX, set(self._units_set_at), site))

    def barrier(self, pipe: PipeID) -> Instruction | None:
        """Return its record, if there is one."""
        if pipe is _S:
            raise RuleError("kernel-error", "pipe_barrier(PIPE_S) is a hardware error; the scalar pipe orders itself")
        if pipe in self._absent:
            self._reporter.complain("limit-exceeded", f"a barrier can hang: {self._lacking(pipe)}")
        elif self._observer:
            record = Instruction("pipe_barrier", pipe, self._recorder.site(), _BARRIER, subject=pipe)
            self.issue(pipe, partial(self._observer.before, record))
            return record
        return None

    def finish(self, pipe: PipeID) -> None:
        """Have the scalar pipe wait for one other, as a library call does before it returns."""
        self._recorder.ordering("pipe_barrier", PipeID.PIPE_S, Effect.BARRIER, pipe)

    def drain(self) -> None:
        """Wait for every pipe."""
        self._settle()
        self._recorder.ordering("pipe_barrier", PipeID.PIPE_ALL, Effect.BARRIER, PipeID.PIPE_ALL)

    def check_leftovers(self) -> None:
        for flag, state in self._flags.items():
            if (site := state.set_at) and state.balance > 0:
                headline = f"{_name(flag)} is set but never waited for, and would disturb the next kernel"
                message = f"{headline}\n{quote_lines(site)}\nFix: wait for it on every path, or do not set it."
                self._reporter.complain("unpaired-flag", message, site)
        for site in dict.fromkeys(self._units_set_at.values()):
            headline = "a multiply sets unit flags in L0C that no fixpipe clears, and they would stall the next kernel"
            fix = "take all of its result out with unit_flag=3, or give neither a unit_flag"
            self._reporter.complain("unpaired-flag", f"{headline}\n{quote_lines(site)}\nFix: {fix}.", site)

    def _settle(self) -> None:
        """Report each pipe that is stalled now. It would stay so, since nothing more can be issued."""
        while self.stalled:
            heads = [head for head, *_ in self.stalled.values() if isinstance(head, _Waiting)]
            never_set = [head for head in heads if head.state.balance < 0]
            if not never_set and len(heads) < len(self.stalled):
                self._settle_units()
                continue
            waiting = (never_set or heads)[0]
            if not self._is_checked:
                note = f"{_name(waiting.state.flag)}, which no {call_name('set_flag', waiting.site)} sets"
                self._core.hang(Wait.PIPE_FLAG, note, waiting.site)
            headline = (
                f"a wait for {_name(waiting.state.flag)} has no set that can reach it, so the core would deadlock"
            )
            fix = "set it on every path that waits for it. A wait in a loop's first turn needs a set before the loop"
            message = f"{headline}\n{quote_lines(waiting.site)}\nFix: {fix}."
            self._reporter.complain("unpaired-flag", message, waiting.site)
            waiting.state.balance += 1
            self._fire(waiting.state, waiting.site)

    def _settle_units(self) -> None:
        pipe, waiting = next(
            (pipe, head) for pipe, (head, *_) in self.stalled.items() if isinstance(head, _WaitingForUnits)
        )
        other, what, fix = _STALLED_BY_UNITS[pipe]
        if not self._is_checked:
            self._core.hang(Wait.PIPE_FLAG, what, waiting.site)
        headline = f"{pipe.name} waits for {what}, so the core would deadlock"
        self._reporter.complain("unpaired-flag", f"{headline}\n{quote_lines(waiting.site)}\nFix: {fix}.", waiting.site)
        self._hand_over(other, waiting.units, waiting.site)

    def has_turn(self, pipe: PipeID, units: Set[int]) -> bool:
        are_set = self._units_set_at.keys()
        return are_set >= units if pipe is PipeID.PIPE_FIX else are_set.isdisjoint(units)

    def _hand_over(self, pipe: PipeID, units: Set[int], site: Site) -> None:
        if pipe is PipeID.PIPE_M:
            self._units_set_at.update(dict.fromkeys(units, site))
            self._resume(PipeID.PIPE_FIX)
        else:
            for unit in units:
                self._units_set_at.pop(unit, None)
            self._resume(PipeID.PIPE_M)

    def _set_again(self, state: _FlagState) -> None:
        first, here = state.set_at, self._recorder.site()
        headline = f"{_name(state.flag)} is set again before a wait has consumed it"
        if first is None:
            headline += " (a queue uses that id)"
        fix = "wait for it in between, or take another id" + ("" if is_compiled(here) else " from TPipe.alloc_event_id")
        self._reporter.complain("unpaired-flag", f"{headline}\n{quote_lines(first or here, here)}\nFix: {fix}.", here)

    def _state(self, source: PipeID, target: PipeID, number: Any) -> _FlagState:
        if source in self._absent or target in self._absent:
            raise self._lacking(next(iter(self._absent.intersection((source, target)))))
        if not isinstance(number, _OfMemory):
            ids = self._core.profile.kernel.event_ids
            number = within("the event id", number, 0, ids - 1, f"kernel.event_ids is {ids}")
        flag = source, target, number
        return self._flags.get(flag) or self._flags.setdefault(flag, _FlagState(flag, self._observer))

    def _lacking(self, pipe: PipeID) -> RuleError:
        return lacking(self._core, pipe.name, self._recorder.site())

    def _consume(self, state: _FlagState, site: Site | None) -> None:
        state.fired -= 1
        if state.on_wait:
            state.on_wait(site or self._recorder.site())

    def _fire(self, state: _FlagState, site: Site | None) -> None:
        state.fired += 1
        if state.on_set:
            state.on_set(site or self._recorder.site())
        if self.stalled:
            self._resume(state.flag[1])

    def _resume(self, pipe: PipeID) -> None:
        queue = self.stalled.get(pipe)
        # Work that is released may set flags in turn, so the head is looked at afresh each time.
        while queue:
            head = queue[0]
            if isinstance(head, _Waiting) and not head.state.fired:
                return
            if isinstance(head, _WaitingForUnits) and not self.has_turn(pipe, head.units):
                return
            queue.popleft()
            if isinstance(head, _Waiting):
                self._consume(head.state, head.site)
            elif not isinstance(head, _WaitingForUnits):
                head()
        self.stalled.pop(pipe, None)
