"""A block's scalar cache against its own copies, which pass the cache by."""

from collections.abc import Callable
from dataclasses import field

import numpy as np

from devemu.aicore.addresses import Pointer, Span
from devemu.aicore.records import Observed
from devemu.aicore.wording import barrier, call_name
from devemu.checker import messages
from devemu.checker.clocks import Access
from devemu.frames import Site
from devemu.structures import dataclass


@dataclass
class Store:
    start: int
    end: int
    number: int
    epoch: int
    site: Site


@dataclass(eq=False)
class Line:
    """One filling of a line."""

    start: int
    pointer: Pointer
    epoch: int
    content: np.ndarray
    stores: list[Store] = field(default_factory=list)
    overwritten: list[tuple[int, int, Site]] = field(default_factory=list)
    """What this core's copies have written there since the line was filled."""
    is_only_preloaded: bool = False
    """The chip may have fetched it. It gets its content with the first access."""


class CacheLines:
    def __init__(self, block: Observed, size: int, in_flight: Callable[[Span, int, int], Site | None]) -> None:
        """`in_flight` gives the site of a copy into some bytes that the scalar pipe has not waited for."""
        self.size = size
        self._reporter = block.reporter
        self._front_end = block.front_end
        self._in_flight = in_flight
        self._lines: dict[int, Line] = {}

    def at(self, address: int) -> Line | None:
        return self._lines.get(address - address % self.size)

    def fill(self, at: Pointer, epoch: int, content: np.ndarray) -> Line:
        start = at.address - at.address % self.size
        line = self._lines[start] = Line(start, at, epoch, content)
        return line

    def preload(self, at: Pointer, epoch: int) -> None:
        if not self.at(at.address):
            self.fill(at, epoch, np.empty(0, np.uint8)).is_only_preloaded = True

    def drop(self, address: int | None) -> list[Line]:
        """Take out the line at that address, or every line."""
        starts = list(self._lines) if address is None else [address - address % self.size]
        return [self._lines.pop(start) for start in starts if start in self._lines]

    def store(self, line: Line, span: Span, access: Access, epoch: int) -> None:
        start, end = span.pointer.address, span.pointer.address + span.size
        copy = line.overwritten[0][2] if line.overwritten else self._in_flight(span, line.start, line.start + self.size)
        if copy:
            self._erasing(span.pointer, start, end, copy, access.site, access.site)
        last = line.stores[-1] if line.stores else None
        if last and (last.site, last.epoch) == (access.site, epoch) and last.start <= start <= last.end:
            last.end, last.number = max(last.end, end), access.number
        else:
            line.stores.append(Store(start, end, access.number, epoch, access.site))

    def load(self, line: Line, span: Span, site: Site) -> None:
        start, end = span.pointer.address, span.pointer.address + span.size
        for low, high, copy in line.overwritten:
            if low < end and start < high:
                what = messages.bytes_of(self._front_end, span.pointer, start, end)
                self._stale(f"a scalar read of {what} gets a cached value that a copy has replaced", copy, site)

    def copy_out(self, span: Span, site: Site) -> None:
        for line, start, end in self._cached_parts(span) if self._lines else ():
            line.overwritten.append((start, end, site))
            if line.stores:
                self._erasing(line.pointer, start, end, site, line.stores[0].site, site)

    def copy_in(self, span: Span, site: Site) -> None:
        for line, start, end in self._cached_parts(span) if self._lines else ():
            for store in line.stores:
                if store.start < end and start < store.end:
                    low, high = max(start, store.start), min(end, store.end)
                    what = messages.bytes_of(self._front_end, span.pointer, low, high)
                    self._stale(f"a copy reads {what}, whose new value is still in the scalar cache", store.site, site)

    def _cached_parts(self, span: Span) -> list[tuple[Line, int, int]]:
        """Return each cached line that a span touches, with the bounds of what it touches there."""
        size, first = self.size, span.pointer.address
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
        fix = f"call {call_name('dcci', second)} on that line {messages.between(first, second)}"
        self._reporter.complain("stale-cache", messages.two_lines(headline, first, second, fix), second)

    def _erasing(self, at: Pointer, start: int, end: int, copy: Site, store: Site, current: Site) -> None:
        what = messages.bytes_of(self._front_end, at, start, end)
        headline = (
            f"a scalar store and a copy share the {self.size}-byte cache line at {what}, "
            "and writing the line back can erase what was copied"
        )
        first = store if current == copy else copy
        calls = f"{barrier('PIPE_ALL', current)} and {call_name('dcci', current)}"
        fix = f"give them separate lines, or put {calls} {messages.between(first, current)}"
        self._reporter.complain("false-sharing", messages.two_lines(headline, first, current, fix), current)
