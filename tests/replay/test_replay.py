import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, cli_json

from devemu.profile.loading import load_profile
from devemu.replay import reading
from devemu.replay.model import Setup, replay
from devemu.replay.plan import plan_of
from devemu.replay.tasks import Dump, Task
from devemu.report.replay import figures

HEADER = "seqNo,taskId,rootIndex,rootHash,opmagic,leafIndex,leafHash,coreType,psgId,wrapId,staticSuccCount,successors\n"
FREE = [
    f"--set=costs.{each}=0ns" for each in ("register_write", "register_latency", "notice", "register_read", "dispatch")
]


def row(seq, task, core_type, *successors, wrap=-1):
    return (
        ",".join(map(str, (seq, task, 0, 2**64 - 1, 10002, 3, 222, core_type, 3, wrap, len(successors), *successors)))
        + "\n"
    )


# A diamond around a hub, then a second device task that uses the same ids.
DYN_TOPO = HEADER + row(0, 1, 1, 2, 65536) + row(0, 2, 0, 7) + row(0, 65536, 4, 7) + row(0, 7, 0) + row(1, 1, 0)
DIAMOND = [
    {"taskId": 5, "successors": [], "coreType": "AIV", "execTime": 1},
    {"taskId": 9, "successors": [3, 4, 4], "coreType": "AIC", "execTime": 10},
    {"taskId": 3, "successors": [5], "coreType": "AIV", "execTime": 200, "funcName": "a,]"},
    {"taskId": 4, "successors": [5], "coreType": "AIC", "execTime": 30},
]


def saved(folder, content, name="graph"):
    content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def numbers(found):
    return found["rounds"][0]["leaves"], found["edges"], found["critical_path_us"], found["makespan_us"]


@pytest.mark.parametrize(
    "content",
    [
        "# a comment\n" + DYN_TOPO,
        DYN_TOPO.replace("\n", ",\r\n\r\n").encode("utf-8-sig"),
        DYN_TOPO.replace("\n1,1", f"\n{HEADER}1,1").rstrip().encode("utf-16"),
        "".join(reversed(DYN_TOPO.splitlines(keepends=True)[1:])),
    ],
    ids=range(4),
)
def test_dyn_topo(tmp_path, content):
    found = cli_json("replay", saved(tmp_path, content), *FREE)
    assert numbers(found) == (5, 4, 4, 4)
    assert [(each["kind"], each["severity"]) for each in found["findings"]] == [("default-used", "warning")]


def test_timings_give_durations_and_core_types(tmp_path):
    graph = saved(tmp_path, [{"taskId": each["taskId"], "successors": each["successors"]} for each in DIAMOND])
    cores = [
        {
            "coreType": each["coreType"],
            "tasks": [{"taskId": each["taskId"], "execStart": 7, "execEnd": 7 + each["execTime"]}],
        }
        for each in DIAMOND
    ]
    command = ["replay", graph, "--timings", saved(tmp_path, cores, "timings"), *FREE]
    found = cli_json(*command, "--profile", "dav2201")
    assert (numbers(found), found["findings"]) == ((4, 4, 4.22, 4.22), [])
    assert found["utilisation"] == pytest.approx({"aic": 40 / 211 / 24, "aiv": 201 / 211 / 48})
    assert [cli_json(*command, *unit)["makespan_us"] for unit in ([], ["--time-unit", "50MHz"])] == [0.211, 4.22]


@pytest.mark.parametrize("engine", ["sim", "process"])
def test_the_cost_models_input_with_timeouts_off(tmp_path, engine):
    path = saved(tmp_path, json.dumps(DIAMOND).replace("}]", "},]"))
    found = cli_json("replay", path, "--time-unit", "s", "--engine", engine, *FREE)
    assert (numbers(found), found["findings"]) == ((4, 4, 211e6, 211e6), [])


