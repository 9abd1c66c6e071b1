"""Runs the real thread entry, policy and all, on a recorded history up to its next step."""

import os
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FrameType

from devemu.engines.explorer.fingerprint import Fingerprinter, OpaqueError
from devemu.engines.shared_memory import SharedMemory, map_new_memory
from devemu.findings import LogCode
from devemu.limits import raise_if_limit
from devemu.machine.interface import NEVER, Halted
from devemu.machine.layout import NOT_YET, DeviceArgs, DevStartArgs, Manager, Program, Regions, ThreadReport
from devemu.machine.recording.events import Event, Failed, TimedOut
from devemu.machine.records import CELL, LINE, Record
from devemu.machine.waits import Wait
from devemu.profile.shape import Shape
from devemu.profile.spec import Profile
from devemu.runtime.context import Context
from devemu.runtime.entry import power_on
from devemu.runtime.policies.base import Policy, StepNarrator
from devemu.runtime.ring import Ring, load_program
from devemu.runtime.stepping import SteppedMemory, Stepper
from devemu.runtime.system import Configuration, System
from devemu.runtime.thread import Thread, run_thread

# The model's own cells, which no address of the block can be.
WORKING, FREED_CPUS = -1, -2
_BOOKKEEPING = ("_declared", "_cells", "_steps")


@dataclass(frozen=True)
class Step:
    """What a thread does next, and what is known of it by then."""

    kind: str
    """An atomic operation; or wait, cpu, join, barrier or done."""
    addresses: tuple[int, ...]
    operands: tuple[int, ...]
    holds: Callable[..., object] | None
    timeout: int
    index: int | None
    schedulers: int
    exits: int
    trouble: TimedOut | Failed | None
    fingerprint: Hashable
    """None where the state must not be merged."""
    narrator: StepNarrator | None


class _Reached(Halted):
    def __init__(self, step: Step) -> None:
        self.step = step


class _ModelContext(Context):
    def __init__(self, system: System, harness: "Harness") -> None:
        super().__init__(system, harness)
        self.launch = system.header.launch(1)
        self._harness = harness
        self.trouble: TimedOut | Failed | None = None

    def record(self, event: Event) -> None:
        if isinstance(event, TimedOut | Failed):
            self.trouble = self.trouble or event

    def fail(self, error: BaseException, function: str, code: LogCode, position: int | None = None) -> int:
        raise_if_limit(error)
        return super().fail(error, function, code, position)

    def device_cpu(self, report: ThreadReport) -> int:
        return self._harness.take("cpu")


