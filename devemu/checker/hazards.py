"""Each operation against what came before it on the same core: unordered accesses."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from devemu.aicore.addresses import Pointer, Space, Span
from devemu.aicore.flags import PipeID
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.records import Effect, Instruction, next_order
from devemu.aicore.registers import Result
from devemu.aicore.rules import Reporter
from devemu.aicore.wording import barrier
from devemu.checker import messages
from devemu.checker.clocks import Access, Clock, Clocks
from devemu.checker.conflicts import Conflict, describe
from devemu.checker.patches import Bounds, Patch, Patches
from devemu.checker.under_way import UnderWay
from devemu.frames import Site, is_bare, quote_lines
from devemu.structures import dataclass

_GM, _L0C, _MOVE = Space.GM, Space.L0C, Effect.MOVE
_S, _FIX = PipeID.PIPE_S.value, PipeID.PIPE_FIX.value
_MOST_PUT_OFF = 1 << 12
_MOST_LEFT_APART = 16
"""At first a write on the chip leaves so many patches apart, since the next turn of a loop would split them again."""
_MOST_EVER_LEFT_APART = 512


@dataclass(slots=True)
class _Touched:
    """The patches of an instruction that touches only the chip. They hold while the version does."""

    version: int
    reads: list[Patch]
    writes: list[Patch]
    all: list[Patch]
    needs_joining: bool


_NOTHING = _Touched(-1, [], [], [], False)


def _has_waited_for_a_fixpipe(patch: Patch, earlier: Access) -> bool:
    """Tell whether unit flags have handed a small product to a fixpipe, and from there to the next multiply."""
    fixpipe = patch.reads.get(_FIX)
    return earlier.is_small_product and fixpipe is not None and fixpipe.has_unit_flag


def _is_polled_again(later: Access, patch: Patch, earlier: Access) -> bool:
    """Tell whether a copy repeats the one whose result a scalar has read, as in the vendor's IBWait, with no flag.

    It changes nothing, unless another core has written meanwhile. Then the copy is a wait, or is reported as a race.
    """
    return earlier.pipe == _S and later.fetch is not None and bool(patch.write and patch.write.fetch == later.fetch)


class Hazards:
    """`_judge` has the rules. Most instructions plainly meet nothing that is under way, and `_admit` takes those."""

    def __init__(self, reporter: Reporter, front_end: FrontEnd, clocks: Clocks) -> None:
        self._reporter = reporter
        self._front_end = front_end
        self._clocks = clocks
        self._patches = Patches()
        self._under_way = UnderWay()
        self._put_off: list[tuple[Span, Access, bool]] = []
        """Accesses to GM that had no hazard, and whether each wrote. They enter the patches only once another may."""
        self._is_at_rest = not reporter.is_pedantic
        """Only the scalar unit has touched memory since all pipes met, so its loads can have no hazard."""
        self._loads: list[tuple[Instruction, int, Clock]] = []
        """Such loads from the chip. They too enter the patches only once another pipe may meet them."""
        self._most_left_apart = 0 if reporter.is_pedantic else _MOST_LEFT_APART
        self._joined: set[tuple[int, int, int, int]] = set()
        self._has_bare_work = False
        self._conflicts: list[Conflict] = []
        """Those of the current instruction. One finding tells of them all."""
        self._bounds: Bounds = {}
        """Those of the span that is being judged, once one is needed. Each of thousands of patches can need its own."""
        self._reported: set[tuple[Site, bool]] = set()
        self._gm_changes = 0
        """It counts the block's writes to GM, and its waits for other cores."""
        self._last_stores: dict[int, Access] = {}
        """Each pipe's, to GM."""
        self._results: dict[str, tuple[Result, Access]] = {}
        """What the vector pipe has last written to each register."""

    def waited_for_others(self) -> None:
        self._gm_changes += 1

    def all_pipes_met(self) -> None:
        self._patches.forget_gm()
        self._under_way.clear()
        self._put_off.clear()
        self._loads.clear()
        self._is_at_rest = not self._reporter.is_pedantic  # which asks whether each write is ever read

    def returns(self) -> None:
        for store in self._last_stores.values():
            if store.number > self._clocks.known[_S][store.pipe]:
                headline = f"the function returns while {PipeID(store.pipe).name} may still be writing to GM"
                why = "Unless its runtime waits for the pipes, the next task can read the old data."
                fix = f"Fix: end it with {barrier('PIPE_ALL', store.site)}."
                self._reporter.warn("pipe-race", f"{headline}\n{quote_lines(store.site)}\n{why}\n{fix}", store.site)

    def before_work(self, instruction: Instruction) -> None:
        """Judge any instruction that touches memory."""
        if self._is_at_rest:
            self._end_rest()
        self._before(instruction)

    def scalar(self, instruction: Instruction) -> None:
        """Judge the scalar unit's access to one element."""
        reads = instruction.reads
        if not reads or reads[0].pointer.space is _GM:
            self._before(instruction)
            return
        issued, known = self._clocks.issued, self._clocks.known[_S]
        issued[_S] += 1
        if self._is_at_rest:
            self._loads.append((instruction, issued[_S], known))
            if len(self._loads) == _MOST_PUT_OFF:
                self._end_rest()
            return
        access = Access(_S, issued[_S], instruction.site, instruction.order, known)
        self._has_bare_work |= is_bare(access.site)
        self._patches.make_room()
        patches = self._patches.of(reads[0])
        if not self._admit(_Touched(0, patches, [], patches, False), access):
            self._judge(reads, (), access)

    def _end_rest(self) -> None:
        self._is_at_rest = False
        for load, number, known in self._loads:
            access = Access(_S, number, load.site, load.order, known)
            self._has_bare_work |= is_bare(load.site)
            for patch in self._patches.of(load.reads[0]):
                if not (patch.write and patch.write.order > access.order):  # a later store stands for the load too
                    patch.reads[_S] = access
        self._loads.clear()

    def _before(self, instruction: Instruction) -> None:
        reads, writes = instruction.reads, instruction.writes
        access = self._clocks.start(instruction, self._fetch_of(instruction))
        if is_bare(access.site):
            self._has_bare_work = True
        on_chip = self._put_off_gm(access, reads, writes)
        if not on_chip:
            self._catch_up()
            self._judge(reads, writes, access)
        elif not self._admit(self._touched(*on_chip), access):
            self._judge(*on_chip, access)
        if type(instruction.subject) is Result:
            self._in_register(instruction.subject, access)

    def repeater(self, instruction: Instruction) -> Callable[[], None]:
        """Return what judges an instruction each time that it comes again."""
        clocks, patches, issued = self._clocks, self._patches, self._clocks.issued
        pipe, site, reads, writes = int(instruction.pipe), instruction.site, instruction.reads, instruction.writes
        on_chip = [[span for span in spans if span.pointer.space is not _GM] for spans in (reads, writes)]
        touched, has_unit_flag = _NOTHING, instruction.has_unit_flag
        in_gm = reads if len(on_chip[0]) < len(reads) else writes if len(on_chip[1]) < len(writes) else None

        def judge() -> None:
            nonlocal touched
            if self._is_at_rest:
                self._end_rest()
            if touched.version != patches.version:
                touched = self._touched(*on_chip)
                touched.reads, touched.all = list(set(touched.reads)), list(set(touched.all))
            number = issued[pipe] = issued[pipe] + 1
            access = Access(pipe, number, site, next_order(), clocks.known[pipe], None, has_unit_flag)
            if in_gm:
                access.fetch = self._fetch_of(instruction)
                if not self._is_clear(in_gm[0], access, in_gm is writes):
                    self._catch_up()
                    self._judge(reads, writes, access)
                    return
                self._put_off.append((in_gm[0], access, in_gm is writes))
            if not self._admit(touched, access):
                self._judge(on_chip[0], on_chip[1], access)

        def judge_in_full() -> None:
            instruction.order = next_order()
            self.before_work(instruction)

        return judge if instruction.subject is None else judge_in_full

    def _fetch_of(self, instruction: Instruction) -> object:
        """Return the instruction's `Access.fetch`, and count it if it changes GM."""
        reads, writes = instruction.reads, instruction.writes
        if writes and writes[0].pointer.space is _GM:
            self._gm_changes += 1
        elif instruction.effect is _MOVE and reads and writes and reads[0].pointer.space is _GM:
            return reads[0].area, writes[0].area, self._gm_changes
        return None

    def _put_off_gm(
        self, access: Access, reads: Sequence[Span], writes: Sequence[Span]
    ) -> tuple[list[Span], list[Span]] | None:
        """Return the reads and writes on the chip, if those in GM can have no hazard."""
        is_clear, in_gm = True, []
        on_chip: tuple[list[Span], list[Span]] = [], []
        for is_write, spans in (False, reads), (True, writes):
            for span in spans:
                if span.pointer.space is _GM:
                    is_clear &= self._is_clear(span, access, is_write)
                    in_gm.append((span, access, is_write))
                else:
                    on_chip[is_write].append(span)
        if not is_clear:
            return None
        self._put_off += in_gm
        return on_chip

    def _is_clear(self, span: Span, access: Access, is_write: bool) -> bool:
        """Note an access to GM, and tell whether it can be put off."""
        if is_write and access.pipe != _S:
            self._last_stores[access.pipe] = access
        is_alone = self._under_way.add(span, access.pipe, access.number, is_write, access.known)
        return is_alone and len(self._put_off) < _MOST_PUT_OFF

    def _catch_up(self) -> None:
        for span, access, is_write in self._put_off:
            patches = self._patches.of(span)
            for patch in patches:
                if is_write and not access.atomic:
                    patch.write, patch.reads = access, {}
                else:
                    patch.reads[(access.pipe, access.atomic) if is_write else access.pipe] = access
            if is_write and not access.atomic and len(patches) > 1:
                self._patches.join(span)
        self._put_off.clear()

    def _touched(self, reads: Sequence[Span], writes: Sequence[Span]) -> _Touched:
        patches = self._patches
        patches.make_room()
        while True:  # one span can split the patches of another
            version, read, written = patches.version, [], []
            for span in reads:
                read += patches.of(span)
            for span in writes:
                written += patches.of(span)
            if version == patches.version:
                return _Touched(version, read, written, read + written, len(written) > self._most_left_apart)

    def _admit(self, touched: _Touched, access: Access) -> bool:
        """Enter an access on the chip if all that it meets is complete, or is ordered by the compiler."""
        if touched.needs_joining:
            return False
        known, under_way = access.known, []
        for patch in touched.all:
            if (other := patch.write) and other.number > known[other.pipe]:
                under_way.append(other)
        for patch in touched.writes:
            for other in patch.reads.values():
                if other.number > known[other.pipe]:
                    under_way.append(other)
        if under_way and not self._clocks.orders_all(under_way, access, self._has_bare_work):
            return False
        for patch in touched.writes:
            patch.write, patch.reads = access, {}
        for patch in touched.reads:
            patch.reads[access.pipe] = access
        return True

    def _judge(self, reads: Sequence[Span], writes: Sequence[Span], access: Access) -> None:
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

    def _in_register(self, result: Result, access: Access) -> None:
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
        if len(patches) > (1 if is_gm else max(1, self._most_left_apart)):
            self._patches.join(span)
            if not is_gm:
                self._note_join(span)

    def _note_join(self, span: Span) -> None:
        """If a loop keeps splitting the same area, as PTO's reductions do, it is quicker to leave that apart."""
        if span.area in self._joined:
            self._most_left_apart = min(2 * self._most_left_apart, _MOST_EVER_LEFT_APART)
        elif len(self._joined) < _MOST_EVER_LEFT_APART:
            self._joined.add(span.area)

    def copy_in_flight(self, span: Span, start: int, end: int) -> Site | None:
        """Return the site of a copy into those bytes that the scalar pipe has not waited for."""
        self._catch_up()
        known = self._clocks.known[_S]
        for patch in self._patches.of(Span(Pointer(span.pointer.space, start), end - start, 1, 0, span.bytes)):
            for each in patch.write, *(other for other in patch.reads.values() if other.atomic):
                if each and each.pipe != _S and each.number > known[each.pipe]:
                    return each.site
        return None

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
