"""Choosing the chip that kernels are launched on."""

from enum import Enum

from devemu.machine.kernels import KernelType

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"


def set_platform(
    backend: Backend | str, soc_version: Platform | str | None = None, device_id: int | None = None, check: bool = True
) -> None:
    """Either backend is the emulator. A string can name any built-in profile."""
    from devemu.host.default_device import default

    Backend(backend)
    if device_id not in (None, 0):
        raise ValueError(f"there is only device 0, not {device_id}")
    chip = soc_version or Platform.Ascend910B1
    default.choose(chip.value if isinstance(chip, Platform) else chip)
