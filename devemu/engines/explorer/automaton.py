"""A thread as a state machine, learnt from its code as the search needs it. All threads of a launch share it."""

from collections.abc import Hashable

from devemu.engines.explorer.harness import Harness, Step

_CPU = 1
_MAX_STEPS = 1000


class TooLongError(Exception):
    pass


class Node:
    """`touches` and `writes` are masks of cells: [0] for this step, [1] for all of the thread's known future,
    and [2] for the part of that which does not need it to be the last thread out.
    """

    __slots__ = ("history", "incoming", "step", "successors", "touches", "writes")

    def __init__(self, step: Step, history: tuple[int, ...], touches: int, writes: int) -> None:
        self.step = step
        self.history = history
        self.successors: dict[int, Node] = {}
        self.incoming: list[tuple[Node, bool]] = []
        self.touches = [touches] * 3
        self.writes = [writes] * 3

    @property
    def may_ask_for_cpu(self) -> bool:
        return bool(self.touches[1] & _CPU)


class Automaton:
    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self._slots: dict[int, int] = {}
        self.cpu_revision = 0
        self.revision = 0
        """Goes up whenever some node's known future grows; `cpu_revision`, when that adds asking for the CPU."""
        self.counts_exit_once = True
        self._nodes: dict[Hashable, Node] = {}
        self.start = self._node(())

    def slot(self, address: int) -> int:
        """Cells are numbered as they are met."""
        return self._slots.setdefault(address, len(self._slots))

    def follow(self, node: Node, result: int) -> Node:
        successor = node.successors.get(result)
        if successor is None:
            if len(node.history) > _MAX_STEPS:
                raise TooLongError
            successor = node.successors[result] = self._node((*node.history, result))
            is_last_out = successor.step.exits > node.step.exits and result + 1 == self.harness.shape.threads
            successor.incoming.append((node, is_last_out))
            self._spread(successor)
        return successor

    def _node(self, history: tuple[int, ...]) -> Node:
        step = self.harness.step_after(history)
        key = history if step.fingerprint is None else (step.fingerprint,)
        if key not in self._nodes:
            touches = sum({2 << self.slot(address) for address in step.addresses if address != self.harness.init_flag})
            writes = 0 if step.kind in ("load", "wait", "barrier") else touches
            self._nodes[key] = Node(step, history, touches | _CPU * (step.kind == "cpu"), writes)
            adds_one = step.kind != "fetch_add" or step.operands == (1,)
            if step.exits > 1 or (step.addresses == (self.harness.exit_count,) and not adds_one):
                self.counts_exit_once = False
                self.revision += 1
        return self._nodes[key]

    def _spread(self, changed: Node) -> None:
        pending = [changed]
        while pending:
            node = pending.pop()
            for earlier, is_last_out in node.incoming:
                before = [*earlier.touches, *earlier.writes]
                for part in (1,) if is_last_out else (1, 2):
                    earlier.touches[part] |= node.touches[part]
                    earlier.writes[part] |= node.writes[part]
                if before != [*earlier.touches, *earlier.writes]:
                    self.revision += 1
                    self.cpu_revision += bool((before[1] ^ earlier.touches[1]) & _CPU)
                    pending.append(earlier)
