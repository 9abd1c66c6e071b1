"""The device, as a user drives it."""

import math
import os
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from types import TracebackType
from typing import Any, NoReturn, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from devemu.aicore.kernels import Kernel
from devemu.engines.base import Engine
from devemu.engines.choice import EngineChoice, EngineName
from devemu.engines.processes.engine import ProcessEngine
from devemu.engines.processes.pinning import host_cpus as allowed_host_cpus
from devemu.findings import InputError
from devemu.host.driver import Driver
from devemu.host.graph.building import Graph
from devemu.host.launch.faults import parse_fault
from devemu.host.launch.job import Job
from devemu.host.launch.placement import DeviceOs, PlacementName, place
from devemu.host.launch.policies import PolicyChoice, find_policy
from devemu.host.launcher import Launcher, collect
from devemu.host.results import Result
from devemu.host.shipping import ship
from devemu.host.tensor import HostSignal, Tensor
from devemu.host.tracebacks import without_own_frames
from devemu.limits import naming_limits
from devemu.machine.kernels import CheckMode
from devemu.modelcheck.strategies import RandomWalk
from devemu.profile.loading import load_profile
from devemu.profile.shape import whole_number
from devemu.profile.spec import Profile
from devemu.profile.units import show_ids
from devemu.runtime.system import Configuration
from devemu.shipping.arguments import Signal

DEFAULT_TIMEOUT = 600.0

current_devices: list["Device"] = []
"""Those of the open `with` blocks, the innermost last."""


class Submission:
    """A launch that has been submitted. Device time passes only while the host is in one of these calls."""

    def __init__(self, device: "Device", job: Job) -> None:
        self._device = device  # a device that nothing refers to is closed
        self._driver = launcher_of(device).driver
        self._job = job

    def __reduce__(self) -> NoReturn:
        raise TypeError("a submission stays on the host")

    def done(self, seconds: float = 0) -> bool:
        """Return whether the launch is over, after waiting up to `seconds` for that."""
        return self._driver.wait(self._job, seconds)

    def wait(self) -> Result:
        """Return the launch's result, or raise DeviceError if a finding is an error."""
        __tracebackhide__ = True  # from pytest's reports
        with without_own_frames:
            self._driver.wait(self._job)
            result = collect(self._job)
        launcher_of(self._device).returning()
        return result

    @property
    def leaves_done(self) -> int:
        """Return how many leaves the cores have completed so far."""
        return self._driver.completed_leaves(self._job)


