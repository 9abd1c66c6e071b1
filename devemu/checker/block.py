"""The observer of one block. It hands each instruction record to the checks that its effect concerns."""

from collections import defaultdict, deque
from collections.abc import Callable

from devemu.aicore.flags import Flag, PipeID
from devemu.aicore.records import Effect, Instruction, Observed
from devemu.checker.cache_lines import CacheLines
from devemu.checker.clocks import Clock, Clocks
from devemu.checker.gm_traffic import GmTraffic
from devemu.checker.hazards.screening import Hazards
from devemu.checker.library_ub import LibraryUb
from devemu.checker.sharing.history import History
from devemu.checker.sharing.link import Link
from devemu.checker.uninitialized.gm import GmMarks
from devemu.checker.uninitialized.tracking import Tracker, comes_from_gm
from devemu.frames import Site
from devemu.machine.interface import Actor
from devemu.machine.recording.footprints import FootprintLog
from devemu.profile.spec import Profile

_ALL = PipeID.PIPE_ALL


class BlockChecker:
    def __init__(
        self, profile: Profile, log: FootprintLog, actor: Actor, history: History, marks: GmMarks, block: Observed
    ) -> None:
        self._uninitialized = Tracker(profile, marks, block)
        self._library_ub = LibraryUb(profile.follows, block)
        self._clocks = Clocks(
            profile.kernel.vector_in_order, block.compilation.auto_sync, block.compilation.insert_sync
        )
        self._hazards = Hazards(block.reporter, block.front_end, self._clocks)
        self._link = Link(history, log, actor, self._clocks, block.compilation.insert_sync)
        self._lines = CacheLines(block, profile.kernel.cache_line, self._hazards.copy_in_flight)
        self._traffic = GmTraffic(block, self._link, self._clocks, self._lines)
        self._polls = self._traffic.polls
        self._flags: dict[Flag, deque[Clock]] = defaultdict(deque)
        """What each set of a flag will tell the wait that consumes it, oldest first."""

    def before(self, instruction: Instruction) -> None:
        if self._polls and self._polls.has_reads:
            self._polls.note(instruction)
        _HANDLERS[instruction.effect](self, instruction)

    def after(self, instruction: Instruction) -> None:
        self._traffic.after_work(instruction)
        self._uninitialized.after_work(instruction)

    def repeater(self, instruction: Instruction, work: Callable[[], object]) -> Callable[[], None]:
        judge, follow = self._hazards.repeater(instruction), self._uninitialized.repeater(instruction)
        polls, library_ub = self._polls, self._library_ub if self._library_ub.concerns(instruction) else None

        def again() -> None:
            if polls is not None and polls.has_reads:
                polls.note(instruction)
            judge()
            if library_ub:
                library_ub.before(instruction)
            follow()
            work()
            if polls is not None and polls.has_reads:
                polls.after_work(instruction, False)

        def again_with_gm() -> None:
            if polls is not None and polls.has_reads:
                polls.note(instruction)
            judge()
            if library_ub:
                library_ub.before(instruction)
            if not is_copy_in:
                follow()
            traffic.before_work(instruction)
            work()
            traffic.after_work(instruction)
            if is_copy_in:
                follow()

        traffic, is_copy_in = self._traffic, comes_from_gm(instruction)
        return again_with_gm if instruction.touches_gm else again

    def flag_observer(self, instruction: Instruction) -> Callable[[Site], None]:
        polls, clocks, pipe, told = self._polls, self._clocks, int(instruction.pipe), self._flags[instruction.subject]

        def on_set(site: Site) -> None:
            if polls is not None and polls.has_reads:
                polls.note_flag(site)
            told.append(clocks.after(pipe))

        def on_wait(site: Site) -> None:
            if polls is not None and polls.has_reads:
                polls.note_flag(site)
            clocks.learn(pipe, told.popleft())

        return on_set if instruction.effect is Effect.SET_FLAG else on_wait

    def withholds_news(self) -> bool:
        return self._polls is not None and self._polls.withholds_news()

    def finish(self) -> None:
        self._link.after_write()
        if self._polls:
            self._polls.finish()

    def _work(self, instruction: Instruction) -> None:
        self._hazards.before_work(instruction)
        self._library_ub.before(instruction)
        self._uninitialized.before_work(instruction)
        self._traffic.before_work(instruction)

    def _scalar(self, instruction: Instruction) -> None:
        self._hazards.scalar(instruction)
        self._library_ub.before(instruction)
        if instruction.subject is not None:
            self._traffic.through_cache(instruction)
        if self._polls and self._polls.has_reads:
            self._polls.follow(instruction)
        self._uninitialized.scalar(instruction)

    def _uncached(self, instruction: Instruction) -> None:
        self._hazards.scalar(instruction)
        self._traffic.past_cache(instruction)
        self._uninitialized.past_cache(instruction)

    def _use(self, instruction: Instruction) -> None:
        self._uninitialized.use(instruction)

    def _write_back(self, instruction: Instruction) -> None:
        self._traffic.before_write_back(instruction)
        self._uninitialized.write_back(instruction.subject)

    def _preload(self, instruction: Instruction) -> None:
        self._lines.preload(instruction.subject, self._link.epoch)

    def _barrier(self, instruction: Instruction) -> None:
        if instruction.pipe is _ALL:
            self._clocks.meet()
            self._hazards.all_pipes_met()
            self._uninitialized.all_pipes_met()
        elif instruction.pipe is instruction.subject:
            self._clocks.complete(instruction.pipe)
        else:
            self._clocks.learn(instruction.pipe, self._clocks.after(instruction.subject))

    def _signal(self, instruction: Instruction) -> None:
        self._link.signal(instruction.subject, int(instruction.pipe), instruction.site)

    def _wait(self, instruction: Instruction) -> None:
        self._hazards.waited_for_others()
        self._link.waited(instruction.subject, int(instruction.pipe), instruction.site)

    def _return(self, instruction: Instruction) -> None:
        self._hazards.returns()


_HANDLERS = {
    Effect.COMPUTE: BlockChecker._work,
    Effect.MOVE: BlockChecker._work,
    Effect.SHUFFLE: BlockChecker._work,
    Effect.ATOMIC: BlockChecker._work,
    Effect.SCALAR: BlockChecker._scalar,
    Effect.UNCACHED: BlockChecker._uncached,
    Effect.USE: BlockChecker._use,
    Effect.WRITE_BACK: BlockChecker._write_back,
    Effect.PRELOAD: BlockChecker._preload,
    Effect.BARRIER: BlockChecker._barrier,
    Effect.SIGNAL: BlockChecker._signal,
    Effect.WAIT: BlockChecker._wait,
    Effect.RETURN: BlockChecker._return,
}
