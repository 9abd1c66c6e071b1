"""What an exploration comes to."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from devemu.exploration.pool import Lost
from devemu.findings import Finding
from devemu.profile.shape import Shape

MEMORY_MODEL = "sequential consistency"


@dataclass(frozen=True)
class Counterexample(Finding):
    replay: str = ""
    """A command line that runs exactly this schedule."""
    story: tuple[str, ...] = ()
    """The failing round, step by step."""


@dataclass(frozen=True)
class ShapeVerdict:
    policy: str
    shape: Shape
    kinds: tuple[str, ...]
    """The kinds of finding that it can end with."""
    exhaustive: bool
    states: int
    placements: int
    failing_placements: int
    locality: float | None
    """The mean, over the placements, of the worst good ending."""


@dataclass(frozen=True)
class Exploration:
    findings: list[Counterexample]
    """The shortest counterexample for each cause."""
    exhaustive: bool
    shapes: list[ShapeVerdict] = field(default_factory=list)
    outcomes: list[list[int]] | None = None
    """With `cpus`: every list of indices, in placement order, that the last round can give."""
    can_hang: bool | None = None
    """With `cpus`: whether allocation itself can fail to end."""
    schedules: int | None = None
    """This many were run, in a search of the protocol."""

    @property
    def ok(self) -> bool:
        return not self.findings


def lost_job(lost: Lost, replay: str) -> Counterexample:
    if lost.timed_out:
        message = "the search ran past `timeout`: lower its `budget`, unless a policy in Python loops without a step"
        return Counterexample("timeout", message, replay=replay)
    return Counterexample("process-died", f"the search's process ended with status {lost.exit_code}", replay=replay)


def program() -> list[str]:
    """Return the words that call this very installation from a shell."""
    on_path = os.path.dirname(shutil.which("devemu") or "") == os.path.dirname(sys.executable)
    return ["devemu"] if on_path else [sys.executable, "-m", "devemu"]


def chip_options(profile: str | os.PathLike[str], settings: Mapping[str, object]) -> list[str]:
    changes = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return ["--profile", os.fspath(profile), *changes]
