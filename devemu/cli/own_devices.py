"""The devices that a script makes for itself under `devemu exec`. Their launches count as those of the default one."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import devemu
from devemu.diagnosis.causes import INTERRUPTED
from devemu.findings import CANNOT_CHECK, HOST_LIMIT
from devemu.host import device
from devemu.host.default_device import default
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
        keywords |= Device.imposed
        if default.settings:
            keywords["settings"] = {**(keywords.get("settings") or {}), **default.settings}
        if default.options["trace"]:
            keywords["trace"] = True
        super().__init__(default.imposed or profile, **keywords)
        Device.latest = self.profile, self.policy
        launcher = device.launcher_of(self)
        launcher.driver.on_result = _take
        launcher.on_return = lambda: None  # the warnings have been shown


def _take(job: Job, result: Result) -> None:
    """A launch that the script has stopped is no fault, and nor is a finding that is raised as another error."""
    findings = [each for each in result.findings if each != INTERRUPTED and each.kind not in (HOST_LIMIT, CANNOT_CHECK)]
    if findings or not result.findings:
        with suppress(OSError, ValueError):  # the script has closed a stream, and the driver must go on
            Device.take(f"round {job.round}" if job.round else job.describe_leaf(0), replace(result, findings=findings))


def supervise(imposed: dict[str, Any], take: Callable[[str, Result], None]) -> None:
    """Have `devemu.Device` be this one. The devices of devemu's own searches stay as they are."""
    Device.imposed, Device.take = imposed, take
    vars(devemu)["Device"] = Device
