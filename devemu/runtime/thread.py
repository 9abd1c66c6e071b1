"""One of the N threads of a scheduler launch, as its policy sees it."""

from collections.abc import Callable
from typing import NoReturn

from devemu.findings import LogCode, Status
from devemu.machine.faults import Point
from devemu.machine.interface import NEVER, Cell
from devemu.machine.layout import DevStartArgs, Program, ThreadReport
from devemu.machine.recording.events import Failed
from devemu.machine.waits import Wait
from devemu.profile.shape import Shape
from devemu.profile.spec import Profile
from devemu.runtime.context import AbortError, Context
from devemu.runtime.ring import Ring


class Thread:
    """What a policy can ask and do. Its launch-wide numbers are those of DeviceArgs."""

    profile: Profile
    threads: int
    """N."""
    schedulers: int
    """S."""
    max_aicpu: int
    cpumask: Cell
    """The manager's mask of the CPUs that threads have arrived on."""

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

    # For choosing an index.

    def cpu(self) -> int:
        """sched_getcpu(). In host simulation each call invents the next id instead."""
        if self.profile.allocation.device_mode:
            return self._context.device_cpu(self._report)
        invented = self._report.cpu = self._manager.sim_cpu_id.fetch_add(1) + 1
        return invented

    @property
    def thread_idx(self) -> Cell:
        """The round's own counter, which ctrl zeroes. It exists once the ring has been waited for."""
        return self._round().thread_idx

    def wait_until(self, holds: Callable[..., object], *cells: Cell, timeout: int = NEVER) -> bool:
        """Block until `holds` accepts the cells' values. Return False after `timeout` nanoseconds."""
        return self._context.actor.wait_until(holds, *cells, why=Wait.ALLOCATION, timeout=timeout)

    def require(self, holds: Callable[..., object], *cells: Cell, timeout: int | None = None) -> None:
        """Like `wait_until`, but running out fails the thread with THREAD_CPU_ALLOC_FAILED."""
        limit = self.profile.timeouts.allocation if timeout is None else timeout
        self._context.require(holds, *cells, why=Wait.ALLOCATION, timeout=limit)

    def fail(self, reason: str, code: LogCode = LogCode.THREAD_CPU_ALLOC_FAILED) -> NoReturn:
        """Log the reason, and return DEVICE_MACHINE_ERROR from the launch without counting as an exit."""
        raise self._context.refuse("AllocThreadIdx", code, f"#sche.thread.init: {reason}")

    def shrink(self, schedulers: int) -> None:
        """Divide the cores among fewer schedulers. Every scheduler must say the same number."""
        if not 1 <= schedulers <= self.schedulers:
            raise ValueError(f"cannot shrink {self.schedulers} schedulers to {schedulers}")
        self.schedulers = schedulers

    def tell_ctrl(self) -> None:
        """Publish the shrunken number, so that ctrl stops filling the dropped schedulers' queues."""
        if self.schedulers < self._program.args.sche_cpu_num:
            self._round().serving.store(self.schedulers)

    def wait_for_ctrl(self, timeout: int) -> bool:
        """Return whether ctrl has started a round that the schedulers have not finished."""
        return self.wait_until(bool, self._manager.ctrl_rounds, timeout=timeout)

    # The steps around that choice, for policies that order them their own way.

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
        """Two threads can both find the flag clear, as upstream's can."""
        if not self._manager.init_sche.load():
            if self.profile.runtime.fair:
                for scheduler in range(self.schedulers):
                    self._manager.idle[scheduler].aic.store(0)
                    self._manager.idle[scheduler].aiv.store(0)
            self._manager.init_sche.store(1)
        self._context.mark(Point.BEGIN)

    def count_finished(self) -> bool:
        """Return whether this is the last working scheduler to leave."""
        return self._round().finished.fetch_add(1) + 1 == self.schedulers

    def count_exit(self) -> bool:
        """Return whether this is the last of all N threads to leave."""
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

    # For policies in C++.

    @property
    def _shape(self) -> Shape:
        return Shape(self._program.args.nr_valid_aic, self.schedulers, self.threads, self.max_aicpu)

    def _now(self) -> int:
        return self._context.actor.now()

    def _log(self, message: str) -> None:
        self._context.info("Policy", message)

    def _note_wait(self, place: str) -> None:
        self._context.system.header.actors[self._context.actor.id].note_plight("", place)

    def _time_out(self, limit: int) -> NoReturn:
        raise self._context.time_out(Wait.ALLOCATION, limit)

    def _abort(self, kind: str, summary: str, evidence: str = "") -> NoReturn:
        context = self._context
        context.error("AllocThreadIdx", LogCode.THREAD_CPU_ALLOC_FAILED, summary)
        context.record(Failed(context.actor.id, self._now(), summary, evidence, summary, kind=kind))
        raise AbortError

    def _round(self) -> DevStartArgs:
        if self._slot is None:
            raise RuntimeError("the round's ring slot is not known before wait_for_ring()")
        return self._slot


Schedule = Callable[[Program, DevStartArgs], int]


def run_thread(context: Context, report: ThreadReport, schedule: Schedule) -> int:
    """EntrySplittedStreamSche. `schedule` is the work of a thread whose index is from 1 to S."""
    policy = context.policy
    thread = Thread(context, report)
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
        return context.fail(error, "AllocThreadIdx", LogCode.THREAD_CPU_ALLOC_FAILED)

    status: int = Status.OK
    try:
        if works:
            own_status = _check_and_schedule(context, thread, schedule)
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


def _check_and_schedule(context: Context, thread: Thread, schedule: Schedule) -> int:
    args = thread._program.args
    if not args.nr_aic or not args.nr_valid_aic or args.nr_aicpu < args.sche_cpu_num:
        numbers = f"nrAic={args.nr_aic}, nrValidAic={args.nr_valid_aic}, N={args.nr_aicpu}, S={args.sche_cpu_num}"
        return context.refuse(
            "RunThread", LogCode.PARAM_INVALID, f"#sche.thread.init: DeviceArgs need cores and N >= S: {numbers}"
        ).status
    status = schedule(thread._program, thread._round())
    context.info("RunThread", f"scheduler {thread._report.index} returns {status:d}")
    return status
