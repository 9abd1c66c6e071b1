"""The signal handler's branches for an ignored signal and for a custom handler."""

import ctypes
import signal

import pytest
from support import chain, failure, kinds, on_processes, wide

import devemu

survivable = pytest.mark.parametrize("handler", ["ignore", "custom"])
# By the time that the delayed core goes on, the schedulers have left and the round is over.
AFTER_THE_ROUND = ["delay=1ms@core:0/DEV_TASK_WAIT_SYNC_STOP_NOTIFY", "SIGPIPE@core:0/WAIT_EXIT_NOTIFY"]


def settings(handler):
    return {"runtime.log_level": "info", "runtime.original_handler": handler}


def logged(result, words):
    return sum(words in record for record in result.log)


def test_by_default_a_signal_outside_a_round_ends_the_process(boot):
    error = failure(boot(faults=AFTER_THE_ROUND), wide(3), block_dim=1)
    assert (kinds(error), logged(error.result, "SIG_DFL")) == (["fatal-signal"], 1)


@pytest.mark.parametrize(
    ("handler", "words", "calls", "note"),
    [("ignore", "SIG_IGN", 0, "was ignored"), ("custom", "a custom one", 1, "went to the custom handler")],
)
def test_outside_a_round_the_process_carries_on(boot, handler, words, calls, note):
    device = boot(settings=settings(handler), faults=AFTER_THE_ROUND)
    result = device.run(wide(3), block_dim=1)
    assert (result.findings, result.leaves) == ([], 3)
    assert result.notes == [f"signal {signal.SIGPIPE:d} {note}, and its process carried on"]
    assert [logged(result, each) for each in (words, "OriginalHandler", "ResetRegAll")] == [1, calls, 0]
    following = device.run(wide(3), block_dim=1)
    assert (following.notes, logged(following, "SigAct")) == ([], 0)
    assert [thread.pid for thread in following.threads] == [thread.pid for thread in result.threads]


@survivable
def test_after_that_no_signal_resets_the_registers(boot, handler):
    device = boot("dav2201", settings=settings(handler), faults=[*AFTER_THE_ROUND, "SIGBUS@sche:1/DEV_TASK_RCV:2"])
    device.run(wide(3), block_dim=1)
    result = device.run(wide(3), block_dim=1)
    assert [logged(result, each) for each in ("already reset", "ResetRegAll", "OriginalHandler")] == [1, 0, 0]
    assert (result.leaves, result.device_seconds) == (3, 2)
    assert "was not passed on" in result.notes[0]


@survivable
def test_in_a_round_the_cores_are_stopped_under_a_scheduler_that_carries_on(boot, handler):
    device = boot("dav2201", settings=settings(handler), faults="SIGSEGV@sche:1/DEV_TASK_RCV")
    error = failure(device, wide(3), block_dim=1)
    assert kinds(error)[0] == "fatal-signal"
    assert "gave up waiting for GOODBYE" in error.findings[0].message
    assert [logged(error.result, each) for each in ("ResetRegAll", "OriginalHandler")] == [1, int(handler == "custom")]
    assert device.run(wide(3)).ok


@survivable
def test_after_the_reset_a_signal_goes_straight_to_the_original_handler(boot, handler):
    faults = ["SIGSEGV@sche:1/WAIT_CORE_EXIT", "SIGBUS@sche:1/EXIT"]
    device = boot(settings=settings(handler), faults=faults)
    error = failure(device, wide(3), block_dim=1)
    assert kinds(error) == ["fatal-signal"]
    assert [logged(error.result, each) for each in ("caught signal", "already reset")] == [1, 0]
    assert logged(error.result, "OriginalHandler") == {"ignore": 0, "custom": 2}[handler]
    assert [note.split()[1] for note in error.result.notes] == [f"{signal.SIGSEGV:d}", f"{signal.SIGBUS:d}"]
    assert device.run(wide(3)).notes == []


def read_null():
    ctypes.string_at(0)


@survivable
@pytest.mark.parametrize("earlier", [[], AFTER_THE_ROUND], ids=["first", "already reset"])
@on_processes
def test_a_true_fault_still_ends_its_process(boot, handler, earlier):
    device = boot(settings=settings(handler), faults=earlier)
    device.run(wide(1), block_dim=1)
    error = failure(device, chain(lambda: read_null()))
    assert kinds(error) == ["fatal-signal"]
    assert "SIGSEGV at address 0x0" in str(error)
    assert logged(error.result, "caught signal") == 1


def test_any_other_handler_is_refused():
    with pytest.raises(ValueError, match="ignore"):
        devemu.Device(settings=settings("SIG_IGN"))
