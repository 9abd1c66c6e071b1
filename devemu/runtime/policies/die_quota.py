"""Dav3510 in PyPTO 204db1d1a: each die has a quota of indices, first come first served.

After a barrier over N distinct CPUs, the claims stand if each die's highest claim is its target.
Otherwise all threads renumber by arrival. Each atomic step is upstream's.
"""

from collections import Counter
from collections.abc import Mapping

from devemu.machine.interface import Cell
from devemu.profile.units import show_ids
from devemu.runtime.policies.base import SURPLUS, Placement, Policy, Shared
from devemu.runtime.thread import Thread

_MASK_BITS = 32  # upstream shifts and counts an int


class DieQuota(Policy):
    name = "die-quota"

    die0_claims = Shared()
    die1_claims = Shared()
    die0_highest = Shared(-1, kept=True)  # never reset: the source of the stale-maxima fault
    die1_highest = Shared(-1, kept=True)

    def allocate(self, thread: Thread) -> int:
        cpu, die0_quota = thread.cpu(), thread.schedulers // 2
        if cpu <= thread.max_aicpu // 2:
            index = _claim(self.die0_claims, die0_quota, first_index=1)
            _raise_to(self.die0_highest, index)
        else:
            index = _claim(self.die1_claims, thread.schedulers - die0_quota, first_index=die0_quota + 1)
            _raise_to(self.die1_highest, index)

        meet_on_distinct_cpus(thread, cpu)

        counter = thread.thread_idx.load()
        while True:  # upstream stops after 100 tries, but a thread can lose this race only N - 1 times
            claims_stand = (self.die0_highest.load(), self.die1_highest.load()) == (die0_quota, thread.schedulers)
            wanted = index if claims_stand else counter + 1
            if wanted == counter or counter == (counter := thread.thread_idx.compare_exchange(counter, wanted)):
                return wanted

    def explain(self, placement: Placement, earlier: Mapping[Placement, int]) -> str | None:
        return shared_bit(placement) or _stale_maximum(placement, earlier)


def meet_on_distinct_cpus(thread: Thread, cpu: int) -> None:
    thread.cpumask.fetch_or(1 << cpu % _MASK_BITS)
    thread.require(lambda mask: mask.bit_count() == thread.threads, thread.cpumask)


def _claim(claims: Cell, quota: int, first_index: int) -> int:
    taken = 0
    while taken < quota:
        if taken == (taken := claims.compare_exchange(taken, taken + 1)):
            return first_index + taken
    return SURPLUS


def _raise_to(highest: Cell, index: int) -> None:
    seen = highest.load()
    while index > seen and seen != (seen := highest.compare_exchange(seen, index)):
        pass


def shared_bit(placement: Placement) -> str | None:
    bits = Counter(cpu % _MASK_BITS for cpu in placement.cpus)
    bit, sharers = bits.most_common(1)[0]
    if sharers == 1:
        return None
    cpus = sorted({cpu for cpu in placement.cpus if cpu % _MASK_BITS == bit})
    cause = f"{sharers} threads share CPU {cpus[0]}"
    if cpus[1:]:
        cause = f"CPUs {show_ids(cpus)} share bit {bit} of a {_MASK_BITS}-bit mask"
    return f"{cause}, so cpumask gets {len(bits)} of the {len(placement.cpus)} bits that the barrier waits for."


def _dies(placement: Placement) -> list[tuple[list[int], int, int]]:
    """For each die: its CPUs, its quota, and the highest index that its threads claim."""
    split, schedulers = placement.shape.max_aicpu // 2, placement.shape.schedulers
    low, high = ([cpu for cpu in placement.cpus if cpu <= split], [cpu for cpu in placement.cpus if cpu > split])
    half = schedulers // 2
    return [
        (low, half, min(len(low), half)),
        (high, schedulers - half, min(half + len(high), schedulers) if high else SURPLUS),
    ]


def _stale_maximum(placement: Placement, earlier: Mapping[Placement, int]) -> str | None:
    split, schedulers = placement.shape.max_aicpu // 2, placement.shape.schedulers
    for die, (cpus, quota, _) in enumerate(_dies(placement)):
        target = (schedulers // 2, schedulers)[die]
        rounds = [
            first
            for past, first in earlier.items()
            if past.shape.threads != past.shape.schedulers and _dies(past)[die][2] == target
        ]
        if len(cpus) < quota and rounds:
            return (
                f"Die {die} (CPU ids {('up to', 'above')[die]} {split}) had {len(cpus)} "
                f"CPU{'s' * (len(cpus) != 1)} ({show_ids(cpus)}) for a quota of {quota}. The threads should have "
                f"renumbered by arrival, but round {min(rounds)}'s stale maxima hid the shortage: "
                f"die{die}MaxThreadIdx is never reset and still says {target}."
            )
    return None
