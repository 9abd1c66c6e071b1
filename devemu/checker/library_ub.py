"""Finds data that a call of the vendor's library has destroyed, in the part of UB that it keeps for itself."""

from collections.abc import Iterator, Sequence

import numpy as np

from devemu.aicore.addresses import Space, Span
from devemu.aicore.records import Instruction, Observed
from devemu.aicore.table.rearranging import LIBRARY_UB, LIBRARY_UB_OPCODE
from devemu.checker import messages
from devemu.frames import Site, quote_lines

_UB = Space.UB


class LibraryUb:
    """A kernel may use that part, so long as it needs nothing there across such a call."""

    def __init__(self, arch: int, block: Observed) -> None:
        self._block = block
        self._area = LIBRARY_UB.get(arch, range(0))
        self._holds_data = np.zeros(len(self._area), bool)
        self._is_destroyed = np.zeros(len(self._area), bool)
        self._call: Site | None = None
        """The last call that has destroyed any."""

    def concerns(self, instruction: Instruction) -> bool:
        if self._area:
            for span in (*instruction.reads, *instruction.writes):
                if span.pointer.space is _UB and span.pointer.address + len(span.bytes) > self._area.start:
                    return True
        return False

    def before(self, instruction: Instruction) -> None:
        if not self.concerns(instruction):
            return
        if instruction.opcode == LIBRARY_UB_OPCODE:
            for _, places in self._within_area(instruction.arbitrary):
                if len(lost := places[self._holds_data[places]]):
                    self._holds_data[lost], self._is_destroyed[lost] = False, True
                    self._call = instruction.site
            return
        if self._call:
            for span, places in self._within_area(instruction.reads):
                if len(lost := places[self._is_destroyed[places]]):
                    self._report(self._call, instruction.site, span, lost + self._area.start)
        for _, places in self._within_area(instruction.writes):
            self._holds_data[places], self._is_destroyed[places] = True, False
        for _, places in self._within_area(instruction.arbitrary):
            self._holds_data[places] = False

    def _within_area(self, spans: Sequence[Span]) -> Iterator[tuple[Span, np.ndarray]]:
        """Yield the spans that reach the area, each with the places of its bytes there."""
        for span in spans:
            space, address = span.pointer.space, span.pointer.address
            if space is _UB and address + len(span.bytes) > self._area.start:
                places = address - self._area.start + np.arange(span.rows)[:, None] * span.pitch + np.arange(span.size)
                yield span, places[(places >= 0) & (places < len(self._area))]

    def _report(self, call: Site, use: Site, span: Span, lost: np.ndarray) -> None:
        what = messages.bytes_of(self._block.front_end, span.pointer, int(lost.min()), int(lost.max()) + 1)
        start = f"{self._area.start >> 10} KiB"
        headline = f"{what} are read after a call has overwritten them: the library uses UB from {start} as scratch"
        fix = f"keep what must outlast that call below {start}"
        self._block.reporter.complain("overlap", f"{headline}\n{quote_lines(call, use)}\nFix: {fix}.", use)
