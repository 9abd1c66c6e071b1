"""Rules that span several keys of a profile."""

from collections.abc import Iterator
from itertools import pairwise

from devemu.profile.spec import MAX_THREADS, Profile

_REGISTER_SPAN = 64  # an emulated register is a word and its waiters


def contradictions(profile: Profile) -> Iterator[tuple[str, str]]:
    """Each key that cannot stand beside the others, with the reason."""
    cores = profile.cores
    if cores.aiv != 2 * cores.aic:
        yield "cores.aiv", f"expected twice cores.aic, which is {2 * cores.aic}, not {cores.aiv}"
    if len(cores.usable_slots) < cores.aic:
        yield "cores.slots", f"{len(cores.usable_slots)} usable slots cannot hold {cores.aic} cube cores"
    if not 2 <= len(profile.aicpu.cpus) <= MAX_THREADS:
        yield ("aicpu.cpus", f"expected 2 to {MAX_THREADS} CPUs (ctrl needs one), not {len(profile.aicpu.cpus)}")
    offsets = sorted(offset for offset in vars(profile.registers).values() if offset is not None)
    if any(offset % 8 for offset in offsets) or any(b - a < _REGISTER_SPAN for a, b in pairwise(offsets)):
        yield "registers", f"expected offsets that are multiples of 8 and at least {_REGISTER_SPAN} apart"
