"""One of the N threads of a scheduler launch, as its policy sees it. thread_entry.py implements it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn

from devemu.findings import LogCode
from devemu.machine.interface import NEVER, Cell
from devemu.profile.spec import Profile


class Thread(ABC):
    """What a policy can ask and do. Its launch-wide numbers are those of DeviceArgs."""

    profile: Profile
    threads: int
    """N, upstream's nrAicpu."""
    schedulers: int
    """S, upstream's scheCpuNum."""
    max_aicpu: int
    """Upstream's maxAicpuNum."""
    cpumask: Cell
    """The manager's mask of the CPUs that threads have arrived on."""

    # For choosing an index.

    @abstractmethod
    def cpu(self) -> int:
        """Return what sched_getcpu() would. In host simulation each call invents the next id instead."""

    @property
    @abstractmethod
    def thread_idx(self) -> Cell:
        """The round's own counter, which ctrl zeroes. It exists once the ring has been waited for."""

    @abstractmethod
    def wait_until(self, holds: Callable[..., object], *cells: Cell, timeout: int = NEVER) -> bool:
        """Wait until `holds` accepts the cells' values. Return False after `timeout` nanoseconds."""

    @abstractmethod
    def require(self, holds: Callable[..., object], *cells: Cell, timeout: int | None = None) -> None:
        """Wait as `wait_until` does, but fail the thread with THREAD_CPU_ALLOC_FAILED if the time runs out."""

    @abstractmethod
    def fail(self, reason: str, code: LogCode = LogCode.THREAD_CPU_ALLOC_FAILED) -> NoReturn:
        """Log the reason, and return DEVICE_MACHINE_ERROR from the launch without counting as an exit."""

    @abstractmethod
    def shrink(self, schedulers: int) -> None:
        """Divide the cores among fewer schedulers. Every scheduler must say the same number."""

    @abstractmethod
    def tell_ctrl(self) -> None:
        """Publish the shrunken number, so that ctrl stops filling the dropped schedulers' queues."""

    @abstractmethod
    def wait_for_ctrl(self, timeout: int) -> bool:
        """Return whether ctrl has started a round that the schedulers have not finished."""

    # The steps around that choice, for policies that order them their own way.

    @abstractmethod
    def wait_for_ring(self) -> None:
        """Wait for ctrl to put a round in the ring (ScheWait), and take its block dim (ReCalcDevArgsAicoreNum)."""

    @abstractmethod
    def init(self) -> None:
        """Set the schedulers up, unless that is done (RunSchInit, and DeviceSchedMachine::init).

        Two threads can both find the flag clear, as upstream's can.
        """

    @abstractmethod
    def count_finished(self) -> bool:
        """Return whether this is the last working scheduler to leave (ScheSync)."""

    @abstractmethod
    def count_exit(self) -> bool:
        """Return whether this is the last of all N threads to leave."""

    @abstractmethod
    def release_ring(self) -> None:
        """Give the round's slot back to ctrl (RunSchPost, and ReleaseRuntimeDataRingBuffer)."""

    @abstractmethod
    def deinit(self) -> None:
        """Clear the manager for the next round (RunSchDeInit), and call the policy's `reset`."""
