"""A scheduler's side of its cores' registers: sending leaves and seeing them finish."""

from devemu.machine.actors import FIRST_CORE
from devemu.machine.recording.events import Printed
from devemu.runtime.context import Context
from devemu.runtime.registers import FAST_PATH_OPEN, FIN, LEAF, LOW_HALF, TOGGLE, CoreRegisters

EMPTY = -1


class Port:
    """A port serves one core. `pending` is written and not yet acknowledged; `running` is acknowledged.

    `pending` means nothing while the core is idle.
    """

    def __init__(self, context: Context, physical_id: int) -> None:
        system = context.system
        self._mailboxes = system.header.mailboxes
        self.number = system.physical_ids.index(physical_id)
        self.registers = CoreRegisters(system, system.header.register_table[physical_id])
        self.dispatch, self.finish = self.registers.dispatch, self.registers.finish
        self.fast_path = self.registers.fast_path
        actors = system.header.actors
        self.is_near = actors[FIRST_CORE + self.number].host_cpu == actors[context.actor.id].host_cpu
        """Whether the core runs on its scheduler's host CPU."""
        self.id = EMPTY
        self.pending = self.running = EMPTY
        self.reserved = False
        self.toggle = 0
        self.tag = 0
        """The bits that go with the first leaf after the device task has changed."""

    def open(self, logical_id: int) -> None:
        """Answer the core's HELLO."""
        if logical_id != self.id:
            mailbox = self._mailboxes[logical_id]
            self.id, self.posted_window = logical_id, mailbox.word("registers")
            self.hello, self.goodbye = mailbox.hello, mailbox.goodbye
            self.post_id, self.post_task = mailbox.task_id.store, mailbox.task.store
        self.running, self.reserved, self.toggle = EMPTY, False, 0
        self.posted_window[0] = self.registers.window
        if self.fast_path:
            self.fast_path.store(FAST_PATH_OPEN)
        self.dispatch.store(0)
        self.goodbye.store(0)


class CorePool:
    """A scheduler's cores of one type."""

    def __init__(self, context: Context) -> None:
        switches = context.profile.switches
        self._context = context
        self._double_issue = switches.double_issue and not switches.pmu_collect
        self._verbose = switches.verbose_log
        self._has_prints = context.header.word("has_prints")
        self.idle: list[Port] = []
        """The most recently idled is last."""
        self.busy: dict[Port, None] = {}
        self.open: dict[Port, None] = {}
        """Busy cores whose pending slot is empty, in the order in which they take turns."""

    def send(self, leaves: list[int]) -> None:
        """Send leaves, to idle cores first. There must be a slot for each."""
        idle, busy, verbose = self.idle, self.busy, self._verbose
        for leaf in leaves:
            if idle:
                port = idle.pop()
            else:
                port = next(iter(self.open))
                del self.open[port]
            if port.tag or verbose:
                self.send_to(port, leaf)
            else:  # all that is left of that for most leaves
                busy[port] = None
                port.pending = leaf
                port.dispatch.store(leaf + 1)

    def send_to(self, port: Port, leaf: int) -> None:
        self.busy[port] = None
        if port.tag:
            port.toggle ^= TOGGLE
            leaf |= port.tag | port.toggle
            port.tag = 0
        port.pending = leaf & LOW_HALF
        if self._verbose:
            self._log(port, "sent", leaf)
        port.dispatch.store(leaf + 1)

    def poll(self, ack_is_enough: bool = False) -> list[int]:
        """Return the leaves that have completed. The register keeps only its newest value."""
        done: list[int] = []
        busy, idle, verbose, has_prints = self.busy, self.idle, self._verbose, self._has_prints
        was_idle = len(idle)
        for port in busy:
            shown, pending = port.finish.load(), port.pending
            if shown == pending | FIN or (ack_is_enough and shown == pending and self._double_issue):
                if port.running != EMPTY:
                    done.append(port.running & LEAF)
                    port.running = EMPTY
                done.append(pending & LEAF)
                port.reserved = False
                idle.append(port)
            elif shown == pending:
                if port.reserved or not self._double_issue:
                    continue
                running = port.running
                done += [] if running == EMPTY else [running & LEAF]
                port.running, port.pending = pending, EMPTY
                self.open[port] = None
                if running == EMPTY:  # nothing has completed, so nothing has been printed
                    if verbose:
                        self._log(port, "ACK", shown)
                    continue
            elif port.running != EMPTY and shown == port.running | FIN:
                done.append(port.running & LEAF)
                port.running = EMPTY
                if pending == EMPTY:  # and it is not reserved, since such a core is never open
                    del self.open[port]
                    idle.append(port)
            else:
                continue
            if verbose:
                self._log(port, "FIN" if shown & FIN else "ACK", shown)
            if has_prints[0]:
                drain_prints(self._context, port.number, port.id)
        if len(idle) - was_idle == len(busy):
            busy.clear()
        else:
            for port in idle[was_idle:]:
                del busy[port]
        return done

    def _log(self, port: Port, what: str, word: int) -> None:
        self._context.debug("AiCoreManager", f"#sche.leaf: core {port.id} {what} leaf {word & LEAF}")


def drain_prints(context: Context, core: int, logical_id: int) -> None:
    """Move what a core has printed to the journal, as a scheduler does with AicoreLogManager's loggers."""
    if records := context.system.print_buffer(core).drain():
        context.record(Printed(context.actor.id, context.actor.now(), logical_id, records))
