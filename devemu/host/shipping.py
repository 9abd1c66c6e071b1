"""Shipping users' functions to a device, with the tensors that they hold as addresses."""

from typing import Any

from devemu.findings import InputError
from devemu.host.gm import GlobalMemory
from devemu.host.tensor import Resident, gm_of, reduce_for_device
from devemu.shipping.packing import Shipment, pack


class ForeignMemoryError(InputError):
    pass


def ship(payload: object, gm: GlobalMemory | None) -> Shipment:
    def reduce_resident(value: Any) -> tuple[Any, ...] | None:
        if not issubclass(type(value), Resident):
            return None
        if gm_of(value) is not gm:
            raise ForeignMemoryError(f"{value!r} belongs to another device")
        return reduce_for_device(value)

    return pack(payload, reduce_resident)
