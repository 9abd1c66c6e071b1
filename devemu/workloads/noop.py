"""Graphs of leaves that do nothing, so that only the scheduling shows."""

from collections.abc import Callable
from typing import Literal

from devemu.host.graph.building import Graph, Leaf
from devemu.workloads.leaves import nothing

_LAYER_WIDTH = 64
_CORES: tuple[Literal["aic", "aiv"], ...] = ("aic", "aiv", "aiv")  # the chip's own proportion


def _build(leaves: int, predecessors: Callable[[int], tuple[int, ...]]) -> Graph:
    graph = Graph()
    added: list[Leaf] = []
    for index in range(leaves):
        added.append(graph.add(nothing, core=_CORES[index % 3], after=[added[at] for at in predecessors(index)]))
    return graph


def wide(leaves: int) -> Graph:
    """Build a graph without edges."""
    return _build(leaves, lambda index: ())


def chain(leaves: int) -> Graph:
    """Build a graph in which each leaf follows the one before it."""
    return _build(leaves, lambda index: (index - 1,) if index else ())


def layered(leaves: int) -> Graph:
    """Build layers of 64, in which each leaf follows two of the layer before."""

    def predecessors(index: int) -> tuple[int, ...]:
        layer, column = divmod(index, _LAYER_WIDTH)
        above = (layer - 1) * _LAYER_WIDTH
        return (above + column, above + (column + 1) % _LAYER_WIDTH) if layer else ()

    return _build(leaves, predecessors)
