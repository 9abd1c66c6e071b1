"""The devices that one test process keeps booted, and lends to one test at a time."""

import inspect
from typing import Any

from devemu.engines.processes import pinning
from devemu.findings import InputError, harmless
from devemu.host.device import Device, current_devices, launcher_of
from devemu.text import did_you_mean

_LAUNCH_KEYWORDS = ("block_dim", "cpus", "schedulers", "threads", "max_aicpu")
_KEPT = 4
_PRINTS_SHOWN = 50


class DevicePool:
    def __init__(self, worker: int, workers: int) -> None:
        cpus = pinning.host_cpus()
        share = pinning.share_of(cpus, worker, workers)
        self._host_cpus = share[: max(1, (pinning.cpu_quota() or len(cpus) * workers) // workers)]
        self._devices: dict[str, Device] = {}

    def lease(self, **keywords: Any) -> Device:
        """The keywords are those of Device, and those of Device.run, which become its defaults."""
        known = [*inspect.signature(Device).parameters, *_LAUNCH_KEYWORDS]
        for name in keywords.keys() - known:
            raise InputError(f"the devemu mark has no keyword {name!r}{did_you_mean(name, known)}")
        launch = {name: keywords.pop(name) for name in _LAUNCH_KEYWORDS if name in keywords}
        key = repr(sorted(keywords.items()))
        device = self._devices.pop(key, None)
        if device is None or not launcher_of(device).is_open:
            keywords.setdefault("host_cpus", self._host_cpus)
            device = Device(**keywords)
        self._devices[key] = device
        if len(self._devices) > _KEPT:
            self._devices.pop(next(iter(self._devices))).close()
        launcher_of(device).defaults = launch
        current_devices.append(device)
        return device

    def take_back(self, device: Device) -> None:
        """Wait for what the test has submitted, and raise any error that it left unread."""
        if launcher_of(device).is_open:
            current_devices.remove(device)
            try:
                device.synchronize()
            finally:
                device.reset()

    def close(self) -> None:
        for device in self._devices.values():
            device.close()


def report_sections(device: Device) -> list[tuple[str, str]]:
    """Return the titles and texts that a failed test's report gains."""
    results = launcher_of(device).recent_results()
    findings = [f"round {result.round}: {finding}" for result in results for finding in result.findings]
    prints = [line for result in results for line in result.prints][-_PRINTS_SHOWN:]
    sections = ("devemu findings", findings), ("devemu core prints", prints)
    return [(title, harmless("\n".join(lines))) for title, lines in sections if lines]
