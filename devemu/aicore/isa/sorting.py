"""The vector instructions that sort, from the highest score down.

They work on entries of 8 bytes, which have the score first and a 32-bit index in the last four.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from devemu.aicore.addresses import TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.lanes import checked_repeats
from devemu.aicore.isa.operands import Operand, on_vector_pipe
from devemu.aicore.records import Effect

_SCORES_PER_REPEAT = 32


def _descending(entries: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Sort each row, and join the rows. Equal scores keep their order."""
    scores = entries.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float64)
    return np.take_along_axis(entries, np.argsort(-scores, axis=-1, kind="stable"), axis=-1).ravel()


def vbitsort(block: Block, d: TypedPointer, scores: TypedPointer, indices: TypedPointer, repeats: int) -> None:
    """Sort 32 scores a repeat, with their indices."""
    count = _SCORES_PER_REPEAT * checked_repeats(repeats)
    low, high = Operand.first(block, scores, count), Operand.first(block, indices.cast(np.uint32), count)
    out = Operand.first(block, d.cast(np.uint64), count)

    def work() -> None:
        entries = low.get().view(f"u{d.dtype.itemsize}").astype(np.uint64) | high.get().astype(np.uint64) << 32
        out.put(_descending(entries.reshape(-1, _SCORES_PER_REPEAT), d.dtype))

    on_vector_pipe(block, "vbitsort", work, [low, high], [out])


def vmrgsort4(block: Block, d: TypedPointer, lists: Sequence[TypedPointer], lengths: Sequence[int], word: int) -> None:
    """Merge sorted lists. Each further repeat takes the lists that follow all of those.

    The word has the number of repeats in bits 0 to 7, and a bit for each list in use in 8 to 11.
    """
    if word >> 12 & 1:
        raise NotImplementedError("devemu does not implement a vmrgsort4 that stops at the end of a list")
    in_use = [pair for at, pair in enumerate(zip(lists, lengths, strict=True)) if word >> 8 + at & 1]
    total, repeats = sum(length for _, length in in_use), np.arange(word & 0xFF)[:, None]
    ins = [
        Operand.scattered(block, each.cast(np.uint64), repeats * total + np.arange(length), alignment=8)
        for each, length in in_use
    ]
    out = Operand.first(block, d.cast(np.uint64), len(repeats) * total)

    def work() -> None:
        out.put(_descending(np.hstack([each.get() for each in ins]), d.dtype))

    on_vector_pipe(block, "vmrgsort4", work, ins, [out], Effect.SHUFFLE)
