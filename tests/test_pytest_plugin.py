import pytest

from devemu.engines.processes.pinning import cpu_quota, share_of


def test_a_run_without_the_fixture_imports_nothing_of_the_emulator(pytester):
    pytester.makepyfile(
        """
        import sys
        def test_it():
            assert {name for name in sys.modules if "devemu" in name and "editable" not in name} == {
                "devemu", "devemu.pytest_plugin"}
            assert "numpy" not in sys.modules
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_the_fixture_boots_once_is_clean_for_each_test_and_reports_findings(pytester):
    pytester.makepyfile(
        """
        import devemu, psutil, pytest
        boots = set()

        @pytest.mark.devemu(block_dim=32)
        @pytest.mark.parametrize("cpus", [[3, 4, 5, 6, 7], [4, 5, 6, 7, 8]])
        def test_no_stale_maxima(device, cpus):
            result = device.run(devemu.Graph(), cpus=cpus)
            boots.add(psutil.Process(result.threads[0].pid).ppid())
            assert (result.round, result.shape.block_dim, len(boots)) == (1, 32, 1)

        def test_swallows_an_error(device):
            graph = devemu.Graph()
            graph.add(lambda: 1 / 0)
            with pytest.raises(devemu.DeviceError):
                device.run(graph)
            assert False

        def test_leaves_an_error_unread(device):
            graph = devemu.Graph()
            graph.add(lambda: [][0])
            device.submit(graph)

        def test_closes_it(device):
            device.close()

        def test_gets_another(device):
            assert device.run(devemu.Graph()).ok
        """
    )
    result = pytester.runpytest_subprocess("--import-mode=importlib")
    result.assert_outcomes(passed=5, failed=1, errors=1)
    result.stdout.fnmatch_lines(["*IndexError*", "*devemu findings*", "round 1: *kernel-error*ZeroDivisionError*"])


def test_the_option_parametrises_and_the_marker_overrides_it(pytester):
    pytester.makepyfile(
        """
        import pytest

        def test_each(device, request):
            assert device.profile.name in request.node.name

        @pytest.mark.devemu(profile="dav2201", policy="arrival")
        def test_one(device):
            assert (device.profile.name, device.policy) == ("dav2201", "arrival")
        """
    )
    options = ("--devemu-profile", "dav2201", "--devemu-profile", "dav3510")
    pytester.runpytest_subprocess(*options, "-n", "2").assert_outcomes(passed=3)
    assert pytester.runpytest_subprocess("--devemu-profile", "nothing").ret == pytest.ExitCode.USAGE_ERROR


def test_workers_get_different_cpus_while_they_last():
    assert [share_of([0, 2, 4, 6, 1], worker, 2) for worker in range(2)] == [[0, 4, 1], [2, 6]]
    assert [share_of([4, 5], worker, 3) for worker in range(3)] == [[4], [5], [4]]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/ci/job", {"ci/cpu.max": "150000 100000", "ci/job/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_cgroup_quota(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path, tmp_path / "membership") == expected
