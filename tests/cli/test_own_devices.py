"""`devemu exec` on a script that makes its own devices."""

import pytest
from support import cli

SCRIPT = """import atexit
import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import devemu
from devemu import asc

@asc.jit
def kernel(x, waits: int):
    data, tile = asc.GlobalTensor(), asc.LocalTensor(asc.float32)
    data.set_global_buffer(x)
    asc.data_copy(tile, data, 8)
    if waits:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(data[8:], tile, 8)

def fill(data):
    data[:] = 1

def submit_a_race(device):
    data, graph = device.tensor(np.zeros(4)), devemu.Graph()
    graph.add(fill, data), graph.add(fill, data)
    return device.submit(graph)

def race_once_the_script_has_ended():
    threading.main_thread().join()
    submit_a_race(devemu.Device("dav2201")).done(60)

with devemu.Device("dav2201", engine="sim") as device:
    print(device.profile.name, device.profile.kernel.event_ids)
    x, graph = device.tensor(np.zeros(16, np.float32)), devemu.Graph()
    graph.add(fill, x)
    try:
        {}
    except devemu.DeviceError:
        print("caught")
"""


@pytest.fixture
def executed(tmp_path):
    def run(line, *options):
        (tmp_path / "script.py").write_text(SCRIPT.format(line))
        return cli("exec", *options, "script.py", cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("device.launch(kernel, x, 0)", "pipe-race"),
        ("kernel[1](x, 0)", "pipe-race"),
        ("graph.add(fill, x); device.run(graph)", "core-race"),
        ("graph.add(fill, x); device.submit(graph).done(60); device.close()", "core-race"),
        ("submit_a_race(devemu.Device(device.profile)); gc.collect()", "core-race"),
        ("submit_a_race(device); sys.exit()", "core-race"),
        ("submit_a_race(device).done(60); sys.exit(256)", "core-race"),
        ("atexit.register(lambda: submit_a_race(devemu.Device(device.profile)))", "core-race"),
        ("threading.Thread(target=race_once_the_script_has_ended).start()", "core-race"),
    ],
)
def test_an_error_fails_the_command_though_the_script_goes_on(executed, line, kind):
    done = executed(line)
    assert (done.returncode, done.stderr.count(f"error[{kind}]")) == (1, 1)
    assert "FAILED: the program has 1 error" in done.stderr


def test_a_sound_script_passes_on_its_own_chip_and_may_leave_a_pool_open(executed):
    done = executed("device.launch(kernel, x, 1); device.run(graph); pool = ThreadPoolExecutor(); pool.submit(int)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "dav2201 8\n", "")


def test_a_launch_that_the_script_stops_is_no_error_and_no_pass(executed):
    done = executed("device.submit(graph); device.reset()")
    assert (done.returncode, "was not checked" in done.stderr) == (0, True)


def test_a_setting_holds_for_a_device_that_takes_anothers_profile(executed):
    done = executed("print(devemu.Device(device.profile).profile.kernel.event_ids)", "--set", "kernel.event_ids=4")
    assert (done.returncode, done.stdout) == (0, "dav2201 4\n4\n")


def test_the_commands_options_win(executed):
    done = executed("kernel[1](x, 0)", "--check", "warn", "--profile", "dav3510", "--set", "kernel.event_ids=4")
    assert (done.returncode, done.stdout, done.stderr.count("warning[pipe-race]")) == (0, "dav3510 4\n", 1)


def test_the_report_has_the_scripts_chip_launches_and_finding(executed, tmp_path):
    assert executed("device.run(graph); device.launch(kernel, x, 0)", "--report", "run.html").returncode == 1
    page = (tmp_path / "run.html").read_text()
    assert all(words in page for words in ("dav2201", "round 1", "fill", "pipe-race"))
    assert "Ascend910B1" not in page


@pytest.mark.parametrize(
    "line",
    [
        "own = devemu.Device(device.profile); own.submit(small); atexit.register(own.run, small)",
        "(own := devemu.Device()).submit(small); os.fork() or sys.exit(); assert not os.wait()[1]",
        "ThreadPoolExecutor().submit(lambda: devemu.Device(device.profile, engine='sim').submit(small)).result()",
    ],
)
def test_a_script_that_ends_well_under_python_does_so_here(executed, line):
    done = executed(f"small = devemu.Graph(); small.add(int); {line}")
    assert (done.returncode, "Error" in done.stderr) == (0, False)


def test_a_thread_that_devemu_refuses_fails_the_command(executed):
    done = executed("thread = threading.Thread(target=device.run, args=[graph]); thread.start(); thread.join()")
    assert (done.returncode, "belongs to the thread" in done.stderr) == (1, True)


def test_an_exit_handler_can_launch_though_it_is_older_than_the_device(tmp_path):
    start = SCRIPT[: SCRIPT.index("with devemu")] + "x = np.zeros(16, np.float32)\n"
    (tmp_path / "script.py").write_text(start + "atexit.register(kernel[1], x, 0)\nkernel[1](x, 1)")
    done = cli("exec", "script.py", cwd=tmp_path)
    assert (done.returncode, "FAILED: the program has 1 error" in done.stderr) == (1, True)
