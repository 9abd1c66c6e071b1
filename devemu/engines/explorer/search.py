"""Searching one launch for the states in which it can end."""

import random
from collections import deque
from dataclasses import dataclass, field

from devemu.engines.explorer.model import Model, State, after
from devemu.engines.simulation.strategies import Pct

Trail = list[State]
"""The states from the start to an end. Under symmetry, threads can change places between them."""

_LONGEST_WALK = 5000
_IMPATIENCE = 0.2


@dataclass
class Ends:
    states: dict[State, Trail] = field(default_factory=dict)
    """Each with a shortest way to it."""
    visited: int = 0
    complete: bool = True


class Search:
    """Breadth first, with two reductions.

    A step that no other thread's known future conflicts with is taken alone. That is sound only once no
    future grows any more, so the search is repeated until none has. And with `symmetric`, states that differ
    only in which thread is which are one.
    """

    def __init__(self, model: Model, start: State, symmetric: bool, reduces: bool = True) -> None:
        self._model = model
        self._start = start
        self._symmetric = symmetric
        self._reduces = reduces
        self._independent: dict[State, list[int]] = {}
        self._starts_clean = not model.read(start[0], model.automaton.harness.exit_count)

    def run(self, budget: int) -> Ends:
        automaton = self._model.automaton
        while True:
            revision = automaton.revision
            self._model.refresh()
            self._independent.clear()
            parents, ends, complete = self._pass(budget)
            if automaton.revision == revision or not complete:
                return Ends({end: self._trail(parents, end) for end in ends if complete}, len(parents), complete)

    def _pass(self, budget: int) -> tuple[dict[State, State | None], list[State], bool]:
        model, settle = self._model, self._settle
        known, reads = model.moves, model.reads
        parents: dict[State, State | None] = {settle(self._start): None}
        queue, ends = deque(parents), []
        while queue and len(parents) <= budget:
            state = queue.popleft()
            memory, successors, progresses = state[0], [], False
            for at in range(1, len(state)):
                seat = state[at]
                if not (self._symmetric and at > 1 and seat == state[at - 1]):
                    for change, following, _ in known[seat].get(memory & reads[seat]) or model.moves_of(memory, seat):
                        successors.append((memory + change, *state[1:at], following, *state[at + 1 :]))
                        progresses = progresses or change != 0
            if not progresses and all(model.is_blocked(memory, seat) for seat in state[1:]):
                expiries = [successor for _, successor in model.expiries(state)]
                successors += expiries
                if not expiries:
                    ends.append(state)
            for successor in map(settle, successors):
                if successor not in parents:
                    parents[successor] = state
                    queue.append(successor)
        return parents, ends, not queue

    def _settle(self, state: State, passed: Trail | None = None) -> State:
        """Take the steps that can be taken alone, and put the result in its canonical form."""
        model, independent = self._model, self._independent
        for _ in range(_LONGEST_WALK if self._reduces else 0):
            seats, memory = state[1:], state[0]
            candidates = independent.get(seats)
            if candidates is None:
                candidates = independent[seats] = [at for at in range(1, len(state)) if self._is_independent(state, at)]
            for at in candidates:
                moves = model.moves_of(memory, state[at])
                if moves and (moves[0][0] or not model.spins(memory, state[at])):
                    if passed is not None:
                        passed.append(state)
                    state = after(state, at, moves[0])
                    break
            else:
                break
        return (state[0], *sorted(state[1:])) if self._symmetric else state

    def _trail(self, parents: dict[State, State | None], end: State) -> Trail:
        stops = [end]
        while parent := parents[stops[-1]]:
            stops.append(parent)
        model, options = self._model, [self._start]
        trail: Trail = []
        for stop in reversed(stops):
            self._settle(next(option for option in options if self._settle(option) == stop), trail)
            trail.append(stop)
            options = [
                after(stop, at, move) for at in range(1, len(stop)) for move in model.moves_of(stop[0], stop[at])
            ]
            if all(model.is_blocked(stop[0], seat) for seat in stop[1:]):
                options += [successor for _, successor in model.expiries(stop)]
        return trail

    def sample(self, walks: int, seed: int) -> Ends:
        """PCT-style random schedules, for when the budget has run out."""
        model, ends = self._model, Ends(complete=False)
        chance = random.Random(seed)
        for walk in range(walks):
            strategy, trail = Pct(seed * walks + walk, steps=20 * len(self._start)), [self._start]
            while len(trail) < _LONGEST_WALK:
                state = trail[-1]
                movers = [at for at in range(1, len(state)) if not model.is_blocked(state[0], state[at])]
                # A wait that ran out at the first chance would hide whatever needs some threads to arrive.
                if chance.random() > _IMPATIENCE:
                    movers = [at for at in movers if not model.only_expires(state[0], state[at])] or movers
                if movers:
                    at = strategy.pick(movers)
                    strategy.preempts(at)
                    moves = model.moves_of(state[0], state[at])
                    trail.append(after(state, at, moves[(walk + len(trail)) % len(moves)]))
                elif expiries := dict(model.expiries(state)):
                    trail.append(expiries[strategy.pick(list(expiries))])
                else:
                    ends.states.setdefault(state, trail)
                    break
        return ends

    def _is_independent(self, state: State, at: int) -> bool:
        model = self._model
        seats = model.seats
        node = seats[state[at]].node
        if node is None or model.may_be_late(node.step):
            return False
        step = node.step
        if step.kind not in ("cpu", "join", "barrier"):  # these three can only enable other steps
            # Nobody can be the last thread out before this one has counted its own exit.
            part = 2 if not step.exits and self._starts_clean and model.automaton.counts_exit_once else 1
            touches, writes = node.touches[0], node.writes[0]
            for other in range(1, len(state)):
                if other != at:
                    future = seats[state[other]].node or model.automaton.start
                    if touches & future.writes[part] or writes & future.touches[part]:
                        return False
        return True
