"""Accesses to GM that have had no hazard. They enter the patches only once another may."""

import numpy as np

from devemu.aicore.addresses import Pointer, Space, Span
from devemu.checker.clocks import Access
from devemu.checker.hazards.patches import Patches
from devemu.checker.hazards.under_way import UnderWay

_LONGEST = 1 << 12
_NO_BYTES = np.empty(0, np.uint8)
"""Patches go by addresses alone."""


class Backlog:
    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self._under_way = UnderWay()
        self.entries: list[tuple[tuple[int, int, int, int], Access, bool]] = []
        """Each has its area, which takes less room than a span, and says whether it wrote."""
        self.last_stores: dict[int, Access] = {}
        """By pipe."""

    def has_room_for(self, span: Span, access: Access, is_write: bool) -> bool:
        """Take note of any access to GM, and tell whether it can be put off."""
        if is_write:
            self.last_stores[access.pipe] = access
        is_alone = self._under_way.add(span.area, access.pipe, access.number, is_write, access.known)
        return is_alone and len(self.entries) < _LONGEST

    def catch_up(self) -> None:
        for (address, size, rows, pitch), access, is_write in self.entries:
            span = Span(Pointer(Space.GM, address), size, rows, pitch, _NO_BYTES)
            patches = self._patches.of(span)
            for patch in patches:
                if is_write and not access.atomic:
                    patch.write, patch.reads = access, {}
                else:
                    patch.reads[(access.pipe, access.atomic) if is_write else access.pipe] = access
            if is_write and not access.atomic and len(patches) > 1:
                self._patches.join(span)
        self.entries.clear()

    def all_pipes_met(self) -> None:
        self._patches.forget_gm()
        self._under_way.clear()
        self.entries.clear()
