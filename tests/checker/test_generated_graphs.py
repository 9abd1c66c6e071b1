"""Races between plain leaves in generated graphs, against sets of elements and the graph's ancestors."""

import random
from itertools import combinations

import numpy as np
import pytest
from kernel_support import findings_of

import devemu

pytestmark = pytest.mark.arithmetic
SHAPE = (12, 48)


def touch(data, part, writes):
    if writes:
        data[part] = 1
    else:
        data[part].sum()


def some_part(chance):
    starts = [chance.randrange(length) for length in SHAPE]
    return tuple(
        slice(at, at + chance.randint(1, length), chance.choice((1, 1, 2)))
        for at, length in zip(starts, SHAPE, strict=True)
    )


def test_a_race_is_found_exactly_where_two_leaves_meet_without_a_path(device):
    data, numbers = device.tensor(np.zeros(SHAPE, np.int32)), np.arange(np.prod(SHAPE)).reshape(SHAPE)
    verdicts = []
    for seed in range(60):
        chance, graph, leaves, ancestors, accesses = random.Random(seed), devemu.Graph(), [], [], []
        for _ in range(6):
            part, writes = some_part(chance), chance.random() < 0.5
            before = [at for at in range(len(leaves)) if chance.random() < 0.5]
            leaves.append(graph.add(touch, data, part, writes, after=[leaves[at] for at in before]))
            ancestors.append(set(before).union(*(ancestors[at] for at in before)))
            accesses.append((set(numbers[part].flat), writes))
        races = any(
            first not in ancestors[second] and one & other and (wrote or writes)
            for (first, (one, wrote)), (second, (other, writes)) in combinations(enumerate(accesses), 2)
        )
        try:
            found = device.run(graph).findings
        except devemu.DeviceError as error:
            found = error.findings
        assert {each.kind for each in found} == ({"core-race"} if races else set()), seed
        verdicts.append(races)
    assert 10 < sum(verdicts) < 50


def test_the_race_that_is_named_is_the_first_in_the_order_of_adding(device):
    """Two buffers go round, and each load follows only the last load of its buffer."""
    buffers, graph, loads = [device.tensor(np.zeros(SHAPE)) for _ in range(2)], devemu.Graph(), []
    for turn in range(6):
        loads.append(graph.add(touch, buffers[turn % 2], ..., True, after=loads[-2:-1]))
        graph.add(touch, buffers[turn % 2], ..., False, after=loads[-1])
    for _ in range(5):
        (found,) = findings_of(lambda: device.run(graph))
        assert "(write after read)" in found.message
        assert "most likely from leaf 1 to leaf 4." in found.message
