"""Makes a leaf's imports find the program's copies of modules, and nobody else's.

The caller's other threads go on beside a simulated device, so a module of theirs stays in sys.modules. It only gets
a class that, for a leaf, hands every access on to the copy.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from devemu.shipping.program import ProgramCopy
from devemu.shipping.sources import is_users, namespace_of

Undo = list[Callable[[], object]]
"""Each entry is added before what it undoes is done, and may be called twice, so that Ctrl-C can come anywhere."""

running_modules: ContextVar["Modules | None"] = ContextVar("running_modules", default=None)

_ABSENT = object()


def _copy_of(module: ModuleType) -> ModuleType | None:
    modules = running_modules.get()
    return modules.copies.get(id(module)) if modules else None


@functools.cache
def _redirecting(kind: Any) -> type:
    class Redirecting(kind):  # type: ignore[misc]
        __slots__ = ()
        users: dict[int, set[object]] = {}  # noqa: RUF012
        """The programs that need each module redirected, by the module's id."""

        def __getattribute__(self, name: str) -> Any:
            copy = _copy_of(self)
            return kind.__getattribute__(self, name) if copy is None else getattr(copy, name)

        def __setattr__(self, name: str, value: object) -> None:
            kind.__setattr__(self, name, value) if (copy := _copy_of(self)) is None else setattr(copy, name, value)

        def __delattr__(self, name: str) -> None:
            kind.__delattr__(self, name) if (copy := _copy_of(self)) is None else delattr(copy, name)

    return Redirecting


class Modules:
    """It is also a finder on sys.meta_path that finds nothing, to learn what leaves import."""

    def __init__(self, program: ProgramCopy, has_other_threads: bool) -> None:
        self._has_other_threads = has_other_threads
        self._program = program
        self._asked_for: list[str] = []
        self._has_fresh_caches = False
        self.copies: dict[int, ModuleType] = {}
        """Each copy is kept under the id of the module that it stands for."""

    def watch_imports(self, undo: Undo) -> None:
        undo.append(self._stop_watching)
        sys.meta_path = [self, *sys.meta_path]  # another thread may be going through it

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if running_modules.get() is self or not self._has_other_threads:
            self._asked_for.append(name)
            if not self._has_fresh_caches:  # the file may be newer than the device
                self._has_fresh_caches = True
                importlib.invalidate_caches()

    def _stop_watching(self) -> None:
        """The user's modules that leaves have imported become part of the copy, and go when it goes."""
        sys.meta_path = [each for each in sys.meta_path if each is not self]
        for name in [name for name in self._asked_for if is_users(sys.modules.get(name))]:
            if name in sys.modules:
                self._program.adopt(name, sys.modules.pop(name))
        self._asked_for.clear()

    def show(self, undo: Undo) -> None:
        for name, copy in self._program.modules.items():
            present = sys.modules.get(name)
            if present is None:
                undo.append(functools.partial(sys.modules.pop, name, None))
                sys.modules[name] = copy
            elif present is not copy and self._has_other_threads and isinstance(present, ModuleType):
                self._redirect(present, copy, undo)
            elif present is not copy:
                undo.append(functools.partial(sys.modules.__setitem__, name, present))
                sys.modules[name] = copy
        for module, names in self._program.mentioned.items():
            namespace = namespace_of(module)
            undo.append(functools.partial(_restore, namespace, {name: namespace.get(name, _ABSENT) for name in names}))
        for (module, name), value in self._program.patches.items():
            namespace_of(module)[name] = value
        for (cls, name), value in self._program.class_patches.items():
            undo.append(functools.partial(_restore_class, cls, name, vars(cls).get(name, _ABSENT)))
            type.__setattr__(cls, name, value)

    def _redirect(self, module: ModuleType, copy: ModuleType, undo: Undo) -> None:
        plain = type(module).__base__ if "users" in vars(type(module)) else type(module)
        redirecting: Any = _redirecting(plain)
        users = redirecting.users.setdefault(id(module), set())

        def release() -> None:
            users.discard(self)
            if not users:
                ModuleType.__setattr__(module, "__class__", plain)

        undo.append(release)
        users.add(self)
        self.copies[id(module)] = copy
        with suppress(TypeError):  # a class from C
            ModuleType.__setattr__(module, "__class__", redirecting)


def _restore(namespace: dict[str, object], saved: dict[str, object]) -> None:
    for name, value in saved.items():
        if value is not _ABSENT:
            namespace[name] = value
        elif not isinstance(namespace.get(name), ModuleType):  # a submodule that has been imported stays
            namespace.pop(name, None)


def _restore_class(cls: type, name: str, saved: object) -> None:
    if saved is not _ABSENT:
        type.__setattr__(cls, name, saved)
    elif name in vars(cls):
        type.__delattr__(cls, name)
