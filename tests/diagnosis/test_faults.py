import ctypes
import os
import runpy
import signal
import subprocess
import sys

import psutil
import pytest
from support import ROOT, Gate, alive, chain, eventually, failure, family, kinds, nothing, on_processes, statuses, wide

import devemu

FATAL = ["SIGFPE", "SIGBUS", "SIGSEGV", "SIGPIPE", "SIGILL", "SIGABRT"]
INFO = {"runtime.log_level": "info"}


def logged(error, words):
    return sum(words in record for record in error.result.log)


def test_an_exception_brings_its_traceback_leaf_and_core_and_spoils_nothing(device):
    out = device.tensor([0, 0])

    def first():
        out[0] = 1
        print("so far")

    def broken():
        print("last words")
        raise KeyError("no such tile")

    error = failure(device, chain(first, broken, lambda: out.fill(9)))
    assert kinds(error)[0] == "kernel-error"
    message = error.findings[0].message
    core = next(line.core for line in error.result.prints if line.text == "last words")
    assert message.startswith(f"leaf 1 (broken) on core {core} (AIV) raised KeyError: 'no such tile'")
    assert 'raise KeyError("no such tile")' in message
    assert "leaf_loop" not in message
    assert (out.numpy().tolist(), error.result.leaves, len(error.result.prints)) == ([1, 0], 1, 2)
    device.run(chain(lambda: out.fill(5)))
    assert out.numpy().tolist() == [5, 5]


def test_one_mistake_on_many_cores_is_one_finding(device):
    graph = devemu.Graph()
    for _ in range(30):
        graph.add(lambda: 1 / 0)
    assert kinds(failure(device, graph)).count("kernel-error") == 1


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt])
def test_any_exception_in_a_leaf_is_its_error(device, kind):
    def leaf():
        raise kind

    assert f"raised {kind.__name__}" in str(failure(device, chain(leaf)))


def test_the_last_finishers_error_is_masked(boot):
    error = failure(boot(faults="error@sche:1/DEV_TASK_RSP"), wide(3), block_dim=8)
    assert (kinds(error), statuses(error.result)) == (["masked-error"], [0])
    assert "507000" in str(error)


def test_an_earlier_finishers_error_is_returned(boot):
    device = boot(faults=["error@sche:1/DEV_TASK_RSP", "delay=1ms@sche:2/WAIT_CORE_EXIT"])
    error = failure(device, wide(3))
    assert (kinds(error), sorted(statuses(error.result))) == (["kernel-error"], [0, 0, 0, 0, 507000])


def test_rounds_queued_behind_a_failed_one_run_exactly_once(device):
    counter = device.tensor([0])
    count = chain(lambda: counter.__iadd__(1))
    submissions = [device.submit(graph) for graph in (count, chain(lambda: 1 / 0), count, count)]
    assert submissions[-1].wait().round == 4
    assert counter.numpy() == [3]
    with pytest.raises(devemu.DeviceError, match="ZeroDivisionError"):
        device.synchronize()


@pytest.mark.parametrize("name", FATAL)
def test_a_fatal_signal_resets_the_registers_once_and_is_raised_again(boot, name):
    device = boot("dav2201", settings=INFO, faults=f"{name}@sche:2/DEV_TASK_RCV")
    error = failure(device, wide(10))
    assert kinds(error) == ["fatal-signal"]
    assert name in error.findings[0].message
    assert logged(error, f"ErrCode: F79001! #sche.except.signal: caught signal {signal.Signals[name]:d}") == 1
    assert logged(error, "backtrace") == logged(error, "ResetRegAll") == logged(error, "CheckAndResetReg") == 1
    assert error.result.device_seconds == 2
    assert device.run(wide(10)).leaves == 10


def test_a_second_fault_finds_the_reset_done(boot):
    faults = ["SIGSEGV@sche:1/INIT", "delay=100ms@sche:2/INIT", "SIGBUS@sche:2/CORE_HAND_SHAKE"]
    error = failure(boot(settings=INFO, faults=faults), wide(10))
    assert kinds(error) == ["fatal-signal"] * 2
    assert "SIGSEGV" in error.findings[0].message
    assert logged(error, "ResetRegAll") == logged(error, "already reset") == 1


