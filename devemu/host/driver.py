"""The driver: puts launches on the streams, waits for them, and resets the device after a fault."""

import math
import os
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from devemu.diagnosis.causes import INTERRUPTED, diagnose
from devemu.diagnosis.evidence import Ending, Evidence
from devemu.engines.base import Engine, Stop
from devemu.findings import Finding, InputError
from devemu.host.gm import GlobalMemory
from devemu.host.heap import Heap
from devemu.host.launch.subjects import Subjects
from devemu.host.results import Result
from devemu.host.tensor import Resident
from devemu.host.turns import Turns
from devemu.limits import naming_limits
from devemu.machine.kernels import Geometry
from devemu.machine.layout import HEAP_SIZE, NOT_YET, STREAM_DEPTH, DeviceTask, Launch, Program
from devemu.machine.recording.events import Footprints, Injected, Noted
from devemu.machine.recording.trace import log_lines, trace_size
from devemu.machine.records import LINE, align
from devemu.profile.shape import Shape
from devemu.runtime.entry import power_on
from devemu.runtime.policies.base import Placement
from devemu.runtime.ring import load_program, program_size
from devemu.runtime.streams import Streams
from devemu.tracing.recording import Recording, Trace, losses, read_recording, switch_lines
from devemu.tracing.structure import Structure

_SLICE_SECONDS = 0.1
_PLACEMENTS_KEPT = 4096

_T = TypeVar("_T")


@dataclass(eq=False)
class Job:
    """One launch, from its submission to its result."""

    plan: Placement | Geometry
    """Of a graph round, or of a direct launch."""
    cores: tuple[int, int]
    """Cube and vector cores to launch. ctrlBlockNum can make them differ from the program's block dim."""
    image: bytes
    shipments: dict[int, bytes]
    """The pickled calls, by the offset of their record in the image."""
    residents: list[Resident]
    """Kept alive until the launch is over."""
    describe_leaf: Callable[[int], str]
    subjects: Subjects | None
    notes: list[str] = field(default_factory=list)
    round: int = 0
    serial: int = 0
    is_loaded: bool = False
    """Whether the shared block has its record, from which its result can be read."""
    is_collected: bool = False
    """Whether the user has had its result."""
    address: int = 0
    submitted_at: int = 0
    awaits_signals: bool = False
    schedule: bytes = b""
    delays: list[int] = field(default_factory=list)
    structure: Structure | None = None
    """If the launch is traced."""
    overdue_at: float | None = None
    result: Result | None = None


