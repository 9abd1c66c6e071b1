"""What a search finds: the states in which nothing can move, and a path to each."""

from dataclasses import dataclass
from typing import Generic

from devemu.modelcheck.model import Model, Packed, State, canonical
from devemu.modelcheck.program import P


@dataclass(frozen=True)
class Transition(Generic[P]):
    """One move on a path."""

    thread: int
    result: int
    """That of the thread's step, or its place if the move starts it."""
    before: State[P]
    after: State[P]


class Ending(Generic[P]):
    """A state in which every thread is done, or blocked for ever."""

    def __init__(self, model: Model[P], trail: list[Packed]) -> None:
        """`trail` has the states from the start to this one. Under symmetry, threads change numbers between them."""
        self._model = model
        self._trail = trail
        self.start = model.unpack(trail[0])
        self.state = model.unpack(trail[-1])

    def path(self) -> list[Transition[P]]:
        """Return the moves from `start`, on which each thread keeps its number. `state` may number them otherwise."""
        transitions = []
        packed, before = self._trail[0], self.start
        for wanted in self._trail[1:]:
            thread, packed, result = self._move_to(packed, wanted)
            after = self._model.unpack(packed)
            transitions.append(Transition(thread, result, before, after))
            before = after
        return transitions

    def _move_to(self, state: Packed, wanted: Packed) -> tuple[int, Packed, int]:
        """Find a move that leads to exactly that state, or else to one with its threads in another order."""
        moves = list(self._model.successors(state))
        moves += [(thread, reached, 0) for thread, reached in self._model.expiries(state)]
        for thread, reached, result in moves:
            if reached == wanted:
                return thread, reached, result
        return next(move for move in moves if canonical(move[1]) == canonical(wanted))


@dataclass(frozen=True)
class SearchResult(Generic[P]):
    endings: list[Ending[P]]
    visited: int
    """How many states the last pass stored."""
    is_complete: bool
    """Whether these are all the endings that there are."""
