"""Traces in Chrome's JSON format. Events are formatted by hand: there can be millions."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from devemu.machine.actors import CTRL, FIRST_CORE, FIRST_THREAD
from devemu.machine.layout import Route
from devemu.machine.recording.trace import Entry
from devemu.tracing.recording import Recording
from devemu.tracing.spacing import Spacing, space

_AICPU, _CORES = 1, 2  # process ids
_OFF_CORE = 1000
"""This is added to a thread's lane, for the hubs and AICPU leaves that it completes."""
_BATCH = 2000  # events
_FRACTIONS = np.array([f".{each:03}" for each in range(1000)], object)
_QUEUES = {
    "ReadyCount_AIC": (Route.AIC, Route.AIC_DIE0, Route.AIC_DIE1),
    "ReadyCount_AIV": (Route.AIV, Route.AIV_DIE0, Route.AIV_DIE1),
    "ReadyCount_Total": tuple(Route),
}


def chrome_trace(recordings: Sequence[Recording]) -> Iterator[str]:
    """Yield the file's text in pieces."""
    about = {
        "clock": recordings[0].clock if recordings else None,
        "dropped_events": sum(each.dropped for each in recordings),
    }
    yield f'{{"displayTimeUnit": "ns", "otherData": {json.dumps(about)}, "traceEvents": [\n'
    separator = ""
    for events in _events(recordings):
        yield separator + events
        separator = ",\n"
    yield "\n]}\n"


def _events(recordings: Sequence[Recording]) -> Iterator[str]:
    """Each piece is one event, or several with commas between."""
    origin, arrows = min((each.start for each in recordings), default=0), 0
    yield from _lane_names(recordings)
    if not recordings:
        return
    for recording, spacing in zip(recordings, _spacings(recordings), strict=True):
        yield from _phases(recording, origin)
        yield from _slices(recording, spacing.starts, origin)
        yield from _arrows(recording, spacing.anchors - origin, arrows)
        arrows += len(recording.structure.edges)
    yield from _counters(np.concatenate([each.changes for each in recordings]), origin)


def _drawn_edges(recording: Recording) -> np.ndarray:
    edges = recording.structure.edges
    if recording.actors.all():
        return edges
    return edges.compress((recording.actors[edges] > 0).all(axis=1), axis=0)


def _spacings(recordings: Sequence[Recording]) -> Iterator[Spacing]:
    """Launches share lanes, and one can begin in the instant that another ends, so they are spaced together."""
    bounds = np.cumsum([0, *(len(each.actors) for each in recordings)])
    starts, anchors = space(
        np.concatenate([each.actors for each in recordings]),
        np.concatenate([each.starts for each in recordings]),
        np.concatenate([each.ends - each.starts for each in recordings]),
        np.concatenate([_drawn_edges(each) + first for each, first in zip(recordings, bounds[:-1], strict=True)]),
    )
    for first, last in pairwise(bounds):
        yield Spacing(starts[first:last], anchors[first:last])


def _texts(numbers: np.ndarray, show: Callable[[int], str] = str) -> np.ndarray:
    """Format each distinct number once."""
    if len(numbers) and numbers.min() >= 0 and numbers.max() < len(numbers):  # a table saves the sort
        return np.array(list(map(show, range(int(numbers.max()) + 1))), object).take(numbers)
    distinct, places = np.unique(numbers, return_inverse=True)
    return np.array(list(map(show, distinct.tolist())), object)[places]


