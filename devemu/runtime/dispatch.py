"""One scheduler's work on one device task: finding ready leaves and giving them cores."""

from collections.abc import Callable, Sequence

from devemu.machine.faults import Point
from devemu.machine.interface import Cell
from devemu.machine.layout import Route, TaskControl
from devemu.machine.recording.events import Unanswered
from devemu.machine.recording.footprints import NOWHERE, UNORDERED, WAITED, FootprintLog
from devemu.profile.spec import Costs
from devemu.runtime.context import Context
from devemu.runtime.mix import MixGroups
from devemu.runtime.ports import CorePool, Port
from devemu.runtime.ready import SharedQueue, TaskGraph
from devemu.runtime.registers import FIRST_SLOT_CHANGED, NEW_TASK, TASK_ID_MASK, TASK_ID_SHIFT
from devemu.shipping.arguments import ALWAYS_REACHED
from devemu.structures import dataclass

# Plain ints: looking an enum member up is slow on the path that every leaf takes.
_AIV, _AIC, _AICPU, _MIX, _HUB = map(int, (Route.AIV, Route.AIC, Route.AICPU, Route.MIX, Route.HUB))


@dataclass
class Lane:
    """What a scheduler keeps for one core type through a round."""

    pool: CorePool
    routes: tuple[int, ...]
    """The queues that it serves, its own die's first."""
    slots: int
    """The chip's register slots for this type."""
    is_alone: bool
    """Whether the round has no other scheduler."""
    idle_flag: Cell | None = None
    others_idle: Sequence[Cell] = ()
    """Only the fair mode has these two."""
    flagged_idle: bool = False
    had_first_batch: bool = False


