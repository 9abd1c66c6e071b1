"""Pickling users' functions for a device that may have booted before they were written."""

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
import threading
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from devemu.findings import InputError
from devemu.host.gm import GlobalMemory
from devemu.host.tensor import Resident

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


@functools.cache
def _installed_roots() -> tuple[str, ...]:
    package = os.path.dirname(os.path.dirname(__file__))
    roots = {package, sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()}
    return tuple(os.path.join(root, "") for root in roots)


def _is_users(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    if module is None or module.__name__ == "__main__" or sys.modules.get(module.__name__) is not module:
        return False  # cloudpickle sends these by value already
    if not isinstance(file, str):
        return getattr(module, "__spec__", None) is None and module.__name__ not in sys.builtin_module_names
    return file.endswith(".py") and not file.startswith(_installed_roots()) and "-packages/" not in file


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
