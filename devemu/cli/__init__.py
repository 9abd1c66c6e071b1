"""The command line.

`main` hands over to `exit_status`, which checks the standard `streams`, runs the tree of `commands`, and turns however
that ends into one message and a status. Each command has a file (`run`, `explore`, `replay`, `execute`, `profile`, and
`debugging` for `ps` and `inspect`), takes the shared `options`, and imports what does its work only once it runs, so
that start-up stays quick, and the device gets a `head_start`. The work of `run` is in `running`, and long commands show
their `progress`. Launches pass through a `recorder`, which gathers them for a report and writes the `outputs`.
`scripts` runs a script for `exec`, and `own_devices` watches the devices that it makes. `advice` has the next step that
follows each verdict. `help` and `completion` show the `choices` that options have. This module itself imports next to
nothing, so that it can still print an error when the host has no room for the rest.
"""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from devemu.cli.exit_status import status_of_command
    except KeyboardInterrupt:
        _give_up("interrupted", 130)
    except (MemoryError, OSError, ImportError, SystemError) as error:
        _give_up(f"Error: devemu cannot be loaded ({error!r}). Is `ulimit -v` or `ulimit -n` set?", 2)
    sys.exit(status_of_command())


def device_main() -> NoReturn:
    """Be the device that a program starts for itself. The argument is its socket."""
    import shlex

    if os.environ.get("DEVEMU_SERVES_ASC") == str(os.getppid()):
        _give_up("Error: `devemu exec` serves only pyasc to a script; run this one by itself, with DEVEMU_OPTIONS", 2)
    try:
        options = shlex.split(os.environ.get("DEVEMU_OPTIONS", "").replace("%p", str(os.getppid())))
    except ValueError as error:
        _give_up(f"Error: DEVEMU_OPTIONS: {error}", 2)
    sys.argv = ["devemu", "exec", *options, "--connection", sys.argv[1], os.path.realpath(f"/proc/{os.getppid()}/exe")]
    main()


def _give_up(message: str, status: int) -> NoReturn:
    try:
        os.write(2, f"{message}\n".encode(errors="backslashreplace"))
    finally:
        sys.exit(status)
