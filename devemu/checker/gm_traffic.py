"""A block's accesses to GM: what they are shown, and the footprints that they leave."""

import numpy as np

from devemu.aicore.addresses import Space, Span
from devemu.aicore.records import Effect, Instruction, Observed
from devemu.checker.cache_lines import CacheLines, Line
from devemu.checker.clocks import Access, Clocks
from devemu.checker.sharing.history import Area
from devemu.checker.sharing.link import Link, is_small
from devemu.checker.sharing.polls import Polls
from devemu.checker.sharing.rereads import Reread
from devemu.checker.sharing.view import View
from devemu.machine.recording.footprints import ATOMIC, CACHED_READ, READ, SCALAR_PIPE, STORE, WRITE, PairedWrite

_GM, _MOVE, _ATOMIC = Space.GM, Effect.MOVE, Effect.ATOMIC
_MOST_LOGGED_REPEATS = 32
_LARGEST_KEPT = 512
"""The value of a plain write is kept only if it may well be a flag."""


class GmTraffic:
    def __init__(self, block: Observed, link: Link, clocks: Clocks, lines: CacheLines) -> None:
        self._front_end = block.front_end
        self._pair = block.pair
        self._link = link
        self._log = link.log
        self._clocks = clocks
        self._lines = lines
        self._memory = np.frombuffer(link.history.ledger.memory.bytes, np.uint8)
        self._view = View(link.history, self._memory, link.who)
        self.polls = Polls(link, self._view) if block.has_peers else None
        """Without peers there is nobody to wait for. A graph's leaves need not run side by side, so they have none."""
        self._reread: Reread | None = None
        """That of the copy which is under way."""

    def before_work(self, instruction: Instruction) -> None:
        self._reread = None
        for span in instruction.writes:
            if span.pointer.space is _GM:
                self._before_copy_out(instruction, span)
        if self.polls and instruction.effect is _MOVE and instruction.reads and instruction.writes:
            span = instruction.reads[0]
            if span.pointer.space is _GM and is_small(span.area):
                place = self._front_end.place()
                self._reread = self.polls.before_read(span, place, instruction.site, None, Area(*span.area))

    def after_work(self, instruction: Instruction) -> None:
        """A read of GM is logged once it is done, so that whatever it has seen is earlier in the log."""
        self._link.after_write()
        reread = self._reread
        if reread and self.polls:
            target = instruction.writes[0]
            runs = target.runs()
            self._view.amend(reread.area, runs)
            self.polls.after_read(reread, runs.tobytes() if reread.repeats else b"", target, self._access(instruction))
        if self.polls and self.polls.has_reads:
            self.polls.after_work(instruction, reread is not None)
        for span in instruction.reads:
            if span.pointer.space is _GM:
                self._lines.copy_in(span, instruction.site)
                if not reread or reread.streak < _MOST_LOGGED_REPEATS or reread.has_news:
                    order = self._order(instruction, reread.place if reread else 0)
                    self._log.add(READ, span.area, order, instruction.site)

    def through_cache(self, instruction: Instruction) -> None:
        access, link = self._access(instruction), self._link
        (span,) = instruction.writes or instruction.reads
        start, end = span.pointer.address, span.pointer.address + span.size
        earlier, epoch = self._lines.at(start), link.epoch
        cached = earlier if earlier and not earlier.is_only_preloaded else None
        line = cached or self._lines.fill(span.pointer, link.epoch, instruction.subject)
        reach = None if cached else Area(line.start, self._lines.size, 1, 0)
        reread = None
        if self.polls and instruction.reads:
            reread = self.polls.before_read(span, self._front_end.place(), access.site, line, reach)
        if self.polls and reach:
            self._fill(line, reach)
        if earlier and not cached:
            line.overwritten = earlier.overwritten
            if earlier.epoch != epoch:
                line.epoch = earlier.epoch
        if instruction.writes:
            self._lines.store(line, span, access, link.epoch)
            return
        self._lines.load(line, span, access.site)
        if self.polls and reread:
            self.polls.after_read(reread, span.bytes.tobytes(), None, access)
        if not any(store.start <= start and end <= store.end for store in line.stores):
            order = link.order(access.pipe, access.number, reread.place if reread else 0, line.epoch)
            self._log.add_element(CACHED_READ, start, span.size, order, access.site)

    def past_cache(self, instruction: Instruction) -> None:
        self._reread = None
        (span,), (value, atomic) = instruction.writes or instruction.reads, instruction.subject
        access, area, reread = self._access(instruction), Area(*span.area), None
        if instruction.writes:
            self._lines.copy_out(span, access.site)
            self._log.add(ATOMIC if atomic else WRITE, span.area, self._order(instruction), access.site, atomic or True)
            if self.polls:
                self._link.before_write(area, span.runs(), access, atomic, value.tobytes())
            return
        self._lines.copy_in(span, access.site)
        if self.polls:
            reread = self.polls.before_read(span, self._front_end.place(), access.site, None, area)
            value[:] = span.bytes  # afresh, since the block may have waited meanwhile
            self._view.amend(area, value)
            self.polls.after_read(reread, value.tobytes(), None, access)
        if not reread or reread.streak < _MOST_LOGGED_REPEATS or reread.has_news:
            self._log.add(READ, span.area, self._order(instruction, reread.place if reread else 0), access.site)

    def before_write_back(self, instruction: Instruction) -> None:
        """Log the stores in the lines that go, which other cores can see from now on."""
        access = self._clocks.count(SCALAR_PIPE, instruction.site)
        for line in self._lines.drop(instruction.subject):
            for store in line.stores:
                order = SCALAR_PIPE, store.number, access.number, store.epoch, line.epoch, 0
                self._log.add(STORE, (store.start, store.end - store.start, 1, 0), order, store.site, True)
            if line.stores and self.polls:
                area = Area(line.start, self._lines.size, 1, 0)
                self._link.before_write(area, self._memory[area.start : area.end], access, None, line.content.tobytes())

    def _access(self, instruction: Instruction) -> Access:
        pipe = int(instruction.pipe)
        return Access(pipe, self._clocks.issued[pipe], instruction.site)

    def _order(self, instruction: Instruction, place: int = 0) -> tuple[int, ...]:
        pipe = int(instruction.pipe)
        return self._link.order(pipe, self._clocks.issued[pipe], place)

    def _fill(self, line: Line, area: Area) -> None:
        """Fetch the line afresh, since the block may have waited meanwhile."""
        line.epoch = self._link.epoch
        line.content[:] = self._memory[area.start : area.end]
        self._view.amend(area, line.content)

    def _before_copy_out(self, instruction: Instruction, span: Span) -> None:
        site, atomic = instruction.site, instruction.subject if instruction.effect is _ATOMIC else None
        self._lines.copy_out(span, site)
        detail = atomic or True
        if self._pair is not None and instruction.effect is _MOVE and instruction.dataflow is None:
            import hashlib  # it is slow to load, and only a mix kernel needs it

            detail = PairedWrite(self._pair, span.area, hashlib.sha1(instruction.reads[0].runs().tobytes()).digest())
        self._log.add(ATOMIC if atomic else WRITE, span.area, self._order(instruction), site, detail)
        if not self.polls or not is_small(span.area) or len(instruction.writes) > 1:
            return
        access, area, operand = self._access(instruction), Area(*span.area), b""
        if instruction.dataflow is None and (atomic or span.size * span.rows <= _LARGEST_KEPT):
            operand = instruction.reads[0].runs().tobytes()  # a plain copy, so that is its source
        if len(operand) == span.size * span.rows:
            self._link.before_write(area, span.runs(), access, atomic, operand)
        elif not atomic:
            self._link.before_write(area, span.runs(), access)
