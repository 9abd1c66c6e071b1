"""The life of one of the N threads of a scheduler launch: get an index, schedule if that is from 1 to S, and leave."""

from collections.abc import Callable
from typing import NoReturn

from devemu.findings import LogCode, Status
from devemu.machine.faults import Point
from devemu.machine.interface import NEVER, Cell
from devemu.machine.layout import DevStartArgs, Program, ThreadReport
from devemu.machine.waits import Wait
from devemu.profile.shape import Shape
from devemu.runtime.context import AbortError, Context
from devemu.runtime.ring import Ring
from devemu.runtime.thread import Thread
from devemu.runtime.trace_messages import leave_trace_message, report_trace_messages

Schedule = Callable[[Program, DevStartArgs], int]
"""The work of a thread whose index is from 1 to S. It returns a status."""


class LaunchedThread(Thread):
    """Policies get this object, so it has no public name that Thread lacks. The functions below are devemu's way in."""

    def __init__(self, context: Context, report: ThreadReport) -> None:
        self._context = context
        self._report = report
        self._manager = context.system.header.manager
        self._program = Program(context.system.memory, context.launch.program)
        self._ring = Ring(self._program, context.profile.runtime)
        self._slot: DevStartArgs | None = None
        args = self._program.args
        self.profile = context.profile
        self.threads, self.schedulers, self.max_aicpu = args.nr_aicpu, args.sche_cpu_num, args.max_aicpu_num
        self.cpumask = self._manager.cpumask

    def cpu(self) -> int:
        if self.profile.allocation.device_mode:
            return self._context.device_cpu(self._report)
        self._report.cpu = self._manager.sim_cpu_id.fetch_add(1) + 1
        return self._report.cpu

    @property
    def thread_idx(self) -> Cell:
        return self._round().thread_idx

    def wait_until(self, holds: Callable[..., object], *cells: Cell, timeout: int = NEVER) -> bool:
        return self._context.actor.wait_until(holds, *cells, why=Wait.ALLOCATION, timeout=timeout)

    def require(self, holds: Callable[..., object], *cells: Cell, timeout: int | None = None) -> None:
        limit = self.profile.timeouts.allocation if timeout is None else timeout
        self._context.require(holds, *cells, why=Wait.ALLOCATION, timeout=limit)

    def fail(self, reason: str, code: LogCode = LogCode.THREAD_CPU_ALLOC_FAILED) -> NoReturn:
        raise self._context.refuse("AllocThreadIdx", code, f"#sche.thread.init: {reason}")

    def shrink(self, schedulers: int) -> None:
        if not 1 <= schedulers <= self.schedulers:
            raise ValueError(f"cannot shrink {self.schedulers} schedulers to {schedulers}")
        self.schedulers = schedulers

    def tell_ctrl(self) -> None:
        if self.schedulers < self._program.args.sche_cpu_num:
            self._round().serving.store(self.schedulers)

    def wait_for_ctrl(self, timeout: int) -> bool:
        return self.wait_until(bool, self._manager.ctrl_rounds, timeout=timeout)

    def wait_for_ring(self) -> None:
        context, head = self._context, self._ring.head
        timeout = self.profile.timeouts.ring
        context.require(bool, self._program.ring_inited, why=Wait.RING_INIT, timeout=timeout)
        context.require(int.__ne__, head.pending, head.finished, why=Wait.RING_DATA, timeout=timeout)
        self._slot = self._ring.current()
        if context.launch.ctrl_block_num not in (0, self._program.args.nr_valid_aic):
            self._program.args.nr_valid_aic = context.launch.ctrl_block_num
            context.info("ReCalcDevArgsAicoreNum", f"nrValidAic is now {context.launch.ctrl_block_num}")

    def init(self) -> None:
        if not self._manager.init_sche.load():
            if self.profile.runtime.fair:
                for scheduler in range(self.schedulers):
                    self._manager.idle[scheduler].aic.store(0)
                    self._manager.idle[scheduler].aiv.store(0)
            self._manager.init_sche.store(1)
        self._context.mark(Point.BEGIN)

    def count_finished(self) -> bool:
        return self._round().finished.fetch_add(1) + 1 == self.schedulers

    def count_exit(self) -> bool:
        return self._manager.exit_count.fetch_add(1) + 1 == self.threads

    def release_ring(self) -> None:
        self._context.count_in_ring(-1)
        self._ring.release()
        self._manager.ctrl_rounds.fetch_add(-1)
        self._context.info("RunSchPost", "ring slot released")

    def deinit(self) -> None:
        manager = self._manager
        manager.cpumask.store(0)
        manager.exit_count.store(0)
        self._context.policy.reset()
        manager.init_sche.store(0)
        if not self.profile.allocation.device_mode:
            manager.sim_cpu_id.store(0)

    def _round(self) -> DevStartArgs:
        if self._slot is None:
            raise RuntimeError("the round's ring slot is not known before wait_for_ring()")
        return self._slot