def test_costs_come_from_the_profile(tmp_path):
    command = ["replay", saved(tmp_path, DIAMOND), "--block-dim", 2, *FREE[:-1]]
    assert cli_json(*command, "--set", "costs.dispatch=1us")["makespan_us"] == pytest.approx(0.211 + 2, abs=1.001)
    assert "not calibrated" in cli(*command).stdout


def deps(*edges):
    ring = 1 << 32
    kernels = {0: [0, -1, -1], ring: [0, 1, 1], ring + 1: [-1, -1, -1], 2: [-1, -1, 4]}
    tasks = [
        {"task_id": str(task), "kernel_ids": ids, "block_num": 1 + 99 * (task == 2)} for task, ids in kernels.items()
    ]
    return {
        "tasks": tasks,
        "tensors": [],
        "edges": [{"pred": str(a), "succ": str(b), "flags": [flag]} for a, b, flag in edges],
    }


@pytest.mark.parametrize(("profile", "waves"), [("dav3510", 2), ("dav2201", 3)])
def test_simplers_files(tmp_path, profile, waves):
    ring = 1 << 32
    edges = [
        (0, ring, "wait"),
        (0, ring, "wait"),
        (ring, 77, "wait"),
        (77, 2, "wait"),
        (88, 0, "wait"),
        (2, 0, "retain"),
    ]
    timings = {
        "metadata": {"clock_freq_hz": 1_000_000, "core_types": ["aic", "aiv"]},
        "aicore_tasks": [[0, 0, 1, 5, 6, 0], [0, ring, 2, 0, 20, 0], [1, ring, 1, 0, 30, 0], [1, 2, 2, 0, 400, 0]],
    }
    options = ["--timings", saved(tmp_path, timings, "timings"), "--profile", profile, "--set=switches.double_issue=no"]
    found = cli_json("replay", saved(tmp_path, deps(*edges)), *options, *FREE)
    assert (found["edges"], found["critical_path_us"], found["makespan_us"]) == (3, 431, 31 + 400 * waves)


def test_a_wrap_group_runs_on_one_cluster(tmp_path):
    rows = [row(0, 3 * group + at, int(not at), wrap=group) for group in range(50) for at in range(3)]
    cli_json("replay", saved(tmp_path, "".join(rows) + row(0, 999, 3)), "--trace", tmp_path / "trace")
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    cores = [each["args"].get("core") for each in events if each.get("cat") == "leaf"]
    assert [cores[at + 1 : at + 3] for at in range(0, 150, 3)] == [
        [36 + 2 * aic, 37 + 2 * aic] for aic in cores[:150:3]
    ]


def test_compare(tmp_path):
    path = saved(tmp_path, [{"taskId": at, "successors": [], "coreType": "AIC", "execTime": 100} for at in range(72)])
    rows = cli_json("replay", path, "--time-unit", "us", "--compare", "--set=switches.double_issue=no", *FREE)[
        "compare"
    ]
    assert {each["varies"] for each in rows} == {None, "profile", "block dim", "schedulers", "mode"}
    assert {(each["block_dim"], each["makespan_us"]) for each in rows if each["mode"] == "sync"} == {
        (36, 200), (27, 300), (24, 300), (18, 400), (9, 800),
    }  # fmt: skip


def pypto_timings(*ids):
    return [{"coreType": "AIV", "tasks": [{"taskId": each, "execStart": 0, "execEnd": 50} for each in ids]}]


SIMPLER_TIMINGS = {"metadata": {"clock_freq_hz": 1_000_000}, "aicore_tasks": [[0, 2, 1, 5, 6, 0]]}


@pytest.mark.parametrize(
    ("graph", "timings", "words"),
    [
        (DYN_TOPO, SIMPLER_TIMINGS, "simpler's timings, but the graph is a PyPTO dyn_topo.txt"),
        (deps(), pypto_timings(0, 2), "PyPTO's timings, but the graph is a simpler deps.json"),
        (DIAMOND, pypto_timings(77), "none of its tasks"),
    ],
    ids=range(3),
)
def test_another_runs_timings_are_refused(tmp_path, graph, timings, words):
    done = cli("replay", saved(tmp_path, graph), "--timings", saved(tmp_path, timings, "timings"))
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True)


