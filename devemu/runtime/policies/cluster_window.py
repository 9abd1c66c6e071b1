"""Dav2201 in PyPTO 204db1d1a: threads inside the cluster bounds count up, and the others leave."""

from collections.abc import Mapping

from devemu.profile.spec import Profile
from devemu.profile.units import show_ids
from devemu.runtime.policies.base import SURPLUS, Placement, Policy
from devemu.runtime.thread import Thread


def window(profile: Profile) -> set[int]:
    return {cpu for cluster in profile.allocation.cluster_bounds for cpu in cluster}


class ClusterWindow(Policy):
    name = "cluster-window"

    def allocate(self, thread: Thread) -> int:
        """Count up inside the bounds, or anywhere in host simulation (AllocThreadIdxForDav2201)."""
        if thread.cpu() in window(self.profile) or not self.profile.allocation.device_mode:
            return self.by_arrival(thread)
        return SURPLUS

    def explain(self, placement: Placement, earlier: Mapping[Placement, int]) -> str | None:
        bounds = window(self.profile)
        inside = [cpu for cpu in placement.cpus if cpu in bounds]
        if len(inside) >= placement.shape.schedulers:
            return None
        return (
            f"Only {len(inside)} of the {len(placement.cpus)} threads landed inside the cluster bounds "
            f"(CPUs {show_ids(bounds)}), but {placement.shape.schedulers} must. Those on CPUs "
            f"{show_ids(set(placement.cpus) - bounds)} took -1 and left: the policy has no fallback."
        )
