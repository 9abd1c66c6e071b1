"""The scalar unit's loads and stores. Those of GM go through the data cache."""

from typing import Any

import numpy as np

from devemu.aicore.addresses import Space, Span, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.records import Effect, Instruction


def load(block: Block, a: TypedPointer) -> Any:
    return _element(block, a, writing=False).item()


def store(block: Block, d: TypedPointer, k: Any) -> None:
    _element(block, d, writing=True)[0] = k


def _element(block: Block, at: TypedPointer, writing: bool) -> np.ndarray:
    pointer, size = at.pointer, at.dtype.itemsize
    span = block.storage.access(pointer, size, size)
    if pointer.space is Space.GM:
        if not writing:
            block.polls.before_read(span, through_cache=True)
        span = Span(pointer, size, 1, 0, block.cache.view(pointer.address, size, writing))
    if block.observer:
        opcode, reads, writes = ("store", [], [span]) if writing else ("load", [span], [])
        block.observer.before(Instruction(opcode, PipeID.PIPE_S, block.front_end.site(), Effect.SCALAR, reads, writes))
    return span.bytes.view(at.dtype)
