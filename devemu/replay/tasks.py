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
"""The device task, and the id within it."""
Timings = dict[Key, dict[str | None, float]]
"""Nanoseconds, by the kind of core that a task ran on."""


@dataclass(slots=True)
class Task:
    key: Key
    name: str
    kinds: tuple[str, ...] = ()
    """Of its leaves: aic, aiv, aicpu or hub. Empty if the file does not say, and several for a mix task."""
    successors: list[int] = field(default_factory=list)
    duration: float | None = None
    blocks: int = 1
    group: int = -1
    line: int | None = None

    def __str__(self) -> str:
        return (
            f"task {self.key[1]}"
            + f" of seqNo {self.key[0]}" * bool(self.key[0])
            + f" (line {self.line})" * bool(self.line)
        )


@dataclass
class Dump:
    format: str
    """Its first word is the runtime that wrote it."""
    tasks: list[Task]
    notes: list[str] = field(default_factory=list)
    launch: int = 1
    """Which of the file's launches the tasks are, from 1."""
    launches: int = 1


def whole(value: Any, what: str, least: int = 0) -> int:
    """A JSON number or a decimal string."""
    try:
        number = int(value)
        if least <= number < 1 << 64 and not isinstance(value, bool) and (isinstance(value, str) or number == value):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a whole number from {least}, not {value!r:.40}")


def duration(value: Any, unit: float, what: str) -> float:
    """In nanoseconds."""
    try:
        length = math.nan if isinstance(value, bool) else float(value) * unit
    except (TypeError, ValueError, OverflowError):
        length = math.nan
    if not 0 <= length <= _LONGEST:
        raise InputError(f"{what} must be a time from 0 to 11 days, not {value!r:.40}")
    return length


def listed(value: Any, what: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"{what} must be a list, not {value!r:.40}")
    return value or []


def records(value: Any, what: str, *required: str) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(listed(value, what), 1):
        for name in required:
            if not isinstance(record, dict) or name not in record:
                raise InputError(f"entry {number} of {what} has no {name}: {record!r:.80}")
        yield record


def averaged(runs: dict[Key, dict[str | None, list[float]]]) -> Timings:
    return {key: {kind: sum(each) / len(each) for kind, each in kinds.items()} for key, kinds in runs.items()}