def _launched(thread: Thread) -> LaunchedThread:
    assert isinstance(thread, LaunchedThread)
    return thread


def context_of(thread: Thread) -> Context:
    return _launched(thread)._context


def shape_of(thread: Thread) -> Shape:
    """Return the launch's shape, as the thread has it by now."""
    block_dim = _launched(thread)._program.args.nr_valid_aic
    return Shape(block_dim, thread.schedulers, thread.threads, thread.max_aicpu)


def has_waited_for_ring(thread: Thread) -> bool:
    return _launched(thread)._slot is not None


def state_of(thread: LaunchedThread) -> dict[str, object]:
    """Return the thread's attributes, a policy's own included, with the ring slot as its address."""
    return vars(thread) | {"_slot": thread._slot and thread._slot.address}


def run_thread(thread: LaunchedThread, schedule: Schedule) -> int:
    """Take a thread through a launch, and return its status (EntrySplittedStreamSche)."""
    context, report = thread._context, thread._report
    policy = context.policy
    try:
        index = policy.enter(thread)
        if isinstance(index, bool) or not isinstance(index, int) or not -1 <= index < 1 << 31 or not index:
            raise TypeError(f"the policy must return an index from 1, or -1 for a surplus thread, not {index!r}")
        report.index, report.schedulers = index, thread.schedulers
        context.info("AllocThreadIdx", f"CPU {report.cpu} has index {index}")
        works = 1 <= index <= thread.schedulers
        if works:
            context.act_as("sche", index)
        context.mark(Point.ALLOC_THREAD_ID)
    except Exception as error:
        # This skips the exit count, so the ring slot and the manager's state stay taken.
        return _fail_to_enter(context, report, error)

    status: int = Status.OK
    try:
        if works:
            own_status = _run_scheduler(context, thread, schedule)
            if own_status != Status.OK:
                report_trace_messages(context)
            status = policy.finish(thread, own_status)
            report.masked = own_status if status == Status.OK else 0
            context.mark(Point.EXIT)
    except Exception as error:
        status = context.fail(error, "RunSche", LogCode.CORE_TASK_PROCESS_FAILED)
    try:
        policy.leave(thread)
    except Exception as error:
        status = context.fail(error, "RunSchDeInit", LogCode.THREAD_CPU_ALLOC_FAILED)
    return status


def _fail_to_enter(context: Context, report: ThreadReport, error: Exception) -> int:
    status = context.fail(error, "AllocThreadIdx", LogCode.THREAD_CPU_ALLOC_FAILED)
    ring_has_timed_out = isinstance(error, AbortError) and error.wait in (Wait.RING_INIT, Wait.RING_DATA)
    if not ring_has_timed_out:
        leave_trace_message(context.system, context.actor.id, f"got no index on CPU {report.cpu}")
    report_trace_messages(context)
    return status


def _run_scheduler(context: Context, thread: LaunchedThread, schedule: Schedule) -> int:
    """Check the launch's numbers, and schedule the round's slot (RunSche, and the RunThread that it calls)."""
    args = thread._program.args
    if not args.nr_aic or not args.nr_valid_aic or args.nr_aicpu < args.sche_cpu_num:
        numbers = f"nrAic={args.nr_aic}, nrValidAic={args.nr_valid_aic}, N={args.nr_aicpu}, S={args.sche_cpu_num}"
        return context.refuse(
            "RunThread", LogCode.PARAM_INVALID, f"#sche.thread.init: DeviceArgs need cores and N >= S: {numbers}"
        ).status
    status = schedule(thread._program, thread._round())
    context.info("RunThread", f"scheduler {thread._report.index} returns {status:d}")
    return status
