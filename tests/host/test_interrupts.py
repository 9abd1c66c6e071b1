"""Ctrl-C at any instruction leaves the device usable, for every thread."""

import gc
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import alive, chain, eventually, family, nothing, on_processes, wide

import devemu

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
PACKAGE = os.path.dirname(devemu.__file__)


def interrupted(action, at):
    """Raises KeyboardInterrupt before that one of devemu's instructions. Returns how many were counted."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        frame.f_trace_opcodes = True
        count += event == "opcode"
        if count == at:
            raise KeyboardInterrupt
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to have seen this before settrace
    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except (KeyboardInterrupt, devemu.DeviceError):
        pass
    finally:
        sys.settrace(earlier)
    return count


def run_some(device):
    out = device.tensor([0])
    device.run(chain(lambda: out.fill(1)), block_dim=1)


def recover_from_a_failure(device):
    for function in (lambda: 1 / 0, nothing):
        device.submit(chain(function), block_dim=1)
    device.synchronize()


def poll_and_reset(device):
    graph = devemu.Graph()
    graph.add_wait(device.signal())
    device.submit(graph, block_dim=1).done()
    device.reset()


def churn_tensors(device):
    tensors = [device.tensor(np.ones(size)) for size in (1, 100, 1, 300)]
    del tensors[1:3]
    device.tensor(np.ones(200))


@pytest.mark.parametrize("action", [run_some, recover_from_a_failure, poll_and_reset, churn_tensors])
@pytest.mark.slow(keep=2)
def test_the_device_works_after_an_interrupt_anywhere(boot, action, engine):
    device, stdout = boot("dav2201", timeout=60), sys.stdout
    kept = device.tensor([1, 2, 3])
    interrupted(lambda: action(device), None)
    instructions = interrupted(lambda: action(device), None)
    tries = int(os.environ.get("DEVEMU_INTERRUPTS", 8))
    assert instructions > 1000

    def check():
        out = device.tensor([0])
        device.run(chain(lambda: out.fill(kept.sum())), block_dim=1)
        assert out.numpy() == [6]

    with ThreadPoolExecutor(1) as other_thread:
        for at in random.Random(0).sample(range(1, instructions), min(tries, instructions - 1)):
            interrupted(lambda: action(device), at)
            assert sys.stdout is stdout
            other_thread.submit(check if engine == "process" else device.signal).result()
            check()


@on_processes
def test_closing_again_ends_what_an_interrupted_close_has_left(boot):
    instructions = interrupted(boot().close, None)
    for at in random.Random(0).sample(range(1, instructions), 4):
        device = boot("dav2201")
        processes = family(device.run(wide(1), block_dim=1))
        interrupted(device.close, at)
        device.close()
        eventually(lambda processes=processes: not alive(processes))


@pytest.mark.devemu(engine=["sim"])
def test_a_signal_handlers_exception_reaches_the_caller_past_a_leaf_that_catches_everything(device):
    def leaf():
        try:
            signal.raise_signal(signal.SIGUSR1)
        except KeyboardInterrupt:
            print("swallowed")

    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            device.run(chain(leaf))
        assert signal.getsignal(signal.SIGUSR1) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert device.run(wide(3)).leaves == 3


@pytest.mark.devemu(engine=["sim"])
def test_a_refused_call_from_another_thread_harms_nothing(device):
    submission = device.submit(wide(2))
    with ThreadPoolExecutor(1) as pool:
        for call in (lambda: device.run(wide(1)), submission.wait, submission.done, device.synchronize):
            assert "belongs to the thread" in str(pool.submit(call).exception())
    assert (submission.wait().leaves, device.run(wide(1)).round) == (2, 2)


def test_a_submission_keeps_its_device_alive(engine):
    submission = devemu.Device("dav2201", engine=engine).submit(wide(3))
    gc.collect()
    assert submission.wait().leaves == 3


@on_processes
@pytest.mark.slow
def test_the_timeout_bounds_the_wait_for_a_stopped_boot_process(boot):
    device = boot("dav2201", timeout=5)
    processes = family(device.run(wide(1), block_dim=1))
    processes[0].suspend()
    device.reset()
    assert device.run(wide(1), block_dim=1).ok
    assert not alive(processes)
