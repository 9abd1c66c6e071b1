"""One launch as a transition system: its states, and the moves that lead out of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from devemu.engines.explorer.automaton import Automaton, Node
from devemu.engines.explorer.harness import FREED_CPUS, Step
from devemu.limits import raise_if_limit
from devemu.machine.interface import NEVER
from devemu.machine.steps import MODIFY
from devemu.runtime.stepping import LATENESS, is_on_time

_LONGEST_SPIN = 32

State = tuple[int, ...]
"""A memory, then the number of each thread's Seat. A memory has a field for each cell, which numbers its value."""
_FIELD = 20
Values = tuple[tuple[int, int], ...]
"""Addresses and contents of cells."""


@dataclass(frozen=True)
class Conditions:
    """What the device's OS may do besides interleaving punctual threads on distinct CPUs."""

    late: bool = False
    reuse: bool = False
    occupied: int = 0


class Seat(NamedTuple):
    node: Node | None
    """None until the thread has started."""
    cpu: int | None
    waited: int = 0


class Move(NamedTuple):
    change: int
    """What to add to the memory."""
    seat: int
    result: int


class Model:
    def __init__(self, automaton: Automaton, conditions: Conditions, hands_cpus_on: bool, forgets_cpus: bool) -> None:
        """With `forgets_cpus`, a thread that will not ask for its CPU again keeps only where that lies."""
        self.automaton = automaton
        self._conditions = conditions
        self._hands_cpus_on = hands_cpus_on
        self._forgets_cpus = forgets_cpus
        self.seats: list[Seat] = []
        self._seat_numbers: dict[Seat, int] = {}
        self._values: dict[int, list[int]] = {}
        self.reads: list[int] = []
        """For each seat, the fields of memory that its moves depend on."""
        self.moves: list[dict[int, tuple[Move, ...]]] = []
        """For each seat, by those fields."""
        self._cpu_revision = automaton.cpu_revision

    def refresh(self) -> None:
        """Drop the moves that made a thread forget a CPU which it turns out to need."""
        if self._cpu_revision != self.automaton.cpu_revision:
            self._cpu_revision = self.automaton.cpu_revision
            for known in self.moves:
                known.clear()

    def initial(self, carried: Values, cpus: tuple[int | None, ...]) -> State:
        start = None if self._hands_cpus_on else self.automaton.start
        memory = sum(self._change(0, address, value) for address, value in carried)
        return memory, *(self._seat(Seat(start, cpu)) for cpu in cpus)

    def read(self, memory: int, address: int) -> int:
        return self._values_of(address)[memory >> self._shift(address) & (1 << _FIELD) - 1]

    def moves_of(self, memory: int, seat: int) -> tuple[Move, ...]:
        known, key = self.moves[seat], memory & self.reads[seat]
        if key not in known:
            known[key] = tuple(self._moves(memory, self.seats[seat]))
        return known[key]

    def spins(self, memory: int, seat: int) -> bool:
        """Whether the thread, left alone, only comes back to where it is."""
        here = seat
        for _ in range(_LONGEST_SPIN):
            moves = self.moves_of(memory, here)
            if len(moves) != 1 or moves[0].change:
                return False
            if (here := moves[0].seat) == seat:
                return True
        return False

    def may_be_late(self, step: Step) -> bool:
        return self._conditions.late and step.holds is is_on_time

    def only_expires(self, memory: int, seat: int) -> bool:
        node = self.seats[seat].node
        return bool(node and node.step.kind == "wait" and not self.moves_of(memory, seat)[0].result)

    def is_blocked(self, memory: int, seat: int) -> bool:
        return not self.moves_of(memory, seat) or self.spins(memory, seat)

    def expiries(self, state: State) -> Iterator[tuple[int, State]]:
        """With every thread blocked, time passes until the first wait runs out. Yields who, and what follows."""
        seats = [self.seats[seat] for seat in state[1:]]
        left = [
            each.node.step.timeout - each.waited if each.node and each.node.step.timeout < NEVER else NEVER
            for each in seats
        ]
        soonest = min(left)
        for thread, (seat, remaining) in enumerate(zip(seats, left, strict=True)):
            if remaining == soonest < NEVER:
                aged = [
                    self._seat(each._replace(waited=each.waited + soonest * (time < NEVER)))
                    for each, time in zip(seats, left, strict=True)
                ]
                move = self._advance(state[0], 0, seat, 0)
                yield thread, (state[0] + move.change, *aged[:thread], move.seat, *aged[thread + 1 :])

    def _moves(self, memory: int, seat: Seat) -> Iterator[Move]:
        if seat.node is None:
            yield from self._starts(memory, seat)
            return
        step = seat.node.step
        old = [self.read(memory, address) for address in step.addresses]
        if step.kind == "cpu":
            assert seat.cpu is not None
            yield self._advance(memory, 0, seat, seat.cpu)
        elif step.holds:
            if holds := _accepts(step.holds, old):
                yield self._advance(memory, 0, seat, 1)
            if self.may_be_late(step) or (not holds and self._conditions.late and step.timeout < LATENESS):
                yield self._advance(memory, 0, seat, 0)
        elif step.kind != "done":
            new = MODIFY["fetch_or" if step.kind == "join" else step.kind](old[0], *step.operands)
            change = 0 if new is None else self._change(memory, step.addresses[0], new)
            yield self._advance(memory, change, seat, 0 if step.kind in ("store", "join") else old[0])

    def _starts(self, memory: int, seat: Seat) -> Iterator[Move]:
        freed, start = self.read(memory, FREED_CPUS), self.automaton.start
        if seat.cpu is not None:
            yield Move(0, self._seat(Seat(start, seat.cpu)), seat.cpu)
        if seat.cpu is None or self._conditions.reuse:
            for cpu in range(freed.bit_length()):
                if freed >> cpu & 1:
                    yield Move(self._change(memory, FREED_CPUS, freed ^ 1 << cpu), self._seat(Seat(start, cpu)), cpu)

    def _advance(self, memory: int, change: int, seat: Seat, result: int) -> Move:
        assert seat.node
        assert seat.cpu is not None
        node, cpu = self.automaton.follow(seat.node, result), seat.cpu
        if node.step.kind == "done" and self._hands_cpus_on:
            change += self._change(memory, FREED_CPUS, self.read(memory, FREED_CPUS) | 1 << cpu)
        if self._forgets_cpus and (node.step.kind == "done" if self._hands_cpus_on else not node.may_ask_for_cpu):
            aicpu = self.automaton.harness.profile.aicpu
            place = aicpu.die_of if self.automaton.harness.profile.has_dies_and_mix_groups else aicpu.cluster_of
            cpu = next(each for each in (*aicpu.cpus, cpu) if place(each) == place(cpu))
        return Move(change, self._seat(Seat(node, cpu)), result)

    def _shift(self, address: int) -> int:
        return self.automaton.slot(address) * _FIELD

    def _values_of(self, address: int) -> list[int]:
        if address not in self._values:
            self._values[address] = [self.automaton.harness.initial(address)]
        return self._values[address]

    def _change(self, memory: int, address: int, value: int) -> int:
        values = self._values_of(address)
        if value not in values:
            values.append(value)
        return values.index(value) - values.index(self.read(memory, address)) << self._shift(address)

    def _seat(self, seat: Seat) -> int:
        if seat not in self._seat_numbers:
            self._seat_numbers[seat] = len(self.seats)
            self.seats.append(seat)
            addresses = {*(seat.node.step.addresses if seat.node else ()), FREED_CPUS}
            self.reads.append(sum((1 << _FIELD) - 1 << self._shift(address) for address in addresses))
            self.moves.append({})
        return self._seat_numbers[seat]


class PredicateError(Exception):
    pass


def _accepts(holds: Callable[..., object], values: list[int]) -> bool:
    try:
        return bool(holds(*values))
    except Exception as error:
        raise_if_limit(error)
        raise PredicateError(f"a wait's condition raised {type(error).__name__}: {error}") from None


def after(state: State, at: int, move: Move) -> State:
    return state[0] + move.change, *state[1:at], move.seat, *state[at + 1 :]
