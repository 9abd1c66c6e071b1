"""Exploring one launch shape, round after round."""

import random
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import combinations
from math import comb

from devemu.engines.explorer.automaton import Automaton, TooLongError
from devemu.engines.explorer.harness import Harness
from devemu.engines.explorer.judging import Story, fault_at, locality_at, steps_at, tell
from devemu.engines.explorer.model import Conditions, Model, PredicateError, Values
from devemu.engines.explorer.search import Ends, Search
from devemu.machine.recording.events import Failed
from devemu.profile.shape import Shape
from devemu.profile.units import show_ids
from devemu.runtime.policies.base import Placement
from devemu.runtime.system import Configuration

Cpus = tuple[int | None, ...]

_WALKS = 200
_WARM_UP_WALKS = 30
_ROUNDS_SAMPLED = 8
"""The walks last for every placement from so many carried-over states."""
_MOST_CARRIED_STATES = 64
_MOST_PLACEMENTS = 128


@dataclass(frozen=True)
class Task:
    configuration: Configuration
    shape: Shape
    conditions: Conditions
    sequence: tuple[tuple[int, ...], ...]
    """The CPUs of each round. Empty means every placement, until the carried-over state repeats."""
    budget: int
    seed: int = 0
    reduces: bool = True
    walks: int = 8000
    """Random schedules for all launches together, once the budget is spent."""
    stops_at_first: bool = False


@dataclass(frozen=True)
class Counterexample:
    kind: str
    headline: str
    why: str | None
    rounds: tuple[Story, ...]

    @property
    def length(self) -> tuple[int, int]:
        return len(self.rounds), len(self.rounds[-1].schedule)


@dataclass
class Verdict:
    shape: Shape
    counterexamples: dict[str, Counterexample] = field(default_factory=dict)
    """The shortest of each kind."""
    exhaustive: bool = True
    states: int = 0
    failing: set[Cpus] = field(default_factory=set)
    locality: dict[Cpus, float] = field(default_factory=dict)
    """For each placement, the worst of its good endings."""
    placements: int = 1
    outcomes: set[tuple[int, ...]] = field(default_factory=set)
    can_hang: bool = False


def explore_shape(task: Task) -> Verdict:
    try:
        return _explore_shape(task)
    finally:
        task.configuration.policy._release()


def _explore_shape(task: Task) -> Verdict:
    explorer = _Explorer(task)
    carried: dict[Values, tuple[Story, ...]] = {(): ()}
    if task.sequence:
        for cpus in task.sequence:
            explorer.verdict.outcomes.clear()
            carried = {
                after: past for before in carried.items() for after, past in explorer.round(*before, cpus).items()
            }
        return explorer.verdict

    placements, explorer.verdict.exhaustive = _placements(task)
    explorer.verdict.placements = len(placements)
    pending = list(carried)
    for before in pending:  # grows, in order of the number of rounds
        for placement in placements:
            if explorer.walks_left <= 0 or (task.stops_at_first and explorer.verdict.counterexamples):
                return explorer.verdict
            for after, past in explorer.round(before, carried[before], placement, carried).items():
                if len(carried) == _MOST_CARRIED_STATES:
                    explorer.verdict.exhaustive = False
                else:
                    carried[after] = past
                    pending.append(after)
    return explorer.verdict


