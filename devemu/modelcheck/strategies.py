"""Ways to choose which actor runs next."""

import random
from abc import ABC, abstractmethod


class Strategy(ABC):
    can_preempt = True
    """Whether `preempts` is ever true. If not, steps need not ask."""

    @abstractmethod
    def pick(self, runnable: list[int]) -> int:
        """Return the actor that runs now."""

    @abstractmethod
    def preempts(self, actor: int) -> bool:
        """Say whether to pick again, before an atomic step of the running actor."""


class InTurn(Strategy):
    """Each runs until it blocks, in the order in which they were woken."""

    can_preempt = False

    def pick(self, runnable: list[int]) -> int:
        return runnable[0]

    def preempts(self, actor: int) -> bool:
        return False


class RandomWalk(Strategy):
    """At one step in four, the running actor is drawn anew."""

    def __init__(self, seed: int) -> None:
        self._chance = random.Random(seed)

    def pick(self, runnable: list[int]) -> int:
        return self._chance.choice(runnable)

    def preempts(self, actor: int) -> bool:
        return self._chance.random() < 0.25


class Pct(Strategy):
    """Probabilistic concurrency testing (Burckhardt and others, ASPLOS 2010).

    The runnable actor of highest priority runs. At a few random steps, the running one drops to the lowest.
    """

    def __init__(self, seed: int, steps: int, changes: int = 4) -> None:
        self._chance = random.Random(seed)
        self._priorities: dict[int, float] = {}
        self._drops = {self._chance.randrange(steps) for _ in range(changes)}
        self._step = 0

    def pick(self, runnable: list[int]) -> int:
        for actor in runnable:
            if actor not in self._priorities:
                self._priorities[actor] = self._chance.random()
        return max(runnable, key=self._priorities.__getitem__)

    def preempts(self, actor: int) -> bool:
        self._step += 1
        if self._step in self._drops:
            self._priorities[actor] = -self._step
        return True
