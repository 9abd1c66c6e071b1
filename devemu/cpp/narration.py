"""A C++ thread's steps and faults, in the words of its source."""

import signal
from dataclasses import dataclass
from itertools import groupby

from devemu.cpp.runner import Field, Op, Reply, Stop
from devemu.cpp.spins import Spin
from devemu.cpp.symbols import users_frames, variable_at
from devemu.machine.steps import FIELD_OPERATIONS
from devemu.profile.units import show_duration


def place_of(program: str, stop: Stop) -> str:
    return "".join(f" at {frame.place}" for frame in users_frames(program, stop.frames)[:1])


@dataclass(frozen=True)
class Narrator:
    """Tells one step."""

    program: str
    step: Stop | Spin
    thread_idx: int
    """The address that stands for the round's own counter."""

    def _name(self, field: Field) -> str:
        return (
            "thread_idx"
            if field.address == self.thread_idx
            else variable_at(self.program, field.address, field.size).name
        )

    def _show(self, field: Field, value: int) -> str:
        variable = variable_at(self.program, field.address, field.size)
        if "mask" in variable.name.lower() or (not variable.is_signed and value >> 16):
            return f"{value:#x}"
        return str(value - (value >> 8 * field.size - 1 << 8 * field.size) * variable.is_signed)

    def taken(self, words: list[int], result: int) -> str | None:
        step = self.step
        if isinstance(step, Spin):
            doing = "stops waiting" if result else f"gives up after {show_duration(step.timeout)}"
            return doing + self.blocked(words)
        if step.op is Op.CLOCK:
            return None if result else f"has been descheduled when it reads the clock{place_of(self.program, step)}"
        if step.op is Op.SLEEP:
            return f"sleeps for {show_duration(step.first)}{place_of(self.program, step)}"
        if step.op is Op.LOAD and step.first:  # only for the store that follows
            return None
        field, old = step.field, step.field.value_in(words[0])
        new = FIELD_OPERATIONS[step.op](old, step.first, step.second) % (1 << 8 * field.size)
        if new != old:
            doing = f"changes {self._name(field)} from {self._show(field, old)} to {self._show(field, new)}"
        elif step.op is Op.COMPARE_EXCHANGE and old != step.first:
            doing = f"expects {self._show(field, step.first)} but finds {self._name(field)} = {self._show(field, old)}"
        else:
            doing = f"{'reads' if step.op is Op.LOAD else 'keeps'} {self._name(field)} = {self._show(field, old)}"
        return doing + place_of(self.program, step)

    def blocked(self, words: list[int]) -> str:
        """Completes "it waits"."""
        assert isinstance(self.step, Spin)
        pairs = zip(self.step.fields, words, strict=True)
        values = ", ".join(f"{self._name(field)} = {self._show(field, field.value_in(word))}" for field, word in pairs)
        return place_of(self.program, self.step.stop) + f", with {values}" * bool(values)


def fault(program: str, reply: Reply) -> tuple[str, str, str]:
    """The kind of finding, what the thread did, and its stack with what it printed last."""
    stop, printed = reply.stop, reply.output.rstrip()
    if stop.op is not Op.SIGNAL:
        kind, doing, printed = "kernel-error", f"failed: {printed}" if stop.op is Op.FAIL else printed, ""
        kind = "process-died" if not stop.context else kind
    elif stop.first in (signal.SIGPROF, signal.SIGXFSZ):
        kind, doing = "timeout", "loops without end, and takes no step that could end the loop,"
    elif stop.first == signal.SIGALRM:
        kind, doing = "timeout", "blocks in a call that devemu does not emulate"
    else:
        address = f" (address {stop.field.address:#x})" * (stop.first in (signal.SIGSEGV, signal.SIGBUS))
        kind, doing = "fatal-signal", f"got {signal.Signals(stop.first).name}{address}"
    stack = [f"  {frame.place} in {frame.function}" for frame, _ in groupby(users_frames(program, stop.frames))]
    evidence = [*["Its stack, innermost first:"] * bool(stack), *stack, *[f"It printed:\n{printed}"] * bool(printed)]
    return kind, (doing + place_of(program, stop)).rstrip(","), "\n".join(evidence)
