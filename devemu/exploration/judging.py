"""What the state in which a launch ends comes to."""

from collections import Counter
from typing import NamedTuple

from devemu.exploration.harness import Harness, Progress
from devemu.machine.recording.events import Failed
from devemu.modelcheck.model import State
from devemu.modelcheck.program import StepKind
from devemu.profile.spec import Profile
from devemu.profile.units import show_duration, show_ids
from devemu.runtime.division import die_role


class Violation(NamedTuple):
    kind: str
    """The kind of finding."""
    headline: str


def violation_at(harness: Harness, state: State[Progress]) -> Violation | None:
    """Return what is wrong with an ending, the root cause if there are several."""
    started = [thread.node for thread in state.threads if thread.node]
    have_all_started = len(started) == len(state.threads)
    for node in started:
        failure = node.progress.failure
        if isinstance(failure, Failed):
            return Violation(failure.kind, f"a thread {failure.summary}\n{failure.traceback}".rstrip())
        if failure:
            limit = show_duration(failure.limit)
            return Violation("timeout", f"a thread timed out after {limit} waiting for {failure.wait.text}")
    schedulers = [node.progress for node in started if node.progress.is_scheduler]
    counts = {each.schedulers for each in schedulers}
    if len(counts) > 1:
        return Violation("disagreement", f"the schedulers disagree on their number: {show_ids(counts)}")
    owners = Counter(each.index or 0 for each in schedulers)
    if shared := [index for index, count in owners.items() if count > 1]:
        return Violation("duplicate-index", f"more than one thread took index {show_ids(shared)}")
    if any(node.progress.index is None for node in started):
        return Violation("deadlock", "a thread waits for ever in allocation")
    if missing := set(range(1, max(counts, default=harness.shape.schedulers) + 1)) - set(owners):
        no_cpu = "" if have_all_started else ", and the remaining threads never get a CPU"
        return Violation("missing-scheduler", f"no thread took index {show_ids(missing)}{no_cpu}")
    if not have_all_started or any(node.step.kind is not StepKind.DONE for node in started):
        return Violation("deadlock", "a thread waits for ever on its way out")
    releases = state.read(harness.released)
    if releases != 1:
        return Violation("ring-release", f"the ring slot was released {releases} times")
    return None


def indices_at(state: State[Progress]) -> tuple[int, ...] | None:
    """Return each thread's index, or None if some thread has none."""
    indices = [thread.node.progress.index if thread.node else None for thread in state.threads]
    return None if None in indices else tuple(index or 0 for index in indices)


def hangs_in_allocation(state: State[Progress]) -> bool:
    """Say whether some thread has neither got an index nor failed outright."""
    return any(
        node is None or (node.progress.index is None and not isinstance(node.progress.failure, Failed))
        for node, _, _ in state.threads
    )


def locality_at(profile: Profile, state: State[Progress]) -> float:
    """Return the share of schedulers that are on the die of their role, or on 2201 in the fullest cluster."""
    placed = [(node.progress, cpu or 0) for node, cpu, _ in state.threads if node and node.progress.is_scheduler]
    if not profile.has_dies_and_mix_groups:
        return max(Counter(profile.aicpu.cluster_of(cpu) for _, cpu in placed).values()) / len(placed)
    roles = [(die_role(profile, each.schedulers, each.index or 0), cpu) for each, cpu in placed]
    at_home = [cpu for die, cpu in roles if die in (None, profile.aicpu.die_of(cpu))]
    return len(at_home) / len(placed)
