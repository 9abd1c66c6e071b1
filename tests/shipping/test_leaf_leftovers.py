"""Nothing that a leaf does outlives its launch or harms the device."""

import gc
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from contextlib import suppress

import numpy as np
import psutil
import pytest
from support import Gate, alive, chain, eventually, failure, family, kinds, on_processes, said, wide

import devemu

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*fork:DeprecationWarning")


def is_running(pid):
    return psutil.pid_exists(pid) and bool(alive([psutil.Process(pid)]))


def everywhere(function, *arguments):
    graph = devemu.Graph()
    for _ in range(12):
        graph.add(function, *arguments)
    return graph


@pytest.mark.parametrize(("ending", "status"), [(lambda: sys.exit(3), 3), (int, 0), (lambda: 1 / 0, 1)])
def test_a_forked_child_ends_with_its_leaf(device, ending, status):
    def leaf():
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        else:
            print("from the child")
            devemu.printf("and again, %d\n", devemu.core_id())
            ending()

    assert [line.text for line in device.run(everywhere(leaf)).prints] == [str(status)] * 12
    assert device.run(wide(50)).leaves == 50


def square(n):
    return n * n


@on_processes
def test_a_leaf_can_use_a_process_pool(device):
    def leaf():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(square, range(3))

    assert said(device, leaf) == [0, 1, 4]


def sleeping_fork():
    return os.fork() or time.sleep(600)


STARTERS = [
    lambda: subprocess.Popen(["sleep", "600"]).pid,
    lambda: subprocess.Popen(["sleep", "600"], start_new_session=True).pid,
    lambda: int(subprocess.check_output("setsid sleep 600 >&- & echo $!", shell=True)),
    sleeping_fork,
]


@pytest.mark.parametrize("start", STARTERS)
def test_a_leafs_processes_end_with_the_launch_and_the_callers_do_not(device, start):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as own:
        assert not is_running(said(device, start))
        assert own.poll() is None


@pytest.mark.parametrize("start", STARTERS)
def test_they_end_with_a_launch_that_is_stopped_too(device, start):
    pid, graph = device.tensor([0]), devemu.Graph()
    graph.add(int, after=graph.add_wait(device.signal(), after=graph.add(lambda: pid.fill(start()))))
    submission = device.submit(graph)
    eventually(lambda: submission.done(0.05) or pid.numpy()[0])
    assert is_running(int(pid.numpy()[0]))
    device.reset()
    assert not is_running(int(pid.numpy()[0]))


@on_processes
def test_a_leafs_process_lasts_while_any_leaf_runs(device, tmp_path):
    """A scheduler stops its cores without waiting for the last leaves, so one worker can be through before another."""
    pid, gate, graph = device.tensor([0]), Gate(tmp_path), devemu.Graph()
    graph.add(gate.leaf, core="aic", after=graph.add(lambda: pid.fill(STARTERS[0]())))
    submission = device.submit(graph, block_dim=1)
    with gate.reached():
        assert not submission.done(0.2)
        assert is_running(int(pid.numpy()[0]))
    submission.wait()
    assert not is_running(int(pid.numpy()[0]))


def test_a_leafs_thread_ends_with_the_launch(device):
    def keep_counting():
        while True:
            count[0] += 1
            time.sleep(0.001)

    def leaf():
        thread = threading.Thread(target=keep_counting)
        thread.start()
        return os.getpid(), thread.native_id

    count = device.tensor([0])
    pid, thread = said(device, leaf)
    eventually(lambda: not os.path.exists(f"/proc/{pid}/task/{thread}"))
    assert device.run(wide(50)).leaves == 50


def test_a_leafs_timer_never_fires(device):
    def leaf():
        timer = threading.Timer(600, out.fill, (9,))
        timer.start()
        return os.getpid(), timer.native_id

    out = device.tensor([0])
    pid, thread = said(device, leaf)
    eventually(lambda: not os.path.exists(f"/proc/{pid}/task/{thread}"))
    assert out.numpy() == [0]


