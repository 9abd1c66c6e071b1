"""The standard streams as leaves have them: prints go to the core's buffer, and nothing can be closed."""

import io
import os
import sys
import traceback
from functools import partial
from typing import Any

from devemu.aicore.core import running_core
from devemu.machine.recording.footprints import running_log
from devemu.shipping.modules import Undo


class _CoreStdout(io.TextIOBase):
    """Text from anything but a core goes to `target`."""

    encoding = "utf-8"
    target: Any = None

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def flush(self) -> None:
        if self.target is not None and not self.target.closed:
            self.target.flush()

    def write(self, text: str) -> int:
        core = running_core.get()
        if core and not _is_debugging():
            core.printer.write(text)
        elif self.target is not None:
            self.target.write(text)
        return len(text)


def _is_debugging() -> bool:
    bdb = sys.modules.get("bdb")
    return bdb is not None and any(frame.f_globals is vars(bdb) for frame, _ in traceback.walk_stack(sys._getframe()))


class _Unclosable:
    target: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)

    def __iter__(self) -> Any:
        return iter(self.target)

    def __enter__(self) -> object:
        return self

    def close(self, *exception: object) -> None:
        pass

    __exit__ = close


# They live for ever: `print` holds no reference to its stream, and a core can be switched away in the middle of one.
_STAND_INS: dict[str, Any] = {"stdin": _Unclosable(), "stdout": _CoreStdout(), "stderr": _Unclosable()}
_users: set[object] = set()
"""The streams are the whole process's, and several threads can each have a simulated device."""


def stand_in_for_streams(user: object, undo: Undo) -> None:
    if not _users:
        for name, stand_in in _STAND_INS.items():
            if getattr(sys, name) is not stand_in:
                stand_in.target = getattr(sys, name)
    undo.append(partial(_give_back, user))
    _users.add(user)
    renew_stand_ins()


def renew_stand_ins() -> None:
    vars(sys).update(_STAND_INS)


def _give_back(user: object) -> None:
    _users.discard(user)
    if not _users:
        vars(sys).update({name: stand_in.target for name, stand_in in _STAND_INS.items()})


def _leave_the_core() -> None:
    """A leaf's child must keep out of the buffers that the core itself goes on writing."""
    if core := running_core.get():
        core.printer.divert(lambda text: os.write(2, text.encode(errors="backslashreplace")))
        running_log.set(None)


os.register_at_fork(after_in_child=_leave_the_core)