def _placements(task: Task) -> tuple[list[Cpus], bool]:
    """And whether that is all of them. Threads for which no CPU is left wait for one to be freed."""
    pool, threads = task.configuration.profile.aicpu.cpus, task.shape.threads
    seated = min(threads, len(pool) - task.conditions.occupied)
    most = min(_MOST_PLACEMENTS, max(2, task.walks // _ROUNDS_SAMPLED))
    are_few = comb(len(pool), seated) <= most
    chosen = dict.fromkeys(combinations(pool, seated) if are_few else (pool[:seated], pool[-seated:]))
    chance = random.Random(task.seed)
    while not are_few and len(chosen) < most:
        chosen[tuple(sorted(chance.sample(pool, seated)))] = None
    return [(*cpus, *[None] * (threads - seated)) for cpus in chosen], are_few


class _Explorer:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._automaton = Automaton(Harness(task.configuration, task.shape, merges=task.reduces))
        self._models: dict[tuple[bool, bool], Model] = {}
        self.verdict = Verdict(task.shape)
        self.walks_left = task.walks

    def round(
        self, before: Values, past: tuple[Story, ...], cpus: Cpus, known: Container[Values] = ()
    ) -> dict[Values, tuple[Story, ...]]:
        """Return what the good endings carry over, unless it is `known`, each with a way to get there."""
        verdict, harness = self.verdict, self._automaton.harness
        try:
            model, ends = self._search(before, cpus)
        except PredicateError as error:
            verdict.exhaustive = False
            self._blame("kernel-error", str(error), (*past, Story(cpus, b"", ())), cpus)
            return {}
        except TooLongError:
            verdict.exhaustive = False
            story = Story(cpus, b"", ())
            self._blame(
                "timeout",
                "a thread takes step after step without end; a loop that waits may only read, or use thread.wait_until",
                (*past, story),
                cpus,
            )
            return {}
        verdict.states += ends.visited
        verdict.exhaustive &= ends.complete
        if not ends.states:
            self._blame("deadlock", "the threads keep each other busy for ever", (*past, Story(cpus, b"", ())), cpus)
        carried: dict[Values, tuple[Story, ...]] = {}
        for state, trail in ends.states.items():
            indices = [step and step.index for step in steps_at(model, state)]
            if None in indices:
                verdict.can_hang |= any(
                    not step or (step.index is None and not isinstance(step.trouble, Failed))
                    for step in steps_at(model, state)
                )
            elif self._task.sequence:
                verdict.outcomes.add(tuple(index or 0 for index in indices))
            if fault := fault_at(model, state):
                self._blame(*fault, (*past, tell(model, trail)), cpus)
                continue
            verdict.locality[cpus] = min(verdict.locality.get(cpus, 1), locality_at(model, state))
            after = tuple(
                (at, value)
                for at in sorted(harness.carried)
                if (value := model.read(state[0], at)) != harness.initial(at)
            )
            if after not in carried and after not in known:
                carried[after] = (*past, tell(model, trail))
        return carried

    def _search(self, before: Values, cpus: Cpus) -> tuple[Model, Ends]:
        task = self._task
        symmetric = task.reduces and not task.sequence
        hands_cpus_on = task.conditions.reuse or None in cpus
        plain = self._model(hands_cpus_on, False)
        sampler = Search(plain, plain.initial(before, cpus), False)
        visited = 0
        if self.verdict.states < task.budget:
            sampler.sample(_WARM_UP_WALKS, task.seed)  # learns most futures cheaply, which saves whole passes
            model = self._model(hands_cpus_on, symmetric)
            search = Search(model, model.initial(before, cpus), symmetric, task.reduces)
            ends = search.run(task.budget - self.verdict.states)
            if ends.complete:
                return model, ends
            visited = ends.visited
        walks = min(_WALKS, max(1, task.walks // (_ROUNDS_SAMPLED * self.verdict.placements)))
        self.walks_left -= walks
        return plain, Ends(sampler.sample(walks, task.seed).states, visited, complete=False)

    def _model(self, hands_cpus_on: bool, symmetric: bool) -> Model:
        if (hands_cpus_on, symmetric) not in self._models:
            self._models[hands_cpus_on, symmetric] = Model(
                self._automaton, self._task.conditions, hands_cpus_on, symmetric
            )
        return self._models[hands_cpus_on, symmetric]

    def _blame(self, kind: str, headline: str, rounds: tuple[Story, ...], cpus: Cpus) -> None:
        shape = self._task.shape
        *earlier, last = (Placement(shape, tuple(cpu for cpu in story.cpus if cpu is not None)) for story in rounds)
        numbered = {placement: number for number, placement in reversed(list(enumerate(earlier, 1)))}
        why = self._automaton.harness.policy.explain(last, numbered)
        if None in cpus:
            why = f"Only CPUs {show_ids(cpu for cpu in cpus if cpu is not None)} are free for {shape.threads} threads."
        found = Counterexample(kind, headline, why, rounds)
        self.verdict.failing.add(cpus)
        known = self.verdict.counterexamples.setdefault(kind, found)
        if found.length < known.length:
            self.verdict.counterexamples[kind] = found
