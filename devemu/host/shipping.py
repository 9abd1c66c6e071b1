"""Pickling users' functions for a device that may have booted before they were written."""

import io
import marshal
import os
import pickle
import sys
import threading
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from devemu.findings import InputError
from devemu.host.gm import GlobalMemory
from devemu.host.tensor import Resident
from devemu.machine.modules import users_source

_registry_lock = threading.Lock()  # cloudpickle's by-value registry is global


class ForeignMemoryError(InputError):
    pass


def ship(payload: object, gm: GlobalMemory | None, residents: list[Resident]) -> bytes:
    """What `load_calls` reads. The tensors met on the way are added to `residents`."""
    try:
        pickled = _Pickler(gm, residents, by_value=True).dumps(payload)
    except ForeignMemoryError:
        raise
    except Exception as error:
        # A user's module can hold something unpicklable and still be importable on the device.
        pickler = _Pickler(gm, residents, by_value=False)
        pickled = pickler.dumps(payload)
        if not all(map(_is_importable, pickler.users_modules)):
            raise error from None
    return pickle.dumps(([os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)], pickled))


def _is_users(module: ModuleType) -> bool:
    if module.__name__ == "__main__" or sys.modules.get(module.__name__) is not module:
        return False  # cloudpickle sends these by value already
    made_at_run_time = not hasattr(module, "__file__") and getattr(module, "__spec__", None) is None
    return made_at_run_time or users_source(module) is not None


def _is_importable(module: ModuleType) -> bool:
    """Importing a test module or a script again would repeat what it does."""
    return "@pytest_ar" not in vars(module) and hasattr(module, "__file__")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, gm: GlobalMemory | None, residents: list[Resident], by_value: bool) -> None:
        self._output = io.BytesIO()
        super().__init__(self._output, protocol=5)
        self._gm = gm
        self._residents = residents
        self._by_value = by_value
        self._registered: list[ModuleType] = []
        self.users_modules: set[ModuleType] = set()

    def dumps(self, payload: object) -> bytes:
        with _registry_lock:
            try:
                self.dump(payload)
            finally:
                for module in self._registered:
                    cloudpickle.unregister_pickle_by_value(module)
        return self._output.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Resident):
            if value._gm is not self._gm:
                raise ForeignMemoryError(f"{value!r} belongs to another device")
            self._residents.append(value)
            return value._on_device()
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType | type):
            self._meet(sys.modules.get(value.__module__))
        elif isinstance(value, ModuleType) and self._meet(value):
            # In two steps, unlike cloudpickle's own way, so that modules can refer to each other.
            return ModuleType, (value.__name__,), _contents(value)
        return super().reducer_override(value)

    def _meet(self, module: ModuleType | None) -> bool:
        """Return whether it goes by value."""
        if module is None or not _is_users(module):
            return False
        self.users_modules.add(module)
        if self._by_value and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registered.append(module)
        return self._by_value


def _contents(module: ModuleType) -> dict[str, object]:
    machinery = {"__builtins__", "__loader__", "__spec__"}
    return {name: value for name, value in vars(module).items() if name not in machinery}
