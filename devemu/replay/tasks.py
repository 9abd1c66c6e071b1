"""A dumped graph, whichever format it came in."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from devemu.findings import InputError

MOST_LEAVES = 2_000_000
_LONGEST = 10**15  # nanoseconds
CORES = ("aic", "aiv")

Key = tuple[int, int]
"""A key is the number of the device task, and the id within it."""
Timings = dict[Key, dict[str | None, float]]
"""Each task has its nanoseconds, by the kind of core that it ran on."""


@dataclass(slots=True)
class Task:
    key: Key
    name: str
    kinds: tuple[str, ...] = ()
    """Each of its leaves is aic, aiv, aicpu or hub. A mix task has several, and none means the file does not say."""
    successors: list[int] = field(default_factory=list)
    duration: float | None = None
    blocks: int = 1
    group: int = -1
    line: int | None = None

    def __str__(self) -> str:
        text = f"task {self.key[1]}"
        if self.key[0]:
            text += f" of seqNo {self.key[0]}"
        if self.line:
            text += f" (line {self.line})"
        return text


@dataclass
class Dump:
    format: str
    """Its first word is the runtime that wrote it."""
    tasks: list[Task]
    notes: list[str] = field(default_factory=list)
    launch: int = 1
    """The tasks are those of this launch in the file, counted from 1."""
    launches: int = 1


def as_integer(value: Any, what: str, least: int = 0) -> int:
    """Read a whole number from a JSON number or a decimal string."""
    try:
        number = int(value)
        if least <= number < 1 << 64 and not isinstance(value, bool) and (isinstance(value, str) or number == value):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a whole number from {least}, not {value!r:.40}")


def as_duration(value: Any, unit: float, what: str) -> float:
    """Read a time in units of `unit` nanoseconds, and return it in nanoseconds."""
    try:
        length = math.nan if isinstance(value, bool) else float(value) * unit
    except (TypeError, ValueError, OverflowError):
        length = math.nan
    if not 0 <= length <= _LONGEST:
        raise InputError(f"{what} must be a time from 0 to 11 days, not {value!r:.40}")
    return length


def as_list(value: Any, what: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{what} must be a list, not {value!r:.40}")
    return value or []


def as_records(value: Any, what: str, *required: str) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(as_list(value, what), 1):
        for name in required:
            if not isinstance(record, dict) or name not in record:
                raise InputError(f"entry {number} of {what} has no {name}: {record!r:.80}")
        yield record


def averaged(runs: dict[Key, dict[str | None, list[float]]]) -> Timings:
    return {key: {kind: sum(each) / len(each) for kind, each in kinds.items()} for key, kinds in runs.items()}
