"""A scheduler's side of its cores' registers: sending leaves and seeing them finish."""

from devemu.machine.layout import Mailbox
from devemu.machine.recording.events import Printed
from devemu.runtime.context import Context
from devemu.runtime.registers import FIN, LEAF, LOW_HALF, TOGGLE, CoreRegisters

EMPTY = -1


class Port:
    """A port serves one core. `pending` is written and not yet acknowledged; `running` is acknowledged."""

    __slots__ = (
        *("id", "mailbox", "number", "pending", "print_head", "read", "registers"),
        *("reserved", "running", "tag", "toggle", "write"),
    )

    def __init__(self, context: Context, physical_id: int) -> None:
        system = context.system
        self.number = system.physical_ids.index(physical_id)
        self.registers = CoreRegisters(system, system.header.register_table[physical_id])
        self.read = self.registers.finish.load
        self.write = self.registers.dispatch.store
        self.print_head = system.print_buffer(self.number).head.load

    def open(self, logical_id: int, mailbox: Mailbox) -> None:
        self.id = logical_id
        self.mailbox = mailbox
        self.pending = self.running = EMPTY
        self.reserved = False
        self.toggle = 0
        self.tag = 0
        """The bits that go with the first leaf after the device task has changed."""


class CorePool:
    """A scheduler's cores of one type."""

    def __init__(self, context: Context) -> None:
        switches = context.profile.switches
        self._context = context
        self._double_issue = switches.double_issue and not switches.pmu_collect
        self._verbose = switches.verbose_log
        self.idle: list[Port] = []
        """The most recently idled is last."""
        self.busy: dict[Port, None] = {}
        self.open: dict[Port, None] = {}
        """Busy cores whose pending slot is empty, in the order in which they take turns."""

    def send(self, leaves: list[int]) -> None:
        """Send leaves, to idle cores first. There must be a slot for each."""
        idle = self.idle
        for leaf in leaves:
            if idle:
                port = idle.pop()
            else:
                port = next(iter(self.open))
                del self.open[port]
            self.send_to(port, leaf)

    def send_to(self, port: Port, leaf: int) -> None:
        self.busy[port] = None
        if port.tag:
            port.toggle ^= TOGGLE
            leaf |= port.tag | port.toggle
            port.tag = 0
        port.pending = leaf & LOW_HALF
        if self._verbose:
            self._log(port, "sent", leaf)
        port.write(leaf + 1)

    def poll(self, ack_is_enough: bool = False) -> list[int]:
        """Return the leaves that have completed. The register keeps only its newest value."""
        done = []
        for port in tuple(self.busy):
            shown, pending, running = port.read(), port.pending, port.running
            if shown == pending | FIN or (ack_is_enough and shown == pending and self._double_issue):
                completed = [pending & LEAF] if running == EMPTY else [running & LEAF, pending & LEAF]
                port.pending = port.running = EMPTY
                self._make_idle(port)
            elif shown == pending:
                if port.reserved or not self._double_issue:
                    continue
                completed = [] if running == EMPTY else [running & LEAF]
                port.running, port.pending = pending, EMPTY
                self.open[port] = None
            elif shown == running | FIN:
                completed = [running & LEAF]
                port.running = EMPTY
                if pending == EMPTY:
                    del self.open[port]
                    self._make_idle(port)
            else:
                continue
            done += completed
            if self._verbose:
                self._log(port, "FIN" if shown & FIN else "ACK", shown)
            if completed and port.print_head(0):
                drain_prints(self._context, port.number, port.id)
        return done

    def _make_idle(self, port: Port) -> None:
        del self.busy[port]
        port.reserved = False
        self.idle.append(port)

    def _log(self, port: Port, what: str, word: int) -> None:
        self._context.debug("AiCoreManager", f"#sche.leaf: core {port.id} {what} leaf {word & LEAF}")


def drain_prints(context: Context, core: int, logical_id: int) -> None:
    """Move what a core has printed to the journal, as a scheduler does with AicoreLogManager's loggers."""
    if records := context.system.print_buffer(core).drain():
        context.record(Printed(context.actor.id, context.actor.now(), logical_id, records))
