"""Whether a graph orders one leaf before another."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_EFFORT_PER_EDGE, _LEAST_EFFORT = 50, 2_000_000
_EDGES_PER_EFFORT = 100
"""NumPy goes through so many while the search takes one step."""
END = 1 << 63
"""A time that is later than every step."""


class TooMuchWorkError(Exception):
    pass


class SignalEdge(NamedTuple):
    setter: int
    wait: int
    time: int
    """What the setter does after this is not ordered before the wait."""


class Reach:
    """Searches backwards, and keeps what it learns about the last few leaves on either side."""

    def __init__(self, edges: np.ndarray, leaves: int, phases: tuple[int, ...], signals: Sequence[SignalEdge]) -> None:
        self._plain_edges = edges
        self._signals: dict[int, list[SignalEdge]] = defaultdict(list)
        for each in signals:
            self._signals[each.setter].append(each)
        self._successors: dict[int, list[int]] = {}
        """Those of the setters that have been asked about, by plain edges."""
        edges = np.concatenate([edges, np.array([each[:2] for each in signals], np.int64).reshape(-1, 2)])
        edges = edges[edges[:, 1].argsort(kind="stable")]
        self._starts: list[int] = edges[:, 1].searchsorted(np.arange(leaves + 1)).tolist()
        self._sources: list[int] = edges[:, 0].tolist()
        self._phases = phases
        self.is_sorted = bool((edges[:, 0] < edges[:, 1]).all())
        """Whether every edge leads to a later position."""
        self._effort = _LEAST_EFFORT + _EFFORT_PER_EDGE * len(edges)
        self._searches: dict[int, tuple[set[int], list[int]]] = {}
        """For a leaf: the ancestors that have been found, and those whose own are still to be looked at."""
        self._descendants: dict[int, set[int]] = defaultdict(set)

    def orders(self, earlier: int, later: int, time: int = END) -> bool:
        """Tell whether what the earlier leaf has done by that time comes before the later one."""
        if self._are_in_two_phases(earlier, later):
            return True
        signals = self._signals.get(earlier)
        if not signals or all(time <= each.time for each in signals):
            return self._leads(earlier, later)
        if earlier not in self._successors:
            self._successors[earlier] = self._neighbours(earlier, side=0)
        following = *self._successors[earlier], *(each.wait for each in signals if time <= each.time)
        return any(each == later or self._leads(each, later) for each in following)

    def before_all(self, leaf: int, others: Sequence[int]) -> list[int]:
        """Return the nearest of a leaf's ancestors that also end before each of the others starts."""
        found, pending, seen = list[int](), [leaf], set[int]()
        while pending:
            for each in set(self._neighbours(pending.pop(), side=1)) - seen:
                seen.add(each)
                (found if all(self.orders(each, other) for other in others) else pending).append(each)
        return found

    def _neighbours(self, leaf: int, side: int) -> list[int]:
        """Return the other ends of the plain edges that start (0) or end (1) at a leaf."""
        self._spend(1 + len(self._plain_edges) // _EDGES_PER_EFFORT)
        others: list[int] = self._plain_edges[self._plain_edges[:, side] == leaf, 1 - side].tolist()
        return others

    def _spend(self, effort: int) -> None:
        self._effort -= effort
        if self._effort < 0:
            raise TooMuchWorkError

    def _are_in_two_phases(self, one: int, other: int) -> bool:
        return bisect_right(self._phases, one) != bisect_right(self._phases, other)

    def _leads(self, earlier: int, later: int) -> bool:
        if later not in self._searches:
            if len(self._searches) > 256:
                del self._searches[next(iter(self._searches))]
            self._searches[later] = set(), [later]
        (ancestors, pending), descendants = self._searches[later], self._descendants[earlier]
        too_early, found = [], earlier in ancestors or later in descendants
        while pending and not found:
            leaf = pending.pop()
            if leaf < earlier and self.is_sorted:
                too_early.append(leaf)
                self._effort -= 1
                continue
            before = self._sources[self._starts[leaf] : self._starts[leaf + 1]]
            self._effort -= len(before) + 1
            pending += sorted(set(before) - ancestors, reverse=True)
            ancestors.update(before)
            found = earlier in ancestors or not descendants.isdisjoint(before)
        pending[:0] = too_early
        if found:
            descendants.add(later)
        self._spend(0)
        return found
