"""A launch's trace in the shared memory. Every word has one writer, so recording takes no atomic step."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from devemu.machine.actors import CTRL, FIRST_CORE
from devemu.machine.layout import Launch


class Entry(IntEnum):
    """What a line of an AICPU thread's log holds, besides its time."""

    START = 0
    POINT = 1
    RING = 2
    """Rounds that came into the ring, or left it if negative."""
    QUEUE = 3
    """Leaves that came into a ready queue, or left it if negative. The queue's route is added to this number."""


_SPAN, _LINE = 3, 3  # words: actor, start and the complement of the end; time, entry and value


def log_lines(leaves: int, device_tasks: int) -> int:
    """Return as many as one thread can need: a leaf enters a queue once and leaves it once."""
    return 2 * leaves + 16 * device_tasks + 32


def trace_size(spans: int, logs: int, lines: int) -> int:
    return 8 * (_SPAN * spans + logs * (1 + _LINE * lines))


def _log_of(launch: Launch, actor: int) -> memoryview:
    """Return a thread's log. Its first word counts the lines, also those that did not fit."""
    address = launch.trace + trace_size(launch.trace_spans, actor - CTRL, launch.trace_lines)
    return launch.memory.array(address, 1 + _LINE * launch.trace_lines)


class Tracer:
    """Writes one actor's part of the trace. A span is the run of a leaf or a block."""

    def __init__(self, launch: Launch, actor: int, clock: Callable[[], int]) -> None:
        self._actor = actor
        self._clock = clock
        self._spans = launch.memory.array(launch.trace, _SPAN * launch.trace_spans)
        self._log = _log_of(launch, actor) if actor < FIRST_CORE else None
        self.note(Entry.START, 0)

    def begin(self, span: int) -> None:
        spans = self._spans
        spans[_SPAN * span + 1] = self._clock()
        spans[_SPAN * span] = self._actor

    def end(self, span: int) -> None:
        self._spans[_SPAN * span + 2] = ~self._clock()

    def note(self, entry: int, value: int) -> None:
        if (log := self._log) is not None:
            at = 1 + _LINE * log[0]
            if at < len(log):
                log[at], log[at + 1], log[at + 2] = self._clock(), entry, value
            log[0] += 1


def read_spans(launch: Launch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return who ran each span (0 for nobody), its start, and its end (-1 for none)."""
    actors, starts, ends = np.array(launch.memory.array(launch.trace, _SPAN * launch.trace_spans)).reshape(-1, _SPAN).T
    return actors, starts, ~ends


def read_log(launch: Launch, actor: int) -> tuple[np.ndarray, int]:
    """Return the lines, and how many more did not fit."""
    log = _log_of(launch, actor)
    kept = min(log[0], launch.trace_lines)
    return np.array(log[1 : 1 + _LINE * kept], np.int64).reshape(-1, _LINE), log[0] - kept
