"""Where a trace's slices are drawn, so that each arrow finds its own two.

Perfetto reads events in order of time, and binds an arrow's end to the slice that began last on that lane. It drops an
arrow that ends before it starts, and turns one round whose target began before its source. Leaves that take no time
often share a lane and an instant, so they are drawn a nanosecond apart, and what follows them gives way.
"""

from typing import NamedTuple

import numpy as np


class Spacing(NamedTuple):
    starts: np.ndarray
    anchors: np.ndarray
    """The time within each slice at which its arrows start and end."""


def space(lanes: np.ndarray, starts: np.ndarray, lengths: np.ndarray, edges: np.ndarray) -> Spacing:
    """Delay slices as little as will do. Lane 0 is not drawn. Edges lead forward, and are sorted by their source."""
    sources, targets = edges.T
    # A scheduler can complete a hub once the leaf before it is acknowledged, which may be before that leaf begins.
    starts = _delayed(starts, sources, targets, np.minimum(lengths[sources], 1))
    edge_gaps = np.minimum(lengths[sources], starts[targets] - starts[sources])

    by_time = np.lexsort((lengths, starts))
    by_lane = by_time[np.argsort(lanes[by_time], kind="stable")]
    earlier, later = by_lane[:-1], by_lane[1:]
    are_neighbours = (lanes[earlier] == lanes[later]) & (lanes[earlier] > 0)
    earlier, later = earlier[are_neighbours], later[are_neighbours]
    # Slices may touch, unless the anchor of one would then be in both.
    lane_gaps = lengths[earlier] + ((lengths[earlier] == 0) | (lengths[later] < 2))

    if (starts[earlier] + lane_gaps > starts[later]).any():
        ranks = np.empty_like(by_time)
        ranks[by_time] = np.arange(len(by_time))
        rules = np.concatenate([(sources, targets, edge_gaps), (earlier, later, lane_gaps)], axis=1)
        starts = _delayed(starts, *rules[:, np.argsort(ranks[rules[0]])])

    anchors = starts + lengths // 2
    overtaken = sources[edge_gaps < lengths[sources]]
    anchors[overtaken] = starts[overtaken]
    return Spacing(starts, anchors)


def _delayed(starts: np.ndarray, firsts: np.ndarray, seconds: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Start each second slice at least its gap after the first. Rules that move a slice precede those that read it."""
    slacks = starts[seconds] - starts[firsts] - gaps
    if (slacks >= 0).all():
        return starts
    delays = [0] * len(starts)
    for first, second, slack in zip(firsts.data, seconds.data, slacks.data, strict=True):
        if delays[first] - slack > delays[second]:
            delays[second] = delays[first] - slack
    delayed: np.ndarray = starts + np.array(delays, np.int64)
    return delayed
