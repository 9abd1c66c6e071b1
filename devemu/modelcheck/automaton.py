"""A thread as a state machine, learnt from its code as the search needs it. All threads of a program share it."""

from collections.abc import Hashable
from typing import Generic, NamedTuple

from devemu.modelcheck.operations import Operation
from devemu.modelcheck.program import History, P, Position, Program, Step, StepKind

_MAX_STEPS = 1000


class TooLongError(Exception):
    """A thread takes step after step without coming to a position that is known."""


class Accesses(NamedTuple):
    """This sums up what some steps do. The masks have a bit for each cell, by its number."""

    touched: int
    written: int
    asks_for_place: bool

    def union(self, other: "Accesses") -> "Accesses":
        return Accesses(
            self.touched | other.touched, self.written | other.written, self.asks_for_place or other.asks_for_place
        )


class Node(Generic[P]):
    """A state of the machine: all the histories that have one fingerprint."""

    __slots__ = (
        *("accesses", "exits", "future", "future_unless_last", "history"),
        *("incoming", "progress", "step", "successors"),
    )

    def __init__(self, position: Position[P], history: History, accesses: Accesses) -> None:
        self.step = position.step
        self.progress = position.progress
        self.exits = position.exits
        self.history = history
        """The first that led here."""
        self.successors: dict[int, Node[P]] = {}
        """By the step's result, for the results that have been met."""
        self.incoming: list[_Edge[P]] = []
        self.accesses = accesses
        """Those of the next step."""
        self.future = accesses
        """Those of the next step and of every step that is known to be able to follow."""
        self.future_unless_last = accesses
        """The part of the future that does not need the thread to be the last one out."""


class _Edge(NamedTuple, Generic[P]):
    source: Node[P]
    is_last_out: bool
    """Whether only the last thread to add to the exit counter takes it."""


class Automaton(Generic[P]):
    def __init__(self, program: Program[P]) -> None:
        self.program = program
        self.revision = 0
        """Goes up whenever some node's known future grows."""
        self.place_revision = 0
        """Goes up whenever some node turns out to lead to asking for the thread's place."""
        self.counts_exit_once = True
        """Whether every thread, as far as is known, adds exactly 1 to the exit counter, and at most once."""
        self._cell_numbers: dict[int, int] = {}
        self._nodes: dict[Hashable, Node[P]] = {}
        self.start = self._node_after(())

    def cell_number(self, address: int) -> int:
        """Cells are numbered as they are met."""
        return self._cell_numbers.setdefault(address, len(self._cell_numbers))

    def follow(self, node: Node[P], result: int) -> Node[P]:
        """Return where a thread is once the node's step has had that result."""
        successor = node.successors.get(result)
        if successor is None:
            if len(node.history) > _MAX_STEPS:
                raise TooLongError
            successor = node.successors[result] = self._node_after((*node.history, result))
            is_last_out = successor.exits > node.exits and result + 1 == self.program.threads
            successor.incoming.append(_Edge(node, is_last_out))
            self._propagate_future(successor)
        return successor

    def _node_after(self, history: History) -> Node[P]:
        position = self.program.position_after(history)
        key = history if position.fingerprint is None else (position.fingerprint,)
        if key not in self._nodes:
            self._nodes[key] = Node(position, history, self._accesses_of(position.step))
            if self._miscounts_exit(position):
                self.counts_exit_once = False
                self.revision += 1
        return self._nodes[key]

    def _accesses_of(self, step: Step) -> Accesses:
        cells = 0
        for address in step.addresses:
            if address not in self.program.unordered:
                cells |= 1 << self.cell_number(address)
        return Accesses(cells, cells if step.may_write else 0, step.kind is StepKind.ASK_PLACE)

    def _miscounts_exit(self, position: Position[P]) -> bool:
        step = position.step
        adds_to_counter = step.operation is Operation.FETCH_ADD and step.addresses == (self.program.exit_counter,)
        return position.exits > 1 or (adds_to_counter and step.operands != (1,))

    def _propagate_future(self, changed: Node[P]) -> None:
        """Add a node's future to that of every node that leads to it."""
        pending = [changed]
        while pending:
            node = pending.pop()
            for source, is_last_out in node.incoming:
                future, unless_last = source.future.union(node.future), source.future_unless_last
                if not is_last_out:
                    unless_last = unless_last.union(node.future_unless_last)
                if future == source.future and unless_last == source.future_unless_last:
                    continue
                self.revision += 1
                if future.asks_for_place != source.future.asks_for_place:
                    self.place_revision += 1
                source.future, source.future_unless_last = future, unless_last
                pending.append(source)
