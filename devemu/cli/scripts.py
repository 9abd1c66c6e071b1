"""Running a Python script for `exec` to its very end, as `python SCRIPT ARGS` would."""

import atexit
import os
import runpy
import sys
import threading
import traceback
import weakref
from pathlib import Path

import click

from devemu.cli import own_devices
from devemu.findings import DeviceError, Finding, HostLimitError, InputError, harmless
from devemu.limits import limit_behind


def run(script: str, args: tuple[str, ...], shown: dict[Finding, None]) -> int:
    """Return its exit status, which is 1 too if devemu has refused something in a thread, and that has died of it."""
    pid, print_death, refusals = os.getpid(), threading.excepthook, []

    def on_death(death: threading.ExceptHookArgs) -> None:
        refusals.append(isinstance(death.exc_value, InputError))
        print_death(death)

    threading.excepthook = on_death
    status = _run_body(script, args, shown) % 256
    if os.getpid() != pid:  # the verdict is its parent's
        sys.exit(status)
    # Python would do these two only after the verdict. The first ends pools, and joins the other threads.
    threading._shutdown()  # type: ignore[attr-defined]
    _run_exit_handlers()
    if not status:
        own_devices.synchronize()
    own_devices.close()
    return status or int(any(refusals))


def _run_exit_handlers() -> None:
    """That of the finalizers is left for later, since it closes the devices."""
    finalizers = weakref.finalize._exitfunc  # type: ignore[attr-defined]
    atexit.unregister(finalizers)
    atexit._run_exitfuncs()
    atexit.register(finalizers)


def _run_body(script: str, args: tuple[str, ...], shown: dict[Finding, None]) -> int:
    sys.argv = [script, *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    path = os.path.abspath(script)
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        click.echo(stop.code, err=True)
        return 1
    except Exception as error:
        if limit := limit_behind(error):
            lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
            raise HostLimitError(f"{limit} (met at {script}:{lines[-1]})" if lines else str(limit)) from None
        details = traceback.TracebackException.from_exception(error)
        package = str(Path(__file__).parent.parent)
        details.stack[:] = [
            frame for frame in details.stack if not frame.filename.startswith((package, "<frozen runpy"))
        ]
        is_shown = isinstance(error, DeviceError) and all(finding in shown for finding in error.findings)
        text = ["The launch was made here:\n", *details.stack.format()] if is_shown else details.format()
        click.echo(harmless("".join(text)).rstrip(), err=True)
        return 1
    return 0