def with_predecessors(**of_the_last):
    return [DIAMOND[0] | of_the_last, *DIAMOND[1:]]


NOTED = [
    (
        DIAMOND,
        pypto_timings(5, 70, 70, 71),
        ["--time-unit=ns"],
        "2 tasks that the graph does not have, such as task 70",
    ),
    (DIAMOND, None, ["--engine=process"], "may differ between runs"),
    ([DIAMOND[0] | {"execTime": 0.4}], None, [], "whole nanoseconds changed the duration of 1 task"),
    (DYN_TOPO.rstrip(), None, [], "line 6, the last, has no line end"),
    (with_predecessors(predecessors=[3, 9]), None, [], "predecessors given for 1 task, such as task 5"),
    (with_predecessors(remainingPredecessors=1), None, [], "predecessors given for 1 task"),
    (with_predecessors(predecessors=[], remainingPredecessors=2), None, ["--time-unit=us"], None),
    (with_predecessors(predecessors=[4, 3]), None, [], None),
    (DYN_TOPO, None, ["--time-unit=us"], "has no durations"),
    ({"tasks": [{"task_id": 2}]}, SIMPLER_TIMINGS, ["--time-unit=us"], "gives its own clock rate"),
    (row(0, 1, 1, wrap=0) + row(0, 2, 0, wrap=0), None, ["--compare"], "on dav2201: mix groups run as plain leaves"),
]


@pytest.mark.parametrize(("graph", "timings", "options", "words"), NOTED, ids=range(len(NOTED)))
def test_what_is_doubtful_gets_one_note(tmp_path, graph, timings, options, words):
    more = ["--timings", saved(tmp_path, timings, "timings")] if timings else []
    done = cli("replay", saved(tmp_path, graph), *options, *more)
    assert done.returncode == 0
    assert [words in note for note in done.stderr.splitlines()] == [True] * bool(words)


def launch_of(*ids, seqs=1):
    """A chain of those tasks, in each seqNo."""
    return "".join(row(seq, task, 0, *ids[at + 1 : at + 2]) for seq in range(seqs) for at, task in enumerate(ids))


ROWS = DYN_TOPO.removeprefix(HEADER)
SEVERAL = {
    "the same": [ROWS, ROWS, ROWS],
    "one task each": [launch_of(0), launch_of(0)],
    "other sizes": [launch_of(0, 1, 2, seqs=2), launch_of(0, 1), launch_of(0, 1, 2, 3, seqs=3)],
    "other ids": [launch_of(0, 1, 2), launch_of(0, 65536, 65537, 131072)],
    "a lower first id": [launch_of(5, 6), launch_of(5, 6, 7), launch_of(0, 1, 2, 3)],
    "a higher first id": [launch_of(0, 1, seqs=2), launch_of(0, 1, 2, seqs=2), launch_of(7, 8, 9)],
    "headers": [launch_of(0, 1, 2), HEADER + launch_of(1, 2), HEADER + ROWS.replace("\n1,1", f"\n{HEADER}1,1")],
    "reordered rows": ["".join(reversed(ROWS.splitlines(keepends=True)))] * 2,
}


def read(path, launch=None):
    dump, _ = reading.read(str(path), None, None, load_profile("dav3510"), launch)
    return [(task.key, task.kinds, task.successors) for task in dump.tasks], dump.launches


@pytest.mark.parametrize("parts", SEVERAL.values(), ids=SEVERAL)
def test_each_launch_reads_as_it_would_alone(tmp_path, parts):
    path = saved(tmp_path, HEADER + "".join(parts))
    for number, part in [*enumerate(parts, 1), (None, parts[-1])]:
        alone, _ = read(saved(tmp_path, part, "alone"))
        assert (read(path, number), len(alone)) == ((alone, len(parts)), part.replace(HEADER, "").count("\n"))


