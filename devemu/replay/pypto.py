"""PyPTO's dumps: dyn_topo.txt, topo.json, the cost model's input, and tilefwk_L1_prof_data.json."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from typing import Any

from devemu.findings import InputError
from devemu.replay import launches
from devemu.replay.tasks import CORES, Dump, Key, Task, Timings, as_duration, as_integer, as_list, as_records, averaged
from devemu.text import count

_COLUMNS = "seqno,taskid,rootindex,roothash,opmagic,leafindex,leafhash,coretype,psgid,wrapid,staticsucccount,successors"
_TYPES = {"aiv": "aiv", "aic": "aic", "mix": "aic", "aicpu": "aicpu", "hub": "hub", "gmatomic": "aiv", "hub_mix": "hub"}
"""The core types are in the order of their numbers."""
_KINDS = {name: (kind,) for number, (word, kind) in enumerate(_TYPES.items()) for name in (word, str(number))}
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # not a spreadsheet's error in a row's first cell
_SEPARATORS = re.compile("[,;\t]")


def _kinds(core_type: object) -> tuple[str, ...]:
    if core_type in (None, ""):
        return ()
    if found := _KINDS.get(str(core_type).strip().lower().replace("-", "")):
        return found
    raise InputError(f"coreType must be 0 to 6, or {', '.join(_TYPES).upper()}, not {core_type!r:.40}")


def read_dyn_topo(text: str, launch: int | None = None) -> Dump:
    """Read the launch of that number, from 1, or else the last."""
    tasks: list[Task] = []
    lines, columns = text.split("\n"), _COLUMNS.split(",")
    after_headers = set()
    cut = None
    for number, line in enumerate(lines, 1):
        fields = [each.strip(" \"'\ufeff\u00a0") for each in _SEPARATORS.split(line)]
        if fields[0][:1].isalpha():
            names = [each.lower() for each in fields]
            if not {"seqno", "taskid", "successors"} <= set(names) or any(each.isdigit() for each in names):
                raise InputError(f"line {number}: expected a row of dyn_topo.txt or its header, not {line!r:.60}")
            columns = names[: names.index("successors") + 1]
            if not {"seqno", "taskid"} <= set(columns):
                raise InputError(f"line {number}: successors must be the last column")
            after_headers.add(len(tasks))
        elif any(fields) and not _COMMENT.match(fields[0]):
            try:
                tasks.append(_row(columns, fields, number))
            except InputError as error:
                cut = InputError(f"line {number}: {error}")
                if any(rest.strip() for rest in islice(lines, number, None)):
                    raise cut from None
                with suppress(InputError):  # its ids, if they are whole, may show that it starts a launch
                    tasks.append(Task(_key(dict(zip(columns, fields[:-1], strict=False))), "", line=number))
    found = launches.split(tasks, after_headers)
    dump = launches.choose("PyPTO dyn_topo.txt", found, launch)
    if dump.launch == dump.launches:  # the end of the file is no concern of the launches before
        if cut:
            raise InputError(f"{cut}{launches.error_suffix(dump)}")
        if tasks and tasks[-1].line == len(lines):  # a row that has lost some of its successors still reads as a row
            dump.notes.append(
                f"line {len(lines)}, the last, has no line end; if the file was cut short, tasks or edges are missing"
            )
    return dump


def _key(row: dict[str, str]) -> Key:
    return as_integer(row.get("seqno"), "seqNo"), as_integer(row.get("taskid"), "taskId")


def _row(columns: list[str], fields: list[str], line: int) -> Task:
    fixed = len(columns) - 1
    if len(fields) < fixed or not fields[fixed - 1]:
        raise InputError(f"expected {fixed} columns and then the successors, not {len(fields)}; is the file cut short?")
    row = dict(zip(columns, fields, strict=False))
    key = _key(row)
    successors = [as_integer(each, "a successor") for each in fields[fixed:] if each]
    if as_integer(row.get("staticsucccount", 0), "staticSuccCount") > len(successors):
        raise InputError(f"staticSuccCount is above the {len(successors)} successors listed; is the file cut short?")
    name = str(key[1])
    if "leafindex" in row:
        name = f"{key[1] >> 16}-{key[1] & 0xFFFF} (leaf {row['leafindex']:.20})"
    group = as_integer(row.get("wrapid") or -1, "wrapId", -1)
    return Task(key, name, _kinds(row.get("coretype")), successors, group=group, line=line)


def read_topo(entries: list[Any], unit: float) -> Dump:
    tasks = []
    for entry in as_records(entries, "the graph", "taskId"):
        try:
            key = as_integer(entry.get("seqNo", 0), "seqNo"), as_integer(entry["taskId"], "taskId")
            if "successors" not in entry:
                raise InputError("it has no list of successors")
            successors = [as_integer(each, "a successor") for each in as_list(entry["successors"], "successors")]
            time = None if entry.get("execTime") in (None, "") else as_duration(entry["execTime"], unit, "execTime")
            name = " ".join(str(entry[each]) for each in ("funcName", "semanticLabel") if entry.get(each))
            tasks.append(Task(key, name or f"task {key[1]}", _kinds(entry.get("coreType")), successors, time))
        except InputError as error:
            raise InputError(f"task {entry['taskId']!s:.40}: {error}") from None
    is_for_cost_model = any(task.duration is not None for task in tasks)
    notes = _predecessor_notes(entries, tasks)
    return Dump("PyPTO cost-model input" if is_for_cost_model else "PyPTO topo.json", tasks, notes)


def _predecessor_notes(entries: list[Any], tasks: list[Task]) -> list[str]:
    stated = [(entry.get("predecessors"), entry.get("remainingPredecessors")) for entry in entries]
    if not any(ids or number is not None for ids, number in stated):
        return []
    sources: dict[Key, list[int]] = defaultdict(list)
    for task in tasks:
        for successor in task.successors:
            sources[task.key[0], successor].append(task.key[1])

    def agrees(found: list[int], ids: Any, number: Any) -> bool:
        # PyPTO leaves the list empty even where there are predecessors, so an empty one says nothing.
        if ids and (not isinstance(ids, list) or set(map(str, ids)) != set(map(str, found))):
            return False
        return number is None or str(number) in (str(len(found)), str(len(set(found))))

    wrong = [task for task, each in zip(tasks, stated, strict=True) if not agrees(sources[task.key], *each)]
    if not wrong:
        return []
    return [
        f"the predecessors given for {count(len(wrong), 'task')}, such as {wrong[0]}, disagree with the lists of "
        "successors; only those lists are used"
    ]


def read_profile(cores: list[Any], unit: float) -> Timings:
    runs: dict[Key, dict[str | None, list[float]]] = defaultdict(lambda: defaultdict(list))
    for core in as_records(cores, "the timings", "tasks"):
        kinds = _kinds(core.get("coreType"))
        kind = kinds[0] if kinds else None
        if kind is not None and kind not in CORES:
            continue  # an AICPU's own stages
        for run in as_records(core["tasks"], "a core's tasks", "taskId", "execStart", "execEnd"):
            key = as_integer(run.get("seqNo", 0), "seqNo"), as_integer(run["taskId"], "taskId")
            ticks = as_integer(run["execEnd"], "execEnd") - as_integer(run["execStart"], "execStart")
            runs[key][kind].append(as_duration(ticks, unit, f"execEnd less execStart of task {key[1]}"))
    return averaged(runs)
