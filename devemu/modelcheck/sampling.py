"""Random walks through a model that is too large to search."""

import random

from devemu.modelcheck.endings import Ending, SearchResult
from devemu.modelcheck.model import Model, Packed, after
from devemu.modelcheck.program import P
from devemu.modelcheck.strategies import Pct

_LONGEST_WALK = 5000
_EARLY_EXPIRY_CHANCE = 0.2
"""How often a wait may run out while others can move. At every chance, that would hide what needs them to arrive."""


def sample(model: Model[P], start: Packed, walks: int, seed: int) -> SearchResult[P]:
    """Return the endings of so many PCT schedules."""
    trails: dict[Packed, list[Packed]] = {}
    chance = random.Random(seed)
    for walk in range(walks):
        strategy, trail = Pct(seed * walks + walk, steps=20 * len(start)), [start]
        while len(trail) < _LONGEST_WALK:
            state = trail[-1]
            memory, numbers = state[0], state[1:]
            movers = [thread for thread, number in enumerate(numbers) if not model.is_blocked(memory, number)]
            if chance.random() > _EARLY_EXPIRY_CHANCE:
                movers = [thread for thread in movers if not model.only_expires(memory, numbers[thread])] or movers
            if movers:
                thread = strategy.pick(movers)
                strategy.preempts(thread)
                moves = model.moves_of(memory, numbers[thread])
                trail.append(after(state, thread, moves[(walk + len(trail)) % len(moves)]))
            elif expiries := dict(model.expiries(state)):
                # Among waits that run out together, each takes the priority of the thread before its own.
                trail.append(expiries[strategy.pick([thread - 1 for thread in expiries]) + 1])
            else:
                trails.setdefault(state, trail)
                break
    return SearchResult([Ending(model, trail) for trail in trails.values()], visited=0, is_complete=False)
