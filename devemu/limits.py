"""Telling the host's limits from other errors.

A host that runs out of memory, descriptors, processes or disk says so in many ways, and from any line of code. Whoever
turns an exception into a verdict asks `limit_behind` first, so that the user's code is never blamed for the host.
"""

import errno
import mmap
import os
import resource
import select
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from devemu.findings import HostLimitError

STREAM_NAMES = {1: "standard output", 2: "standard error"}
SPARE_BYTES = 16 << 20
"""With less address space than this to spare, anything can fail."""
_AMPLE_BYTES = 1 << 30
_LOADING_SECONDS = 20

_MEMORY = "the host is out of memory. Free some, or raise `ulimit -v`"
_PROCESSES = "the host allows no more processes or threads. End some, or raise `ulimit -u`"
_DISK = "the disk is full. Free some space"
_MESSAGES = {
    errno.ENOMEM: _MEMORY,
    errno.EAGAIN: _PROCESSES,
    errno.EMFILE: "the host allows no more open files. Raise `ulimit -n`",
    errno.ENFILE: "the host's table of open files is full. End some programs",
    errno.EFBIG: "the host allows no file this large, even in memory. Raise `ulimit -f`",
    errno.ENOSPC: _DISK,
    errno.EDQUOT: "the disk quota is used up. Free some space",
}
# How the dynamic loader, the interpreter, compilers and linkers put it, where they give no error number.
_PHRASES = {os.strerror(number): message for number, message in _MESSAGES.items()} | {
    "failed to map segment": _MEMORY,
    "cannot map zero-fill pages": _MEMORY,
    "cannot allocate memory": _MEMORY,
    "memory exhausted": _MEMORY,
    "out of memory": _MEMORY,
    "std::bad_alloc": _MEMORY,
    "Killed signal terminated program": _MEMORY,
    "can't start new thread": "the host allows no more threads. Raise `ulimit -u` or `ulimit -v`",
    "File size limit exceeded": _MESSAGES[errno.EFBIG],
    "No usable temporary directory": "no temporary folder can be written. Free some space, or set TMPDIR",
}


def _causes(error: BaseException) -> list[BaseException]:
    """List an error and those that led to it, the latest first."""
    chain = [error]
    while True:
        earlier = chain[-1].__cause__ or chain[-1].__context__
        if earlier is None or any(earlier is each for each in chain):
            return chain
        chain.append(earlier)


def limit_behind(error: BaseException) -> HostLimitError | None:
    """Return the limit that led to an error, if one did."""
    for cause in _causes(error):
        if isinstance(cause, HostLimitError):
            return cause
        if isinstance(cause, MemoryError):
            return HostLimitError(_MEMORY)
        if isinstance(cause, OSError) and cause.filename is None:
            for descriptor in STREAM_NAMES:
                if _fails_with(descriptor, cause.errno):
                    return cannot_write(descriptor, cause)
        if isinstance(cause, OSError) and cause.errno in _MESSAGES:
            return HostLimitError(_MESSAGES[cause.errno])
        if _is_known_by_message(cause):
            limit = limit_named_in(str(cause))
            if limit:
                return limit
    return None


def cannot_write(descriptor: int, error: OSError) -> HostLimitError:
    """Make the error for a standard stream that has failed."""
    return HostLimitError(f"cannot write to {STREAM_NAMES[descriptor]}: {error.strerror}")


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


def _is_known_by_message(error: BaseException) -> bool:
    """Say whether this is how the loader, `threading` or `tempfile` reports a limit. Other texts may be the user's."""
    if type(error) is RuntimeError:
        return error.args == ("can't start new thread",)
    if type(error) is FileNotFoundError:
        return str(error.strerror).startswith("No usable temporary directory")
    return type(error) is ImportError


def limit_named_in(output: str) -> HostLimitError | None:
    """Return the limit that another program complains of, if any."""
    for phrase, message in _PHRASES.items():
        if phrase in output:
            return HostLimitError(message)
    return None


def limit_met_by_leaf(error: BaseException) -> HostLimitError | None:
    """Act as `limit_behind`, except that a leaf can ask for more memory than any host has, or read an empty pipe."""
    if isinstance(error, MemoryError) and not is_limited(resource.RLIMIT_AS):
        return None
    if isinstance(error, BlockingIOError):
        return None
    return limit_behind(error)


def raise_if_limit(error: BaseException) -> None:
    """Raise HostLimitError if a limit led to the error."""
    if limit := limit_behind(error):
        raise HostLimitError(*limit.args) from None


@contextmanager
def naming_limits() -> Iterator[None]:
    """Let each limit that is met inside come out as HostLimitError. It also decorates functions."""
    try:
        yield
    except Exception as error:
        raise_if_limit(error)
        raise


def require_memory(size: int) -> None:
    """Raise HostLimitError unless that many more bytes can be mapped. They are not touched."""
    with naming_limits():
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE).close()


def require_room_for_numpy() -> None:
    """Where memory is tight, have a fork load numpy first: its libraries exit, crash or loop when they are refused."""
    with suppress(HostLimitError):
        require_memory(_AMPLE_BYTES)
        return
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(_LOADING_SECONDS)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            import_module("numpy")
            require_memory(SPARE_BYTES)
            os._exit(0)
        finally:
            os._exit(1)
    _, status = os.waitpid(child, 0)
    if status != 0:
        raise HostLimitError(_MEMORY)


def is_limited(kind: int, below: float = float("inf")) -> bool:
    """Say whether one of the `resource.RLIMIT_*` is set, to less than `below`."""
    soft, _ = resource.getrlimit(kind)
    return soft != resource.RLIM_INFINITY and soft < below
