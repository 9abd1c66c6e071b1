"""Why one step of a trace is not ordered before another: the chain of writes and reads between them, and its gaps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devemu.scenarios.library import Kind, Order
from devemu.scenarios.trace import Event, Step

_ACQUIRING = Order.ACQUIRE, Order.ACQ_REL, Order.SEQ_CST
_RELEASING = Order.RELEASE, Order.ACQ_REL, Order.SEQ_CST
_NOT_ATOMIC = Order.PLAIN, Order.PEEK, Order.BOOKKEEPING


class Gap(NamedTuple):
    step: Step
    lacks: Order
    """ACQUIRE or RELEASE."""


class _Told(NamedTuple):
    """How a thread has learnt of the first step."""

    since: int
    gaps: tuple[Gap, ...]


def gaps_between(steps: Sequence[Step], stream_of: Sequence[int], first: int, second: int) -> tuple[Gap, ...] | None:
    """Return the fewest orders that would have to be stronger, or None if nothing passes between the two threads."""
    told = {steps[first][:2]: _Told(first, ())}
    passed_on: dict[int, tuple[Gap, ...]] = {}
    """For each write that tells of the first step: the gaps up to it."""
    for at in range(first + 1, second + 1):
        step = steps[at]
        ways = [told[step[:2]]] if step[:2] in told else []
        if not ways:  # a round is ordered after the one before
            earlier = (
                each
                for (thread, round_), each in told.items()
                if round_ < step.round and stream_of[thread] == stream_of[step.thread]
            )
            ways = [_Told(at, each.gaps) for each in earlier]
        if step.reads and (at < second or step.order is not Order.PLAIN):
            lacking = (
                ()
                if step.order in _ACQUIRING or _has_fence(steps, step, at, second, _ACQUIRING)
                else (Gap(step, Order.ACQUIRE),)
            )
            ways += [_Told(at, passed_on[each] + lacking) for each in _sources(steps, at) if each in passed_on]
        if not ways:
            continue
        best = told[step[:2]] = min(ways, key=lambda each: len(each.gaps))
        if step.is_access and step.has_written and step.order is not Order.BOOKKEEPING:
            is_released = step.order in _RELEASING or _has_fence(steps, step, best.since, at, _RELEASING)
            passed_on[at] = best.gaps if is_released else (*best.gaps, Gap(step, Order.RELEASE))
    found = told.get(steps[second][:2])
    return found.gaps if found else None


def early_handover(steps: Sequence[Step], first: int, second: int) -> Step | None:
    """Return the last atomic write before the first step, by its thread, that the second step's thread has read."""
    reads = (at for at in range(second) if steps[at][:2] == steps[second][:2] and steps[at].reads)
    seen = {source for at in reads if steps[at].order not in _NOT_ATOMIC for source in _sources(steps, at)}
    own = [at for at in seen if at < first and steps[at][:2] == steps[first][:2]]
    return steps[max(own)] if own else None


def _sources(steps: Sequence[Step], at: int) -> Iterator[int]:
    """Yield the write that a step has read, and those that modifications have passed on to it."""
    source = steps[at].source
    if steps[at].order is Order.PLAIN:
        field = steps[at].node.stop.field
        earlier = (
            each for each in reversed(range(at)) if steps[each].has_written and steps[each].node.stop.field == field
        )
        source = next(earlier, None)
    while source is not None:
        yield source
        source = steps[source].source if steps[source].reads else None


def _has_fence(steps: Sequence[Step], like: Step, start: int, end: int, orders: Sequence[Order]) -> bool:
    return any(
        each[:2] == like[:2] and each.event is Event.STEP and each.node.kind is Kind.FENCE and each.order in orders
        for each in steps[start:end]
    )
