"""The device that `kernel[blocks](...)` launches on."""

import functools
import warnings
from typing import Any

from devemu.findings import DeviceError, InputError
from devemu.host.device import Device, current_devices
from devemu.host.direct import Kernel
from devemu.host.results import Result
from devemu.host.tensor import Tensor
from devemu.host.text import harmless


def device_of(tensor: Tensor) -> Device:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor from Device.tensor(), not {type(tensor).__name__}")
    device: Device | None = tensor._gm.device()
    if device is None:
        raise InputError("the tensor's device is closed")
    return device


@functools.cache
def _fallback() -> Device:
    return Device()


def launch_and_print(kernel: Kernel, blocks: int, /, *args: Any, **keywords: Any) -> None:
    """On the device of the tensors among the arguments; else that of the innermost `with`; else one of its own."""
    owners = [device_of(each) for each in (*args, *keywords.values()) if isinstance(each, Tensor)]
    device = next(iter(owners or reversed(current_devices)), None) or _fallback()
    try:
        _show(device._launch(kernel, blocks, args, keywords))
    except DeviceError as error:
        _show(error.result)
        raise


def _show(result: Result) -> None:
    for line in result.prints:
        print(harmless(line))
    for finding in result.findings:
        if finding.severity == "warning":
            warnings.warn(str(finding), RuntimeWarning, stacklevel=3)
