"""Races in generated graphs with signals. The oracle runs each in every order."""

import random

import numpy as np
import pytest
from kernel_support import findings_of

import devemu

pytestmark = pytest.mark.arithmetic


def leaf(data, signal, steps):
    for step, value in steps:
        if step == "set":
            signal.set(1)
        else:
            data[value] = 1


def generated(seed):
    """Return each leaf's steps, or None for the wait, and its predecessors. Two of the steps write one element."""
    chance = random.Random(seed)
    steps = [[("set", 0)] if at == 1 or chance.random() < 0.4 else [] for at in range(3)] + [None, []]
    for at in chance.randrange(3), 4:
        steps[at].insert(chance.randint(0, len(steps[at])), ("write", 1))
        steps[at].insert(0, ("write", 0 if at == 4 else 2))  # a neighbour, with which that write could be joined
    after = [[each for each in range(at) if chance.random() < 0.4] for at in range(3)]
    return steps, [*after, [], [3, *(each for each in range(3) if chance.random() < 0.15)]]


def can_write_last_leaf_first(steps, after):
    """Tell whether the last leaf can write element 1 before the other one has."""
    lengths = [1 if each is None else len(each) + 1 for each in steps]
    pending, seen = [(0,) * len(steps)], set()
    while pending:
        state = pending.pop()
        done = [step for own, count in zip(steps[:3], state, strict=False) for step in own[:count]]
        if ("write", 1) in steps[4][: state[4]] and ("write", 1) not in done:
            return True
        for at, count in enumerate(state):
            is_ready = all(state[each] == lengths[each] for each in after[at])
            if is_ready and count < lengths[at] and (steps[at] is not None or ("set", 0) in done):
                following = (*state[:at], count + 1, *state[at + 1 :])
                pending += {following} - seen
                seen.add(following)
    return False


def test_a_race_is_found_where_a_write_need_not_come_before_the_wait_ends(device):
    verdicts = []
    for seed in range(80):
        (steps, after), graph, leaves = generated(seed), devemu.Graph(), []
        data, signal = device.tensor(np.zeros(3)), device.signal()
        for own, before in zip(steps, after, strict=True):
            earlier = [leaves[each] for each in before]
            leaves.append(graph.add_wait(signal) if own is None else graph.add(leaf, data, signal, own, after=earlier))
        verdicts.append(can_write_last_leaf_first(steps, after))
        found = {each.kind for each in findings_of(lambda graph=graph: device.run(graph))}
        assert found == ({"core-race"} if verdicts[-1] else set()), (seed, steps, after)
    assert 15 < sum(verdicts) < 65
