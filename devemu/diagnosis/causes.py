"""From the evidence of a launch to findings: each cause once, the root first, with what followed from it."""

import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from devemu.diagnosis.allocation import Standing, Violation, agreed_schedulers, broken_rules, endless_wait, no_release
from devemu.diagnosis.consequences import consequences, current_leaf, stuck_leaves
from devemu.diagnosis.evidence import Evidence, numbered
from devemu.diagnosis.kernels import blocked_kernels, warnings
from devemu.engines.base import Stop
from devemu.findings import HOST_LIMIT, Finding, Status
from devemu.machine.actors import CTRL, FIRST_CORE
from devemu.machine.layout import NOT_YET
from devemu.machine.recording.events import Failed, Injected, Signalled, TimedOut
from devemu.machine.waits import RUNNING_COMPILED, Wait
from devemu.profile.units import show_duration, show_ids, show_size
from devemu.runtime.division import cores_of
from devemu.runtime.policies.base import Placement
from devemu.text import count

INTERRUPTED = Finding("process-died", "the host ended the device's processes: it was interrupted, reset or closed")


def diagnose(evidence: Evidence, earlier: Mapping[Placement, int]) -> list[Finding]:
    """`earlier` is as for `Policy.explain`."""
    threads = _standings(evidence)
    causes = [*_deaths(evidence), *_allocation(evidence, threads, earlier), *_failures(evidence), *_runaway(evidence)]
    if not causes and (blocked := blocked_kernels(evidence)):
        return [blocked, *warnings(evidence), *_overflows(evidence)]
    causes = causes or list(_unexplained_wait(evidence, threads, earlier)) or list(_ring_release(evidence, threads))
    if causes and (story := consequences(evidence)):
        causes[0] = replace(causes[0], message=f"{causes[0].message}\n{story}")
    if all(cause.kind != "masked-error" for cause in causes):
        causes += _masked_timeout(evidence)
    return [*causes, *warnings(evidence), *_overflows(evidence)]


