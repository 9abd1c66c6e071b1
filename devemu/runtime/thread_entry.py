"""The life of one of the N threads of a scheduler launch: get an index, schedule if that is from 1 to S, and leave."""

from collections.abc import Callable

from devemu.findings import LogCode, Status
from devemu.machine.faults import Point
from devemu.machine.layout import DeviceProgram, DevStartArgs, ThreadReport
from devemu.machine.waits import Wait
from devemu.runtime.context import AbortError, Context
from devemu.runtime.thread import Thread, context_of, program_of, report_of, slot_of
from devemu.runtime.trace_messages import leave_trace_message, report_trace_messages

Schedule = Callable[[DeviceProgram, DevStartArgs], int]
"""The work of a thread whose index is from 1 to S. It returns a status."""


def run_thread(thread: Thread, schedule: Schedule) -> int:
    """Take a thread through a launch, and return its status (EntrySplittedStreamSche)."""
    context: Context = context_of(thread)
    report = report_of(thread)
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


def _run_scheduler(context: Context, thread: Thread, schedule: Schedule) -> int:
    """Check the launch's numbers, and schedule the round's slot (RunSche, and the RunThread that it calls)."""
    args = program_of(thread).args
    if not args.nr_aic or not args.nr_valid_aic or args.nr_aicpu < args.sche_cpu_num:
        numbers = f"nrAic={args.nr_aic}, nrValidAic={args.nr_valid_aic}, N={args.nr_aicpu}, S={args.sche_cpu_num}"
        return context.refuse(
            "RunThread", LogCode.PARAM_INVALID, f"#sche.thread.init: DeviceArgs need cores and N >= S: {numbers}"
        ).status
    status = schedule(program_of(thread), slot_of(thread))
    context.info("RunThread", f"scheduler {report_of(thread).index} returns {status:d}")
    return status
