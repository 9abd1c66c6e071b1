"""What one core knows to be complete on the others."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

_PIPE_BITS = 4
_KEY_BITS = 32

Knowledge = dict[int, int]
"""For each `pipe_key`, how many of that pipe's operations are complete. Never changed in place.

To have seen a write says nothing of earlier ones on its pipe, which may still be under way. Such a write is known by
itself, under its `write_key`.
"""


class Epoch(NamedTuple):
    """In place of a channel: what the waiting core itself knew in that epoch."""

    number: int


def pipe_key(who: int, pipe: int) -> int:
    return who << _PIPE_BITS | pipe


def write_key(who: int, pipe: int, address: int) -> int:
    return address << _KEY_BITS | pipe_key(who, pipe)


def joined(known: Knowledge, news: Knowledge) -> Knowledge:
    if not known:  # all that pass a first barrier then share one
        return news
    return known | {key: number for key, number in news.items() if number > known.get(key, 0)}


class Epochs(list[Knowledge]):
    """What one core knew after each of its waits. Where single pipes wait, one need not build on the one before."""

    def __init__(self) -> None:
        super().__init__([{}])
        self.together: Knowledge = self[0]
        """What its pipes know between them."""

    def add(self, base: Knowledge, news: Iterable[Knowledge]) -> None:
        self.append(reduce(joined, news, base))
        self.together = self[-1] if base is self.together else joined(self.together, self[-1])

    def at(self, number: int) -> Knowledge:
        """A full ledger has lost the last ones."""
        return self[min(number, len(self) - 1)]


def released(known: Knowledge, who: int, clock: Sequence[int]) -> Knowledge:
    """Add what a core's clock says of its own pipes."""
    known = known.copy()
    for key, number in enumerate(clock, pipe_key(who, 0)):
        if number and number > known.get(key, 0):
            known[key] = number
    return known


def knows(known: Knowledge, who: int, pipe: int, number: int, address: int) -> bool:
    """Tell whether the operation of that number, at that address, is complete."""
    return number <= known.get(pipe_key(who, pipe), 0) or number <= known.get(write_key(who, pipe, address), 0)


def amount_of(known: Knowledge) -> int:
    """Return a number that grows with what is known. A pipe's progress outweighs the single writes that it covers."""
    return sum(number if key >> _KEY_BITS else number << _KEY_BITS for key, number in known.items())


def has_heard_from(known: Knowledge, who: int) -> bool:
    return any(key % (1 << _KEY_BITS) >> _PIPE_BITS == who for key in known)
