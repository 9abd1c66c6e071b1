"""The scalar unit's data cache: private, write-back and not coherent. Copies pass it by."""

import numpy as np

from devemu.aicore.core import Core
from devemu.aicore.storage import Storage


class DataCache:
    def __init__(self, core: Core, storage: Storage) -> None:
        self._core = core
        self._gm = storage.block
        self._size = core.profile.kernel.cache_line
        self._lines: dict[int, np.ndarray] = {}
        self._dirty: set[int] = set()

    def view(self, address: int, size: int, writing: bool) -> np.ndarray:
        """The cached bytes of one aligned scalar."""
        offset = address % self._size
        start = address - offset
        if start not in self._lines:
            self._lines[start] = self._gm[start : start + self._size].copy()
        if writing:
            self._dirty.add(start)
        return self._lines[start][offset : offset + size]

    def is_stale(self, address: int, size: int) -> bool:
        start = address - address % self._size
        if start not in self._lines or start in self._dirty:
            return False
        return bool((self.view(address, size, False) != self._gm[address : address + size]).any())

    def checksum(self) -> int:
        return hash(tuple(self._lines[start].tobytes() for start in sorted(self._dirty)))

    def clean_and_invalidate(self, address: int | None = None) -> None:
        """One line, or all. A dirty one is written back whole, over whatever others have put there."""
        for start in list(self._lines) if address is None else [address - address % self._size]:
            line = self._lines.pop(start, None)
            if line is not None and start in self._dirty:
                self._dirty.remove(start)
                self._gm[start : start + self._size] = line
                self._core.announce_write()
