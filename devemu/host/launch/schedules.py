"""A schedule as text: a digit or letter for each step, naming its thread, and a dot before a wait that runs out."""

import re

from devemu.findings import InputError
from devemu.machine.layout import MAX_SCHEDULE
from devemu.runtime.stepping import EXPIRES

_VERSION = "v1:"
_THREADS = "0123456789abcdefghijklmnopqrstuv"


def show_schedule(schedule: bytes) -> str:
    return _VERSION + "".join(map(_show_step, schedule[:MAX_SCHEDULE]))


def _show_step(entry: int) -> str:
    thread = _THREADS[entry % EXPIRES]
    return f".{thread}" if entry >= EXPIRES else thread


def parse_schedule(text: str, threads: int) -> bytes:
    steps = text.removeprefix(_VERSION)
    if steps == text or len(steps) > 2 * MAX_SCHEDULE or not re.fullmatch(rf"(\.?[{_THREADS[:threads]}])*", steps):
        raise InputError(f"{text!r:.40} is no schedule for {threads} threads; take one from `devemu explore`")
    return bytes(
        _THREADS.index(name) + (EXPIRES if dot else 0) for dot, name in re.findall(r"(\.?)(\w)", steps)[:MAX_SCHEDULE]
    )
