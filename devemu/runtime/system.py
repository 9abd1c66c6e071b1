"""The device as one process sees it."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial

from devemu.aicore.decode_cache import IdleCaches
from devemu.aicore.printer import PrintBuffer
from devemu.checker.sharing.history import History
from devemu.machine.actors import physical_ids
from devemu.machine.faults import Fault
from devemu.machine.interface import Memory
from devemu.machine.kernels import CheckMode
from devemu.machine.layout import DeviceProgram, DeviceTask, Header, Launch, Regions
from devemu.machine.recording.journal import Journal
from devemu.machine.recording.ledger import Ledger
from devemu.profile.spec import Profile
from devemu.runtime.policies.base import ExternalPolicy, Policy
from devemu.runtime.ring import Ring
from devemu.shipping.sandbox import Sandbox
from devemu.structures import dataclass


@dataclass(frozen=True)
class Configuration:
    """What a device boots with."""

    profile: Profile
    policy: type[Policy]
    faults: tuple[Fault, ...] = ()
    check: CheckMode = "error"
    traces: bool = False
    dump_folder: str | None = None
    is_timed: bool = False
    """Whether scheduling takes the profile's costs in device time. Traces then show that clock."""

    def release_policy(self) -> None:
        """End whatever the policy keeps running for this process. Using it again starts that anew."""
        if issubclass(self.policy, ExternalPolicy):
            self.policy.close()


class System:
    """The shared memory, with views of what is in it."""

    def __init__(self, memory: Memory, configuration: Configuration) -> None:
        self.memory = memory
        self.configuration = configuration
        self.profile = configuration.profile
        self.regions = Regions.of(self.profile)
        self.header = Header(memory, 0)
        self.physical_ids = physical_ids(self.profile)
        self.sandbox = Sandbox(memory)
        self.idle_caches = IdleCaches()
        self.task: Callable[[int], DeviceTask] = lru_cache(16)(partial(DeviceTask, memory))
        """Gives the device task at an address. Views are slow to make, and launches come back to the same places."""
        self.launch: Callable[[int], Launch] = lru_cache(2)(self.header.launch)
        """Gives the launch with a serial. Every core asks."""
        self._rings: dict[int, Ring] = {}
        self._journals: dict[int, Journal] = {}
        self._ledgers: dict[int, Ledger] = {}
        self._print_buffers: dict[int, PrintBuffer] = {}
        self._history: tuple[int, History] | None = None

    @cached_property
    def policy(self) -> Policy:
        """Return the host's instance. Each thread has another, in its Context."""
        return self.configuration.policy(self.profile, self.header.manager)

    def journal(self, serial: int) -> Journal:
        address = self.regions.journal(serial)
        if address not in self._journals:
            self._journals[address] = Journal(self.memory, address)
        return self._journals[address]

    def ring(self, program: int) -> Ring:
        """Return the ring of the program at that address."""
        if program not in self._rings:
            self._rings[program] = Ring(DeviceProgram(self.memory, program), self.profile.runtime)
        return self._rings[program]

    def ledger(self, serial: int) -> Ledger:
        address = self.regions.ledger(serial)
        if address not in self._ledgers:
            self._ledgers[address] = Ledger(self.memory, address)
        return self._ledgers[address]

    def history(self, serial: int) -> History:
        """Return what this process has read of a launch's ledger. Its cores share that."""
        if self._history is None or self._history[0] != serial:
            self._history = serial, History(self.ledger(serial))
        return self._history[1]

    def print_buffer(self, core: int) -> PrintBuffer:
        """Return a core's part of the print area, which upstream's AicoreLogManager deals out."""
        if core not in self._print_buffers:
            self._print_buffers[core] = PrintBuffer(self.memory, self.profile, self.regions, core)
        return self._print_buffers[core]
