"""What lives in GM, as the host holds it."""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from devemu.host.gm import GlobalMemory
from devemu.machine.records import LINE
from devemu.shipping.arguments import Signal, gm_signal, gm_view


class Resident:
    """Holds a span of GM. It travels to its device as an address, and nowhere else."""

    def __init__(self, gm: GlobalMemory, size: int) -> None:
        self._gm = gm
        self._address = gm.allocate(size, self)

    def _on_device(self) -> tuple[Any, ...]:
        """Return how to rebuild it there, in the form of `__reduce__`."""
        raise NotImplementedError

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} lives in its device's memory, and cannot be pickled or copied")


class Tensor(Resident):
    """An array in GM, made by `Device.tensor`. Its memory is freed when it is dropped.

    It can be read at any time: while a launch runs, after a fault, and after the device is closed.
    """

    def __init__(self, gm: GlobalMemory, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        if dtype.hasobject:
            raise TypeError("a tensor holds numbers, not Python objects")
        super().__init__(gm, math.prod(shape) * dtype.itemsize)
        self._view = np.ndarray(shape, dtype, gm.memory.bytes, self._address)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    def numpy(self) -> np.ndarray:
        """Return a copy of what it holds now. This does not wait for submitted work."""
        return self._view.copy()

    def write(self, values: ArrayLike) -> None:
        """Overwrite it, broadcasting as numpy does."""
        self._view[...] = values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a tensor can only be copied to the host")
        return np.array(self._view, dtype)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}{list(self.shape)})"

    def _on_device(self) -> tuple[Any, ...]:
        return gm_view, (self._address, self.shape, self.dtype, self._gm.is_checked)


class HostSignal(Resident, Signal):
    def __init__(self, gm: GlobalMemory) -> None:
        Resident.__init__(self, gm, LINE)
        Signal.__init__(self, gm.memory, self._address)

    def __repr__(self) -> str:
        return f"Signal({self.value})"

    def _on_device(self) -> tuple[Any, ...]:
        return gm_signal, (self._address,)


def gm_of(resident: Resident) -> GlobalMemory:
    return resident._gm


def address_of(resident: Resident) -> int:
    return resident._address


def reduce_for_device(resident: Resident) -> tuple[Any, ...]:
    return resident._on_device()


def view_of(tensor: Tensor) -> np.ndarray:
    """Return its bytes in GM themselves. They are valid only while the tensor lives."""
    return tensor._view