def _microseconds(nanoseconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the text before the point, and the rest. This is much faster than formatting floats."""
    wholes, parts = np.divmod(nanoseconds, 1000)
    return _texts(wholes), _FRACTIONS[parts]


def _rows(rows: int, *columns: str | np.ndarray) -> Iterator[str]:
    """Join columns of text into events, a batch at a time. A string is the same in every row."""
    for first in range(0, rows, _BATCH):
        size, width = min(_BATCH, rows - first), len(columns) + 1
        cells = [",\n"] * (size * width)
        for at, column in enumerate(columns):
            cells[at::width] = [column] * size if isinstance(column, str) else column[first : first + size].tolist()
        cells.pop()
        yield "".join(cells)


def _metadata(what: str, process: int, lane: int, **args: object) -> str:
    return json.dumps({"ph": "M", "name": what, "pid": process, "tid": lane, "args": args})


def _lane_names(recordings: Sequence[Recording]) -> Iterator[str]:
    yield _metadata("process_name", _AICPU, 0, name="AICPU View")
    yield _metadata("process_name", _CORES, 0, name="Machine View")
    lanes: dict[tuple[int, int], str] = {}
    for each in recordings:
        lanes |= {(_CORES, actor): each.core_name(actor) for actor in each.logical_ids}
        for actor in each.phases:
            lanes[_AICPU, actor] = name = "ctrl" if actor == CTRL else f"thread {actor - FIRST_THREAD}"
            if actor in each.actors:
                lanes[_AICPU, _OFF_CORE + actor] = f"hubs and waits of {name}"
    for (process, lane), name in sorted(lanes.items()):
        yield _metadata("thread_name", process, lane, name=name)
        yield _metadata("thread_sort_index", process, lane, sort_index=lane)


def _phases(recording: Recording, origin: int) -> Iterator[str]:
    for actor, phases in recording.phases.items():
        args = {"round": recording.round, "role": recording.thread_names[actor]}
        for name, start, end in phases:
            times = {"ts": (start - origin) / 1000, "dur": (end - start) / 1000}
            yield json.dumps(
                {"ph": "X", "cat": "phase", "name": name, "pid": _AICPU, "tid": actor, **times, "args": args}
            )


def _lane(actor: int) -> str:
    process, lane = (_CORES, actor) if actor >= FIRST_CORE else (_AICPU, _OFF_CORE + actor)
    return f'"pid":{process},"tid":{lane}'


def _slices(recording: Recording, drawn_starts: np.ndarray, origin: int) -> Iterator[str]:
    structure, begun = recording.structure, np.flatnonzero(recording.actors)
    kind, of_round = ("leaf", f',"round":{recording.round}') if recording.round else ("block", "")
    quoted = {name: f'{{"ph":"X","cat":"{kind}","name":{json.dumps(name)}' for name in set(structure.names)}
    cores = {actor: f',"core":{logical}' for actor, logical in recording.logical_ids.items()}
    actors, starts = recording.actors[begun], drawn_starts[begun]
    yield from _rows(
        len(begun),
        np.array([quoted[name] for name in structure.names], object)[begun],
        _texts(actors, lambda actor: f',{_lane(actor)},"ts":'),
        *_microseconds(starts - origin),
        ',"dur":',
        *_microseconds((recording.ends - recording.starts)[begun]),
        f',"args":{{"{kind}":',
        _texts(structure.indices[begun]),
        _texts(actors, lambda actor: of_round + cores.get(actor, "")),
        _texts(recording.unfinished[begun], lambda is_unfinished: ',"unfinished":true' if is_unfinished else ""),
        _texts(starts - recording.starts[begun], lambda shift: f',"shifted_ns":{shift}}}}}' if shift else "}}"),
    )


def _arrows(recording: Recording, anchors: np.ndarray, first_id: int) -> Iterator[str]:
    """They must follow the slices, since Perfetto reads the events of one instant in the file's order."""
    sources, targets = _drawn_edges(recording).T
    lanes = _texts(recording.actors, lambda actor: f',"cat":"edge","name":"dependency",{_lane(actor)},"ts":')
    wholes, parts = _microseconds(anchors)
    times = wholes + parts
    for first in range(0, len(sources), _BATCH):  # there can be many more edges than leaves
        outs, ins = sources[first : first + _BATCH], targets[first : first + _BATCH]
        ids = np.array([f"{each}" for each in range(first_id + first + 1, first_id + first + len(outs) + 1)], object)
        start = ('{"ph":"s","id":', ids, lanes[outs], times[outs])
        end = ('},\n{"ph":"f","bp":"e","id":', ids, lanes[ins], times[ins], "}")
        yield from _rows(len(ids), *start, *end)


def levels(changes: np.ndarray, entries: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the times at which a counter changes, and its value from each on."""
    own = changes[np.isin(changes[:, 1], entries)]
    own = own[np.argsort(own[:, 0], kind="stable")]
    is_last = np.diff(own[:, 0], append=-1) != 0
    return own[is_last, 0], own[:, 2].cumsum()[is_last]


def _counters(changes: np.ndarray, origin: int) -> Iterator[str]:
    counters = {name: [Entry.QUEUE + route for route in routes] for name, routes in _QUEUES.items()}
    for name, entries in (counters | {"RingDepth": [Entry.RING]}).items():
        times, values = levels(changes, entries)
        head = f'{{"ph":"C","name":"{name}","pid":{_AICPU},"tid":0,"ts":'
        yield from _rows(len(times), head, *_microseconds(times - origin), ',"args":{"count":', _texts(values), "}}")
