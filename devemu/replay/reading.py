"""Telling the formats apart by their content."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from devemu.findings import InputError
from devemu.profile.spec import Profile
from devemu.replay import launches, pypto, simpler
from devemu.replay.tasks import Dump, Timings
from devemu.text import read_text

_MOST_MIB = 256
_UNITS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+(?:[\]}]|\Z))')
_JSON_START = re.compile(r"(?:\s++|(?:#|//)[^\n]*+|/\*.*?\*/)*+[\[{]", re.DOTALL)
_GRAPHS = "PyPTO's dyn_topo.txt, topo.json or cost-model input, or simpler's deps.json"


def nanoseconds_per(unit: str, profile: Profile) -> float:
    word = unit.strip().lower()
    if word in _UNITS:
        return _UNITS[word]
    if word == "cycles":
        return 1000 / profile.aicpu.counter_mhz
    match = re.fullmatch(r"([1-9]\d{0,5}) ?mhz", word)
    if not match:
        raise InputError(f"a time unit is ns, us, ms, s, cycles or a counter's rate such as 50MHz, not {unit!r}")
    return 1000 / int(match[1])


@contextmanager
def errors_in(path: str) -> Iterator[None]:
    """Put the file's name in front of any InputError from inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> Any:
    try:
        with suppress(json.JSONDecodeError):
            return json.loads(text)
        return json.loads(_STRING_OR_TRAILING_COMMA.sub(lambda match: match[1] or " ", text))
    except json.JSONDecodeError as error:
        message = f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"
        if text.startswith(("#", "//", "/*"), error.pos):
            message += "; JSON cannot have comments"
        elif error.pos >= len(text.rstrip()) - 6 or error.msg.startswith("Unterminated"):
            message += "; is the file cut short?"
        raise InputError(message) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or has a number of thousands of digits") from None


def _is_timings(document: Any) -> bool:
    if isinstance(document, dict):
        return "aicore_tasks" in document
    return isinstance(document, list) and bool(document) and isinstance(document[0], dict) and "tasks" in document[0]


def read(
    path: str, timings_path: str | None, unit: str | None, profile: Profile, launch: int | None = None
) -> tuple[Dump, Timings | None]:
    dump = _read_dump(path, nanoseconds_per(unit or "ns", profile), launch)
    timings, uses_unit = _read_timings(timings_path, unit, profile, dump) if timings_path else (None, False)
    if unit and not uses_unit and all(task.duration is None for task in dump.tasks):
        reason = f"{timings_path} gives its own clock rate" if timings_path else f"{path} has no durations"
        dump.notes.append(f"--time-unit has no effect: {reason}")
    return dump, timings


def _read_dump(path: str, unit: float, launch: int | None) -> Dump:
    with errors_in(path):
        text = read_text(path, _MOST_MIB)
        document = _parse(text) if _JSON_START.match(text) else None
        if _is_timings(document):
            raise InputError("it has timings but no dependencies; give the graph, and this file as --timings")
        if isinstance(document, dict) and "tasks" not in document:
            raise InputError(f"expected {_GRAPHS}")
        if isinstance(document, dict):
            dump = simpler.read_deps(document)
        elif document is None:
            dump = pypto.read_dyn_topo(text, launch)
        else:
            dump = pypto.read_topo(document, unit)
        if not dump.tasks:
            raise InputError(f"it has no tasks; expected {_GRAPHS}")
        launches.check_number(launch, dump.launches)
        return dump


def _read_timings(path: str, unit: str | None, profile: Profile, dump: Dump) -> tuple[Timings, bool]:
    """Return the timings, and whether they depend on the unit."""
    with errors_in(path):
        document = _parse(read_text(path, _MOST_MIB))
        if not _is_timings(document):
            raise InputError("expected PyPTO's tilefwk_L1_prof_data.json or simpler's chip_swimlane_records.json")
        runtime = "simpler" if isinstance(document, dict) else "PyPTO"
        if not dump.format.startswith(runtime):  # both number their tasks from 0, so ids would match by chance
            raise InputError(f"it has {runtime}'s timings, but the graph is a {dump.format}; give files from one run")
        if isinstance(document, dict):
            timings = simpler.read_swimlane(document, nanoseconds_per(unit or "ns", profile))
            return timings, not simpler.has_clock(document)
        if not unit:
            dump.notes.append(
                f"{path} counts cycles, taken at {profile.name}'s {profile.aicpu.counter_mhz} MHz; for a file from "
                "another chip, give its rate, as in --time-unit 50MHz for 2201 or 1000MHz for 3510"
            )
        if dump.launches > 1:
            dump.notes.append(
                f"{path} does not say which launch it times, and is taken for launch {dump.launch}; PyPTO rewrites "
                "that file, so unless it was copied earlier it has the last; several records of a task are averaged"
            )
        return pypto.read_profile(document, nanoseconds_per(unit or "cycles", profile)), True