class Device:
    """A device is one emulated chip.

    Making one boots it. Put data in with `tensor`, build a `Graph`, and `run` it as often as you like.
    A launch that goes wrong raises `DeviceError`; the device then resets itself, keeps its tensors, and
    runs the next graph. Leaving the `with` block, or `close`, ends its processes.
    """

    @naming_limits()
    def __init__(
        self,
        profile: str | os.PathLike[str] | Profile = "dav3510",
        *,
        engine: EngineName | EngineChoice = "process",
        policy: PolicyChoice = None,
        cxxflags: str | Iterable[str] = (),
        placement: PlacementName = "fixed",
        seed: int = 0,
        check: CheckMode = "error",
        timeout: float | None = DEFAULT_TIMEOUT,
        settings: Mapping[str, object] | None = None,
        faults: str | Iterable[str] = (),
        host_cpus: Iterable[int] | None = None,
        trace: bool = False,
        dump_tensors: str | os.PathLike[str] | None = None,
    ) -> None:
        """
        profile: a built-in name, the path of a YAML file, or another device's `profile`.
        engine: "process", or "sim" to run everything in this process, in an order that `seed` fixes.
        policy: the thread-allocation policy, in place of the profile's: a name, FILE.py:CLASS, FILE.cpp
            or a class.
        cxxflags: for the compiler of FILE.cpp, as one string or a list.
        placement: where threads land when no CPUs are named: "fixed", "random" or "late", drawn by `seed`.
        check: what the checker's findings are: "error", "warn" (it carries on) or "off".
        timeout: seconds of wall time that the host waits for one launch; None for no limit.
        settings: values for the profile's dotted keys, such as {"switches.double_issue": False}.
        faults: what to inject, each as WHAT@WHO[/POINT][:ROUND].
        host_cpus: the host CPUs to use, in place of the caller's whole affinity set.
        trace: whether each Result has a `trace`.
        dump_tensors: a folder for each leaf's tensors as .npy files, before it runs and after.
        """
        if isinstance(profile, Profile) and settings:
            raise InputError("settings go with a profile's name or path, not with a loaded profile")
        chip = profile if isinstance(profile, Profile) else load_profile(profile, settings)
        chosen = find_policy(policy, chip.allocation.policy, cxxflags)
        new_os = partial(DeviceOs, chip, placement, whole_number("seed", seed, -(2**63), 2**64))
        new_os()  # refuses a bad placement before anything is started
        injected = tuple(parse_fault(each, chip) for each in ([faults] if isinstance(faults, str) else faults))
        if check not in get_args(CheckMode):
            raise InputError(f"check must be 'error', 'warn' or 'off', not {check!r}")
        if not isinstance(trace, bool):
            raise TypeError(f"trace must be True or False, not {trace!r}; write the file with result.trace.save(path)")
        traces = trace or chip.switches.perf_trace or chip.switches.perf_evt
        folder = None if dump_tensors is None else _dump_folder(dump_tensors, chip)
        timeout = checked_timeout(timeout)
        choice = engine if isinstance(engine, EngineChoice) else EngineChoice(engine)
        configuration = Configuration(chip, chosen, injected, check, traces, folder, choice.is_timed)

        driver = Driver(_make_engine(choice, configuration, seed, host_cpus, timeout), timeout)
        driver.gm.device = weakref.ref(self)
        self._launcher = Launcher(driver, new_os)
        self._finalizer = weakref.finalize(self, driver.close)
        try:
            driver.boot(place(chip, chosen).shape.threads)
        except BaseException:
            self.close()
            raise

    @property
    def profile(self) -> Profile:
        """Return the chip's description, with the settings applied. Its attributes are the profile's keys."""
        return self._launcher.configuration.profile

    @property
    def policy(self) -> str:
        """Return the name of the thread-allocation policy."""
        return self._launcher.configuration.policy.name

    def tensor(self, values: ArrayLike) -> Tensor:
        """Copy an array into GM."""
        array = np.asarray(values)
        tensor = Tensor(self._launcher.driver.gm, array.shape, array.dtype)
        tensor.write(array)
        return tensor

    def signal(self) -> Signal:
        """Return a new signal, at 0, for `Graph.add_wait`."""
        return HostSignal(self._launcher.driver.gm)

    def run(
        self,
        graph: Graph,
        *,
        block_dim: int | None = None,
        cpus: Iterable[int] | None = None,
        schedulers: int | None = None,
        threads: int | None = None,
        max_aicpu: int | None = None,
        ctrl_block_num: int | None = None,
        schedule: str | None = None,
    ) -> Result:
        """Submit a round, and wait for it."""
        with without_own_frames:
            self._launcher.driver.check_caller()
            shape = {"block_dim": block_dim, "schedulers": schedulers, "threads": threads, "max_aicpu": max_aicpu}
            return self._launcher.run(self._launcher.graph_job(graph, ctrl_block_num, schedule, cpus=cpus, **shape))

    def submit(
        self,
        graph: Graph,
        *,
        block_dim: int | None = None,
        cpus: Iterable[int] | None = None,
        schedulers: int | None = None,
        threads: int | None = None,
        max_aicpu: int | None = None,
        ctrl_block_num: int | None = None,
        schedule: str | None = None,
    ) -> Submission:
        """Queue one round and return, unless 64 launches are outstanding already.

        block_dim: cube cores to launch, each with its two vector cores; by default all.
        cpus: the device CPU of each thread, which also sets their number.
        schedulers, threads, max_aicpu: replace the host's arithmetic for S, N and maxAicpuNum.
        ctrl_block_num: launch so many cube cores instead, but keep the program and its schedulers.
        schedule: the order of the threads' steps in allocation, as `explore` prints it.
        """
        shape = {"block_dim": block_dim, "schedulers": schedulers, "threads": threads, "max_aicpu": max_aicpu}
        with without_own_frames:
            job = self._launcher.graph_job(graph, ctrl_block_num, schedule, cpus=cpus, **shape)
            self._launcher.submit(job)
        return Submission(self, job)

    def launch(self, kernel: Kernel, /, *args: Any, blocks: int = 1, **keywords: Any) -> Result:
        """Run a kernel's blocks directly on the cores, after what has been submitted, and wait for them.

        Tensors arrive as GlobalAddress. numpy arrays do too: they are copied in, and back afterwards.
        """
        with without_own_frames:
            return self._launcher.launch(kernel, blocks, args, keywords)

    @property
    def ffts_address(self) -> int:
        """Return the address of the sync unit's control area, for `asc.set_ffts_base_addr`."""
        return self._launcher.driver.system.header.ffts.address

    def synchronize(self) -> None:
        """Wait for everything submitted. Raise the first DeviceError that no `wait` has raised."""
        with without_own_frames:
            self._launcher.synchronize()

    def reset(self) -> None:
        """Stop what is outstanding, and start again from round 1 as after power-on. Tensors stay."""
        self._launcher.reset()

    def close(self) -> None:
        """End the device's processes at once. Tensors can still be read."""
        current_devices[:] = [device for device in current_devices if device is not self]
        self._launcher.close()
        self._finalizer.detach()

    def __enter__(self) -> Self:
        current_devices.append(self)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        exits_well = _is_success(error) and not self._launcher.driver.is_inherited
        try:
            if self._launcher.is_open and (kind is None or exits_well):
                with without_own_frames:
                    self.synchronize()
        finally:
            self.close()

    def __repr__(self) -> str:
        return f"<Device {self.profile.name}{'' if self._launcher.is_open else ', closed'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} stays on the host")


