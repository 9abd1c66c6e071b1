import json
import random
import shlex
from itertools import combinations

import pytest
from explorer_support import search
from support import cli, cli_json, failure, indices, kinds, vectors, wide

import devemu


@pytest.mark.parametrize("case", vectors("alloc_outcomes")["cases"], ids=lambda case: case["name"])
@pytest.mark.slow(keep=5)
def test_the_outcomes_are_those_of_the_independent_model(case):
    policy = devemu.builtin_policy({"dav2201": "cluster-window", "dav3510": "die-quota"}[case["arch"]])
    verdict = search(policy, case["arch"], case["schedulers"], case["rounds"], case["max_aicpu"])
    assert sorted(map(list, verdict.outcomes)) == case["outcomes"]
    assert (verdict.can_hang, not verdict.counterexamples) == (case["can_hang"], case["always_good"])


def random_policy(chance):
    """Straight-line code, branches and loops, with values in variables, on the stack and on the policy itself."""

    def cell():
        return f"self.{chance.choice('abc')}"

    def value():
        return chance.choice(["x", "y", "1", "2", "cpu % 2", "self.kept"])

    def step():
        return chance.choice(
            [
                f"{cell()}.load()",
                f"{cell()}.fetch_add(1)",
                f"{cell()}.exchange({value()})",
                f"{cell()}.fetch_or({value()})",
                f"{cell()}.compare_exchange({value()}, {value()})",
                f"int(thread.wait_until(lambda v: v > y, {cell()}, timeout={chance.choice([5, 7])}))",
            ]
        )

    def statement():
        target = chance.choice(["x", "x", "y", "self.kept"])
        return chance.choice(
            [
                f"{target} = {step()}",
                f"{target} = {step()} * 3 + {step()}",
                f"{cell()}.store({value()})",
                f"if {step()} == {value()}: {target} = {step()}",
                f"for _ in range(2): x += {step()}",
                f"x = x + (x := {cell()}.load()) + {step()}",
                f"y = sum(each.load() for each in ({cell()}, {cell()}))",
            ]
        )

    body = "".join(f"        {statement()}\n" for _ in range(chance.choice([2, 3])))
    source = (
        "class Random(devemu.Policy):\n    a, b, c = (devemu.Shared() for _ in range(3))\n"
        "    def allocate(self, thread):\n        cpu = thread.cpu()\n        x = y = self.kept = 0\n"
        f"{body}        return {chance.choice(['x', 'x + 7 * y', 'x + 7 * self.kept'])} + 2\n"
    )
    names = {"devemu": devemu}
    exec(source, names)
    return names["Random"], source


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow(keep=1)
def test_the_reductions_lose_no_outcome_of_a_random_program(seed):
    chance = random.Random(seed)
    for _ in range(6):
        (policy, source), late = random_policy(chance), chance.random() < 0.3
        reduced, whole = (search(policy, "dav2201", 1, [[4, 5]], reduces=each, late=late) for each in (True, False))
        assert reduced.outcomes == whole.outcomes, source
        assert reduced.states < whole.states


def replay(finding, *more):
    words = shlex.split(finding["replay"])
    done = cli(*words[words.index("run") :], *more, "--json")
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("options", "words"), [("--profile dav2201", "inside the cluster bounds"), ("--block-dim 16", "stale maxima")]
)
@pytest.mark.slow(keep=1)
def test_a_sweep_finds_the_fault_and_it_replays_on_both_engines(options, words):
    report = cli_json("explore", *options.split(), status=1)
    (finding,) = report["findings"]
    assert (report["exhaustive"], report["memory_model"]) == (True, "sequential consistency")
    assert words in finding["message"]
    told = {int(line.split()[1]): int(line.split()[-1]) for line in finding["story"] if "takes index" in line}
    for engine in ("process", "sim"):
        run = replay(finding, "--engine", engine)
        assert run["findings"][0]["kind"] == finding["kind"] == "missing-scheduler"
        assert dict(enumerate(thread["index"] for thread in run["rounds"][-1]["threads"][1:])) == told


