"""Putting a graph's leaves in an order that can be cut into device tasks, or naming its cycle."""

import heapq
from bisect import bisect_right
from collections import defaultdict
from functools import partial

import numpy as np

from devemu.aicore.kernels import Kernel
from devemu.findings import InputError
from devemu.host.graph.data import GraphData

_IN_BEGUN_GROUP, _PLAIN, _LAST = range(3)
"""Among the leaves that are ready, the lowest of these is taken first."""


def edges_of(graph: GraphData) -> tuple[np.ndarray, np.ndarray]:
    """Each member of a mix group also waits for what its fellows wait for outside the group.

    Otherwise a group could hold the very cores that its missing predecessor needs.
    """
    sources, targets = graph.sources, graph.targets
    if graph.groups:
        group_of = {member: group for group in graph.groups for member in group}
        added = [
            (source, fellow)
            for source, target in zip(sources, targets, strict=True)
            if target in group_of and source not in group_of[target]
            for fellow in group_of[target]
            if fellow != target
        ]
        sources, targets = sources + [edge[0] for edge in added], targets + [edge[1] for edge in added]
    return np.array(sources, np.int64), np.array(targets, np.int64)


def entangled_leaves(graph: GraphData, sources: np.ndarray, targets: np.ndarray) -> set[int]:
    """Return those that can wait for another leaf without an edge, with all that follows them.

    Device tasks run one at a time, and any leaf may be the one that sets a signal or joins a barrier. So these come
    after all others, and together.
    """
    pending = graph.real_waits()
    may_wait = {key: _is_kernel(function) for key, function in _functions(graph).items()}
    if any(may_wait.values()):
        pending += [leaf for leaf, call in enumerate(graph.calls) if call and may_wait[id(call[0])]]
    if not pending:
        return set()
    successors = _successors(sources, targets)
    for group in graph.groups:
        for member in group:
            successors[member] += group
    found = set(pending)
    while pending:
        fresh = set(successors.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def _functions(graph: GraphData) -> dict[int, object]:
    return {id(call[0]): call[0] for call in graph.calls if call}


def _is_kernel(function: object) -> bool:
    return _is_kernel(function.func) if isinstance(function, partial) else isinstance(function, Kernel)


def _successors(sources: np.ndarray, targets: np.ndarray) -> defaultdict[int, list[int]]:
    successors = defaultdict(list)
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        successors[source].append(target)
    return successors


def topological_order(graph: GraphData, sources: np.ndarray, targets: np.ndarray, last: set[int]) -> np.ndarray:
    """Keep near the order of adding, with the members of a group side by side, and `last` after the others."""
    if not graph.groups and not last and (sources < targets).all():
        return np.arange(len(graph))
    leader = {member: min(group) for group in graph.groups for member in group}

    def rank(leaf: int) -> tuple[int, int, int]:
        urgency = _LAST if leaf in last else _PLAIN
        return bisect_right(graph.phases, leaf), _IN_BEGUN_GROUP if leader.get(leaf) in begun else urgency, leaf

    successors = _successors(sources, targets)
    waiting = np.bincount(targets, minlength=len(graph)).tolist()
    members = {min(group): group for group in graph.groups}
    begun: set[int] = set()
    ready = [rank(leaf) for leaf, count in enumerate(waiting) if not count]
    heapq.heapify(ready)
    order: dict[int, None] = {}
    while ready:
        *_, leaf = heapq.heappop(ready)
        if leaf in order:
            continue
        order[leaf] = None
        if leaf in leader and leader[leaf] not in begun:
            begun.add(leader[leaf])
            for fellow in members[leader[leaf]]:
                if not waiting[fellow]:
                    heapq.heappush(ready, rank(fellow))
        for successor in successors.get(leaf, ()):
            waiting[successor] -= 1
            if not waiting[successor]:
                heapq.heappush(ready, rank(successor))
    if len(order) < len(graph):
        raise InputError(_describe_cycle(graph, successors, order))
    return np.fromiter(order, np.int64)


def _describe_cycle(graph: GraphData, successors: dict[int, list[int]], ordered: dict[int, None]) -> str:
    blocker = {target: source for source in successors if source not in ordered for target in successors[source]}
    leaf = min(blocker)
    path: dict[int, None] = {}
    while leaf not in path:
        path[leaf] = None
        leaf = blocker[leaf]
    walked = list(path)
    cycle = [leaf, *reversed(walked[walked.index(leaf) :])]
    names = [graph.describe(each) for each in (cycle if len(cycle) <= 9 else cycle[:6] + cycle[-2:])]
    if len(cycle) > 9:
        names.insert(6, f"... {len(cycle) - 8} more")
    message = f"the graph has a cycle: {' -> '.join(names)}"
    if graph.grouped.isdisjoint(cycle):
        return message
    return f"{message} (a mix group waits as a whole for its members' predecessors)"
