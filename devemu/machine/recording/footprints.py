"""The record of what a core has done to GM, and of how it was ordered against other cores."""

import struct
from array import array
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple

from devemu.frames import Site
from devemu.machine.recording.events import Footprints

READ, CACHED_READ, WRITE, STORE, ATOMIC, SIGNAL, WAIT, SEEN, ANSWERED, SET, WAITED = range(11)
"""The kinds of step. Those before SIGNAL are accesses.

CACHED_READ and STORE go through the scalar cache. SIGNAL and WAIT are the two ends of a barrier, flag or message. SEEN
is a block's being shown a write that it polls for, and ANSWERED the proof that it was waiting for that. SET is a leaf's
setting of a graph's signal, with the new value as its size and the old as its pitch. WAITED is the end of a wait leaf.
"""
SCALAR_PIPE = 0
NOWHERE = (0, 0, 1, 0)
_BATCH = 1 << 16


class Footprint(NamedTuple):
    time: int
    """From a clock that all cores share, so whatever happens before a step is earlier."""
    who: int
    """A leaf's position, or a number for a block on one of its cores."""
    kind: int
    start: int
    size: int
    rows: int
    pitch: int
    pipe: int
    issued: int
    """Its number among its pipe's operations."""
    visible: int
    """The same, but for a STORE that of the write-back."""
    epoch: int
    """How many WAIT and SEEN steps its block had behind it."""
    cached_epoch: int
    """The same when its cache line was filled."""
    place: int
    """For a read that may prove to be a wait, where in the program it is. Otherwise 0."""
    site: int
    detail: int
    """An index into the details, or -1.

    A kernel's write has True or a `PairedWrite`, or its mode and type if it is atomic. A signal has its channel and
    clock, and a wait its channels. SEEN has what the block has learnt, and the writer and its epoch. ANSWERED has an
    `Answer`.
    """


class PairedWrite(NamedTuple):
    """A plain copy by one of a block's two vector cores. They run the same code, and often store the same bytes."""

    block: int
    area: tuple[int, int, int, int]
    digest: bytes


class Awaited(NamedTuple):
    """Bytes whose change has ended a wait."""

    start: int
    end: int
    atomics: tuple[int, ...]
    """The ledger's indices of the atomic writes that it took."""
    before: bytes
    after: bytes
    readings: tuple[Any, ...] = ()
    """What the program has done with the one value and the other; see Reading in aicore/readings.py."""


class Answer(NamedTuple):
    """Reads that have proved to be a wait, and so do not race."""

    places: tuple[int, ...]
    awaited: tuple[Awaited, ...]
    ignored: tuple[tuple[int, int], ...]
    """The bounds of bytes that were copied along with those, and never looked at."""


_WIDTH, _WHO, _START, _SIZE, _ISSUED = len(Footprint._fields), 1, 3, 4, 8
_pack = struct.Struct(f"{_WIDTH}q").pack  # several times as fast as array.extend


class FootprintLog:
    """The steps of one core. It goes into the journal in batches."""

    def __init__(self, clock: Callable[[], int], send: Callable[[Footprints], None], actor: int) -> None:
        self.who: int | None = None
        self.clock = clock
        self.picks = 0
        """How many steps index arrays and masks have added in this launch."""
        self._send = send
        self._actor = actor
        self._start_batch()

    def _start_batch(self) -> None:
        self._steps = array("q")
        self._sites: dict[Site, int] = {}
        self._details: list[object] = []
        self._open: dict[Hashable, int] = {}

    def add(
        self, kind: int, area: tuple[int, int, int, int], order: tuple[int, ...], site: Site, detail: object = None
    ) -> None:
        """`area` is from start to pitch, and `order` from pipe to place."""
        steps, sites, details = self._steps, self._sites, self._details
        if len(steps) > _BATCH:
            self.flush()
            return self.add(kind, area, order, site, detail)
        site_index, detail_index = sites.setdefault(site, len(sites)), -1 if detail is None else len(details)
        steps.frombytes(_pack(self.clock(), self.who or 0, kind, *area, *order, site_index, detail_index))
        if detail is not None:
            details.append(detail)
        if detail is not None or kind == SET:
            self._open.clear()  # it may release what came before it, and not what comes after
        return None

    def add_element(self, kind: int, start: int, size: int, order: tuple[int, ...], site: Site) -> None:
        """Add a step, or join it to that line's last one if they touch, so that a loop over elements is one step."""
        steps, key = self._steps, (site, kind, order[3:])
        at = self._open.get(key)
        if (
            at is not None
            and steps[at + _WHO] == self.who
            and 0 <= (offset := start - steps[at + _START]) <= steps[at + _SIZE]
        ):
            steps[at + _SIZE] = max(steps[at + _SIZE], offset + size)
            steps[at + _ISSUED] = steps[at + _ISSUED + 1] = order[1]
        else:
            self.add(kind, (start, size, 1, 0), order, site)
            self._open[key] = len(self._steps) - _WIDTH

    def flush(self) -> None:
        if self._steps:
            self._send(Footprints(self._actor, 0, self._steps.tobytes(), list(self._sites), self._details))
            self._start_batch()


running_log: ContextVar[FootprintLog | None] = ContextVar("running_log", default=None)
UNORDERED = (SCALAR_PIPE, 1, 1, 0, 0, 0)
"""The `order` of what a plain leaf does."""
