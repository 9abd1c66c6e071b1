"""The resident kernel of a graph round: a core takes leaves from its dispatch register until STOP."""

import operator
from collections.abc import Callable
from functools import partial

from devemu.aicore.core import Core
from devemu.findings import LogCode
from devemu.machine.faults import Point
from devemu.machine.interface import Cell, Halted
from devemu.machine.layout import CoreReport, DeviceTask, Launch, Mailbox
from devemu.machine.waits import Wait
from devemu.runtime import registers
from devemu.runtime.context import AbortError, Context
from devemu.runtime.ports import drain_prints
from devemu.runtime.registers import FIN, LEAF, LOW_HALF, NEW_TASK, STOP, CoreRegisters
from devemu.runtime.system import System
from devemu.runtime.tensor_dump import dump_tensors

_LAST_WORDS = {
    Wait.FIRST_TASK: 9,
    Wait.NEXT_LEAF: 10,
    Wait.GOODBYE: 11,
    Wait.UPPER_HALF: 12,
    Wait.TASK_POINTER: 13,
    Wait.TASK_ID: 14,
    Wait.WHOLE_TASK: 15,
}
_LEAVES_PER_CHECK = 1000
_STOP_WORD = STOP + 1
_TALLY = Launch.offset_of("cores") + CoreReport.offset_of("leaves")
# Looking an enum member up is slow, and every core comes by these in every round.
_FIRST_TASK, _NEXT_LEAF, _GOODBYE = Wait.FIRST_TASK, Wait.NEXT_LEAF, Wait.GOODBYE