def test_rows_without_a_repeated_id_are_one_launch(tmp_path):
    tasks, launches = read(saved(tmp_path, launch_of(5, 6, seqs=2) + HEADER + launch_of(0, 1)))
    assert (len(tasks), launches) == (6, 1)


def test_the_last_launch_replays_unless_another_is_picked(tmp_path):
    path = saved(tmp_path, HEADER + launch_of(0, 1) + launch_of(0, 1, 2))
    done = cli("replay", path, "--json", *FREE)
    last, first = json.loads(done.stdout), cli_json("replay", path, "--launch", 1, *FREE)
    assert "holds 2 launches, and this is launch 2, on lines 4 to 6" in done.stderr
    assert (numbers(last), last["file_launch"], last["file_launches"]) == ((3, 2, 3, 3), 2, 2)
    assert (numbers(first), first["file_launch"]) == ((2, 1, 2, 2), 1)


@pytest.mark.parametrize(("content", "number"), [(ROWS * 2, 3), (ROWS * 2, 0), (ROWS, 2), (DIAMOND, 2)], ids=range(4))
def test_a_launch_that_is_not_there_is_refused(tmp_path, content, number):
    done = cli("replay", saved(tmp_path, content), "--launch", number)
    assert (done.returncode, f"--launch cannot be {number}" in done.stderr) == (2, True)


@pytest.mark.parametrize("rest", [ROWS[:8], ROWS[:60], row(0, 1, 1, 2, 65536)], ids=range(3))
def test_a_last_launch_cut_short_spoils_only_itself(tmp_path, rest):
    path = saved(tmp_path, DYN_TOPO + rest)
    done = cli("replay", path)
    assert (done.returncode, "cut short? (in launch 2 of 2; --launch picks another)" in done.stderr) == (2, True)
    assert read(path, 1) == (read(saved(tmp_path, DYN_TOPO, "alone"))[0], 2)


def test_a_last_launch_that_may_lack_a_device_task_gets_a_note(tmp_path):
    done = cli("replay", saved(tmp_path, launch_of(0, 1, seqs=2) + launch_of(0, 1)))
    assert (done.returncode, "only the first 2 rows of the 4 in launch 1" in done.stderr) == (0, True)


def test_timings_are_taken_for_the_launch_that_replays(tmp_path):
    path, timings = saved(tmp_path, launch_of(0, 1) + launch_of(0, 1, 2)), saved(tmp_path, pypto_timings(0, 1), "t")
    done = cli("replay", path, "--launch", 1, "--timings", timings, "--time-unit=us", "--json", *FREE)
    assert (json.loads(done.stdout)["makespan_us"], "is taken for launch 1" in done.stderr) == (100, True)


BAD = [
    (row(0, 0, 0, 1) + launch_of(0, 1), "task 0 (line 2) is there twice"),
    (launch_of(0, 1, 2) + row(0, 2, 0), "task 2 (line 4) is there twice"),
    (DYN_TOPO + ROWS + row(0, 7, 0), "task 7 (line 12) is there twice; the first is on line 10"),
    (DYN_TOPO + row(0, 7, 0) + ROWS, "task 7 (line 7) is there twice; the first is on line 5"),
    (DYN_TOPO[:-20] + "\n" + ROWS, "line 6: expected 11 columns"),
    (DYN_TOPO + row(2, 1, 0, 2) + row(2, 2, 0, 1), "cycle: task 1 of seqNo 2 (line 7) -> task 2"),
    (DYN_TOPO + row(2, 1, 0, 1), "cycle"),
    (DYN_TOPO + row(2, 1, 0, 7), "task 1 of seqNo 2 (line 7) has the successor 7, which is no task"),
    (DYN_TOPO + row(0, 2, 0), "task 2 (line 7) is there twice; the first is on line 3"),
    (DYN_TOPO[:-20], "line 6: expected 11 columns"),
    (DYN_TOPO + row(2, 1, 0, 5, 6)[:-3], "line 7: staticSuccCount is above"),
    (DYN_TOPO + row(2, 1, 9), "line 7: coreType must be"),
    (DYN_TOPO + row("#REF!", 1, 0), "line 7: seqNo must be a whole number"),
    ("successors,seqNo,taskId\n", "line 1: successors must be the last column"),
    (DYN_TOPO + "x" + row(2, 1, 0), "line 7: expected a row of dyn_topo.txt or its header"),
    (HEADER.replace("\n", ",") + row(0, 1, 0) + row(0, 2, 0), "line 1: expected a row"),
    ("// a graph\n" + json.dumps(DIAMOND), "JSON cannot have comments"),
    ("\n# a graph\n/* of\nfour */" + json.dumps(DIAMOND), "line 2, column 1: not valid JSON"),
    (json.dumps(DIAMOND, indent=1)[:-40], "cut short"),
    ([DIAMOND[0] | {"execTime": -1}], "task 5: execTime must be a time"),
    ([DIAMOND[0] | {"execTime": float("nan")}], "execTime must be a time"),
    ([{"taskId": 1}], "task 1: it has no list of successors"),
    ([3], "entry 1 of the graph has no taskId"),
    ([{"blockIdx": 0, "tasks": []}], "--timings"),
    ({"tasks": [{"task_id": "1", "block_num": 10**9}]}, "more than 2,000,000 leaves"),
    ({"traceEvents": []}, "expected PyPTO's"),
    ("[" * 100_000, "nested too deeply"),
    ("", "no tasks"),
]


