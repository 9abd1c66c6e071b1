"""Each of NumPy's functions, in a leaf that races with a write. The oracle changes the data and compares results."""

import copy
import pickle
import warnings
from operator import methodcaller

import numpy as np
import numpy.fft  # it has its functions listed only once it is loaded
import pytest
from kernel_support import findings_of
from numpy.testing.overrides import get_overridable_numpy_array_functions

import devemu

pytestmark = pytest.mark.devemu(profile="dav2201", engine="sim")
DATA = np.random.default_rng(0).uniform(1, 2, (4, 4))
WRITTEN = 3, 1
NOT_SEEN = {"array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "require", "empty_like"}
"""NumPy does not tell an array of the first ones, and the last has no result to go by."""
PICKING = {"array2string", "array_repr", "array_str", "extract", "fill_diagonal", "full_like", "select", "trim_zeros"}


def write(data):
    data[WRITTEN] = 3


def call(data, function, count):
    with warnings.catch_warnings(action="ignore"):
        return function(*[data] * count)


def plainly(function, count, data):
    """Return the result's bytes, or None for a view."""
    result = call(data := data.copy(), function, count)
    parts = result if isinstance(result, list | tuple) else [result]
    return None if any(np.may_share_memory(part, data) for part in parts) else pickle.dumps(result)


def races(device, function, count=1):
    data, graph = device.tensor(DATA), devemu.Graph()
    graph.add(write, data)
    graph.add(call, data, function, count)
    return {each.kind for each in findings_of(lambda: device.run(graph))}


def test_a_function_races_if_it_uses_the_element_and_not_if_it_uses_none(device):
    changed, verdicts = DATA.copy(), {}
    changed[WRITTEN] = -7
    for function in get_overridable_numpy_array_functions():
        if function.__name__ in NOT_SEEN | PICKING or function.__module__ not in ("numpy", "numpy.fft", "numpy.linalg"):
            continue
        for count in 1, 2:
            try:
                usual, other, opposite = (plainly(function, count, each) for each in (DATA, changed, -DATA))
            except Exception:
                continue
            name = f"{function.__module__}.{function.__name__}"
            if usual != other:
                verdicts[name] = races(device, function, count), {"core-race"}
            elif usual is None or (usual == opposite and function.__name__ in ("shape", "size", "ndim", "zeros_like")):
                verdicts[name] = races(device, function, count), set()
            break
    assert {name: found for name, (found, expected) in verdicts.items() if found != expected} == {}
    assert {"numpy.linalg.norm", "numpy.fft.fft", "numpy.transpose", "numpy.shape"} <= verdicts.keys()


def test_a_function_that_takes_nothing_does_not_race(device):
    assert not races(device, lambda data: np.diagonal(data, 4))
    assert races(device, lambda data: np.setdiff1d(data, [*DATA.flat, 3])) == {"core-race"}


def test_a_method_races_only_where_it_copies(device):
    assert not races(device, methodcaller("ravel"))
    assert not races(device, lambda data: data.astype(float, copy=False)[0].sum())
    assert not races(device, methodcaller("reshape", 2, 8))
    for copying in methodcaller("ravel", "F"), methodcaller("reshape", 16, order="F"), methodcaller("repeat", 2):
        assert races(device, copying) == {"core-race"}


@pytest.mark.parametrize(
    "function",
    [
        lambda data: np.broadcast_to(data, (2, 4, 4)).sum(),
        lambda data: np.broadcast_arrays(data, 1)[0].sum(),
        lambda data: np.lib.stride_tricks.sliding_window_view(data[3], 2).sum(),
        lambda data: np.diag(data[3]),
        lambda data: np.add.at(np.zeros(4), [0] * 4, data[3]),
        lambda data: data.__setitem__(slice(2), (data[2], data[3])),
        lambda data: data * np.ma.array(DATA),
        methodcaller("byteswap"),
        methodcaller("astype", np.float32, copy=False),
        copy.copy,
        copy.deepcopy,
    ],
)
def test_a_read_by_a_detour_is_seen(device, function):
    assert races(device, function) == {"core-race"}


@pytest.mark.parametrize(
    "function",
    [
        lambda data: np.dot(DATA, DATA, data),
        lambda data: np.outer(DATA[0], DATA[0], data),
        lambda data: np.concatenate([DATA[:2], DATA[2:]], 0, data),
        lambda data: np.einsum("ij->ji", DATA, out=data),
        lambda data: np.take(DATA, [3, 2, 1, 0], 0, out=data),
        lambda data: np.copyto(data, DATA),
        lambda data: np.copyto(src=DATA, dst=data),
        lambda data: data[:1].dot(DATA, out=data[3:]),
        lambda data: data[:1].dot(DATA, data[3:]),
        lambda data: data[0].round(1, data[3]),
        lambda data: data[:2].argmax(0, data.view(np.int64)[3]),
        lambda data: data.byteswap(inplace=True),
        lambda data: setattr(data, "real", 1),
        lambda data: setattr(data.view(complex), "imag", 1),
    ],
)
def test_a_result_that_goes_into_a_tensor_races_with_its_reader(device, function):
    data, graph = device.tensor(DATA), devemu.Graph()
    graph.add(lambda data: data[WRITTEN] + 1, data)
    graph.add(call, data, function, 1)
    assert [each.kind for each in findings_of(lambda: device.run(graph))] == ["core-race"]


def test_a_copy_under_a_mask_does_not_race_outside_it(device):
    assert not races(device, lambda data: np.copyto(data, 1, "same_kind", np.arange(4) > 1))


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "function",
    [
        lambda data: data * np.eye(4)[::-1].view(np.matrix),
        lambda data: (data / np.ma.array(np.eye(4))).filled(9),
        lambda data: data[:1].dot(DATA, out=(row := data[3:])) is row,
        lambda data: (data > 1.5) + data**2 - data.real,
    ],
)
def test_a_leaf_computes_what_plain_numpy_does(device, function):
    data, graph = device.tensor(DATA), devemu.Graph()
    graph.add(lambda data: data.__setitem__(..., function(data)), data)
    device.run(graph)
    assert (data.numpy() == function(DATA.copy())).all()
