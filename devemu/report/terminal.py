"""A run's summary, on one screen."""

from collections.abc import Iterator

from click import style

from devemu.diagnosis.reports import role_of
from devemu.findings import STOPPED, UNCHECKED, harmless
from devemu.host.results import Result
from devemu.profile.spec import Profile
from devemu.profile.units import show_ids
from devemu.report import layout
from devemu.report.findings import show_finding
from devemu.report.outcome import Outcome
from devemu.text import count, listed

_PRINTS_SHOWN = 4


def summary(outcome: Outcome) -> str:
    return "\n".join(_lines(outcome))


def _lines(outcome: Outcome) -> Iterator[str]:
    profile, rounds = outcome.profile, outcome.rounds
    cores = f"{profile.cores.aic} AIC + {profile.cores.aiv} AIV"
    chip = f"{cores}, AICPUs {show_ids(profile.aicpu.cpus)}, policy {harmless(outcome.policy)}"
    yield layout.fit(f"{style(harmless(profile.name), bold=True)}: {chip}")
    if outcome.title:
        yield layout.fit(harmless(outcome.title))
    first_and_last = [rounds[0], rounds[-1]] if len(rounds) > 1 else rounds
    for result in first_and_last:
        yield ""
        yield from _round(profile, result)
    if rounds:
        yield ""
        yield layout.legend(_legend(profile, rounds[-1]))
    if outcome.launches:
        yield ""
    for name, description, launch in outcome.launches:
        time = f", in {launch.seconds * 1e3:.0f} ms" if launch else ""
        yield layout.fit(f"{style(name, bold=True)}: {harmless(description)}{time}")
    if outcome.replayed:
        yield f"\n{outcome.replayed.text()}"
    for finding in outcome.findings:
        yield ""
        yield show_finding(finding)
    yield ""
    yield layout.verdict(outcome.ok, _passed(outcome) if outcome.ok else _failed(outcome))


def program_verdict(outcome: Outcome, launches: int, has_found_errors: bool, status: int) -> str:
    """Sum up a program that `exec` has run."""
    made = count(launches, "launch", "launches")
    if has_found_errors:
        return layout.verdict(False, f"the program has {_errors_of(outcome)}, explained above.")
    if status:
        return layout.verdict(False, f"the program exited with status {status}. devemu found no error in its {made}.")
    if not launches:
        return layout.verdict(True, "the program ended well, but devemu saw no launch, and so checked nothing.")
    return layout.verdict(True, f"the program made {made}, and no error was found.{_reservations(outcome)}")


def _passed(outcome: Outcome) -> str:
    rounds, work = outcome.rounds, []
    if rounds:
        work.append(f"{count(len(rounds), 'round')} ({count(sum(each.leaves for each in rounds), 'leaf', 'leaves')})")
    if outcome.launches:
        work.append(count(len(outcome.launches), "kernel"))
    return f"{listed(work)} ran in {outcome.seconds:.2f} s, and no error was found.{_reservations(outcome)}"


def _reservations(outcome: Outcome) -> str:
    """Return the sentences that limit a pass, each after a space."""
    sentences = []
    if outcome.findings:
        sentences.append(f" See the {count(len(outcome.findings), 'warning')} above.")
    if outcome.check == "off":
        sentences.append(" The checker was off, so races and overruns were not looked for.")
    elif UNCHECKED in outcome.notes:
        sentences.append(" Races between cores were not checked in full.")
    if STOPPED in outcome.notes:
        sentences.append(" A launch was stopped before its end, and so was not checked.")
    return "".join(sentences)


def _failed(outcome: Outcome) -> str:
    """A run stops at its first failure."""
    where = f"the kernel {outcome.launches[-1][0]}" if outcome.launches else f"round {outcome.rounds[-1].round}"
    return f"{where} ended with {_errors_of(outcome)}, explained above."


def _errors_of(outcome: Outcome) -> str:
    kinds = [finding.kind for finding in outcome.findings if finding.severity == "error"]
    return f"{count(len(kinds), 'error')} ({', '.join(dict.fromkeys(kinds))})"


def _legend(profile: Profile, last: Result) -> str:
    is_stuck = any(thread.status is None for thread in last.threads)
    return (
        f"A row is a thread, on the chip's cpu and {profile.allocation.locality}, as pid on a host cpu. A scheduler's "
        "index picks the cube (AIC) and vector (AIV) cores that it gives leaves (tasks); a surplus thread's picks "
        f"none. status is 0 or an error code{', or - if it never returned' if is_stuck else ''}."
    )


def _round(profile: Profile, result: Result) -> Iterator[str]:
    shape = result.shape
    assert shape
    yield layout.fit(
        f"{style(f'round {result.round}', bold=True)}: block dim {shape.block_dim}, "
        f"{count(shape.schedulers, 'scheduler')} from {count(shape.threads, 'thread')}, "
        f"{count(result.leaves, 'leaf', 'leaves')} in {result.seconds * 1e3:.1f} ms"
    )
    group, group_of = profile.allocation.locality, profile.locality_group
    rows: list[tuple[object, ...]] = [
        ("role", "pid", "cpu", "host cpu", group, "index", "AIC", "AIV", "leaves", "status")
    ]
    for thread in result.threads:
        cores = (show_ids(ids) if ids else None for ids in (thread.aics, thread.aivs))
        place = (thread.pid, thread.cpu, thread.host_cpu, group_of(thread.cpu), thread.index)
        rows.append((role_of(thread, shape.schedulers), *place, *cores, thread.leaves or None, thread.status))
    heading, _, body = layout.table(rows).partition("\n")
    yield style(heading, dim=True)
    yield body
    for line in result.prints[:_PRINTS_SHOWN]:
        yield f"  {harmless(line)}"
    hidden = len(result.prints) - _PRINTS_SHOWN
    if hidden > 0:
        yield f"  ... and {count(hidden, 'more line')}; -v and --json show all"
