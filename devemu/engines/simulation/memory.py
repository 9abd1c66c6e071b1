"""Shared memory in one process. Before each atomic operation, another actor may get its turn."""

import mmap
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from devemu.machine.interface import Cell, Counters, Memory
from devemu.modelcheck.operations import MODIFY, Operation, StepCell


class SimulatedMemory(Memory):
    def __init__(
        self, mapping: mmap.mmap, step: Callable[[], None], ring: Callable[[int], None], can_preempt: bool
    ) -> None:
        super().__init__(mapping)
        self.can_preempt = can_preempt
        self.step = step
        self.subscribers: dict[int, dict[int, None]] = defaultdict(dict)
        self._ring = ring

    def cell(self, address: int) -> Cell:
        return _Cell(self, address)

    def counters(self, address: int, length: int) -> Counters:
        return _Counters(self.array(address, length), self.step)

    def write(self, address: int, value: int) -> None:
        self.words[address >> 3] = value
        for actor in self.subscribers.get(address, ()):
            self._ring(actor)

    def perform(self, address: int, operation: Operation, operands: tuple[int, ...]) -> int:
        self.step()
        old = self.words[address >> 3]
        if (new := MODIFY[operation](old, *operands)) is not None:
            self.write(address, new)
        return old


class _Cell(StepCell):
    def __init__(self, memory: SimulatedMemory, address: int) -> None:
        super().__init__(memory.perform, address)
        self._subscribers = memory.subscribers
        if not memory.can_preempt:  # most steps are a scheduler's polling
            self.load = partial(memory.words.__getitem__, address >> 3)  # type: ignore[method-assign]
            self.store = partial(memory.write, address)  # type: ignore[method-assign]

    def subscribe(self, actor: int, /) -> None:
        self._subscribers[self.address][actor] = None

    def unsubscribe(self, actor: int, /) -> None:
        self._subscribers[self.address].pop(actor, None)
        if not self._subscribers[self.address]:
            del self._subscribers[self.address]


class _Counters:
    def __init__(self, words: memoryview, step: Callable[[], None]) -> None:
        self._words = words
        self._step = step

    def load(self, index: int, /) -> int:
        self._step()
        return self._words[index]

    def store(self, index: int, value: int, /) -> None:
        self._step()
        self._words[index] = value

    def fetch_add(self, index: int, value: int, /) -> int:
        old = self.load(index)
        self._words[index] = old + value
        return old
