"""The core that the calling code runs on."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, NoReturn

import numpy as np

from devemu.aicore.decode_cache import IdleCaches
from devemu.aicore.printer import Printer
from devemu.aicore.records import Observed, Observer
from devemu.frames import Site, show_site
from devemu.machine.interface import Actor, Cell
from devemu.machine.kernels import CheckMode
from devemu.machine.layout import Header
from devemu.machine.recording.events import Event, Warned
from devemu.machine.recording.footprints import FootprintLog
from devemu.machine.waits import Wait
from devemu.profile.spec import Profile
from devemu.structures import dataclass

CoreKind = Literal["aic", "aiv"]
Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Gives the result of an atomic store, from what is in GM and what arrives."""


@dataclass
class Core:
    number: int
    """Its rank among the chip's cores."""
    profile: Profile
    header: Header
    actor: Actor
    printer: Printer
    check: CheckMode
    record: Callable[[Event], None]
    log: FootprintLog
    new_observer: Callable[[Observed], Observer] | None
    """Makes the observer of each block that it runs."""
    idle_caches: IdleCaches
    id: int = -1
    """Its logical id in the current launch."""

    @property
    def kind(self) -> CoreKind:
        return "aic" if self.number < self.profile.cores.aic else "aiv"

    def announce_write(self) -> None:
        """Wake those who wait for GM to change, after writing it."""
        self.header.gm_writes.fetch_add(1)

    def record_warning(self, kind: str, message: str, site: Site) -> None:
        self.record(Warned(self.actor.id, self.actor.now(), kind, message, show_site(site), self.log.who or 0))

    def store(self, gm: np.ndarray, values: np.ndarray, atomic: Combine | None) -> None:
        """Write to GM, plainly or through the atomic unit."""
        if atomic is None:
            gm[...] = values
        else:
            lock = self.header.atomic_unit
            while lock.compare_exchange(0, 1):
                self.actor.wait_until(lambda held: not held, lock, why=Wait.QUEUE_LOCK)
            gm[...] = atomic(gm, values)
            lock.store(0)
        self.announce_write()

    def _note_wait(self, note: str, site: Site) -> None:
        """Leave word of what the kernel waits for and where, for the user to be told if the wait never ends."""
        self.header.actors[self.actor.id].note_wait(note, show_site(site))

    def wait_until(self, holds: Callable[..., object], *cells: Cell, why: Wait, note: str, site: Site) -> None:
        if not holds(*[cell.load() for cell in cells]):
            self._note_wait(note, site)
            self.actor.wait_until(holds, *cells, why=why)

    def hang(self, why: Wait, note: str, site: Site) -> NoReturn:
        self._note_wait(note, site)
        while True:
            self.actor.pause(why)


running_core: ContextVar[Core | None] = ContextVar("running_core", default=None)


def _this_core(caller: str) -> Core:
    core = running_core.get()
    if core is None:
        raise RuntimeError(f"{caller} works only in code that a core runs: a leaf or a kernel")
    return core


def core_id() -> int:
    """Return the logical id of the core that runs the caller: AICs from 0, then AIVs."""
    return _this_core("core_id()").id


def core_kind() -> CoreKind:
    """Tell whether an "aic" or an "aiv" runs the caller."""
    return _this_core("core_kind()").kind


def printf(template: str, *values: object) -> None:
    """Print into the calling core's buffer, with C's conversions. Floats are stored as float32."""
    _this_core("printf()").printer.printf(template, *values)


def occupy(nanoseconds: int) -> None:
    """Take device time and do nothing else, as a leaf."""
    core = running_core.get()
    assert core
    core.actor.sleep(nanoseconds)
