"""What makes two accesses by one core a hazard."""

from collections.abc import Sequence
from operator import attrgetter

from devemu.aicore.addresses import Space, Span
from devemu.aicore.flags import PipeID
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.registers import Result
from devemu.aicore.rules import Reporter
from devemu.checker import messages
from devemu.checker.clocks import Access, Clocks
from devemu.checker.hazards.conflicts import Conflict, describe
from devemu.checker.hazards.patches import Bounds, Patch, Patches
from devemu.frames import Site, quote_lines

_GM, _L0C = Space.GM, Space.L0C
_S, _FIX = PipeID.PIPE_S.value, PipeID.PIPE_FIX.value
_MOST_LEFT_APART, _MOST_EVER_LEFT_APART = 16, 512


def _has_waited_for_a_fixpipe(patch: Patch, earlier: Access) -> bool:
    """Tell whether unit flags have handed a small product to a fixpipe, and from there to the next multiply."""
    fixpipe = patch.reads.get(_FIX)
    return earlier.is_small_product and fixpipe is not None and fixpipe.has_unit_flag


def _is_polled_again(later: Access, patch: Patch, earlier: Access) -> bool:
    """Tell whether a copy repeats the one whose result a scalar has read, as in the vendor's IBWait, with no flag.

    It changes nothing, unless another core has written meanwhile. Then the copy is a wait, or is reported as a race.
    """
    return earlier.pipe == _S and later.fetch is not None and bool(patch.write and patch.write.fetch == later.fetch)


