"""Traces in Chrome's JSON format. Events are formatted by hand: there can be millions."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from operator import add

import numpy as np

from devemu.host.trace import Recording
from devemu.machine.actors import CTRL, FIRST_CORE, FIRST_THREAD
from devemu.machine.layout import Route
from devemu.machine.trace import Entry

_AICPU, _CORES = 1, 2  # process ids
_OFF_CORE = 1000
"""Added to a thread's lane, for the hubs and AICPU leaves that it completes."""
_FRACTIONS = [f".{each:03}" for each in range(1000)]
_QUEUES = {
    "ReadyCount_AIC": (Route.AIC, Route.AIC_DIE0, Route.AIC_DIE1),
    "ReadyCount_AIV": (Route.AIV, Route.AIV_DIE0, Route.AIV_DIE1),
    "ReadyCount_Total": tuple(Route),
}


def chrome_trace(recordings: Sequence[Recording]) -> Iterator[str]:
    """In pieces."""
    about = {
        "clock": recordings[0].clock if recordings else None,
        "dropped_events": sum(each.dropped for each in recordings),
    }
    yield f'{{"displayTimeUnit": "ns", "otherData": {json.dumps(about)}, "traceEvents": [\n'
    events, separator = _events(recordings), ""
    while batch := ",\n".join(islice(events, 10_000)):
        yield separator + batch
        separator = ",\n"
    yield "\n]}\n"


def _events(recordings: Sequence[Recording]) -> Iterator[str]:
    origin, arrows = min((each.start for each in recordings), default=0), 0
    yield from _lane_names(recordings)
    for recording in recordings:
        yield from _phases(recording, origin)
        yield from _slices(recording, origin)
        yield from _arrows(recording, origin, arrows)
        arrows += len(recording.structure.edges)
    if recordings:
        yield from _counters(np.concatenate([each.changes for each in recordings]), origin)


def _microseconds(nanoseconds: np.ndarray) -> list[str]:
    """Much faster than formatting floats."""
    wholes, parts = np.divmod(nanoseconds, 1000)
    return list(map(add, map(str, wholes.tolist()), map(_FRACTIONS.__getitem__, parts.tolist())))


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


@cache
def _lane(actor: int) -> str:
    process, lane = (_CORES, actor) if actor >= FIRST_CORE else (_AICPU, _OFF_CORE + actor)
    return f'"pid":{process},"tid":{lane}'


def _slices(recording: Recording, origin: int) -> Iterator[str]:
    structure, quoted = recording.structure, cache(json.dumps)
    kind, of_round = ("leaf", f',"round":{recording.round}') if recording.round else ("block", "")
    cores = {actor: f',"core":{logical}' for actor, logical in recording.logical_ids.items()}
    starts, lengths = _microseconds(recording.starts - origin), _microseconds(recording.ends - recording.starts)
    columns = (column.tolist() for column in (recording.unfinished, recording.actors, structure.indices))
    for name, start, length, is_unfinished, actor, index in zip(
        structure.names, starts, lengths, *columns, strict=True
    ):
        if actor:
            remark = ',"unfinished":true' if is_unfinished else ""
            yield (
                f'{{"ph":"X","cat":"{kind}","name":{quoted(name)},{_lane(actor)},"ts":{start},'
                f'"dur":{length},"args":{{"{kind}":{index}{of_round}{cores.get(actor, "")}{remark}}}}}'
            )


def _arrows(recording: Recording, origin: int, first_id: int) -> Iterator[str]:
    """An arrow's ends belong to the slices that enclose them, so each is set in the middle of its slice."""
    edges, middles = recording.structure.edges, (recording.starts + recording.ends) // 2 - origin
    edges = edges[(recording.actors[edges] > 0).all(axis=1)]
    pairs = zip(recording.actors.tolist(), _microseconds(middles), strict=True)
    places = [f'"cat":"edge","name":"dependency",{_lane(actor)},"ts":{time}}}' for actor, time in pairs]
    for number, (source, target) in enumerate(zip(*edges.T.tolist(), strict=True), first_id + 1):
        yield f'{{"ph":"s","id":{number},{places[source]},\n{{"ph":"f","bp":"e","id":{number},{places[target]}'


def levels(changes: np.ndarray, entries: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The times at which a counter changes, and its value from each on."""
    own = changes[np.isin(changes[:, 1], entries)]
    own = own[np.argsort(own[:, 0], kind="stable")]
    is_last = np.diff(own[:, 0], append=-1) != 0
    return own[is_last, 0], own[:, 2].cumsum()[is_last]


def _counters(changes: np.ndarray, origin: int) -> Iterator[str]:
    counters = {name: [Entry.QUEUE + route for route in routes] for name, routes in _QUEUES.items()}
    for name, entries in (counters | {"RingDepth": [Entry.RING]}).items():
        times, values = levels(changes, entries)
        for time, value in zip((times - origin).tolist(), values.tolist(), strict=True):
            yield f'{{"ph":"C","name":"{name}","pid":{_AICPU},"tid":0,"ts":{time / 1000},"args":{{"count":{value}}}}}'
