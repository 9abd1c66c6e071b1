"""The messages that upstream reports to the host on failure."""

import pytest
from support import failure, kinds, wide

STARTED = "ctrl: installing the signal handler"


def reports(result):
    return [each.partition("#trace.report: ")[2].rstrip('"') for each in result.log if " ReportTraceMsg\n" in each]


def test_a_healthy_round_reports_nothing(boot):
    assert reports(boot(settings={"runtime.log_level": "debug"}).run(wide(3))) == []


def test_a_failed_allocation_leaves_a_message_and_each_report_has_all_so_far(boot):
    faults = ["error@thread:0", "delay=1ms@thread:1", "error@thread:1/ALLOC_THREAD_ID"]
    error = failure(boot(policy="arrival", faults=faults), wide(3), schedulers=1, cpus=[4, 6])
    first = f"{STARTED}; thread 0: got no index on CPU 4"
    assert reports(error.result) == [first, f"{first}; thread 1: got no index on CPU 6"]


def test_a_scheduler_reports_even_when_its_error_is_masked(boot):
    error = failure(boot(faults="error@sche:1/DEV_TASK_RSP"), wide(3), block_dim=1)
    assert (kinds(error), reports(error.result)) == (["masked-error"], [STARTED])


@pytest.mark.parametrize(("fault", "reporters"), [("stall@ctrl", 1), ("error@ctrl", 2), ("error@ctrl/EXIT", 1)])
def test_ctrl_and_a_thread_that_waits_for_it_in_vain_report_and_leave_no_message(boot, fault, reporters):
    assert reports(failure(boot(faults=fault), wide(3), block_dim=1).result) == [STARTED] * reporters


def test_a_reset_clears_the_messages(boot):
    device = boot(faults=["error@thread:0", "error@sche:1/DEV_TASK_RSP:2"])
    assert "got no index" in reports(failure(device, wide(3), block_dim=1).result)[0]
    assert reports(failure(device, wide(3), block_dim=1).result) == [STARTED]


def test_host_simulation_reports_nothing(boot):
    device = boot(settings={"allocation.device_mode": False}, faults="error@thread:0")
    assert reports(failure(device, wide(3), block_dim=1).result) == []
