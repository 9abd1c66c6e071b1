"""A running kernel's whole state, so that a core can tell when it has come back to where it was."""

import dis
import sys
from collections.abc import Hashable, Iterator
from functools import cache
from types import FrameType, GeneratorType, ModuleType
from typing import Any

import _devemu_frames

from devemu.aicore.block import Block
from devemu.aicore.kernels import Kernel
from devemu.asc.polled import Polled
from devemu.frames import live_users_frames
from devemu.modelcheck.python.liveness import liveness_of
from devemu.modelcheck.python.parts import ATOMS, OpaqueError, reader_of

_MOST_PARTS = 18_000
_KNOWN_BY_IDENTITY = (type, ModuleType, Block, Kernel)
_DRAINING = frozenset(map(id, (all, any, list, max, min, next, set, sorted, sum, tuple)))
"""Whether one of these asks a generator for more depends only on what that has just yielded."""
_reader_of = cache(reader_of)


def program_state() -> Hashable | None:
    """Return equal values only where the kernel has the same future. Return None if some of its state is hidden."""
    users, pending = set(live_users_frames()), []
    try:
        callee = sys._getframe()
        while users and (frame := callee.f_back):
            if frame in users:
                users.remove(frame)
                pending += _contents(frame, _slots(frame, callee))
            callee = frame
        return hash(tuple(_tokens(pending)))
    except OpaqueError:
        return None


def _slots(frame: FrameType, callee: FrameType) -> list[Any] | None:
    """Return a frame's variables and its stack, which has its loops' iterators, unless C code holds more."""
    if _devemu_frames.is_inlined(callee):
        return _devemu_frames.slots(frame)
    point = liveness_of(frame.f_code).at(frame.f_lasti)
    instruction = point.instruction
    if point.depth > 0 and instruction.opname == "FOR_ITER":
        return _devemu_frames.slots(frame, point.depth)
    if point.depth > 0 and instruction.opname in ("PRECALL", "CALL", "CALL_KW"):
        is_call = instruction.opname != "PRECALL"  # Python 3.11 calls some built-ins from there
        up_to_callable = point.depth + dis.stack_effect(instruction.opcode, instruction.arg) + is_call
        slots = _devemu_frames.slots(frame, up_to_callable)
        if slots and any(isinstance(each, Kernel) for each in slots[-2:]):
            return slots
        if slots and instruction.arg and not _DRAINING.isdisjoint(map(id, slots[-2:])):
            slots = _devemu_frames.slots(frame, up_to_callable + 1)
            if slots and type(slots[-1]) is GeneratorType and slots[-1].gi_frame is callee:
                return slots
    return None


def _contents(frame: FrameType, slots: list[Any] | None) -> list[Any]:
    if slots is None:
        raise OpaqueError
    return [id(frame.f_code), frame.f_lasti, slots, *map(frame.f_globals.get, frame.f_code.co_names)]


def _tokens(pending: list[Any]) -> Iterator[Hashable]:
    """Describe all that those values reach. Objects are numbered as they are met, so that aliasing shows."""
    met: dict[int, tuple[int, object]] = {}
    for _ in range(_MOST_PARTS):
        if not pending:
            return
        value = pending.pop()
        if issubclass(type(value), Polled):
            value = value.plain
        kind: Any = type(value)
        if id(kind) in ATOMS:
            yield repr(value)
        elif isinstance(value, _KNOWN_BY_IDENTITY) or kind.__name__ == "code" or kind.__module__ == "numpy.dtypes":
            yield id(value)
        elif id(value) in met:
            yield "again", met[id(value)][0]
        else:
            met[id(value)] = len(met), value
            parts = _parts(value)
            yield id(kind), len(parts)
            pending += parts
    raise OpaqueError


def _parts(value: Any) -> list[Any]:
    if type(value) is GeneratorType:
        frame = None if value.gi_running else value.gi_frame
        return _contents(frame, _devemu_frames.slots(frame)) if frame else []
    kind: Any = type(value)
    if (read := _reader_of(kind)) is None:
        raise OpaqueError
    return list(read(value))
