"""The device, as a user drives it."""

import math
import os
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from types import TracebackType
from typing import Any, Literal, NoReturn, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from devemu.aicore.kernels import Kernel
from devemu.engines.base import Engine
from devemu.engines.processes.engine import ProcessEngine
from devemu.engines.processes.pinning import host_cpus as allowed_host_cpus
from devemu.engines.simulation.strategies import RandomWalk, Strategy
from devemu.findings import HOST_LIMIT, DeviceError, HostLimitError, InputError
from devemu.host.driver import Driver, Job
from devemu.host.graph.building import Graph
from devemu.host.graph.image import awaited_signals, image_of, ship_calls, structure_of
from devemu.host.launch.direct import DirectLaunch
from devemu.host.launch.faults import parse_fault
from devemu.host.launch.placement import DeviceOs, PlacementName, place, placement_notes
from devemu.host.launch.policies import PolicyChoice, find_policy
from devemu.host.launch.schedules import parse_schedule
from devemu.host.launch.subjects import Leaves
from devemu.host.results import Result
from devemu.host.shipping import ship
from devemu.host.tensor import HostSignal, Tensor
from devemu.limits import naming_limits
from devemu.machine.kernels import CheckMode
from devemu.profile.loading import load_profile
from devemu.profile.shape import checked_block_dim, whole_number
from devemu.profile.spec import Profile
from devemu.profile.units import show_ids
from devemu.runtime.policies.base import Placement
from devemu.runtime.system import Configuration
from devemu.shipping.arguments import Signal

DEFAULT_TIMEOUT = 600.0
EngineName = Literal["process", "sim"]

current_devices: list["Device"] = []
"""Those of the open `with` blocks, the innermost last."""


class Submission:
    """A launch that has been submitted. Device time passes only while the host is in one of these calls."""

    def __init__(self, device: "Device", job: Job) -> None:
        self._device = device  # a device that nothing refers to is closed
        self._driver = device._driver
        self._job = job

    def __reduce__(self) -> NoReturn:
        raise TypeError("a submission stays on the host")

    def done(self, seconds: float = 0) -> bool:
        """Whether the launch is over, after waiting up to `seconds` for that."""
        return self._driver.wait(self._job, seconds)

    def wait(self) -> Result:
        """Return the launch's result, or raise DeviceError if a finding is an error."""
        __tracebackhide__ = True  # from pytest's reports
        self._driver.wait(self._job)
        return _collect(self._job)

    @property
    def leaves_done(self) -> int:
        """How many leaves the cores have completed so far."""
        return self._driver.completed_leaves(self._job)


