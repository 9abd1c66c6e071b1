"""Telling a wait from a race: a block that waits rereads until it is shown a write, and then goes another way."""

import math
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from itertools import islice, pairwise

from devemu.aicore.addresses import DATA_BLOCK, Space, Span
from devemu.aicore.flags import PipeID
from devemu.aicore.readings import Derived, Kept, Reading
from devemu.aicore.records import Effect, Instruction
from devemu.checker.clocks import Access
from devemu.checker.sharing.history import Area, ChainKey, Write
from devemu.checker.sharing.link import Link
from devemu.checker.sharing.rereads import Reread
from devemu.checker.sharing.view import View
from devemu.frames import Site
from devemu.machine.recording.footprints import ANSWERED, NOWHERE, Answer, Awaited
from devemu.machine.waits import Wait

# A loop that ends by count just as it is shown a write looks like a wait. So these make that the 29th or the 1,009th
# read, and `_is_unusual` picks later ones, which few programs count to.
_PATIENCE = 28
_TURNS_COMPARED = 12
_PATIENCE_WITH_EFFECTS = 1008
_PATIENCE_OF_A_KNOWN_WAIT = 2
_LONGEST_GAP = 1024
_MOST_DELAYS = 16
_LEAST_CROWD = 8
_MOST_REMEMBERED = 4096
_GM, _MTE2 = Space.GM, PipeID.PIPE_MTE2.value
_MEETING_OTHERS = (Effect.SIGNAL, Effect.WAIT)


def _is_unusual(count: int) -> bool:
    """Tell whether it is a prime that is not one short of a power of two."""
    return bool(count & (count + 1)) and all(count % each for each in range(2, math.isqrt(count) + 1))