class Driver:
    """Ctrl-C can come between any two instructions. Whatever it breaks into is mended by stopping the device."""

    def __init__(self, engine: Engine, timeout: float | None) -> None:
        self._engine = engine
        self.system = system = engine.system
        self.gm = GlobalMemory(system)
        self.timeout = timeout
        self._streams = Streams(system)
        self._turns = Turns()
        self._is_in_doubt = False
        """A turn has begun and not ended."""
        self._pid = os.getpid()
        self._closed = False
        self._outstanding: deque[Job] = deque()
        self._serial = self._round = 0
        self._needs_reset = False
        self._log_path: str | None = None
        self.recent: deque[Result] = deque(maxlen=8)
        """The latest results that have something to say."""
        self._power_on()

    def _power_on(self) -> None:
        self._needs_reset = True
        for job in self._outstanding:
            job.is_loaded = False
        system = self.system
        power_on(system)
        system.memory.clear(system.regions.heap, HEAP_SIZE)
        self._heap = Heap(system.regions.heap, HEAP_SIZE, LINE)
        self._programs: dict[Shape, tuple[Program, int]] = {}
        self._placements: dict[Placement, int] = {}
        self._needs_reset = False

    def reset(self) -> None:
        """Drop the outstanding launches, and all that the device remembers of earlier ones. GM stays."""
        self._in_turn(self._reset)

    def _reset(self) -> None:
        self._abandon()
        self._engine.halt()
        self._power_on()
        self._round = 0
        self.recent.clear()

    def boot(self, threads: int) -> None:
        if self._needs_reset and not self._outstanding:
            self._engine.halt()
            self._power_on()
        self._engine.start(threads)

    def run(self, job: Job) -> None:
        """Submit it and wait for it."""
        self.check_caller()
        try:
            self.submit(job)
            self.wait(job)
        except BaseException:
            if job.serial and not job.result:
                self._in_turn(self._abandon)
            raise

    def submit(self, job: Job) -> None:
        while oldest := self._in_turn(partial(self._try_to_submit, job)):
            self.wait(oldest)

    def _try_to_submit(self, job: Job) -> Job | None:
        """Return the oldest launch if that has to end first."""
        if self._closed:
            raise InputError("the device is closed")
        if len(self._outstanding) >= STREAM_DEPTH:
            return self._outstanding[0]
        self.boot(_threads_of(job))
        if isinstance(job.plan, Placement):
            job.round = self._round = self._round + 1
        job.submitted_at = time.monotonic_ns()
        self._outstanding.append(job)
        self._enqueue(job)
        return None

    def _enqueue(self, job: Job) -> None:
        self._serial += 1
        job.serial = self._serial
        self._load_image(job)
        self._fill(self.system.header.launch(job.serial), job)
        if job.structure:
            self._make_room_for_trace(self.system.header.launch(job.serial), job.structure)
        job.is_loaded = True
        for stream in (self._streams.cores, self._streams.ctrl, self._streams.sche)[: 3 if job.round else 1]:
            stream.enqueue(job.serial)

    def _allocate(self, size: int) -> int:
        address = self._heap.allocate(size)
        if address is None:
            raise InputError("the outstanding launches' graphs and arguments exceed the runtime's 32 GiB")
        return address

    def _load_image(self, job: Job) -> None:
        memory = self.system.memory
        job.address = self._allocate(len(job.image) + sum(align(len(each)) for each in job.shipments.values()))
        end = job.address + len(job.image)
        memory.bytes[job.address : end] = job.image
        for offset, shipment in job.shipments.items():
            task = DeviceTask(memory, job.address + offset)
            task.calls, task.calls_size = end, len(shipment)
            memory.bytes[end : end + len(shipment)] = shipment
            end += align(len(shipment))

    def _fill(self, launch: Launch, job: Job) -> None:
        launch.clear()
        self.system.journal(job.serial).clear()
        launch.serial, launch.round, launch.image = job.serial, job.round, job.address
        launch.aic, launch.aiv = job.cores
        launch.started_at = self.system.header.clock
        launch.streams_left.store(3 if job.round else 1)
        if isinstance(job.plan, Placement):
            self._fill_round(launch, job.plan)
            launch.threads.column("delay")[: len(job.delays)] = job.delays
            launch.schedule[: len(job.schedule)], launch.schedule_length = job.schedule, len(job.schedule)

    def _make_room_for_trace(self, launch: Launch, structure: Structure) -> None:
        spans = launch.trace_spans = len(structure.names)
        lines = launch.trace_lines = log_lines(spans, structure.device_tasks)
        size = trace_size(spans, 1 + launch.thread_count, lines)
        launch.trace = self._allocate(size)
        self.system.memory.clear(launch.trace, size)

    def _fill_round(self, launch: Launch, placement: Placement) -> None:
        profile, cpus = self.system.profile, placement.cpus
        launch.thread_count, launch.sche_run_mode = len(cpus), profile.launch.sche_run_mode
        program, blocks = self._programs.get(placement.shape) or self._new_program(placement.shape)
        launch.program = program.address
        launch.ctrl_block_num = 0 if blocks == launch.aic else launch.aic
        self._programs[placement.shape] = program, launch.aic
        # ctrl competes for the same pool.
        ctrl_cpu = max(profile.aicpu.cpus, key=lambda cpu: (cpu not in cpus, cpu))
        for report, cpu in zip(
            (launch.ctrl, *map(launch.threads.__getitem__, range(len(cpus)))), (ctrl_cpu, *cpus), strict=True
        ):
            report.cpu, report.index, report.status = cpu, NOT_YET, NOT_YET

    def _new_program(self, shape: Shape) -> tuple[Program, int]:
        profile = self.system.profile
        address = self._allocate(program_size(profile.runtime, shape.schedulers))
        return load_program(self.system.memory, address, profile, shape), shape.block_dim

    def wait(self, job: Job, seconds: float | None = None) -> bool:
        """Return whether the job has its result, after at most about `seconds` of wall time."""
        if job.result is None:
            self.check_caller()
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        try:
            while job.result is None:
                left = deadline - time.monotonic()
                # A slice at a time, so that other threads can submit or close.
                has_ended = self._in_turn(partial(self._advance, job, left, is_poll=seconds is not None))
                if not has_ended and left <= 0:
                    return False
        except BaseException:
            self._in_turn(self._abandon)
            raise
        return True

    def wait_for_all(self) -> None:
        for job in list(self._outstanding)[-1:]:
            self.wait(job)

    def check_caller(self) -> None:
        """Refuse one that cannot wait for a launch, before anything is changed."""
        self._check_process()
        self._engine.check_thread()

    def _check_process(self) -> None:
        if os.getpid() != self._pid:
            raise InputError("this device belongs to the process that made it; a forked child needs its own")

    def _in_turn(self, action: Callable[[], _T]) -> _T:
        """With exclusive use of the device."""
        self._check_process()
        try:
            return self._turns.take(partial(self._mending, action))
        except BaseException:
            self._turns.take(partial(self._mending, lambda: None))
            raise

    def _mending(self, action: Callable[[], _T]) -> _T:
        if self._is_in_doubt and not self._closed:
            self._needs_reset = True
            self._engine.halt()
            self._abandon()
        self._is_in_doubt = True
        result = action()
        self._is_in_doubt = False
        return result

    def completed_leaves(self, job: Job) -> int:
        if job.result:
            return job.result.leaves
        return int(self.system.header.launch(job.serial).cores.column("leaves").sum())

    def _advance(self, awaited: Job, seconds: float, is_poll: bool) -> bool:
        """Give the oldest launch some time. Return whether it ended."""
        if awaited.result:  # in another thread's turn
            return True
        oldest, header = self._outstanding[0], self.system.header
        if oldest.overdue_at is None:
            oldest.overdue_at = time.monotonic() + (self.timeout or math.inf)
        limit = oldest.overdue_at - time.monotonic()
        remaining, hold_clock = header.launch(oldest.serial).streams_left, is_poll and oldest.awaits_signals
        stop = self._engine.run(remaining, max(0, min(seconds, _SLICE_SECONDS, limit)), limit, hold_clock)
        if oldest.result:  # a signal handler has reset or closed the device
            return True
        if stop is Stop.STILL_RUNNING and time.monotonic() < oldest.overdue_at:
            return False
        if stop is Stop.DONE and header.first_failure.load() != oldest.serial:
            self._conclude(Ending())
        else:
            stacks = self._engine.running_stacks() if stop is Stop.STILL_RUNNING else {}
            self._recover(Ending(stop, True, self._engine.death(), stacks, self.timeout))
        return True

    def _recover(self, ending: Ending) -> None:
        """Blame the launch that was under way, reset, and submit the later ones again: none has begun."""
        header = self.system.header
        self._engine.halt()
        self._needs_reset = True
        while self._outstanding:
            serial = self._outstanding[0].serial
            culprit = header.launch(serial).streams_left.load() or header.first_failure.load() == serial
            self._conclude(ending if culprit or (len(self._outstanding) == 1 and ending.death) else Ending())
            if culprit:
                break
        if self._outstanding:
            self._power_on()
        for job in self._outstanding:
            self._engine.start(_threads_of(job))
            self._enqueue(job)

    def _abandon(self) -> None:
        """Stop the device, so that nothing goes on running behind an interrupted caller."""
        if self._outstanding:
            self._needs_reset = True
            self._engine.halt()
        while self._outstanding:
            job = self._outstanding[0]
            if job.is_loaded and not job.result:
                finished = not self.system.header.launch(job.serial).streams_left.load()
                self._conclude(Ending() if finished else Ending(Stop.STILL_RUNNING, halted=True))
            else:
                job.result = job.result or _never_started(job)
                self._outstanding.popleft()

    def _conclude(self, ending: Ending) -> None:
        job = self._outstanding[0]
        system = self.system
        launch = system.header.launch(job.serial)
        evidence = Evidence(self._engine, launch, job.plan, ending, job.describe_leaf)
        fired = {event.fault for event in evidence.of(Injected)}
        idle = [each for each in system.configuration.faults if each.round == job.round and each not in fired]
        finished_at = time.monotonic_ns() if launch.streams_left.load() else launch.finished_at
        recording = self._take_recording(evidence, job.structure) if job.structure else None
        host_lines = self.gm.take_log() + (switch_lines(recording, system.profile.switches) if recording else [])
        findings = diagnose(evidence, self._placements)
        if not ending.halted:  # otherwise some of the ordering is missing from the record
            findings = sorted([*self._races(evidence, job), *findings], key=lambda each: each.severity != "error")
        if launch.has_uninitialized:
            system.memory.clear(system.regions.uninitialized, system.regions.end - system.regions.uninitialized)
        notes = job.notes + [event.text for event in evidence.of(Noted)]
        notes += [f"the fault {each.text} never fired: nobody came by that point" for each in idle]
        job.result = Result(
            findings=findings + (losses(recording) if recording else []),
            prints=evidence.printed[0],
            log=evidence.log(host_lines),
            notes=list(dict.fromkeys(notes)),
            round=job.round,
            shape=job.plan.shape if isinstance(job.plan, Placement) else None,
            threads=evidence.threads,
            leaves=sum(thread.leaves for thread in evidence.threads),
            blocks=evidence.completed_blocks(),
            seconds=(finished_at - job.submitted_at) / 1e9,
            device_seconds=(system.header.clock - launch.started_at) / 1e9,
            trace=Trace(recording) if recording else None,
        )
        self._outstanding.popleft()
        if job.result.findings or job.result.prints:
            self.recent.append(job.result)
        self._needs_reset |= not job.result.ok
        if isinstance(job.plan, Placement) and len(self._placements) < _PLACEMENTS_KEPT:
            self._placements.setdefault(job.plan, job.round)
        if system.profile.switches.tmp_log:
            job.result.notes.append(f"the device log is also in {self._save_log(job.result.log)}")
        if (size := self._heap.size_at(job.address)) > 1 << 24:
            system.memory.clear(job.address, size)
        self._heap.release(job.address)
        if recording:
            system.memory.clear(launch.trace, self._heap.size_at(launch.trace))
            self._heap.release(launch.trace)
        system.journal(job.serial).clear()
        job.image, job.shipments, job.residents, job.subjects = b"", {}, [], None

    def _races(self, evidence: Evidence, job: Job) -> list[Finding]:
        if not (batches := evidence.of(Footprints)) or not job.subjects:
            return []
        from devemu.checker.races.findings import UNCHECKED, RaceSearch

        if evidence.launch.lost_footprints:
            job.notes.append(UNCHECKED)
            return []
        search = RaceSearch(batches, job.subjects, job.residents, self.system.profile.kernel.cache_line)
        findings = search.findings("error" if self.system.configuration.check == "error" else "warning")
        job.notes += [UNCHECKED] * (not search.is_complete)
        return findings

    def _take_recording(self, evidence: Evidence, structure: Structure) -> Recording:
        system, engine = self.system, self._engine
        is_timed = system.configuration.is_timed
        clock = ("device", system.header.clock) if is_timed else (engine.trace_clock_name, engine.trace_time())
        return read_recording(evidence, structure, *clock)

    @naming_limits()
    def _save_log(self, records: list[str]) -> str:
        if self._log_path is None:
            with tempfile.NamedTemporaryFile(prefix="devemu-", suffix=".log", delete=False) as created:
                self._log_path = created.name
        with open(self._log_path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(record + "\n" for record in records)
        return self._log_path

    def close(self) -> None:
        """It may be called again."""
        if os.getpid() == self._pid:  # a fork of the caller must not take its device down
            self._turns.take(self._close)

    def _close(self) -> None:
        self._closed = True
        try:
            self._abandon()
        finally:
            self._engine.close()
            self.system.configuration.release_policy()
        self.system.memory.clear(0, self.system.regions.gm)
        self.gm.close()


def _threads_of(job: Job) -> int:
    return len(job.plan.cpus) if isinstance(job.plan, Placement) else 1


def _never_started(job: Job) -> Result:
    shape = job.plan.shape if isinstance(job.plan, Placement) else None
    return Result([INTERRUPTED], [], [], job.notes, job.round, shape, [], 0, 0, 0.0, 0.0)
