"""Going through the steps in the order in which they happened, with what each core knew to be complete."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from devemu.checker.shadow import Shadow
from devemu.frames import Site
from devemu.machine.recording.footprints import ATOMIC, POLL, SIGNAL, STORE, WAIT, WRITE, Footprint

_PIPE_BITS = 4
_REGION_BITS = 16  # a shadow for each stretch of so many bytes keeps its lists short

Knowledge = dict[int, int]
"""It says for each core and pipe how many operations are known to be complete. Never changed in place."""


class Seen(NamedTuple):
    step: Footprint
    site: Site
    detail: Any
    knew: Knowledge

    def has_heard_from(self, who: int) -> bool:
        return any(key >> _PIPE_BITS == who for key in self.knew)


@dataclass
class Race:
    kind: str
    first: Seen
    second: Seen
    start: int
    end: int
    lacks_dcci: Seen | None = None
    involved: set[int] = field(default_factory=set)


def _joined(known: Knowledge, news: Knowledge) -> Knowledge:
    return known | {key: number for key, number in news.items() if number > known.get(key, 0)}


def _released(seen: Seen, clock: tuple[int, ...]) -> Knowledge:
    return _joined(
        seen.knew, {seen.step.who << _PIPE_BITS | pipe: number for pipe, number in enumerate(clock) if number}
    )


def _number_known(knew: Knowledge, step: Footprint) -> int:
    return knew.get(step.who << _PIPE_BITS | step.pipe, 0)


class Detector:
    def __init__(self, line_size: int, graph_orders: Callable[[int, int], bool] | None) -> None:
        self._line_size = line_size
        self._graph_orders = graph_orders
        self._epochs: dict[int, list[Knowledge]] = defaultdict(lambda: [{}])
        self._channels: dict[Hashable, Knowledge] = {}
        self._shadows: dict[int, Shadow] = defaultdict(lambda: Shadow({}))
        """A stretch's mark is the atomic writes since its last plain one."""
        self._written_back: dict[int, Seen] = {}
        """The last scalar store into each cache line."""
        self.races: dict[Hashable, Race] = {}

    def take(self, step: Footprint, site: Site, detail: Any, runs: list[tuple[int, int]]) -> None:
        epochs = self._epochs[step.who]
        seen = Seen(step, site, detail, epochs[step.epoch])
        if step.kind == SIGNAL:
            channel, clock = detail
            self._channels[channel] = _joined(self._channels.get(channel, {}), _released(seen, clock))
        elif step.kind in (WAIT, POLL):
            known = seen.knew
            for channel in detail:
                known = _joined(known, self._channels.get(channel, {}))
            for shadow, indices in self._parts(runs):
                for stretch in map(shadow.stretches.__getitem__, indices):
                    for write in filter(None, (stretch.write, *stretch.mark.values())):
                        known = _joined(known, _released(write, write.detail or ()))
            epochs.append(known)
        else:
            if step.kind >= WRITE and detail:  # a kernel's, since plain leaves have no cache
                self._check_lines(seen, runs)
            for shadow, indices in self._parts(runs):
                self._access(seen, shadow, indices)

    def _parts(self, runs: list[tuple[int, int]]) -> Iterator[tuple[Shadow, range]]:
        for start, end in runs:
            for region in range(start >> _REGION_BITS, (end - 1 >> _REGION_BITS) + 1):
                shadow = self._shadows[region]
                yield shadow, shadow.within(max(start, region << _REGION_BITS), min(end, region + 1 << _REGION_BITS))

    def _access(self, seen: Seen, shadow: Shadow, indices: range) -> None:
        step = seen.step
        key = step.who << _PIPE_BITS | step.pipe
        for at in indices:
            stretch = shadow.stretches[at]
            others = [stretch.write] if stretch.write else []
            others += stretch.mark.values() if step.kind != ATOMIC else ()
            others += stretch.reads.values() if step.kind >= WRITE else ()
            for other in others:
                if other.step.who != step.who:
                    self._check(other, seen, *shadow.starts[at : at + 2])
            if step.kind == ATOMIC:
                stretch.mark = stretch.mark | {key: seen}
            elif step.kind < WRITE:
                stretch.reads[key] = seen
        if step.kind in (WRITE, STORE):
            shadow.overwrite(indices, seen, {})

    def _is_complete(self, earlier: Footprint, knew: Knowledge, who: int) -> bool:
        if earlier.visible <= _number_known(knew, earlier):
            return True
        return bool(self._graph_orders and self._graph_orders(earlier.who, who))

    def _check(self, first: Seen, second: Seen, start: int, end: int) -> None:
        """A store is here at the time of its write-back, so the program may have had the two the other way round."""
        one, other = first.step, second.step
        if self._is_complete(one, second.knew, other.who):
            cached = self._epochs[other.who][other.cached_epoch]
            if one.kind >= WRITE and other.kind != STORE and not self._is_complete(one, cached, other.who):
                self._report("stale-cache", first, second, start, end, second)
        elif one.issued <= _number_known(second.knew, one):
            self._report("stale-cache", first, second, start, end, first)
        elif other.issued <= _number_known(first.knew, other):
            self._report("stale-cache", second, first, start, end, second)
        else:
            self._report("core-race", first, second, start, end)

    def _check_lines(self, seen: Seen, runs: list[tuple[int, int]]) -> None:
        """A line is written back whole, over whatever others have put there since it was filled."""
        step, size = seen.step, self._line_size
        for start, end in runs:
            for line in {start - start % size, end - 1 - (end - 1) % size}:
                if step.kind != STORE:
                    store = self._written_back.get(line)
                    if store and not (start < store.step.start + store.step.size and store.step.start < end):
                        self._check_neighbour(store, seen, seen.knew, line)
                    continue
                self._written_back[line] = seen
                rest_of_line = [(low, high) for low, high in ((line, start), (end, line + size)) if low < high]
                for shadow, indices in self._parts(rest_of_line):
                    for stretch in map(shadow.stretches.__getitem__, indices):
                        for write in filter(None, (stretch.write, *stretch.mark.values())):
                            self._check_neighbour(write, seen, self._epochs[step.who][step.cached_epoch], line)

    def _check_neighbour(self, first: Seen, second: Seen, knew: Knowledge, line: int) -> None:
        if (
            first.step.who != second.step.who
            and first.detail
            and not self._is_complete(first.step, knew, second.step.who)
        ):
            self._report("false-sharing", first, second, line, line + self._line_size)

    def _report(
        self, kind: str, first: Seen, second: Seen, start: int, end: int, lacks_dcci: Seen | None = None
    ) -> None:
        key = kind, frozenset((first.site, second.site))
        race = self.races.setdefault(key, Race(kind, first, second, start, end, lacks_dcci))
        race.involved |= {first.step.who, second.step.who}
