"""Generated programs, whose leaves must do on a core what they do when they are called directly.

The oracle is a fork of the caller, made at the submit: it has the whole program as it is then, and can change nothing.
"""

import importlib
import os
import pickle
import random
import sys
import warnings

import numpy as np
import pytest

import devemu

HELPER = """
import threading
import numpy as np

{uncopyable}
OFFSET = 1
TABLE = {{"rows": [np.arange(4.0)]}}

def offset():
    return OFFSET

def shift(by):
    global OFFSET
    OFFSET += by
    return OFFSET
"""
UNCOPYABLE = [
    "",
    "LOCK = threading.Lock()",
    "NUMBERS = (n for n in range(3))",
    "OWN = [threading.local()]",
]

PROGRAM = """
import dataclasses, enum, functools, os
import numpy as np
import {helper} as helper
from {helper} import offset

SCALE = 2
SEEN = []
GRID = np.arange(6.0).reshape(2, 3)

class Mode(enum.IntEnum):
    LOW = 1
    HIGH = 5

class Base:
    bias = 3
    def value(self):
        return self.bias + SCALE

class Model(Base):
    def __init__(self, weights):
        self.weights = weights
    def value(self):
        return super().value() + self.weights["inner"][0].sum()
    @classmethod
    def extra_or(cls, default):
        return getattr(cls, "extra", default)
    @property
    def doubled(self):
        return 2 * self.bias

@dataclasses.dataclass
class Settings:
    depth: int = 1
    mode: Mode = Mode.LOW

MODEL, SETTINGS = Model({{"inner": (np.ones(2),)}}), Settings()

@functools.lru_cache(2)
def cached(n):
    return n * SCALE

def make_cell(start):
    def read():
        return start
    def add(by):
        nonlocal start
        start += by
        return start
    return read, add

read_cell, add_to_cell = make_cell(4)
scaled = functools.partial(np.multiply, GRID)

def imported():
    from {helper} import OFFSET
    return OFFSET

def grow():
    global SCALE
    SCALE += 1
    return SCALE

class Caller:
    def __call__(self, function, *arguments):
        function(*arguments)
"""
READS = [
    *("SCALE", "len(SEEN)", "helper.OFFSET", "offset()", "imported()", "globals()['SC' + 'ALE']", "read_cell()"),
    *("MODEL.value()", "MODEL.doubled", "Model.extra_or(-1)", "Base().value()", "SETTINGS.depth * SETTINGS.mode"),
    *("isinstance(MODEL, Base)", "cached(1)", "cached(2)", "cached(3)", "scaled(2).sum()", "GRID.T[::2].sum()"),
    *("helper.TABLE['rows'][0].sum()", "len(os.environ.get('GENERATED', ''))", "len(os.getcwd())"),
]
WRITES = [
    *("grow()", "helper.shift(2)", "add_to_cell(3)", "SEEN.append(0) or 0", "setattr(Base, 'bias', 9) or 0"),
    *("setattr(SETTINGS, 'mode', Mode.HIGH) or 0", "os.environ.update(GENERATED='leaf') or 0", "os.chdir('/') or 0"),
]
LOST_WRITES = ["np.add(GRID, 1, out=GRID).sum()", "np.add(1, *MODEL.weights['inner'] * 2).sum()"]
CHANGES = [
    *(
        "SCALE = {n}",
        "helper.OFFSET = {n}",
        "SEEN.append({n})",
        "add_to_cell({n})",
        "cached({n} % 4)",
        "GRID[0] += {n}",
    ),
    *("Base.bias = {n}", "MODEL.bias = {n}", "vars(MODEL).pop('bias', None)", "SETTINGS.depth = {n}"),
    *("Model.extra = {n}", "'extra' in vars(Model) and delattr(Model, 'extra')", "cached.cache_clear()"),
    *("Model.extra_or = classmethod(lambda cls, default: {n})", "helper.TABLE['rows'][0][1] = {n}"),
    *("def read_cell(): return {n}", "os.environ['GENERATED'] = 'x' * {n}", "os.environ.pop('GENERATED', None)"),
    "os.makedirs('{n}/inside', exist_ok=True); os.chdir('{n}')",
]
SHAPES = [
    "leaf = lambda out, at: out.__setitem__(at, {sum})",
    "def leaf(out, at): out[at] = {sum}",
    "def body(out, at, extra): out[at] = {sum} + extra\nleaf = functools.partial(body, extra=SCALE)",
    "class Stage(Base):\n    def run(self, out, at): out[at] = {sum} + self.bias\nleaf = Stage().run",
    "def make(bound):\n    def leaf(out, at): out[at] = {sum} + bound.value()\n    return leaf\nleaf = make(MODEL)",
    "def body(out, at): out[at] = {sum}\nleaf = functools.partial(Caller(), body)",
]
LEAVES = 4


def directly(leaf):
    """What it writes, called in a fork."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
        child = os.fork()
    if not child:
        try:
            leaf(out := np.zeros(1), 0)
            os.write(writing, pickle.dumps(out[0]))
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading, "rb") as pipe:
        return pickle.load(pipe)


def check_program(device, seed, folder):
    chance = random.Random(seed)
    helper, name = f"generated_helper_{seed}", f"generated_{seed}"
    (folder / f"{helper}.py").write_text(HELPER.format(uncopyable=chance.choice(UNCOPYABLE)))
    (folder / f"{name}.py").write_text(PROGRAM.format(helper=helper))
    importlib.invalidate_caches()
    program = vars(importlib.import_module(name))
    state = eval(f"lambda out, at: out.__setitem__(at, hash(({', '.join(READS)})) % 2**40)", program)
    launches = []
    for _ in range(4):
        for change in chance.sample(CHANGES, 4):
            exec(change.format(n=chance.randrange(1, 9)), program)
        out, graph, leaves, losers = device.tensor(np.zeros(LEAVES)), devemu.Graph(), [], set()
        for at in range(LEAVES):
            terms = chance.choices([*READS, *WRITES, *LOST_WRITES], k=6)
            losers |= {at} if set(terms) & set(LOST_WRITES) else set()
            total = " + ".join(f"{weight} * ({term})" for weight, term in enumerate(terms, 1))
            exec(chance.choice(SHAPES).format(sum=total), program)
            graph.add(program["leaf"], out, at, name="generated")
            leaves.append(program["leaf"])
        launches.append((device.submit(graph, block_dim=1), out, list(map(directly, leaves)), losers))
        if chance.random() < 0.5:
            launches[-1][0].wait()
    before = directly(state)
    for submission, out, expected, losers in launches:
        findings = submission.wait().findings
        assert out.numpy().tolist() == expected
        assert {at for at in range(LEAVES) if any(f"leaf {at} (" in each.message for each in findings)} == losers
        assert {each.kind for each in findings} <= {"lost-write"}
    assert directly(state) == before
    del sys.modules[name], sys.modules[helper]


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEVEMU_PROGRAMS", 24))))
@pytest.mark.slow(keep=6)
def test_both_engines_agree_with_a_direct_call(device, seed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GENERATED", "")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    check_program(device, seed, tmp_path)
