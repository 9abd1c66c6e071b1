"""Decoding a call once, though a loop makes it again and again.

Finding an instruction's operands and holding it against its rules takes longer than its work. So a front end can give a
call a key that stands for its site and all its arguments, and try to `repeat` it. Failing that it has it `decode`d,
which keeps what it gives the pipes and the registers. A repeat gives them the same, so the work is done and the record
is judged anew.

A call is kept only if it went by nothing but its key, the mask and CTRL. That is watched while it is decoded, but for
two things that the front end must know: it looks at memory only in its work, and uses no state of the language.

A copy's place in GM differs each time, so it is not in the key. Such a call is kept if that operand `can_move`.
"""

from collections.abc import Callable, Collection, Hashable, Sequence, Set
from functools import partial
from typing import Any

import numpy as np

from devemu.aicore.addresses import Extent, Pointer, Space, Span
from devemu.aicore.block import Block, DecodedCalls
from devemu.aicore.flags import PipeID
from devemu.aicore.records import Instruction, ObservedWork
from devemu.aicore.registers import Mode, Registers
from devemu.aicore.storage import Storage
from devemu.structures import dataclass

_MOST_CALLS = 1 << 11
_MOST_HELD_BYTES = 1 << 23
_MISSES_WHEN_FULL = 1 << 13
"""After so many, the kernel has probably gone on to another loop."""
_IN_THE_KEY = "mask", "mask_counts", "ctrl"
_MAY_BE_READ = frozenset((*_IN_THE_KEY, "set_at", "watchpoints", "name_result"))
_in_loops: set[int] = set()
"""The hashes of the keys that have come again in any block. The next block will probably repeat them too."""

Step = Callable[[], object]


@dataclass(slots=True)
class _InGm:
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


@dataclass(slots=True)
class _Decoded:
    steps: list[Step]
    scalar: np.ndarray | None
    in_gm: _InGm | None
    has_turn: Callable[[], bool] | None
    """Whether the unit flags that it waits for would let it through now."""


def repeat(block: Block, key: Hashable, scalar: object = None, in_gm: Pointer | None = None) -> bool:
    """Make a call again, and tell whether that could be done. It is for calls that return nothing.

    The key has the bounds of its operands' extents, of which none may have been taken away. `scalar` and `in_gm` are
    the values of arguments that are not in the key.
    """
    registers, pipes = block.registers, block.pipes
    is_mask_left = _is_mask_left(registers) if registers.set_at else False
    decoded = block.decoded.kept.get((key, registers.mask, registers.mask_counts, registers.ctrl, is_mask_left))
    if decoded is None or pipes.stalled or pipes.armed or registers.watchpoints:
        return False
    if decoded.has_turn is not None and not decoded.has_turn():
        return False
    if scalar is not None:
        decoded.scalar[()] = scalar
    if in_gm is not None:
        if registers.atomic_mode:
            return False
        decoded.in_gm.move(block.storage, in_gm)
    for step in decoded.steps:
        step()
    return True


def decode(
    block: Block,
    key: Hashable,
    extents: Sequence[Extent | None],
    call: Callable[[], object],
    scalar: np.ndarray | None = None,
    keyed: Collection[str] = (),
    in_gm: Pointer | None = None,
) -> None:
    """Make a call, and keep it if it can be repeated. Only its work may read `scalar`, where a repeat puts its own.

    `extents` are those whose bounds are in the key, and `keyed` names the further registers whose values are.
    """
    registers, pipes, calls = block.registers, block.pipes, block.decoded
    key = key, registers.mask, registers.mask_counts, registers.ctrl, _is_mask_left(registers)
    is_unusual = pipes.stalled or pipes.armed or registers.watchpoints or (in_gm and registers.atomic_mode)
    if key in calls.kept or is_unusual or not _has_room(block) or _is_new(block, key):
        call()
    else:
        calls.kept[key] = _watched(block, extents, call, scalar, (*keyed, "atomic_mode") if in_gm else keyed, in_gm)


def _is_mask_left(registers: Registers) -> bool:
    """Tell whether the mask would count as left set. The library's calls change that, and no other mode's state."""
    return Mode.MASK in registers.set_at or Mode.COUNT in registers.set_at


def _is_new(block: Block, key: Hashable) -> bool:
    """Watching a call makes it dearer, and many are made only once. So it is watched when it comes again."""
    made, digest = block.decoded.made_once, hash(key)
    if digest in made:
        if len(_in_loops) == _MOST_CALLS:
            _in_loops.clear()
        _in_loops.add(digest)
    if digest in _in_loops:
        return False
    if len(made) == _MOST_CALLS:  # a longer loop would find no room
        made.clear()
    made.add(digest)
    return True


def _has_room(block: Block) -> bool:
    if len(block.decoded.kept) < _MOST_CALLS and block.decoded.held_bytes < _MOST_HELD_BYTES:
        return True
    block.decoded.misses += 1
    if block.decoded.misses == _MISSES_WHEN_FULL:
        block.decoded = DecodedCalls()
    return False


