"""The resident kernel of a graph round: a core takes leaves from its dispatch register until STOP."""

from collections.abc import Callable

from devemu.aicore.core import Core
from devemu.findings import LogCode
from devemu.machine.faults import Point
from devemu.machine.interface import Cell, Halted
from devemu.machine.layout import DeviceTask, Mailbox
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


class LeafLoop:
    def __init__(self, context: Context, core: Core, number: int) -> None:
        system, timeouts = context.system, context.profile.timeouts
        self._context = context
        self._core = core
        self._number = number
        self._physical_id = system.physical_ids[number]
        self._registers = CoreRegisters(system, system.header.register_table[self._physical_id])
        self._registers.dispatch.subscribe(context.actor.id)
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
        context = self._context
        mailbox = context.system.header.mailboxes[self._core.id]
        self._core.log.who = None
        try:
            context.mark(Point.BEGIN)
            mailbox.task.store(0)
            self._registers.finish.store(registers.INIT)
            mailbox.hello.store(self._physical_id << 32 | registers.HELLO)
            context.mark(Point.INIT)
            self._await_nonzero(mailbox.task, Wait.FIRST_TASK)
            context.mark(Point.DEV_TASK_RCV_MODEL)
            self._take_leaves(mailbox)
            context.mark(Point.DEV_TASK_WAIT_SYNC_STOP_NOTIFY)
            context.mark(Point.WAIT_ALL_DEV_TASK_LEAF_TASK_EXEC_FINISH)
            self._await_nonzero(mailbox.goodbye, Wait.GOODBYE)
            context.mark(Point.WAIT_EXIT_NOTIFY)
        except Halted:
            raise
        except BaseException as error:  # the core traps: it leaves the kernel without FIN
            context.fail(error, "KernelEntry", LogCode.CORE_TASK_EXEC_FAILED, self._core.log.who)
        else:
            if self._core.printer.used:  # a scheduler does not wait for a round's last leaves to finish
                drain_prints(context, self._number, self._core.id)

    def _take_leaves(self, mailbox: Mailbox) -> None:
        context, printer, log = self._context, self._core.printer, self._core.log
        now, pause = context.actor.now, context.actor.pause
        read, write = self._registers.dispatch.load, self._registers.finish.store
        words = context.system.memory.words
        tally = context.launch.cores[self._number].address_of("leaves") // 8
        patience, why = self._limits[Wait.NEXT_LEAF], Wait.NEXT_LEAF
        configuration = context.system.configuration
        is_watched = context.tracer or configuration.dump_folder or context.profile.switches.dump_operation
        latency = context.costs.register_latency if context.costs else 0
        pollers = context.system.header.gm_pollers.load
        sandbox = context.system.sandbox
        seen = completed = first_position = task_began = 0
        calls = None
        while True:
            if (word := read()) == seen:
                deadline = now() + patience
                while (word := read()) == seen:
                    if not pause(why, deadline):
                        raise self._trap(why)
                if latency:
                    context.actor.sleep(latency)
            elif latency and not seen:  # the first leaf came while the core waited for its task
                context.actor.sleep(latency)
            seen = word
            ticket = (word - 1) & LOW_HALF
            if ticket >= NEW_TASK:
                if calls is not None:
                    context.mark(Point.DEV_TASK_ALL_LEAF_TASK_EXEC)
                if ticket == STOP:
                    return
                task = self._fetch_task(mailbox)
                calls = sandbox.calls(task.calls, task.calls_size)
                first_position, task_began = task.first_position, now()
                context.mark(Point.DEV_TASK_WAIT_RCV_FIRST_LEAF_TASK)
            assert calls is not None
            leaf = ticket & LEAF
            function, arguments = calls[leaf]
            write(ticket)
            log.who = first_position + leaf
            if is_watched:
                self._run_watched(task, leaf, function, arguments)
            else:
                sandbox.run(log.who, function, arguments)
            log.who = None
            if printer.line_is_open:
                printer.write("\n")
            completed += 1
            words[tally] = completed
            write(ticket | FIN)
            if pollers():  # a numpy leaf's writes announce themselves no other way
                self._core.announce_write()
            if not completed % _LEAVES_PER_CHECK and now() - task_began > self._limits[Wait.WHOLE_TASK]:
                raise self._trap(Wait.WHOLE_TASK)

    def _run_watched(
        self, task: DeviceTask, leaf: int, function: Callable[..., object], arguments: tuple[object, ...]
    ) -> None:
        context, position = self._context, self._core.log.who or 0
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
        wait_until, dispatch = self._context.actor.wait_until, self._registers.dispatch
        if not wait_until(
            lambda word: word >> 32, dispatch, why=Wait.UPPER_HALF, timeout=self._limits[Wait.UPPER_HALF]
        ):
            raise self._trap(Wait.UPPER_HALF)
        task_id = dispatch.load() >> registers.TASK_ID_SHIFT & registers.TASK_ID_MASK
        self._await_nonzero(mailbox.task, Wait.TASK_POINTER)
        limit = self._limits[Wait.TASK_ID]
        if not wait_until(lambda posted: posted == task_id, mailbox.task_id, why=Wait.TASK_ID, timeout=limit):
            raise self._trap(Wait.TASK_ID)
        return DeviceTask(mailbox.memory, mailbox.task.load())

    def _await_nonzero(self, cell: Cell, why: Wait) -> None:
        if not cell.load() and not self._context.actor.wait_until(bool, cell, why=why, timeout=self._limits[why]):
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
