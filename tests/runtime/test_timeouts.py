import re
import time

import pytest
from support import chain, failure, kinds, nothing, statuses, wide

import devemu

PATIENT_CORES = {f"timeouts.core_{name}": 10**13 for name in ("first_task", "next_leaf", "goodbye")}


def first_logged(result, code):
    """The device time at which the code was first logged."""
    record = next(record for record in result.log if f"ErrCode: {code}! " in record)
    assert re.fullmatch(r'\[ERROR\] AICPU [\d.]+ \d+ \w+\n"ErrCode: F[0-9A-F]{5}! #[a-z.]+: .* timeout\."', record)
    return float(record.split()[2])


@pytest.mark.parametrize(
    ("fault", "leaves", "code", "seconds", "status"),
    [
        ("stall@ctrl", 1, "F72006", 60, 507000),
        ("stall@ctrl/INIT", 1, "F7200A", 10, 0x7200A),
        ("stall@core:0", 1, "F72002", 960, 507000),
        ("stall@core:0/DEV_TASK_RCV_MODEL", 2, "F72001", 10, 107020),
        ("stall@core:0/DEV_TASK_RCV_MODEL", 1, "F72001", 10, 507014),
    ],
)
def test_a_schedulers_timeouts(boot, fault, leaves, code, seconds, status):
    error = failure(boot("dav2201", faults=fault), wide(leaves, "aic"), block_dim=1)
    assert first_logged(error.result, code) == seconds
    assert kinds(error)[0] == "timeout"
    assert fault in error.findings[0].message
    assert f"status {status}" in error.findings[0].message
    if code == "F72006":
        assert statuses(error.result) == [status]
    else:  # the only scheduler is also the last to finish
        assert (statuses(error.result), kinds(error)[1:]) == ([0], ["masked-error"])


def test_an_empty_ring_times_out(boot):
    device = boot(faults="stall@ctrl:2")
    device.run(wide(1))
    error = failure(device, wide(1))
    assert first_logged(error.result, "F72006") == 60
    assert "a round in the ring" in str(error)


def test_aicpu_leaves_time_out(device):
    graph = devemu.Graph()
    graph.add_wait(device.signal())
    error = failure(device, graph)
    assert first_logged(error.result, "FA3000") == 10
    assert "status 507017" in str(error)


def test_ctrl_times_out_for_a_record(boot):
    device = boot(settings={"runtime.max_leaves": 3, "runtime.task_records": 1}, faults="stall@sche:1")
    error = failure(device, wide(9), block_dim=1)
    assert first_logged(error.result, "F73008") == 60
    assert error.result.threads[0].status == 507000


def test_ctrl_carries_on_after_waiting_for_the_handshake(boot):
    settings = {"runtime.ctrl_awaits_handshake": True} | PATIENT_CORES
    device = boot(settings=settings, faults=["delay=20min@sche:1", "delay=5min@ctrl/EXIT"])
    assert device.run(wide(1), block_dim=1).device_seconds == (16 + 5) * 60
    assert device.run(wide(1), block_dim=1).device_seconds == 0


@pytest.mark.parametrize(
    ("profile", "fault", "seconds", "last_word"),
    [
        ("dav2201", "stall@sche:1", 5, 9),
        ("dav3510", "stall@sche:1", 0.25, 9),
        ("dav2201", "stall@sche:1/DEV_TASK_SCHED_EXEC", 6, 10),
    ],
)
def test_a_core_counts_cycles(boot, profile, fault, seconds, last_word):
    error = failure(boot(profile, faults=fault), wide(1), block_dim=1)
    assert first_logged(error.result, "F72007") == seconds
    assert f"last word {last_word}" in str(error)


def test_a_core_that_gets_stop_without_goodbye_times_out(boot):
    # After a handshake timeout the scheduler resets the cores that did answer. The delay makes sure that
    # ctrl's device task is there to be posted to them: without one, a core does not look for STOP.
    faults = ["stall@core:15", "delay=1s@sche:1"]
    settings = PATIENT_CORES | {"timeouts.core_goodbye": 350_000_000}
    error = failure(boot("dav2201", settings=settings, faults=faults), wide(1), block_dim=8)
    assert first_logged(error.result, "F72007") == 1 + 960 + 7
    assert "last word 11" in str(error)


def test_a_whole_device_task_is_timed_at_the_thousandth_leaf(boot):
    device = boot(
        settings={"timeouts.core_whole_task": 1000},
        faults=[f"delay=1ms@core:0/DEV_TASK_WAIT_RCV_FIRST_LEAF_TASK:{round}" for round in (1, 2)],
    )
    device.run(wide(999, "aic"), block_dim=1)
    assert "last word 15" in str(failure(device, wide(1000, "aic"), block_dim=1))


def test_a_wait_without_any_limit_is_a_deadlock(boot):
    error = failure(boot(faults="stall@sche:2/DEV_TASK_SYNC_CORE_STOP"), wide(1))
    assert kinds(error) == ["deadlock"]
    assert re.search(r"schedulers 1, 3-5 +the other schedulers .* \(absent: 2\)", str(error))


def test_wall_time_is_not_device_time(boot):
    device = boot(settings={"timeouts.dispatch": "1 ns", "timeouts.core_next_leaf": 1})
    assert device.run(chain(lambda: time.sleep(0.3), nothing)).device_seconds == 0


def test_a_short_delay_is_harmless(boot):
    assert boot(faults="delay=50ms@thread:3").run(wide(100), block_dim=32).device_seconds == 0.05


@pytest.mark.slow
def test_a_runaway_leaf_is_stopped_and_its_stack_shown(boot):
    def spin_for_ever():
        while True:
            pass

    device = boot(timeout=5)
    error = failure(device, chain(lambda: print("before"), spin_for_ever))
    assert kinds(error) == ["timeout"]
    assert re.search(rf'(?s)leaf 1 \(spin_for_ever\).*File "{re.escape(__file__)}".*in spin_for_ever', str(error))
    assert [line.text for line in error.result.prints] == ["before"]