RACY = """
import devemu

class Racy(devemu.Policy):
    next = devemu.Shared()

    def allocate(self, thread):
        index = self.next.load() + 1
        self.next.store(index)
        return index

class Spinning(devemu.Policy):
    arrived = devemu.Shared()

    def allocate(self, thread):
        index = self.arrived.fetch_add(1) + 1
        while self.arrived.load() < thread.threads + (thread.cpu() == 9):
            pass
        return index

class Broken(devemu.Policy):
    def allocate(self, thread):
        return 1 // (thread.cpu() - 4)

class Peeking(Racy):
    def allocate(self, thread):
        thread.require(lambda: self.next.load())

class Endless(devemu.Policy):
    def allocate(self, thread):
        while True:
            pass
"""


@pytest.fixture
def policies(tmp_path):
    (tmp_path / "mine.py").write_text(RACY)
    return lambda name: f"{tmp_path / 'mine.py'}:{name}"


def test_a_race_in_a_users_policy_replays_exactly_on_processes(policies):
    report = cli_json("explore", "--policy", policies("Racy"), "--schedulers", 2, "--cpus", "3,4,5", status=1)
    assert [1, 1, 2] in report["outcomes"]
    finding = next(each for each in report["findings"] if each["kind"] == "duplicate-index")
    assert replay(finding)["findings"][0]["kind"] == "duplicate-index"


@pytest.mark.slow
def test_a_spin_loop_an_exception_and_an_endless_loop(policies):
    def explored(name, cpus, **more):
        return devemu.explore(policy=policies(name), schedulers=1, cpus=[cpus], **more)

    assert explored("Spinning", [3, 4]).ok
    assert explored("Spinning", [3, 9]).can_hang
    assert "ZeroDivisionError" in explored("Broken", [3, 4]).findings[0].message
    assert "must not touch cells" in explored("Peeking", [3, 4]).findings[0].message
    endless = explored("Endless", [3, 4], timeout=2)
    assert (kinds(endless), endless.exhaustive) == (["timeout"], False)


def test_a_users_policy_runs_on_the_device(boot, policies):
    class LowestFirst(devemu.Policy):
        def allocate(self, thread):
            return thread.cpu() - 2

    assert indices(boot(policy=LowestFirst).run(wide(1), block_dim=24)) == [1, 2, 3, 4]
    assert "ZeroDivisionError" in str(failure(boot(policy=policies("Broken")), wide(1), schedulers=1, cpus=[4, 5]))
    with pytest.raises(ValueError, match="it has: Racy"):
        boot(policy=policies("Absent"))


def test_a_spent_budget_is_never_called_exhaustive_but_still_finds_faults():
    found = devemu.explore(block_dim=16, cpus=[[3, 4, 5, 6], [5, 6, 7, 8]], budget=50)
    assert (found.exhaustive, kinds(found)) == (False, ["missing-scheduler"])


@pytest.mark.slow
def test_arbitrations_gap_is_real():
    options = ["explore", "--policy", "arbitration", "--cpus", "3-7"]
    findings = cli_json(*options, "--late", "--budget", 1000, status=1)["findings"]
    gap = next(each for each in findings if each["kind"] == "missing-scheduler")
    assert "no thread took index 5" in gap["message"]
    assert "no thread took index 5" in replay(gap)["findings"][0]["message"]


@pytest.mark.parametrize("profile", ["dav2201", "dav3510"])
@pytest.mark.slow
def test_robust_survives_what_the_os_can_do(profile):
    harsh = devemu.explore(profile, policy="robust", block_dim=16, threads=3, late=True, reuse=True, occupied=4)
    assert (harsh.ok, harsh.exhaustive) == (True, True)
    assert not devemu.explore(profile, block_dim=16, threads=3, occupied=4).ok


@pytest.mark.parametrize(("profile", "upstream"), [("dav2201", "cluster-window"), ("dav3510", "die-quota")])
@pytest.mark.slow
def test_robust_is_as_local_wherever_upstreams_policy_works(profile, upstream):
    for cpus in combinations(range(2, 8) if profile == "dav2201" else range(3, 9), 3):
        theirs, ours = (search(devemu.builtin_policy(each), profile, 2, [cpus]) for each in (upstream, "robust"))
        assert ours.locality[cpus] >= theirs.locality.get(cpus, 0)


@pytest.mark.slow
def test_compare_ranks_what_passes_first():
    rows = cli_json("explore", "--profile", "dav2201", "--compare", "--schedulers", 2, "--threads", 3)["shapes"]
    assert [bool(row["kinds"]) for row in rows] == [False] * 5 + [True] * 2
    assert {row["policy"] for row in rows[5:]} == {"cluster-window", "die-quota"}
    assert rows[0]["locality"] == 1 > rows[4]["locality"]
