"""What a suspended frame's future can depend on, read from its bytecode."""

import dis
import functools
from bisect import bisect_right
from dataclasses import dataclass
from types import CodeType

from devemu.control_flow import ControlFlow


@dataclass(frozen=True)
class Suspension:
    """A frame that is waiting for the call at one instruction.

    Python does not show a running frame's value stack. But all that is on it was computed since it was last
    empty, by the instructions in `since_empty`, from the variables that they read and the steps that they took.
    """

    at: int
    live: tuple[str, ...]
    since_empty: frozenset[int]
    is_opaque: bool
    """Those instructions loop or assign, so the variables no longer tell what is on the stack."""


def _reads(instruction: dis.Instruction) -> set[str]:
    if instruction.opname == "STORE_FAST_LOAD_FAST":
        return {instruction.argval[1]}
    return _names(instruction) if instruction.opname.startswith("LOAD_FAST") else set()


def _writes(instruction: dis.Instruction) -> set[str]:
    if instruction.opname == "STORE_FAST_LOAD_FAST":
        return {instruction.argval[0]}
    return _names(instruction) if instruction.opname.startswith(("STORE_FAST", "STORE_DEREF")) else set()


def _names(instruction: dis.Instruction) -> set[str]:
    return set(instruction.argval) if isinstance(instruction.argval, tuple) else {instruction.argval}


class _Flow(ControlFlow):
    def __init__(self, code: CodeType) -> None:
        super().__init__(code)
        instructions, successors = self.instructions, self.successors
        self.live: list[set[str]] = [set() for _ in instructions]
        changed = True
        while changed:
            changed = False
            for at in sorted(successors, reverse=True):
                after = set().union(*(self.live[each] for each in successors[at]))
                before = after - _writes(instructions[at]) | _reads(instructions[at])
                changed |= before != self.live[at]
                self.live[at] = before

    def starts_a_pass(self, at: int) -> bool:
        """Say whether this instruction takes the next item of a `for`, whose iterator then stays on the stack.

        Python 3.14 also makes loops of `tuple`, `all` and `any` over a generator. They bind no name and leave only
        their result, as the calls do in other versions.
        """
        if self.instructions[at].opname != "FOR_ITER":
            return False
        return self.instructions[at + 1].opname not in ("LIST_APPEND", "TO_BOOL")


_flow_of = functools.cache(_Flow)


@functools.cache
def suspension(code: CodeType, offset: int) -> Suspension:
    flow = _flow_of(code)
    at = bisect_right(flow.offsets, offset) - 1
    since_empty: set[int] = set()
    pending = [at]
    while pending:
        current = pending.pop()
        if flow.depths[current]:
            fresh = set(flow.predecessors[current]) - since_empty
            since_empty |= fresh
            pending += fresh
    earlier = [flow.instructions[each] for each in since_empty]
    live = flow.live[at].union(code.co_cellvars, code.co_freevars, *map(_reads, earlier))
    is_opaque = at in since_empty or any(map(_writes, earlier)) or any(map(flow.starts_a_pass, since_empty))
    return Suspension(at, tuple(sorted(live)), frozenset(since_empty), is_opaque)
