"""The driver: puts launches on the streams, waits for them, and resets the device after a fault."""

import math
import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from devemu.diagnosis.evidence import Ending
from devemu.engines.base import Engine, Stop
from devemu.findings import InputError
from devemu.host.gm import GlobalMemory
from devemu.host.launch.concluding import result_of, result_of_unstarted
from devemu.host.launch.job import Job
from devemu.host.launch.loading import Loader
from devemu.host.launch.progress import KernelProgress
from devemu.host.results import Result
from devemu.host.turns import Turns
from devemu.limits import naming_limits
from devemu.machine.kernels import Geometry
from devemu.machine.layout import STREAM_DEPTH
from devemu.runtime.policies.base import Placement
from devemu.runtime.power import power_on
from devemu.runtime.streams import LaunchStream, Streams

_SLICE_SECONDS = 0.1
_PLACEMENTS_KEPT = 4096

_T = TypeVar("_T")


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
        self._progress: KernelProgress | None = None
        """That of the oldest launch, once it has outlasted a slice."""
        self.on_result: Callable[[Job, Result], None] = lambda job, result: None
        """It is called within a turn, so it must not use the device or raise."""
        self._power_on()

    def _power_on(self) -> None:
        self._needs_reset = True
        for job in self._outstanding:
            job.is_loaded = False
        power_on(self.system)
        self._loader = Loader(self.system)
        self._placements: dict[Placement, int] = {}
        self._needs_reset = False

    @property
    def has_rounds(self) -> bool:
        """Return whether a round has been submitted since the last reset."""
        return self._round > 0

    @property
    def has_outstanding(self) -> bool:
        return bool(self._outstanding)

    @property
    def is_inherited(self) -> bool:
        """Return whether the caller is a fork of the process that made it."""
        return os.getpid() != self._pid

    def reset(self) -> None:
        """Drop the outstanding launches, and all that the device remembers of earlier ones. GM stays."""
        self._in_turn(self._reset)

    def _reset(self) -> None:
        self._abandon()
        self._engine.halt()
        self._power_on()
        self._round = 0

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
        self.boot(job.threads)
        if isinstance(job.plan, Placement):
            job.round = self._round = self._round + 1
        job.submitted_at = time.monotonic_ns()
        self._outstanding.append(job)
        self._enqueue(job)
        return None

    def _enqueue(self, job: Job) -> None:
        self._serial += 1
        job.serial = self._serial
        self._loader.load(job)
        job.is_loaded = True
        if job.round:
            self._start_together(job, self._streams.cores, self._streams.ctrl)
            self._start_together(job, self._streams.sche)  # afterwards, since its threads wait for both
        else:
            self._streams.cores.enqueue(job.serial)

    def _start_together(self, job: Job, *streams: LaunchStream) -> None:
        try:
            self.system.memory.hold_wakes()
            for stream in streams:
                stream.enqueue(job.serial)
        finally:
            self.system.memory.release_wakes()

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
        if self.is_inherited:
            raise InputError("this device belongs to the process that made it; a forked child needs its own")

    def _in_turn(self, action: Callable[[], _T]) -> _T:
        """Act with exclusive use of the device."""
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

    def running_stacks(self) -> list[str]:
        """Return the stack of each actor that is at work. It takes no turn, so that a signal handler can call it."""
        return [stack for stack in self._engine.running_stacks().values() if stack] if self._outstanding else []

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
        remaining, hold_clock = header.launch(oldest.serial).is_under_way, is_poll and oldest.awaits_signals
        stop = self._engine.run(remaining, max(0, min(seconds, _SLICE_SECONDS, limit)), limit, hold_clock)
        if oldest.result:  # a signal handler has reset or closed the device
            return True
        if stop is Stop.STILL_RUNNING and time.monotonic() < oldest.overdue_at:
            if isinstance(oldest.plan, Geometry):
                self._progress = self._progress or KernelProgress(header, oldest.serial, oldest.plan)
                self._progress.show()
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
            self._engine.start(job.threads)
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
                job.result = job.result or result_of_unstarted(job, self.system.configuration)
                self._outstanding.popleft()

    def _conclude(self, ending: Ending) -> None:
        job = self._outstanding[0]
        system = self.system
        if self._progress:
            self._progress.close()
            self._progress = None
        result = job.result = result_of(job, self._engine, ending, self._placements, self.gm.take_log())
        self._outstanding.popleft()
        self._needs_reset |= not result.ok
        if isinstance(job.plan, Placement) and len(self._placements) < _PLACEMENTS_KEPT:
            self._placements.setdefault(job.plan, job.round)
        self._loader.unload(job)
        job.drop_inputs()
        if system.profile.switches.tmp_log:
            result.notes.append(f"the device log is also in {self._save_log(result.log)}")
        self.on_result(job, result)

    @naming_limits()
    def _save_log(self, records: list[str]) -> str:
        if self._log_path is None:
            import tempfile  # it is slow to load, and this is rare

            with tempfile.NamedTemporaryFile(prefix="devemu-", suffix=".log", delete=False) as created:
                self._log_path = created.name
        with open(self._log_path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(record + "\n" for record in records)
        return self._log_path

    def close(self) -> None:
        """It may be called again."""
        if not self.is_inherited:  # a fork of the caller must not take its device down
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
