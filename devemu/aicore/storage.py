"""A core's memories. Every access that a kernel makes goes through `Storage.access`."""

import functools
import zlib
from dataclasses import dataclass
from enum import Enum

import numpy as np

from devemu.aicore.core import Core
from devemu.aicore.rules import Checker, RuleError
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


@dataclass(frozen=True, slots=True)
class Pointer:
    space: Space
    address: int
    allocation: range = range(0)
    """In GM: the bytes of the tensor that it was derived from."""

    def __add__(self, offset: int) -> "Pointer":
        return Pointer(self.space, self.address + offset, self.allocation)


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

    def access(self, at: Pointer, size: int, alignment: int = 1) -> np.ndarray:
        """The bytes themselves, once the rules allow them."""
        start, end = at.address, at.address + size
        if start % alignment:
            offset = start - at.allocation.start
            self._checker.complain("misaligned", f"{at.space.name} offset {offset} is not a multiple of {alignment}")
        if at.space is Space.GM:
            if size and not at.allocation.start <= start <= end <= at.allocation.stop:
                self._overrun(at, size)
            return self.block[start:end]
        memory = self._on_chip.get(at.space)
        if memory is None:
            memory = self._on_chip[at.space] = self._power_up(at.space)
        if not 0 <= start <= end <= len(memory):
            raise RuleError("out-of-bounds", f"bytes {start}..{end} of {at.space.name}, which has {len(memory)}")
        return memory[start:end]

    def checksum(self) -> int:
        """Of all that is on the chip."""
        return sum(zlib.crc32(memory.data) for memory in self._on_chip.values())

    def _overrun(self, at: Pointer, size: int) -> None:
        offset, regions = at.address - at.allocation.start, Regions.of(self._core.profile)
        message = f"bytes {offset}..{offset + size} of a tensor in GM that has {len(at.allocation)}"
        if not regions.gm <= at.address <= regions.end - size:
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
