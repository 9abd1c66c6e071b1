"""The marks of what the scalar unit loads and stores. A store to GM waits in the cache until its line is cleaned."""

from typing import NamedTuple

import numpy as np

from devemu.aicore.addresses import Space, Span
from devemu.aicore.unknowns import History, Unknown
from devemu.checker.uninitialized.memories import Memories
from devemu.frames import Site


class _Store(NamedTuple):
    span: Span
    unknown: Unknown | None
    site: Site


def _bytes(unknown: Unknown, size: int) -> bytes:
    return (unknown.bits % (1 << 8 * size)).to_bytes(size, "little")


class ScalarAccesses:
    def __init__(self, memories: Memories, line_size: int) -> None:
        self._memories = memories
        self._line_size = line_size
        self._cached: dict[int, dict[tuple[int, int], _Store]] = {}
        """The stores in each dirty line, by address and size, oldest first."""
        self._has_cached_marks = False

    def load(self, span: Span, site: Site) -> Unknown | None:
        memories, space, address = self._memories, span.pointer.space, span.pointer.address
        is_clean = memories.spaces[space].is_clean(span)
        if is_clean and not (self._has_cached_marks and space is Space.GM):
            return None
        marks: dict[int, tuple[int, History]] = {}
        if not is_clean:
            place = memories.of_span(span)
            found, numbers = place.marks(), place.numbers()
            marked = np.flatnonzero(found)
            for at in marked.tolist():
                history = memories.history(place, int(numbers.flat[at]), marked, site)
                marks[address + at] = int(found.flat[at]), history
        if space is Space.GM:
            self._apply_cached_stores(address, marks)
        own = {at - address: mark for at, mark in marks.items() if 0 <= at - address < span.size}
        if not own:
            return None
        history = max((history for _, history in own.values()), key=lambda each: each.used is not None)
        return Unknown(sum(bits << 8 * at for at, (bits, _) in own.items()), history)

    def _apply_cached_stores(self, address: int, marks: dict[int, tuple[int, History]]) -> None:
        for (start, size), store in self._cached.get(address // self._line_size, {}).items():
            for at, bits in enumerate(_bytes(store.unknown, size) if store.unknown else bytes(size), start):
                if bits and store.unknown:
                    marks[at] = bits, store.unknown.history
                else:
                    marks.pop(at, None)

    def store(self, span: Span, unknown: Unknown | None, site: Site) -> None:
        if span.pointer.space is not Space.GM:
            self._write(span, unknown, site)
            return
        stores = self._cached.setdefault(span.pointer.address // self._line_size, {})
        stores.pop((span.pointer.address, span.size), None)
        stores[span.pointer.address, span.size] = _Store(span, unknown, site)
        self._has_cached_marks |= unknown is not None

    def write_back(self, address: int | None) -> None:
        for line in list(self._cached) if address is None else [address // self._line_size]:
            for store in self._cached.pop(line, {}).values():
                self._write(*store)

    def _write(self, span: Span, unknown: Unknown | None, site: Site) -> None:
        if unknown is None:
            self._memories.spaces[span.pointer.space].clear(span)
            return
        place = self._memories.of_span(span)
        marks = np.frombuffer(_bytes(unknown, span.size), np.uint8).reshape(place.full_shape)
        place.put(marks, self._memories.number(place, unknown.history, site))
