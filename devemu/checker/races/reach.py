"""Whether a graph orders one leaf before another."""

from bisect import bisect_right
from collections import Counter, defaultdict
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
        self._signals_to = Counter(each.wait for each in signals)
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
        if phases_on := bisect_right(self._phases, later) - bisect_right(self._phases, earlier):
            return phases_on > 0
        signals = self._signals.get(earlier)
        if not signals or all(time <= each.time for each in signals):
            return self._leads(earlier, later)
        if earlier not in self._successors:
            self.spend(1 + len(self._plain_edges) // _EDGES_PER_EFFORT)
            self._successors[earlier] = self._plain_edges[self._plain_edges[:, 0] == earlier, 1].tolist()
        following = *self._successors[earlier], *(each.wait for each in signals if time <= each.time)
        return any(each == later or self._leads(each, later) for each in following)

    def predecessors(self, leaf: int) -> list[int]:
        """Return those by plain edges."""
        return self._sources[self._starts[leaf] : self._starts[leaf + 1] - self._signals_to[leaf]]

    def spend(self, effort: int) -> None:
        self._effort -= effort
        if self._effort < 0:
            raise TooMuchWorkError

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
        self.spend(0)
        return found
