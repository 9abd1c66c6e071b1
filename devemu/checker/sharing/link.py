"""What one block tells the others and learns from them, in the ledger for now and in its footprints for later."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from devemu.aicore.registers import AtomicMode
from devemu.checker.clocks import Access, Clocks, latest_of
from devemu.checker.knowledge import Epoch, pipe_key
from devemu.checker.sharing.history import SAW, SIGNALLED, WAITED, WROTE, Area, History, Write
from devemu.frames import Site
from devemu.machine.interface import Actor
from devemu.machine.recording.footprints import NOWHERE, SCALAR_PIPE, SEEN, SIGNAL, WAIT, FootprintLog
from devemu.machine.recording.ledger import pages_of

MOST_BYTES, _WIDEST = 1 << 13, 1 << 16
_ZEROS = bytes(MOST_BYTES)


def is_small(area: tuple[int, int, int, int]) -> bool:
    """Tell whether an access can be a flag's. Larger ones are neither withheld nor waited for."""
    _, size, rows, pitch = area
    return size * rows <= MOST_BYTES and (rows - 1) * pitch + size <= _WIDEST


def _order_of_news(number: int, base: int) -> tuple[int, ...]:
    """Return the `order` of a step that begins an epoch, which builds on `base`."""
    return SCALAR_PIPE, number, number, base, base, 0


class Link:
    def __init__(self, history: History, log: FootprintLog, actor: Actor, clocks: Clocks, is_in_order: bool) -> None:
        self.history = history
        self.log = log
        self.actor = actor
        self.who = log.who or 0
        self._latest_epoch = 0
        """How often the block has learnt something of other cores."""
        self._common_epoch = 0
        """The last of those times that has held up every pipe."""
        self._epoch_after: dict[tuple[int, ...], int] = {}
        """By the common epoch and those of single pipes: the one that has all that they know. Few kernels need it."""
        self._clocks = clocks
        self._is_in_order = is_in_order
        self._told = [0] * len(clocks.issued)
        """How much of each pipe's work another core may know of."""
        self._holds_lock = False
        self._last_wait: Site = "", 0

    @property
    def epoch(self) -> int:
        return self._epoch_of(SCALAR_PIPE)

    def _epoch_of(self, pipe: int) -> int:
        """A pipe that has heard of the waits of several begins an epoch that joins them."""
        if not self._epoch_after:
            return self._common_epoch
        waits = self._waits_known_to(pipe)
        if waits not in self._epoch_after:
            parts = [Epoch(each) for each in waits[1:] if each]
            if not parts:
                return self._common_epoch
            self.log.add(WAIT, NOWHERE, _order_of_news(0, self._common_epoch), self._last_wait, parts)
            self._enter(WAITED, self._common_epoch, *parts)
            self._latest_epoch += 1
            self._epoch_after[waits] = self._latest_epoch
        return self._epoch_after[waits]

    def _waits_known_to(self, pipe: int) -> tuple[int, ...]:
        return self._common_epoch, *self._clocks.epochs_of(pipe)

    def order(self, pipe: int, number: int, place: int = 0, cached_epoch: int | None = None) -> tuple[int, ...]:
        """Return a footprint's `order` for an access that is made now."""
        epoch = self._epoch_of(pipe) if self._epoch_after else self._common_epoch
        return pipe, number, number, epoch, epoch if cached_epoch is None else cached_epoch, place

    def signal(self, channel: Hashable, pipe: int, site: Site) -> None:
        clock = tuple(self._clocks.issued) if self._is_in_order else self._clocks.release(pipe)
        self._tell(clock)
        self.log.add(SIGNAL, NOWHERE, self.order(pipe, 0), site, (channel, clock))
        self._enter(SIGNALLED, self._epoch_of(pipe), channel, clock)

    def waited(self, channels: tuple[Hashable, ...], pipe: int, site: Site) -> None:
        pipe, self._last_wait = SCALAR_PIPE if self._is_in_order else pipe, site
        epoch = self._epoch_of(pipe)
        self.log.add(WAIT, NOWHERE, _order_of_news(self._clocks.count(SCALAR_PIPE, site).number, epoch), site, channels)
        self._enter(WAITED, epoch, *channels)
        self._learn(pipe)

    def saw(self, write: Write, site: Site) -> None:
        detail = write.news, write.who, write.epoch
        self.log.add(SEEN, NOWHERE, _order_of_news(0, self.epoch), site, detail)
        self._enter(SAW, self.epoch, write.index)
        self._learn(SCALAR_PIPE)

    def clock_of_write(self, pipe: int, number: int) -> tuple[int, ...]:
        """Return what is complete once a write is. Earlier work on its own pipe need not be."""
        issued = self._clocks.issued
        if self._is_in_order:
            return tuple(issued)
        clock = self._clocks.known[pipe].copy()
        clock[SCALAR_PIPE] = issued[SCALAR_PIPE]
        if pipe == SCALAR_PIPE:  # lines that are written back together arrive in any order
            clock[pipe] = number - 1
        elif clock[pipe] == number - 1:
            clock[pipe] = number
        return tuple(clock)

    def before_write(
        self,
        area: Area,
        runs: np.ndarray,
        access: Access,
        atomic: tuple[AtomicMode, np.dtype[Any]] | None = None,
        operand: bytes = b"",
    ) -> None:
        """Enter a write to GM. An atomic one keeps the lock until `after_write`, so that it is made in that order."""
        clock, ledger = self.clock_of_write(access.pipe, access.number), self.history.ledger
        self._tell(clock)
        epoch = self._epoch_of(access.pipe)
        when = self.actor.now(), epoch, access.pipe, access.number, clock
        entry = WROTE, self.who, *when, tuple(area), atomic, len(operand)
        ledger.lock(self.actor)
        replaced = runs.tobytes()
        ledger.append(
            entry, operand if _ZEROS.startswith(replaced) else operand + replaced, pages_of(area[0], area.end)
        )
        self._holds_lock = True
        if not atomic:
            self.after_write()

    def after_write(self) -> None:
        if self._holds_lock:
            self._holds_lock = False
            self.history.ledger.unlock()

    def _enter(self, kind: int, *rest: object) -> None:
        ledger = self.history.ledger
        ledger.lock(self.actor)
        ledger.append((kind, self.who, self.actor.now(), *rest))
        ledger.unlock()

    def _tell(self, clock: tuple[int, ...]) -> None:
        self._told = latest_of(self._told, clock)

    def _learn(self, pipe: int) -> None:
        """What has come orders this core's own work only as far as the sender knew of it."""
        self._latest_epoch += 1
        if pipe == SCALAR_PIPE:
            self._common_epoch = self._latest_epoch
        else:
            self._clocks.begin_epoch(pipe, self._latest_epoch)
        if self._epoch_after or pipe != SCALAR_PIPE:
            self._epoch_after[self._waits_known_to(pipe)] = self._latest_epoch
        self._told[SCALAR_PIPE] = 0
        if all(map(int.__le__, self._told, self._clocks.known[pipe])):
            return
        self.history.catch_up()
        known = self.history.epochs[self.who][-1]
        answered = [known.get(pipe_key(self.who, each), 0) for each in range(len(self._told))]
        self._clocks.learn(pipe, self._told.copy() if self.history.ledger.is_full else answered)
