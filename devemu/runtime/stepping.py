"""Running a thread's allocation one visible step at a time.

The explorer and the replay of its schedules both go through here, so they agree on what a step is.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import cast

from devemu.machine.actors import FIRST_THREAD
from devemu.machine.interface import NEVER, Actor, Cell, Counters, Memory
from devemu.machine.waits import Wait
from devemu.modelcheck.operations import Operation, StepCell, apply
from devemu.runtime.context import Context
from devemu.runtime.system import System

EXPIRES = 1 << 6
"""Marks a schedule's entry, a thread's number, as the end of a timed wait."""
LATENESS = 10**9
"""A late thread is less late than this, in nanoseconds: only shorter waits can run out because of it."""


def is_on_time() -> bool:
    """Hold always. The explorer lets a wait on this run out all the same, for a late thread."""
    return True


class Stepper(Actor):
    """An actor whose atomic operations and waits all go through `perform` and `wait`."""

    @abstractmethod
    def perform(self, address: int, operation: Operation, operands: tuple[int, ...]) -> int: ...

    @abstractmethod
    def wait(self, holds: Callable[..., object], addresses: tuple[int, ...], why: Wait, timeout: int) -> bool: ...

    def wait_until(self, holds: Callable[..., object], *cells: Cell, why: Wait, timeout: int = NEVER) -> bool:
        return self.wait(holds, tuple(cast(StepCell, cell).address for cell in cells), why, timeout)

    def pause(self, why: Wait, deadline: int = NEVER) -> bool:
        raise NotImplementedError("allocation waits with wait_until")

    def ring_self(self) -> None:
        raise NotImplementedError("allocation waits with wait_until")


class SteppedMemory(Memory):
    def __init__(self, memory: Memory, stepper: Stepper) -> None:
        super().__init__(memory.mapping)
        self._memory = memory
        self._stepper = stepper

    def cell(self, address: int) -> Cell:
        return StepCell(self._stepper.perform, address)

    def counters(self, address: int, length: int) -> Counters:
        return self._memory.counters(address, length)


class _Follower(Stepper):
    """Takes each step when the launch's schedule says so, and freely once that has none left for it."""

    def __init__(self, context: Context) -> None:
        self.id = context.actor.id
        self._actor, self._memory, self._turn = context.actor, context.system.memory, context.launch.turn
        self._schedule = context.launch.schedule[: context.launch.schedule_length]
        self._turns = (at for at, entry in enumerate(self._schedule) if entry % EXPIRES == self.id - FIRST_THREAD)

    def _await_turn(self) -> int:
        turn = next(self._turns, len(self._schedule))
        self._actor.wait_until(lambda taken: taken >= turn, self._turn, why=Wait.SCHEDULE)
        return turn

    def perform(self, address: int, operation: Operation, operands: tuple[int, ...]) -> int:
        self._await_turn()
        old = apply(self._memory.cell(address), operation, operands)
        self._turn.fetch_add(1)
        return old

    def wait(self, holds: Callable[..., object], addresses: tuple[int, ...], why: Wait, timeout: int) -> bool:
        if why not in (Wait.ALLOCATION, Wait.RING_INIT, Wait.RING_DATA):  # an injected stall or delay
            return self._actor.wait_until(holds, why=why, timeout=timeout)
        turn = self._await_turn()
        expires = turn < len(self._schedule) and self._schedule[turn] >= EXPIRES
        held = not expires and self._actor.wait_until(
            holds, *map(self._memory.cell, addresses), why=why, timeout=timeout
        )
        self._turn.fetch_add(1)
        return held

    def now(self) -> int:
        return self._actor.now()

    def wall_clock(self) -> int:
        return self._actor.wall_clock()

    def raise_signal(self, number: int) -> None:
        self._actor.raise_signal(number)


def following_schedule(context: Context) -> Context:
    """Return a context in which the thread takes its steps in the order of the launch's schedule."""
    follower = _Follower(context)
    return context.seen_through(
        System(SteppedMemory(context.system.memory, follower), context.system.configuration), follower
    )
