"""A schedule as text: a digit or letter for each step, naming its thread, and a dot before a wait that runs out."""

import re

from devemu.findings import InputError
from devemu.machine.layout import MAX_SCHEDULE
from devemu.runtime.stepping import EXPIRES

_VERSION = "v1:"
_THREADS = "0123456789abcdefghijklmnopqrstuv"


def show_schedule(schedule: bytes) -> str:
    return _VERSION + "".join("." * (entry >= EXPIRES) + _THREADS[entry % EXPIRES] for entry in schedule[:MAX_SCHEDULE])


def parse_schedule(text: str, threads: int) -> bytes:
    steps = text.removeprefix(_VERSION)
    if steps == text or len(steps) > 2 * MAX_SCHEDULE or not re.fullmatch(rf"(\.?[{_THREADS[:threads]}])*", steps):
        raise InputError(f"{text!r:.40} is no schedule for {threads} threads; take one from `devemu explore`")
    return bytes(
        _THREADS.index(name) + EXPIRES * bool(dot) for dot, name in re.findall(r"(\.?)(\w)", steps)[:MAX_SCHEDULE]
    )
