"""One order for a launch's steps that does not depend on which core was quicker."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from devemu.checker.races.reach import Reach
from devemu.machine.recording.footprints import SEEN, SIGNAL, WAIT, Footprint


def canonical_order(steps: Sequence[Footprint], details: Sequence[Any]) -> list[int]:
    """Take steps in the order in which they happened. Return their positions, by what they follow and then by core."""
    levels: dict[int, list[int]] = defaultdict(lambda: [0])
    """For each core's epochs: the length of the longest chain of waits that leads there."""
    signalled: dict[Hashable, int] = defaultdict(int)
    keys = []
    for step in steps:
        own = levels[step.who]
        if step.kind == SIGNAL:
            channel = details[step.detail][0]
            signalled[channel] = max(signalled[channel], own[-1])
        elif step.kind == WAIT:
            own.append(1 + max(own[-1], *(signalled[each] for each in details[step.detail]), 0))
        elif step.kind == SEEN:
            _, writer, epoch = details[step.detail]
            theirs = levels[writer]  # a writer that has never ended may have left no steps
            own.append(1 + max(own[-1], theirs[min(epoch, len(theirs) - 1)]))
        keys.append((own[-1], step.who))
    return sorted(range(len(steps)), key=keys.__getitem__)


def graph_order(steps: Sequence[Footprint], reach: Reach) -> Sequence[int]:
    """Do the same for a graph: leaf by leaf, unless signals or flags have run them in another order than its own."""
    if not reach.is_sorted or any(step.kind in (SIGNAL, WAIT, SEEN) for step in steps):
        return range(len(steps))
    return sorted(range(len(steps)), key=lambda at: steps[at].who)
