"""Whether a graph orders one leaf before another."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

_EFFORT_PER_EDGE, _LEAST_EFFORT = 50, 2_000_000


class TooMuchWorkError(Exception):
    pass


class Reach:
    """Searches backwards, and keeps what it learns about the last few leaves on either side."""

    def __init__(
        self, edges: np.ndarray, leaves: int, phases: tuple[int, ...], more: Iterable[tuple[int, int]]
    ) -> None:
        edges = np.concatenate([edges, np.array(list(more), np.int64).reshape(-1, 2)])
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

    def orders(self, earlier: int, later: int) -> bool:
        if bisect_right(self._phases, earlier) != bisect_right(self._phases, later):
            return True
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
        if self._effort < 0:
            raise TooMuchWorkError
        return found
