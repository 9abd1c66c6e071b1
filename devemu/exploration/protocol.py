"""`explore --protocol`: whole rounds on a tiny chip, under seeded PCT schedules."""

import random
import shlex
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from devemu.engines.choice import EngineChoice
from devemu.exploration.pool import Lost, run_jobs
from devemu.exploration.results import Counterexample, Exploration, lost_job, program
from devemu.findings import DeviceError, Finding
from devemu.host.device import DEFAULT_TIMEOUT, Device, checked_timeout
from devemu.host.graph.building import Graph, Leaf
from devemu.host.tensor import Tensor
from devemu.modelcheck.strategies import Pct
from devemu.profile.loading import load_profile
from devemu.profile.shape import whole_number
from devemu.profile.spec import Profile

DEFAULT_SCHEDULES = 2000
_TINY = {
    "cores.aic": 2,
    "cores.aiv": 4,
    "launch.aic_per_scheduler": 1,
    "runtime.ring_depth": 2,
    "runtime.task_queue_depth": 1,
    "runtime.task_records": 2,
    "runtime.handshake_batch": 1,
}
_ROUNDS, _LEAVES = 3, 12
_STEPS = 3000
"""A schedule takes about so many."""
_SCHEDULES_PER_JOB = 125


def explore_protocol(
    *,
    schedules: int = DEFAULT_SCHEDULES,
    seed: int = 0,
    timeout: float | None = DEFAULT_TIMEOUT,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Exploration:
    """Run the schedules with the seeds from `seed` on. Each must run every leaf once, in order, and end."""
    seeds = range(seed, seed + whole_number("schedules", schedules, 1, 10**8))
    jobs = [seeds[start : start + _SCHEDULES_PER_JOB] for start in range(0, len(seeds), _SCHEDULES_PER_JOB)]
    findings: dict[str, Counterexample] = {}
    for job, result in zip(jobs, run_jobs(try_schedules, jobs, checked_timeout(timeout), on_progress), strict=True):
        for finding in [lost_job(result, _replay(job))] if isinstance(result, Lost) else result:
            findings.setdefault(finding.kind, finding)
    return Exploration(list(findings.values()), exhaustive=False, schedules=schedules)


def _replay(seeds: range) -> str:
    return f"{shlex.join(program())} explore --protocol --seed {seeds.start} --schedules {len(seeds)}"


def try_schedules(seeds: range) -> list[Counterexample]:
    chips = [load_profile(name, _TINY) for name in ("dav3510", "dav2201")]
    found = ((seed, _try_schedule(chips[seed % 2], seed)) for seed in seeds)
    return [
        Counterexample(each.kind, each.message, replay=_replay(range(seed, seed + 1))) for seed, each in found if each
    ]


def _count_run(runs: np.ndarray, leaf: int, predecessors: list[int], round_number: int) -> None:
    if runs[leaf] != round_number or any(runs[each] <= round_number for each in predecessors):
        raise AssertionError(f"leaf {leaf} ran twice, or before its predecessors")
    runs[leaf] += 1


def _graph(chance: random.Random, runs: Tensor, round_number: int) -> Graph:
    graph = Graph()
    leaves: list[Leaf] = []
    for leaf in range(_LEAVES):
        before = chance.sample(range(leaf), min(leaf, chance.choice((0, 0, 1, 2))))
        after = [leaves[each] for each in before]
        leaves.append(
            graph.add(_count_run, runs, leaf, before, round_number, core=chance.choice(("aic", "aiv")), after=after)
        )
    return graph


def _try_schedule(chip: Profile, seed: int) -> Finding | None:
    chance = random.Random(seed)
    modes = {
        "max_leaves": chance.choice((3, _LEAVES)),
        "cache_affinity": chance.random() < 0.3,
        "fair": chance.random() < 0.3,
    }
    switches = replace(chip.switches, double_issue=chance.random() < 0.8, send_immediately=chance.random() < 0.7)
    chip = replace(chip, runtime=replace(chip.runtime, **modes), switches=switches)  # type: ignore[arg-type]
    engine = EngineChoice("sim", Pct(seed, _STEPS, changes=(3, 30, 300)[seed // 2 % 3]))
    try:
        with Device(chip, engine=engine, seed=seed, timeout=30) as device:
            runs, block_dim = device.tensor(np.zeros(_LEAVES, int)), chance.choice((1, 2, 2))
            for round_number in range(_ROUNDS):
                device.submit(_graph(chance, runs, round_number), block_dim=block_dim)
    except DeviceError as error:
        return error.findings[0]
    missed = np.flatnonzero(runs.numpy() != _ROUNDS).tolist()
    return Finding("wrong-result", f"leaves {missed} did not run once in each round") if missed else None