def settings():
    return (
        os.umask(os.umask(0o22) and 0o22),
        sys.getrecursionlimit(),
        gc.isenabled(),
        len(warnings.filters),
        np.geterr()["over"],
        signal.getitimer(signal.ITIMER_VIRTUAL),
        signal.getsignal(signal.SIGUSR1) == signal.SIG_IGN,
        signal.SIGUSR2 in signal.pthread_sigmask(signal.SIG_BLOCK, ()),
        sys.stderr.write(""),
        os.write(2, b""),
    )


@pytest.mark.parametrize(
    "mischief",
    [
        lambda: setattr(sys, "stdout", io.StringIO()),
        lambda: delattr(sys, "stdout"),
        lambda: (sys.stdout.close(), sys.stderr.close()),
        lambda: os.closerange(0, 3),
        lambda: os.dup2(os.open(os.devnull, os.O_RDONLY), 2),
        lambda: (os.umask(0o77), sys.setrecursionlimit(500), gc.disable(), warnings.simplefilter("ignore")),
        lambda: np.seterr(over="raise"),
        lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 500),
        lambda: (signal.signal(signal.SIGUSR1, signal.SIG_IGN), signal.pthread_sigmask(signal.SIG_BLOCK, [12])),
    ],
)
def test_the_next_launch_and_the_caller_find_their_process_as_it_was(device, mischief):
    look = everywhere(lambda: print(settings()))
    own, before = settings(), {line.text for line in device.run(look).prints}
    harm, after = device.submit(everywhere(mischief)), device.submit(look)
    assert not harm.wait().findings
    assert [line.text for line in after.wait().prints] == [*before] * 12
    assert settings() == own


def test_the_next_leaf_has_its_stdout_back(device):
    graph = chain(*[lambda: setattr(sys, "stdout", None), lambda: print("heard")] * 4)
    assert len(device.run(graph, block_dim=1).prints) == 4


@on_processes
@pytest.mark.parametrize("host_cpus", [None, 1])
def test_a_worker_without_its_descriptors_is_replaced_and_the_device_keeps_its_state(boot, host_cpus):
    device = boot(host_cpus=host_cpus and psutil.Process().cpu_affinity()[:1], timeout=60)
    processes = family(device.run(everywhere(print, "before"), block_dim=32, cpus=[3, 4, 5, 6, 7]))
    results = [device.submit(each) for each in [everywhere(os.closerange, 0, 1 << 16), everywhere(print, "after")] * 3]
    assert [len(each.wait().prints) for each in results] == [0, 12] * 3
    assert len(family(results[-1].wait())) == len(processes)
    assert kinds(failure(device, wide(1), block_dim=32, cpus=[4, 5, 6, 7, 8]))[0] == "missing-scheduler"
    device.run(everywhere(lambda: signal.signal(signal.SIGSEGV, signal.SIG_IGN)))
    assert "in <lambda>" in str(failure(device, chain(lambda: signal.raise_signal(signal.SIGSEGV))))


@on_processes
def test_leaked_descriptors_do_not_pile_up_and_a_tidy_worker_stays(device):
    def count():
        return {line.text for line in device.run(everywhere(lambda: print(len(os.listdir("/proc/self/fd"))))).prints}

    before = count()
    for _ in range(3):
        device.run(everywhere(os.open, os.devnull, os.O_RDONLY))
    assert count() == before
    assert family(device.run(wide(9))) == family(device.run(everywhere(print)))


def test_a_slow_leaf_can_print(device):
    def leaf():
        time.sleep(0.11)  # past the end of the host's turn
        print("tile", 1, "done")

    graph = devemu.Graph()
    for _ in range(3):
        graph.add(leaf)
    assert [line.text for line in device.run(graph, block_dim=2).prints] == ["tile 1 done"] * 3


def stubborn():
    while True:
        with suppress(BaseException):
            time.sleep(600)


@pytest.mark.parametrize("blocking", [lambda gate: gate.leaf, lambda gate: stubborn])
@pytest.mark.slow(keep=1)
def test_the_timeout_ends_a_leaf_that_blocks(boot, tmp_path, blocking):
    device = boot(timeout=1)
    assert kinds(failure(device, chain(blocking(Gate(tmp_path))), block_dim=1))[0] == "timeout"
    device.reset()