@on_processes
def test_outside_a_round_the_original_handler_is_called(boot):
    device = boot(settings=INFO)
    result = device.run(wide(1))
    processes = family(result)
    os.kill(result.threads[1].pid, signal.SIGSEGV)
    eventually(lambda: not alive(processes[1:]))
    error = failure(device, wide(1))
    assert kinds(error) == ["fatal-signal"]
    assert (logged(error, "SIG_DFL"), logged(error, "ResetRegAll")) == (1, 0)
    assert device.run(wide(1)).ok


def read_null():
    ctypes.string_at(0)


def overflow_the_stack():
    sys.setrecursionlimit(10**7)
    nested = ()
    for _ in range(10**6):
        nested = (nested,)
    hash(nested)


@pytest.mark.parametrize(
    ("leaf", "words"), [(read_null, "SIGSEGV at address 0x0"), (overflow_the_stack, "SIGSEGV"), (os.abort, "SIGABRT")]
)
@on_processes
def test_a_true_fault_in_a_cores_process(boot, leaf, words):
    device = boot(settings=INFO)
    error = failure(device, chain(nothing, lambda: leaf(), nothing))
    assert kinds(error) == ["fatal-signal"]
    assert f"got {words}" in str(error)
    assert "in leaf 1 (<lambda>)" in str(error)
    assert f'File "{__file__}"' in str(error)
    assert logged(error, "ResetRegAll") == 1
    assert device.run(wide(5)).leaves == 5


@on_processes
def test_a_leaf_that_ends_its_process(device):
    error = failure(device, chain(lambda: os._exit(7)))
    assert kinds(error) == ["process-died"]
    assert "exited with status 7" in str(error)
    assert "in leaf 0" in str(error)


@pytest.mark.parametrize("victim", ["boot", "ctrl", "sche-0", "cores-0", "signals"])
@on_processes
@pytest.mark.slow(keep=1)
def test_killing_any_process_ends_the_others_and_the_device_recovers(boot, tmp_path, victim):
    device, gate = boot(), Gate(tmp_path)
    processes = family(device.run(wide(1)))
    submission = device.submit(chain(gate.leaf))
    with gate.reached():
        next(process for process in processes if process.name() == f"devemu-{victim}").kill()
        with pytest.raises(devemu.DeviceError, match=f"process-died.*devemu-{victim}.*SIGKILL"):
            submission.wait()
    eventually(lambda: not alive(processes[1:]))
    assert device.run(wide(5)).leaves == 5


CALLER = """
import subprocess, sys, devemu
def leaf():
    child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    open(sys_argv, "rb").read()
sys_argv = sys.argv[1]
device, graph = devemu.Device(), devemu.Graph()
graph.add(leaf)
try:
    device.run(graph)
except KeyboardInterrupt:
    print(device.run(devemu.Graph()).ok)
"""


@pytest.mark.parametrize(("number", "output"), [(signal.SIGKILL, ""), (signal.SIGTERM, ""), (signal.SIGINT, "True\n")])
@pytest.mark.slow(keep=1)
def test_nothing_outlives_the_caller(tmp_path, number, output):
    gate = Gate(tmp_path)
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + CALLER
    with subprocess.Popen([sys.executable, "-c", script, gate.path], stdout=subprocess.PIPE, text=True) as caller:
        with gate.reached():
            processes = psutil.Process(caller.pid).children(recursive=True)
            caller.send_signal(number)
            assert caller.communicate()[0] == output
        eventually(lambda: not alive(processes))


def test_a_fault_that_never_fires_is_noted(boot):
    assert "never fired" in boot(faults="stall@sche:3").run(wide(1), block_dim=1).notes[0]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("stall", "expected WHAT@WHO"),
        ("explode@ctrl", "WHAT is"),
        ("delay=5@ctrl", "duration"),
        ("SIGSTOP@ctrl", "use stall"),
        ("stall@sche:0", "from 1 to 5"),
        ("stall@core:108", "from 0 to 107"),
        ("stall@sche:1/HANDSHAKE", "did you mean CORE_HAND_SHAKE"),
        ("stall@ctrl:0", "from 1"),
    ],
)
def test_a_bad_fault_is_refused(fault, words):
    with pytest.raises(ValueError, match=words):
        devemu.Device(faults=fault)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_slice_of_the_soak(seed):
    soak = runpy.run_path(str(ROOT / "tools" / "soak"))["soak"]
    assert sum(soak(faults=15, seed=seed).values()) == 15
