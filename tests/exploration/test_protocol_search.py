import inspect
import sys
import textwrap

import pytest
from support import cli_json

from devemu.exploration.protocol import try_schedules
from devemu.runtime.dispatch import Dispatcher
from devemu.runtime.ports import CorePool
from devemu.runtime.ready import SharedQueue
from devemu.runtime.ring import DeviceTaskQueue
from devemu.runtime.scheduler import Scheduler


def test_the_protocol_passes():
    report = cli_json("explore", "--protocol", "--schedules", 20)
    assert (report["ok"], report["exhaustive"], report["schedules"]) == (True, False, 20)


BREAKAGES = {
    "ctrl overruns a task queue": (DeviceTaskQueue, "push", "tail - head < depth", "tail - head <= depth"),
    "a missed ACK is not made up for by FIN": (CorePool, "poll", "shown == pending | FIN or ", ""),
    "a missed FIN is not made up for by ACK": (CorePool, "poll", "[] if running == EMPTY else [running & LEAF]", "[]"),
    "the toggle never flips": (CorePool, "send_to", "port.toggle ^= TOGGLE", "pass"),
    "a ready queue has no lock": (SharedQueue, "_acquire", "self._lock.compare_exchange(0, 1)", "False"),
    "nobody is told that all has gone out": (Dispatcher, "count_sent", "self.graph.record.news.fetch_add(1)", "pass"),
    "HELLO is not cleared at the stop": (Scheduler, "_stop_cores", "port.mailbox.hello.store(0)", "pass"),
}


@pytest.mark.parametrize("name", BREAKAGES)
@pytest.mark.slow(keep=2)
def test_the_search_sees_a_broken_protocol(monkeypatch, name):
    owner, method, right, wrong = BREAKAGES[name]
    source = textwrap.dedent(inspect.getsource(getattr(owner, method)))
    assert source.count(right) == 1
    names = {}
    exec(source.replace(right, wrong), vars(sys.modules[owner.__module__]), names)
    with monkeypatch.context() as patched:
        patched.setattr(owner, method, names[method])
        seeds = next(filter(try_schedules, (range(start, start + 4) for start in range(0, 600, 4))), None)
    assert seeds
    assert not try_schedules(seeds)
