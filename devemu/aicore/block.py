"""One block of a kernel on one core, from entry to exit."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from devemu.aicore.cache import DataCache
from devemu.aicore.checker.clocks import Clocks
from devemu.aicore.checker.garbage import GmGarbage
from devemu.aicore.checker.hazards import Hazards
from devemu.aicore.checker.outside import Outside
from devemu.aicore.core import Core
from devemu.aicore.ffts import CrossCore
from devemu.aicore.flags import PipeID
from devemu.aicore.matrices import Hf32
from devemu.aicore.messages import Messages
from devemu.aicore.pipes import Pipes
from devemu.aicore.polling import PollWatch
from devemu.aicore.rules import Checker, RuleError
from devemu.aicore.storage import Extent, Pointer, Space, Span, Storage
from devemu.frames import Site, users_site
from devemu.machine.kernels import Compilation, Geometry
from devemu.machine.layout import Launch, Regions

running_block: ContextVar["Block | None"] = ContextVar("running_block", default=None)


def this_block() -> "Block":
    block = running_block.get()
    if block is None:
        raise RuntimeError("this works only in a kernel that a core runs: launch it as kernel[blocks](...)")
    return block


class Block:
    def __init__(
        self,
        core: Core,
        compilation: Compilation,
        geometry: Geometry | None = None,
        index: int = 0,
        sub_block: int = 0,
        launch: Launch | None = None,
    ) -> None:
        """Without a geometry and a launch it is a graph's leaf: one block, by itself."""
        self.compilation = compilation
        self.core = core
        self.limits = core.profile.kernel
        self.geometry = geometry
        self.index = index
        self.count = geometry.blocks if geometry else 1
        self.sub_block = sub_block
        self.sub_blocks = geometry.aivs if geometry and core.kind == "aiv" else 1
        self.checker = Checker(core)
        self.storage = Storage(core, self.checker)
        clocks = None
        self.hazards: Hazards | None = None
        self.outside: Outside | None = None
        if core.check != "off":
            clocks = Clocks(core.profile.arch, compilation.auto_sync, compilation.insert_sync)
            garbage = GmGarbage(launch, Regions.of(core.profile), self.storage.block) if launch else None
            self.outside = Outside(self.checker, clocks, core.log, self.limits.cache_line)
            self.hazards = Hazards(self.checker, clocks, self.outside, garbage)
        self.pipes = Pipes(core, self.checker, clocks)
        self.cache = DataCache(core, self.storage)
        self.polls = PollWatch(core, self.storage, self.cache)
        self.ctrl = 0
        self.atomic: np.ufunc | None = None
        """How a copy to GM combines with what is there."""
        self.vector_mask: Any = None
        self.counts_mask = False
        self.dequantising: tuple[float, int, bool] | None = None
        self.gathered = 0
        self.reserved: Counter[Space] = Counter()
        """By the TPipe and automatic tensors."""
        self.automatic: dict[object, Extent] = {}
        self.addressed: dict[int, Any] = {}
        """The tensors whose addresses have been taken."""
        self.ffts_base: int | None = None
        self.tpipe: Any = None
        """The language's one live TPipe."""

    def __enter__(self) -> Self:
        self._token = running_block.set(self)
        self._arithmetic = np.errstate(all="ignore")  # a core overflows silently
        self._arithmetic.__enter__()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        try:
            if kind is None:
                self.drain()
                self.write_back(None)
                if self.hazards:
                    self._check_leftovers()
        finally:
            self._arithmetic.__exit__(None, None, None)
            running_block.reset(self._token)
            self.tpipe = None

    @cached_property
    def cross_core(self) -> CrossCore:
        return CrossCore(self.core, self.geometry, self.outside)

    @cached_property
    def messages(self) -> Messages:
        return Messages(self.core, self.geometry, self.outside)

    @property
    def saturates(self) -> bool:
        return not self.ctrl >> self.limits.ctrl_bits.cast & 1

    @property
    def hf32(self) -> Hf32 | None:
        bits = self.limits.ctrl_bits
        return (
            Hf32(self.limits.hf32_fraction_bits, bool(self.ctrl >> bits.hf32_trans & 1))
            if self.ctrl >> bits.hf32 & 1
            else None
        )

    def run(
        self,
        pipe: PipeID,
        work: Callable[[], object],
        reads: Sequence[Span],
        writes: Sequence[Span],
        effect: str = "compute",
        site: Site | None = None,
    ) -> None:
        """Issue an operation on its operands. `effect` is as for Hazards.run."""
        if self.hazards:
            work = partial(self.hazards.run, int(pipe), site or users_site(), work, reads, writes, effect)
        self.pipes.issue(pipe, work)

    def scalar(self, at: Pointer, dtype: np.dtype[Any], writing: bool) -> np.ndarray:
        """One element, as the scalar unit sees it."""
        size = dtype.itemsize
        span = self.storage.access(at, size, size)
        if at.space is Space.GM:
            if not writing:
                self.polls.before_read(at.address, size, through_cache=True)
            span = Span(at, size, 1, 0, self.cache.view(at.address, size, writing))
        if self.hazards:
            self.hazards.scalar(span, users_site(), writing)
        return span.bytes.view(dtype)

    def drain(self) -> None:
        """pipe_barrier(PIPE_ALL)."""
        self.pipes.drain()
        if self.hazards:
            self.hazards.all_pipes_met()

    def write_back(self, address: int | None) -> None:
        """dcci, of one line or all."""
        if self.outside:
            self.outside.before_write_back(address)
        self.cache.clean_and_invalidate(address)

    def _check_leftovers(self) -> None:
        self.pipes.check_leftovers()
        if self.tpipe:
            self.tpipe._check_buffers()
        modes = {
            "CTRL": self.ctrl,
            "the atomic mode": self.atomic,
            "the vector mask": self.vector_mask or self.counts_mask,
        }
        if self.checker.is_pedantic and (left := [name for name, value in modes.items() if value]):
            self.checker.warn(
                "unused", f"the kernel ends with {' and '.join(left)} not at the default", ("the kernel's end", 0)
            )

    def set_ctrl_bit(self, bit: int, is_set: bool) -> None:
        self.ctrl = self.ctrl & ~(1 << bit) | bool(is_set) << bit

    def expect(self, condition: bool, message: str, kind: str = "queue-misuse") -> None:
        """One of the library's assertions, which only a debug build has."""
        if not condition and self.limits.debug_assertions:
            raise RuleError(kind, message)
