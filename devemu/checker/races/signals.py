"""The order that signals add to a graph's edges.

A wait follows what comes before every set that can end it. Which sets those are depends on the order, so this starts
from the order of this run, and takes back what another set contradicts until nothing does. What is left holds in every
run: the first wait to break it would have been ended by a set for which it holds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from devemu.checker.races.reach import END, Reach, SignalEdge, TooMuchWorkError

_MOST_PASSES = 64


class SignalSet(NamedTuple):
    who: int
    time: int
    address: int
    value: int
    replaced: int


class SignalLog(NamedTuple):
    sets: Sequence[SignalSet]
    """In the order of time."""
    ended: dict[int, int]
    """The time at which each wait has ended, by its position."""


class _Point(NamedTuple):
    """A leaf's end, or one of its sets."""

    who: int
    time: int


class _Signal:
    def __init__(self, sets: list[SignalSet]) -> None:
        self.points = [_Point(each.who, each.time) for each in sets]
        self.initial = sets[0].replaced
        """What the host or an earlier round has left in it."""
        self.times, self.values = np.array([(each.time, each.value) for each in sets], np.int64).T


class _Wait(NamedTuple):
    position: int
    signal: _Signal
    wanted: int
    sets_before: int
    """How many the signal had had when it ended."""

    def ended_by(self) -> list[_Point]:
        """Return the set that has last raised the signal to the wanted value, unless no leaf has."""
        is_high = self.signal.values[: self.sets_before] >= self.wanted
        rises = np.flatnonzero(np.diff(is_high, prepend=False) & is_high)
        return [self.signal.points[at] for at in rises[-1:]]


class SignalOrder(NamedTuple):
    reach: Reach
    preset: list[int]
    """The waits that follow no leaf, though one sets their signal, because it had their value beforehand."""
    is_settled: bool
    """Otherwise it was too much work, and a wait may follow more than it does in every run."""


def with_signals(
    new_reach: Callable[[list[SignalEdge]], Reach], awaited: Iterable[tuple[int, int, int]], log: SignalLog
) -> SignalOrder:
    """Each of `awaited` has a wait's position, its signal's address and the value that it wants."""
    by_address, by_leaf = defaultdict(list), defaultdict(list)
    for each in log.sets:
        by_address[each.address].append(each)
        by_leaf[each.who].append(_Point(each.who, each.time))
    set_before = {later: earlier for points in by_leaf.values() for earlier, later in pairwise(points)}
    set_before |= {_Point(who, END): points[-1] for who, points in by_leaf.items()}
    signals = {address: _Signal(sets) for address, sets in by_address.items()}
    waits = [
        _Wait(position, signal, wanted, int(signal.times.searchsorted(log.ended[position], "right")))
        for position, address, wanted in awaited
        if position in log.ended and (signal := signals.get(address))
    ]
    follows = {wait.position: wait.ended_by() for wait in waits}

    def reach() -> Reach:
        return new_reach([SignalEdge(who, wait, time) for wait, points in follows.items() for who, time in points])

    if not waits:
        return SignalOrder(reach(), [], is_settled=True)
    with suppress(TooMuchWorkError):
        for _ in range(_MOST_PASSES):
            review = _Review(reach(), follows, set_before)
            left = {wait.position: review.left_of(wait) for wait in waits}
            if left == follows:
                return SignalOrder(reach(), review.preset, is_settled=True)
            follows = left
    return SignalOrder(reach(), [], is_settled=False)


class _Review:
    """One pass, which checks what each wait is taken to follow."""

    def __init__(self, reach: Reach, follows: dict[int, list[_Point]], set_before: dict[_Point, _Point]) -> None:
        self._reach, self._follows, self._set_before = reach, follows, set_before
        self._chains: dict[_Signal, np.ndarray] = {}
        self.preset: list[int] = []

    def left_of(self, wait: _Wait) -> list[_Point]:
        """Return the nearest points, at or before those that it follows, that every set which can end it follows."""
        lowered = next(self._lowerings(wait, 0, wait.sets_before), None)
        if lowered is None and wait.signal.initial >= wait.wanted:
            self.preset.append(wait.position)
            return []
        found, pending = [], list(self._follows[wait.position])
        endings, seen = self._endings(wait, lowered) if pending else [], set(pending)
        while pending:
            point = pending.pop()
            if all(self._precedes(point, ending) for ending in endings):
                found.append(point)
            else:
                pending += (earlier := set(self._just_before(point)) - seen)
                seen |= earlier
        return sorted(found)

    def _precedes(self, point: _Point, later: _Point) -> bool:
        self._reach.spend(1)
        if point.who == later.who:
            return point.time <= later.time
        return self._reach.orders(point.who, later.who, point.time)

    def _just_before(self, point: _Point) -> Iterator[_Point]:
        if point in self._set_before:
            yield self._set_before[point]
        else:
            yield from (_Point(each, END) for each in self._reach.predecessors(point.who))
            yield from self._follows.get(point.who, ())

    def _lowerings(self, wait: _Wait, first: int, end: int) -> Iterator[int]:
        """Yield those of these sets that lower the signal before the wait can begin, the last first."""
        signal = wait.signal
        is_high = signal.values[:end] >= wait.wanted
        has_been_high = np.logical_or.accumulate(is_high) | (signal.initial >= wait.wanted)
        beginning = [_Point(each, END) for each in self._reach.predecessors(wait.position)]
        for at in np.flatnonzero((has_been_high & ~is_high)[first:])[::-1] + first if beginning else ():
            if any(self._precedes(signal.points[at], each) for each in beginning):
                yield int(at)

    def _endings(self, wait: _Wait, lowered: int | None) -> list[_Point]:
        """Return the sets that can end a wait. Of a chain, in which each follows the last, the first stands for all."""
        signal, points = wait.signal, wait.signal.points
        if signal not in self._chains:
            self._chains[signal] = np.cumsum([0, *(not self._precedes(*pair) for pair in pairwise(points))])
        chains, can_end = self._chains[signal], signal.values >= wait.wanted
        if lowered is not None:
            can_end[:lowered] &= chains[:lowered] != chains[lowered]
            for at in np.flatnonzero(can_end[:lowered]).tolist():
                lowerings = chain([lowered], self._lowerings(wait, at, lowered))
                can_end[at] = not any(self._precedes(points[at], points[each]) for each in lowerings)
        places = np.flatnonzero(can_end)
        return [points[at] for at in places[np.diff(chains[places], prepend=-1) > 0]]
