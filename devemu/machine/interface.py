"""All that the device's code may ask of an engine."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from devemu.machine.waits import Wait

NEVER = 1 << 62
"""The deadline of a wait that has none."""


class Halted(BaseException):
    """Raised in an actor by an engine that is stopping it. Nothing may catch it."""


class Cell(Protocol):
    """A signed 64-bit atomic word. Each operation is one sequentially consistent step.

    Those that modify it return the old value and ring its subscribers.
    """

    def load(self) -> int: ...
    def store(self, value: int, /) -> None: ...
    def exchange(self, value: int, /) -> int: ...
    def fetch_add(self, value: int, /) -> int: ...
    def fetch_or(self, value: int, /) -> int: ...
    def fetch_and(self, value: int, /) -> int: ...
    def compare_exchange(self, expected: int, desired: int, /) -> int:
        """Return the value found: it succeeded if that is `expected`."""

    def subscribe(self, actor: int, /) -> None: ...
    def unsubscribe(self, actor: int, /) -> None: ...


class Counters(Protocol):
    """A dense array of atomic words that nobody can wait on."""

    def load(self, index: int, /) -> int: ...
    def store(self, index: int, value: int, /) -> None: ...
    def fetch_add(self, index: int, value: int, /) -> int: ...


class Memory(ABC):
    """In the shared memory, plain accesses through `bytes` and `words` are ordered only by atomic ones."""

    def __init__(self, mapping: mmap.mmap) -> None:
        self.mapping = mapping
        self.bytes = memoryview(mapping)
        self.words = self.bytes.cast("q")

    @abstractmethod
    def cell(self, address: int) -> Cell: ...

    @abstractmethod
    def counters(self, address: int, length: int) -> Counters: ...

    def store_all(self, cells: list[Cell], value: int) -> None:
        """Store to each in turn. An engine can then wake a process once for all of them."""
        for cell in cells:
            cell.store(value)

    def hold_wakes(self) -> None:  # noqa: B027
        """Let those whom the next writes ring sleep on, until `release_wakes` or until the caller waits.

        The writes show at once. But a process that is woken for each can take the CPU from their writer for each.
        """

    def release_wakes(self) -> None:  # noqa: B027
        pass

    def array(self, address: int, length: int) -> memoryview:
        """Return a view of `length` plain words."""
        return self.words[address // 8 : address // 8 + length]

    def clear(self, address: int, size: int) -> None:
        """Zero a span. A large one also gives its pages back to the host."""
        end = address + size
        if size > 1 << 16:
            first, last = address + -address % mmap.PAGESIZE, end - end % mmap.PAGESIZE
            self.mapping.madvise(mmap.MADV_REMOVE, first, last - first)
            self.bytes[last:end] = bytes(end - last)
            end = first
        self.bytes[address:end] = bytes(end - address)


class Actor(ABC):
    """One flow of control on the device: ctrl, an AICPU thread or a core."""

    id: int

    @abstractmethod
    def now(self) -> int:
        """Return the device clock, in nanoseconds. It moves only while every actor waits."""

    @abstractmethod
    def wall_clock(self) -> int:
        """Return the host's monotonic clock, in nanoseconds. It is only for reports."""

    def trace_clock(self) -> Callable[[], int]:
        """Return a clock in nanoseconds that, unlike the device's, moves while work is done."""
        return self.wall_clock

    @abstractmethod
    def pause(self, why: Wait, deadline: int = NEVER) -> bool:
        """Wait until rung, and return whether the deadline still lies ahead.

        A ring since the last pause counts, so "look, then pause" misses nothing. It may return early.
        """

    def changes(self, cell: Cell, seen: int, why: Wait, patience: int) -> Iterator[int]:
        """Yield each value of a subscribed cell that differs from the one before, until one takes too long to come."""
        while True:
            deadline = self.now() + patience
            while (word := cell.load()) == seen:
                if not self.pause(why, deadline):
                    return
            seen = word
            yield word

    @abstractmethod
    def ring_self(self) -> None:
        """Make the next pause return at once."""

    @abstractmethod
    def raise_signal(self, number: int) -> None:
        """Deliver a signal to the process that runs this actor."""

    def let_cores_work(self) -> None:  # noqa: B027
        """Say that many cores are about to answer. An engine can spend a little wall time to have several do so."""

    def between_launches(self) -> None:  # noqa: B027
        """Let the engine act once the actor is through a launch, before it looks for the next."""

    def wait_until(self, holds: Callable[..., object], *cells: Cell, why: Wait, timeout: int = NEVER) -> bool:
        """Wait until `holds` accepts the cells' values. Return False after `timeout` nanoseconds."""
        return self.wait_on(holds, cells, why, timeout)

    def wait_on(self, holds: Callable[..., object], cells: Sequence[Cell], why: Wait, timeout: int) -> bool:
        """This is `wait_until` for a caller that has the cells together. The explorer cannot see through a `*`."""
        if holds(*[cell.load() for cell in cells]):
            return True
        deadline = min(self.now() + timeout, NEVER)
        for cell in cells:
            cell.subscribe(self.id)
        in_time = True
        while not (held := holds(*[cell.load() for cell in cells])) and in_time:
            in_time = self.pause(why, deadline)
        for cell in cells:
            cell.unsubscribe(self.id)
        self.ring_self()  # those pauses may have swallowed a ring that the caller's own loop needs
        return bool(held)

    def sleep(self, duration: int, why: Wait = Wait.SLEEP) -> None:
        """Let device time pass."""
        self.wait_until(lambda: False, why=why, timeout=duration)
