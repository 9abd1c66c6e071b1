"""Making `import asc` give devemu's, in this process only."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from devemu.host.default_device import default

_PYASCS_DEFAULT = "Ascend910B1"


def _ours(name: str) -> str | None:
    if name.startswith("asc.language.adv"):
        return "devemu.asc.adv"
    try:
        if find_spec(f"devemu.{name}"):
            return f"devemu.{name}"
    except ModuleNotFoundError:
        pass
    return "devemu.asc.language" if name.startswith("asc.language.") or name == "asc.runtime.jit" else None


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: ModuleType | None = None) -> ModuleSpec | None:
        ours = _ours(fullname) if fullname.partition(".")[0] == "asc" else None
        return ModuleSpec(fullname, self, loader_state=ours) if ours else None

    def exec_module(self, module: ModuleType) -> None:
        """The import system takes whatever this leaves in sys.modules."""
        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


def serve_asc() -> None:
    if not any(isinstance(each, _Finder) for each in sys.meta_path):
        for name in [name for name in sys.modules if name.partition(".")[0] == "asc"]:
            del sys.modules[name]  # the real pyasc's
        sys.meta_path.insert(0, _Finder())
        default.choose(_PYASCS_DEFAULT)
