"""Keeps the caller's own process as it was, while leaves run in it."""

import fcntl
import io
import os
import time
from contextlib import suppress
from functools import partial

import _devemu

from devemu.engines.settings import RestoredProcess
from devemu.shipping.leftovers import children, end_processes
from devemu.shipping.modules import Undo

_STANDARD_DESCRIPTORS = (0, 1, 2)


class CallersProcess(RestoredProcess):
    def __init__(self) -> None:
        self._started: set[int] = set()
        """The children that have appeared while leaves ran."""
        self._first_tick: int | None = None

    def prepare(self, undo: Undo) -> None:
        if self._first_tick is None:
            self._first_tick = int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))
        undo.append(partial(self._note_children, children()))
        undo.append(partial(_devemu.adopt_orphans, _devemu.adopt_orphans(True)))
        super().prepare(undo)
        for descriptor in _STANDARD_DESCRIPTORS:
            with suppress(OSError):  # the caller has none
                spare = _Spare(descriptor)
                undo.append(spare.put_back)
                spare.make()

    def _note_children(self, earlier: set[int]) -> None:
        """An orphan of one of the caller's older children is not a leaf's."""
        for pid in children() - earlier:
            with suppress(OSError), io.FileIO(f"/proc/{pid}/stat") as status:
                if int(status.read().rpartition(b")")[2].split()[19]) >= (self._first_tick or 0):
                    self._started.add(pid)

    def launch_ended(self, stopped_threads: int) -> None:
        while self._started:
            earlier, was_adopting = children(), _devemu.adopt_orphans(True)
            try:
                end_processes(self._started)
            finally:
                _devemu.adopt_orphans(was_adopting)
            self._started = set()
            self._note_children(earlier)
        self._first_tick = None


class _Spare:
    """A second descriptor for a file, in case a leaf closes the first."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._file = os.fstat(descriptor)
        self._spares: list[int] = []

    def make(self) -> None:
        # In one call, so that Ctrl-C cannot come between making it and keeping it.
        self._spares.extend(map(fcntl.fcntl, [self._descriptor], [fcntl.F_DUPFD_CLOEXEC], [3]))

    def put_back(self) -> None:
        for spare in self._spares:
            with suppress(OSError):  # it has closed the second too
                if os.path.samestat(os.fstat(spare), self._file):
                    os.dup2(spare, self._descriptor)
                    os.close(spare)
        self._spares.clear()
