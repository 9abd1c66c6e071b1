import os
import subprocess
import sys

import pytest
from support import ROOT, chain, cli_json, indices, wide

import devemu
from devemu.workloads.noop import layered


def trace(seed):
    settings = {"switches.verbose_log": True, "runtime.log_level": "info"}
    with devemu.Device(engine="sim", seed=seed, placement="late", policy="robust", settings=settings) as device:
        return "\n".join(record for _ in range(2) for record in device.run(layered(150), block_dim=32).log)


def test_a_seed_fixes_every_byte_of_the_log_in_any_process():
    script = "from engines.test_simulation import trace; print(trace(7), end='')"
    elsewhere = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "tests", text=True)
    assert trace(7) == elsewhere != trace(8)


def test_seeds_reach_different_outcomes_in_the_callers_process():
    outcomes = set()
    for seed in range(12):
        with devemu.Device("dav2201", engine="sim", seed=seed) as device:
            result = device.run(wide(1))
            outcomes.add(tuple(indices(result)))
            assert {thread.pid for thread in result.threads} == {os.getpid()}
    assert len(outcomes) > 5


def test_breakpoint_works_in_a_leaf(tmp_path):
    (tmp_path / "script.py").write_text(
        "import devemu\ndef leaf(secret):\n    breakpoint()\n    print('went on')\n"
        "graph = devemu.Graph()\ngraph.add(leaf, 21)\n"
        "print(devemu.Device(engine='sim').run(graph).prints[0].text.upper())\n"
    )
    environment = os.environ | {"PYTHONBREAKPOINT": "pdb.set_trace"}
    command = [sys.executable, tmp_path / "script.py"]
    output = subprocess.check_output(command, input="p secret * 2\nc\n", text=True, env=environment)
    assert "(Pdb) 42" in output
    assert output.endswith("WENT ON\n")


def test_a_random_placement_follows_the_seed():
    def placements(seed):
        report = cli_json("wide", "--leaves", 1, "--rounds", 6, "--placement", "random", "--seed", seed)
        return [[thread["cpu"] for thread in each["threads"]] for each in report["rounds"]]

    drawn = placements(1)
    assert drawn == placements(1) != placements(2)
    assert all(sorted(cpus) == [3, 4, 5, 6, 7, 8] for cpus in drawn)


@pytest.mark.parametrize("policy", ["cluster-search", "arbitration", "affinity-gate", "robust"])
@pytest.mark.parametrize("profile", ["dav2201", "dav3510"])
def test_each_policy_runs_rounds_of_every_shape(boot, profile, policy):
    device = boot(profile, policy=policy)
    for block_dim in (8, 16, 24, device.profile.cores.aic):
        assert device.run(wide(20), block_dim=block_dim).leaves == 20


@pytest.mark.parametrize(
    ("cpus", "chosen"),
    [([3, 4, 5, 6, 7], [3, 4, 5, 6]), ([3, 4, 5, 7, 8], [3, 4, 7, 8]), ([4, 5, 6, 7, 8], [5, 6, 7, 8])],
)
@pytest.mark.devemu(policy="arbitration")
def test_arbitration_chooses_pairs(device, cpus, chosen):
    taken = indices(device.run(wide(1), block_dim=32, cpus=cpus))
    assert [cpus[taken.index(index)] for index in (1, 2, 3, 4)] == chosen


def test_arbitration_degrades_for_late_threads_unless_its_window_is_a_logging_one(boot):
    faults = [f"delay=1ms@thread:{thread}" for thread in (0, 1, 2)]
    for window, schedulers in (("50 us", 2), ("2 ms", 3)):
        settings = {"allocation.window": window, "runtime.max_leaves": 3, "runtime.task_queue_depth": 2}
        result = boot("dav2201", policy="arbitration", faults=faults, settings=settings).run(wide(30))
        assert sum(bool(thread.aics) for thread in result.threads) == schedulers
        assert (sum(len(thread.aics) for thread in result.threads), result.leaves) == (24, 30)


def test_arbitration_yields_a_scheduler_to_a_late_ctrl_and_returns_its_own_errors(boot):
    device = boot(
        "dav2201", policy="arbitration", faults=["delay=1ms@ctrl:1", "error@sche:1/DEV_TASK_RSP:2", "delay=60ms@ctrl:3"]
    )
    assert sorted(indices(device.run(wide(30)))) == [-1, -1, -1, 1, 2]
    for words in ("returned 507000", "WAIT_CTRL_TIMEOUT"):
        with pytest.raises(devemu.DeviceError, match=words):
            device.run(wide(1), block_dim=8)


@pytest.mark.devemu("dav2201", policy="affinity-gate")
def test_the_affinity_gate_launches_the_whole_pool(device):
    assert indices(device.run(wide(1))) == [-1, -1, 1, 2, 3, -1]
    assert sorted(indices(device.run(wide(1), cpus=[2, 2, 2, 5]))) == [-1, 1, 2, 3]


def test_robust_runs_a_graph_with_die_tags_on_whoever_came(boot):
    device = boot(policy="robust", faults=[f"delay=5ms@thread:{thread}" for thread in range(4)])
    graph = chain(int)
    for die in (0, 1):
        graph.add(int, die=die)
    result = device.run(graph)
    assert (indices(result), result.leaves) == ([-1, -1, -1, -1, 1], 3)


@pytest.mark.devemu("dav3510-harvested", policy="affinity-gate")
def test_the_gate_prefers_physical_cpus_of_their_own(device):
    result = device.run(wide(4), block_dim=24)
    assert {thread.cpu for thread in result.threads[1:] if thread.index > 0} == {4, 6, 8}