@pytest.mark.parametrize(("content", "words"), BAD, ids=range(len(BAD)))
def test_a_bad_file_names_the_cause(tmp_path, content, words):
    done = cli("replay", saved(tmp_path, content))
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@st.composite
def graphs(draw, kinds):
    size = draw(st.integers(1, 40))
    later = [draw(st.sets(st.integers(at + 1, size), max_size=3)) - {size} for at in range(size)]
    lengths = st.integers(0, 100) | st.integers(10_000, 1_000_000)
    return [Task((0, at), "", (draw(st.sampled_from(kinds)),), sorted(later[at]), draw(lengths)) for at in range(size)]


def run(tasks, profile, block_dim, **settings):
    """The makespan and the critical path, the latter worked out here."""
    reach = {}
    for task in reversed(tasks):
        reach[task.key[1]] = task.duration + max(map(reach.get, task.successors), default=0)
    chip = load_profile(profile, {"launch.aic_per_scheduler": 1} | settings)
    setup = Setup(chip, {"block_dim": block_dim, "threads": block_dim})
    found = figures(setup, replay(plan_of(Dump("", tasks), None), setup, engine="sim")[0])
    assert found["critical_path_us"] == max(reach.values()) / 1000
    return round(found["makespan_us"] * 1000), max(reach.values())


CHIPS = st.sampled_from(["dav2201", "dav3510"]), st.integers(1, 3)


@settings(max_examples=40)
@given(
    graphs(["aic", "aiv"]),
    *CHIPS,
    st.sets(st.sampled_from(["runtime.fair", "runtime.cache_affinity", "switches.pmu_collect"])),
)
def test_the_makespan_is_above_its_lower_bounds(tasks, profile, block_dim, modes):
    makespan, critical = run(tasks, profile, block_dim, **dict.fromkeys(modes, True))
    for kind, cores in (("aic", block_dim), ("aiv", 2 * block_dim)):
        assert makespan >= max(critical, sum(task.duration for task in tasks if task.kinds == (kind,)) / cores)


@settings(max_examples=40)
@given(graphs(["aiv"]), *CHIPS)
def test_in_sync_mode_it_is_below_the_list_scheduling_bound(tasks, profile, block_dim):
    makespan, critical = run(tasks, profile, block_dim, **{"switches.double_issue": False})
    costs, cores = load_profile(profile).costs, 2 * block_dim
    # At worst no cost overlaps another: a leaf is noticed when it is queued, acknowledged and finished.
    overhead = len(tasks) * (sum(vars(costs).values()) + 2 * costs.notice)
    assert makespan <= (sum(task.duration for task in tasks) - critical) / cores + critical + overhead