def launcher_of(device: Device) -> Launcher:
    return device._launcher


def _is_success(error: BaseException | None) -> bool:
    return isinstance(error, SystemExit) and isinstance(error.code, int | None) and not error.code


def _make_engine(
    choice: EngineChoice,
    configuration: Configuration,
    seed: int,
    host_cpus: Iterable[int] | None,
    timeout: float | None,
) -> Engine:
    if choice.name not in get_args(EngineName):
        raise InputError(f"engine must be 'process' or 'sim', not {choice.name!r}")
    if choice.name == "process":
        shipped = ship(configuration, None).data
        return ProcessEngine(configuration, shipped, _checked_host_cpus(host_cpus), timeout, choice.boot)
    from devemu.engines.simulation.engine import SimulationEngine  # the default command starts sooner without it

    return SimulationEngine(configuration, choice.strategy or RandomWalk(seed))


def checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and (isinstance(timeout, bool) or not isinstance(timeout, int | float)):
        raise TypeError(f"timeout must be a number of seconds or None, not {timeout!r}")
    if timeout is not None and (timeout <= 0 or math.isnan(timeout)):
        raise InputError(f"timeout must be above 0 seconds, not {timeout}")
    return timeout


def _dump_folder(path: str | os.PathLike[str], profile: Profile) -> str:
    if not profile.switches.tensor_dump:
        raise InputError("tensors cannot be dumped while switches.tensor_dump is false")
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {os.fspath(path)} for tensors: {error.strerror}") from None
    return os.path.abspath(path)


def _checked_host_cpus(wanted: Iterable[int] | None) -> list[int]:
    allowed = allowed_host_cpus()
    chosen = set(allowed if wanted is None else wanted)
    if not chosen or not chosen <= set(allowed):
        raise InputError(f"host_cpus must be some of the CPUs that this process may use: {show_ids(allowed)}")
    return [cpu for cpu in allowed if cpu in chosen]
