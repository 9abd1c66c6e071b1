"""What a leaf's tensors, signals and array arguments are unpickled as."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from devemu.checker.views import watched
from devemu.machine.interface import Memory
from devemu.machine.layout import Header
from devemu.machine.recording.footprints import SET, UNORDERED, running_log
from devemu.profile.shape import whole_number

Call = tuple[Callable[..., object], tuple[Any, ...]]


class Calls(NamedTuple):
    """Those of a device task's leaves. Two columns pickle several times as fast as a pair for each leaf."""

    functions: tuple[Callable[..., object] | None, ...]
    """A hub or a wait has None."""
    arguments: tuple[tuple[Any, ...], ...]

    @classmethod
    def of(cls, calls: Iterable[Call | None]) -> Self:
        pairs = [call or (None, ()) for call in calls]
        return cls(tuple(map(itemgetter(0), pairs)), tuple(map(itemgetter(1), pairs)))


ALWAYS_REACHED = -(1 << 63)
"""The lowest value of a signal."""

_loading_onto: ContextVar[Memory] = ContextVar("loading_onto")


def signal_value(value: int) -> int:
    return whole_number("a signal's value", value, ALWAYS_REACHED, (1 << 63) - 1)


class Signal:
    """A word in shared memory that AICPU leaves wait on. The host and any leaf can set it."""

    def __init__(self, memory: Memory, address: int) -> None:
        self._address = address
        self._cell = memory.cell(address)
        self._interrupt = Header(memory, 0).signals_set

    @property
    def value(self) -> int:
        return self._cell.load()

    def set(self, value: int = 1) -> None:
        value = signal_value(value)
        if log := running_log.get():
            log.add(SET, (self._address, value, 0, self.value), UNORDERED, ("", 0))
        self._cell.store(value)
        self._interrupt.fetch_add(1)


def gm_view(address: int, shape: tuple[int, ...], dtype: np.dtype[Any], is_watched: bool) -> np.ndarray:
    """A tensor is unpickled as this view."""
    memory = _loading_onto.get().bytes
    array = np.ndarray(shape, dtype, memory, address)
    return watched(array, memory) if is_watched else array


def gm_signal(address: int) -> Signal:
    """The host's signal is unpickled as this."""
    return Signal(_loading_onto.get(), address)


def read_only(array: np.ndarray) -> np.ndarray:
    """A leaf's numpy argument is unpickled as this."""
    view = array.view()
    view.flags.writeable = False
    return view


@contextmanager
def loading_onto(memory: Memory | None) -> Iterator[None]:
    """Say which shared memory the tensors that are unpickled inside live in."""
    token = memory and _loading_onto.set(memory)
    try:
        yield
    finally:
        if token:
            _loading_onto.reset(token)
