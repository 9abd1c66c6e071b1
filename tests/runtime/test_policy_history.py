"""Faults that PyPTO has fixed, by the fixing commit. The policy before the fix fails, and the one after passes."""

import pytest
from explorer_support import search

from devemu import Policy, Shared, builtin_policy
from devemu.runtime.policies.cluster_search import winning_cluster
from devemu.runtime.policies.die_quota import meet_on_distinct_cpus

ClusterSearch, ClusterWindow, DieQuota = map(builtin_policy, ("cluster-search", "cluster-window", "die-quota"))


class BarrierOfFive(DieQuota):
    def allocate(self, thread):
        thread.threads = 5
        return super().allocate(thread)


class QuotaWithoutBarrier(Policy):
    low, high = Shared(), Shared()

    def allocate(self, thread):
        half = thread.schedulers // 2
        if thread.cpu() > thread.max_aicpu // 2:
            return half + 1 + self.high.fetch_add(1)
        index = self.low.fetch_add(1) + 1
        return index if index <= half else -1


class QuotaWithoutFallback(QuotaWithoutBarrier):
    def allocate(self, thread):
        index = super().allocate(thread)
        meet_on_distinct_cpus(thread, thread.cpu())
        return index


class LastSchedulerClearsTheMask(ClusterSearch):
    def finish(self, thread, status):
        if thread.count_finished():
            thread.release_ring()
            thread.cpumask.store(0)
        return status


class DrawsTwiceWithoutAWinner(ClusterSearch):
    def allocate(self, thread):
        meet_on_distinct_cpus(thread, thread.cpu())
        if winning_cluster(thread.cpumask.load(), thread.schedulers) is None:
            self.by_arrival(thread)
        return self.by_arrival(thread)


class LastSchedulerReleasesTheRing(ClusterWindow):
    finish, leave = ClusterSearch.finish, ClusterSearch.leave


class TailSync(ClusterWindow):
    def leave(self, thread):
        thread.wait_until(lambda chosen: chosen >= thread.schedulers, thread.thread_idx, timeout=1200 * 10**9)
        super().leave(thread)


@pytest.mark.parametrize(
    ("before", "after", "launch", "conditions", "kind"),
    [
        pytest.param(BarrierOfFive, DieQuota, ("dav3510", 2, [[3, 5, 6]]), {}, "timeout", id="ed805084a"),
        pytest.param(
            QuotaWithoutBarrier,
            QuotaWithoutFallback,
            ("dav3510", 2, [[3, 4, 5]]),
            {"reuse": True},
            "missing-scheduler",
            id="a5c303772",
        ),
        pytest.param(
            LastSchedulerClearsTheMask, ClusterSearch, ("dav2201", 2, [[3, 4, 5]]), {}, "timeout", id="6249337b5"
        ),
        pytest.param(
            DrawsTwiceWithoutAWinner, ClusterSearch, ("dav2201", 2, [[3, 4]]), {}, "missing-scheduler", id="f2bece128"
        ),
        pytest.param(
            QuotaWithoutFallback, DieQuota, ("dav3510", 2, [[4, 5, 6]], 6), {}, "missing-scheduler", id="d71e130d9"
        ),
        pytest.param(
            LastSchedulerReleasesTheRing, ClusterWindow, ("dav2201", 2, [[3, 4, 5]]), {}, "timeout", id="204db1d1a"
        ),
        pytest.param(
            ClusterWindow, TailSync, ("dav2201", 2, [[3, 4, 5]]), {"reuse": True}, "missing-scheduler", id="64306878d"
        ),
    ],
)
def test_a_fault_of_upstreams(before, after, launch, conditions, kind):
    assert kind in search(before, *launch, **conditions).counterexamples
    assert not search(after, *launch, **conditions).counterexamples
