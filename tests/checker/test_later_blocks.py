"""A block starts with the calls that earlier ones have decoded. Nothing else of those may show in it."""

import numpy as np
import pytest
from cce_support import KERNEL, needs_clang
from cce_support import load as compiled
from kernel_support import findings_of, gm, ub

from devemu import asc
from devemu.profile.loading import load_profile

pytestmark = pytest.mark.devemu(profile="dav2201")
LAUNCHES, TILE = 4, 64
ALL, F = asc.PipeID.PIPE_ALL, asc.float32


@asc.jit
def doubling(x, y, skipped: int):
    """Its last block can skip its load (1) or its barrier (2)."""
    source, alias, result = (asc.LocalTensor(F, asc.TPosition.VECCALC, at, TILE) for at in (8192, 8192, 16384))
    skips = skipped if asc.get_block_idx() == asc.get_block_num() - 1 else 0
    if skips != 1:
        asc.data_copy(source, gm(x)[asc.get_block_idx() * TILE :], TILE)
    if skips != 2:
        asc.pipe_barrier(ALL)
    asc.muls(result, alias, 2.0, TILE)
    asc.pipe_barrier(ALL)
    asc.data_copy(gm(y)[asc.get_block_idx() * TILE :], result, TILE)


def launched(device, skipped, blocks=4, start=0):
    x, y = np.arange(start, start + blocks * TILE, dtype=np.float32), device.tensor(np.zeros(blocks * TILE, np.float32))
    found = findings_of(lambda: device.launch(doubling, x, y, skipped, blocks=blocks))
    return x, y.numpy(), [(each.kind, each.message) for each in found]


def test_each_block_of_each_launch_works_on_its_own_data(device):
    for start in range(LAUNCHES):
        x, y, found = launched(device, 0, blocks=60, start=start)
        assert not found
        np.testing.assert_array_equal(y, 2 * x)


@pytest.mark.parametrize(("skipped", "kind"), [(1, "uninitialized"), (2, "pipe-race")])
def test_a_fault_after_sound_launches_is_told_as_on_a_new_device(boot, skipped, kind):
    new, used = boot("dav2201"), boot("dav2201")
    for _ in range(LAUNCHES):
        launched(used, 0)
    found = launched(used, skipped)[2]
    assert found == launched(new, skipped)[2]
    assert found[0][0] == kind
    assert "`alias`" in found[0][1]


def test_what_a_block_has_left_on_the_chip_is_gone_in_the_next(boot):
    new, used = boot("dav2201", check="off"), boot("dav2201", check="off")
    for _ in range(LAUNCHES):
        launched(used, 0)
    x, y, _ = launched(used, 1)
    assert y.tobytes() == launched(new, 1)[1].tobytes()
    assert not np.isin(y[-TILE:], 2 * x).any()


def test_every_launch_is_warned_of_a_calls_arguments(device):
    @asc.jit
    def kernel(x):
        for _ in range(4):
            asc.data_copy(ub(F), gm(x), TILE + 1)
            asc.pipe_barrier(ALL)

    for _ in range(LAUNCHES):
        assert [each.kind for each in device.launch(kernel, np.zeros(2 * TILE, np.float32)).findings] == ["lost-tail"]


def test_a_smaller_tensor_in_a_later_launch_is_found(device):
    for _ in range(LAUNCHES):
        launched(device, 0)
    x, y = np.zeros(4 * TILE, np.float32), np.zeros(4 * TILE - 8, np.float32)
    assert findings_of(lambda: device.launch(doubling, x, y, 0, blocks=4))[0].kind == "out-of-bounds"


def test_the_compilers_ordering_counts_only_in_the_launches_that_have_it(device):
    @asc.jit
    def kernel():
        for _ in range(4):
            asc.duplicate(ub(F), 1.0, TILE)

    for _ in range(LAUNCHES):
        assert not device.launch(kernel).findings
    assert findings_of(lambda: device.launch(kernel, auto_sync=False))[0].kind == "pipe-race"


def test_a_device_with_less_memory_holds_the_same_calls_to_that(boot):
    large, small = boot("dav2201"), boot(load_profile("dav2201", {"memory.ub": 16384}))
    for _ in range(LAUNCHES):
        launched(large, 0)
    assert launched(small, 0)[2][0][0] == "out-of-bounds"


@needs_clang
def test_two_files_with_the_same_code_each_have_their_own_lines(device, tmp_path):
    text = f"""{KERNEL} fill(int waits) {{
        for (int turn = 0; turn < 4; turn++) {{
            vector_dup((__ubuf__ float *)0, 1.0f, 1, 1, 1, 8, 8);
            if (waits) pipe_barrier(PIPE_V);
        }}
    }}"""
    first, second = (compiled(tmp_path, text, name=name).fill for name in ("first.cpp", "second.cpp"))
    for _ in range(LAUNCHES):
        assert not device.launch(first, 1).findings
        assert not device.launch(second, 1).findings
    for kernel, name in (first, "first.cpp:3"), (second, "second.cpp:3"):
        assert name in findings_of(lambda kernel=kernel: device.launch(kernel, 0))[0].message