class Polls:
    def __init__(self, link: Link, view: View) -> None:
        self._link = link
        self._view = view
        self._rereads: dict[tuple[int, int, int, int], dict[int, Reread]] = {}
        """By area and place."""
        self._trail: deque[Reread] = deque(maxlen=_MOST_REMEMBERED)
        self.has_reads = False
        """Until it has made a small read, there is nothing to `note`: all that is counted is compared between reads."""
        self._turns = 0
        """How many reads have been on the trail."""
        self._effects = 0
        """It counts writes to GM, signals and waits."""
        self._progress = 0
        """It counts those, and reads that are not repeats."""
        self._path = 0
        """The sum of the instructions' sites. Its growth between two reads stands for the way between them."""
        self._results: set[tuple[int, ...]] = set()
        """What the last turns before a first write is shown have left on the chip: where, and a checksum."""
        self._new_results = 0
        self._has_gone_on = False
        """Whether the block has had dealings with GM or other cores, outside its loop, since it was shown a write."""
        self._watched: set[Reread] = set()
        """The copies whose uses are being noted."""
        self._loop: list[Reread] = []
        """The reads of the loop that was last shown a write, until the block is known to have left it."""
        self._taken: Counter[ChainKey] = Counter()
        """How many writes of each chain that loop has been shown."""
        self._shown_epoch = 0
        self._chosen: Write | None = None
        """The write that the loop is to be shown next."""
        self._waiting_places: set[int] = set()
        self._answered: set[Reread] = set()
        self._answers: list[tuple[tuple[int, ...], Site, Answer]] = []
        """They are logged at the end, when it is known what has become of their readings."""
        self._last_read: Reread | None = None
        self._kept: dict[int, tuple[Reading, Kept]] = {}
        """By address: the scalar stores of polled values that no later one has replaced."""

    def note(self, instruction: Instruction) -> None:
        """Take note of any instruction but a flag's."""
        self._path += hash(instruction.site)
        writes = instruction.writes
        if (writes and writes[0].pointer.space is _GM) or instruction.effect in _MEETING_OTHERS:
            self._effects += 1
            self._progress += 1
            self._has_gone_on = True
        if self._watched:
            self._note_uses(instruction)

    def note_flag(self, site: Site) -> None:
        self._path += hash(site)

    def after_work(self, instruction: Instruction, is_small_read: bool) -> None:
        """Note whether the block works out anything new between its rereads. A loop that only waits does not."""
        if not is_small_read and instruction.reads and instruction.reads[0].pointer.space is _GM:
            self._has_gone_on = True
        last = self._trail[-1] if self._trail else None
        if not last or last.streak < _PATIENCE - _TURNS_COMPARED or last.progress != self._progress:
            self._results.clear()
        elif last not in self._loop and last.repeats < _PATIENCE_WITH_EFFECTS:
            for span in instruction.writes:
                result = *span.area, zlib.crc32(span.runs().tobytes())
                self._new_results += result not in self._results
                self._results.add(result)

    def before_read(self, span: Span, place: int, site: Site, line: object, reach: Area | None) -> Reread:
        """Count a small read, and show the block a write if it has waited long enough.

        `line` is the filling of the cache line that a scalar comes from. `reach` is what is now fetched from GM.
        """
        by_place = self._rereads.get(span.area) or self._remember(span.area)
        reread = by_place.get(place)
        if reread is None:
            reread = by_place[place] = Reread(Area(*span.area), place, site, self._effects)
            self._progress += 1
        elif line is not None and line is reread.line:
            self._count_hit(reread)
            return reread
        else:
            self._count_repeat(reread)
            if reread.repeats >= reread.next_look and self._is_waiting(reread):
                self._wait(reread, reach)
        self._trail.append(reread)
        self.has_reads = True
        self._turns += 1
        reread.line, reread.turn, reread.path = line, self._turns, self._path
        reread.progress, reread.effects, reread.new_results = self._progress, self._effects, self._new_results
        if reread not in self._loop:
            self._has_gone_on = True
        return reread

    def after_read(self, reread: Reread, content: bytes, target: Span | None, access: Access) -> None:
        self._last_read = reread
        if reread.access is None:
            reread.content, reread.target, reread.access = content, target, access
            return
        if content != reread.content and reread.content:
            if reread in self._loop:
                reread.note_changes(content)
            else:
                reread.start_again()
        if target and reread.target and target.area != reread.target.area:
            reread.uses.clear()
        reread.looked_at_before = len(reread.looked_at)
        reread.content, reread.target, reread.access = content, target, access
        if target and (reread.streak or reread.places or reread.repeats >= _PATIENCE_WITH_EFFECTS - 2):
            self._watched.add(reread)

    def follow(self, access: Instruction) -> None:
        """Give a scalar load its reading, if it may be a wait's. Of a store, note whether it keeps such a value."""
        (span,) = access.writes or access.reads
        start, is_in_gm = span.pointer.address, span.pointer.space is _GM
        if access.writes:
            if is_in_gm:
                self._kept.pop(start, None)
            if access.derived and is_in_gm:
                reading, formula = access.derived
                self._kept[start] = (
                    reading,
                    Kept(formula, start, start + span.size, access.site, self._link.log.clock()),
                )
            elif access.derived:
                access.derived.reading.is_lost = True
            return
        for reread in [self._last_read] if is_in_gm else self._watched:
            if reread and self._may_be_shown_soon(reread) and (source := start if is_in_gm else reread.source_of(span)):
                key = source, span.bytes.tobytes()
                if key not in reread.readings:
                    reread.readings[key] = Reading(*key)
                access.derived = Derived(reread.readings[key])

    def _may_be_shown_soon(self, reread: Reread) -> bool:
        if reread.shown or (reread.streak and reread.place in self._waiting_places):
            return True
        return reread.streak >= _PATIENCE - 2 or reread.repeats >= _PATIENCE_WITH_EFFECTS - 2

    def withholds_news(self) -> bool:
        """Tell whether the block has yet to be shown a write to what it rereads."""
        if not self._trail or self._trail[-1].hits > _LONGEST_GAP // 16:
            return False
        last = self._trail[-1]
        since_before = next((at for at, each in enumerate(reversed(self._trail)) if at and each is last), 0)
        loop = list(dict.fromkeys(islice(reversed(self._trail), since_before)))
        is_unwatched = any(each.target and not each.streak and each.repeats < _PATIENCE_WITH_EFFECTS for each in loop)
        return is_unwatched or bool(self._candidates(loop))

    def finish(self) -> None:
        self._leave_loop()
        for reread in self._answered:
            if reread.target and (unused := reread.never_used()):
                self._log(reread, Answer(tuple(reread.places), (), tuple(unused)))
        for reading, kept in self._kept.values():
            reading.kept.append(kept)
        for order, site, answer in self._answers:
            self._link.log.add(ANSWERED, NOWHERE, order, site, answer)

    def _remember(self, area: tuple[int, int, int, int]) -> dict[int, Reread]:
        if len(self._rereads) > _MOST_REMEMBERED + len(self._answered):
            self._rereads.clear()
            for kept in (*self._answered, *self._loop):
                self._rereads.setdefault(kept.area, {})[kept.place] = kept
        return self._rereads.setdefault(area, {})

    def _note_uses(self, instruction: Instruction) -> None:
        for reread in list(self._watched):
            target = reread.target
            assert target
            space, start = target.pointer.space, target.pointer.address
            end = start + len(target.bytes)
            for span in instruction.reads:
                is_new = span.pointer.space is space and span.area not in reread.uses
                if is_new and (area := Area(*span.area)).overlaps(start, end):
                    reread.note_use(area)
            for span in instruction.writes:
                at = span.pointer
                is_covering = span.area == target.area or (
                    span.rows == 1 and at.address <= start < end <= at.address + span.size
                )
                if at.space is space and is_covering:
                    self._watched.discard(reread)

    def _count_hit(self, reread: Reread) -> None:
        """A loop that polls its own cache sees nothing, but must let the others go on."""
        reread.hits += 1
        is_idle = reread.progress == self._progress
        reread.progress = self._progress
        if reread.hits % _LONGEST_GAP == 0 or (is_idle and reread.hits == _PATIENCE):
            self._idle([])

    def _count_repeat(self, reread: Reread) -> None:
        way = self._path - reread.path
        if way not in reread.paths and self._has_gone_on and reread in self._loop:
            self._leave_loop()
        if not reread.repeats:
            reread.first_effects = reread.effects
            reread.first_number = reread.access.number if reread.access else 0
        if reread.repeats or reread.progress == self._progress:
            reread.paths.add(way)
        reread.streak = reread.streak + 1 if reread.progress == self._progress else 0
        reread.repeats += 1
        reread.hits, reread.has_news = 0, False

    def _is_waiting(self, reread: Reread) -> bool:
        if reread.place in self._waiting_places:
            return reread.streak >= _PATIENCE_OF_A_KNOWN_WAIT or reread.repeats >= _PATIENCE_WITH_EFFECTS
        is_idle = reread.streak >= _PATIENCE and reread.new_results == self._new_results
        if not is_idle and reread.repeats < _PATIENCE_WITH_EFFECTS:
            return False
        return reread.is_counting_cores() or _is_unusual(reread.repeats + 1)

    def _wait(self, reread: Reread, reach: Area | None) -> None:
        if reread not in self._loop:
            self._leave_loop()
        loop = list(dict.fromkeys([reread, *islice(reversed(self._trail), self._turns - reread.turn)]))
        write = self._chosen or self._next_write(loop)
        if write is None:
            for each in loop:
                each.next_look = each.repeats + min(reread.repeats, _LONGEST_GAP)
            return
        self._loop = list(dict.fromkeys(self._loop + loop))
        self._chosen = write
        if reach and write.area.overlaps(reach.start, reach.end):  # at the last moment, so that nothing sees it earlier
            for shown in self._with_its_crowd(write, loop, reach):
                self._show(shown, reread, loop)

    def _with_its_crowd(self, write: Write, loop: list[Reread], reach: Area) -> list[Write]:
        """One read of many cores' flags is shown all but the last at once, or a barrier would take cubic time.

        If the loop needs fewer, its reads still race with that last one.
        """
        if not self._taken or write.atomic or self._taken[write.chain]:
            return [write]
        ready = self._ready(loop)
        crowd = [each for each, at in ready.items() if at == ready.get(write) and not self._taken[each.chain]]
        if len(crowd) < _LEAST_CROWD or len({each.who for each in crowd}) < len(crowd):
            return [write]
        if any(each.atomic or not each.area.overlaps(reach.start, reach.end) for each in crowd):
            return [write]
        if any(one.end > other.start for one, other in pairwise(sorted(each.area for each in crowd))):
            return [write]
        return crowd[:-1]

    def _show(self, write: Write, reread: Reread, loop: list[Reread]) -> None:
        self._link.saw(write, reread.site)
        self._chosen, self._shown_epoch = None, self._link.epoch
        self._progress += 1  # so that a read outside the loop starts to count again
        self._has_gone_on = False
        self._taken[write.chain] += 1
        for each in loop:
            if not each.shown:
                self._note_first_looks(each)
            each.progress = self._progress
            each.next_look = each.repeats + (2 if each is reread else 3)  # a whole turn lies between two writes
            each.shown.append(write)

    def _note_first_looks(self, reread: Reread) -> None:
        """A look at the same bytes just before the loop is part of the wait. One after it is not."""
        others = self._rereads.get(reread.area, {}).values()
        reread.first_looks = {each.place for each in others if each.effects == reread.first_effects}
        earlier = [each.access for each in others if each.place in reread.first_looks and each.access]
        reread.first_number = min([reread.first_number, *(each.number for each in earlier if each.pipe == _MTE2)])

    def _next_write(self, loop: list[Reread]) -> Write | None:
        """A loop that lacks one flag must not be shown more of another than it needs, so slow writers get time."""
        write = self._choose(loop) or self._idle(loop)
        for _ in range(_MOST_DELAYS):
            if not write or not self._taken[write.chain] or not any(each.has_untouched_bytes() for each in loop):
                break
            is_busy = self._let_others_run()
            write = self._choose(loop)
            if not is_busy:
                break
        return write

    def _idle(self, loop: list[Reread]) -> Write | None:
        """Let the others run until there is a write to show, or until they can do no more either."""
        while True:
            is_busy = self._let_others_run()
            if (write := self._choose(loop)) or not is_busy:
                return write

    def _let_others_run(self) -> bool:
        """Tell whether any core has done something meanwhile."""
        actor, history = self._link.actor, self._link.history
        began = actor.now()
        actor.sleep(1, Wait.GM_CHANGE)  # device time moves only once every core waits
        history.catch_up()
        return began in history.busy_times

    def _candidates(self, loop: list[Reread]) -> dict[Write, int]:
        """Return the next write of each chain that changes what the loop looks at, with its place in the chain."""
        found: dict[Write, int] = {}
        if self._link.history.ledger.is_full:
            return found
        for reread in loop:
            if hidden := self._view.first_hidden(reread.area.start, reread.area.end):
                used = sorted(reread.used())
                for shown, chain in hidden:
                    area = chain[0].area
                    near = used[bisect_left(used, (area.start - DATA_BLOCK,)) : bisect_left(used, (area.end,))]
                    for at in range(shown, len(chain) if near else 0):
                        if any(reread.would_notice(chain[at], *each) for each in near):
                            found[chain[at]] = at
                            break
        return found

    def _ready(self, loop: list[Reread]) -> dict[Write, int]:
        """Return the candidates from before every core last waited, which are the same in every run, the best first.

        Writers take turns. Of writes to different bytes the latest comes first, so that a payload which is read beside
        its flag is not shown before the flag is.
        """
        now = self._link.actor.now()
        ready = {write: at for write, at in self._candidates(loop).items() if write.time < now}
        ranked = sorted(ready, key=lambda write: (self._taken[write.chain], ready[write], -write.depth, write.chain))
        return {write: ready[write] for write in ranked}

    def _choose(self, loop: list[Reread]) -> Write | None:
        """Of writes to the same bytes the earliest comes first."""
        ranked = list(self._ready(loop))
        if not ranked:
            return None
        best = ranked[0]
        for write in sorted(ranked, key=lambda write: -write.depth):
            if write.is_known(best.news) and write.area.overlaps(best.area.start, best.area.end):
                best = write
        return best

    def _leave_loop(self) -> None:
        """It was a wait if the block has left as soon as it had news."""
        loop, self._loop, self._chosen = self._loop, [], None
        self._taken.clear()
        if not any(each.has_news for each in loop):
            return
        readings: dict[int, list[Reading]] = defaultdict(list)
        for reading in (each for reread in loop for each in reread.readings.values()):
            readings[reading.address].append(reading)
        for reread in loop:
            if reread.changed:
                self._answer(reread, readings)
            reread.has_news = False
            reread.changed.clear()
            reread.shown.clear()
            reread.start_again()

    def _answer(self, reread: Reread, readings: dict[int, list[Reading]]) -> None:
        reread.places |= {reread.place, *reread.first_looks}
        self._waiting_places.add(reread.place)
        self._answered.add(reread)
        atomics = [each for each in reread.shown if each.atomic]
        awaited = tuple(
            Awaited(
                start,
                end,
                tuple(each.index for each in atomics if each.can_change(start, end)),
                *values,
                tuple(each for each in readings[start] if each.content in values),
            )
            for (start, end), values in sorted(reread.changed.items())
        )
        self._log(reread, Answer(tuple(reread.places), awaited, tuple(reread.beside_the_flag())), reread.first_number)

    def _log(self, reread: Reread, answer: Answer, first: int = 0) -> None:
        """What an answer with awaited bytes ignores, it does only in the reads from `first` to the last but one."""
        assert reread.access
        order = reread.access.pipe, first, reread.access.number, self._shown_epoch, 0, reread.place
        self._answers.append((order, reread.site, answer))