class Harness(Stepper):
    """ctrl has prepared the round. A scheduler's work is to meet the other schedulers, as at the task barrier."""

    id = 0

    def __init__(self, configuration: Configuration, shape: Shape, merges: bool = True) -> None:
        descriptor, mapping = map_new_memory(Regions.of(configuration.profile).end)
        os.close(descriptor)
        real = System(SharedMemory(mapping), configuration)
        power_on(real)
        self.profile, self.shape, self.policy = real.profile, shape, real.policy
        self._merges = merges
        self._words = real.memory.words
        program = load_program(real.memory, real.regions.heap, real.profile, shape)
        ring = Ring(program, real.profile.runtime)
        ring.initialise()
        slot = ring.prepare()
        ring.submit()
        manager = real.header.manager
        manager.ctrl_rounds.store(1)
        real.header.launch(1).program = program.address

        self.exit_count, self.released = manager.address_of("exit_count"), ring.head.address_of("finished")
        self.init_flag = manager.address_of("init_sche")
        """Nothing that is checked depends on it, so the order of its steps is not explored."""
        declared = {manager.address_of("policy") + at * LINE: each.name for at, each in enumerate(real.policy.shared())}
        self.carried = (_cells_of(manager) | declared).keys() - {manager.address_of("ctrl_rounds"), self.init_flag}
        """The cells that outlive a round."""
        self._native = range(manager.address_of("native"), manager.address_of("native") + len(manager.native))
        self.names = (
            _cells_of(manager) | declared | _cells_of(program) | _cells_of(slot) | _cells_of(ring.head, "ring.")
        )
        self._system = System(SteppedMemory(real.memory, self), configuration)
        self._report = real.header.launch(1).threads[0]

    def initial(self, address: int) -> int:
        return self._words[address >> 3] if address >= 0 else 0

    def step_after(self, history: tuple[int, ...]) -> Step:
        self._history, self._taken, self._exits = history, 0, 0
        self._is_running = True
        self._report.index, self._report.schedulers = NOT_YET, 0
        self._context = _ModelContext(self._system, self)
        fixtures = (
            Thread,
            Context,
            Policy,
            Profile,
            ThreadReport,
            DeviceArgs,
            Program,
            Manager,
            DevStartArgs,
            Ring,
            Harness,
        )
        self._fingerprinter = Fingerprinter(sys._getframe(), (*fixtures, Record))
        try:
            run_thread(self._context, self._report, self._work)
        except _Reached as reached:
            return reached.step
        finally:
            self._is_running = False
        return self._describe("done", (), (), None, NEVER, None)

    def _work(self, program: Program, slot: DevStartArgs) -> int:
        everyone = (2 << self._report.schedulers) - 2
        self.take("join", (WORKING,), (1 << self._report.index,))
        self.take("barrier", (WORKING,), (everyone,), lambda joined: joined & everyone == everyone)
        return 0

    def take(
        self,
        kind: str,
        addresses: tuple[int, ...] = (),
        operands: tuple[int, ...] = (),
        holds: Callable[..., object] | None = None,
        timeout: int = NEVER,
    ) -> int:
        if not self._is_running:
            raise RuntimeError("it must not touch cells itself: pass them after it, and it gets their values")
        frame = sys._getframe(1)
        self._fingerprinter.look(frame)
        if self._taken == len(self._history):
            raise _Reached(self._describe(kind, addresses, operands, holds, timeout, frame))
        result = self._history[self._taken]
        self._taken += 1
        self._exits += kind == "fetch_add" and addresses == (self.exit_count,)
        self._fingerprinter.observe(result)
        return result

    def _describe(
        self,
        kind: str,
        addresses: tuple[int, ...],
        operands: tuple[int, ...],
        holds: Callable[..., object] | None,
        timeout: int,
        frame: FrameType | None,
    ) -> Step:
        report, trouble = self._report, self._context.trouble
        index = None if report.index == NOT_YET else report.index
        known = kind, addresses, operands, timeout, index, report.schedulers, self._exits, trouble
        try:
            fingerprint = known if frame is None else (known, self._fingerprinter.take(self._heap_state(frame)))
        except (OpaqueError, ValueError):
            fingerprint = None
        mergeable = fingerprint if self._merges else None
        self.carried.update(address for address in addresses if address in self._native)
        progress = index, report.schedulers, self._exits, trouble
        return Step(kind, addresses, operands, holds, timeout, *progress, mergeable, self._context.policy._narrator)

    def _heap_state(self, frame: FrameType) -> object:
        while frame.f_code is not run_thread.__code__ and frame.f_back:
            frame = frame.f_back
        thread: Thread = frame.f_locals["thread"]
        own = {name: value for name, value in vars(self._context.policy).items() if name not in _BOOKKEEPING}
        return own, vars(thread) | {"_slot": thread._slot and thread._slot.address}

    def perform(self, address: int, operation: str, operands: tuple[int, ...]) -> int:
        return self.take(operation, (address,), tuple(operand.__index__() for operand in operands))

    def wait(self, holds: Callable[..., object], addresses: tuple[int, ...], why: Wait, timeout: int) -> bool:
        return bool(self.take("wait", addresses, (), holds, timeout))

    def now(self) -> int:
        return 0

    def wall_clock(self) -> int:
        return 0

    def raise_signal(self, number: int) -> None:
        raise NotImplementedError("the explorer injects no faults")


def _cells_of(record: Record, prefix: str = "") -> dict[int, str]:
    return {record.address_of(name): prefix + name for name in record.dtype.names or () if record.dtype[name] == CELL}
