"""Sends what a leaf prints to its core's print buffer."""

import io
from typing import TextIO

from devemu.aicore.core import running_core


class CoreStdout(io.TextIOBase):
    """Stands in for sys.stdout. Text from anything but a core goes to `otherwise`."""

    encoding = "utf-8"

    def __init__(self, otherwise: TextIO) -> None:
        self._otherwise = otherwise

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        core = running_core.get()
        if core is None:
            return self._otherwise.write(text)
        core.printer.write(text)
        return len(text)
