"""From what a user asks of a launch to its shape and its threads' CPUs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from devemu.findings import InputError
from devemu.profile.shape import checked_cpus, default_placement, launch_shape
from devemu.profile.spec import Profile
from devemu.profile.units import show_ids
from devemu.runtime.policies.base import Placement, Policy


def place(
    profile: Profile,
    policy: Policy | None = None,
    block_dim: int | None = None,
    cpus: Iterable[int] | None = None,
    schedulers: int | None = None,
    threads: int | None = None,
    max_aicpu: int | None = None,
) -> Placement:
    listed = None if cpus is None else checked_cpus(cpus)
    if listed and threads not in (None, len(listed)):
        raise InputError(f"{len(listed)} CPUs are listed for {threads} threads")
    threads = len(listed) if listed else threads
    shape = launch_shape(profile, block_dim, schedulers=schedulers, threads=threads, max_aicpu=max_aicpu)
    if policy and threads is None:
        shape = replace(shape, threads=policy.threads_for(shape))
    return Placement(shape, listed or default_placement(profile, shape.threads))


def placement_notes(profile: Profile, cpus: tuple[int, ...]) -> list[str]:
    """What is allowed, but would not happen on a healthy chip."""
    notes = [f"{count} threads share device CPU {cpu}" for cpu, count in Counter(cpus).items() if count > 1]
    if outside := set(cpus) - set(profile.aicpu.cpus):
        notes.append(f"device CPU {show_ids(outside)}: outside {profile.name}'s pool, {show_ids(profile.aicpu.cpus)}")
    return notes
