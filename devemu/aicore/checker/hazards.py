"""Each operation against what came before it on the same core: unordered accesses, and never-written data."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from devemu.aicore.checker import wording
from devemu.aicore.checker.clocks import Clocks
from devemu.aicore.checker.garbage import GmGarbage
from devemu.aicore.checker.outside import Outside
from devemu.aicore.flags import PipeID
from devemu.aicore.rules import Checker
from devemu.aicore.storage import Space, Span
from devemu.checker.shadow import Shadow, Stretch
from devemu.frames import Site, quote_lines

_GM, _S = Space.GM, PipeID.PIPE_S.value
_HAZARDS = {(True, False): "read after write", (False, True): "write after read", (True, True): "write after write"}


class Access(NamedTuple):
    pipe: int
    number: int
    site: Site


def _runs(span: Span) -> Iterator[tuple[int, int]]:
    start, size, rows, pitch = span.area
    if rows == 1 or pitch <= size:
        yield start, start + (rows - 1) * pitch + size
    else:
        yield from ((at, at + size) for at in range(start, start + rows * pitch, pitch))


class Hazards:
    def __init__(self, checker: Checker, clocks: Clocks, outside: Outside, garbage: GmGarbage | None) -> None:
        self._checker = checker
        self._clocks = clocks
        self._outside = outside
        self._gm_garbage = garbage
        self._on_chip: dict[Space, Shadow] = {}
        """A stretch's mark says that it has never been written."""
        self._in_gm: dict[int, Shadow] = {}
        """By tensor."""

    def all_pipes_met(self) -> None:
        self._in_gm.clear()

    def run(
        self,
        pipe: int,
        site: Site,
        work: Callable[[], object],
        reads: Sequence[Span],
        writes: Sequence[Span],
        effect: str,
    ) -> None:
        """`effect` is "compute", "atomic", "move" (of one span to another, byte for byte) or "shuffle"."""
        issued = self._clocks.issued
        issued[pipe] += 1
        access, garbage = Access(pipe, issued[pipe], site), []
        for span in reads:
            if (garbage := self._read(span, access)) and effect in ("compute", "atomic"):
                self._complain_of_garbage(span, access, *garbage[0])
        for span in writes:
            self._write(span, access, effect == "atomic")
            if span.pointer.space is _GM:
                self._outside.before_copy_out(span, access, effect == "atomic")
        if garbage and effect == "move":
            self._carry(garbage, reads[0], writes[0])
        work()
        for span in reads:
            if span.pointer.space is _GM:
                self._outside.after_copy_in(span, access)

    def scalar(self, span: Span, site: Site, is_writing: bool) -> None:
        issued = self._clocks.issued
        issued[_S] += 1
        access = Access(_S, issued[_S], site)
        if is_writing:
            self._write(span, access, False)
        elif garbage := self._read(span, access):
            self._complain_of_garbage(span, access, *garbage[0])
        if span.pointer.space is _GM:
            self._outside.through_cache(span, access, is_writing, self._copy_in_flight)

    def spoil(self, span: Span) -> None:
        """What an operation has just written there is arbitrary."""
        for start, end in _runs(span):
            self._mark(span, start, end)

    def _shadow(self, span: Span) -> Shadow:
        at = span.pointer
        if at.space is _GM:
            tensor = at.extent.start if at.extent else 0
            return self._in_gm.get(tensor) or self._in_gm.setdefault(tensor, Shadow(False))
        return self._on_chip.get(at.space) or self._on_chip.setdefault(at.space, Shadow(True))

    def _marks_in_gm(self, span: Span) -> GmGarbage | None:
        """If there are any that it could meet."""
        return self._gm_garbage if span.pointer.space is _GM and self._gm_garbage and self._gm_garbage.exists else None

    def _read(self, span: Span, access: Access) -> list[tuple[int, int]]:
        """Return the parts that were never written."""
        shadow, pipe, clocks, garbage = self._shadow(span), access.pipe, self._clocks, []
        in_gm = self._marks_in_gm(span)
        for start, end in _runs(span):
            for at in shadow.within(start, end):
                stretch = shadow.stretches[at]
                if (write := stretch.write) and write.number > clocks.known[pipe][write.pipe]:
                    self._unordered(span, shadow.starts[at : at + 2], write, access, (True, False))
                stretch.reads[pipe] = access
                if stretch.mark:
                    garbage.append((shadow.starts[at], shadow.starts[at + 1]))
            if in_gm:
                garbage += in_gm.within(start, end)
        return garbage

    def _write(self, span: Span, access: Access, is_atomic: bool) -> None:
        shadow, pipe, clocks = self._shadow(span), access.pipe, self._clocks
        in_gm = self._marks_in_gm(span)
        for start, end in _runs(span):
            indices = shadow.within(start, end)
            for at in indices:
                stretch = shadow.stretches[at]
                for read in stretch.reads.values():
                    if read.number > clocks.known[pipe][read.pipe] and read is not access:
                        self._unordered(span, shadow.starts[at : at + 2], read, access, (False, True))
                if (write := stretch.write) and write is not access:
                    if write.number > clocks.known[pipe][write.pipe] and not (is_atomic and write.pipe == pipe):
                        self._unordered(span, shadow.starts[at : at + 2], write, access, (True, True))
                    if self._checker.is_pedantic and len(indices) == 1:
                        self._suspect_waste(span, stretch, access, start, end)
            shadow.overwrite(indices, access, False)
            if in_gm:
                in_gm.mark(start, end, False)

    def _copy_in_flight(self, span: Span, start: int, end: int) -> Site | None:
        """The site of a copy into those bytes that the scalar pipe has not waited for."""
        shadow, known = self._shadow(span), self._clocks.known[_S]
        writes = (shadow.stretches[at].write for at in shadow.within(start, end))
        return next((each.site for each in writes if each and each.pipe != _S and each.number > known[each.pipe]), None)

    def _carry(self, garbage: list[tuple[int, int]], source: Span, target: Span) -> None:
        """Both have the same rows."""
        for start, end in garbage:
            first = max(0, (start - source.pointer.address - source.size) // source.pitch + 1) if source.pitch else 0
            for row in range(first, source.rows):
                begin = source.pointer.address + row * source.pitch
                if begin >= end:
                    break
                shift = target.pointer.address + row * target.pitch - begin
                self._mark(target, max(start, begin) + shift, min(end, begin + source.size) + shift)

    def _mark(self, span: Span, start: int, end: int) -> None:
        if span.pointer.space is not _GM:
            shadow = self._shadow(span)
            for at in shadow.within(start, end):
                shadow.stretches[at].mark = True
        elif self._gm_garbage:
            self._gm_garbage.mark(start, end, True)

    def _unordered(
        self, span: Span, area: list[int], earlier: Access, later: Access, writes: tuple[bool, bool]
    ) -> None:
        if self._clocks.is_ordered_anyway(earlier.pipe, later.pipe) or self._checker.has_said("pipe-race", later.site):
            return
        what = wording.bytes_of(span.pointer, *area)
        headline = (
            f"{PipeID(later.pipe).name} {'writes' if writes[1] else 'reads'} {what}, which "
            f"{PipeID(earlier.pipe).name} may still be {'writing' if writes[0] else 'reading'} ({_HAZARDS[writes]})"
        )
        fix = f"{wording.ordering(earlier.pipe, later.pipe)} {wording.between(earlier.site, later.site)}"
        self._checker.complain("pipe-race", wording.two_lines(headline, earlier.site, later.site, fix), later.site)

    def _complain_of_garbage(self, span: Span, access: Access, start: int, end: int) -> None:
        if not self._checker.has_said("uninitialized", access.site):
            headline = f"{PipeID(access.pipe).name} uses {wording.bytes_of(span.pointer, start, end)}"
            fix = "write them first, or use fewer. A copy of never-written bytes is never-written too"
            message = f"{headline}, which were never written\n{quote_lines(access.site)}\nFix: {fix}."
            self._checker.complain("uninitialized", message, access.site)

    def _suspect_waste(self, span: Span, stretch: Stretch, access: Access, start: int, end: int) -> None:
        if not stretch.reads and span.pointer.space is not _GM:
            headline = f"{wording.bytes_of(span.pointer, start, end)} are overwritten before anything has read them"
            self._checker.warn("unused", f"{headline}\n{quote_lines(stretch.write.site, access.site)}", access.site)
