"""The order that signals add to a graph's edges."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from devemu.checker.races.reach import END, Reach, SignalEdge


class SignalSet(NamedTuple):
    who: int
    address: int
    value: int
    time: int


def with_signals(
    new_reach: Callable[[list[SignalEdge]], Reach], waits: Iterable[tuple[int, int, int]], sets: Sequence[SignalSet]
) -> Reach:
    """A wait follows the first set that can end it. If any of several can be first, it follows only what they all do.

    Each wait has its position, its signal's address and the value that it wants. The sets are in the order of time.
    """
    by_address = defaultdict(list)
    for each in sets:
        by_address[each.address].append(each)
    endings = {
        position: found
        for position, address, wanted in waits
        if (found := [each for each in by_address[address] if each.value >= wanted])
    }
    in_this_run = [SignalEdge(first.who, position, first.time) for position, (first, *_) in endings.items()]
    as_run, in_every_run = new_reach(in_this_run), []
    for edge in in_this_run:
        others = {each.who for each in endings[edge.wait]} - {edge.setter}
        if rivals := [each for each in others if not as_run.orders(edge.setter, each, edge.time)]:
            in_every_run += [SignalEdge(each, edge.wait, END) for each in as_run.before_all(edge.setter, rivals)]
        else:
            in_every_run.append(edge)
    return as_run if in_every_run == in_this_run else new_reach(in_every_run)
