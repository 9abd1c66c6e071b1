"""Reading WHAT@WHO[/WHEN][:ROUND]."""

import re
import signal
from typing import Literal, cast

from devemu.findings import InputError
from devemu.machine.faults import POINTS, Fault, Role
from devemu.profile.spec import MAX_THREADS, Profile
from devemu.profile.units import parse_duration
from devemu.text import did_you_mean

_SPEC = re.compile(
    r"(?P<what>[^@]+)@(?:ctrl|(?P<role>thread|sche|core):(?P<number>\d{1,9}))(?:/(?P<point>\w*))?(?::(?P<round>\d{1,9}))?",
    re.IGNORECASE,
)
_NOT_FATAL = {"SIGCHLD", "SIGCLD", "SIGCONT", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGURG", "SIGWINCH"}
_LONGEST_DELAY = 10**16


def parse_fault(text: str, profile: Profile) -> Fault:
    if not isinstance(text, str):
        raise TypeError(f"a fault is text such as 'SIGSEGV@sche:1', not {text!r}")
    try:
        return _parse(text.strip(), profile)
    except InputError as error:
        raise InputError(f"fault {text!r}: {error}") from None


def _parse(text: str, profile: Profile) -> Fault:
    match = _SPEC.fullmatch(text)
    if not match:
        raise InputError(
            "expected WHAT@WHO[/POINT][:ROUND], such as SIGSEGV@sche:1 or stall@core:3/INIT:2; "
            "WHO is ctrl, thread:K, sche:K or core:K"
        )
    role, number = cast(Role, (match["role"] or "ctrl").lower()), int(match["number"] or 0)
    numbers = {
        "ctrl": range(1),
        "thread": range(MAX_THREADS),
        "sche": range(1, profile.launch.max_schedulers + 1),
        "core": range(profile.cores.aic + profile.cores.aiv),
    }[role]
    if number not in numbers:
        raise InputError(f"on {profile.name}, {role}:K takes K from {numbers[0]} to {numbers[-1]}")
    points = {point.name: point for point in POINTS[role]}
    name = (match["point"] or POINTS[role][0].name).upper()
    if name not in points:
        raise InputError(f"{role} has no trace point {name}" + (did_you_mean(name, points) or f": {', '.join(points)}"))
    round_number = int(match["round"] or 1)
    if not round_number:
        raise InputError("rounds count from 1")
    return Fault(*_action(match["what"]), role, number, points[name], round_number, text)


def _action(what: str) -> tuple[Literal["signal", "stall", "error", "delay"], int]:
    word, _, duration = what.lower().partition("=")
    if word == "delay":
        return "delay", min(parse_duration(duration), _LONGEST_DELAY)
    if what.lower() in ("stall", "error"):
        return "stall" if word == "stall" else "error", 0
    name = "SIG" + what.upper().removeprefix("SIG")
    if name in _NOT_FATAL:
        raise InputError(f"{name} does not end a process; to hold an actor up, use stall or delay=50ms")
    if name not in signal.Signals.__members__:
        raise InputError("WHAT is a signal name such as SIGSEGV, or stall, error or delay=50ms")
    return "signal", int(signal.Signals[name])
