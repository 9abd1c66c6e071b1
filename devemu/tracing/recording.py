"""A launch's trace, as read out of the shared block."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from devemu.findings import Finding
from devemu.machine.actors import FIRST_CORE
from devemu.machine.faults import Point
from devemu.machine.recording.events import Level, TimedOut
from devemu.machine.recording.trace import Entry, read_log, read_spans
from devemu.machine.waits import Wait
from devemu.profile.spec import Switches
from devemu.profile.units import show_duration
from devemu.tracing.structure import Structure

if TYPE_CHECKING:
    from devemu.diagnosis.evidence import Evidence

UNFINISHED = "unfinished"
_SIGNALS = {each.value: each.name for each in signal.Signals}


class Phase(NamedTuple):
    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Recording:
    """Times are in nanoseconds. The arrays are by position."""

    round: int
    clock: str
    chip_aics: int
    structure: Structure
    actors: np.ndarray
    """0 for what never began."""
    starts: np.ndarray
    ends: np.ndarray
    unfinished: np.ndarray
    phases: dict[int, list[Phase]]
    """By actor, for ctrl and the threads."""
    thread_names: dict[int, str]
    logical_ids: dict[int, int]
    """By actor, for the cores that were launched."""
    changes: np.ndarray
    """Of the counters: time, entry and amount."""
    start: int
    end: int
    dropped: int

    @cached_property
    def critical_path(self) -> list[int]:
        """The chain of dependent leaves that ran longest in all."""
        path = self.structure.longest_path(self.ends - self.starts)
        return [position for position in path if self.actors[position]] if self.round else []

    @property
    def critical_time(self) -> int:
        return int((self.ends - self.starts)[self.critical_path].sum())

    @property
    def makespan(self) -> int:
        return int(self.ends.max(where=self.actors > 0, initial=self.start)) - self.start

    def busy_times(self) -> dict[int, int]:
        """By actor, for each core."""
        totals = np.zeros(max(self.logical_ids) + 1, np.int64)
        np.add.at(totals, self.actors, self.ends - self.starts)
        return {actor: int(totals[actor]) for actor in self.logical_ids}

    def kind_of(self, actor: int) -> str:
        return "AIC" if actor - FIRST_CORE < self.chip_aics else "AIV"

    def core_name(self, actor: int) -> str:
        """By its place on the chip, which unlike its logical id is the same in every launch."""
        number = actor - FIRST_CORE
        return f"{self.kind_of(actor)} {number if number < self.chip_aics else number - self.chip_aics}"

    def utilisation(self) -> dict[str, float]:
        """The share of the makespan in which a core of each kind ran something."""
        times = defaultdict(list)
        for actor, busy in self.busy_times().items():
            times[self.kind_of(actor).lower()].append(busy)
        return {kind: sum(each) / (len(each) * self.makespan or 1) for kind, each in times.items()}

    def point_lines(self) -> Iterator[str]:
        for actor, phases in self.phases.items():
            for phase in phases:
                when = show_duration(phase.end - self.start)
                yield f"#perf.trace: {self.thread_names[actor]}: {phase.name} at {when}"

    def stage_lines(self) -> Iterator[str]:
        lengths = defaultdict(list)
        for phases in self.phases.values():
            for phase in phases:
                lengths[phase.name].append(phase.end - phase.start)
        for name, each in lengths.items():
            total, longest = show_duration(sum(each)), show_duration(max(each))
            yield f"#perf.evt: {name}: count {len(each)}, total {total}, max {longest}"


class Trace:
    """When each thread passed each phase of one launch, and each core ran each leaf."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as Chrome trace JSON, which Perfetto opens."""
        from devemu.tracing.chrome import chrome_trace

        with open(path, "w", encoding="ascii") as file:
            file.writelines(chrome_trace([self._recording]))

    def __repr__(self) -> str:
        return f"<Trace of {np.count_nonzero(self._recording.actors)} slices>"


def read_recording(evidence: "Evidence", structure: Structure, clock: str, now: int) -> Recording:
    """`now` ends whatever has not ended."""
    launch = evidence.launch
    actors, starts, ends = read_spans(launch)
    logs = {actor: read_log(launch, actor) for actor in evidence.reports}
    lines = np.concatenate([np.empty((0, 3), np.int64), *(log for log, _ in logs.values())])
    times = np.concatenate([starts[actors > 0], ends[ends >= 0], lines[:, 0]])
    start, end = (int(times.min()), int(times.max())) if len(times) else (now, now)
    timeouts = {event.actor: event.wait for event in reversed(evidence.of(TimedOut))}
    end = max(end, now) if evidence.ending.halted or timeouts else end
    unfinished = (actors > 0) & (ends < 0)

    waits, phases = evidence.waits(), {}
    for actor, (log, _) in logs.items():
        marks = log[log[:, 1] <= Entry.POINT].tolist()
        own = [Phase(Point(point).name, since, time) for (since, *_), (time, _, point) in pairwise(marks)]
        timeout, death = timeouts.get(actor), evidence.ending.death
        if own and own[-1].name == Point.EXIT.name and timeout not in (None, Wait.ALLOCATION):
            # A thread that gives up passes no point before EXIT. Only a policy can time out after it.
            last = own.pop()
            own += [last._replace(name=_fate(timeout, None, None)), last._replace(start=last.end)]
            timeout = None
        if marks and (actor in waits or timeout is not None):
            exit_code = death.exit_code if death and death.actor == actor else None
            own.append(Phase(_fate(timeout, waits.get(actor), exit_code), marks[-1][0], end))
        phases[actor] = own
    cores = evidence.working_cores()
    return Recording(
        launch.round,
        clock,
        evidence.profile.cores.aic,
        structure,
        actors,
        starts,
        np.where(unfinished, end, np.maximum(ends, starts)),
        unfinished,
        phases,
        {actor: evidence.name(actor) for actor in logs},
        {actor: evidence.logical_id(actor) or 0 for actor in cores},
        lines[lines[:, 1] >= Entry.RING],
        start,
        end,
        sum(dropped for _, dropped in logs.values()),
    )


def _fate(timeout: Wait | None, wait: Wait | None, exit_code: int | None) -> str:
    """The name of a phase that reached no trace point."""
    parts = [] if timeout is None else [f"timed out waiting for {timeout.text}"]
    if exit_code is not None:
        name = _SIGNALS.get(-exit_code, f"signal {-exit_code}")
        parts.append(f"killed by {name}" if exit_code < 0 else f"its process exited with status {exit_code}")
    elif wait is not None:
        parts.append("still running" if wait is Wait.RUNNING else f"waits for {wait.text}")
    return f"{UNFINISHED}: {', then '.join(parts)}"


def switch_lines(recording: Recording, switches: Switches) -> list[tuple[Level, str]]:
    """For the device log."""
    points = recording.point_lines() if switches.perf_trace else ()
    return [(Level.DEBUG, line) for line in (*points, *(recording.stage_lines() if switches.perf_evt else ()))]


def losses(recording: Recording) -> list[Finding]:
    message = f"the trace was full, and {recording.dropped} of the threads' events were dropped"
    return [Finding("print-overflow", message, "warning")] * bool(recording.dropped)
