"""What a suspended frame's future can depend on, read from its bytecode."""

import dis
import functools
from bisect import bisect_right
from dataclasses import dataclass
from types import CodeType

_NO_FALLTHROUGH = {
    *("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"),
    *("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
}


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


class _Flow:
    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.instructions = instructions = list(bytecode)
        self.offsets = [each.offset for each in instructions]
        self.predecessors: list[list[int]] = [[] for _ in instructions]
        self.depths = {0: 0}
        handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        successors: dict[int, list[int]] = {}
        pending = [0]
        while pending:
            at = pending.pop()
            instruction, depth = instructions[at], self.depths[at]
            edges = []
            if instruction.opname not in _NO_FALLTHROUGH:
                edges.append((at + 1, depth + dis.stack_effect(instruction.opcode, instruction.arg, jump=False)))
            if instruction.opcode in dis.hasjrel:
                effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
                edges.append((self.offsets.index(instruction.argval), depth + effect))
            for handler in handlers:
                if handler.start <= instruction.offset < handler.end:
                    edges.append((self.offsets.index(handler.target), handler.depth + 1 + handler.lasti))
            successors[at] = [target for target, _ in edges]
            for target, new_depth in edges:
                self.predecessors[target].append(at)
                if target not in self.depths:
                    self.depths[target] = new_depth
                    pending.append(target)

        self.live: list[set[str]] = [set() for _ in instructions]
        changed = True
        while changed:
            changed = False
            for at in sorted(successors, reverse=True):
                after = set().union(*(self.live[each] for each in successors[at]))
                before = after - _writes(instructions[at]) | _reads(instructions[at])
                changed |= before != self.live[at]
                self.live[at] = before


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
    is_opaque = at in since_empty or any(_writes(each) or each.opname == "FOR_ITER" for each in earlier)
    return Suspension(at, tuple(sorted(live)), frozenset(since_empty), is_opaque)
