"""The device's side of shipping leaves: unpickling functions and arguments onto the shared block."""

import importlib
import pickle
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from devemu.machine.footprints import SET, UNORDERED, running_log
from devemu.machine.interface import Memory
from devemu.machine.layout import Header
from devemu.machine.modules import ImportWatch
from devemu.machine.views import watched
from devemu.profile.shape import whole_number

Call = tuple[Callable[..., object], tuple[Any, ...]]

_loading_onto: ContextVar[Memory] = ContextVar("loading_onto")


def signal_value(value: int) -> int:
    return whole_number("a signal's value", value, -(1 << 63), (1 << 63) - 1)


class Signal:
    """A word in the shared block that AICPU leaves wait on. The host and any leaf can set it."""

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
            log.add(SET, (self._address, value, 0, 0), UNORDERED, ("", 0))
        self._cell.store(value)
        self._interrupt.fetch_add(1)


def gm_view(address: int, shape: tuple[int, ...], dtype: np.dtype[Any], is_watched: bool) -> np.ndarray:
    """What a tensor is unpickled as."""
    block = _loading_onto.get().bytes
    array = np.ndarray(shape, dtype, block, address)
    return watched(array, block) if is_watched else array


def gm_signal(address: int) -> Signal:
    """What the host's signal is unpickled as."""
    return Signal(_loading_onto.get(), address)


def read_only(array: np.ndarray) -> np.ndarray:
    """What a leaf's numpy argument is unpickled as."""
    view = array.view()
    view.flags.writeable = False
    return view


def load_calls(memory: Memory | None, shipment: bytes | memoryview) -> Any:
    token = memory and _loading_onto.set(memory)
    try:
        search_path, payload = pickle.loads(shipment)
        if missing := [entry for entry in search_path if entry not in sys.path]:
            sys.path[:0] = missing
            importlib.invalidate_caches()
        return pickle.loads(payload)
    finally:
        if token:
            _loading_onto.reset(token)


class CallCache:
    """The calls of the newest device task, shared by the cores of one process."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._key = (0, 0)
        self._calls: Any = None
        self._imports = ImportWatch()

    def get(self, serial: int, address: int, size: int) -> Any:
        if self._key != (serial, address):
            self._imports.forget_if_edited()
            self._calls = load_calls(self._memory, self._memory.bytes[address : address + size])
            self._key = (serial, address)
        return self._calls
