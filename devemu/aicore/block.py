"""One block of a kernel on one core, from entry to exit."""

from contextvars import ContextVar
from functools import cached_property
from typing import Any, Self

import numpy as np

from devemu.aicore.cache import DataCache
from devemu.aicore.core import Core
from devemu.aicore.ffts import CrossCore
from devemu.aicore.messages import Messages
from devemu.aicore.pipes import Pipes
from devemu.aicore.polling import PollWatch
from devemu.aicore.rules import Checker, RuleError
from devemu.aicore.storage import Pointer, Space, Storage
from devemu.machine.kernels import Geometry

running_block: ContextVar["Block | None"] = ContextVar("running_block", default=None)


def this_block() -> "Block":
    block = running_block.get()
    if block is None:
        raise RuntimeError("this works only in a kernel that a core runs: launch it as kernel[blocks](...)")
    return block


class Block:
    def __init__(self, core: Core, geometry: Geometry | None = None, index: int = 0, sub_block: int = 0) -> None:
        """Without a geometry it is a graph's leaf: one block, by itself."""
        self.core = core
        self.limits = core.profile.kernel
        self.geometry = geometry
        self.index = index
        self.count = geometry.blocks if geometry else 1
        self.sub_block = sub_block
        self.sub_blocks = geometry.aivs if geometry and core.kind == "aiv" else 1
        self.checker = Checker(core)
        self.storage = Storage(core, self.checker)
        self.pipes = Pipes(core)
        self.cache = DataCache(core, self.storage)
        self.polls = PollWatch(core, self.storage, self.cache)
        self.ctrl = 0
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
                self.pipes.drain()
                self.cache.clean_and_invalidate()
        finally:
            self._arithmetic.__exit__(None, None, None)
            running_block.reset(self._token)
            self.tpipe = None

    @cached_property
    def cross_core(self) -> CrossCore:
        return CrossCore(self.core, self.geometry)

    @cached_property
    def messages(self) -> Messages:
        return Messages(self.core, self.geometry)

    @property
    def saturates(self) -> bool:
        return not self.ctrl >> self.limits.ctrl_bits.cast & 1

    def scalar(self, at: Pointer, dtype: np.dtype[Any], writing: bool) -> np.ndarray:
        """One element, as the scalar unit sees it."""
        size = dtype.itemsize
        raw = self.storage.access(at, size, size)
        if at.space is Space.GM:
            if not writing:
                self.polls.before_read(at.address, size, through_cache=True)
            raw = self.cache.view(at.address, size, writing)
        return raw.view(dtype)

    def expect(self, condition: bool, message: str, kind: str = "queue-misuse") -> None:
        """One of the library's assertions, which only a debug build has."""
        if not condition and self.limits.debug_assertions:
            raise RuleError(kind, message)
