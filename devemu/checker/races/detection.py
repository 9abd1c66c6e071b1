"""Going through the steps in an order in which they can have happened, with what each core knew to be complete."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import field
from typing import Any, NamedTuple

from devemu.checker.knowledge import Epoch, Epochs, Knowledge, joined, knows, pipe_key, released
from devemu.checker.races.shadow import Shadow
from devemu.frames import Site
from devemu.machine.recording.footprints import ATOMIC, SEEN, SIGNAL, STORE, WAIT, WRITE, Footprint, PairedWrite
from devemu.structures import dataclass

_REGION_BITS = 16  # a shadow for each stretch of so many bytes keeps its lists short


class Seen(NamedTuple):
    step: Footprint
    site: Site
    detail: Any
    knew: Knowledge
    core_knew: Knowledge | None = None
    """The same for all pipes of its core together."""
    first_pass: Footprint | None = None
    """For a write that a line repeats: the first time that it wrote those bytes."""


@dataclass
class Race:
    kind: str
    first: Seen
    second: Seen
    start: int
    end: int
    lacks_dcci: Seen | None = None
    is_overwrite: bool = False
    """Whether the read is of an earlier pass's data, which the write replaces."""
    involved: set[int] = field(default_factory=set)

    @property
    def writers_agree(self) -> bool:
        return _agree(self.first, self.second)


class Detector:
    def __init__(self, line_size: int, graph_orders: Callable[[int, int, int], bool] | None) -> None:
        self._line_size = line_size
        self._graph_orders = graph_orders
        self.epochs: dict[int, Epochs] = defaultdict(Epochs)
        """What each core knew in each of its epochs."""
        self.channels: dict[Hashable, Knowledge] = {}
        """What the senders of each signal knew."""
        self._shadows: dict[int, Shadow] = defaultdict(lambda: Shadow({}))
        """A stretch's mark is the atomic writes since its last plain one."""
        self._written_back: dict[int, Seen] = {}
        """The last scalar store into each cache line."""
        self.races: dict[Hashable, Race] = {}

    def take(self, step: Footprint, site: Site, detail: Any, runs: list[tuple[int, int]]) -> None:
        epochs = self.epochs[step.who]
        seen = Seen(step, site, detail, epochs[step.epoch], epochs.together)
        if step.kind == SIGNAL:
            channel, clock = detail
            self.channels[channel] = joined(self.channels.get(channel, {}), released(seen.knew, step.who, clock))
        elif step.kind == WAIT:
            news = (epochs[each.number] if isinstance(each, Epoch) else self.channels.get(each, {}) for each in detail)
            epochs.add(seen.knew, news)
        elif step.kind == SEEN:
            epochs.add(seen.knew, [detail[0]])
        else:
            if step.kind >= WRITE and detail:  # a kernel's, since plain leaves have no cache
                self._check_lines(seen, runs)
            self._access(seen, runs)

    def _parts(self, runs: list[tuple[int, int]]) -> Iterator[tuple[Shadow, range]]:
        for start, end in runs:
            region = start >> _REGION_BITS
            while end > (border := region + 1 << _REGION_BITS):
                yield self._shadows[region], self._shadows[region].within(start, border)
                start, region = border, region + 1
            shadow = self._shadows[region]
            yield shadow, shadow.within(start, end)

    def _access(self, taken: Seen, runs: list[tuple[int, int]]) -> None:
        who, kind = taken.step.who, taken.step.kind
        key, overwrites = pipe_key(who, taken.step.pipe), kind in (WRITE, STORE)
        checked: dict[int, Seen] = {}
        """By identity. Two steps often meet in many stretches, and the first tells all."""
        knew = taken.knew if taken.knew is self.epochs[who][taken.step.cached_epoch] else {}
        """An access that this has as complete needs no closer look."""
        for shadow, indices in self._parts(runs):
            seen, stretches = taken, shadow.stretches
            last = stretches[indices.start].write if overwrites and indices else None
            if last and last.step.who == who and last.site == seen.site:
                seen = seen._replace(first_pass=last.first_pass or last.step)
            for at in indices:
                stretch = stretches[at]
                others = [stretch.write] if stretch.write else []
                if stretch.mark:
                    for mode, atomics in stretch.mark.items():
                        others += atomics.values() if kind != ATOMIC or mode != seen.detail else ()
                if kind < WRITE:
                    stretch.reads[key] = seen
                elif stretch.reads:
                    others += stretch.reads.values()
                for other in others:
                    step = other.step
                    if knew and step.visible <= knew.get(pipe_key(step.who, step.pipe), 0):
                        continue
                    if id(other) not in checked and step.who != who:
                        checked[id(other)] = other
                        self._check(other, seen, stretch.start, stretch.end)
                if kind == ATOMIC:
                    stretch.mark = stretch.mark | {seen.detail: stretch.mark.get(seen.detail, {}) | {key: seen}}
            if overwrites:
                shadow.overwrite(indices, seen, {})

    def _is_complete(self, earlier: Footprint, knew: Knowledge, who: int) -> bool:
        address = earlier.start - earlier.start % self._line_size if earlier.kind == STORE else earlier.start
        if knows(knew, earlier.who, earlier.pipe, earlier.visible, address if earlier.kind >= WRITE else -1):
            return True
        return bool(self._graph_orders and self._graph_orders(earlier.who, who, earlier.time))

    def _check(self, first: Seen, second: Seen, start: int, end: int) -> None:
        """A store is here at the time of its write-back, so the program may have had the two the other way round."""
        one, other = first.step, second.step
        if self._is_complete(one, second.knew, other.who):
            cached = self.epochs[other.who][other.cached_epoch]
            may_be_stale = cached is not second.knew and one.kind >= WRITE and other.kind != STORE
            if may_be_stale and not self._is_complete(one, cached, other.who):
                self.report("stale-cache", first, second, start, end, second)
        elif _was_issued(one, second.knew):
            self.report("stale-cache", first, second, start, end, first)
        elif _was_issued(other, first.knew):
            self.report("stale-cache", second, first, start, end, second)
        elif one.kind < WRITE:
            self.report("core-race", second, first, start, end)
        else:
            self.report("core-race", first, second, start, end)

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
                        atomics = (each for kind in stretch.mark.values() for each in kind.values())
                        for write in filter(None, (stretch.write, *atomics)):
                            self._check_neighbour(write, seen, self.epochs[step.who][step.cached_epoch], line)

    def _check_neighbour(self, first: Seen, second: Seen, knew: Knowledge, line: int) -> None:
        if (
            first.step.who != second.step.who
            and first.detail
            and not self._is_complete(first.step, knew, second.step.who)
        ):
            self.report("false-sharing", first, second, line, line + self._line_size)

    def report(
        self, kind: str, first: Seen, second: Seen, start: int, end: int, lacks_dcci: Seen | None = None
    ) -> None:
        key = kind, frozenset((first.site, second.site)), _agree(first, second)
        if key not in self.races:
            has_read_it = bool(first.first_pass and self._is_complete(first.first_pass, second.knew, second.step.who))
            self.races[key] = Race(kind, first, second, start, end, lacks_dcci, has_read_it)
        self.races[key].involved |= {first.step.who, second.step.who}


def _agree(first: Seen, second: Seen) -> bool:
    return isinstance(first.detail, PairedWrite) and (first.detail, first.site) == (second.detail, second.site)


def _was_issued(store: Footprint, knew: Knowledge) -> bool:
    return store.kind == STORE and store.issued <= knew.get(pipe_key(store.who, store.pipe), 0)
