"""Telling when a kernel only polls GM, so that it can sleep instead of starving the cores beside it."""

from collections.abc import Hashable

import numpy as np

from devemu.aicore.cache import DataCache
from devemu.aicore.core import Core
from devemu.aicore.loops import is_in_a_while_loop
from devemu.aicore.rules import RuleError
from devemu.aicore.storage import Storage
from devemu.frames import live_users_frames
from devemu.machine.waits import Wait

_READS_PER_LOOK = 64
_LARGEST_SPAN = 1 << 14
_MOST_SPANS = 1 << 10
_MOST_STATES = 1 << 12


class PollWatch:
    """A kernel that is back in the same state, with all that it has read unchanged, can only repeat itself."""

    def __init__(self, core: Core, storage: Storage, cache: DataCache) -> None:
        self._cache = cache
        self._core = core
        self._storage = storage
        self._seen: dict[tuple[int, int], bytes] = {}
        self._states: set[Hashable] = set()
        self._repeats = 0

    def before_read(self, address: int, size: int, through_cache: bool = False) -> None:
        if size > _LARGEST_SPAN or len(self._seen) > _MOST_SPANS:
            self._seen.clear()
            self._states.clear()
            return
        content = self._content(address, size)
        if self._seen.get((address, size)) != content:
            self._seen[address, size] = content
            self._states.clear()
            return
        self._repeats += 1
        if not self._repeats % _READS_PER_LOOK:
            self._look(through_cache, through_cache and self._cache.is_stale(address, size))

    def _content(self, address: int, size: int) -> bytes:
        return self._storage.block[address : address + size].tobytes()

    def _look(self, through_cache: bool, is_stale: bool) -> None:
        core = self._core
        frames = tuple((frame.f_lasti, *map(_snapshot, frame.f_locals.values())) for frame in live_users_frames())
        state = hash(frames), self._storage.checksum(), self._cache.checksum()
        if state not in self._states or not is_in_a_while_loop():
            if len(self._states) < _MOST_STATES:
                self._states.add(state)
            core.actor.ring_self()  # it may be polling and counting, so let the others run
            core.actor.pause(Wait.RUNNING)
            return
        self._states.clear()
        if is_stale and core.check != "off":  # even `warn` cannot carry on: the loop would never end
            raise RuleError(
                "stale-cache", "this loop polls a cached value that has changed in GM\nFix: call dcci in the loop."
            )
        hint = "; get_value sees it only after dcci, on both sides" if through_cache else ""
        core.header.gm_pollers.fetch_add(1)
        core.wait_until(
            lambda _: any(self._content(*span) != content for span, content in self._seen.items()),
            core.header.gm_writes,
            why=Wait.GM_CHANGE,
            plight=Wait.GM_CHANGE.text + hint,
        )
        core.header.gm_pollers.fetch_add(-1)


def _snapshot(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.nbytes <= _LARGEST_SPAN else id(value)
    is_plain = isinstance(value, int | float | np.generic | str | list | tuple | dict | set)
    return repr(value if is_plain else getattr(value, "__dict__", None))
