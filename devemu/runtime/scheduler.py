"""A scheduler's round: shake its cores' hands, serve each device task, stop the cores."""

from collections.abc import Callable
from operator import attrgetter

from devemu.findings import LogCode, Status
from devemu.machine.faults import Point
from devemu.machine.interface import NEVER
from devemu.machine.layout import Route, TaskControl, ThreadReport
from devemu.machine.recording.footprints import FootprintLog
from devemu.machine.waits import Wait
from devemu.runtime import registers
from devemu.runtime.context import Context
from devemu.runtime.dispatch import Dispatcher, Lane
from devemu.runtime.division import die_role
from devemu.runtime.ports import CorePool, Port
from devemu.runtime.registers import FAST_PATH_CLOSED, GOODBYE, HELLO, LOW_HALF, STOP
from devemu.runtime.views import Greeting, Views

_AIV, _AIC = int(Route.AIV), int(Route.AIC)
_dispatch_of, _fast_path_of, _hello_of, _goodbye_of = map(attrgetter, ("dispatch", "fast_path", "hello", "goodbye"))
_MANY = 4
"""So many busy cores are worth answering together."""


class Scheduler:
    """One scheduler in one round.

    It is an AiCoreManager of upstream's DeviceSchedMachine, with the context that SetStachSchduleContext gives that.
    """

    def __init__(self, context: Context, report: ThreadReport, slot: int, views: Views) -> None:
        """`slot` is an address."""
        ring = context.ring()
        args = ring.program.args
        self._context = context
        self._actor = context.actor
        self._timeouts = context.profile.timeouts
        self._report = report
        self._slot = ring.slot_at(slot)
        self._views = views
        self._index, self._schedulers, self._block_dim = report.index, report.schedulers, args.nr_valid_aic
        self._queue = ring.queue(self._slot, self._index - 1)
        self._lanes = [self._lane(Route.AIV, args.nr_aiv), self._lane(Route.AIC, args.nr_aic)]
        self._ports: list[Port] = []
        self._task: Dispatcher | None = None
        self._round_has_ended = False
        self._log = FootprintLog(self._actor.trace_clock(), context.record_footprints, self._actor.id)

    def _lane(self, kind: Route, slots: int) -> Lane:
        die = die_role(self._context.profile, self._schedulers, self._index)
        routes: tuple[int, ...] = (int(kind),) if die is None else (kind + 2 * (die + 1), int(kind))
        if self._schedulers == 1:  # a policy may have dropped those that the dies' queues were meant for
            routes = (kind + 2, kind + 4, int(kind))
        lane = Lane(CorePool(self._context), routes, slots, is_alone=self._schedulers == 1)
        if self._context.profile.runtime.fair:
            idle = self._context.system.header.manager.idle
            flags = [idle[each].aic if kind is Route.AIC else idle[each].aiv for each in range(self._schedulers)]
            lane.idle_flag, lane.others_idle = flags.pop(self._index - 1), flags
        return lane

    def run(self) -> int:
        """Serve the round, and return its status (RunManager)."""
        signals_set = self._context.system.header.signals_set
        signals_set.subscribe(self._actor.id)
        self._slot.memory.hold_wakes()  # for the handshake
        status = self._serve_round()
        self._log.flush()
        self._slot.memory.release_wakes()
        signals_set.unsubscribe(self._actor.id)
        for port in self._ports:  # those that it has not stopped
            port.finish.unsubscribe(self._actor.id)
        return status

    def _serve_round(self) -> int:
        context = self._context
        try:
            context.mark(Point.INIT)
            self._handshake()
        except Exception as error:
            status = context.fail(error, "HandShake", LogCode.CORE_TASK_PROCESS_FAILED)
            registers.reset_reg_all([port.registers for port in self._ports])
            registers.check_and_reset_reg(context.system)
            self._give_up(while_more=lambda: self._queue.await_entry(self._actor, NEVER))
            return status
        try:
            context.mark(Point.CORE_HAND_SHAKE)
            while task := self._task or self._receive():
                self._serve(task)
            context.mark(Point.WAIT_ALL_DEV_TASK_FINISH)
            self._stop_cores()
            context.mark(Point.WAIT_CORE_EXIT)
        except Exception as error:
            status = context.fail(error, "RunManager", LogCode.CORE_TASK_PROCESS_FAILED)
            self._report_unfinished()
            self._give_up(while_more=self._queue.has_entry)
            self._stop_cores()
            return status
        return Status.OK

    def _handshake(self) -> None:
        actor, answered = self._actor, [0, 0]
        deadline = actor.now() + self._timeouts.handshake
        if late := self._greet(self._views.greetings(self._block_dim, self._schedulers, self._index), answered):
            for greeting in late:
                greeting.hello.subscribe(actor.id)
            silent = late
            while silent := self._greet(silent, answered):
                actor.let_cores_work()
                if not actor.pause(Wait.HANDSHAKE, deadline):
                    raise self._context.time_out(Wait.HANDSHAKE, self._timeouts.handshake)
            for greeting in late:
                greeting.hello.unsubscribe(actor.id)
        self._slot.sync_flag.store(1)

    def _greet(self, expected: list[Greeting], answered: list[int]) -> list[Greeting]:
        """Answer those that have said HELLO, and return the others. `answered` counts each type's."""
        context, known, me = self._context, self._views.ports, self._actor.id
        owners, batch = context.launch.cores.words("owner"), context.profile.runtime.handshake_batch
        silent = []
        for greeting in expected:
            core, kind, hello = greeting
            word = hello.load()
            if word & LOW_HALF != HELLO:
                silent.append(greeting)
                continue
            if not (port := known.get(word >> 32)):
                port = known[word >> 32] = Port(context, word >> 32)
            owners[port.number] = me
            port.open(core)
            port.finish.subscribe(me)
            self._ports.append(port)
            idle = self._lanes[kind].pool.idle
            if port.is_near or not idle or not idle[-1].is_near:
                idle.append(port)
            else:  # as if it had answered just before that one: a chain stays with the last, and wakes no other CPU
                idle.insert(-1, port)
            if self._task:
                self._task.post(port)
            answered[kind] += 1
            if not answered[kind] % batch and (silent or greeting is not expected[-1]):
                self._send_early(kind)
        return silent

    def _send_early(self, kind: int) -> None:
        if not self._task and not self._round_has_ended and self._queue.has_entry():
            self._receive()
        if self._task:
            self._task.refill(kind)
            self._task.count_sent()

    def _receive(self) -> Dispatcher | None:
        if not self._round_has_ended:
            if not self._queue.await_entry(self._actor, self._timeouts.next_task):
                raise self._context.time_out(Wait.NEXT_TASK, self._timeouts.next_task)
            if control := self._next_control():
                graph = self._views.graph(control.task)
                task = self._task = Dispatcher(self._context, control, graph, self._lanes, self._block_dim, self._log)
                task.graph.record.news.subscribe(self._actor.id)
                for port in self._ports:
                    task.post(port)
                self._context.mark(Point.DEV_TASK_RCV)
        return self._task

    def _next_control(self) -> TaskControl | None:
        control = self._queue.pop()
        self._round_has_ended = control is None
        return control

    def _serve(self, task: Dispatcher) -> None:
        context, timeouts = self._context, self._timeouts
        is_last = bool(task.control.is_last)
        self._work(task.run_pass, task.all_sent, Wait.DISPATCH, timeouts.dispatch)
        context.mark(Point.DEV_TASK_SCHED_EXEC)
        self._work(lambda: task.drain_pass(is_last), task.cores_drained, Wait.DRAIN_CORES, timeouts.drain_cores)
        if is_last:
            self._stop_cores()
        context.mark(Point.DEV_TASK_SYNC_CORE_STOP)
        self._work(task.poll_aicpu, task.aicpu_drained, Wait.DRAIN_AICPU, timeouts.drain_aicpu)
        self._leave_task()
        context.mark(Point.DEV_TASK_RSP)

    def _work(self, one_pass: Callable[[], bool], is_over: Callable[[], bool], why: Wait, limit: int) -> None:
        """Make passes until it is over, and sleep after any that achieved nothing."""
        if is_over():
            return
        pause = self._pause_and_notice if self._context.costs else self._actor.pause
        deadline = self._actor.now() + limit
        aivs, aics = self._lanes[_AIV].pool.busy, self._lanes[_AIC].pool.busy
        while True:
            progress = one_pass()
            if is_over():
                return
            if not progress:
                if not pause(why, deadline):
                    raise self._context.time_out(why, limit)
                if is_over():
                    return
            elif len(aivs) + len(aics) >= _MANY:
                self._actor.let_cores_work()

    def _pause_and_notice(self, why: Wait, deadline: int) -> bool:
        asleep_since = self._actor.now()
        in_time = self._actor.pause(why, deadline)
        if self._context.costs and self._actor.now() > asleep_since:
            self._actor.sleep(self._context.costs.notice)
        return in_time

    def _leave_task(self) -> None:
        if task := self._task:
            self._task = None
            self._report.leaves += task.completed_here
            task.graph.record.news.unsubscribe(self._actor.id)
            self._sign_off(task.control)

    def _sign_off(self, control: TaskControl) -> None:
        """Pass the barrier between device tasks. It has no time limit."""
        dropped = control.schedulers - self._schedulers
        control.runcnt.fetch_add(-1)
        self._actor.wait_on(lambda left: left <= dropped, (control.runcnt,), Wait.BARRIER, NEVER)
        if control.free_cnt.fetch_add(-1) == dropped + 1:
            control.in_use.store(0)
            self._slot.records_freed.fetch_add(1)

    def _give_up(self, while_more: Callable[[], bool]) -> None:
        self._leave_task()
        while not self._round_has_ended and while_more():
            if control := self._next_control():
                self._sign_off(control)

    def _stop_cores(self) -> None:
        ports, self._ports = self._ports, []
        if not ports:
            return
        me, store_all = self._actor.id, self._slot.memory.store_all
        for port in ports:
            port.finish.unsubscribe(me)
        store_all(list(map(_dispatch_of, ports)), STOP + 1)
        store_all(list(filter(None, map(_fast_path_of, ports))), FAST_PATH_CLOSED)
        for port in ports:
            port.posted_window[0] = 0
        store_all(list(map(_hello_of, ports)), 0)
        store_all(list(map(_goodbye_of, ports)), GOODBYE)

    def _report_unfinished(self) -> None:
        if self._task:
            self._task.report_unanswered()
        for lane in self._lanes:
            for port in lane.pool.busy:
                state = f"pending {port.pending:#x}, running {port.running:#x}, COND {port.finish.load():#x}"
                self._context.error("RunManager", LogCode.ABNOMAL_LAST_WORD, f"#sche.core: core {port.id}: {state}")
