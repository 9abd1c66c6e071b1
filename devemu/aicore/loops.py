"""What a kernel's `while` loops are for, read from its bytecode."""

import dis
from types import CodeType
from typing import NamedTuple

from devemu.aicore.counting import counting_loops
from devemu.machine.frames import live_users_frames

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
        instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        bodies = [
            [each for each in instructions if jump.argval <= each.offset <= jump.offset]
            for jump in instructions
            if "JUMP_BACKWARD" in jump.opname
        ]
        _loops[id(code)] = code, [_loop(code, body) for body in bodies if body[0].opname != "FOR_ITER"]
    return _loops[id(code)][1]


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
