"""A core's memories. Every access that a kernel makes goes through `Storage.access`."""

import functools
import zlib
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from devemu.aicore.core import Core
from devemu.aicore.rules import Checker, RuleError
from devemu.frames import Site, quote_lines, users_site
from devemu.machine.layout import Regions

BLOCK = 32
"""Bytes in a data block: the unit of copies, and the alignment of most operands."""


class Space(Enum):
    """The values are the profile's keys under `memory`."""

    GM = "gm"
    UB = "ub"
    L1 = "l1"
    L0A = "l0a"
    L0B = "l0b"
    L0C = "l0c"
    BT = "bt"

    __hash__ = object.__hash__  # Enum's own is slow


@dataclass(eq=False, slots=True)
class Extent:
    """The tensor or buffer that a pointer was derived from."""

    start: int
    stop: int
    name: str = ""
    taken_away: tuple[str, Site] | None = None
    """What has ended the kernel's right to use it, and where."""
    is_used: bool = False


class Pointer(NamedTuple):
    space: Space
    address: int
    extent: Extent | None = None

    def __add__(self, offset: int) -> "Pointer":  # type: ignore[override]
        return Pointer(self.space, self.address + offset, self.extent)


class Span(NamedTuple):
    """An operand: runs of equal size, a pitch apart."""

    pointer: Pointer
    size: int
    rows: int
    pitch: int
    bytes: np.ndarray
    """From the first to the last."""

    @property
    def area(self) -> tuple[int, int, int, int]:
        return self.pointer.address, self.size, self.rows, self.pitch

    def runs(self) -> np.ndarray:
        return np.ndarray((self.rows, self.size), np.uint8, self.bytes, 0, (self.pitch, 1))


@functools.cache
def _garbage(size: int) -> np.ndarray:
    scrambled = (np.arange(1, size // 4 + 2, dtype=np.uint32) * np.uint32(0x9E3779B1)) | np.uint32(0x40404041)
    return scrambled.view(np.uint8)[:size]


class Storage:
    def __init__(self, core: Core, checker: Checker) -> None:
        self._core = core
        self._checker = checker
        self._on_chip: dict[Space, np.ndarray] = {}
        self.block = np.frombuffer(core.header.memory.bytes, np.uint8)
        """The whole shared block, in which GM addresses count."""

    def size_of(self, space: Space) -> int:
        size: int = getattr(self._core.profile.memory, space.value)
        return size

    def access(self, at: Pointer, size: int, alignment: int = 1, rows: int = 1, pitch: int = 0) -> Span:
        """The bytes themselves, once the rules allow them."""
        space, start, extent = at
        end = start + (rows - 1) * pitch + size
        if start % alignment:
            offset = start - extent.start if extent and space is Space.GM else start
            self._checker.complain("misaligned", f"{space.name} offset {offset} is not a multiple of {alignment}")
        if space is Space.GM:
            memory = self.block
        else:
            memory = self._on_chip.get(space)  # type: ignore[assignment]
            if memory is None:
                memory = self._on_chip[space] = self._power_up(space)
            if size and not 0 <= start <= end <= len(memory):
                raise RuleError("out-of-bounds", f"bytes {start}..{end} of {space.name}, which has {len(memory)}")
        if extent and size:
            extent.is_used = True
            if extent.taken_away or not extent.start <= start <= end <= extent.stop:
                self._trespass(at, extent, end)
        return Span(at, size, rows, pitch, memory[start:end])

    def checksum(self) -> int:
        """Of all that is on the chip."""
        return sum(zlib.crc32(memory.data) for memory in self._on_chip.values())

    def _trespass(self, at: Pointer, extent: Extent, end: int) -> None:
        if extent.taken_away:
            what, site = extent.taken_away
            here = users_site()
            self._checker.complain(
                "queue-misuse", f"{extent.name} is used after {what}\n{quote_lines(site, here)}", here
            )
        if extent.start <= at.address <= end <= extent.stop:
            return
        area = f"bytes {at.address - extent.start}..{end - extent.start}"
        whole = f"{extent.name or 'a tensor'} in {at.space.name}, which has {extent.stop - extent.start}"
        message = f"an access reaches {area} of {whole}"
        regions = Regions.of(self._core.profile)
        if at.space is Space.GM and not regions.gm <= at.address <= end <= regions.uninitialized:
            raise RuleError("out-of-bounds", message)
        self._checker.complain("out-of-bounds", message)

    def _power_up(self, space: Space) -> np.ndarray:
        core = self._core
        if core.profile.kernel.split_cores and (space is Space.UB) != (core.kind == "aiv"):
            raise lacking(core, space.name)
        return _garbage(self.size_of(space)).copy()


def lacking(core: Core, what: str) -> RuleError:
    other = "aiv" if core.kind == "aic" else "aic"
    return RuleError(
        "limit-exceeded",
        f"an {core.kind.upper()} has no {what} (kernel.split_cores); put this under `if asc.ascend_is_{other}():`",
    )
