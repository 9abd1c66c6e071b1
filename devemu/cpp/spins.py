"""Recognising a spin loop as a wait.

A thread is run ahead, on a copy of its state, with memory and the clock held as it last saw them. If it then
only reads, it is waiting. Running it ahead at later times finds when it gives up.
"""

from dataclasses import dataclass
from functools import lru_cache

from devemu.cpp.runner import Field, Known, Op, Runner, Stop
from devemu.machine.interface import NEVER

_STEP_NANOSECONDS = 10
"""What a step of a loop that counts its tries is taken to last."""
_MOST_COUNTED = 1 << 24
_BETWEEN_CLOCK_READS = 1 << 17
"""A loop that counts may look at the clock only now and then."""
_LONGEST_CYCLE = 16
_LATEST = 1 << 47  # nanoseconds: about 39 hours


@dataclass(frozen=True)
class Spin:
    """What a waiting thread does next."""

    stop: Stop
    """Where it is, and goes on from when memory changes."""
    after_timeout: Stop
    timeout: int
    fields: tuple[Field, ...]
    values: tuple[int, ...] | None
    """Any change from these wakes it. None for a plain loop on one field, which sleeps through what it ignores."""
    runner: Runner
    clock: int

    def is_woken_by(self, *words: int) -> bool:
        values = tuple(map(Field.value_in, self.fields, words))
        return values != self.values if self.values is not None else not _stays(self, values[0])


def find_spin(runner: Runner, stop: Stop, known: Known, clock: int) -> Spin | None:
    if stop.op > Op.SLEEP or (stop.op < Op.CLOCK and all(stop.field != field for field, _ in known)):
        return None
    return _find_spin(runner, stop, known, clock)


@lru_cache(1 << 14)
def _find_spin(runner: Runner, stop: Stop, known: Known, clock: int) -> Spin | None:
    short = 32 + 4 * len(known)  # more than reading everything a few times over takes
    ahead = runner.look_ahead(stop, known, clock, short)
    if ahead.steps_taken < short:
        return None
    cycle = _cycle(runner, ahead.stop, known, clock)
    accesses = [each for each in cycle if each.op < Op.CLOCK]
    if cycle:
        stop = min(accesses or cycle, key=lambda each: (each.frames, each.image))
        known = tuple(pair for pair in known if any(each.field == pair[0] for each in accesses))
    else:
        stop = ahead.stop
        ahead = runner.look_ahead(stop, known, clock, _MOST_COUNTED)
    fields, values = tuple(field for field, _ in known), tuple(value for _, value in known)
    timeout = NEVER
    if ahead.read_clock:
        timeout = _timeout(runner, stop, known, clock, short if cycle else _BETWEEN_CLOCK_READS)
    if not cycle and ahead.steps_taken < _MOST_COUNTED:
        counted = ahead.steps_taken * _STEP_NANOSECONDS + ahead.slept
        if counted < timeout:
            return Spin(stop, ahead.stop, max(counted, 1), fields, values, runner, clock)
    return Spin(stop, stop, timeout, fields, None if len(accesses) == 1 else values, runner, clock)


def _cycle(runner: Runner, start: Stop, known: Known, clock: int) -> list[Stop]:
    """The stops that lead back to exactly this one, if a few do."""
    stops = [start]
    while len(stops) <= _LONGEST_CYCLE:
        reply = runner.look_ahead(stops[-1], known, clock, 1)
        if not reply.steps_taken:
            break
        if reply.stop == start:
            return stops
        stops.append(reply.stop)
    return []


def _spins_at(runner: Runner, stop: Stop, known: Known, clock: int, steps: int) -> bool:
    return runner.look_ahead(stop, known, clock, steps).steps_taken == steps


def _timeout(runner: Runner, stop: Stop, known: Known, clock: int, steps: int) -> int:
    """Doubling comes first, since a narrow counter wraps round at late times."""
    late = 1
    while _spins_at(runner, stop, known, clock + late, steps):
        late *= 2
        if late > _LATEST:
            return NEVER
    early = late // 2
    while late - early > 1:
        middle = (early + late) // 2
        early, late = (middle, late) if _spins_at(runner, stop, known, clock + middle, steps) else (early, middle)
    return late


@lru_cache(1 << 14)
def _stays(spin: Spin, value: int) -> bool:
    """Whether that value leaves the thread in the same loop, with the same deadline."""
    runner, stop, known = spin.runner, spin.stop, ((spin.fields[0], value),)
    cycle = _cycle(runner, stop, known, spin.clock)
    if sum(each.op < Op.CLOCK for each in cycle) != 1:
        return False
    if all(each.op is not Op.CLOCK for each in cycle):
        return spin.timeout == NEVER
    last, steps = spin.clock + min(spin.timeout - 1, _LATEST), 2 * _LONGEST_CYCLE
    return _spins_at(runner, stop, known, last, steps) and _spins_at(runner, stop, known, last + 1, steps) == (
        spin.timeout == NEVER
    )