def _watched(
    block: Block,
    extents: Sequence[Extent | None],
    call: Callable[[], object],
    scalar: np.ndarray | None,
    keyed: Collection[str],
    in_gm: Pointer | None,
) -> _Decoded | None:
    """Make the call, and return what it has come to if that can be repeated."""
    real = registers, storage, _ = block.registers, block.storage, block.pipes
    set_at, held_bytes = dict(registers.set_at), storage.held_bytes
    in_the_key = {name: getattr(registers, name) for name in _IN_THE_KEY}
    watch = _Watch(block)
    block.registers, block.storage, block.pipes = watch.stand_ins()
    try:
        call()
    finally:
        block.registers, block.storage, block.pipes = real
    has_changed_modes = "set_at" in watch.read and (registers.set_at != set_at or _is_mask_left(registers))
    if watch.has_strayed or has_changed_modes or not watch.read <= _MAY_BE_READ.union(keyed):
        return None
    if not watch.extents.issubset(extents):
        return None
    if watch.in_gm and not (watch.in_gm.holders and watch.in_gm.span.pointer == in_gm):
        return None
    if in_gm and not watch.in_gm:
        return None
    block.decoded.held_bytes += storage.held_bytes - held_bytes
    for name, value in watch.written.items():
        if name not in in_the_key or in_the_key[name] != value:
            watch.steps.append(partial(setattr, registers, name, value))
    return _Decoded(watch.steps, scalar, watch.in_gm, watch.has_turn)


class _Watch:
    """What a call does with the block's registers, memories and pipes."""

    def __init__(self, block: Block) -> None:
        self.real_registers, self.storage, self.pipes = block.registers, block.storage, block.pipes
        self.steps: list[Step] = []
        self.read: set[str] = set()
        """The registers whose earlier values it has gone by."""
        self.written: dict[str, object] = {}
        self.extents: set[Extent] = set()
        self.in_gm: _InGm | None = None
        self.has_turn: Callable[[], bool] | None = None
        self.has_strayed = False

    def stand_ins(self) -> tuple[Any, Any, Any]:
        return _Registers(self), _Storage(self), _Pipes(self)


class _Registers:
    _watch: _Watch

    def __init__(self, watch: _Watch) -> None:
        vars(self)["_watch"] = watch

    def __getattr__(self, name: str) -> Any:
        if name not in self._watch.written:
            self._watch.read.add(name)
        return getattr(self._watch.real_registers, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._watch.written[name] = value
        setattr(self._watch.real_registers, name, value)


class _Storage:
    def __init__(self, watch: _Watch) -> None:
        self._watch = watch
        self.size_of, self.count_held = watch.storage.size_of, watch.storage.count_held

    def access(self, at: Pointer, size: int, alignment: int = 1, rows: int = 1, pitch: int = 0) -> Span:
        watch = self._watch
        span = watch.storage.access(at, size, alignment, rows, pitch)
        if at.space is Space.GM:
            watch.has_strayed |= watch.in_gm is not None
            watch.in_gm = _InGm(span, alignment, [])
        elif at.extent and size:
            watch.extents.add(at.extent)
        return span

    def can_move(self, holder: list[Span], on_moving: Callable[[Span], None] | None = None) -> None:
        if (in_gm := self._watch.in_gm) and len(holder) == 1 and holder[0] is in_gm.span:
            in_gm.holders, in_gm.on_moving = [holder], on_moving

    def __getattr__(self, name: str) -> Any:
        self._watch.has_strayed = True
        return getattr(self._watch.storage, name)


class _Pipes:
    def __init__(self, watch: _Watch) -> None:
        self._watch = watch
        self.armed = watch.pipes.armed

    def issue(self, pipe: PipeID, work: Callable[[], object]) -> None:
        watch = self._watch
        if isinstance(work, ObservedWork):
            if watch.in_gm and watch.in_gm.holders:
                self._let_move(watch.in_gm, work.instruction)
            watch.steps.append(work.observer.repeater(work.instruction, work.work))
        else:
            watch.steps.append(work)
        watch.pipes.issue(pipe, work)

    def _let_move(self, in_gm: _InGm, instruction: Instruction) -> None:
        for spans in instruction.reads, instruction.writes:
            if not any(span is in_gm.span for span in spans):
                continue
            if isinstance(spans, list) and len(spans) == 1:
                in_gm.holders += [] if spans is in_gm.holders[0] else [spans]
            else:
                self._watch.has_strayed = True

    def barrier(self, pipe: PipeID) -> None:
        if work := self._watch.pipes.work_of_barrier(pipe):
            self.issue(pipe, work)

    def wait_units(self, pipe: PipeID, units: Set[int]) -> None:
        """A wait is kept only if it comes first, and does not stall."""
        watch = self._watch
        watch.has_strayed |= bool(watch.steps or watch.has_turn) or not watch.pipes.has_turn(pipe, units)
        watch.has_turn = partial(watch.pipes.has_turn, pipe, units)
        watch.pipes.wait_units(pipe, units)

    def hand_over_units(self, pipe: PipeID, units: Set[int]) -> None:
        step = partial(self._watch.pipes.hand_over_units, pipe, units)
        self._watch.steps.append(step)
        step()

    def __getattr__(self, name: str) -> Any:
        self._watch.has_strayed = True
        return getattr(self._watch.pipes, name)
