"""Generated loops in which things first change in a late turn.

The oracle is the same loop written out, where each call has a line of its own and so none is repeated.
Later launches of the loop start with the calls that earlier ones have decoded.
"""

import random
import re

import numpy as np
import pytest
from kernel_support import findings_of, load

TURNS = 7
OPENING = """from kernel_support import gm, ub
from devemu import asc

EVENTS, PIPES, F = asc.HardEvent, asc.PipeID, asc.float32

@asc.jit(auto_sync={auto_sync}, insert_sync=False)
def kernel(address):
    asc.data_copy(ub(F), gm(address), 1024); asc.pipe_barrier(PIPES.PIPE_ALL)
"""
CLOSING = "    asc.pipe_barrier(PIPES.PIPE_ALL); asc.data_copy(gm(address)[7168:], ub(F), 1024)\n"


class Loop:
    """Its lines are Python, in which `t` is the turn."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.opening = OPENING.format(auto_sync=self.random.random() < 0.5)
        calls = [self.call() for _ in range(self.random.randrange(2, 6))]
        self.lines = []
        for (before, _), (pipe, call) in zip(calls[-1:] + calls, calls, strict=False):
            self.lines += [self.ordering(before, pipe), call]

    def source(self, is_written_out):
        if is_written_out:
            lines = [line for turn in range(TURNS) for line in (f"t = {turn}", *self.lines)]
        else:
            lines = [f"for t in asc.static_range({TURNS}):", *(f"    {line}" for line in self.lines)]
        return self.opening + "".join(f"    {line}\n" for line in lines) + CLOSING

    def late(self):
        return f"t == {self.random.randrange(3, TURNS)}"

    def one_of(self, *usual, rare=()):
        """Return one of the usual values, which may give way to any other in a late turn."""
        first, other = self.random.choice(usual), self.random.choice([*usual, *rare])
        return f"({other} if {self.late()} else {first})" if self.random.random() < 0.2 else first

    def tile(self):
        return f"ub(F, {self.one_of(0, 1024, 2048, rare=[32, 8192])})"

    def in_gm(self):
        return f"gm(address)[{self.one_of(0, '256 * t', '16 * t', '256 * (t % 2)', rare=[8190])}:]"

    def runs(self):
        return f"asc.DataCopyParams({self.one_of(1, 4)}, 2, {self.one_of(0, 2)}, {self.one_of(0, 2)})"

    def lanes(self):
        strides = f"asc.UnaryRepeatParams(1, 1, {self.one_of(8, 9)}, 8)"
        masked = f"{self.one_of(64, 20, [0xF0F, 0])}, 2, {strides}, is_set_mask={self.one_of(True, False)}"
        return self.random.choice([self.one_of(64, 100), masked])

    def call(self):
        """Return its pipe too."""
        d, a, atomic = self.tile(), self.tile(), f"asc.set_atomic_add(F) if {self.late()} else None"
        padded = f"asc.DataCopyExtParams(2, 36), asc.DataCopyPadParams({self.one_of(True, rare=[False])}, 0, 7, t // 4)"
        mask = f"asc.set_vector_mask({self.one_of(3, 64)}, F, asc.MaskMode.NORMAL)"
        bits, mode = f"ub(asc.uint8, {self.one_of(3072, 3104, rare=[8192])})", "asc.SelMode.VSEL_"
        other = self.one_of(0.0, 1.5, rare=[-0.0])
        copied = f"{self.one_of(64, 20)}, 2, asc.CopyRepeatParams(1, 1, 8, {self.one_of(8, 0)})"
        return self.random.choice(
            [
                (
                    "V",
                    f"asc.compare_scalar({bits}, {a}, 300.0 * t, asc.CMPMODE.LT, 64)",
                ),
                ("V", f"asc.compare({bits}, {d}, {a}, asc.CMPMODE.GT, {self.one_of(64, 128)})"),
                (
                    "V",
                    f"asc.select({d}, {bits}, {a}, {other}, {mode}TENSOR_SCALAR_MODE, 64)",
                ),
                ("V", f"asc.select({d}, {bits}, {a}, {self.tile()}, {mode}CMPMASK_SPR, 128); asc.get_cmp_mask({bits})"),
                ("V", f"asc.copy({d}, {a}, {copied})"),
                ("V", f"asc.sort32({d}, {a}, ub(asc.uint32, 3072), {self.one_of(1, 2)})"),
                ("MTE2", f"asc.data_copy({d}, {self.in_gm()}, {self.runs()})"),
                ("MTE2", f"asc.data_copy_pad({d}, {self.in_gm()}, {padded})"),
                ("MTE3", f"asc.data_copy({self.in_gm()}, {a}, {self.runs()})"),
                ("MTE3", f"{atomic}; asc.data_copy({self.in_gm()}, {a}, {self.runs()}); asc.set_atomic_none()"),
                ("V", f"asc.muls({d}, {a}, t - 4, {self.lanes()})"),
                ("V", f"{mask}; asc.adds({d}, {a}, 1, {self.lanes()}); asc.reset_mask()"),
                ("V", f"asc.add({d}, {a}, {self.tile()}, {self.one_of(64, 100)})"),
                ("V", f"asc.reduce_sum({d}, {a}, ub(F, 16384), {self.one_of(100, 256)})"),
                ("S", f"{d}.set_value(t, {a}.get_value(1))"),
            ]
        )

    def ordering(self, before, pipe):
        """A late turn may drop it."""
        if before == pipe:
            line = "pass" if pipe == "S" else f"asc.pipe_barrier(PIPES.PIPE_{pipe})"
        else:
            line = f"asc.set_flag(EVENTS.{before}_{pipe}); asc.wait_flag(EVENTS.{before}_{pipe})"
        return f"if not {self.late()}: {line}" if self.random.random() < 0.15 else line


def outcome(device, kernel):
    """Return all of GM, the kinds of the findings, and what is said of races between pipes."""
    data = device.tensor(np.arange(8192, dtype=np.float32))
    found = findings_of(lambda: device.launch(kernel, data))
    races = [re.search(r"PIPE_.*", each.message)[0] for each in found if each.kind == "pipe-race"]
    return data.numpy().tobytes(), {each.kind for each in found}, races


@pytest.mark.devemu(profile=["dav2201", "dav3510"], engine="sim")
@pytest.mark.parametrize("first", range(0, 120, 20))
@pytest.mark.slow(keep=2)
def test_a_loop_does_and_finds_what_it_would_if_written_out(device, tmp_path, first):
    kinds = set()
    for seed in range(first, first + 20):
        loop = Loop(seed)
        looped = load(tmp_path / f"looped_{seed}.py", loop.source(is_written_out=False)).kernel
        expected = outcome(device, load(tmp_path / f"written_{seed}.py", loop.source(is_written_out=True)).kernel)
        for _ in range(3):
            assert outcome(device, looped) == expected, loop.source(is_written_out=False)
        kinds |= expected[1] or {"none"}
    assert kinds >= {"none", "pipe-race"}
    assert "kernel-error" not in kinds
