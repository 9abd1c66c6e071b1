"""What a run tells and keeps of its launches, and how a failure is repeated."""

import json
import re

import pytest
import yaml
from support import ROOT

SIM = "--devemu-engine=sim"


def test_warnings_of_launches_and_faults_that_never_fired_reach_the_summary(suite):
    suite.write(
        "test_it.py",
        """
        import devemu, numpy as np, pytest
        from kernels import racy

        def test_launched(device):
            device.launch(racy, np.zeros(64, np.int32))

        def test_called(device):
            racy[1](np.zeros(64, np.int32))

        def test_on_the_default_device():
            racy[1](np.zeros(64, np.int32))

        def test_never_waited_for(device):
            graph = devemu.Graph()
            graph.add(racy, device.tensor(np.zeros(64, np.int32)))
            device.submit(graph)

        def test_expected(device):
            with pytest.warns(devemu.DeviceWarning, match="pipe-race"):
                device.launch(racy, np.zeros(64, np.int32))

        @pytest.mark.filterwarnings("error::devemu.DeviceWarning")
        def test_strict(device):
            device.launch(racy, np.zeros(64, np.int32))

        @pytest.mark.devemu(faults=["stall@sche:3", "delay=1us@ctrl", "error@ctrl:2"], block_dim=1)
        def test_faults(device):
            device.run(devemu.Graph())

        @pytest.mark.devemu("dav2201")
        def test_marked_in_vain():
            devemu.asc.jit(lambda: None)[1]()

        def test_each_time(device):
            for _ in range(2):
                with pytest.warns(devemu.DeviceWarning, match="pipe-race"):
                    racy[1](np.zeros(64, np.int32))
            for _ in range(3):
                racy[1](np.zeros(64, np.int32))

        def test_failed_and_caught(device):
            graph = devemu.Graph()
            graph.add(lambda: 1 / 0, after=[graph.add(racy, device.tensor(np.zeros(64, np.int32)))])
            with pytest.raises(devemu.DeviceError):
                device.run(graph)

        @pytest.mark.devemu(faults="stall@ctrl", engine="sim")
        def test_skipped(device):
            pytest.skip()

        @pytest.mark.devemu("A2", policy="robust", settings={"cores.aic": 9})
        def test_cut_short(devemu_shape):
            assert devemu_shape.block_dim < 9 or devemu_shape.explore(budget=5).ok
        """,
    )
    suite.run("--devemu-check=warn").assert_outcomes(passed=11, skipped=1, failed=1, warnings=10)
    summary = suite.output.partition("warnings summary")[2]
    assert sorted(re.findall(r"test_it.py:(\d+): DeviceWarning: warning\[pipe-race\]", summary)) == [
        "11",
        "13",
        "39",
        "41",
        "5",
        "8",
    ]
    assert "the fault stall@sche:3 never fired: nobody came by" in summary
    assert "the fault error@ctrl:2 never fired: the test ran no round 2" in summary
    assert "the exploration of block_dim=9 found nothing, but was not exhaustive" in summary
    assert "the devemu mark does not apply" in summary
    assert "FAILED test_it.py::test_strict" in summary


LANDINGS = """
import devemu, pathlib, pytest

@pytest.mark.devemu(policy="arrival")
class TestIt:
    @pytest.mark.parametrize("name", ["a b", "it's $HOME"])
    def test_lands(self, device, name, pytestconfig):
        assert pytestconfig.getoption("own") == "x y"
        cpus = [[thread.cpu for thread in device.run(devemu.Graph()).threads] for _ in range(4)]
        pytest.fail(f"landed {cpus} on {device.profile.name}, {device.profile.runtime.fair}.")

def test_passes(device): pass

def test_not_ours():
    assert False
"""


def test_each_run_draws_one_seed_for_all_workers_and_a_failure_prints_what_repeats_it(suite, monkeypatch):
    suite.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--own')")
    suite.write("sub/test_it.py", LANDINGS)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--devemu-set runtime.fair=true")
    options = "sub", "--own", "x y", "--devemu-placement", "random", "--devemu-profile", "dav2201", SIM
    suite.run(*options).assert_outcomes(passed=1, failed=3)
    (seed,) = re.findall(r"(?m)^devemu: .*seed (\d+)", suite.output)
    assert {each["seed"] for each in suite.properties().values() if each} == {seed}
    (landed,) = set(re.findall(r"landed \[.* on dav2201, True\.", suite.output))
    commands = suite.commands()
    assert [each.endswith(f" --devemu-seed {seed}") for each in commands] == [True, True]
    assert sorted(each["command"] for each in suite.properties().values() if "command" in each) == commands

    monkeypatch.delenv("PYTEST_ADDOPTS")
    repeated = suite.repeat(commands[1])
    repeated.assert_outcomes(failed=1)
    assert landed in repeated.stdout.str()
    assert "2 workers" not in repeated.stdout.str()

    suite.run("-q", "-k", "not_ours", "--devemu-seed=random")
    (another,) = re.findall(r"(?m)^devemu: seed (\d+)", suite.output)
    assert another != seed


