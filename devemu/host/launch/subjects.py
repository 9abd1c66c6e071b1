"""A launch's blocks or leaves, as the search for races wants to be told of them."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from devemu.checker.races.reach import Reach, TooMuchWorkError
from devemu.checker.races.signals import SignalLog, SignalOrder, with_signals
from devemu.checker.races.subjects import NamedSpan
from devemu.host.graph.data import GraphData
from devemu.host.graph.image import Image
from devemu.host.tensor import Resident, Tensor, address_of, view_of
from devemu.machine.kernels import Geometry
from devemu.structures import dataclass


def _spans(named: Iterable[tuple[str, object]]) -> Iterator[NamedSpan]:
    for name, value in named:
        if isinstance(value, Tensor):
            yield NamedSpan(name, address_of(value), view_of(value).nbytes)


def _arguments(named: Iterable[tuple[str, object]]) -> Iterator[NamedSpan]:
    return _spans((f"`{name}`", value) for name, value in named)


def _tensors(residents: list[Resident]) -> Iterator[NamedSpan]:
    return _spans((repr(each), each) for each in residents)


@dataclass
class Blocks:
    geometry: Geometry
    named_tensors: list[tuple[str, Tensor]]
    residents: list[Resident]
    noun: tuple[str, str] = ("core", "cores")  # a mix block has up to three

    def fix(self, one: int, other: int) -> str:
        between = "a barrier, a cross-core flag or a wait for a flag in GM"
        return f"give each block its own bytes, or put {between} between the two"

    def is_meant_first(self, one: int, other: int) -> bool:
        return False

    def name(self, who: int) -> str:
        geometry = self.geometry
        block, part = divmod(who, geometry.cores_per_block)
        if not geometry.is_mix:
            return f"block {block}"
        return f"block {block} (AIV {part - 1})" if part else f"block {block} (AIC)"

    def arguments(self, who: int) -> Iterable[NamedSpan]:
        return _arguments(self.named_tensors)

    def tensors(self) -> Iterable[NamedSpan]:
        return _tensors(self.residents)

    def order(self, signals: SignalLog) -> None:
        return None


@dataclass
class Leaves:
    graph: GraphData
    image: Image
    residents: list[Resident]
    noun: tuple[str, str] = ("leaf", "leaves")
    _order: SignalOrder | None = None

    def fix(self, one: int, other: int) -> str:
        first, then = sorted(self.image.order[[one, other]].tolist())
        edge = f"add an edge between the two, with after= or add_edge, most likely from leaf {first} to leaf {then}"
        if (wait := self._preset_wait_before(one, other)) is None:
            return edge
        return f"lower the signal of {self.name(wait)} before the round, since it was set already; or {edge}"

    def _preset_wait_before(self, *leaves: int) -> int | None:
        """Return a wait that only one of them follows."""
        if self._order:
            with suppress(TooMuchWorkError):
                for wait in self._order.preset:
                    if sum(self._order.reach.orders(wait, leaf) for leaf in leaves) == 1:
                        return wait
        return None

    def is_meant_first(self, one: int, other: int) -> bool:
        return bool(self.image.order[one] < self.image.order[other])

    def name(self, who: int) -> str:
        return self.graph.describe(int(self.image.order[who]))

    def arguments(self, who: int) -> Iterable[NamedSpan]:
        if (call := self.graph.calls[self.image.order[who]]) is None:
            return ()
        function, arguments = call
        try:
            return _arguments(inspect.signature(function).bind(*arguments).arguments.items())
        except (TypeError, ValueError):  # it has no signature, or another one
            return ()

    def tensors(self) -> Iterable[NamedSpan]:
        return _tensors(self.residents)

    def order(self, signals: SignalLog) -> SignalOrder:
        new_reach = partial(Reach, self.image.edges, len(self.image.order), tuple(self.graph.phases))
        self._order = with_signals(new_reach, self.image.waits, signals)
        return self._order
