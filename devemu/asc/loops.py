"""What a kernel's `while` loops are for, read from its bytecode."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from devemu.asc.counting import counting_loops
from devemu.control_flow import ControlFlow
from devemu.frames import live_users_frames

_INVALIDATING = {"dcci", "data_cache_clean_and_invalid"}


class _Loop(NamedTuple):
    lines: range
    """The first has its test."""
    names: frozenset[str]
    only_counts: bool


@lru_cache(maxsize=4096)
def _while_loops(code: CodeType, identity: int) -> list[_Loop]:
    """Find each loop that jumps back to something other than an iterator. Code from two files can compare equal."""
    return [_loop(code, body) for body in _cycles(code) if body[0].opname != "FOR_ITER"]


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


class Loops:
    """Tells which loops the running kernel is in."""

    def __init__(self) -> None:
        self._by_code: dict[int, tuple[CodeType, list[_Loop]]] = {}
        """It is keyed by identity, since hashing code is slow."""

    def is_in_a_while_loop(self) -> bool:
        """Other loops end by themselves, and their iterators hide how far they have come."""
        return bool(self._enclosing())

    def is_waiting_on_gm(self, by_scalar: bool) -> bool:
        """Tell whether the read that the kernel is making is one that a loop repeats until another core has written."""
        for loop, line in self._enclosing():
            if loop.only_counts:
                continue
            if line == loop.lines.start or (_INVALIDATING & loop.names if by_scalar else "get_value" in loop.names):
                return True
        return False

    def _enclosing(self) -> list[tuple[_Loop, int]]:
        return [
            (loop, frame.f_lineno)
            for frame in live_users_frames()
            for loop in self._in(frame.f_code)
            if frame.f_lineno in loop.lines
        ]

    def _in(self, code: CodeType) -> list[_Loop]:
        if id(code) not in self._by_code:
            self._by_code[id(code)] = code, _while_loops(code, id(code))
        return self._by_code[id(code)][1]
