"""A block's dealings with GM and with other cores: its footprints, and its scalar cache against its own copies."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from devemu.aicore.addresses import Pointer, Span
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.rules import Reporter
from devemu.checker import messages
from devemu.checker.clocks import Access, Clock, Clocks
from devemu.frames import Site
from devemu.machine.recording.footprints import (
    ATOMIC,
    CACHED_READ,
    POLL,
    READ,
    SCALAR_PIPE,
    SIGNAL,
    STORE,
    WAIT,
    WRITE,
    FootprintLog,
)

_LARGEST_FLAGS = 1 << 13
_NOWHERE = (0, 0, 1, 0)


@dataclass
class _Store:
    start: int
    end: int
    number: int
    epoch: int
    site: Site


@dataclass
class _Line:
    pointer: Pointer
    epoch: int
    stores: list[_Store] = field(default_factory=list)
    overwritten: list[tuple[int, int, Site]] = field(default_factory=list)
    """What this core's copies have written there since the line was filled."""


class GmTraffic:
    def __init__(
        self, reporter: Reporter, front_end: FrontEnd, clocks: Clocks, log: FootprintLog, line_size: int
    ) -> None:
        self._reporter = reporter
        self._front_end = front_end
        self._clocks = clocks
        self._log = log
        self._line_size = line_size
        self._lines: dict[int, _Line] = {}
        self._polled: dict[int, bytes] = {}
        self._epoch = 0
        self._sent: dict[int, Clock] = {}

    def signal(self, channel: Hashable, pipe: int, site: Site) -> None:
        order = (pipe, 0, 0, self._epoch, 0)
        self._sent[pipe] = self._clocks.after(pipe)
        self._log.add(SIGNAL, _NOWHERE, order, site, (channel, self._clocks.release(pipe)))

    def waited(self, channels: tuple[Hashable, ...], site: Site) -> None:
        """What came is taken to answer this core's own signals, so the work before those is done."""
        while self._sent:
            self._clocks.learn(SCALAR_PIPE, self._sent.popitem()[1])
        self._log.add(WAIT, _NOWHERE, (SCALAR_PIPE, 0, 0, self._epoch, 0), site, channels)
        self._epoch += 1

    def before_copy_out(self, span: Span, access: Access, is_atomic: bool) -> None:
        order = access.pipe, access.number, access.number, self._epoch, self._epoch
        self._log.add(ATOMIC if is_atomic else WRITE, span.area, order, access.site, self._clocks.release(access.pipe))
        for line, start, end in self._cached_parts(span):
            line.overwritten.append((start, end, access.site))
            if line.stores:
                self._erasing(line.pointer, start, end, access.site, line.stores[0].site, access.site)

    def after_copy_in(self, span: Span, access: Access) -> None:
        for line, start, end in self._cached_parts(span):
            for store in line.stores:
                if store.start < end and start < store.end:
                    what = messages.bytes_of(
                        self._front_end, span.pointer, max(start, store.start), min(end, store.end)
                    )
                    self._stale(
                        f"a copy reads {what}, whose new value is still in the scalar cache", store.site, access.site
                    )
        if len(span.bytes) <= _LARGEST_FLAGS and self._front_end.is_polling(by_scalar=False):
            self._poll(span, access)
        else:
            self._log.add(
                READ, span.area, (access.pipe, access.number, access.number, self._epoch, self._epoch), access.site
            )

    def through_cache(
        self, span: Span, access: Access, is_writing: bool, in_flight: Callable[[Span, int, int], Site | None]
    ) -> None:
        start, end = span.pointer.address, span.pointer.address + span.size
        first = start - start % self._line_size
        line = self._lines.get(first) or self._lines.setdefault(first, _Line(span.pointer, self._epoch))
        if is_writing:
            copy = line.overwritten[0][2] if line.overwritten else in_flight(span, first, first + self._line_size)
            if copy:
                self._erasing(span.pointer, start, end, copy, access.site, access.site)
            last = line.stores[-1] if line.stores else None
            if last and (last.site, last.epoch) == (access.site, self._epoch) and last.start <= start <= last.end:
                last.end, last.number = max(last.end, end), access.number
            else:
                line.stores.append(_Store(start, end, access.number, self._epoch, access.site))
            return
        for low, high, site in line.overwritten:
            if low < end and start < high:
                what = messages.bytes_of(self._front_end, span.pointer, start, end)
                self._stale(f"a scalar read of {what} gets a cached value that a copy has replaced", site, access.site)
        if self._front_end.is_polling(by_scalar=True):
            self._poll(span, access)
        elif not any(store.start <= start and end <= store.end for store in line.stores):
            order = SCALAR_PIPE, access.number, access.number, self._epoch, line.epoch
            self._log.add_element(CACHED_READ, start, span.size, order, access.site)

    def before_write_back(self, address: int | None) -> None:
        """Log the stores in the line at that address, or in every line, which other cores can see from now on."""
        self._clocks.issued[SCALAR_PIPE] += 1
        clock = self._clocks.release(SCALAR_PIPE)
        for first in list(self._lines) if address is None else [address - address % self._line_size]:
            line = self._lines.pop(first, None)
            if line is None:
                continue
            for store in line.stores:
                order = SCALAR_PIPE, store.number, clock[SCALAR_PIPE], store.epoch, line.epoch
                self._log.add(STORE, (store.start, store.end - store.start, 1, 0), order, store.site, clock)

    def _poll(self, span: Span, access: Access) -> None:
        """Only news counts, or a spin would fill the log."""
        start, content = span.pointer.address, span.bytes.tobytes()
        if self._polled.get(start) != content:
            self._polled[start] = content
            self._log.add(POLL, span.area, (access.pipe, 0, 0, self._epoch, 0), access.site, ())
            self._epoch += 1

    def _cached_parts(self, span: Span) -> list[tuple[_Line, int, int]]:
        """Return each cached line that a span touches, with the bounds of what it touches there."""
        if not self._lines:
            return []
        size, first = self._line_size, span.pointer.address
        covered = range(first - first % size, first + len(span.bytes), size)
        found = [
            at
            for at in (covered if len(covered) < len(self._lines) else self._lines)
            if at in covered and at in self._lines
        ]
        return [
            (self._lines[at], max(at, start), min(at + size, start + span.size))
            for at in found
            for start in (first + row * span.pitch for row in range(span.rows))
            if start < at + size and at < start + span.size
        ]

    def _stale(self, headline: str, first: Site, second: Site) -> None:
        fix = f"call dcci on that line {messages.between(first, second)}"
        self._reporter.complain("stale-cache", messages.two_lines(headline, first, second, fix), second)

    def _erasing(self, at: Pointer, start: int, end: int, copy: Site, store: Site, current: Site) -> None:
        what = messages.bytes_of(self._front_end, at, start, end)
        headline = (
            f"a scalar store and a copy share the {self._line_size}-byte cache line at {what}, "
            "and writing the line back can erase what was copied"
        )
        first = store if current == copy else copy
        fix = f"give them separate lines, or put pipe_barrier(PIPE_ALL) and dcci {messages.between(first, current)}"
        self._reporter.complain("false-sharing", messages.two_lines(headline, first, current, fix), current)
