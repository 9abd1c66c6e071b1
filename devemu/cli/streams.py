"""The standard streams, which may be closed, full, or a pipe that nobody reads."""

import errno
import os
import select
import sys
from contextlib import suppress

from devemu.findings import HostLimitError
from devemu.limits import causes

_NAMES = {1: "standard output", 2: "standard error"}


def require_open() -> None:
    """Refuse a closed output. A closed input reads as empty, or the next file opened would take its number."""
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        if stream is None:
            raise HostLimitError(f"{_NAMES[descriptor]} is closed. To discard it, send it to {os.devnull}")
    if sys.stdin is None and os.open(os.devnull, os.O_RDONLY) == 0:
        os.set_inheritable(0, True)


def flush() -> None:
    """Write what is pending. A stream that fails is discarded, or Python would try again as it exits."""
    failure = None
    for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
        try:
            if stream:
                with suppress(ValueError):  # a program under `exec` has closed or detached it
                    stream.flush()
        except OSError as error:
            failure = failure or _cannot_write(descriptor, error)
            _discard(descriptor)
    if failure:
        raise failure


def failure_behind(error: BaseException) -> HostLimitError | None:
    """Return the failure of a standard stream that led to an error, if one did."""
    if isinstance(error, SystemExit):  # click and rich answer a broken pipe by exiting
        error = OSError(errno.EPIPE, os.strerror(errno.EPIPE))
    for cause in causes(error):
        if isinstance(cause, OSError) and cause.filename is None:
            for descriptor in _NAMES:
                if _fails_with(descriptor, cause.errno):
                    return _cannot_write(descriptor, cause)
    return None


def _fails_with(descriptor: int, number: int | None) -> bool:
    """Ask the stream, since the error does not say which file it came from."""
    if number in (errno.EPIPE, errno.ECONNRESET):
        poller = select.poll()
        poller.register(descriptor, 0)  # errors and hang-ups are always reported
        return bool(poller.poll(0))
    try:
        os.write(descriptor, b"")
    except OSError as error:
        return error.errno == number
    return False


def _cannot_write(descriptor: int, error: OSError) -> HostLimitError:
    return HostLimitError(f"cannot write to {_NAMES[descriptor]}: {error.strerror}")


def _discard(descriptor: int) -> None:
    with suppress(OSError):
        os.close(descriptor)  # first, since there may be no other number free
    with suppress(OSError):
        if (opened := os.open(os.devnull, os.O_WRONLY)) != descriptor:
            os.dup2(opened, descriptor)
            os.close(opened)
