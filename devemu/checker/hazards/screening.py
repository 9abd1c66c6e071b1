"""Takes each access by a core, and hands the rules those that are not plainly free of hazards."""

from collections.abc import Callable, Sequence

from devemu.aicore.addresses import Pointer, Space, Span
from devemu.aicore.flags import PipeID
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.records import Effect, Instruction, next_order
from devemu.aicore.registers import Result
from devemu.aicore.rules import Reporter
from devemu.aicore.wording import barrier
from devemu.checker.clocks import Access, Clock, Clocks
from devemu.checker.hazards.backlog import Backlog
from devemu.checker.hazards.patches import Patch, Patches
from devemu.checker.hazards.rules import Rules
from devemu.frames import Site, is_bare, quote_lines
from devemu.structures import dataclass

_GM, _MOVE, _S = Space.GM, Effect.MOVE, PipeID.PIPE_S.value
_MOST_LOADS = 1 << 12


@dataclass(slots=True)
class _Touched:
    """The patches of an instruction that touches only the chip. They hold while the version does."""

    version: int
    reads: list[Patch]
    writes: list[Patch]
    all: list[Patch]
    needs_joining: bool


_NOTHING = _Touched(-1, [], [], [], False)


class Hazards:
    def __init__(self, reporter: Reporter, front_end: FrontEnd, clocks: Clocks) -> None:
        self._reporter = reporter
        self._clocks = clocks
        self._patches = Patches()
        self._rules = Rules(reporter, front_end, clocks, self._patches)
        self._backlog = Backlog(self._patches)
        self._is_at_rest = not reporter.is_pedantic
        """Only the scalar unit has touched memory since all pipes met, so its loads can have no hazard."""
        self._loads: list[tuple[Instruction, int, Clock]] = []
        """Such loads from the chip. They enter the patches only once another pipe may meet them."""
        self._has_bare_work = False
        self._gm_changes = 0
        """It counts the block's writes to GM, and its waits for other cores."""

    def waited_for_others(self) -> None:
        self._gm_changes += 1

    def all_pipes_met(self) -> None:
        self._backlog.all_pipes_met()
        self._loads.clear()
        self._is_at_rest = not self._reporter.is_pedantic  # which asks whether each write is ever read

    def returns(self) -> None:
        for store in self._backlog.last_stores.values():
            if store.pipe != _S and store.number > self._clocks.known[_S][store.pipe]:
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
        reads, writes = instruction.reads, instruction.writes
        (span,) = reads or writes
        if span.pointer.space is _GM:
            self._before(instruction)
            return
        issued, known = self._clocks.issued, self._clocks.known[_S]
        issued[_S] += 1
        if self._is_at_rest and reads:
            self._loads.append((instruction, issued[_S], known))
            if len(self._loads) == _MOST_LOADS:
                self._end_rest()
            return
        access = Access(_S, issued[_S], instruction.site, instruction.order, known)
        self._has_bare_work |= is_bare(access.site)
        self._patches.make_room()
        patches = self._patches.of(span)
        if reads:
            touched = _Touched(0, patches, [], patches, False)
        else:
            touched = _Touched(0, [], patches, patches, len(patches) > self._rules.most_left_apart)
        if not self._admit(touched, access):
            self._rules.judge(reads, writes, access)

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
            self._backlog.catch_up()
            self._rules.judge(reads, writes, access)
        elif not self._admit(self._touched(*on_chip), access):
            self._rules.judge(*on_chip, access)
        if type(instruction.subject) is Result:
            self._rules.judge_register(instruction.subject, access)

    def repeater(self, instruction: Instruction) -> Callable[[], None]:
        """Return what judges an instruction each time that it comes again."""
        clocks, patches, issued = self._clocks, self._patches, self._clocks.issued
        pipe, site, reads, writes = int(instruction.pipe), instruction.site, instruction.reads, instruction.writes
        on_chip = [[span for span in spans if span.pointer.space is not _GM] for spans in (reads, writes)]
        touched, has_unit_flag = _NOTHING, instruction.has_unit_flag
        self._has_bare_work |= is_bare(site)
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
                if not self._backlog.has_room_for(in_gm[0], access, in_gm is writes):
                    self._backlog.catch_up()
                    self._rules.judge(reads, writes, access)
                    return
                self._backlog.entries.append((in_gm[0].area, access, in_gm is writes))
            if not self._admit(touched, access):
                self._rules.judge(on_chip[0], on_chip[1], access)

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
                    is_clear &= self._backlog.has_room_for(span, access, is_write)
                    in_gm.append((span.area, access, is_write))
                else:
                    on_chip[is_write].append(span)
        if not is_clear:
            return None
        self._backlog.entries += in_gm
        return on_chip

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
                return _Touched(version, read, written, read + written, len(written) > self._rules.most_left_apart)

    def _admit(self, touched: _Touched, access: Access) -> bool:
        """Enter an access on the chip if all that it meets is complete, or is ordered by the compiler."""
        if touched.needs_joining:
            return False
        known, under_way = access.known, []
        for patch in touched.all:
            if (other := patch.write) is not None and other.number > known[other.pipe]:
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

    def copy_in_flight(self, span: Span, start: int, end: int) -> Site | None:
        """Return the site of a copy into those bytes that the scalar pipe has not waited for."""
        self._backlog.catch_up()
        known = self._clocks.known[_S]
        for patch in self._patches.of(Span(Pointer(span.pointer.space, start), end - start, 1, 0, span.bytes)):
            for each in patch.write, *(other for other in patch.reads.values() if other.atomic):
                if each and each.pipe != _S and each.number > known[each.pipe]:
                    return each.site
        return None
