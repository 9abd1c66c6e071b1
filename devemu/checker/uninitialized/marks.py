"""The marks of one memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from devemu.aicore.addresses import Span
from devemu.aicore.unknowns import History
from devemu.machine.records import align

UNTOUCHED = 0
"""The number, in place of a history's, of bytes that are as they were at power-up."""
_PAGE = 4096


class Marks(ABC):
    bits: np.ndarray
    """It has a byte for each of the memory's, with a 1 for each bit that is not known."""
    numbers: np.ndarray
    """It has the number of each marked byte's history."""

    @abstractmethod
    def is_clean(self, span: Span) -> bool: ...

    @abstractmethod
    def clear(self, span: Span) -> None: ...

    @abstractmethod
    def history(self, number: int) -> History: ...

    @abstractmethod
    def number(self, history: History) -> int: ...

    def index(self, address: int) -> int:
        """Return where an address has its marks."""
        return address

    @abstractmethod
    def before_marking(self, span: Span) -> None:
        """Take note that some of those bytes are about to be marked."""

    def runs(self, span: Span) -> np.ndarray:
        return np.ndarray(
            (span.rows, span.size), np.uint8, self.bits, self.index(span.pointer.address), (span.pitch, 1)
        )


@cache
def _zeros(size: int) -> memoryview:
    return memoryview(bytes(size))


class LocalMarks(Marks):
    """Those of an on-chip memory or a register, for one block."""

    def __init__(self, size: int, is_written: bool = False, on_marking: Callable[[Span], None] | None = None) -> None:
        self._on_marking = on_marking
        # Most operands are clean and contiguous, and bytes are much quicker than arrays to compare and to fill.
        self._bytes = bytearray(size if is_written else 0)
        """It grows as far as the block writes. All beyond is marked."""
        self._view, self._zeros = memoryview(self._bytes), _zeros(1 << size.bit_length())[:size]
        self._histories: dict[int, History] = {}
        self._numbers: dict[History, int] = {}

    def _grow(self, end: int) -> None:
        end = min(align(end, _PAGE), len(self._zeros))
        if end > len(self._bytes):
            self._view.release()
            self._bytes += b"\xff" * (end - len(self._bytes))
            self._view = memoryview(self._bytes)

    @cached_property
    def bits(self) -> np.ndarray:  # type: ignore[override]
        self._grow(len(self._zeros))
        return np.frombuffer(self._bytes, np.uint8)

    @cached_property
    def numbers(self) -> np.ndarray:  # type: ignore[override]
        """Most blocks never need them."""
        return np.zeros(len(self._zeros), np.uint32)

    def is_clean(self, span: Span) -> bool:
        size, rows = span.size, span.rows
        if not size or self._bytes.startswith(self._zeros[: (rows - 1) * span.pitch + size], span.pointer.address):
            return True
        return rows > 1 and not self.runs(span).any()

    def clear(self, span: Span) -> None:
        if span.rows == 1:
            end = span.pointer.address + span.size
            if end > len(self._bytes):
                self._grow(end)
            self._view[span.pointer.address : end] = self._zeros[: span.size]
        else:
            self.runs(span)[...] = 0

    def before_marking(self, span: Span) -> None:
        if self._on_marking:
            self._on_marking(span)

    def history(self, number: int) -> History:
        return self._histories[number]

    def number(self, history: History) -> int:
        number = self._numbers.setdefault(history, len(self._numbers) + 1)
        self._histories[number] = history
        return number
