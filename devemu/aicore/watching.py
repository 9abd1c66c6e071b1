"""Watching a call while it is decoded, to learn what it has gone by and what it comes to."""

from collections.abc import Callable, Set
from functools import partial
from typing import Any

from devemu.aicore.addresses import Extent, Pointer, Space, Span
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.records import Instruction, ObservedWork
from devemu.aicore.storage import Storage
from devemu.structures import dataclass

Step = Callable[[], object]
MakeStep = Callable[[Block], Step]
"""Returns what does one part of a call again, in any block that has the same memories."""


@dataclass(slots=True)
class InGm:
    """A call's one access to GM."""

    span: Span
    alignment: int
    holders: list[list[Span]]
    """The lists that have it, each as its only span."""
    on_moving: Callable[[Span], None] | None = None

    def move(self, storage: Storage, to: Pointer) -> None:
        old = self.span
        span = storage.access(to, old.size, self.alignment, old.rows, old.pitch)
        for holder in self.holders:
            holder[0] = span
        if self.on_moving:
            self.on_moving(span)


class Watch:
    """What a call does with the block's registers, memories and pipes."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.registers, self.storage, self.pipes = block.registers, block.storage, block.pipes
        self.steps: list[MakeStep] = []
        self.read: set[str] = set()
        """The registers whose earlier values it has gone by."""
        self.written: dict[str, object] = {}
        self.extents: set[Extent] = set()
        self.reach: dict[Space, int] = {}
        """How far it goes into each memory on the chip."""
        self.in_gm: InGm | None = None
        self.awaited_units: tuple[PipeID, Set[int]] | None = None
        self.has_strayed = False
        """Whether it has done anything that is not followed here."""

    def run(self, call: Callable[[], object]) -> None:
        block: Any = self._block
        block.registers, block.storage, block.pipes = _Registers(self), _Storage(self), _Pipes(self)
        try:
            call()
        finally:
            block.registers, block.storage, block.pipes = self.registers, self.storage, self.pipes


class _Registers:
    _watch: Watch

    def __init__(self, watch: Watch) -> None:
        vars(self)["_watch"] = watch

    def __getattr__(self, name: str) -> Any:
        if name not in self._watch.written:
            self._watch.read.add(name)
        return getattr(self._watch.registers, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._watch.written[name] = value
        setattr(self._watch.registers, name, value)


class _Storage:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.size_of, self.count_held = watch.storage.size_of, watch.storage.count_held

    def access(self, at: Pointer, size: int, alignment: int = 1, rows: int = 1, pitch: int = 0) -> Span:
        watch = self._watch
        span = watch.storage.access(at, size, alignment, rows, pitch)
        if at.space is Space.GM:
            watch.has_strayed |= watch.in_gm is not None
            watch.in_gm = InGm(span, alignment, [])
        elif size:
            watch.reach[at.space] = max(watch.reach.get(at.space, 0), at.address + len(span.bytes))
            if at.extent:
                watch.extents.add(at.extent)
        return span

    def can_move(self, holder: list[Span], on_moving: Callable[[Span], None] | None = None) -> None:
        if (in_gm := self._watch.in_gm) and len(holder) == 1 and holder[0] is in_gm.span:
            in_gm.holders, in_gm.on_moving = [holder], on_moving

    def __getattr__(self, name: str) -> Any:
        self._watch.has_strayed = True
        return getattr(self._watch.storage, name)


class _Pipes:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.armed = watch.pipes.armed

    def issue(self, pipe: PipeID, work: Step) -> None:
        watch = self._watch
        if isinstance(work, ObservedWork):
            if watch.in_gm and watch.in_gm.holders:
                self._let_move(watch.in_gm, work.instruction)
            watch.steps.append(partial(_observed, work.instruction, work.work))
        else:
            watch.steps.append(lambda block: work)
        watch.pipes.issue(pipe, work)

    def _let_move(self, in_gm: InGm, instruction: Instruction) -> None:
        for spans in instruction.reads, instruction.writes:
            if not any(span is in_gm.span for span in spans):
                continue
            if isinstance(spans, list) and len(spans) == 1:
                in_gm.holders += [] if spans is in_gm.holders[0] else [spans]
            else:
                self._watch.has_strayed = True

    def barrier(self, pipe: PipeID) -> None:
        if record := self._watch.pipes.barrier(pipe):
            self._watch.steps.append(partial(_ordering, record))

    def wait_units(self, pipe: PipeID, units: Set[int]) -> None:
        """A wait is kept only if it comes first, and does not stall."""
        watch = self._watch
        watch.has_strayed |= bool(watch.steps or watch.awaited_units) or not watch.pipes.has_turn(pipe, units)
        watch.awaited_units = pipe, units
        watch.pipes.wait_units(pipe, units)

    def hand_over_units(self, pipe: PipeID, units: Set[int]) -> None:
        self._watch.steps.append(lambda block: partial(block.pipes.hand_over_units, pipe, units))
        self._watch.pipes.hand_over_units(pipe, units)

    def __getattr__(self, name: str) -> Any:
        self._watch.has_strayed = True
        return getattr(self._watch.pipes, name)


def _observed(instruction: Instruction, work: Step, block: Block) -> Step:
    assert block.observer
    return block.observer.repeater(instruction, work)


def _ordering(record: Instruction, block: Block) -> Step:
    assert block.observer
    return partial(block.observer.before, record)