class Rules:
    def __init__(self, reporter: Reporter, front_end: FrontEnd, clocks: Clocks, patches: Patches) -> None:
        self._reporter = reporter
        self._front_end = front_end
        self._clocks = clocks
        self._patches = patches
        self.most_left_apart = 0 if reporter.is_pedantic else _MOST_LEFT_APART
        """A write on the chip leaves so many patches apart, since the next turn of a loop would split them again."""
        self._joined: set[tuple[int, int, int, int]] = set()
        self._conflicts: list[Conflict] = []
        """Those of the current instruction. One finding tells of them all."""
        self._bounds: Bounds = {}
        """Those of the span that is being judged, once one is needed. Each of thousands of patches can need its own."""
        self._reported: set[tuple[Site, bool]] = set()
        self._results: dict[str, tuple[Result, Access]] = {}
        """What the vector pipe has last written to each register."""

    def judge(self, reads: Sequence[Span], writes: Sequence[Span], access: Access) -> None:
        """Report what an access conflicts with, and enter it in the patches."""
        for span in (*reads, *writes):  # so that none splits the patches of another afterwards
            self._patches.of(span)
        displaced: dict[Patch, Access | None] = {}
        """The pipe's reads before this one. Work in place can overtake them."""
        for at, span in enumerate((*reads, *writes)):
            found, self._bounds = len(self._conflicts), {}
            if at < len(reads):
                self._share(span, access, None, displaced)
            elif access.atomic and span.pointer.space is _GM:
                self._share(span, access, access.atomic, {})
            else:
                self._write(span, access, displaced)
            self._conflicts[found:] = sorted(self._conflicts[found:], key=attrgetter("start"))
        if self._conflicts:
            self._report(access)

    def judge_register(self, result: Result, access: Access) -> None:
        if access.pipe != _S:
            self._results[result.register] = result, access
            return
        written, write = self._results.get(result.register, (None, access))
        if written is not result:  # the write is still in a stalled pipe
            write = access
        elif write.number <= self._clocks.known[_S][write.pipe] or self._clocks.is_ordered_anyway(write, access, True):
            return
        headline = f"PIPE_S reads the register {result.register}, which PIPE_V may still be writing (read after write)"
        fix = f"Fix: {messages.ordering(PipeID.PIPE_V, _S, access.site)} before the read."
        self._reporter.complain("pipe-race", f"{headline}\n{quote_lines(write.site, access.site)}\n{fix}", access.site)

    def _report(self, access: Access) -> None:
        conflicts, self._conflicts = self._conflicts, []
        # The compiler sees these, but the first is stalled. Whether its flag then deadlocks the core is not documented.
        certain = [each for each in conflicts if not self._clocks.is_compilers_concern(each.earlier, each.later)]
        report, conflicts = (self._reporter.complain, certain) if certain else (self._reporter.warn, conflicts)
        site = max(access, *(each.earlier for each in conflicts), key=lambda each: each.order).site
        if (site, bool(certain)) not in self._reported:
            self._reported.add((site, bool(certain)))
            report("pipe-race", describe(conflicts, self._front_end), site)

    def _share(self, span: Span, access: Access, atomic: object, displaced: dict[Patch, Access | None]) -> None:
        """Judge a read, or an atomic store of that kind."""
        pipe, clocks, is_gm = access.pipe, self._clocks, span.pointer.space is _GM
        key, writes = (pipe, atomic) if atomic else pipe, bool(atomic)
        for patch in self._patches.of(span):
            if (write := patch.write) and write.number > clocks.known[pipe][write.pipe]:
                self._unordered(span, patch, write, True, access, writes)
            for other in patch.reads.values() if is_gm else ():
                if other.atomic != atomic and other.number > clocks.known[pipe][other.pipe]:
                    self._unordered(span, patch, other, bool(other.atomic), access, writes)
            displaced.setdefault(patch, patch.reads.get(key))
            patch.reads[key] = access

    def _write(self, span: Span, access: Access, displaced: dict[Patch, Access | None]) -> None:
        pipe, clocks, is_gm = access.pipe, self._clocks, span.pointer.space is _GM
        patches = self._patches.of(span)
        for patch in patches:
            write, other = patch.write, displaced.get(patch)
            if other and other is not write and other.number > clocks.known[pipe][pipe]:
                self._unordered(span, patch, other, False, access, True)
            for other in patch.reads.values():
                if other.number > clocks.known[pipe][other.pipe] and not _is_polled_again(access, patch, other):
                    self._unordered(span, patch, other, is_gm and bool(other.atomic), access, True)
            if write and write is not access:
                if write.number > clocks.known[pipe][write.pipe]:
                    self._unordered(span, patch, write, True, access, True)
                if self._reporter.is_pedantic and not is_gm:
                    self._suspect_waste(span, patch, write, access)
            patch.write, patch.reads = access, {pipe: access} if patch.reads.get(pipe) is access else {}
        if len(patches) > (1 if is_gm else max(1, self.most_left_apart)):
            self._patches.join(span)
            if not is_gm:
                self._note_join(span)

    def _note_join(self, span: Span) -> None:
        """If a loop keeps splitting the same area, as PTO's reductions do, it is quicker to leave that apart."""
        if span.area in self._joined:
            self.most_left_apart = min(2 * self.most_left_apart, _MOST_EVER_LEFT_APART)
        elif len(self._joined) < _MOST_EVER_LEFT_APART:
            self._joined.add(span.area)

    def _unordered(self, span: Span, patch: Patch, earlier: Access, wrote: bool, later: Access, writes: bool) -> None:
        """Take note of two accesses to a patch that no flag or barrier orders, unless something else does."""
        if earlier is later:
            return
        if earlier.has_unit_flag and later.has_unit_flag:
            if span.pointer.space is _L0C and earlier.pipe != later.pipe:
                self._clocks.pass_unit_flag(earlier, later)
                return
            if _has_waited_for_a_fixpipe(patch, earlier):
                return
        if not self._clocks.is_ordered_anyway(earlier, later, wrote and not writes):
            for start, end in self._bounds_of(span, patch):
                self._conflicts.append(Conflict(earlier, wrote, later, writes, span.pointer, start, end))

    def _bounds_of(self, span: Span, patch: Patch) -> list[tuple[int, int]]:
        self._bounds = self._bounds or self._patches.bounds(span)
        return self._bounds[patch]

    def _suspect_waste(self, span: Span, patch: Patch, write: Access, access: Access) -> None:
        if any(each is not write for each in patch.reads.values()):
            return
        for start, end in self._bounds_of(span, patch):
            if end - start == (span.size if span.pitch > span.size else len(span.bytes)):
                what = messages.bytes_of(self._front_end, span.pointer, start, end)
                headline = f"{what} are overwritten before anything has read them"
                self._reporter.warn("unused", f"{headline}\n{quote_lines(write.site, access.site)}", access.site)
                return
