"""Telling when a kernel only polls GM, so that it can sleep instead of starving the cores beside it."""

from collections.abc import Hashable

import numpy as np

from devemu.aicore.addresses import Span
from devemu.aicore.cache import DataCache
from devemu.aicore.core import Core
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.rules import RuleError
from devemu.aicore.storage import Storage
from devemu.machine.waits import Wait

_READS_PER_LOOK = 64
_LARGEST_SPAN = 1 << 14
_MOST_SPANS = 1 << 10
_MOST_STATES = 1 << 12


class PollWatch:
    """A kernel that is back in the same state, with all that it has read unchanged, can only repeat itself."""

    def __init__(self, core: Core, storage: Storage, cache: DataCache, front_end: FrontEnd) -> None:
        self._core = core
        self._storage = storage
        self._cache = cache
        self._front_end = front_end
        self._seen: dict[tuple[int, int], tuple[np.ndarray, bytes]] = {}
        """By address and size: a view of GM, and what was there at the last read."""
        self._states: set[Hashable] = set()
        self._repeats = 0

    def before_read(self, span: Span, through_cache: bool = False) -> None:
        if len(span.bytes) > _LARGEST_SPAN or len(self._seen) > _MOST_SPANS:
            self._seen.clear()
            self._states.clear()
            return
        place, content = (span.pointer.address, len(span.bytes)), span.bytes.tobytes()
        seen = self._seen.get(place)
        if seen is None or seen[1] != content:
            self._seen[place] = span.bytes, content
            self._states.clear()
            return
        self._repeats += 1
        if self._repeats % _READS_PER_LOOK == 0:
            self._look(through_cache, through_cache and self._cache.is_stale(span))

    def _look(self, through_cache: bool, is_stale: bool) -> None:
        core = self._core
        state = self._front_end.program_state(), self._storage.checksum(), self._cache.checksum()
        if state not in self._states or not self._front_end.can_loop_forever():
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
            lambda _: any(view.tobytes() != content for view, content in self._seen.values()),
            core.header.gm_writes,
            why=Wait.GM_CHANGE,
            note=Wait.GM_CHANGE.text + hint,
            site=self._front_end.site(),
        )
        core.header.gm_pollers.fetch_add(-1)