class Device:
    """One emulated chip.

    Making one boots it. Put data in with `tensor`, build a `Graph`, and `run` it as often as you like.
    A launch that goes wrong raises `DeviceError`; the device then resets itself, keeps its tensors, and
    runs the next graph. Leaving the `with` block, or `close`, ends its processes.
    """

    _is_timed = False

    @naming_limits()
    def __init__(
        self,
        profile: str | os.PathLike[str] | Profile = "dav3510",
        *,
        engine: EngineName = "process",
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
        self._profile = profile if isinstance(profile, Profile) else load_profile(profile, settings)
        self._policy = find_policy(policy, self._profile.allocation.policy, cxxflags)
        self._new_os = partial(DeviceOs, self._profile, placement, whole_number("seed", seed, -(2**63), 2**64))
        self._os = self._new_os()
        self._faults = tuple(
            parse_fault(each, self._profile) for each in ([faults] if isinstance(faults, str) else faults)
        )
        if check not in get_args(CheckMode):
            raise InputError(f"check must be 'error', 'warn' or 'off', not {check!r}")
        if not isinstance(trace, bool):
            raise TypeError(f"trace must be True or False, not {trace!r}; write the file with result.trace.save(path)")
        switches = self._profile.switches
        self._traces = trace or switches.perf_trace or switches.perf_evt
        folder = None if dump_tensors is None else _dump_folder(dump_tensors, self._profile)
        configuration = Configuration(
            self._profile, self._policy, self._faults, check, self._traces, folder, self._is_timed
        )
        timeout = checked_timeout(timeout)
        if engine not in get_args(EngineName):
            raise InputError(f"engine must be 'process' or 'sim', not {engine!r}")
        runner: Engine
        if engine == "sim":
            from devemu.engines.simulation.engine import SimulationEngine

            runner = SimulationEngine(configuration, self._strategy(seed))
        else:
            runner = ProcessEngine(
                configuration, ship(configuration, None).data, _checked_host_cpus(host_cpus), timeout
            )
        self._launch_defaults: dict[str, Any] = {}
        self._unchecked: list[Job] = []
        self._open: Driver | None = Driver(runner, timeout)
        self._open.gm.device = weakref.ref(self)
        self._close = self._open.close
        self._finalizer = weakref.finalize(self, self._open.close)
        try:
            self._open.boot(place(self._profile, self._policy).shape.threads)
        except BaseException:
            self.close()
            raise

    @property
    def profile(self) -> Profile:
        """The chip's description, with the settings applied. Its attributes are the profile's keys."""
        return self._profile

    @property
    def policy(self) -> str:
        """The name of the thread-allocation policy."""
        return self._policy.name

    @property
    def _driver(self) -> Driver:
        if self._open is None:
            raise InputError("the device is closed")
        return self._open

    def tensor(self, values: ArrayLike) -> Tensor:
        """Copy an array into GM."""
        array = np.asarray(values)
        tensor = Tensor(self._driver.gm, array.shape, array.dtype)
        tensor.write(array)
        return tensor

    def signal(self) -> Signal:
        """A new signal, at 0, for `Graph.add_wait`."""
        return HostSignal(self._driver.gm)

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
        """`submit`, then wait."""
        self._driver.check_caller()
        placement = self._place(
            block_dim=block_dim, cpus=cpus, schedulers=schedulers, threads=threads, max_aicpu=max_aicpu
        )
        return self._run(self._graph_job(graph, placement, ctrl_block_num, schedule))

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
        placement = self._place(
            block_dim=block_dim, cpus=cpus, schedulers=schedulers, threads=threads, max_aicpu=max_aicpu
        )
        job = self._graph_job(graph, placement, ctrl_block_num, schedule)
        self._driver.submit(job)
        if len(self._unchecked) % 64 == 63:
            self._unchecked = [each for each in self._unchecked if _may_hide_an_error(each)]
        self._unchecked.append(job)
        return Submission(self, job)

    def launch(self, kernel: Kernel, /, *args: Any, blocks: int = 1, **keywords: Any) -> Result:
        """Run a kernel's blocks directly on the cores, after what has been submitted, and wait for them.

        Tensors arrive as GlobalAddress. numpy arrays do too: they are copied in, and back afterwards.
        """
        return self._launch(kernel, blocks, args, keywords)

    @property
    def ffts_address(self) -> int:
        """Of the sync unit's control area, for `asc.set_ffts_base_addr`."""
        return self._driver.system.header.ffts.address

    def _launch(self, kernel: Kernel, blocks: int, args: tuple[Any, ...], keywords: dict[str, Any]) -> Result:
        launch = DirectLaunch(self._profile, self._driver.gm, kernel, blocks, args, keywords)
        launch.job.structure = launch.structure() if self._traces else None
        result = self._run(launch.job)
        launch.copy_back()
        return result

    def synchronize(self) -> None:
        """Wait for everything submitted. Raise the first DeviceError that no `wait` has raised."""
        self._driver.wait_for_all()
        for job in self._unchecked:
            if not job.is_collected:
                self._driver.wait(job)
                _collect(job)
        self._unchecked.clear()

    def reset(self) -> None:
        """Stop what is outstanding, and start again from round 1 as after power-on. Tensors stay."""
        self._driver.reset()
        self._os = self._new_os()
        self._unchecked.clear()

    def close(self) -> None:
        """End the device's processes at once. Tensors can still be read."""
        self._open = None
        current_devices[:] = [device for device in current_devices if device is not self]
        self._unchecked.clear()
        self._close()
        self._finalizer.detach()

    def __enter__(self) -> Self:
        current_devices.append(self)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if self._open and kind is None:
                self.synchronize()
        finally:
            self.close()

    def __repr__(self) -> str:
        return f"<Device {self._profile.name}{'' if self._open else ', closed'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self!r} stays on the host")

    def _place(self, **asked: Any) -> Placement:
        given = {name: value for name, value in asked.items() if value is not None}
        given = self._launch_defaults | given
        placement = place(self._profile, self._policy, **given)
        return placement if "cpus" in given else self._os.land(placement)

    @staticmethod
    def _strategy(seed: int) -> Strategy:
        return RandomWalk(seed)

    def _recent_results(self) -> list[Result]:
        return list(self._open.recent) if self._open else []

    def _run(self, job: Job) -> Result:
        self._driver.run(job)
        return _collect(job)

    def _graph_job(self, graph: Graph, placement: Placement, ctrl_block_num: int | None, schedule: str | None) -> Job:
        if not isinstance(graph, Graph):
            raise TypeError(f"expected a Graph, not {graph!r}")
        blocks = placement.shape.block_dim
        if ctrl_block_num not in (None, 0):
            blocks = checked_block_dim(self._profile, ctrl_block_num, "ctrl_block_num")
        dies_are_served = self._profile.has_dies_and_mix_groups and 2 <= placement.shape.schedulers <= blocks
        image = image_of(graph, self._profile, dies_are_served)
        shipments = ship_calls(graph, image, self._driver.gm)
        leaves = Leaves(graph, image)
        return Job(
            placement,
            (blocks, 2 * blocks),
            image.data,
            {offset: shipment.data for (offset, _), shipment in zip(image.tasks, shipments, strict=True)},
            [*awaited_signals(graph, self._driver.gm), *(each for one in shipments for each in one.residents)],
            leaves.name,
            leaves,
            [*placement_notes(self._profile, placement.cpus), *(note for one in shipments for note in one.notes)],
            schedule=parse_schedule(schedule, placement.shape.threads) if schedule else b"",
            delays=self._os.delays(placement.shape.threads),
            awaits_signals=bool(graph._awaited),
            structure=structure_of(graph, image) if self._traces else None,
        )


def _collect(job: Job) -> Result:
    __tracebackhide__ = True  # from pytest's reports
    job.is_collected = True
    result = job.result
    assert result
    for finding in result.findings:
        if finding.kind == HOST_LIMIT:
            raise HostLimitError(finding.message.partition("\n")[0])
    if not result.ok:
        raise DeviceError(result.findings, result)
    return result


def _may_hide_an_error(job: Job) -> bool:
    return not job.is_collected and not (job.result and job.result.ok)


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
