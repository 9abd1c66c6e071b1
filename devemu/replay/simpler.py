"""The dumps of the project simpler: deps.json and chip_swimlane_records.json."""

from collections import defaultdict
from typing import Any

from devemu.findings import InputError
from devemu.replay.tasks import CORES, Dump, Key, Task, Timings, as_duration, as_integer, as_list, as_records, averaged
from devemu.text import count

_SLOTS = ("aic", "aiv", "aiv")


def _task(entry: dict[str, Any]) -> Task:
    number = as_integer(entry["task_id"], "task_id")
    task = Task((0, number), f"r{number >> 32}t{number & 0xFFFFFFFF}")
    kernels = [
        as_integer(each, f"a kernel id of {task}", -1) for each in as_list(entry.get("kernel_ids"), "kernel_ids")
    ]
    if kernels:
        task.kinds = tuple(kind for kind, kernel in zip(_SLOTS, kernels, strict=False) if kernel >= 0) or ("hub",)
        task.name += "".join(f" kernel {kernel}" for kernel in kernels[:3] if kernel >= 0)
    task.blocks = max(1, as_integer(entry.get("block_num", 1), f"block_num of {task}"))
    return task


def read_deps(document: dict[str, Any]) -> Dump:
    dump = Dump("simpler deps.json", [_task(entry) for entry in as_records(document["tasks"], "tasks", "task_id")])
    edges = [
        (as_integer(edge["pred"], "an edge's pred"), as_integer(edge["succ"], "an edge's succ"))
        for edge in as_records(document.get("edges"), "edges", "pred", "succ")
        if "wait" in as_list(edge.get("flags", ["wait"]), "flags")  # "retain" alone orders nothing
    ]
    tasks = {task.key[1]: task for task in dump.tasks}
    sources = {source for source, _ in edges} - tasks.keys()
    targets = {target for _, target in edges} - tasks.keys()
    if unknown := sources | targets:
        dump.notes.append(
            f"edges name {count(len(unknown), 'id')} without a task, such as {min(unknown)}; "
            "simpler writes those for allocations, so they run nothing"
        )
    for number in sorted(sources & targets):  # these pass an order on
        dump.tasks.append(tasks.setdefault(number, Task((0, number), "allocation", ("hub",))))
    for source, target in edges:
        if source in tasks and target in tasks:
            tasks[source].successors.append(target)
    return dump


def has_clock(document: dict[str, Any]) -> bool:
    return isinstance(document.get("metadata"), dict) and "clock_freq_hz" in document["metadata"]


def read_swimlane(document: dict[str, Any], unit: float) -> Timings:
    """Read the timings in chip_swimlane_records.json. `unit` is for a file that does not give its clock."""
    metadata = document["metadata"] if isinstance(document.get("metadata"), dict) else {}
    if has_clock(document):
        unit = 1e9 / as_integer(metadata["clock_freq_hz"], "clock_freq_hz", 1)
    kinds = dict(enumerate(str(each).lower() for each in as_list(metadata.get("core_types"), "core_types")))
    runs: dict[Key, dict[str | None, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number, row in enumerate(as_list(document["aicore_tasks"], "aicore_tasks"), 1):
        what = f"row {number} of aicore_tasks"
        if len(as_list(row, what)) < 5:
            raise InputError(f"{what} must have a core, two ids, a start and an end: {row!r:.80}")
        core, task, _, start, end = (as_integer(each, f"each value in {what}") for each in row[:5])
        kind = kinds[core] if kinds.get(core) in CORES else None
        runs[0, task][kind].append(as_duration(end - start, unit, f"the end less the start in {what}"))
    return averaged(runs)