def _paragraphs(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _injected(evidence: Evidence, actor: int | None, *actions: str) -> str:
    faults = [each.fault.text for each in evidence.of(Injected) if each.actor == actor and each.fault.action in actions]
    return f" (injected: {faults[-1]})" if faults else ""


def _deaths(evidence: Evidence) -> Iterator[Finding]:
    first_signals = {event.actor: event for event in reversed(evidence.of(Signalled))}
    for event in sorted(first_signals.values(), key=evidence.events.index):
        injected = _injected(evidence, event.actor, "signal")
        address = "" if event.fault_address is None else f" at address {event.fault_address:#x}"
        headline = f"{evidence.name(event.actor)} got {_signal_name(event.number)}{address}"
        stack = "" if injected else "Its stack, innermost last:\n" + event.stack
        yield Finding("fatal-signal", _paragraphs(f"{headline}{current_leaf(evidence, event.actor)}{injected}", stack))

    death = evidence.ending.death
    if death and not any(event.number == -death.exit_code for event in first_signals.values()):
        code = death.exit_code
        how = f"was killed by {_signal_name(-code)}" if code < 0 else f"exited with status {code}"
        actor, doing = death.actor, ""
        if actor is not None and (actor < FIRST_CORE or evidence.waits().get(actor) is Wait.RUNNING):
            doing = f" while it ran {evidence.name(actor)}{current_leaf(evidence, actor)}"
        injected = _injected(evidence, actor, "signal")
        hint = "Something outside the device ended it: kill, or the kernel for lack of memory."
        headline = f"process {death.name} (pid {death.pid}) {how}{doing}{injected}"
        yield Finding("process-died", _paragraphs(headline, hint if code == -signal.SIGKILL and not injected else None))


def _standings(evidence: Evidence) -> dict[int, Standing]:
    """Return those of the scheduler launch's threads, by actor."""
    standings = {actor: Standing.of(report) for actor, report in evidence.reports.items() if actor != CTRL}
    waits = evidence.waits()
    timed_out = {each.actor for each in evidence.of(TimedOut) if each.wait is Wait.ALLOCATION}
    for actor in standings.keys() & {*waits, *timed_out}:
        standings[actor] = replace(
            standings[actor],
            has_cpu=waits.get(actor) is not Wait.CPU,
            has_timed_out=actor in timed_out,
            is_waiting=waits.get(actor) is Wait.ALLOCATION,
        )
    return standings


def _allocation(
    evidence: Evidence, threads: dict[int, Standing], earlier: Mapping[Placement, int]
) -> Iterator[Finding]:
    if not threads:
        return
    shape, standings = evidence.placement.shape, tuple(threads.values())
    for number, (kind, headline, indices) in enumerate(_broken_rules(shape.schedulers, standings)):
        if kind == "duplicate-index":
            takers = Counter(each.index for each in standings if each.is_scheduler)
            claims = "; ".join(f"{takers[index]} threads took index {index}" for index in indices)
            headline = f"{claims}, and drove the same cores"
        elif kind == "missing-scheduler":
            schedulers = agreed_schedulers(shape.schedulers, standings)
            cores = [cores_of(evidence.profile, evidence.launch.aic, schedulers, index) for index in indices]
            aics, aivs = (show_ids(core for pair in cores for core in pair[kind]) for kind in (0, 1))
            headline = (
                f"no thread took index {show_ids(indices)} of the {count(schedulers, 'scheduler')}, "
                f"so cores {aics} (AIC) and {aivs} (AIV) were left unowned"
            )
        yield Finding(kind, headline if number else _paragraphs(headline, *_background(evidence, threads, earlier)))


@lru_cache(256)  # a device's rounds end in few ways
def _broken_rules(launched: int, standings: tuple[Standing, ...]) -> tuple[Violation, ...]:
    return tuple(broken_rules(launched, standings))


def _background(
    evidence: Evidence, threads: dict[int, Standing], earlier: Mapping[Placement, int]
) -> tuple[str | None, str]:
    """Return why allocation has failed, if that is known, and who took which index."""
    shape = evidence.placement.shape
    why = evidence.system.policy.explain(evidence.placement, earlier)
    if shape.threads < shape.schedulers:
        why = f"The launch has fewer threads (N = {shape.threads}) than schedulers (S = {shape.schedulers})."
    decided = [evidence.reports[actor] for actor, each in threads.items() if each.index is not None]
    taken = ", ".join(f"CPU {report.cpu}: {report.index}" for report in decided)
    return why, f"Indices taken: {taken}."


def _ring_release(evidence: Evidence, threads: dict[int, Standing]) -> Iterator[Finding]:
    violation = no_release(list(threads.values())) if threads else None
    if violation and all(evidence.reports[actor].status != NOT_YET for actor in threads):
        yield Finding(violation.kind, violation.headline)


def _failures(evidence: Evidence) -> Iterator[Finding]:
    by_site = defaultdict(list)
    for event in evidence.of(Failed):
        by_site[event.site].append(event)
    for first, *others in by_site.values():
        if first.kind == HOST_LIMIT:
            met_by = "" if first.position is None else f" (in {evidence.describe_leaf(first.position)})"
            yield Finding(HOST_LIMIT, first.summary + met_by)
            continue
        who = evidence.name(first.actor)
        if first.position is not None:
            who = f"{evidence.describe_leaf(first.position)} on {who}"
        also = f"Likewise on {evidence.names(each.actor for each in others)}." if others else None
        hint = None
        if "read-only" in first.summary:
            hint = "A numpy argument reaches a leaf as a read-only copy. To write, pass a Device.tensor()."
        report = evidence.reports.get(first.actor)
        if report and report.masked and not others:
            headline = f"{who} {first.summary}, but returned OK"
            yield Finding("masked-error", _paragraphs(headline, _masking(report.masked), first.traceback.rstrip()))
        else:
            returned = f" and returned {Status(report.status)}" if report and report.status > 0 else ""
            headline = f"{who} {first.summary}{returned}"
            yield Finding(first.kind, _paragraphs(headline, first.traceback.rstrip(), hint, also))


def _masking(status: int) -> str:
    return f"It was the last scheduler to finish, and the finish count overwrote its {Status(status)} with OK."


def _masked_timeout(evidence: Evidence) -> Iterator[Finding]:
    """While another thread still returns an error, the masking is only part of the story."""
    reports = evidence.reports
    for actor, report in reports.items():
        if report.masked and all(reports[thread].status == Status.OK for thread in reports.keys() - {CTRL}):
            headline = f"every scheduler thread returned OK, although {evidence.name(actor)} failed"
            yield Finding("masked-error", _paragraphs(headline, _masking(report.masked)))


def _runaway(evidence: Evidence) -> Iterator[Finding]:
    ending = evidence.ending
    if ending.stop is not Stop.STILL_RUNNING:
        return
    if ending.was_interrupted:
        yield INTERRUPTED
        return
    by_stack = defaultdict(list)
    notes = {actor: evidence.system.header.actors[actor].noted_wait() for actor in evidence.working_cores()}
    compiled = {actor: lines for actor, (note, lines) in notes.items() if note == RUNNING_COMPILED}
    for actor, stack in {**ending.stacks, **compiled}.items():
        by_stack[stack or "  (it gave no stack: is its process stopped?)"].append(actor)
    stacks = [
        f"{evidence.name(actor)} was running{current_leaf(evidence, actor)}"
        + (f", and so {'were' if others[1:] else 'was'} {evidence.names(others)}" if others else "")
        + f":\n{stack}"
        for stack, (actor, *others) in by_stack.items()
    ]
    headline = f"the launch was still running after {ending.wall_limit:g} s of wall time, the limit that `timeout` sets"
    yield Finding("timeout", _paragraphs(headline, *stacks))


def _unexplained_wait(
    evidence: Evidence, threads: dict[int, Standing], earlier: Mapping[Placement, int]
) -> Iterator[Finding]:
    timeouts = evidence.of(TimedOut)
    if not timeouts and evidence.ending.stop is not Stop.STUCK:
        return
    kind = "timeout" if timeouts else "deadlock"
    holdups = [each for each in evidence.of(Injected) if each.fault.action in ("stall", "delay")]
    if holdups:
        worst = max(holdups, key=lambda each: (each.fault.action == "stall", each.fault.amount))
        what = "stalled" if worst.fault.action == "stall" else f"was {show_duration(worst.fault.amount)} late"
        effect = f", and {evidence.names(_like(timeouts))} timed out" if timeouts else ", and the round cannot end"
        cause = f"{evidence.name(worst.actor)} {what} at {worst.fault.point.name} (injected: {worst.fault.text})"
        yield Finding(kind, cause + effect)
        return

    if violation := endless_wait(list(threads.values())):
        in_allocation = [actor for actor, each in threads.items() if each.has_timed_out or each.is_waiting]
        headline = f"{evidence.names(in_allocation)} never got through index allocation"
        why = evidence.system.policy.explain(evidence.placement, earlier)
        places = {evidence.system.header.actors[actor].noted_wait()[1] for actor in in_allocation}
        where = "".join(f"A thread waited{place}.\n" for place in sorted(places) if place).rstrip()
        yield Finding(violation.kind, _paragraphs(headline, where, why))
    elif stuck := stuck_leaves(evidence):
        yield Finding(kind, stuck)
    elif timeouts:
        first = timeouts[0]
        yield Finding(
            kind, f"{evidence.names(_like(timeouts))} waited {show_duration(first.limit)} for {first.wait.text}"
        )
    else:
        yield Finding(kind, "everything on the device is waiting, and no wait has a time limit")


def _like(timeouts: list[TimedOut]) -> list[int]:
    """Return those who ran out in the same wait as the first."""
    return [each.actor for each in timeouts if each.wait is timeouts[0].wait]


def _overflows(evidence: Evidence) -> Iterator[Finding]:
    if overflows := evidence.printed.overflowed:
        size = evidence.profile.runtime.print_buffer
        yield Finding(
            "print-overflow",
            f"the print buffer ({show_size(size)}) overflowed on {numbered('core', overflows)}, "
            f"and later prints of this launch were dropped; try runtime.print_buffer={show_size(2 * size)}",
            "warning",
        )
    if evidence.dropped_events:
        message = f"the launch's journal was full, and {evidence.dropped_events} log or print records were dropped"
        yield Finding("print-overflow", message, "warning")
