"""Where decoded calls are kept from one block to the next, and from one launch to the next.

A decoded call holds views of a core's memories. So the two are handed on together, to one block at a time.
"""

from collections import deque
from collections.abc import Collection, Hashable
from typing import Protocol

import numpy as np

from devemu.aicore.addresses import Space

_MOST_BYTES_IN_ONE = 1 << 22
_MOST_IDLE_BYTES = 1 << 25


class Sized(Protocol):
    size: int
    """Roughly what it takes of the host's memory."""


class DecodeCache:
    def __init__(self, serves: Hashable) -> None:
        self.serves = serves
        """It stands for all that a call's decoding can depend on, beside its key and the profile."""
        self.memories: dict[Space, np.ndarray] = {}
        """They hold whatever the last block has left."""
        self.calls: dict[Hashable, Sized] = {}
        self._size_of_calls = 0

    @property
    def size(self) -> int:
        return self._size_of_calls + sum(map(len, self.memories.values()))

    def add(self, key: Hashable, call: Sized) -> None:
        self.calls[key] = call
        self._size_of_calls += call.size

    def trim(self, wanted: Collection[Hashable]) -> None:
        """If the calls have grown many, keep only those with the wanted keys."""
        if self._size_of_calls > _MOST_BYTES_IN_ONE:
            self.calls = {key: call for key, call in self.calls.items() if key in wanted}
            self._size_of_calls = sum(call.size for call in self.calls.values())


class IdleCaches:
    """Those of one device in one process that no block is using."""

    def __init__(self) -> None:
        self._idle: deque[DecodeCache] = deque()
        """The one that was used last comes first."""
        self._size = 0

    def take(self, serves: Hashable) -> DecodeCache:
        for cache in self._idle:
            if cache.serves == serves:
                self._idle.remove(cache)
                self._size -= cache.size
                return cache
        return DecodeCache(serves)

    def give_back(self, cache: DecodeCache) -> None:
        if not cache.calls:
            return
        self._idle.appendleft(cache)
        self._size += cache.size
        while self._size > _MOST_IDLE_BYTES:
            self._size -= self._idle.pop().size
