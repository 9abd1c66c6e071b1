import pytest
from support import failure, indices, kinds, statuses, vectors, wide

import devemu

CASES = vectors("alloc_outcomes")["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.slow(keep=5)
def test_allocation_gives_an_outcome_of_the_exhaustive_model(boot, case):
    device = boot(case["arch"], settings={"launch.max_schedulers": 5})
    shape = {"schedulers": case["schedulers"], "max_aicpu": case["max_aicpu"], "block_dim": 5}
    for _ in range(5):
        device.reset()
        for cpus in case["rounds"][:-1]:
            device.run(wide(4), cpus=cpus, **shape)
        if case["always_good"]:
            result = device.run(wide(4), cpus=case["rounds"][-1], **shape)
        else:
            error = failure(device, wide(4), cpus=case["rounds"][-1], **shape)
            assert kinds(error) == ["timeout" if case["can_hang"] else "missing-scheduler"]
            result = error.result
        assert indices(result) in (case["outcomes"] or [[None] * len(case["rounds"][-1])])


def test_stale_maxima_are_named(device):
    device.run(wide(9), block_dim=32, cpus=[3, 4, 5, 6, 7])
    error = failure(device, wide(9), block_dim=32, cpus=[4, 5, 6, 7, 8])
    for words in ("no thread took index 2", "1 CPU (4) for a quota of 2", "round 1's stale maxima", "8-15", "48-63"):
        assert words in error.findings[0].message
    assert error.result.leaves == 9
    # The reset has cleared the maxima, so the same placement now falls back to arrival order.
    assert sorted(indices(device.run(wide(9), block_dim=32, cpus=[4, 5, 6, 7, 8]))) == [1, 2, 3, 4, 5]


def test_the_maxima_outlive_a_program(device):
    device.run(wide(1), block_dim=32, cpus=[3, 4, 5, 6, 7])
    assert kinds(failure(device, wide(1), block_dim=28, cpus=[4, 5, 6, 7, 8])) == ["missing-scheduler"]


def test_two_threads_on_one_cpu_time_out_in_the_barrier(device):
    error = failure(device, wide(1), block_dim=32, cpus=[3, 4, 5, 6, 6])
    assert "2 threads share CPU 6" in error.findings[0].message
    assert statuses(error.result) == [507000] * 5
    assert error.result.device_seconds == 20 * 60
    assert error.result.notes == ["2 threads share device CPU 6"]


@pytest.mark.devemu("dav2201")
def test_a_short_cluster_is_named(device):
    error = failure(device, wide(1), block_dim=16, cpus=[2, 3, 4])
    assert "Only 1 of the 3 threads landed inside the cluster bounds" in error.findings[0].message


@pytest.mark.devemu("dav2201", policy="arrival")
def test_arrival_order_ignores_the_cluster(device):
    assert sorted(indices(device.run(wide(1), block_dim=16, cpus=[2, 3, 4]))) == [1, 2, 3]


@pytest.mark.devemu(["dav2201", "dav3510"], settings={"allocation.device_mode": False})
def test_host_simulation_invents_cpu_ids_and_so_misses_placement_faults(device):
    for _ in range(3):
        result = device.run(wide(1), block_dim=16, cpus=[2, 2, 2])
        assert sorted(thread.cpu for thread in result.threads[1:]) == [1, 2, 3]


def test_fewer_threads_than_schedulers_fails_the_argument_check(device):
    error = failure(device, wide(1), schedulers=3, threads=2)
    assert "fewer threads (N = 2) than schedulers (S = 3)" in error.findings[0].message
    assert statuses(error.result) == [507000] * 2
    assert any("F7A005" in record for record in error.result.log)


def test_an_invalid_run_mode_has_its_own_code(boot):
    error = failure(boot(settings={"launch.sche_run_mode": 0}), wide(1))
    assert kinds(error) == ["kernel-error"]
    assert statuses(error.result) == [107000] * 5


@pytest.mark.devemu("dav2201", engine=["sim"])
def test_a_policys_tests_can_patch_or_subclass_the_thread(device, monkeypatch):
    class Fake(devemu.Thread):
        def __init__(self):
            self.schedulers = 3

    (fake := Fake()).shrink(2)
    assert fake.schedulers == 2
    monkeypatch.setattr(devemu.Thread, "cpu", lambda self: 0)
    assert kinds(failure(device, wide(1)))[0] == "missing-scheduler"
