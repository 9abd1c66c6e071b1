"""Telling a user's own modules, which may change under a running device, from installed ones."""

import functools
import os
import site
import sys
import time
from types import ModuleType


@functools.cache
def _installed_roots() -> tuple[str, ...]:
    package = os.path.dirname(os.path.dirname(__file__))
    roots = {package, os.path.dirname(os.__file__), site.getusersitepackages(), *site.getsitepackages()}
    return tuple(os.path.join(root, "") for root in roots)


def users_source(module: ModuleType) -> str | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or file.startswith(_installed_roots()) or "-packages/" in file:
        return None
    return file if file.endswith(".py") else None


class ImportWatch:
    """Forgets the user's modules that leaves have imported, once one of them is edited."""

    def __init__(self) -> None:
        self._known = set(sys.modules)
        self._sources: dict[str, str] = {}
        self._checked_at = 0

    def forget_if_edited(self) -> None:
        """Call it before each launch's leaves."""
        if len(sys.modules) != len(self._known):
            fresh = {name: users_source(sys.modules[name]) for name in set(sys.modules) - self._known}
            self._sources |= {name: source for name, source in fresh.items() if source}
            self._known = set(sys.modules)
        if any(_changed_since(source, self._checked_at) for source in self._sources.values()):
            for name in self._sources:
                sys.modules.pop(name, None)
            self._known, self._sources = set(sys.modules), {}
        self._checked_at = time.time_ns()


def _changed_since(path: str, moment: int) -> bool:
    try:
        return os.stat(path).st_ctime_ns >= moment - 20_000_000  # files are stamped by a coarser clock
    except OSError:
        return True
