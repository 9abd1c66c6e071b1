"""An exploration, for people and for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from click import style

from devemu.exploration.results import MEMORY_MODEL, Exploration, ShapeVerdict
from devemu.findings import harmless
from devemu.report.terminal import show_finding
from devemu.text import count, table

JSON_VERSION = 1
HEADING = ("policy", "block dim", "S", "N", "locality", "states", "placements")
_OUTCOMES_SHOWN = 12


def to_json(exploration: Exploration) -> dict[str, Any]:
    facts = {name: value for name, value in asdict(exploration).items() if value is not None}
    return {"version": JSON_VERSION, "ok": exploration.ok, "memory_model": MEMORY_MODEL, **facts}


def summary(exploration: Exploration, is_ranking: bool) -> str:
    return "\n".join(_lines(exploration, is_ranking))


def row_of(verdict: ShapeVerdict) -> tuple[object, ...]:
    shape = verdict.shape
    failures = ", ".join(verdict.kinds)
    if verdict.placements:
        failures += f" on {verdict.failing_placements} of {verdict.placements}"
    return (
        *(verdict.policy, shape.block_dim, shape.schedulers, shape.threads),
        None if verdict.locality is None else f"{verdict.locality:.0%}",
        f"{verdict.states:,}" + ("" if verdict.exhaustive or not verdict.states else ", then sampled"),
        failures if verdict.kinds else f"passes on {verdict.placements}",
    )


def _lines(exploration: Exploration, is_ranking: bool) -> Iterator[str]:
    if exploration.shapes:
        yield harmless(table([HEADING, *map(row_of, exploration.shapes)])) + "\n"
    if exploration.outcomes is not None:
        hangs = "; allocation can hang" if exploration.can_hang else ""
        yield f"{count(len(exploration.outcomes), 'outcome')}{hangs}"
        yield from (f"  {outcome}" for outcome in exploration.outcomes[:_OUTCOMES_SHOWN])
        yield "  ... --json shows all\n" if len(exploration.outcomes) > _OUTCOMES_SHOWN else ""
    for finding in exploration.findings:
        yield show_finding(finding)
        yield from (f"  {number:3}. {harmless(line)}" for number, line in enumerate(finding.story, 1))
        yield f"  Replay it:\n    {harmless(finding.replay)}\n"
    verdict = style("OK", "green", bold=True) if exploration.ok else style("FAILED", "red", bold=True)
    yield f"{'Ranked, best first' if is_ranking else verdict}: {extent_of(exploration)}"


def extent_of(exploration: Exploration) -> str:
    """Say how far the search went, and under which memory model."""
    if exploration.schedules:
        extent = f"{count(exploration.schedules, 'PCT schedule')}, not exhaustive"
    elif exploration.exhaustive:
        extent = "exhaustive"
    else:
        extent = "NOT exhaustive: the search was cut short, or went on by sampling"
    return f"{extent}; under {MEMORY_MODEL}"
