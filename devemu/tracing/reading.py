"""Reads a launch's trace out of shared memory."""

import signal
from itertools import pairwise

import numpy as np

from devemu.diagnosis.evidence import Evidence, HostLine
from devemu.findings import Finding
from devemu.machine.faults import Point
from devemu.machine.recording.events import Level, TimedOut
from devemu.machine.recording.trace import Entry, read_log, read_spans
from devemu.machine.waits import Wait
from devemu.profile.spec import Switches
from devemu.tracing.recording import UNFINISHED, Phase, Recording
from devemu.tracing.structure import Structure

_SIGNALS = {each.value: each.name for each in signal.Signals}


def read_recording(evidence: Evidence, structure: Structure, clock: str, now: int) -> Recording:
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
        marks = log[log[:, 1] <= Entry.POINT.value].tolist()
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
        lines[lines[:, 1] >= Entry.RING.value],
        start,
        end,
        sum(dropped for _, dropped in logs.values()),
    )


def _fate(timeout: Wait | None, wait: Wait | None, exit_code: int | None) -> str:
    """Name a phase that reached no trace point."""
    parts = [] if timeout is None else [f"timed out waiting for {timeout.text}"]
    if exit_code is not None:
        name = _SIGNALS.get(-exit_code, f"signal {-exit_code}")
        parts.append(f"killed by {name}" if exit_code < 0 else f"its process exited with status {exit_code}")
    elif wait is not None:
        parts.append("still running" if wait is Wait.RUNNING else f"waits for {wait.text}")
    return f"{UNFINISHED}: {', then '.join(parts)}"


def switch_lines(recording: Recording, switches: Switches) -> list[HostLine]:
    """Return what the profile's perf switches add to the device log."""
    points = recording.point_lines() if switches.perf_trace else ()
    return [
        HostLine(Level.DEBUG, "PerfEvtMgr", line)
        for line in (*points, *(recording.stage_lines() if switches.perf_evt else ()))
    ]


def losses(recording: Recording) -> list[Finding]:
    if not recording.dropped:
        return []
    message = f"the trace was full, and {recording.dropped} of the threads' events were dropped"
    return [Finding("print-overflow", message, "warning")]
