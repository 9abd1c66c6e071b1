"""The life of one of the device's processes."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from signal import raise_signal
from typing import Any, NoReturn

import _devemu
from greenlet import getcurrent, greenlet
from setproctitle import setproctitle

from devemu.engines.processes import stacks
from devemu.engines.processes.plan import ProcessPlan
from devemu.engines.processes.worker import WorkerProcess
from devemu.machine.actors import FIRST_CORE, STAND_IN
from devemu.machine.interface import NEVER, Actor, Cell
from devemu.machine.waits import Wait
from devemu.runtime.context import Context
from devemu.runtime.entry import live
from devemu.runtime.signals import on_fatal_signal
from devemu.runtime.streams import Streams
from devemu.runtime.system import System

_RAISE_AGAIN, _CARRY_ON = 1, 2  # as in signals.c


class ProcessActor(Actor):
    def __init__(self, system: System, native: _devemu.Mapping, actor: int, give_way: Callable[[], Any]) -> None:
        state = system.header.actors[actor]
        self.id = actor
        self._native = native
        self._give_way = give_way
        self._clock = system.header.word("clock")
        self._waits_for, self._deadline = state.word("waits_for"), state.word("deadline")

    def now(self) -> int:
        return self._clock[0]

    def wall_clock(self) -> int:
        return time.monotonic_ns()

    def trace_clock(self) -> Callable[[], int]:
        return time.monotonic_ns

    def pause(self, why: Wait, deadline: int = NEVER) -> bool:
        self._deadline[0] = deadline
        self._waits_for[0] = why
        self._give_way()
        self._waits_for[0] = 0
        return self._clock[0] < deadline

    def ring_self(self) -> None:
        self._native.ring(self.id)

    def let_cores_work(self) -> None:
        """A scheduler that answered each core at once would take the CPU from the workers for every leaf."""
        self._native.linger(self.id)

    def raise_signal(self, number: int) -> None:
        raise_signal(number)


class _Worker:
    """Runs its cores as greenlets. One that pauses switches straight to the next that has been rung."""

    def __init__(self, system: System, native: _devemu.Mapping, plan: ProcessPlan) -> None:
        self._system, self._native = system, native
        native.add_worker(plan.number)
        self.process = system.sandbox.process = WorkerProcess(plan.actors)
        self.state = system.header.processes[plan.number]
        self.rung: list[int] = []
        self.resume: dict[int, Callable[[], Any]] = {each: partial(getcurrent().switch, each) for each in plan.actors}
        """A core that has yet to start does so from `run`, since a greenlet's stack lies on that of its starter."""
        self.take = partial(native.take, plan.number)

    def run(self, streams: Streams) -> NoReturn:
        self.rung += self.take()
        actor = self.state.actor = self.rung.pop(0)
        while True:
            core = _CoreActor(self._system, self._native, actor, self)
            self.resume[actor] = greenlet(partial(live, self._system, streams, core)).switch
            actor = self.resume[actor]()


class _CoreActor(ProcessActor):
    def __init__(self, system: System, native: _devemu.Mapping, actor: int, worker: _Worker) -> None:
        super().__init__(system, native, actor, worker.take)
        self._process, self._state = worker.process, worker.state
        self._rung, self._resume, self._running = worker.rung, worker.resume, worker.state.word("actor")

    def pause(self, why: Wait, deadline: int = NEVER) -> bool:
        self._deadline[0] = deadline
        self._waits_for[0] = why
        if not self._rung:
            self._rung += self._give_way()
        self._running[0] = actor = self._rung.pop(0)
        self._resume[actor]()
        self._waits_for[0] = 0
        return self._clock[0] < deadline

    def changes(self, cell: Cell, seen: int, why: Wait, patience: int) -> Iterator[int]:
        """A core does this between any two leaves, so `pause` is written out."""
        clock, noted_deadline, waits_for = self._clock, self._deadline, self._waits_for
        rung, running, resume, reason = self._rung, self._running, self._resume, int(why)
        while True:
            noted_deadline[0] = deadline = clock[0] + patience
            while (word := cell.load()) == seen:
                waits_for[0] = reason
                if not rung:
                    rung += self._give_way()
                running[0] = actor = rung.pop(0)
                resume[actor]()
                waits_for[0] = 0
                if clock[0] >= deadline:
                    return
            seen = word
            yield word

    def between_launches(self) -> None:
        """The process counts as awake until its successor sleeps, so no device time passes meanwhile."""
        if self._process.may_be_spoiled and self._process.is_spoiled():
            self._state.wants_replacing = 1
            os._exit(0)


def run_member(system: System, native: _devemu.Mapping, descriptor: int, plan: ProcessPlan, boot: int) -> NoReturn:
    """Set a newly forked process up, catch its fatal signals (SignalReg), and run its actors."""
    _devemu.die_with_parent()
    if os.getppid() != boot:
        os._exit(1)
    setproctitle(plan.name)
    os.sched_setaffinity(0, [plan.host_cpu])
    sys.stdout = sys.stderr
    if plan.number == STAND_IN:
        _stand_in(system, native)
    state = system.header.processes[plan.number]
    stacks.dump_on_signal(system, descriptor, plan.number)
    native.catch_signals(state.trap.address, plan.number, STAND_IN, stacks.DUMP_SIGNAL)
    streams = Streams(system)
    if plan.actors[0] >= FIRST_CORE:
        worker = _Worker(system, native, plan)
        state.is_ready = 1
        worker.run(streams)
    state.is_ready = 1
    (state.actor,) = plan.actors
    live(system, streams, ProcessActor(system, native, state.actor, partial(native.take, plan.number)))


def _stand_in(system: System, native: _devemu.Mapping) -> NoReturn:
    """Run the device's signal handler as each actor whose process has trapped."""
    processes = system.header.processes
    processes[STAND_IN].is_ready = 1
    hub = getcurrent().switch
    handlers: dict[int, greenlet] = {}

    def handle(process: int, actor: int, number: int) -> None:
        trap, state = processes[process].trap, system.header.actors[actor]
        interrupted = state.waits_for, state.deadline
        native.seat(actor, STAND_IN)
        context = Context(system, ProcessActor(system, native, actor, hub))
        address = None if trap.fault_address == -1 else trap.fault_address
        fatal = on_fatal_signal(context, number, address, stacks.read_stack(system, process))
        state.waits_for, state.deadline = interrupted
        native.seat(actor, process)
        trap.verdict = _RAISE_AGAIN if fatal else _CARRY_ON
        native.resume(process)
        native.ring(actor)

    while True:
        for actor in native.take(STAND_IN):
            if actor in handlers:
                handlers[actor].switch()
        for process in processes.column("trap")["signal"].nonzero()[0].tolist():
            state = processes[process]
            number, state.trap.signal = state.trap.signal, 0
            handlers[state.actor] = greenlet(handle)
            handlers[state.actor].switch(process, state.actor, number)