class LeafLoop:
    def __init__(self, context: Context, core: Core, number: int) -> None:
        system, timeouts = context.system, context.profile.timeouts
        self._context = context
        self._actor = context.actor
        self._mailboxes = system.header.mailboxes
        self._core = core
        self._number = number
        self._physical_id = system.physical_ids[number]
        self._registers = CoreRegisters(system, system.header.register_table[self._physical_id])
        self._hello = self._physical_id << 32 | registers.HELLO
        self._is_watched = bool(
            system.configuration.traces or system.configuration.dump_folder or context.profile.switches.dump_operation
        )
        self._latency = context.costs.register_latency if context.costs else 0
        cycles = {
            Wait.FIRST_TASK: timeouts.core_first_task,
            Wait.NEXT_LEAF: timeouts.core_next_leaf,
            Wait.GOODBYE: timeouts.core_goodbye,
            Wait.UPPER_HALF: timeouts.core_upper_half,
            Wait.TASK_POINTER: timeouts.core_task_fetch,
            Wait.TASK_ID: timeouts.core_task_fetch,
            Wait.WHOLE_TASK: timeouts.core_whole_task,
        }
        self._limits = {wait: context.profile.cycles_to_ns(count) for wait, count in cycles.items()}

    def run(self) -> None:
        context, core = self._context, self._core
        mailbox, has_points = self._mailboxes[core.id], context.has_points
        dispatch, me = self._registers.dispatch, self._actor.id
        core.log.who = None
        try:
            if has_points:
                context.act_as("core", core.id)
                context.mark(Point.BEGIN)
            mailbox.task.store(0)
            self._registers.finish.store(registers.INIT)
            mailbox.hello.store(self._hello)
            if has_points:
                context.mark(Point.INIT)
            self._await_nonzero(mailbox.task, _FIRST_TASK)
            if has_points:
                context.mark(Point.DEV_TASK_RCV_MODEL)
            dispatch.subscribe(me)  # only now, or the handshake would wake the core for nothing
            word = dispatch.load() or self._await_first_word()
            if self._latency:
                self._actor.sleep(self._latency)
            if word != _STOP_WORD:
                self._take_tasks(mailbox, word)
            if has_points:
                context.mark(Point.DEV_TASK_WAIT_SYNC_STOP_NOTIFY)
                context.mark(Point.WAIT_ALL_DEV_TASK_LEAF_TASK_EXEC_FINISH)
            if not mailbox.goodbye.load():
                self._await_nonzero(mailbox.goodbye, _GOODBYE)
            if has_points:
                context.mark(Point.WAIT_EXIT_NOTIFY)
        except Halted:
            raise
        except BaseException as error:  # the core traps: it leaves the kernel without FIN
            context.fail(error, "KernelEntry", LogCode.CORE_TASK_EXEC_FAILED, core.log.who)
        else:
            if core.printer.used:  # a scheduler does not wait for a round's last leaves to finish
                drain_prints(context, self._number, core.id)
        dispatch.unsubscribe(me)

    def _await_first_word(self) -> int:
        """Return what the scheduler first writes to the dispatch register after the handshake."""
        deadline = self._actor.now() + self._limits[_NEXT_LEAF]
        while self._actor.pause(_NEXT_LEAF, deadline):
            if word := self._registers.dispatch.load():
                return word
        raise self._trap(_NEXT_LEAF)

    def _take_tasks(self, mailbox: Mailbox, word: int) -> None:
        """`word` is the first from the dispatch register. One that is no plain leaf brings a device task, or STOP."""
        context, is_first = self._context, True
        while True:
            if context.has_points and not is_first:
                context.mark(Point.DEV_TASK_ALL_LEAF_TASK_EXEC)
            ticket, is_first = (word - 1) & LOW_HALF, False
            if ticket == STOP:
                return
            assert ticket >= NEW_TASK
            word = self._take_leaves(self._fetch_task(mailbox), word)

    def _take_leaves(self, task: DeviceTask, word: int) -> int:
        """Run the leaf in `word` and those that follow it. Return the first word that is for no leaf of this task."""
        context, printer, log = self._context, self._core.printer, self._core.log
        system, now = context.system, context.actor.now
        functions, arguments = system.sandbox.calls(task.calls, task.calls_size)
        first_position, task_began = task.first_position, now()
        if context.has_points:
            context.mark(Point.DEV_TASK_WAIT_RCV_FIRST_LEAF_TASK)
        run = partial(self._run_watched, task) if self._is_watched else system.sandbox.run
        dispatch, finish = self._registers.dispatch, self._registers.finish
        latency, pollers = self._latency, system.header.gm_pollers
        words, tally = system.memory.words, (context.launch.address + _TALLY + self._number * CoreReport.size) // 8
        completed, ticket = words[tally], (word - 1) & LOW_HALF
        leaf = ticket & LEAF
        changes = context.actor.changes(dispatch, word, _NEXT_LEAF, self._limits[_NEXT_LEAF])
        while True:
            function = functions[leaf]  # before the ACK: where two schedulers drive the core, there may be no such leaf
            finish.store(ticket)
            log.who = position = first_position + leaf
            run(position, function, arguments[leaf])
            log.who = None
            if printer.line_is_open:
                printer.write("\n")
            words[tally] = completed = completed + 1
            finish.store(ticket | FIN)
            if pollers.load():  # a numpy leaf's writes announce themselves no other way
                self._core.announce_write()
            if not completed % _LEAVES_PER_CHECK and now() - task_began > self._limits[Wait.WHOLE_TASK]:
                raise self._trap(Wait.WHOLE_TASK)
            is_late = latency and dispatch.load() == word
            if (change := next(changes, None)) is None:
                raise self._trap(_NEXT_LEAF)
            if is_late:
                context.actor.sleep(latency)
            word = change
            if not 0 < word <= NEW_TASK:
                return word
            leaf = ticket = word - 1

    def _run_watched(
        self, task: DeviceTask, position: int, function: Callable[..., object], arguments: tuple[object, ...]
    ) -> None:
        context, leaf = self._context, position - task.first_position
        tracer, folder = context.tracer, context.system.configuration.dump_folder
        if context.profile.switches.dump_operation:
            context.debug("DumpOperation", f"#core.operands: leaf {leaf}: {_operands(function, arguments)}")
        if folder:
            index = task.memory.array(task.address + task.indices, task.leaves)[leaf]
            dump_tensors(folder, context.launch.round, index, arguments, "in")
        if tracer:
            tracer.begin(position)
        context.system.sandbox.run(position, function, arguments)
        if tracer:
            tracer.end(position)
        if folder:
            dump_tensors(folder, context.launch.round, index, arguments, "out")

    def _fetch_task(self, mailbox: Mailbox) -> DeviceTask:
        dispatch = self._registers.dispatch
        if not dispatch.load() >> 32:
            self._await(lambda word: word >> 32, dispatch, Wait.UPPER_HALF)
            dispatch.subscribe(self._actor.id)  # a wait ends by unsubscribing
        task_id = dispatch.load() >> registers.TASK_ID_SHIFT & registers.TASK_ID_MASK
        if not mailbox.task.load():
            self._await(bool, mailbox.task, Wait.TASK_POINTER)
        if mailbox.task_id.load() != task_id:
            self._await(partial(operator.eq, task_id), mailbox.task_id, Wait.TASK_ID)
        return self._context.system.task(mailbox.task.load())

    def _await(self, holds: Callable[[int], object], cell: Cell, why: Wait) -> None:
        if not self._actor.wait_on(holds, (cell,), why, self._limits[why]):
            raise self._trap(why)

    def _await_nonzero(self, cell: Cell, why: Wait) -> None:
        """This is `_await` for the waits that each core has in each round, at a third of the cost."""
        actor = self._actor
        deadline, in_time = actor.now() + self._limits[why], True
        cell.subscribe(actor.id)
        while not (word := cell.load()) and in_time:
            in_time = actor.pause(why, deadline)
        cell.unsubscribe(actor.id)
        if not word:
            raise self._trap(why)

    def _trap(self, wait: Wait) -> AbortError:
        self._context.launch.cores[self._number].last_word = _LAST_WORDS[wait]
        return self._context.time_out(wait, self._limits[wait], _LAST_WORDS[wait])


def running_position(system: System, number: int, logical_id: int) -> int | None:
    """Return the leaf that a core has acknowledged and not finished, as its finish register tells."""
    shown = CoreRegisters(system, system.header.register_table[system.physical_ids[number]]).finish.load()
    task = system.header.mailboxes[logical_id].task.load()
    return DeviceTask(system.memory, task).first_position + (shown & LEAF) if task and not shown & FIN else None


def _operands(function: object, arguments: tuple[object, ...]) -> str:
    def show(value: object) -> str:
        shape = getattr(value, "shape", ())
        return f"{getattr(value, 'dtype', '')}{list(shape)}" if shape else f"{value!r:.40}"

    return f"{getattr(function, '__name__', type(function).__name__)}({', '.join(map(show, arguments))})"
