"""A core's pipes and the flags between them.

Work runs as it is issued, unless its pipe is stalled by a wait whose flag has not been set yet.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

from devemu.aicore.core import Core
from devemu.aicore.rules import RuleError, within
from devemu.aicore.storage import lacking
from devemu.machine.frames import users_line
from devemu.machine.waits import Wait


class PipeID(IntEnum):
    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_FIX = 10


Flag = tuple[PipeID, PipeID, int]

_CUBE_ONLY = {PipeID.PIPE_M, PipeID.PIPE_MTE1, PipeID.PIPE_FIX}


@dataclass(frozen=True)
class _Waiting:
    flag: Flag
    site: str


class Pipes:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._flags: Counter[Flag] = Counter()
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

    def set_flag(self, source: PipeID, target: PipeID, number: int) -> None:
        self.issue(source, partial(self._fire, self._flag(source, target, number)))

    def wait_flag(self, source: PipeID, target: PipeID, number: int) -> None:
        flag = self._flag(source, target, number)
        if target not in self._stalled and self._flags[flag]:
            self._flags[flag] -= 1
            return
        self._stalled.setdefault(target, deque()).append(_Waiting(flag, users_line()))
        if target is PipeID.PIPE_S:  # the pipe that would have issued the set
            self.drain()

    def barrier(self, pipe: PipeID) -> None:
        if pipe is PipeID.PIPE_S:
            raise RuleError("kernel-error", "pipe_barrier(PIPE_S) is a hardware error; the scalar pipe orders itself")
        if pipe is PipeID.PIPE_ALL:
            self.drain()

    def drain(self) -> None:
        """Wait for every pipe. One that is stalled now will stay so, since nothing more can be issued."""
        for queue in self._stalled.values():
            waiting = queue[0]
            assert isinstance(waiting, _Waiting)
            source, target, number = waiting.flag
            event = f"{source.name[5:]}_{target.name[5:]}"
            self._core.hang(Wait.PIPE_FLAG, f"flag {event} {number}, which no set_flag sets", waiting.site)

    def _flag(self, source: PipeID, target: PipeID, number: int) -> Flag:
        for pipe in self._absent.intersection((source, target)):
            raise lacking(self._core, pipe.name)
        ids = self._core.profile.kernel.event_ids
        return source, target, within("the event id", number, 0, ids - 1, f"kernel.event_ids is {ids}")

    def _fire(self, flag: Flag) -> None:
        self._flags[flag] += 1
        queue = self._stalled.get(flag[1])
        # Work that is released may set flags in turn, so the head is looked at afresh each time.
        while queue:
            head = queue[0]
            if isinstance(head, _Waiting) and not self._flags[head.flag]:
                return
            queue.popleft()
            if isinstance(head, _Waiting):
                self._flags[head.flag] -= 1
            else:
                head()
        self._stalled.pop(flag[1], None)