def test_a_mark_can_draw_its_seed_and_the_command_repeats_it(suite):
    suite.write("test_it.py", "import pytest\n@pytest.mark.devemu(seed='random')\ndef test_it(device): assert 0")
    suite.run(SIM, workers=0)
    (command,) = suite.commands()
    assert int(command.split()[-1]) > 0
    assert command in suite.repeat(command).outlines


@pytest.mark.parametrize("engine", ["process", "sim"])
def test_a_test_that_pytest_timeout_stops_shows_the_leaf_that_was_running(suite, engine):
    suite.write(
        "test_it.py",
        """
        import devemu, pytest, time

        def endless_leaf():
            while True:
                time.sleep(0.01)

        @pytest.fixture
        def booted(device):
            device.run(devemu.Graph(), block_dim=1)
            return device

        @pytest.mark.timeout(3, func_only=True)
        def test_it(booted):
            graph = devemu.Graph()
            graph.add(endless_leaf)
            booted.run(graph, block_dim=1)
        """,
    )
    suite.run(f"--devemu-engine={engine}", workers=0).assert_outcomes(failed=1)
    assert "in endless_leaf" in suite.output
    assert "on_alarm" not in suite.output


def test_a_failure_prints_its_command_with_no_option_given_and_no_traceback_shown(suite):
    suite.write("test_it.py", "import pytest\n@pytest.mark.devemu(engine='sim', seed=5)\ndef test_it(device): assert 0")
    suite.run("-q", ".", "--tb=no", "--rootdir", ".")
    assert suite.commands() == ["pytest test_it.py::test_it -q --tb=no --rootdir . --devemu-seed 5"]


def test_the_command_keeps_the_runs_ini_file(suite):
    suite.pytester.makeini("[pytest]\ndevemu_profile = dav2201\ndevemu_engine = sim")
    suite.write("part/pytest.ini", "[pytest]")
    suite.write("part/test_it.py", "def test_it(device): assert device.profile.name == 'dav3510'")
    suite.run(workers=0)
    suite.repeat(*suite.commands()).assert_outcomes(failed=1)


def test_a_suite_with_neither_fixtures_nor_options_has_its_evidence(suite):
    suite.write(
        "test_it.py", "import numpy as np\nfrom kernels import racy\ndef test_it(): racy[1](np.zeros(64, 'i4'))"
    )
    suite.run(workers=0).assert_outcomes(failed=1)
    assert suite.commands() == ["pytest test_it.py::test_it --devemu-seed 0"]
    assert "pipe-race" in suite.properties()["test_it"]["findings"]


def test_each_failed_test_keeps_its_report_trace_and_log_and_junit_has_the_findings(suite):
    suite.write(
        "test_it.py",
        """
        import devemu, numpy as np, pytest
        from kernels import racy

        def named_leaf():
            devemu.printf("<b>\\x1b[2J said\\n")

        def graph_of(leaf):
            graph = devemu.Graph()
            graph.add(leaf)
            return graph

        def test_passes(device):
            device.run(graph_of(named_leaf))

        @pytest.mark.parametrize("name", ["../a", "..?a", "x" * 400], ids=str)
        def test_wrong_value(device, name):
            device.run(graph_of(named_leaf))
            assert name == "the value"

        def test_race(device):
            device.launch(racy, np.zeros(64, np.int32))

        def test_unread(device):
            device.submit(graph_of(lambda: 1 / 0))

        def test_in_the_middle(device):
            for number in range(30):
                try:
                    device.run(graph_of(lambda: 1 / (number - 15)), block_dim=1)
                except devemu.DeviceError:
                    pass
            device.close()
            assert False

        def test_no_launch(device):
            assert False

        @pytest.mark.xfail
        def test_known(device):
            assert False
        """,
    )
    suite.run("--devemu-artifacts", "out/kept").assert_outcomes(passed=2, failed=6, errors=1, xfailed=1)
    folders = sorted((suite.path / "out" / "kept").iterdir())
    assert len(folders) == 7
    for folder in folders:
        assert sorted(each.name for each in folder.iterdir()) == ["device.log", "report.html", "trace.json"]
        assert ">FAILED<" in (folder / "report.html").read_text()
        assert "traceEvents" in json.loads((folder / "trace.json").read_text())
        assert str(folder) in suite.output

    def kept(test, file):
        return next(each / file for each in folders if test in each.name).read_text()

    assert "named_leaf" in kept("wrong_value", "trace.json")
    assert "&lt;b&gt;\\x1b[2J said" in kept("wrong_value", "report.html")
    assert "the value" in kept("wrong_value", "report.html")
    race = kept("race", "report.html")
    assert (race.count("error[pipe-race]"), race.count("--devemu-seed"), "test-failed" in race) == (1, 1, False)
    assert "<dt>blocks completed</dt><dd>0 of 1</dd>" in race
    assert "The makespan is the time" in race
    assert "# to repeat it: pytest " in kept("race", "device.log")
    assert "launch 1: error[pipe-race], as raised above" in suite.output
    assert "Launcher" not in suite.output
    assert "ErrCode" in kept("unread", "device.log")
    assert "ErrCode" in kept("unread", "report.html").partition('class="log"')[2]
    assert "pytest " in kept("race", "report.html").partition('class="invocation"')[2].partition("</pre>")[0]
    assert "# round 16\n" in kept("middle", "device.log")
    assert "18 of the test's 30 launches are left out" in kept("middle", "device.log")

    found = suite.properties()
    assert found["test_passes"].keys() == {"profile", "policy", "engine", "placement", "seed", "check", "prints"}
    assert found["test_passes"]["prints"].endswith("<b>\\x1b[2J said")
    assert "error[pipe-race]" in found["test_race"]["findings"]
    assert "ZeroDivisionError" in found["test_unread"]["findings"]


