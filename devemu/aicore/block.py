"""One block of a kernel on one core, from entry to exit."""

from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from devemu.aicore import table
from devemu.aicore.addresses import Span
from devemu.aicore.cache import DataCache
from devemu.aicore.core import Core
from devemu.aicore.ffts import CrossCore
from devemu.aicore.flags import PipeID
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.leftovers import report_modes_left_set
from devemu.aicore.messages import Messages
from devemu.aicore.pipes import Pipes
from devemu.aicore.polling import PollWatch
from devemu.aicore.records import Dataflow, Effect, Instruction, Observed, ObservedWork, Observer, Recorder
from devemu.aicore.registers import Registers
from devemu.aicore.rules import Reporter
from devemu.aicore.storage import Storage
from devemu.aicore.table.registers import CTRL
from devemu.aicore.table.rules import Call
from devemu.aicore.watchpoints import check_watchpoints
from devemu.frames import Site
from devemu.machine.interface import Halted
from devemu.machine.kernels import Compilation, Geometry
from devemu.machine.layout import Launch

running_block: ContextVar["Block | None"] = ContextVar("running_block", default=None)


def this_block() -> "Block":
    block = running_block.get()
    if block is None:
        raise RuntimeError("this works only in a kernel that a core runs: launch it as kernel[blocks](...)")
    return block


class ReadyCalls:
    """The calls that decoded.py has ready for one block."""

    def __init__(self) -> None:
        self.calls: dict[Hashable, Any] = {}
        """One that cannot be repeated has None."""
        self.size = 0
        self.misses = 0
        """How many have found no room."""


class Block:
    """The state that instructions work on. The kernel's code runs inside `with block:`."""

    def __init__(
        self,
        core: Core,
        compilation: Compilation,
        front_end: FrontEnd,
        geometry: Geometry | None = None,
        index: int = 0,
        sub_block: int = 0,
        launch: Launch | None = None,
    ) -> None:
        """Without a geometry and a launch it is a graph's leaf: one block, by itself."""
        if core.kind == "aic" and core.profile.kernel.split_cores:  # the compiler orders nothing in a cube core's code
            compilation = replace(compilation, auto_sync=False)
        self.core = core
        self.compilation = compilation
        self.front_end = front_end
        self.table = table.INTRINSICS if compilation.intrinsics_of else table.TABLE
        self.limits = core.profile.kernel
        self.geometry = geometry
        self.index = index
        self.count = geometry.blocks if geometry else 1
        self.sub_block = sub_block
        self.sub_blocks = geometry.aivs if geometry and core.kind == "aiv" else 1
        self.reporter = Reporter(core.check, self.limits.pedantic, front_end.site, core.record_warning)
        self.observer: Observer | None = None
        if core.new_observer:
            has_peers = geometry is not None and geometry.blocks * geometry.cores_per_block > 1
            pair = index if self.sub_blocks > 1 else None
            self.observer = core.new_observer(Observed(compilation, launch, has_peers, front_end, self.reporter, pair))
        self.recorder = Recorder(self.observer, front_end.site)
        self.registers = Registers(CTRL[core.profile.follows].at_entry)
        self.decode_cache = core.idle_caches.take((core.kind, compilation, self.observer is None))
        self.storage = Storage(core, self.reporter, front_end.site, self.decode_cache.memories)
        self.pipes = Pipes(core, self.reporter, self.recorder)
        self.cache = DataCache(core, self.storage)
        self.polls = PollWatch(
            core, self.storage, self.cache, front_end, self.reporter, self.observer, launch, self.write_back
        )
        self.ready = ReadyCalls()

    def __enter__(self) -> Self:
        self._token = running_block.set(self)
        self._arithmetic = np.errstate(all="ignore")  # a core overflows silently
        self._arithmetic.__enter__()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        try:
            if kind is None:
                self.pipes.drain()
                self.write_back(None)
                if self.core.check != "off":
                    self._check_leftovers()
        finally:
            if self.observer and not isinstance(error, Halted):
                self.observer.finish()
            self.decode_cache.trim(self.ready.calls)
            self.ready.calls.clear()
            self._arithmetic.__exit__(None, None, None)
            running_block.reset(self._token)
        if kind is None:
            self.core.idle_caches.give_back(self.decode_cache)

    @cached_property
    def cross_core(self) -> CrossCore:
        has_matmul_flags = self.compilation.uses_matmul and self.compilation.intrinsics_of is not None
        return CrossCore(self.core, self.geometry, self.recorder, self.front_end, has_matmul_flags)

    @cached_property
    def messages(self) -> Messages:
        return Messages(self.core, self.geometry, self.recorder)

    def call(self, opcode: str) -> Call:
        """Begin to hold an instruction against its rules on this architecture."""
        return Call(self.table[opcode], self.core.profile.follows, self.reporter)

    def issue(
        self,
        opcode: str,
        pipe: PipeID,
        work: Callable[[], object],
        reads: Sequence[Span],
        writes: Sequence[Span],
        effect: Effect,
        arbitrary: Sequence[Span] = (),
        site: Site | None = None,
        subject: object = None,
        dataflow: Dataflow | None = None,
        has_unit_flag: bool = False,
    ) -> None:
        """Give a pipe an instruction. The observer sees it when the pipe gets to it, which can be later."""
        if self.observer:
            site = site or self.front_end.site()
            instruction = Instruction(
                opcode, pipe, site, effect, reads, writes, arbitrary, subject, dataflow, has_unit_flag
            )
            if self.registers.watchpoints:
                check_watchpoints(self.registers.watchpoints, instruction)
            work = ObservedWork(self.observer, instruction, work)
        self.pipes.issue(pipe, work)

    def write_back(self, address: int | None) -> None:
        """Clean and drop the cache line at that address, or every line."""
        self.recorder.ordering("dcci", PipeID.PIPE_S, Effect.WRITE_BACK, address)
        self.cache.clean_and_invalidate(address)
        for store in self.cache.take_atomic_stores(address):
            store()

    def _check_leftovers(self) -> None:
        self.pipes.check_leftovers()
        self.front_end.finish()
        report_modes_left_set(self.registers, self.limits.ctrl_bits, self.reporter)
