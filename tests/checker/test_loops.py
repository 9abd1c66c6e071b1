"""A loop's calls are decoded once. Whatever first differs in a late turn must count all the same."""

import tracemalloc

import numpy as np
import pytest
from kernel_support import finding, findings_of, gm, line_of, ub

from devemu import asc

pytestmark = pytest.mark.devemu(profile="dav2201")
TURNS, LATE, TILE = 8, 5, 64
ALL, EVENTS = asc.PipeID.PIPE_ALL, asc.HardEvent


def flag(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def run(device, body, data):
    """Call `body` on each tile of the data, between barriers. It is the only user of UB from 4 KiB."""

    def kernel(address):
        tile = ub(address.dtype)
        for turn in range(TURNS):
            asc.data_copy(tile, gm(address)[turn * TILE :], TILE)
            asc.pipe_barrier(ALL)
            body(tile, int(turn))
            asc.pipe_barrier(ALL)
            asc.data_copy(gm(address)[turn * TILE :], tile, TILE)
            asc.pipe_barrier(ALL)

    data = data.copy()
    return data.reshape(TURNS, TILE), findings_of(lambda: device.launch(asc.jit(kernel), data))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
def test_each_turn_has_its_own_scalar_and_its_own_place_in_gm(device, dtype):
    data = np.arange(TURNS * TILE).astype(dtype)
    found, findings = run(device, lambda tile, turn: asc.muls(tile, tile, turn - 3, TILE), data)
    assert not findings
    np.testing.assert_array_equal(found, data.reshape(TURNS, TILE) * (np.arange(TURNS)[:, None] - 3).astype(dtype))


def test_each_turn_has_its_own_shift_and_count(device):
    found, _ = run(
        device, lambda tile, turn: asc.shift_left(tile, tile, turn // 2, 8 + turn % 2), np.ones(512, np.int32)
    )
    assert found[:, 0].tolist() == [1, 1, 2, 2, 4, 4, 8, 8]
    assert found[:, 8].tolist() == [1, 1, 1, 2, 1, 4, 1, 8]


def test_a_mask_that_is_set_apart_counts_in_each_turn(device):
    def body(tile, turn):
        asc.set_vector_mask(3 if turn == LATE else 2, asc.int32, asc.MaskMode.NORMAL)
        asc.adds(tile, tile, 1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)
        asc.reset_mask()

    found, _ = run(device, body, np.zeros(512, np.int32))
    assert found.sum(axis=1).tolist() == [2, 2, 2, 2, 2, 3, 2, 2]


def test_a_struct_that_is_changed_in_place_counts(device):
    strides = asc.UnaryRepeatParams()

    def body(tile, turn):
        strides.dst_blk_stride = strides.src_blk_stride = 2 if turn == LATE else 1
        asc.adds(tile, tile, 1, 16, 1, strides)

    found, _ = run(device, body, np.zeros(512, np.int32))
    assert found[:, 16].tolist() == [turn == LATE for turn in range(TURNS)]


def test_a_scale_that_is_set_in_a_late_turn_counts(device):
    def body(tile, turn):
        asc.set_deq_scale(4.0 if turn == LATE else 1.0)
        halves, floats = ub(asc.float16, 4096), ub(asc.float32, 8192)
        asc.cast(halves, tile, asc.RoundMode.CAST_NONE, TILE)
        asc.cast(floats, halves, asc.RoundMode.CAST_NONE, TILE)
        asc.cast(tile, floats, asc.RoundMode.CAST_RINT, TILE)

    found, _ = run(device, body, np.ones(512, np.int32))
    assert found[:, 0].tolist() == [1, 1, 1, 1, 1, 4, 1, 1]


def test_an_atomic_mode_that_is_set_in_a_late_turn_counts(device):
    def body(tile, turn):
        asc.set_atomic_add(asc.int32) if turn == LATE else asc.set_atomic_none()

    found, findings = run(device, body, np.ones(512, np.int32))
    assert not findings
    assert found[:, 0].tolist() == [1, 1, 1, 1, 1, 2, 1, 1]


def test_data_that_is_never_written_in_a_late_turn_is_followed(device):
    def body(tile, turn):
        between = ub(asc.int32, 4096)
        asc.adds(between, ub(asc.int32, 8192) if turn == LATE else tile, 0, TILE)
        asc.adds(tile, between, 1, TILE)

    _, (found,) = run(device, body, np.ones(512, np.int32))
    assert found.kind == "uninitialized"
    assert f"{LATE * TILE * 4}..{(LATE + 1) * TILE * 4}" in found.message


def test_a_copy_that_leaves_its_tensor_in_the_last_turn_is_found(device):
    def kernel(address):
        for turn in range(TURNS + 1):
            asc.data_copy(ub(), gm(address)[turn * TILE :], TILE)
            asc.pipe_barrier(ALL)

    found = finding(device, kernel, np.zeros(512, np.int32))
    assert (found.kind, "bytes 2048..2304" in found.message) == ("out-of-bounds", True)


@pytest.mark.parametrize("dropped", [EVENTS.MTE2_V, EVENTS.V_MTE3, EVENTS.MTE3_MTE2], ids=lambda event: event.name)
def test_a_flag_that_is_dropped_in_a_late_turn_is_found(device, dropped):
    def order(event, turn):
        if (event, turn) != (dropped, LATE):
            flag(event)

    def kernel(address):
        tile = ub()
        for turn in range(TURNS):
            asc.data_copy(tile, gm(address)[turn * TILE :], TILE)
            order(EVENTS.MTE2_V, turn)
            asc.adds(tile, tile, 1, TILE)
            order(EVENTS.V_MTE3, turn)
            asc.data_copy(gm(address)[turn * TILE :], tile, TILE)
            order(EVENTS.MTE3_MTE2, turn)

    found = finding(device, kernel, np.zeros(512, np.int32))
    assert found.kind == "pipe-race"
    assert f"set and wait {dropped.name} " in found.message
    assert "`tile`" in found.message


@pytest.mark.parametrize("turns", [4, 100])
@pytest.mark.parametrize("column", [0, 8], ids=["on it", "beside it"])
def test_a_read_of_a_tile_that_was_stored_many_turns_ago_and_never_waited_for(device, turns, column):
    def kernel(address):
        two_rows = asc.DataCopyParams(2, 1, 0, 1), asc.DataCopyParams(2, 1, 1, 0)
        asc.duplicate(ub(), 1, 16)
        flag(EVENTS.V_MTE3)
        for turn in range(turns):
            asc.data_copy(gm(address)[turn * 32 :], ub(), two_rows[0])
        asc.data_copy(ub(asc.int32, 4096), gm(address)[column:], two_rows[1])

    kinds = [each.kind for each in findings_of(lambda: device.launch(asc.jit(kernel), np.zeros(3200, np.int32)))]
    assert kinds == ([] if column else ["pipe-race"])


@pytest.mark.parametrize("fault", ["use after free", "no queue"])
def test_a_queues_tensor_in_a_late_turn(device, fault):
    def kernel(address):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
        pipe.init_buffer(queue, 1, TILE * 4)
        first = None
        for turn in range(TURNS):
            latest = queue.alloc_tensor(asc.int32)
            asc.data_copy(latest, gm(address), TILE)
            if (fault, turn) != ("no queue", LATE):
                queue.enque(latest)
                latest = queue.deque(asc.int32)
            first = first or latest
            asc.adds(ub(asc.int32, 4096), first if (fault, turn) == ("use after free", LATE) else latest, 1, TILE)
            queue.free_tensor(latest)

    found = finding(device, kernel, np.zeros(TILE, np.int32))
    assert line_of(kernel, "asc.adds") in found.message
    assert ("is used after free_tensor" if fault == "use after free" else "`latest`") in found.message


@pytest.mark.parametrize("overlap", [0, 1])
def test_tiles_of_two_cores_that_meet_only_in_the_last_row(device, overlap):
    """All the earlier rows are handed over in order, and alike."""

    def kernel(address):
        asc.duplicate(ub(), 1, 16 * 8)
        asc.pipe_barrier(ALL)
        if asc.get_block_idx() == 0:
            asc.data_copy(gm(address), ub(), asc.DataCopyParams(16, 1, 0, 3))
            asc.pipe_barrier(ALL)
        asc.sync_all()
        if asc.get_block_idx() == 1:
            asc.data_copy(gm(address), ub(), asc.DataCopyParams(16, 1, 0, 3))
        elif overlap:
            asc.data_copy(ub(), gm(address)[15 * 32 :], 8)

    launch = lambda: device.launch(asc.jit(kernel), np.zeros(512, np.int32), blocks=2)  # noqa: E731
    assert [(each.kind, "1920..1952" in each.message) for each in findings_of(launch)] == [
        ("core-race", True)
    ] * overlap


@pytest.mark.parametrize("lane", [0, 1], ids=["on a run", "between two"])
def test_an_instruction_with_thousands_of_runs(device, lane):
    def kernel():
        for _ in range(2):
            asc.duplicate(ub(asc.int16), 1, [0x5555555555555555] * 2, 255, 1, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_V)
        ub(asc.int16).set_value(128 * 254 + lane, 2)

    found = findings_of(lambda: device.launch(asc.jit(auto_sync=False)(kernel)))
    assert [each.kind for each in found] == ([] if lane else ["pipe-race"])


@pytest.mark.slow
@pytest.mark.devemu(profile="dav2201", engine="sim", timeout=120)
def test_a_copy_that_races_with_thousands_of_stores(device):
    """Searching the tile once for each store would outlast the launch's timeout."""
    count = 1 << 16

    def kernel(out):
        tile = ub(asc.int8)
        for at in range(count):
            tile.set_value(at, 1)
        asc.data_copy(gm(out), tile, count)

    (found,) = findings_of(lambda: device.launch(asc.jit(auto_sync=False)(kernel), np.zeros(count, np.int8)))
    assert found.kind == "pipe-race"
    assert f"bytes {count - 1}..{count} " in found.message


def test_a_scalar_by_keyword_differs_in_each_turn(device):
    found, _ = run(device, lambda tile, turn: asc.adds(tile, tile, scalar=turn, count=TILE), np.zeros(512, np.int32))
    assert found[:, 0].tolist() == list(range(TURNS))


def test_each_padded_copy_has_its_own_place_and_pad_value(device):
    def kernel(source, out):
        for turn in range(TURNS):
            pad = asc.DataCopyPadExtParams(asc.int32, True, 0, 3, -2 if turn == LATE else -1)
            asc.data_copy_pad(ub(), gm(source)[turn * 5 :], asc.DataCopyExtParams(1, 20), pad)
            asc.pipe_barrier(ALL)
            asc.data_copy_pad(gm(out)[turn * 6 :], ub(), asc.DataCopyExtParams(1, 24))
            asc.pipe_barrier(ALL)

    source, out = np.arange(TURNS * 5, dtype=np.int32), np.zeros((TURNS, 6), np.int32)
    assert not device.launch(asc.jit(kernel), source, out).findings
    np.testing.assert_array_equal(out[:, :5].ravel(), source)
    assert out[:, 5].tolist() == [-2 if turn == LATE else -1 for turn in range(TURNS)]


@pytest.mark.parametrize("others", [0, 20], ids=["at once", "before many other pads"])
def test_a_pad_that_is_left_in_an_operand_in_a_late_turn_is_followed(device, others):
    def kernel(address):
        short, result = asc.DataCopyExtParams(1, 20), ub(asc.int32, 4096)
        asc.duplicate(ub(), 1, 8)
        for turn in range(TURNS):
            asc.pipe_barrier(ALL)
            asc.data_copy_pad(ub(asc.int32, 0 if turn == LATE else 8192), gm(address), short)
            for other in range(others):
                asc.data_copy_pad(ub(asc.int32, 9216 + 32 * other), gm(address), short)
            asc.pipe_barrier(ALL)
            asc.adds(result, ub(), 1, 8)
            asc.pipe_barrier(ALL)
            asc.data_copy(gm(address)[(turn + 1) * 8 :], result, 8)
            asc.duplicate(ub(), 1, 8)

    (found,) = findings_of(lambda: device.launch(asc.jit(kernel), np.zeros(512, np.int32)))
    assert (found.kind, f"{(LATE + 1) * 32 + 20}..{(LATE + 2) * 32}" in found.message) == ("uninitialized", True)


def test_a_finding_names_the_buffer_that_is_there_now(device):
    def kernel(address):
        pipe, first, second = asc.TPipe(), asc.TBuf(), asc.TBuf()
        for buffer in first, second:
            pipe.reset()
            if buffer is first:
                pipe.init_buffer(first, TILE * 4)
            else:
                pipe.init_buffer(second, TILE * 4)
            for _ in range(TURNS):
                asc.data_copy(buffer.get(asc.int32), gm(address), TILE)
                if buffer is first:
                    asc.pipe_barrier(ALL)

    line = line_of(kernel, "init_buffer(second").rpartition(":")[2]
    assert f"buffer of line {line} " in finding(device, kernel, np.zeros(TILE, np.int32)).message


@pytest.mark.devemu(profile="dav2201", engine="sim")
def test_the_calls_that_are_kept_take_little_memory(device):
    def kernel():
        asc.duplicate(ub(asc.float16), 1, 1 << 15)
        for turn in range(80):
            asc.whole_reduce_max(ub(asc.float16, 65536 + turn // 2 * 32), ub(asc.float16), 128, 255, 1, 1, 8)

    tracemalloc.start()
    try:
        device.launch(asc.jit(kernel))
        _, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most < 25 << 20


@pytest.mark.parametrize("is_set_last", [False, True])
def test_a_mask_left_set_beside_another_mode_is_still_told(device, is_set_last):
    """Only the calls' own mask is restored, and saturation stays off throughout."""

    def kernel(address):
        asc.set_saturation(False)
        for turn in range(TURNS):
            if turn >= LATE:
                asc.set_vector_mask(3, asc.int32, asc.MaskMode.NORMAL)
            asc.duplicate(ub(), 1, TILE)
        if is_set_last:
            asc.set_vector_mask(3, asc.int32, asc.MaskMode.NORMAL)
        asc.set_saturation(True)

    found = findings_of(lambda: device.launch(asc.jit(kernel), np.zeros(8, np.int32)))
    assert [each.kind for each in found] == ["leftover-mode"] * is_set_last


def store_products(device, late):
    """Store the same 16 x 16 product of ones in each turn. `late` can change what one turn does."""

    def kernel(ones, out):
        at, half = asc.TPosition, asc.float16
        a, b, c = asc.LocalTensor(half, at.A2), asc.LocalTensor(half, at.B2), asc.LocalTensor(asc.float32, at.CO1)
        for operand in a, b:
            asc.load_data(operand, gm(ones), asc.LoadData2DParams())
        asc.pipe_barrier(ALL)
        asc.mmad(c, a, b, asc.MmadParams(16, 16, 16))
        asc.pipe_barrier(ALL)
        for turn in asc.static_range(TURNS):
            params = asc.FixpipeParamsV220(16, 16, 16, 16)
            asc.fixpipe(gm(out)[(turn == LATE and late(params)) or turn * 256 :], c, params)
            asc.set_atomic_none()

    out, jitted = device.tensor(np.ones(TURNS * 256, np.float32)), asc.jit(kernel, kernel_type="AIC_ONLY")
    findings = findings_of(lambda: device.launch(jitted, np.ones(256, np.float16), out))
    return out.numpy().reshape(TURNS, 256), [each.kind for each in findings]


def test_each_fixpipe_has_its_own_place_mode_and_size(device):
    for late, row in [
        (lambda params: None, [16] * 256),
        (lambda params: asc.set_atomic_add(asc.float32), [17] * 256),
        (lambda params: setattr(params, "m_size", 8), [16] * 128 + [1] * 128),
    ]:
        found, kinds = store_products(device, late)
        assert (found[LATE].tolist(), kinds) == (row, [])
        assert (np.delete(found, LATE, axis=0) == 16).all()


def test_a_fixpipe_that_leaves_its_tensor_in_a_late_turn_is_found(device):
    assert store_products(device, lambda params: TURNS * 256 - 8)[1] == ["out-of-bounds"]


def test_each_turn_has_its_own_nan(device):
    words = np.array([0x7FC00000] * LATE + [0xFFFFFFFF, 0xFFC00000, 0x7FFFFFFF], np.uint32).repeat(TILE)

    def body(tile, turn):
        asc.duplicate(dst=tile, scalar=tile.get_value(0), count=TILE)

    found, _ = run(device, body, words.view(np.float32))
    assert found.tobytes() == words.tobytes()


def test_a_scalar_goes_by_its_own_keyword(device):
    def comparing(name):
        return lambda tile, turn: asc.compare_scalar(
            ub(asc.uint8), tile, **{name: turn * TILE + 3}, cmp_mode=asc.CMPMODE.LT, count=TILE
        )

    data = np.arange(TURNS * TILE, dtype=np.float32)
    found, _ = run(device, comparing("src1_scalar"), data)
    assert found.view(np.uint8)[:, 0].tolist() == [0b111] * TURNS
    assert "TypeError" in run(device, comparing("scalar"), data)[1][0].message


@pytest.mark.parametrize("size", [0, TILE])
@pytest.mark.parametrize("dropped", [0, LATE])
def test_of_two_tensors_in_one_place_a_finding_names_the_one_that_is_read(device, size, dropped):
    def kernel(address):
        for turn in range(TURNS):
            result, loaded = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, size) for _ in range(2))
            asc.data_copy(loaded, gm(address), TILE)
            if turn != dropped:
                asc.pipe_barrier(ALL)
            asc.abs(result, loaded, TILE)
            asc.pipe_barrier(ALL)

    message = finding(device, kernel, np.zeros(TILE, np.float32)).message
    assert "`loaded`" in message.partition("\n")[0]
