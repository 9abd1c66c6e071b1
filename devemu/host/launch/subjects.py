"""Who ran in a launch, what ordered them, and what their tensors are called."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from devemu.checker.races.reach import Reach
from devemu.host.graph.building import Graph
from devemu.host.graph.image import Image
from devemu.host.tensor import Tensor
from devemu.machine.kernels import Geometry


class Subjects(Protocol):
    noun: tuple[str, str]
    fix: str

    def name(self, who: int) -> str: ...
    def arguments(self, who: int) -> Iterable[tuple[str, Any]]: ...
    def reach(self, signals_set: Sequence[tuple[int, int, int]]) -> Reach | None:
        """Each signal is given as who set it, its address and the value."""


@dataclass
class Blocks:
    geometry: Geometry
    tensors: list[tuple[str, Tensor]]
    noun: tuple[str, str] = ("core", "cores")  # a mix block has up to three
    fix: str = "give each block its own bytes, or put a barrier or a cross-core flag between the two"

    def name(self, who: int) -> str:
        geometry = self.geometry
        block, part = divmod(who, geometry.aics + geometry.aivs)
        return f"block {block}" + (f" (AIV {part - 1})" if part else " (AIC)") * geometry.is_mix

    def arguments(self, who: int) -> Iterable[tuple[str, Any]]:
        return self.tensors

    def reach(self, signals_set: Sequence[tuple[int, int, int]]) -> None:
        return None


@dataclass
class Leaves:
    graph: Graph
    image: Image
    noun: tuple[str, str] = ("leaf", "leaves")
    fix: str = "add an edge between the two, with after= or add_edge"

    def name(self, who: int) -> str:
        return self.graph._describe(int(self.image.order[who]))

    def arguments(self, who: int) -> Iterable[tuple[str, Any]]:
        call = self.graph._calls[self.image.order[who]]
        with suppress(TypeError, ValueError):
            return inspect.signature(call[0]).bind(*call[1]).arguments.items() if call else ()
        return ()

    def reach(self, signals_set: Sequence[tuple[int, int, int]]) -> Reach:
        """A leaf that sets a signal comes before each wait that the value ends."""
        image = self.image
        waits: dict[int, list[tuple[int, int]]] = {}
        for position, address, value in image.waits:
            waits.setdefault(address, []).append((position, value))
        through_signals = (
            (who, position)
            for who, address, value in signals_set
            for position, wanted in waits.get(address, ())
            if value >= wanted
        )
        return Reach(image.edges, len(image.order), tuple(self.graph._phases), through_signals)
