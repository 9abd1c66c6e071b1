import json
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import chain, cli, cli_json, failure, nothing, on_processes, wide

import devemu
from devemu import asc
from devemu.tracing.chrome import chrome_trace
from devemu.tracing.trace import recording_of


def events_of(trace, folder):
    trace.save(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def slices(events, category):
    return [each for each in events if each["ph"] == "X" and each["cat"] == category]


def lanes(events):
    return {(each["pid"], each["tid"]): each["args"]["name"] for each in events if each["name"] == "thread_name"}


def counter(events, name):
    return [each["args"]["count"] for each in events if each["ph"] == "C" and each["name"] == name]


def nanoseconds(microseconds):
    return round(microseconds * 1000)


def arrows(events):
    """As pairs of leaves, bound as Perfetto's FlowTracker binds them.

    It reads events by time, and otherwise in the file's order. An end belongs to the slice that began last on its lane.
    """
    latest, sources, pairs = {}, {}, []
    for event in sorted((each for each in events if each.get("cat") in ("leaf", "edge")), key=lambda each: each["ts"]):
        lane, time = (event["pid"], event["tid"]), nanoseconds(event["ts"])
        inside = latest.get(lane)
        end = nanoseconds(inside["ts"]) + nanoseconds(inside["dur"]) if inside else -1
        if event["ph"] == "X":
            assert time >= end, "Perfetto would nest them"
            assert not inside or inside["ts"] < event["ts"], "an arrow could not tell them apart"
            latest[lane] = event
        elif event["ph"] == "s":
            assert time <= end
            sources[event["id"]] = inside
        else:
            source = sources.pop(event["id"])  # Perfetto drops an arrow that ends before it starts
            assert (time <= end, event["bp"], source["args"]["round"]) == (True, "e", inside["args"]["round"])
            assert source["ts"] <= inside["ts"], "Perfetto would turn it round"
            pairs.append((source["args"]["leaf"], inside["args"]["leaf"]))
    assert not sources
    return sorted(pairs)


@pytest.mark.devemu("dav2201", trace=True, settings={"runtime.max_leaves": 40})
def test_every_leaf_and_dependency_is_there(device, tmp_path):
    graph = devemu.Graph()
    leaves = [graph.add(nothing, core=("aic", "aiv")[at % 2], name=f'"{at}"\n') for at in range(100)]
    hub = graph.add_hub(after=leaves[90:])
    edges = {(later, later * 7 % 31) for later in range(40, 90)} | {(at, hub.index) for at in range(90, 100)}
    for source, target in [*edges, *edges]:
        graph.add_edge(leaves[source], [*leaves, hub][target])
    result = device.run(graph)
    events = events_of(result.trace, tmp_path)

    ran = {each["args"]["leaf"]: each for each in slices(events, "leaf")}
    assert len(ran) == len(slices(events, "leaf")) == 101
    assert arrows(events) == sorted(edges)
    for at in range(100):
        assert (ran[at]["name"], lanes(events)[2, ran[at]["tid"]][:3]) == (f'"{at}"\n', ("AIC", "AIV")[at % 2])
    for source, target in edges:
        assert target == hub.index or ran[source]["ts"] + ran[source]["dur"] <= ran[target]["ts"] + 1e-6
    on_cores = Counter(each["args"].get("core") for each in ran.values())
    assert [sum(on_cores[core] for core in each.aics + each.aivs) for each in result.threads] == pytest.approx(
        [each.leaves for each in result.threads], abs=1
    )
    assert Counter(name[:3] for name in lanes(events).values()) >= Counter(AIC=24, AIV=48, thr=5, ctr=1)


@pytest.mark.parametrize("costs", [[], ["register_write", "register_latency", "notice", "register_read", "dispatch"]])
def test_arrows_bind_to_leaves_that_take_no_time(tmp_path, costs):
    random = Random(1)
    tasks = [
        {
            "taskId": at,
            "coreType": random.choice(["AIC", "AIV", "HUB", "AICPU"]),
            "execTime": random.choice([0, 0, 1, 2, 1000]),
            "successors": [each for each in random.sample(range(at + 1, at + 30), 2) if each < 400],
        }
        for at in range(400)
    ]
    (tmp_path / "graph").write_text(json.dumps(tasks))
    free = [f"--set=costs.{each}=0ns" for each in costs]
    found = cli_json("replay", tmp_path / "graph", "--block-dim", 4, "--trace", tmp_path / "trace", *free)
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert arrows(events) == sorted((task["taskId"], each) for task in tasks for each in task["successors"])

    ends = []
    for each in slices(events, "leaf"):
        task, length = tasks[each["args"]["leaf"]], nanoseconds(each["dur"])
        assert length == (task["execTime"] if task["coreType"] in ("AIC", "AIV") else 0)
        ends.append(nanoseconds(each["ts"]) - each["args"].get("shifted_ns", 0) + length)
    assert max(ends) == nanoseconds(found["makespan_us"])


@given(st.data())
def test_arrows_bind_whatever_the_clock_says(recording, data):
    """A coarse clock gives ties, also between rounds, and a hub can be completed before the leaf that it follows."""
    size, time, rounds = len(recording.actors), 0, []
    for number in (1, 2):
        steps = data.draw(st.lists(st.sampled_from([0, 0, 1, 7]), min_size=2 * size, max_size=2 * size))
        times = time + np.cumsum(steps).reshape(size, 2)
        starts, ends = times[data.draw(st.permutations(range(size)))].T
        rounds.append(replace(recording, round=number, start=0, starts=starts, ends=ends))
        time = times.max()
    events = json.loads("".join(chrome_trace(rounds)))["traceEvents"]
    assert arrows(events) == sorted(EDGES * 2)


EDGES = [(0, 1), (0, 2), (1, 3), (2, 3), (3, 5), (4, 5)]


@pytest.fixture(scope="module")
def recording():
    graph = devemu.Graph()
    leaves = [graph.add_hub() if at % 2 else graph.add(nothing) for at in range(6)]
    for source, target in EDGES:
        graph.add_edge(leaves[source], leaves[target])
    with devemu.Device(engine="sim", trace=True) as device:
        return recording_of(device.run(graph, block_dim=1).trace)


@pytest.mark.devemu("dav2201", trace=True)
def test_phases_and_counters(device, tmp_path):
    events = events_of(device.run(wide(500), block_dim=8).trace, tmp_path)
    phases = [each for each in slices(events, "phase") if lanes(events)[1, each["tid"]] == "thread 0"]
    assert [each["name"] for each in phases][:3] == ["BEGIN", "ALLOC_THREAD_ID", "INIT"]
    assert {"CORE_HAND_SHAKE", "DEV_TASK_SCHED_EXEC", "DEV_TASK_RSP", "EXIT"} <= {each["name"] for each in phases}
    assert all(a["ts"] + a["dur"] == pytest.approx(b["ts"]) for a, b in pairwise(phases))
    ready = counter(events, "ReadyCount_AIV")
    assert (ready[0], ready[-1], ready == sorted(ready, reverse=True)) == (500, 0, True)
    assert counter(events, "RingDepth") == [1, 0]


@asc.jit
def idle():
    pass


@pytest.mark.devemu(trace=True)
def test_a_direct_launch_has_a_slice_for_each_block(device, tmp_path):
    blocks = slices(events_of(device.launch(idle, blocks=100).trace, tmp_path), "block")
    assert sorted(each["args"]["block"] for each in blocks) == list(range(100))


def test_there_is_no_trace_unless_asked_for(device):
    assert device.run(wide(1)).trace is None


def spin():
    while True:
        pass


@pytest.mark.parametrize("culprit", [spin, lambda: 1 / 0])
@pytest.mark.slow(keep=1)
def test_a_failed_launch_has_its_trace(boot, tmp_path, culprit):
    device = boot("dav2201", trace=True, timeout=3)
    events = events_of(failure(device, chain(nothing, culprit, nothing)).result.trace, tmp_path)
    assert [each["args"].get("unfinished") for each in slices(events, "leaf")] == [None, True]
    assert len(slices(events_of(device.run(wide(5)).trace, tmp_path), "leaf")) == 5


@pytest.mark.parametrize(("what", "words"), [("SIGKILL", "killed by SIGKILL"), ("stall", "an injected stall")])
def test_the_command_writes_it_after_a_fault(tmp_path, what, words):
    fault = f"{what}@sche:1/DEV_TASK_SCHED_EXEC:2"
    done = cli("chain", "--leaves", 9, "--rounds", 3, "--block-dim", 1, "--fault", fault, "--trace", tmp_path / "t")
    events = json.loads((tmp_path / "t").read_text())["traceEvents"]
    assert (done.returncode, {each["args"]["round"] for each in slices(events, "leaf")}) == (1, {1, 2})
    assert any(each["name"].startswith("unfinished") and words in each["name"] for each in slices(events, "phase"))


def test_a_timeout_is_a_slice_of_its_own(boot, tmp_path):
    device = boot(trace=True, faults=["stall@core:1/DEV_TASK_WAIT_RCV_FIRST_LEAF_TASK"])
    events = events_of(failure(device, wide(20), block_dim=1).result.trace, tmp_path)
    *_, wait, leaving = (each for each in slices(events, "phase") if lanes(events)[1, each["tid"]] == "thread 0")
    assert wait["name"].startswith("unfinished: timed out waiting for ")
    assert (leaving["name"], leaving["dur"]) == ("EXIT", 0)


def shout():
    raise ValueError("\x1b[2J")


def test_an_errors_text_is_safe_to_print(device):
    graph = devemu.Graph()
    graph.add(shout, name="\x1b[31m")
    text = str(failure(device, graph))
    assert ("\x1b" in text, r"\x1b[2J" in text) == (False, True)


def test_a_seed_fixes_the_bytes_and_tracing_changes_nothing(tmp_path):
    def run(seed, *more):
        return cli("layered", "--leaves", 200, "--engine", "sim", "--seed", seed, "-v", *more).stderr

    logs = [run(seed, "--trace", tmp_path / name) for name, seed in (("a", 1), ("b", 1), ("c", 2))]
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert (a == b, a == c, logs[0] == run(1)) == (True, False, True)


def test_a_simulated_trace_does_not_depend_on_how_often_the_host_looks(tmp_path):
    def traced(seconds):
        with devemu.Device(engine="sim", seed=1, trace=True) as device:
            submission = device.submit(wide(64), block_dim=2)
            while not submission.done(seconds):
                pass
            return events_of(submission.wait().trace, tmp_path)

    assert traced(0) == traced(100)


def test_an_output_is_checked_first(tmp_path):
    (tmp_path / "chip.yaml").write_text("extends: dav2201")
    for wrong in (["--trace", "gone/t.json"], ["--trace", "t", "--report", "t"], ["--report", "chip.yaml"]):
        done = cli("--profile", "chip.yaml", *wrong, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, "")
    assert (tmp_path / "chip.yaml").read_text() == "extends: dav2201"


@on_processes
@pytest.mark.parametrize(
    ("switch", "words"), [("perf_trace", "ctrl: DEV_TASK_BUILD at"), ("perf_evt", "EXIT: count 2")]
)
def test_the_switches_log(boot, switch, words):
    log = boot(settings={f"switches.{switch}": True}).run(wide(1), block_dim=1).log
    assert sum(words in record for record in log) == 1


def add_one(out, factor, constant):
    out += 1


def test_tensors_are_dumped_before_and_after(boot, tmp_path):
    device = boot(dump_tensors=tmp_path / "dumps")
    graph, tensor = devemu.Graph(), device.tensor(np.arange(3))
    second, first = (graph.add(add_one, tensor, 2, np.ones(2)) for _ in range(2))
    graph.add_edge(first, second)
    device.run(graph)
    assert {path.stem: np.load(path)[0] for path in (tmp_path / "dumps").iterdir()} == {
        "round1_leaf1_arg0_in": 0,
        "round1_leaf1_arg0_out": 1,
        "round1_leaf0_arg0_in": 1,
        "round1_leaf0_arg0_out": 2,
    }
    with pytest.raises(ValueError, match="tensor_dump is false"):
        boot(dump_tensors=tmp_path, settings={"switches.tensor_dump": False})


def ignore(*tensors):
    pass


def dumped(device, folder, arrays):
    graph = devemu.Graph()
    graph.add(ignore, *map(device.tensor, arrays))
    device.run(graph)
    return [np.load(folder / f"round1_leaf0_arg{at}_out.npy") for at in range(len(arrays))]


def test_every_type_of_ml_dtypes_is_dumped_as_numbers_without_loss(boot, tmp_path):
    types = [each for each in vars(ml_dtypes).values() if isinstance(each, type) and issubclass(each, np.generic)]
    patterns = np.arange(1 << 16, dtype=np.uint16)
    arrays = [patterns.view(each) for each in types]
    assert ml_dtypes.bfloat16 in types
    for array, loaded in zip(arrays, dumped(boot(dump_tensors=tmp_path), tmp_path, arrays), strict=True):
        assert loaded.dtype.kind in ("iu" if "int" in array.dtype.name else "fc")
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(loaded, array.astype(np.complex128), array.dtype.name)


def test_only_the_fields_that_need_it_are_widened(boot, tmp_path):
    def records(half, nibble):
        dtype = np.dtype([("id", "i8"), ("pair", half, (2,)), ("inner", [("q", nibble), ("h", "f2")])], align=True)
        return np.array([(2**62 + 1, (1.5, -2), (-8, 0.25))], dtype)

    plain = records("f4", "i1")
    loaded = dumped(boot(dump_tensors=tmp_path), tmp_path, [records(ml_dtypes.bfloat16, ml_dtypes.int4), plain])
    assert [(each == plain).all() for each in loaded] == [True, True]
    assert (loaded[0]["pair"].dtype, loaded[0]["inner"]["h"].dtype, loaded[1].dtype) == ("f4", "f2", plain.dtype)
