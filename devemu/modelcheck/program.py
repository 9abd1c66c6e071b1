"""What the search needs to know of the code that it checks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from devemu.modelcheck.operations import Operation

P = TypeVar("P")
"""A program's own account of how far a thread has got. The search only passes it on."""

History = tuple[int, ...]
"""The result of each step that a thread has taken."""


class StepKind(Enum):
    ATOMIC = auto()
    """An operation on one cell. Its result is the old value, or 0 for a store."""
    WAIT = auto()
    """A wait for a condition on some cells. Its result is 1 if that holds, and 0 if the wait ran out."""
    ASK_PLACE = auto()
    """Its result is the thread's place: a number that tells it from the others, such as its CPU."""
    DONE = auto()
    """The thread has ended, and never moves again."""


class Step(NamedTuple):
    """One thing that a thread does, with no other thread in between."""

    kind: StepKind
    addresses: tuple[int, ...] = ()
    """The cells that it reads or writes."""
    operation: Operation | None = None
    operands: tuple[int, ...] = ()
    holds: Callable[..., object] | None = None
    """A wait's condition, which is given the value of each cell."""
    timeout: int | None = None
    """After how long a wait runs out, if it ever does."""
    is_auxiliary: bool = False
    """It is bookkeeping that tells the thread no value and can only enable other steps, so its order is free."""

    @property
    def may_write(self) -> bool:
        return self.kind is StepKind.ATOMIC and self.operation is not Operation.LOAD


@dataclass(frozen=True)
class Position(Generic[P]):
    """Where a thread stands after some history."""

    step: Step
    """What it does next."""
    progress: P
    exits: int
    """How often it has added to the program's exit counter."""
    fingerprint: Hashable
    """Positions with equal fingerprints have equal futures. None keeps this one apart from all others."""


class Program(ABC, Generic[P]):
    """The code that every thread runs. What it does must depend only on the results of its steps."""

    threads: int
    exit_counter: int | None = None
    """A cell that each thread adds 1 to as it leaves, if there is one.

    What only the last thread out does cannot conflict with a thread that has not counted itself, which saves states.
    """
    unordered: frozenset[int] = frozenset()
    """Cells on which nothing that is checked depends, so that the order of their steps is not explored."""

    @abstractmethod
    def position_after(self, history: History) -> Position[P]: ...

    def initial(self, address: int) -> int:
        """Return what a cell holds before any thread has run."""
        return 0
