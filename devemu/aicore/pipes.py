"""A core's pipes and the flags between them.

Work runs as it is issued, unless its pipe is stalled by a wait whose flag has not been set yet.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from devemu.aicore.checker.clocks import Clock, Clocks
from devemu.aicore.core import Core
from devemu.aicore.flags import Flag, PipeID, event_name
from devemu.aicore.rules import Checker, RuleError, within
from devemu.aicore.storage import lacking
from devemu.frames import Site, quote_lines, show_site, users_site
from devemu.machine.waits import Wait

_CUBE_ONLY = {PipeID.PIPE_M, PipeID.PIPE_MTE1, PipeID.PIPE_FIX}


@dataclass(frozen=True)
class _Waiting:
    flag: Flag
    site: Site


def _name(flag: Flag) -> str:
    return f"flag {event_name(*flag[:2])} {flag[2]}"


class Pipes:
    def __init__(self, core: Core, checker: Checker, clocks: Clocks | None) -> None:
        """Without clocks nothing is checked."""
        self._core = core
        self._checker = checker
        self._clocks = clocks
        self._fired: dict[Flag, deque[Clock | None]] = defaultdict(deque)
        self._balance: dict[Flag, int] = defaultdict(int)
        """Sets less waits, as they were issued."""
        self._set_at: dict[Flag, Site | None] = {}
        """None for a queue's."""
        self._stalled: dict[PipeID, deque[_Waiting | Callable[[], object]]] = {}
        self._absent: set[PipeID] = set()
        if core.profile.kernel.split_cores and core.kind == "aiv":
            self._absent = _CUBE_ONLY
        elif core.profile.kernel.split_cores:
            self._absent = {PipeID.PIPE_V} if core.profile.arch == 2201 else {PipeID.PIPE_V, PipeID.PIPE_MTE3}

    def issue(self, pipe: PipeID, work: Callable[[], object]) -> None:
        if pipe in self._absent:
            raise lacking(self._core, pipe.name)
        if pipe in self._stalled:
            self._stalled[pipe].append(work)
        else:
            work()

    def set_flag(self, source: PipeID, target: PipeID, number: int, by_queue: bool = False) -> None:
        flag = self._flag(source, target, number)
        if self._clocks:
            self._balance[flag] += 1
            if self._balance[flag] > 1:
                self._set_again(flag)
            self._set_at[flag] = None if by_queue else users_site()
        self.issue(source, partial(self._fire, flag))

    def wait_flag(self, source: PipeID, target: PipeID, number: int) -> None:
        flag = self._flag(source, target, number)
        self._balance[flag] -= 1
        if target not in self._stalled and self._fired[flag]:
            self._consume(flag)
            return
        self._stalled.setdefault(target, deque()).append(_Waiting(flag, users_site()))
        if target is PipeID.PIPE_S:  # the pipe that would have issued the set
            self._settle()

    def barrier(self, pipe: PipeID) -> None:
        if pipe is PipeID.PIPE_S:
            raise RuleError("kernel-error", "pipe_barrier(PIPE_S) is a hardware error; the scalar pipe orders itself")
        if pipe in self._absent:
            self._checker.complain("limit-exceeded", f"a barrier can hang: {lacking(self._core, pipe.name)}")
        elif clocks := self._clocks:
            self.issue(pipe, lambda: clocks.learn(pipe, clocks.after(pipe)))

    def finish(self, pipe: PipeID) -> None:
        """Have the scalar pipe wait for one other, as a library call does before it returns."""
        if self._clocks:
            self._clocks.learn(PipeID.PIPE_S, self._clocks.after(pipe))

    def drain(self) -> None:
        """Wait for every pipe."""
        self._settle()
        if self._clocks:
            self._clocks.meet()

    def check_leftovers(self) -> None:
        for flag, site in self._set_at.items():
            if site and self._balance[flag] > 0:
                headline = f"{_name(flag)} is set but never waited for, and would disturb the next kernel"
                message = f"{headline}\n{quote_lines(site)}\nFix: wait for it on every path, or do not set it."
                self._checker.complain("unpaired-flag", message, site)

    def _settle(self) -> None:
        """A pipe that is stalled now will stay so, since nothing more can be issued."""
        while self._stalled:
            heads = [head for head, *_ in self._stalled.values() if isinstance(head, _Waiting)]
            waiting = min(heads, key=lambda head: self._balance[head.flag] >= 0)
            if not self._clocks:
                self._core.hang(
                    Wait.PIPE_FLAG, f"{_name(waiting.flag)}, which no set_flag sets", show_site(waiting.site)
                )
            headline = f"a wait for {_name(waiting.flag)} has no set that can reach it, so the core would deadlock"
            message = f"{headline}\n{quote_lines(waiting.site)}\nFix: set it on every path that waits for it."
            self._checker.complain("unpaired-flag", message, waiting.site)
            self._balance[waiting.flag] += 1
            self._fire(waiting.flag)

    def _set_again(self, flag: Flag) -> None:
        first, here = self._set_at[flag], users_site()
        headline = f"{_name(flag)} is set again before a wait has consumed it" + " (a queue uses that id)" * (not first)
        fix = "wait for it in between, or take another id from TPipe.alloc_event_id"
        self._checker.complain("unpaired-flag", f"{headline}\n{quote_lines(first or here, here)}\nFix: {fix}.", here)

    def _flag(self, source: PipeID, target: PipeID, number: int) -> Flag:
        for pipe in self._absent.intersection((source, target)):
            raise lacking(self._core, pipe.name)
        ids = self._core.profile.kernel.event_ids
        if type(number) is not int or not 0 <= number < ids:
            number = within("the event id", number, 0, ids - 1, f"kernel.event_ids is {ids}")
        return source, target, number

    def _consume(self, flag: Flag) -> None:
        clock = self._fired[flag].popleft()
        if self._clocks and clock:
            self._clocks.learn(flag[1], clock)

    def _fire(self, flag: Flag) -> None:
        self._fired[flag].append(self._clocks.after(flag[0]) if self._clocks else None)
        queue = self._stalled.get(flag[1])
        # Work that is released may set flags in turn, so the head is looked at afresh each time.
        while queue:
            head = queue[0]
            if isinstance(head, _Waiting) and not self._fired[head.flag]:
                return
            queue.popleft()
            if isinstance(head, _Waiting):
                self._consume(head.flag)
            else:
                head()
        self._stalled.pop(flag[1], None)
