"""Sends what a leaf prints to its core's print buffer."""

import io
import sys
import traceback
from typing import TextIO

from devemu.aicore.core import running_core


class CoreStdout(io.TextIOBase):
    """Stands in for sys.stdout. Text from anything but a core goes to `otherwise`."""

    encoding = "utf-8"

    def __init__(self, otherwise: TextIO, spares_debugger: bool = False) -> None:
        self._spares_debugger = spares_debugger
        self._otherwise = otherwise

    def writable(self) -> bool:
        return True

    def flush(self) -> None:
        if not self._otherwise.closed:
            self._otherwise.flush()

    def write(self, text: str) -> int:
        core = running_core.get()
        if core is None or (self._spares_debugger and _is_debugging()):
            return self._otherwise.write(text)
        core.printer.write(text)
        return len(text)


def _is_debugging() -> bool:
    return "bdb" in sys.modules and any(
        frame.f_globals.get("__name__") == "bdb" for frame, _ in traceback.walk_stack(sys._getframe())
    )
