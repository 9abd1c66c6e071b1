"""A trace in the words of the source: its finding, and the steps that lead to it."""

import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice

from devemu.cpp import narration
from devemu.cpp.runner import Field, Op, Reply, Stop
from devemu.cpp.symbols import look_up, variable_at
from devemu.findings import Finding
from devemu.profile.units import show_duration
from devemu.scenarios.heap import Heap
from devemu.scenarios.library import Kind, Order, Result
from devemu.scenarios.ordering import Gap, early_handover, gaps_between
from devemu.scenarios.threads import Node
from devemu.scenarios.trace import Event, Step, Trace, Waiting, signed
from devemu.text import count

_SHORT_STORY = 40
"""One of no more lines has the plain accesses too."""
_STALE_STEPS_TOLD = 3
_UNORDERED = Order.PLAIN, Order.PEEK
_NO_CHAIN = "make both threads' accesses seq_cst, or put a seq_cst fence after each one's store"
_NO_CPU = 2**64 - 1


class Teller:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._steps = trace, trace.steps
        scenario = trace.scenario
        self._program, self._names = scenario.path, scenario.thread_names()
        self._heap = Heap(trace)
        look_up(self._program, set().union(*{step.node.stop.frames for step in trace.steps}))
        self._stream_of = [number for number, each in enumerate(scenario.streams) for _ in range(each.threads)] + [-1]
        self._has_rounds = [each.rounds > 1 for each in scenario.streams for _ in range(each.threads)] + [False]
        if not scenario.name:  # a policy's launches go on for as long as it takes
            self._has_rounds = [any(step.round for step in trace.steps)] * len(self._names)

    def cause(self) -> object:
        """Return what two traces of one fault have in common."""
        trace = self._trace
        if trace.result in (Result.RACED, Result.AGREED):
            return frozenset(self._at(self._steps[at].node) for at in trace.racing)
        last = self._steps[-1].node if trace.result is Result.FAILED else None
        return (self._at(last) if last else trace.result), trace.verdict

    def finding(self) -> Finding:
        result = self._trace.result
        if result is Result.FAILED:
            return self._fault(self._steps[-1])
        if result in (Result.RACED, Result.AGREED):
            return self._race(result is Result.AGREED)
        return self._deadlock()

    def kind_in_a_policy(self) -> str:
        """Return what a launch would call the fault that the trace ends in."""
        stop = self._steps[-1].node.stop
        return "fatal-signal" if _is_assertion(stop) else narration.fault(self._program, Reply(stop))[0]

    def _fault(self, step: Step) -> Finding:
        stop, who = step.node.stop, self._who(step)
        _, summary, evidence = narration.fault(self._program, Reply(stop, stop.last_words))
        if _is_assertion(stop):
            kind, evidence = "assertion", "\n".join(narration.stack(self._program, stop))
            summary = f"fails the assertion `{stop.last_words.rpartition(chr(10))[2]}`{self._at(step.node)}"
        elif stop.op is Op.SIGNAL and stop.first in (signal.SIGPROF, signal.SIGXFSZ):
            kind = "deadlock"
            evidence += "\nIf it waits for a plain variable, make that a std::atomic. Or nothing writes the variable."
        else:
            kind = "fatal-signal"
            if stop.op is Op.SIGNAL and stop.first == signal.SIGFPE:
                evidence += "\nAn AICPU does not trap on a division by zero, but goes on with a quotient of 0."
        return Finding(kind, "\n".join(filter(None, [f"{who} {summary}", *self.stale_steps(), evidence.strip()])))

    def _race(self, agrees: bool) -> Finding:
        first, second = self._trace.racing
        one, other = self._steps[first], self._steps[second]
        field = min(one.node.stop.field, other.node.stop.field, key=lambda each: each.size)
        headline = (
            f"{self._who(other)} {_verb(other)} {self._name(field)}{self._at(other.node)}, and {self._who(one)} "
            f"{_verb(one)} it{self._at(one.node)}, in no order"
        )
        if agrees:
            why = "They agree on its value, so it is harmless on today's chips, though undefined in C++."
            return Finding("data-race", f"{headline}\n{why}", "warning")
        fix = "guard both with one lock, or make it a std::atomic"
        if gaps := gaps_between(self._steps, self._stream_of, first, second):
            fix = self._fix(gaps)
        elif self._at(one.node) != self._at(other.node) and (handover := early_handover(self._steps, first, second)):
            write = f"the write of {self._name(handover.node.stop.field)}{self._at(handover.node)}"
            access = f"the {_verb(one).removesuffix('s')}{self._at(one.node)}"
            fix = f"if {write} is meant to hand it over, move {access} before that. Otherwise {fix}"
        return Finding("data-race", "\n".join([headline, *self.stale_steps(), f"Fix: {fix}."]))

    def _deadlock(self) -> Finding:
        lines = self.waits()
        headline = lines[0] if len(lines) == 1 else f"{count(len(lines), 'thread')} can never end: {lines[0]}"
        return Finding("deadlock", "\n".join([headline, *lines[1:], *self.stale_steps()]))

    def waits(self) -> list[str]:
        return [f"{self._who(each)} {self._wait(each)}" for each in self._trace.waiting]

    def _wait(self, waiting: Waiting) -> str:
        if waiting.lacks_cpu:
            return "waits for a CPU that no thread frees"
        reads = {
            node.stop.field: (node, value)
            for node, value in waiting.lap
            if node.kind < Kind.CLOCK and node.kind is not Kind.STORE and node.order is not Order.PEEK
        }
        shown = {field: read for field, read in reads.items() if read[0].order is not Order.PLAIN} or reads
        values = ", ".join(f"{self._name(field)} = {self._show(field, value)}" for field, (_, value) in shown.items())
        at = self._at(next((node for node, _ in shown.values()), waiting.node))
        if not waiting.is_in_a_wait:
            return f"keeps going round{at}, and gets no further"
        return f"waits for ever{at}, with {values}" if values else f"waits for ever{at}"

    def stale_steps(self) -> Iterator[str]:
        stale = [(at, step) for at, step in enumerate(self._steps) if step.missed is not None]
        for at, step in stale[-_STALE_STEPS_TOLD:]:
            assert step.missed is not None
            missed, field = self._steps[step.missed], step.node.stop.field
            newer = f"the {self._show(field, missed.new)} that {self._who(missed)} wrote{self._at(missed.node)}"
            if step.reads:
                seen = f"{self._name(field)} = {self._show(field, step.old)}{self._at(step.node)}, {self._origin(step)}"
                yield f"C++ allows {self._who(step)} to read {seen}, and not {newer}."
            else:
                store = f"the store of {self._who(step)} to {self._name(field)}{self._at(step.node)}"
                yield f"C++ allows {store} to land before {newer}."
            gaps = gaps_between(self._steps, self._stream_of, step.missed, at)
            yield f"To rule that out, {self._fix(gaps) if gaps else _NO_CHAIN}."

    def _origin(self, step: Step) -> str:
        if step.source is None:
            return "its earlier value"
        source = self._steps[step.source]
        return f"which {self._who(source)} wrote{self._at(source.node)}"

    def _fix(self, gaps: tuple[Gap, ...]) -> str:
        return ", and ".join(dict.fromkeys(map(self._stronger, gaps)))

    def _stronger(self, gap: Gap) -> str:
        step, order = gap.step, gap.lacks.name.lower()
        access = "read" if gap.lacks is Order.ACQUIRE else "write"
        what = f"the {access} of {self._name(step.node.stop.field)}{self._at(step.node)}"
        if step.order is Order.VOLATILE:
            return f"put a barrier {'after' if gap.lacks is Order.ACQUIRE else 'before'} {what}"
        if step.order is Order.PLAIN:
            return f"make {what} atomic, with {order} order"
        if step.order is not Order.RELAXED:
            order = "acq_rel"
        is_failure = step.node.kind is Kind.COMPARE_EXCHANGE and not step.has_written
        return f"give {what} {order} order{' for when it fails' if is_failure else ''}"

    def story(self, notes: Mapping[int, str] | None = None, end: int | None = None) -> tuple[str, ...]:
        """Leave out what no other thread has seen, and in a long one the plain accesses too.

        `notes` has words for some steps, by their numbers, and `end` is the number of the first that plays no part.
        """
        users, written = defaultdict(set), set()
        for step in filter(lambda each: each.is_access, self._steps):
            word = step.node.stop.field.address // 8
            users[word].add(step[:2])
            written |= {word} if step.has_written else set()
        racing = self._trace.racing if self._trace.result in (Result.RACED, Result.AGREED) else ()

        def is_told(at: int, step: Step, plain_too: bool) -> bool:
            if not step.is_access or at in racing:
                return True
            word = step.node.stop.field.address // 8
            if step.order in _UNORDERED:
                return plain_too and step.order is Order.PLAIN and word in written and len(users[word]) > 1
            return plain_too or (word in written and len(users[word]) > 1)

        def lines(plain_too: bool) -> Iterator[str]:
            told = ((at, step) for at, step in enumerate(self._steps[:end]) if is_told(at, step, plain_too))
            users_own = (pair for pair in told if not (pair[1].is_access and self._heap.is_allocators(pair[1])))
            return self._lines(users_own, notes or {})

        whole = tuple(islice(lines(True), _SHORT_STORY + 1))
        return whole if len(whole) <= _SHORT_STORY else tuple(lines(False))

    def _lines(self, steps: Iterable[tuple[int, Step]], notes: Mapping[int, str]) -> Iterator[str]:
        rounds: dict[int, int] = {}
        for (thread, round_), own in groupby(steps, key=lambda pair: pair[1][:2]):
            stream = self._stream_of[thread]
            if self._has_rounds[thread] and rounds.get(stream) != round_:
                rounds[stream] = round_
                of_stream = f" of {self._trace.scenario.streams[stream].name}" if self._trace.scenario.name else ""
                yield f"{self._round(round_)}{of_stream} begins"
            reads: set[str] = set()  # a loop's later turns are left out
            for at, step in own:
                if (doing := notes.get(at) or self._doing(step)) and doing not in reads:
                    reads = set() if step.has_written and step.new != step.old else reads | {doing}
                    yield f"{self._names[thread]}: {doing}"

    def _doing(self, step: Step) -> str | None:
        node, at = step.node, self._at(step.node) if step.event in (Event.STEP, Event.GIVES_UP) else ""
        if step.event is Event.CATCHES_UP:
            return None
        if step.event is Event.LANDS:
            return "has no CPU" if step.old == _NO_CPU else f"is placed on CPU {step.old}"
        if step.event is Event.STARTS:
            return f"starts on CPU {step.old}, which another has freed" if step.new else None
        if step.event is Event.GIVES_UP:
            return f"gives up waiting after a further {show_duration(step.old)}{at}"
        if step.event is Event.KEEPS_ON:
            return f"{'is held up' if step.new else 'goes round its loop'} for {show_duration(step.old)}"
        if step.is_access:
            return self._access(step) + at
        if node.kind is Kind.FENCE and node.order > Order.RELAXED:
            return f"passes a fence ({node.order.name.lower()}){at}"
        if node.kind is Kind.SLEEP:
            return f"sleeps for {show_duration(node.stop.first)}{at}"
        if node.kind is Kind.CHOOSE:
            return f"chooses {signed(step.old)}{at}"
        return {Kind.FAULT: f"fails{at}", Kind.END: "ends"}.get(node.kind)

    def _access(self, step: Step) -> str:
        field, kind = step.node.stop.field, step.node.kind
        name, old, new = self._name(field), self._show(field, step.old), self._show(field, step.new)
        if kind is Kind.STORE:
            doing = f"writes {name} = {new}"
        elif step.has_written:
            doing = f"changes {name} from {old} to {new}" if step.new != step.old else f"keeps {name} = {old}"
        elif kind is Kind.COMPARE_EXCHANGE:
            doing = f"expects {self._show(field, step.node.stop.first)} but finds {name} = {old}"
        else:
            doing = f"reads {name} = {old}"
        stale = "" if step.missed is None else ", stale" if step.reads else ", overtaken"
        return doing if step.order is Order.BOOKKEEPING else f"{doing} ({step.order.name.lower()}{stale})"

    def _who(self, step: Step | Waiting) -> str:
        name = self._names[step.thread]
        return f"{name} of {self._round(step.round)}" if self._has_rounds[step.thread] else name

    def _round(self, number: int) -> str:
        """A scenario counts as `Self` does, and a policy as its other findings do."""
        return f"round {number if self._trace.scenario.name else number + 1}"

    def _at(self, node: Node) -> str:
        return narration.place_of(self._program, node.stop)

    def _name(self, field: Field) -> str:
        return self._heap.name(field) or variable_at(self._program, field.address, field.size).name

    def _show(self, field: Field, value: int) -> str:
        return narration.show_value(self._program, field, value)


def distinct(traces: Iterable[Trace]) -> Iterator[tuple[Trace, Teller]]:
    """Of those that differ only in their threads and values, yield the first."""
    causes = set()
    for trace in traces:
        teller = Teller(trace)
        if (cause := teller.cause()) not in causes:
            causes.add(cause)
            yield trace, teller


def _is_assertion(stop: Stop) -> bool:
    return stop.op is Op.FAIL and bool(stop.first)


def _verb(step: Step) -> str:
    return "writes" if step.has_written else "reads"
