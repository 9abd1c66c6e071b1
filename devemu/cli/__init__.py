"""The command line.

This module imports next to nothing, so that it is still there to speak when the host has no room for the rest.
"""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from devemu.cli.ending import status_of_command
    except KeyboardInterrupt:
        _give_up("interrupted", 130)
    except (MemoryError, OSError, ImportError, SystemError) as error:
        _give_up(f"Error: devemu cannot be loaded ({error!r}). Is `ulimit -v` or `ulimit -n` set?", 2)
    sys.exit(status_of_command())


def _give_up(message: str, status: int) -> NoReturn:
    try:
        os.write(2, f"{message}\n".encode(errors="backslashreplace"))
    finally:
        sys.exit(status)
