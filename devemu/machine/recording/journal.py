"""An append-only list of events in the shared memory. It stays readable whoever dies while writing."""

import pickle

from devemu.machine.interface import Memory
from devemu.machine.layout import JOURNAL_SIZE
from devemu.machine.recording.events import Event, Incident

_ENTRIES = 1 << 20
_COUNT, _USED, _DROPPED, _INDEX = range(4)
_DATA = 8 * (_INDEX + _ENTRIES)


class Journal:
    def __init__(self, memory: Memory, address: int) -> None:
        self._memory = memory
        self._address = address
        self._words = memory.counters(address, _INDEX + _ENTRIES)

    @property
    def dropped(self) -> int:
        return self._words.load(_DROPPED)

    @property
    def is_half_full(self) -> bool:
        return 2 * self._words.load(_USED) > JOURNAL_SIZE

    def append(self, event: Event) -> None:
        data = pickle.dumps(event)
        words = self._words
        # The last quarter is kept for incidents, so that a flood of log lines cannot hide a cause.
        quarters = 4 if isinstance(event, Incident) else 3
        room = (JOURNAL_SIZE - _DATA) * quarters // 4
        if words.load(_COUNT) < _ENTRIES * (quarters - 0.5) / 4 and words.load(_USED) + len(data) <= room:
            offset = words.fetch_add(_USED, len(data))
            if _DATA + offset + len(data) <= JOURNAL_SIZE:
                start = self._address + _DATA + offset
                self._memory.bytes[start : start + len(data)] = data
                words.store(_INDEX + words.fetch_add(_COUNT, 1), offset << 32 | len(data))
                return
        words.fetch_add(_DROPPED, 1)

    def read(self) -> list[Event]:
        events = []
        for number in range(self._words.load(_COUNT)):
            if entry := self._words.load(_INDEX + number):
                start = self._address + _DATA + (entry >> 32)
                events.append(pickle.loads(self._memory.bytes[start : start + (entry & 0xFFFFFFFF)]))
        return events

    def clear(self) -> None:
        used = self._words.load(_USED) + self.dropped
        if used:
            self._memory.clear(self._address, JOURNAL_SIZE if used > 1 << 12 else 1 << 12)
