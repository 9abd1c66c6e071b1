import numpy as np
import pytest
from kernel_support import finding, gm, line_of, ub
from support import cli_json, failure

import devemu
from devemu import asc

BOTH = pytest.mark.devemu(["dav2201", "dav3510"])
LINE = 16


@pytest.mark.parametrize(("profile", "blocks"), [("dav2201", 48), ("dav3510", 72)])
def test_the_syncall_workload_passes_only_with_its_barrier(profile, blocks):
    assert cli_json("syncall", "--profile", profile)["launches"][0]["blocks"] == blocks
    for check, kind in ("error", "core-race"), ("off", "wrong-result"):
        report = cli_json("syncall", "--profile", profile, "--no-barrier", "--check", check, status=1)
        assert report["findings"][0]["kind"] == kind


def post(data, slot, value):
    data.set_value(slot * LINE, value)
    asc.dcci(data[slot * LINE :])


def meet_thrice(address, members, barrier):
    data = gm(address)
    for turn in range(1, 4):
        post(data, devemu.core_id(), turn)
        barrier()
        asc.dcci(data, asc.CacheLine.ENTIRE_DATA_CACHE)
        assert sum(data.get_value(slot * LINE) for slot in range(108)) == turn * members
        barrier()


@BOTH
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("kind", "members", "per_block"),
    [
        ("MIX_AIV_1_0", "AIVOnly", 1),
        ("MIX_AIC_1_0", "AICOnly", 1),
        ("MIX_AIC_1_1", "Mix", 2),
        ("MIX_AIC_1_2", "Mix", 3),
    ],
)
@pytest.mark.slow(keep=5)
def test_syncall_in_every_form(device, soft, kind, members, per_block):
    @asc.jit(kernel_type=kind)
    def kernel(ffts, data, workspace):
        asc.set_ffts_base_addr(ffts)
        count = per_block * asc.get_block_num()
        meet_thrice(data, count, lambda: asc.syncall(asc.SyncCoreType[members], workspace if soft else None))

    for blocks in (5, 18, 1):
        data, workspace = np.zeros(108 * LINE, np.int32), np.zeros(16, np.int32)
        assert device.launch(kernel, device.ffts_address, data, workspace, blocks=blocks).blocks == blocks


@pytest.mark.parametrize("soft", [False, True])
def test_sync_all(device, soft):
    @asc.jit
    def kernel(data, workspace):
        meet_thrice(data, 20, lambda: asc.sync_all(gm(workspace), ub()) if soft else asc.sync_all())

    assert device.launch(kernel, np.zeros(108 * LINE, np.int32), np.zeros(8 * 20, np.int32), blocks=20).ok


def barrier(quitter):
    if asc.get_block_idx() != quitter:
        asc.sync_all()


def test_a_barrier_with_more_blocks_than_cores(device):
    found = finding(device, barrier, -1, blocks=75)
    assert found.kind == "deadlock"
    assert found.message.startswith(f"blocks 0-71 wait at {line_of(barrier, 'sync_all')} ")
    assert "Blocks 72-74 cannot start" in found.message
    assert device.launch(asc.jit(barrier), -1, blocks=72).ok


def test_a_block_that_returns_before_the_barrier(device):
    found = finding(device, barrier, 3, blocks=8)
    assert (found.kind, found.message[:20]) == ("deadlock", "blocks 0-2, 4-7 wait")
    assert "never coming: block 3 " in found.message


def test_a_hard_barrier_needs_its_ffts(boot):
    device = boot("dav2201")
    assert "MIX_* kernel type" in finding(device, barrier, -1, kernel_type="AIV_ONLY").message
    assert "set_ffts_base_addr" in finding(device, lambda: asc.syncall()).message


def test_in_a_graph_a_hard_barrier_waits_for_the_whole_chip(device):
    graph = devemu.Graph()
    graph.add(asc.jit(barrier), -1)
    message = failure(device, graph).findings[0].message
    assert "in leaf 0 (barrier) waits at" in message
    assert "every core of its kind" in message


