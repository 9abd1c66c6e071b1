"""Gathers and scatters in a leaf. The oracle is numpy's own indexing of an array that numbers its elements."""

import random
from collections import namedtuple

import numpy as np
import pytest
from kernel_support import findings_of

import devemu

pytestmark = pytest.mark.devemu(profile="dav2201", engine="sim")
SHAPE = 3, 4, 5
NUMBERS = np.arange(60).reshape(SHAPE)
VIEWS = [
    lambda data: data,
    lambda data: data.T,
    lambda data: data[::-1, 1:, ::2],
    lambda data: data[1],
    lambda data: data.reshape(-1)[50:5:-3],
    lambda data: data[1, 2, 3, ...],
]


def a_key(rng, shape):
    parts, axis, count = [], 0, rng.randrange(4)
    while axis < len(shape):
        length, width = shape[axis], rng.randint(1, len(shape) - axis)
        indices = [rng.randrange(-length, length) for _ in range(count)]
        mask = np.random.default_rng(rng.getrandbits(32)).random(shape[axis : axis + width]) < 0.3
        part, axes = rng.choice(
            [
                *((each, 1) for each in (indices, np.array(indices, np.int8)[:, None], np.array(length - 1), -1)),
                (slice(rng.randrange(length), None, rng.choice([1, 2, -1])), 1),
                (rng.choice([mask, mask.tolist()]), width),
                (..., width - 1),
                (rng.choice([None, True, np.True_, False]), 0),
            ]
        )
        parts.append(part)
        axis += axes + (rng.random() < 0.1) * len(shape)
    return tuple(parts) if len(parts) != 1 else parts[0]


def an_access(rng):
    """Return a function that accesses an array, whether it writes, and the numbers of what it picks."""
    view = rng.choice(VIEWS)
    numbers = view(NUMBERS)
    key, mode = a_key(rng, numbers.shape), rng.choice(["raise", "wrap", "clip"])
    indices, axis = [rng.randint(-4, 6) for _ in range(rng.randrange(4))], rng.choice([None, 0, 1, -1])
    place = rng.choice([(), (rng.randint(-9, 9),), (1, -2), ((2, 1, -1),)])
    access, writes, oracle = rng.choice(
        [
            *[(lambda data: data[key] + 0, False, lambda: numbers[key])] * 2,
            (lambda data: data.__setitem__(key, 7), True, lambda: numbers[key]),
            (lambda data: np.add.at(data, key, 1), True, lambda: numbers[key]),
            (
                lambda data: np.take(data, indices, axis, mode=mode),
                False,
                lambda: numbers.take(indices, axis, mode=mode),
            ),
            (lambda data: np.put(data, indices, 7, mode), True, lambda: numbers.take(indices, mode=mode)),
            (lambda data: data.item(*place), False, lambda: numbers.item(*place)),
        ]
    )
    access(numbers.copy())
    return lambda data: access(view(data)), writes, set(np.ravel(oracle()).tolist())


def touch(data, numbers, writes):
    for number in numbers:
        place = np.unravel_index(number, data.shape)
        if writes:
            data[place] = -1
        else:
            data[place]


def races(device, array, access, numbers, writes=True):
    data, graph = device.tensor(array), devemu.Graph()
    graph.add(access, data)
    graph.add(touch, data, list(numbers), writes)
    kinds = {each.kind for each in findings_of(lambda: device.run(graph))}
    assert kinds <= {"core-race"}
    return bool(kinds)


@pytest.mark.parametrize("seed", range(4))
def test_an_access_races_on_what_it_picks_and_on_nothing_else(device, seed):
    rng, tried = random.Random(seed), 0
    while tried < 30:
        try:
            access, writes, numbers = an_access(rng)
        except (IndexError, ValueError):
            continue
        tried += 1
        assert not races(device, NUMBERS, access, set(range(NUMBERS.size)) - numbers)
        if numbers:
            one = [rng.choice(sorted(numbers))]
            assert races(device, NUMBERS, access, one)
            assert races(device, NUMBERS, access, one, writes=False) == writes
        plain, data, graph = NUMBERS.copy(), device.tensor(NUMBERS), devemu.Graph()
        access(plain)
        graph.add(access, data)
        device.run(graph)
        assert (data.numpy() == plain).all()


@pytest.mark.parametrize(
    "access",
    [
        lambda data: data[data[:2]],
        lambda data: data[data[1]],
        lambda data: data[data[1, ...]],
        lambda data: data.take(data[:2]),
        lambda data: data[:2].put([8], 1, 0),
        lambda data: np.take(np.arange(4), [0], 0, data[1:2]),
        lambda data: data.reshape(2, 2)[namedtuple("Place", "row column")([0], 1)],
        lambda data: data.put([3], data[1:2]),
        lambda data: data.__setitem__((data[:2],), 3),
        lambda data: np.take_along_axis(data, np.array([1]), 0),
        lambda data: np.put_along_axis(data, np.array([1]), 5, 0),
    ],
)
def test_indices_and_values_from_a_tensor_are_read(device, access):
    assert races(device, np.full(4, 3), access, [1])
    assert not races(device, np.full(4, 3), access, [2])


def test_a_mask_that_clears_itself_writes_where_it_was_set(device):
    def clear(mask):
        mask[mask] = False

    mask = np.array([False, True, False])
    assert races(device, mask, clear, [1], writes=False)
    assert not races(device, mask, clear, [0, 2], writes=False)


@pytest.mark.parametrize(
    "key", [np.s_[:, 0], np.s_[:, [0]], np.s_[np.arange(3000), 0], np.s_[np.indices((3000, 2))[1] == 0]]
)
def test_a_long_column_is_seen_in_its_first_rows(device, key):
    def access(data):
        data[key] = 1

    assert races(device, np.zeros((3000, 2)), access, [2 * 63])
    assert not races(device, np.zeros((3000, 2)), access, [1, 2 * 63 + 1, 2 * 64 + 1, 5999])


def test_fields_are_written_by_name(device):
    def first(records):
        records[["a", "c"]] = 1, 2

    for name, kinds in ("b", []), ("c", ["core-race"]):
        records, graph = device.tensor(np.zeros(4, [(each, np.int32) for each in "abc"])), devemu.Graph()
        graph.add(first, records)
        graph.add(lambda records, name: records[name].sum(), records, name)
        assert [each.kind for each in findings_of(lambda graph=graph: device.run(graph))] == kinds


def test_many_gathers_leave_room_for_the_rest(device):
    def gather(table):
        for _ in range(100):
            table[np.arange(0, 256, 2)]

    table, data, graph = device.tensor(np.zeros(256)), device.tensor(np.zeros(1)), devemu.Graph()
    filled = graph.add(touch, table, [0], True)
    gathers = [graph.add(gather, table, after=filled) for _ in range(100)]
    graph.add(touch, data, [0], True, after=gathers), graph.add(touch, data, [0], True)
    assert [each.kind for each in findings_of(lambda: device.run(graph))] == ["core-race"]
