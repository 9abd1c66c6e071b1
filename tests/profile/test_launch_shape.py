import psutil
import pytest
from support import family, indices, on_processes, wide

from devemu.profile.loading import load_profile
from devemu.profile.shape import launch_shape


@pytest.mark.parametrize(
    ("profile", "settings", "block_dim", "expected"),
    [
        ("dav2201", {}, 24, (3, 5, 6)),
        ("dav2201", {}, 16, (2, 3, 6)),
        ("dav2201", {}, 8, (1, 1, 6)),
        ("dav2201", {"launch.same_cluster": False}, 24, (3, 3, 6)),
        ("dav2201", {"launch.sched_aicpu_num": 2}, 24, (2, 2, 3)),
        ("dav3510", {}, 36, (5, 5, 8)),
        ("dav3510", {}, 32, (4, 5, 8)),
        ("dav3510", {}, 24, (3, 4, 8)),
        ("dav3510", {"aicpu.cpus": "1-5"}, 28, (4, 4, 5)),
        ("dav3510", {"aicpu.cpus": "1-2"}, 14, (1, 1, 2)),
        ("dav3510", {"aicpu.cpus": "1-4"}, 16, (2, 3, 4)),
        ("dav3510", {"aicpu.cpus": "3-9"}, 32, (4, 6, 7)),
        ("dav3510", {"aicpu.cpus": "3-9", "launch.sched_aicpu_num": 5}, 32, (4, 5, 8)),
    ],
)
def test_the_host_arithmetic(profile, settings, block_dim, expected):
    shape = launch_shape(load_profile(profile, settings), block_dim)
    assert (shape.schedulers, shape.threads, shape.max_aicpu) == expected


@pytest.mark.parametrize(
    ("profile", "cpus", "aivs"), [("dav2201", [3, 4, 5, 6, 7], [14, 13, 13]), ("dav3510", [3, 4, 5, 6], [14, 14, 12])]
)
def test_default_placement_and_division_of_cores(boot, profile, cpus, aivs):
    result = boot(profile).run(wide(1), block_dim=20)
    assert [thread.cpu for thread in result.threads[1:]] == cpus
    working = sorted((thread for thread in result.threads if thread.aics), key=lambda thread: thread.index)
    assert [len(thread.aics) for thread in working] == [7, 7, 6]
    assert [len(thread.aivs) for thread in working] == aivs
    assert [core for thread in working for core in thread.aics] == list(range(20))
    assert [core for thread in working for core in thread.aivs] == list(range(20, 60))


def test_ctrl_block_num_changes_the_cores_but_not_the_schedulers(device):
    for blocks in (2, 36, None):
        result = device.run(wide(50), block_dim=24, ctrl_block_num=blocks)
        assert sum(len(thread.aics) for thread in result.threads) == (blocks or 24)
        assert sorted(indices(result)) == [-1, 1, 2, 3]
        assert result.leaves == 50


@on_processes
def test_each_thread_is_a_named_pinned_process(boot):
    result = boot().run(wide(1), cpus=[3, 4, 5, 6, 7, 8, 9])
    allowed = psutil.Process().cpu_affinity()
    assert len({thread.pid for thread in result.threads}) == 8
    assert len({thread.host_cpu for thread in result.threads}) == min(8, len(allowed))
    for thread in result.threads:
        process = psutil.Process(thread.pid)
        assert process.cpu_affinity() == [thread.host_cpu]
        assert thread.host_cpu in allowed
        assert process.name().startswith(f"devemu-{thread.role}")
        assert process.cmdline()[0] == process.name()
    assert "devemu-cores-0" in [process.name() for process in family(result)]


@on_processes
def test_a_device_keeps_to_the_host_cpus_it_is_given(boot):
    cpu = psutil.Process().cpu_affinity()[-1]
    result = boot(host_cpus=[cpu]).run(wide(200))
    assert {tuple(process.cpu_affinity()) for process in family(result)[1:]} == {(cpu,)}
