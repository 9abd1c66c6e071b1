"""What each actor runs, from power-on."""

from functools import cached_property
from typing import NoReturn

from devemu.aicore.core import Core, running_core
from devemu.aicore.printer import Printer
from devemu.aicore.records import Observed
from devemu.checker.block import BlockChecker
from devemu.checker.uninitialized.gm import GmMarks, running_marks
from devemu.findings import LogCode, Status
from devemu.machine.actors import CTRL, FIRST_CORE, FIRST_THREAD, launched_cores
from devemu.machine.interface import Actor
from devemu.machine.layout import DeviceProgram, DevStartArgs, RunMode, ThreadReport
from devemu.machine.recording.events import Covered, Event, LeftUninitialized, Noted, WroteHostArray
from devemu.machine.recording.footprints import FootprintLog, running_log
from devemu.machine.waits import Wait
from devemu.runtime.context import Context
from devemu.runtime.ctrl import run_ctrl
from devemu.runtime.direct import run_blocks
from devemu.runtime.leaf_loop import LeafLoop
from devemu.runtime.pacing import Pacer
from devemu.runtime.policies import BUILTIN
from devemu.runtime.scheduler import Scheduler
from devemu.runtime.streams import Streams
from devemu.runtime.system import System
from devemu.runtime.thread import Thread
from devemu.runtime.thread_entry import run_thread
from devemu.runtime.views import Views
from devemu.shipping.measuring import Executed


def live(system: System, streams: Streams, actor: Actor) -> NoReturn:
    """Serve the actor's stream for ever."""
    context = Context(system, actor)
    if actor.id >= FIRST_CORE:
        entry = _CoreEntry(context, actor.id - FIRST_CORE)
        streams.cores.serve(context, entry.run, entry.finish)
    stream = streams.ctrl if actor.id == CTRL else streams.sche
    stream.serve(context, _AicpuEntry(context).run)


class _AicpuEntry:
    """Both AICPU launches enter here, and differ by their run mode."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._views = Views(context)

    def run(self) -> None:
        context, launch = self._context, self._context.launch
        if context.actor.id == CTRL:
            report, mode = launch.ctrl, int(RunMode.CTRL)
        else:
            number = context.actor.id - FIRST_THREAD
            report, mode = launch.threads[number], launch.sche_run_mode
            context.act_as("thread", number)
            if report.delay:
                context.actor.sleep(report.delay)
        report.status = self._enter(mode, report)

    def _enter(self, mode: int, report: ThreadReport) -> int:
        """Run the launch that the mode names, and return its status (Entry)."""
        context = self._context

        def schedule(program: DeviceProgram, slot: DevStartArgs) -> int:
            return Scheduler(context, report, slot.address, self._views).run()

        if mode == RunMode.CTRL:
            report.index = 0
            return run_ctrl(context, self._views)
        if mode == RunMode.SCHE:
            return run_thread(Thread(self._threads_context(), report), schedule)
        message = f"#dev.entry.invalid_mode: there is no run mode {mode}"
        return context.refuse("Entry", LogCode.PARAM_INVALID, message, Status.INVALID_RUN_MODE).status

    def _threads_context(self) -> Context:
        """The built-in policies never spin and keep nothing on `self`, so they are spared the cost of a Pacer."""
        context = self._context
        if context.system.configuration.policy in BUILTIN.values() and not context.launch.schedule_length:
            return context
        return self._pacer.enter()

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self._context)


class _CoreEntry:
    def __init__(self, context: Context, number: int) -> None:
        profile = context.profile
        self._context = context
        self._number = number
        self._chips_aics = profile.cores.aic
        self._sandbox = context.system.sandbox
        printer = Printer(context.system.print_buffer(number), profile.runtime.core_print)
        system = context.system
        log = FootprintLog(context.actor.trace_clock(), context.record_footprints, context.actor.id)
        check = system.configuration.check
        self._marks = GmMarks(system.memory, system.regions)
        checker = None if check == "off" else self._new_checker
        self._core = Core(
            number,
            profile,
            system.header,
            context.actor,
            printer,
            check,
            context.record,
            log,
            checker,
            system.idle_caches,
        )
        self._leaf_loop = LeafLoop(context, self._core, number)
        running_core.set(self._core)
        running_marks.set(self._marks)
        running_log.set(None if system.configuration.check == "off" else log)

    def _new_checker(self, block: Observed) -> BlockChecker:
        context = self._context
        history = context.system.history(context.serial)
        return BlockChecker(context.profile, self._core.log, context.actor, history, self._marks, block)

    def run(self) -> None:
        context, core, sandbox = self._context, self._core, self._sandbox
        if sandbox.serial != context.serial:
            self._open_sandbox()
        launch = context.launch
        core.id = self._number
        if self._number >= self._chips_aics:
            core.id += launch.aic - self._chips_aics
        if core.printer.used:
            core.printer.restart()
        if launch.round:
            self._leaf_loop.run()
        else:
            run_blocks(context, core)
        core.log.flush()
        core.log.picks = 0
        if sandbox.leave():
            _close_sandbox(context)

    def _open_sandbox(self) -> None:
        """The first of a process's cores to enter a launch does so."""
        context, launch = self._context, self._context.launch
        self._sandbox.open(context.serial, launched_cores(context.profile, launch.aic, launch.aiv))
        self._sandbox.on_executed = self._record_coverage

    def _record_coverage(self, executed: Executed, are_arcs: bool) -> None:
        actor = self._context.actor
        self._context.record(Covered(actor.id, actor.now(), executed, are_arcs))

    def finish(self) -> None:
        """Tell the host what is never-written in GM, before the next launch can change it."""
        if self._marks.exists:
            actor = self._context.actor
            for history, runs in self._marks.remaining():
                self._context.record(LeftUninitialized(actor.id, actor.now(), history, runs))
            self._marks.reset()


def _close_sandbox(context: Context) -> None:
    sandbox, actor, launch = context.system.sandbox, context.actor, context.launch
    launch.cores_through.fetch_add(sandbox.cores)
    if sandbox.has_helpers():
        actor.wait_until(lambda cores: cores == launch.aic + launch.aiv, launch.cores_through, why=Wait.OTHER_CORES)
    sandbox.close()
    events: list[Event] = [Noted(actor.id, actor.now(), text) for text in dict.fromkeys(sandbox.notes)]
    for lost in sandbox.lost_writes:
        events.append(WroteHostArray(actor.id, actor.now(), lost.suspects, lost.site, lost.arrays))
    sandbox.notes, sandbox.lost_writes = [], []
    for event in events:
        context.record(event)
