"""Races in graphs with signals. The oracle runs each generated graph in every order."""

import random

import numpy as np
import pytest
from kernel_support import findings_of

import devemu

pytestmark = pytest.mark.arithmetic
WRITE = "write", 1, 0


def leaf(data, signals, steps):
    for step, which, value in steps:
        if step == "set":
            signals[which].set(value)
        else:
            data[which] = 1


def generated(chance):
    """Return each leaf's steps, its predecessors, and the signals' first values. Two leaves write one element."""
    steps, after = [], []
    for at in range(chance.randint(4, 8)):
        follows_a_wait = at > 0 and any(step == "wait" for step, *_ in steps[-1])
        after.append([each for each in range(at) if chance.random() < 0.2] + [at - 1] * follows_a_wait)
        if at and not follows_a_wait and chance.random() < 0.6:
            steps.append([("wait", chance.randrange(2), chance.choice([1, 1, 2]))])
        else:
            sets = range(chance.randrange(3))
            steps.append([("set", chance.randrange(2), chance.choice([0, 1, 1, 2, 2])) for _ in sets])
    plain = [own for own in steps if not any(step == "wait" for step, *_ in own)]
    for own, neighbour in zip(chance.sample(plain, 2), (0, 2), strict=True):
        own.insert(chance.randint(0, len(own)), WRITE)
        own.insert(0, ("write", neighbour, 0))  # the other write could be joined with it
    return steps, [sorted(set(each)) for each in after], (chance.choice([0, 0, 0, 1]), 0)


def has_a_race(steps, after, values):
    """Tell whether both writes can be next at once. Return None if the graph can get stuck."""
    ends = tuple(len(each) + 1 for each in steps)
    pending, seen, found = [((0,) * len(steps), values)], set(), False
    while pending:
        counts, values = pending.pop()
        able = {}
        for at, count in enumerate(counts):
            if count < ends[at] and all(counts[each] == ends[each] for each in after[at]):
                step, which, value = next_step = [*steps[at], ("end", 0, 0)][count]
                if step != "wait" or values[which] >= value:
                    able[at] = next_step
        if not able and counts != ends:
            return None
        found |= list(able.values()).count(WRITE) == 2
        for at, (step, which, value) in able.items():
            changed = (*values[:which], value, *values[which + 1 :]) if step == "set" else values
            following = (*counts[:at], counts[at] + 1, *counts[at + 1 :]), changed
            pending += {following} - seen
            seen.add(following)
    return found


def findings_in(device, steps, after, values=(0, 0)):
    data, signals, graph, leaves = device.tensor(np.zeros(3)), [device.signal() for _ in values], devemu.Graph(), []
    for signal, value in zip(signals, values, strict=True):
        signal.set(value)
    for own, before in zip(steps, after, strict=True):
        earlier = [leaves[each] for each in before]
        if own and own[0][0] == "wait":
            leaves.append(graph.add_wait(signals[own[0][1]], own[0][2], after=earlier))
        else:
            leaves.append(graph.add(leaf, data, signals, own, after=earlier))
    return findings_of(lambda: device.run(graph, block_dim=4))


def test_a_race_is_found_where_both_writes_can_be_next(device):
    chance, verdicts = random.Random(0), []
    while len(verdicts) < 120:
        steps, after, values = case = generated(chance)
        if any(own and own[0][0] == "wait" for own in steps) and (verdict := has_a_race(*case)) is not None:
            verdicts.append(verdict)
            found = {each.kind for each in findings_in(device, steps, after, values)}
            assert found == ({"core-race"} if verdict else set()), case
    assert 20 < sum(verdicts) < 100


def up(which, value=1):
    return "set", which, value


def wait(which, value=1):
    return [("wait", which, value)]


@pytest.mark.parametrize(
    ("steps", "after", "values", "is_racy"),
    [
        ([wait(0), [WRITE], [WRITE], [up(0, 2)]], [[], [0], [0], [1, 2]], (1, 0), True),
        ([[WRITE, up(0)], wait(0), [WRITE]], [[], [], [1]], (1, 0), True),
        ([[up(0, 0)], [WRITE, up(0)], wait(0), [WRITE]], [[], [0], [0], [2]], (1, 0), False),
        ([[up(0), up(0, 0), WRITE, up(0)], wait(0), [WRITE]], [[], [], [1]], (0, 0), True),
        ([[WRITE, up(0), up(1)], wait(0), [up(1)], wait(1), [WRITE]], [[], [], [1], [], [3]], (0, 0), False),
        (
            [[WRITE, up(0)], wait(0), [up(1)], wait(0), [up(1)], wait(1), [WRITE]],
            [[], [], [1], [], [3], [], [5]],
            (0, 0),
            False,
        ),
        (
            [[up(0)], wait(0), [up(0, 0), up(1)], wait(1), [WRITE, up(0)], wait(0), [WRITE]],
            [[], [], [1], [], [3], [2], [5]],
            (0, 0),
            False,
        ),
        (
            [[up(0), up(0, 0)], [up(0), up(0, 0)], [WRITE, up(0)], wait(0), [WRITE]],
            [[], [], [0, 1], [0, 1], [3]],
            (0, 0),
            False,
        ),
    ],
    ids=[
        "go and done",
        "left set",
        "lowered first",
        "a pulse",
        "a relay",
        "two relays",
        "full and empty",
        "two pulses",
    ],
)
def test_a_known_pattern(device, steps, after, values, is_racy):
    assert has_a_race(steps, after, values) == is_racy
    assert [each.kind for each in findings_in(device, steps, after, values)] == ["core-race"] * is_racy


def test_a_signal_that_the_last_round_has_left_set_is_named(device):
    data, signal, graph = device.tensor(np.zeros(3)), device.signal(), devemu.Graph()
    graph.add(leaf, data, [signal], [WRITE, up(0)])
    graph.add(leaf, data, [], [WRITE], after=graph.add_wait(signal, name="ready"))
    assert device.run(graph).findings == []
    with pytest.raises(devemu.DeviceError, match=r"lower the signal of leaf 1 \(ready\) before the round"):
        device.run(graph)
    signal.set(0)
    assert device.run(graph).findings == []


def test_a_set_by_the_host_during_the_round_hides_no_race(device):
    data, signal, graph = device.tensor(np.zeros(3)), device.signal(), devemu.Graph()
    go = graph.add_wait(signal)
    graph.add(leaf, data, [signal], [up(0, 2)], after=[graph.add(leaf, data, [], [WRITE], after=go) for _ in "ab"])
    submission = device.submit(graph)
    signal.set()
    assert [each.kind for each in findings_of(submission.wait)] == ["core-race"]


def test_a_plain_race_is_found_though_the_signals_are_too_many_to_settle(device):
    steps, after = [[]], [[]]
    for _ in range(800):
        at = len(steps)
        steps += [[up(0, 0)], [up(0)], [up(0)], wait(0), [("write", 0, 0)]]
        after += [[at - 1], [at], [at], [at], [at + 1, at + 2, at + 3]]
    found = findings_in(device, [*steps, [WRITE], [WRITE]], [*after, [len(steps) - 1], [len(steps) - 1]])
    assert [each.kind for each in found] == ["core-race"]
