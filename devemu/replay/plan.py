"""From a dump and its timings to graphs that a device can run."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Literal, cast

from devemu.aicore.core import occupy
from devemu.findings import Finding, InputError
from devemu.host.device import Device
from devemu.host.graph.building import Graph, Leaf, data_of
from devemu.replay.launches import error_suffix
from devemu.replay.tasks import CORES, MOST_LEAVES, Dump, Key, Task, Timings
from devemu.shipping.arguments import ALWAYS_REACHED
from devemu.text import count

_DEFAULT_KIND, _DEFAULT_NANOSECONDS = "aiv", 1000
_LONGEST_IN_ALL = 1 << 60
_CYCLE_SHOWN = 8


@dataclass(frozen=True)
class Plan:
    """A plan is a dump that has been checked, with every gap filled."""

    tasks: list[Task]
    """They are ordered by device task, and otherwise as in the file."""
    durations: list[tuple[int, ...]]
    """Each task has a duration for each of its kinds, in nanoseconds."""
    edges: int
    warnings: list[Finding]

    @property
    def has_groups(self) -> bool:
        return any(task.group >= 0 or _is_mix(task.kinds) for task in self.tasks)


def plan_of(dump: Dump, timings: Timings | None) -> Plan:
    """Check a dump and fill its gaps. Whatever the user should know is added to the dump's notes."""
    tasks = sorted(dump.tasks, key=lambda task: task.key[0])
    try:
        _check_edges(tasks)
    except InputError as error:
        raise InputError(f"{error}{error_suffix(dump)}") from None
    if timings is not None and not any(task.key in timings for task in tasks):
        raise InputError("the timings name none of its tasks; are they from another run?" + error_suffix(dump))
    if unmatched := (timings or {}).keys() - {task.key for task in tasks}:
        dump.notes.append(
            f"left out the timings of {count(len(unmatched), 'task')} that the graph does not have, "
            f"such as {Task(min(unmatched), '')}; are the files from one run?"
        )
    if sum(task.blocks * max(1, len(task.kinds)) for task in tasks) > MOST_LEAVES:
        raise InputError(f"it has more than {MOST_LEAVES:,} leaves")
    durations, untyped, untimed, rounded = [], [], [], []
    for task in tasks:
        measured = (timings or {}).get(task.key, {})
        if not task.kinds:
            task.kinds = tuple(kind for kind in CORES if kind in measured)[:1]
        if not task.kinds:
            task.kinds = (_DEFAULT_KIND,)
            untyped.append(task)
        fallback = next(iter(measured.values()), task.duration)
        if fallback is None and task.kinds[0] in CORES:
            untimed.append(task)
        fallback = _DEFAULT_NANOSECONDS if fallback is None else fallback
        exact = [measured.get(kind, fallback) if kind in CORES else 0 for kind in task.kinds]
        durations.append(tuple(map(round, exact)))
        if any(abs(round(each) - each) > each / 100 for each in exact):
            rounded.append(task)
    if rounded:
        dump.notes.append(
            f"rounding to whole nanoseconds changed the duration of {count(len(rounded), 'task')}, such as "
            f"{rounded[0]}, by over 1%; is the time unit right?"
        )
    if sum(task.blocks * sum(each) for task, each in zip(tasks, durations, strict=True)) > _LONGEST_IN_ALL:
        raise InputError("its tasks take over 36 years in all; is the time unit right?")
    edges = sum(len(task.successors) for task in tasks)
    return Plan(tasks, durations, edges, _default_warnings(untyped, untimed, has_timings=bool(timings)))


def _default_warnings(untyped: list[Task], untimed: list[Task], has_timings: bool) -> list[Finding]:
    clauses = [
        f"{count(len(which), 'task')} without {what}, such as {which[0]}, took {default}"
        for which, what, default in ((untyped, "a core type", "AIV"), (untimed, "a duration", "1 us"))
        if which
    ]
    if not clauses:
        return []
    if not has_timings:
        clauses.append("a file for --timings has both")
    return [Finding("default-used", "; ".join(clauses), "warning")]


def _check_edges(tasks: list[Task]) -> None:
    by_key: dict[Key, Task] = {}
    for task in tasks:
        first = by_key.setdefault(task.key, task)
        if first is not task:
            where = f"; the first is on line {first.line}" if first.line else ""
            raise InputError(f"{task} is there twice{where}")
    for task in tasks:
        task.successors = list(dict.fromkeys(task.successors))
        for successor in task.successors:
            if (task.key[0], successor) not in by_key:
                raise InputError(f"{task} has the successor {successor}, which is no task; is the file cut short?")
    if all(task.key[1] < successor for task in tasks for successor in task.successors):
        return  # edges that all lead to higher ids make no cycle
    try:
        TopologicalSorter({task.key: [(task.key[0], each) for each in task.successors] for task in tasks}).prepare()
    except CycleError as error:
        cycle = [str(by_key[key]) for key in reversed(error.args[1])]
        shown = cycle if len(cycle) <= _CYCLE_SHOWN else [*cycle[: _CYCLE_SHOWN - 2], "...", cycle[-1]]
        raise InputError(f"the graph has a cycle: {' -> '.join(shown)}") from None


def _is_mix(kinds: tuple[str, ...] | list[str]) -> bool:
    return len(kinds) > 1 and Counter(kinds) in ({"aic": 1, "aiv": 1}, {"aic": 1, "aiv": 2})


def graph_of(plan: Plan, device: Device, keeps_groups: bool) -> Graph:
    """Build a graph with a leaf for each block and kind of each task."""
    graph, signal = Graph(), device.signal()
    ends: dict[Key, tuple[list[Leaf], list[Leaf]]] = {}
    groups: dict[object, list[tuple[str, Leaf]]] = defaultdict(list)

    def add(kind: str, duration: int, name: str) -> Leaf:
        if kind in CORES:
            return graph.add(occupy, duration, core=cast(Literal["aic", "aiv"], kind), name=name)
        return graph.add_hub(name=name) if kind == "hub" else graph.add_wait(signal, ALWAYS_REACHED, name=name)

    for number, (task, durations) in enumerate(zip(plan.tasks, plan.durations, strict=True)):
        if number and task.key[0] != plan.tasks[number - 1].key[0]:
            data_of(graph).phases.append(len(graph))
        first = [graph.add_hub(name=task.name)] if task.blocks > 1 else []  # junctions keep the edges linear
        leaves = []
        for block in range(task.blocks):
            parts = [
                (kind, add(kind, duration, task.name)) for kind, duration in zip(task.kinds, durations, strict=True)
            ]
            leaves += [leaf for _, leaf in parts]
            if len(parts) > 1:
                groups[task.key, block] += parts
            elif task.group >= 0:
                groups[task.key[0], task.group] += parts
        for hub, leaf in product(first, leaves):
            graph.add_edge(hub, leaf)
        ends[task.key] = (first, [graph.add_hub(after=leaves, name=task.name)]) if first else (leaves, leaves)
    for task in plan.tasks:
        for successor in task.successors:
            for source, target in product(ends[task.key][1], ends[task.key[0], successor][0]):
                graph.add_edge(source, target)
    if keeps_groups:
        for members in groups.values():
            if _is_mix([kind for kind, _ in members]):
                graph.mix(*(leaf for _, leaf in sorted(members, key=lambda member: member[0])))
    return graph