WORK = """
import devemu, threading
from devemu import asc

class Threaded:
    def __init__(self):
        self.value = 1

    def __setstate__(self, state):
        vars(self).update(state)

    def __call__(self):
        thread = threading.Thread(target=self.helper)
        thread.start()
        thread.join()

    def helper(self):
        return self.value

def leaf(data, wide):
    if wide:
        data[0] = 1
    else:
        data[0] = 2  # never
    for at in range(2):
        data[1] += at

def inert(value):
    return value

def failing():
    reason = "on purpose"
    raise ValueError(reason)

@asc.jit
def kernel(address):
    me = asc.get_block_idx()
    asc.sync_all()
    if me == 5:
        asc.printf("five")
    for _ in range(2):
        asc.sync_all()
    if me > 99:
        asc.printf("none")  # never
"""


@pytest.mark.parametrize("options", [["--cov=work"], ["--cov=.", "--cov-branch", "--cov-context=test"]])
def test_coverage_counts_what_leaves_and_kernels_execute_on_real_processes(suite, options):
    suite.write("work/__init__.py", "")
    suite.write("work/cores.py", WORK)
    suite.write(
        "test_it.py",
        """
        import devemu, numpy as np, pytest
        from work.cores import *

        def test_leaves(device, monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
            graph = devemu.Graph()
            graph.add(leaf, device.tensor(np.zeros(2)), True)
            graph.add(inert, 1)
            graph.add(Threaded())
            device.run(graph)

        def test_failure(device):
            graph = devemu.Graph()
            graph.add(failing)
            with pytest.raises(devemu.DeviceError):
                device.run(graph)

        def test_kernel(device):
            device.launch(kernel, np.zeros(2), blocks=8)
        """,
    )
    suite.run(*options, "--cov-report=json", "-Werror").assert_outcomes(passed=3)
    files = json.loads((suite.path / "coverage.json").read_text())["files"]
    never = [number for number, line in enumerate(WORK.strip().splitlines(), 1) if "# never" in line]
    assert files["work/cores.py"]["missing_lines"] == never
    assert [end for _, end in files["work/cores.py"].get("missing_branches", [])] == never * ("--cov-branch" in options)
    assert all(name.startswith(("work/", "test_it", "kernels")) for name in files)


def test_the_manuals_ci_job_keeps_the_evidence_of_a_failure(suite):
    job = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs" / "guides" / "pytest.md").read_text())[1])
    *_, testing, keeping = job["jobs"]["test"]["steps"]
    suite.write("tests/test_it.py", "import devemu\ndef test_it(device): assert device.run(devemu.Graph()).round == 2")
    suite.repeat(testing["run"].replace("-n auto", "-n 2")).assert_outcomes(failed=2)
    kept = [each.name for each in (suite.path / keeping["with"]["path"]).rglob("*") if each.is_file()]
    assert sorted(kept) == sorted(["junit.xml", "coverage.xml", *["report.html", "trace.json", "device.log"] * 2])


def test_a_failure_shows_the_last_print_of_each_core(suite):
    suite.write(
        "test_it.py",
        """
        import devemu

        def step(number):
            print("step", number)
            assert number < 199

        def test_chain(device):
            graph, previous = devemu.Graph(), ()
            for number in range(200):
                previous = graph.add(step, number, core=("aiv", "aic")[number % 2], after=previous)
            device.run(graph, block_dim=1)
        """,
    )
    suite.run(SIM)
    shown = {int(number) for number in re.findall(r"^core-\d+ step (\d+)$", suite.output, re.MULTILINE)}
    assert {198, 199} <= shown
    assert len(shown) <= 50
