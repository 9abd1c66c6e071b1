import hashlib
from dataclasses import astuple

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import cli, cli_json, vectors

from devemu import asc
from devemu.ops import exponential_, exponential_tiling
from devemu.ops.exponential_kernel import make_words, read_tiling, store

pytestmark = pytest.mark.arithmetic

VECTORS = vectors("exponential")
BOTH = pytest.mark.devemu(["dav2201", "dav3510"])


def arguments(case):
    return {key.replace("lambda", "lambd"): value for key, value in case["inputs"].items()}


def ulps(left, right):
    bits = f"i{left.itemsize}"
    return np.abs(left.view(bits).astype(np.int64) - right.view(bits))


@pytest.mark.parametrize("case", VECTORS["tiling"], ids=lambda case: case["note"])
def test_the_tiling_is_upstreams(case):
    tiling = exponential_tiling(**arguments(case))
    assert tiling.to_bytes().hex() == case["bytes_hex"]
    assert astuple(tiling.data) == pytest.approx(tuple(case["fields"].values()), rel=1e-7)
    assert [tiling.block_dim, tiling.tiling_key, tiling.workspace] == [
        case[key] for key in ("block_dim", "tiling_key", "workspace")
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lambd": 0}, "zero"),
        ({"lambd": 1e-60}, "zero as a float32"),
        ({"count": -1}, "count must be"),
        ({"count": 0}, "no blocks"),
        ({"count": 2**40}, "no blocks"),
        ({"shape": (3, 3)}, "9 elements"),
        ({"dtype": "float64"}, "dtype"),
        ({"sm_count": 0}, "sm_count"),
        ({"seed": 2**64}, "seed"),
    ],
)
def test_the_tilings_rejections(changes, words):
    with pytest.raises(ValueError, match=words):
        exponential_tiling(**{"count": 10} | changes)


@BOTH
@pytest.mark.parametrize("case", VECTORS["philox"], ids=range(3))
def test_philox_gives_the_known_answers(device, case):
    @asc.jit
    def kernel(address, key, low, high):
        out, words = asc.GlobalTensor(), asc.LocalTensor(asc.uint32)
        out.set_global_buffer(address)
        asc.philox(words, key, low, high, 1, 1)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(out, words, asc.DataCopyExtParams(1, 16))

    halves = np.array(case["key"] + case["counter"], "<u4").view("<u8")
    out = np.zeros(4, np.uint32)
    device.launch(kernel, out, *halves)
    assert out.tolist() == case["output"]


@asc.jit
def raw_words(address, packed):
    tiling, out = read_tiling(packed), asc.GlobalTensor()
    out.set_global_buffer(address)
    pitch, column = asc.get_block_num() * 256, asc.get_block_idx() * 256
    rows = asc.ceildiv(tiling.numel - column, pitch)
    words = make_words(asc.LocalTensor(asc.uint32), tiling, 0, rows, column, 256)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    store(out[column:], words, tiling.numel - column, rows, 256, pitch)


@BOTH
@pytest.mark.parametrize("case", VECTORS["values"], ids=lambda case: case["note"])
@pytest.mark.slow(keep=5)
def test_the_samples_and_their_raw_words(device, case):
    given = arguments(case)
    tiling, raw = exponential_tiling(**given), np.zeros(given["count"], np.uint32)
    device.launch(raw_words, raw, np.frombuffer(tiling.to_bytes(), "<u8"), blocks=tiling.data.batch_num_total)
    assert hashlib.sha256(raw).hexdigest() == case["raw_sha256"]

    count, dtype = given.pop("count"), np.dtype(given.pop("dtype"))
    samples = exponential_(device.tensor(np.full(count, np.nan, dtype)), **given).numpy()
    expected = np.array(list(case["values"].values())).astype(dtype)
    assert ulps(samples[list(map(int, case["values"]))], expected).max() <= (6 if dtype == np.float32 else 1)
    assert samples.astype(np.float64).mean() == pytest.approx(case["mean"], rel=1e-6)

    uniform = raw.astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)
    clamped = uniform >= np.float32(1 - 2**-24)
    logs = np.where(clamped, np.float32(-(2**-24)), np.log(uniform.astype(np.float64)).astype(np.float32))
    formula = (-logs / np.float32(given["lambd"])).astype(dtype)
    assert ulps(samples, formula).max() <= (6 if dtype == np.float32 else 1)
    assert np.array_equal(samples[clamped], formula[clamped])


def test_the_stream_does_not_depend_on_the_cores_or_ub(device, boot):
    # 64 cores leave a short tail, where upstream's last core races with its first.
    small = boot(settings={"cores.aic": 32, "cores.aiv": 64, "memory.ub": "60 KiB"})
    first, second = (exponential_(each.tensor(np.zeros((7, 200_000), bfloat16)), offset=3) for each in (device, small))
    assert np.array_equal(first, second)


def test_another_sm_count_agrees_only_below_the_smaller_grid(device):
    ours, other = (exponential_(device.tensor(np.zeros(9000, np.float32)), sm_count=n).numpy() for n in (78, 2))
    assert np.array_equal(ours[:4096], other[:4096])
    assert (ours[4096:] != other[4096:]).all()


def test_an_empty_tensor_is_left_alone_and_bad_ones_are_refused(device):
    assert exponential_(device.tensor(np.zeros(0, np.float32))).shape == (0,)
    with pytest.raises(ValueError, match="rank 9"):
        exponential_(device.tensor(np.zeros((1,) * 9, np.float32)))
    with pytest.raises(TypeError, match="tensor"):
        exponential_(np.zeros(3, np.float32))


def test_the_workload_saves_what_it_made(device, tmp_path):
    options = ["--count", "300", "--dtype", "float16", "--lambda", "0.5", "--rng-seed", "7", "--offset", "4", "--save"]
    assert cli_json("exponential", *options, tmp_path / "x.npy")["launches"][0]["blocks"] == 2
    assert np.array_equal(
        np.load(tmp_path / "x.npy"), exponential_(device.tensor(np.zeros(300, np.float16)), 0.5, 7, 4)
    )
    assert cli("exponential", "--lambda", 0).returncode == 2


def test_saved_bfloat16_samples_load_as_numbers(device, tmp_path):
    cli_json("exponential", "--count", 300, "--dtype", "bfloat16", "--rng-seed", 7, "--save", tmp_path / "x.npy")
    made = exponential_(device.tensor(np.zeros(300, bfloat16)), 1.0, 7, 0).numpy()
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), made.astype(np.float32), strict=True)