class Dispatcher:
    def __init__(
        self,
        context: Context,
        control: TaskControl,
        graph: TaskGraph,
        lanes: list[Lane],
        block_dim: int,
        log: FootprintLog,
    ) -> None:
        self._context = context
        self._log = None if context.system.configuration.check == "off" else log
        self._costs = context.costs
        self._lanes = lanes
        self._dispatched = control.dispatched
        self.control = control
        self.graph = graph
        self._address, self._id = graph.record.address, control.task_id & TASK_ID_MASK
        self._tag = NEW_TASK | self._id << TASK_ID_SHIFT | FIRST_SLOT_CHANGED
        self._total = graph.record.to_dispatch
        self._ready: dict[int, list[int]] = {}
        self._awaited: dict[int, tuple[Cell, int]] = {}
        self._sent = 0
        self._has_sent = False
        self.completed_here = 0
        """It counts hub and AICPU leaves, which take no core."""

        modes, switches = context.profile.runtime, context.profile.switches
        self._modes = modes
        self._has_aicpu = _AICPU in graph.queues
        self._edges = graph.successor_starts, graph.successors, graph.routes, graph.waiting.fetch_add
        self._has_edges = bool(graph.successors)
        self._most_ready = 1 if modes.cache_affinity else modes.private_ready
        self._lifo = modes.cache_affinity or switches.ready_queue_lifo
        immediately = modes.cache_affinity or switches.send_immediately
        self._sent_at_once = {route: lane for lane in lanes for route in lane.routes} if immediately else {}
        """The lane for each route whose leaves pass the shared queue by, while there is room."""
        self._sources = [[graph.queues[route] for route in lane.routes if route in graph.queues] for lane in lanes]
        self._served = [
            (kind, lanes[kind].pool, _length_of(self._sources[kind]))
            for kind in (_AIC, _AIV)
            if self._sources[kind] or _MIX in graph.queues
        ]
        self._mix = None
        if _MIX in graph.queues:
            ratio = context.profile.cores.aivs_per_aic
            self._mix = MixGroups(graph, graph.queues[_MIX], lanes[_AIV].pool, lanes[_AIC].pool, block_dim, ratio)

    def post(self, port: Port) -> None:
        """Tell a core of this device task."""
        port.tag = self._tag
        port.post_id(self._id)
        port.post_task(self._address)

    def all_sent(self) -> bool:
        return self._dispatched.load() >= self._total

    def cores_drained(self) -> bool:
        return not (self._lanes[_AIV].pool.busy or self._lanes[_AIC].pool.busy)

    def aicpu_drained(self) -> bool:
        return not self._awaited

    def run_pass(self) -> bool:
        """Poll, resolve and refill for each core type. Return whether anything happened."""
        progress = False
        for kind, pool, queued in self._served:
            done = pool.poll() if pool.busy else None
            if self._mix:
                self._mix.claim(self._modes.mix_batch)
                self._sent += self._mix.send_ready()
            if done:
                progress = True
                if self._costs:
                    self._spend(self._costs, len(done))
                if self._has_edges:
                    if queued() and not self._modes.cache_affinity:
                        self.refill(kind)
                    self._resolve(done)
            if queued():
                self.refill(kind)
        if self._has_aicpu:
            progress |= self.poll_aicpu()
        if self._modes.fair:
            self._publish_idleness()
        return self.count_sent() if self._sent else progress

    def drain_pass(self, ack_is_enough: bool) -> bool:
        """Once everything has gone out, only hubs are left to resolve."""
        done = self._lanes[_AIV].pool.poll(ack_is_enough) + self._lanes[_AIC].pool.poll(ack_is_enough)
        if done:
            if self._costs:
                self._spend(self._costs, len(done))
            self._resolve(done)
        return self.poll_aicpu() or bool(done)

    def _spend(self, costs: Costs, completions: int) -> None:
        """Let the completions take their time. Each stands for one write too, which saves a second sleep."""
        self._context.actor.sleep(completions * (costs.register_read + costs.dispatch + costs.register_write))

    def count_sent(self) -> bool:
        sent, self._sent = self._sent, 0
        if sent:
            if self._dispatched.fetch_add(sent) + sent >= self._total:
                self.graph.record.news.fetch_add(1)
            if not self._has_sent:
                self._has_sent = True
                self._context.mark(Point.DEV_TASK_SEND_FIRST_LEAF_TASK)
        return bool(sent)

    def refill(self, kind: int) -> None:
        for queue in self._sources[kind]:
            if queue.length():
                lane = self._lanes[kind]
                pool = lane.pool
                room = len(pool.idle)
                if pool.open and self._may_double_up(lane):
                    room += len(pool.open)
                if room and (leaves := queue.take(room, self._lifo and lane.had_first_batch)):
                    lane.had_first_batch = True
                    pool.send(leaves)
                    self._sent += len(leaves)

    def _may_double_up(self, lane: Lane) -> bool:
        if self._modes.fair:
            return not any(flag.load() for flag in lane.others_idle)
        # Near the end, a leaf is better left for whichever scheduler's core falls idle first.
        return lane.is_alone or self._total - self._dispatched.load() - self._sent > lane.slots

    def _publish_idleness(self) -> None:
        for lane in self._lanes:
            if lane.idle_flag and lane.flagged_idle != bool(lane.pool.idle):
                lane.flagged_idle = not lane.flagged_idle
                lane.idle_flag.store(lane.flagged_idle)

    def _resolve(self, done: list[int]) -> None:
        """Whoever takes a successor's count to zero owns it."""
        starts, successors, routes, count_down = self._edges
        ready = self._ready
        for leaf in done:  # hubs join the list as they complete
            first, end = starts[leaf], starts[leaf + 1]
            is_single = end - first == 1
            for successor in (successors[first],) if is_single else successors[first:end]:  # slicing is slow
                if count_down(successor, -1) != 1:
                    continue
                route = routes[successor]
                if route == _HUB:
                    self.completed_here += 1
                    self.graph.trace_off_core([successor])
                    done.append(successor)
                elif route == _MIX and self._mix:
                    self._mix.member_is_ready(successor)
                elif is_single and len(done) == 1:  # as in a chain, there is none to gather it with
                    self._place(route, [successor])
                else:
                    leaves = ready.setdefault(route, [])
                    leaves.append(successor)
                    if len(leaves) >= self._most_ready:
                        self._place(route, ready.pop(route))
        while ready:
            route, leaves = ready.popitem()
            self._place(route, leaves)

    def _place(self, route: int, leaves: list[int]) -> None:
        """The newest go to this scheduler's own cores, and the rest to the shared queue."""
        if lane := self._sent_at_once.get(route):
            pool = lane.pool
            room = len(pool.idle)
            if room >= len(leaves):
                leaves.reverse()
                pool.send(leaves)
                self._sent += len(leaves)
                return
            if self._modes.cache_affinity and (not self._modes.fair or self._may_double_up(lane)):
                room += len(pool.open)
            if room:
                own = leaves[: -room - 1 : -1]
                del leaves[-room:]
                pool.send(own)
                self._sent += len(own)
        if leaves:
            self.graph.queues[route].push(leaves)

    def report_unanswered(self) -> None:
        actor, first = self._context.actor, self.graph.record.first_position
        for leaf, (signal, value) in self._awaited.items():
            if (seen := signal.load()) < value:
                self._context.record(Unanswered(actor.id, actor.now(), first + leaf, value, seen))

    def poll_aicpu(self) -> bool:
        """Take every queued AICPU leaf, and complete those whose signal has come."""
        if not self._has_aicpu:
            return False
        task, queue = self.graph.record, self.graph.queues[_AICPU]
        if queue.length():
            for leaf in queue.take(task.leaves):
                address, value = task.memory.array(task.address + task.awaited + 16 * self.graph.details[leaf], 2)
                self._awaited[leaf] = task.memory.cell(address), value
                self._sent += 1
        done = [leaf for leaf, (signal, value) in self._awaited.items() if signal.load() >= value]
        for leaf in done:
            _, value = self._awaited.pop(leaf)
            if self._log and value > ALWAYS_REACHED:
                self._log.who = task.first_position + leaf
                self._log.add(WAITED, NOWHERE, UNORDERED, ("", 0))
        self.completed_here += len(done)
        self.graph.trace_off_core(done)
        self._resolve(done)
        return bool(done)


def _length_of(queues: list[SharedQueue]) -> Callable[[], int]:
    """Return what tells whether any of them has a leaf. Most schedulers serve one queue of each type."""
    return queues[0].length if len(queues) == 1 else lambda: any(queue.length() for queue in queues)
