"""Starting the device's boot process before the command line has been parsed, where that looks like a run."""

import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from devemu.engines.processes.boot_link import BootLink, booting_early
from devemu.engines.processes.starting import is_as_good_as_fresh
from devemu.limits import is_limited

KERNELS = {"syncall": "devemu.workloads.syncall_kernel", "exponential": "devemu.ops.exponential_kernel"}
"""The module of each workload that is a kernel."""
_NEED_NO_PROCESSES = {"--help", "--version", "sim", "--engine=sim"}


def kernel_modules(workload: str) -> list[str]:
    return [module for name, module in KERNELS.items() if workload in (name, "demo")]


def device_modules(workload: str) -> list[str]:
    """Return what the boot process loads, so that each worker need not."""
    modules = [*kernels, "devemu.asc.names"] if (kernels := kernel_modules(workload)) else []
    return [*modules, "devemu.workloads.leaves"] if workload == "demo" else modules


@contextmanager
def for_the_demo(arguments: list[str]) -> Iterator[BootLink | None]:
    """A wrong guess costs only time. Whatever goes wrong here is met again, and reported, when `run` starts its own."""
    is_likely = all(each.startswith("--") for each in arguments[:1]) and _NEED_NO_PROCESSES.isdisjoint(arguments)
    has_room = not is_limited(resource.RLIMIT_AS) and not is_limited(resource.RLIMIT_DATA)
    with ExitStack() as stack:
        link = None
        if is_likely and has_room and is_as_good_as_fresh():
            with suppress(OSError):
                link = stack.enter_context(booting_early(device_modules("demo")))
        yield link
