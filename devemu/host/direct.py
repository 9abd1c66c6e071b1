"""Preparing a direct launch of a kernel."""

import re
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from devemu.findings import InputError
from devemu.host.driver import Job
from devemu.host.gm import GlobalMemory
from devemu.host.shipping import ForeignMemoryError, ship
from devemu.host.structure import Structure
from devemu.host.tensor import Resident, Tensor
from devemu.machine.kernels import Geometry, KernelCall, KernelType
from devemu.machine.layout import DeviceTask
from devemu.profile.shape import whole_number
from devemu.profile.spec import Profile

MAX_BLOCKS = 65535
_ELEMENT_TYPE = re.compile(r"u?int(8|16|32|64)|bfloat16|float(16|32|64)")


@runtime_checkable
class Kernel(Protocol):
    """What `asc.jit` makes."""

    __name__: str

    def _bind(
        self, args: tuple[Any, ...], keywords: dict[str, Any], to_device: Callable[[str, Any], Any]
    ) -> tuple[KernelType | None, tuple[Any, ...], dict[str, Any]]: ...

    def _enter(self, /, *args: Any, **keywords: Any) -> Any: ...


class DirectLaunch:
    def __init__(
        self,
        profile: Profile,
        gm: GlobalMemory,
        kernel: Kernel,
        blocks: int,
        args: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"a launch needs a kernel, marked with @asc.jit, not {kernel!r}")
        self._gm = gm
        self._copies: list[tuple[np.ndarray, Tensor, str]] = []
        blocks = whole_number("blocks", blocks, 1, MAX_BLOCKS)
        kind, args, keywords = kernel._bind(args, keywords, self._to_device)
        geometry = Geometry.of(kind, blocks)
        residents: list[Resident] = []
        try:
            shipment = ship(KernelCall(kernel._enter, args, keywords, geometry), gm, residents)
        except ForeignMemoryError:
            raise
        except Exception as error:
            raise TypeError(f"the kernel {kernel.__name__} cannot be pickled for the device: {error}") from None
        wave = geometry.wave(profile.cores.aic)
        cores = wave * geometry.aics, wave * (2 if geometry.is_mix else geometry.aivs)
        self.job = Job(geometry, cores, bytes(DeviceTask.size), {0: shipment}, residents, lambda _: kernel.__name__)

    def structure(self) -> Structure:
        geometry = self.job.plan
        assert isinstance(geometry, Geometry)
        blocks = np.arange(geometry.blocks).repeat(geometry.aics + geometry.aivs)
        return Structure([self.job.describe_leaf(0)] * len(blocks), blocks)

    def _to_device(self, name: str, value: Any) -> Any:
        if isinstance(value, Tensor | np.ndarray) and not _ELEMENT_TYPE.fullmatch(value.dtype.name):
            raise TypeError(f"{name} holds {value.dtype}, which is no type of a core's")
        if isinstance(value, Tensor | int | float | np.generic):
            return value
        if not isinstance(value, np.ndarray):
            raise TypeError(
                f"{name} is a {type(value).__name__}; a kernel takes tensors, numpy arrays and numbers, "
                "or anything for a parameter annotated asc.ConstExpr"
            )
        if not value.size:
            raise InputError(f"{name} is an empty array")
        for array, tensor, _ in self._copies:
            if array.__array_interface__ == value.__array_interface__:
                return tensor
        tensor = Tensor(self._gm, value.shape, value.dtype.newbyteorder("="))
        tensor.write(value)
        self._copies.append((value, tensor, name))
        return tensor

    def copy_back(self) -> None:
        """Only what the kernel has changed, so that an input cannot undo an output that overlaps it."""
        changes = []
        for array, tensor, name in self._copies:
            bits = f"u{array.itemsize}"
            changed = tensor._view.view(bits) != array.astype(tensor.dtype, copy=False).view(bits)
            if changed.any():
                if not array.flags.writeable:
                    raise InputError(f"the kernel wrote to {name}, which is a read-only array")
                changes.append((array, tensor._view, changed))
        for array, values, changed in changes:
            np.copyto(array, values, where=changed)
