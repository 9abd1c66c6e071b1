"""What a kernel's `while` loops are for, read from its bytecode."""

import dis
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from devemu.aicore.counting import counting_loops
from devemu.control_flow import ControlFlow
from devemu.frames import live_users_frames

_INVALIDATING = {"dcci", "data_cache_clean_and_invalid"}


class _Loop(NamedTuple):
    lines: range
    """The first has its test."""
    names: frozenset[str]
    only_counts: bool


_loops: dict[int, tuple[CodeType, list[_Loop]]] = {}
_MOST_REMEMBERED = 4096


def _while_loops(code: CodeType) -> list[_Loop]:
    """Each loop that jumps back to something other than an iterator."""
    if id(code) not in _loops:  # hashing code is slow
        if len(_loops) > _MOST_REMEMBERED:
            _loops.clear()
        _loops[id(code)] = code, [_loop(code, body) for body in _cycles(code) if body[0].opname != "FOR_ITER"]
    return _loops[id(code)][1]


def _cycles(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Yield each loop's instructions, its head first.

    They are found by where control can go, since each Python lays code out in its own way. From 3.12 on, the end of a
    `try` or `with` also jumps back, and what lies between a jump and its target need not be in the loop.
    """
    flow = ControlFlow(code)
    for end, targets in flow.successors.items():
        for head in targets:
            if head > end or "JUMP_BACKWARD" not in flow.instructions[end].opname:
                continue
            inside, pending = {head}, [end]
            while pending:
                if (at := pending.pop()) not in inside:
                    inside.add(at)
                    pending += flow.predecessors[at]
            if 0 not in inside:  # else the jump can be reached without passing its target, so it closes no loop
                body = (flow.instructions[at] for at in (head, *sorted(inside - {head})))
                yield [each for each in body if each.opname != "EXTENDED_ARG"]


def _loop(code: CodeType, body: list[dis.Instruction]) -> _Loop:
    lines = [each.positions.lineno for each in body if each.positions and each.positions.lineno] or [0]
    names = frozenset(each.argval for each in body if isinstance(each.argval, str))
    return _Loop(range(min(lines), max(lines) + 1), names, min(lines) in counting_loops(code))


def _enclosing() -> list[tuple[_Loop, int]]:
    return [
        (loop, frame.f_lineno)
        for frame in live_users_frames()
        for loop in _while_loops(frame.f_code)
        if frame.f_lineno in loop.lines
    ]


def is_in_a_while_loop() -> bool:
    """Other loops end by themselves, and their iterators hide how far they have come."""
    return bool(_enclosing())


def is_waiting_on_gm(by_scalar: bool) -> bool:
    """Whether the read that the kernel is making is one that a loop repeats until another core has written."""
    for loop, line in _enclosing():
        if loop.only_counts:
            continue
        if line == loop.lines.start or (_INVALIDATING & loop.names if by_scalar else "get_value" in loop.names):
            return True
    return False
