"""The devices that a script makes for itself under `devemu exec`. Their launches count as those of the default one."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import devemu
from devemu.diagnosis.causes import INTERRUPTED
from devemu.findings import CANNOT_CHECK, HOST_LIMIT, STOPPED, DeviceError, InputError
from devemu.host import device
from devemu.host.default_device import default
from devemu.host.graph.building import Graph
from devemu.host.launch.job import Job
from devemu.host.results import Result
from devemu.profile.spec import Profile


class Device(device.Device):
    imposed: ClassVar[dict[str, Any]] = {}
    """The command's options, which win over the script's keywords."""
    take: ClassVar[Callable[[str, Result], None]]
    latest: ClassVar[tuple[Profile, str] | None] = None
    """The profile and the policy of the last one that was made."""

    def __init__(self, profile: str | os.PathLike[str] | Profile = "dav3510", **keywords: Any) -> None:
        _submitting[:] = filter(_is_busy, _submitting)
        keywords |= Device.imposed
        profile = default.imposed or profile
        if default.settings and not isinstance(profile, Profile):  # another device's has them already
            keywords["settings"] = {**(keywords.get("settings") or {}), **default.settings}
        if default.options["trace"]:
            keywords["trace"] = True
        super().__init__(profile, **keywords)
        Device.latest = self.profile, self.policy
        launcher = device.launcher_of(self)
        launcher.driver.on_result = _take
        launcher.on_return = lambda: None  # the warnings have been shown

    def submit(self, graph: Graph, **shape: Any) -> device.Submission:
        if self not in _submitting:
            _submitting.append(self)
        return super().submit(graph, **shape)


_submitting: list[Device] = []
"""They are held, since one that nothing refers to is closed, and the script's variables go when it ends."""


def _is_busy(own: Device) -> bool:
    launcher = device.launcher_of(own)
    return launcher.is_open and launcher.driver.has_outstanding


def _take(job: Job, result: Result) -> None:
    """A launch that the script has stopped is no fault, and nor is a finding that is raised as another error."""
    findings = [each for each in result.findings if each != INTERRUPTED and each.kind not in (HOST_LIMIT, CANNOT_CHECK)]
    name = f"round {job.round}" if job.round else job.describe_leaf(0)
    notes = [*result.notes, STOPPED] if INTERRUPTED in result.findings else result.notes
    with suppress(OSError, ValueError):  # the script has closed a stream, and the driver must go on
        Device.take(name, replace(result, findings=findings, notes=notes))


def supervise(imposed: dict[str, Any], take: Callable[[str, Result], None]) -> None:
    """Have `devemu.Device` be this one. The devices of devemu's own searches stay as they are."""
    Device.imposed, Device.take = imposed, take
    vars(devemu)["Device"] = Device


def synchronize() -> None:
    """Let the launches end that the script has left at work, as at the end of a `with`."""
    for each in _submitting:
        with suppress(InputError):  # a simulated device is its own thread's, so its launches are stopped, with a note
            while _is_busy(each):
                with suppress(DeviceError):  # it has been shown, and later launches are still to come
                    each.synchronize()
                    break


def close() -> None:
    for each in _submitting:
        each.close()