def test_a_wait_without_a_set_hangs_an_unchecked_core(boot):
    def kernel():
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 1)
        asc.duplicate(ub(), 0, 8)

    found = finding(boot(check="off"), kernel, blocks=4)
    assert found.kind == "deadlock"
    assert found.message.startswith(f"blocks 0-3 wait at {line_of(kernel, 'wait_flag')} for flag MTE2_V 1")


def test_cross_core_flags_order_a_cluster(device):
    @asc.jit(kernel_type="MIX_AIC_1_2")
    def kernel(address):
        data, base = gm(address), 3 * asc.block_idx()
        if asc.ascend_is_aic():
            post(data, base, 10)
            asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_FIX)
            asc.cross_core_wait_flag(2)
            post(data, base, data.get_value((base + 1) * LINE) + data.get_value((base + 2) * LINE))
        else:
            asc.cross_core_wait_flag(1)
            post(data, base + 1 + asc.get_sub_block_idx(), data.get_value(base * LINE) + asc.get_sub_block_idx())
            asc.cross_core_set_flag(3, 1, asc.PipeID.PIPE_MTE3)
            asc.cross_core_wait_flag(3)
            assert data.get_value((base + 2 - asc.get_sub_block_idx()) * LINE) == 11 - asc.get_sub_block_idx()
            asc.cross_core_set_flag(2, 2, asc.PipeID.PIPE_MTE3)

    data = np.zeros((50, 3, LINE), np.int32)
    device.launch(kernel, data, blocks=50)
    assert data[:, :, 0].tolist() == [[21, 10, 11]] * 50


def test_a_cross_core_flag_holds_fifteen_signals(device):
    def kernel(signals):
        for _ in range(signals):
            asc.cross_core_set_flag(0, 0, asc.PipeID.PIPE_V)
        for _ in range(signals):
            asc.cross_core_wait_flag(0)

    assert device.launch(asc.jit(kernel), 15).ok
    assert finding(device, kernel, 16).kind == "limit-exceeded"


def test_the_message_ring_has_its_slots(device):
    def kernel(count):
        if asc.ascend_is_aiv():
            for word in range(count):
                asc.send_message(word)
            assert [asc.wait_reply() for _ in range(count)] == [word * word for word in range(count)]
        else:
            for _ in range(count):
                asc.serve_message(0, lambda word: word * word)

    for _ in range(2):
        assert device.launch(asc.jit(kernel), 64, kernel_type="MIX_AIC_1_1", blocks=3).ok
    assert "kernel.message_slots" in finding(device, kernel, 65, kernel_type="MIX_AIC_1_1").message


def relay(address, flush, counting):
    """Each block waits for the next, which shares its worker process or runs after it."""
    data, me, tries = gm(address), asc.get_block_idx(), 0
    while me < asc.get_block_num() - 1 and not data.get_value((me + 1) * LINE):
        tries += counting
        if flush:
            asc.dcci(data[(me + 1) * LINE :])
    post(data, me, 1)


@pytest.mark.parametrize("counting", [0, 1])
def test_a_polling_kernel_does_not_starve_the_others(device, counting):
    data = np.zeros((12, LINE), np.int32)
    device.launch(asc.jit(relay), data, True, counting, blocks=12)
    assert data[:, 0].all()


def test_polling_for_what_never_comes_is_a_deadlock(device):
    found = finding(device, relay, np.zeros((80, LINE), np.int32), False, 0, blocks=73)
    assert (found.kind, "dcci" in found.message) == ("deadlock", True)


def test_rereading_a_constant_is_not_polling(device):
    @asc.jit
    def kernel(address):
        data = gm(address)
        for _ in [0] * 1000:
            data.get_value(0)
        while data.get_value(1) < 1000:
            data.set_value(1, data.get_value(1) + data.get_value(0))

    data = np.int32([1, 0])
    device.launch(kernel, data)
    assert data[1] == 1000
