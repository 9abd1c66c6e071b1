import psutil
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


def test_workers_with_names_of_their_own_get_different_cpus(pytester):
    pytester.makepyfile(
        """
        import devemu, pathlib
        def test_it(device, worker_id):
            cpus = {thread.host_cpu for thread in device.run(devemu.Graph()).threads}
            pathlib.Path(__file__).with_name(worker_id).write_text(" ".join(map(str, cpus)))
        """
    )
    options = ("--dist", "each", "--tx", "popen//id=alpha", "--tx", "popen//id=beta")
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=2)
    alpha, beta = (set((pytester.path / name).read_text().split()) for name in ("alpha", "beta"))
    assert alpha.isdisjoint(beta) == (len(psutil.Process().cpu_affinity()) > 1)


@pytest.mark.parametrize(("module", "options"), [("conftest", ()), ("other", ("-p", "other"))])
def test_any_other_device_fixture_wins(pytester, module, options):
    pytester.makepyfile(
        **{module: "import pytest\n@pytest.fixture(params=['cpu', 'cuda'])\ndef device(request): return request.param"},
        test_it="""
        def test_theirs(device):
            assert device in ("cpu", "cuda")

        def test_ours(devemu_device):
            assert devemu_device.profile.name == "dav3510"
        """,
    )
    pytester.runpytest_subprocess(*options, "--devemu-engine", "sim").assert_outcomes(passed=3)


def test_workers_get_different_cpus_while_they_last():
    assert [share_of([0, 2, 4, 6, 1], worker, 2) for worker in range(2)] == [[0, 4, 1], [2, 6]]
    assert [share_of([4, 5], worker, 3) for worker in range(3)] == [[4], [5], [4]]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/ci/job", {"ci/cpu.max": "150000 100000", "ci/job/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 3),
        ("3:cpuacct,cpu:/", {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2),
        ("3:cpuacct,cpu:/x", {"cpu/x/cpu.cfs_quota_us": "50000", "cpu/x/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_cgroup_quota(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path, tmp_path / "membership") == expected
