"""The elements of a tensor that one operation touches."""

from typing import Any, NamedTuple, Self

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.storage import BLOCK, Span
from devemu.asc.tensors import BaseTensor

_ALL = slice(None)


class Operand(NamedTuple):
    elements: np.ndarray
    """A view of the memory."""
    indices: np.ndarray | None
    """Which of those, unless it is all."""
    spans: list[Span]

    @classmethod
    def first(cls, tensor: BaseTensor, count: int, alignment: int = BLOCK) -> Self:
        span = tensor._span(count, alignment)
        return cls(span.bytes.view(tensor.dtype._numpy), None, [span] if span.size else [])

    @classmethod
    def matrix(cls, tensor: BaseTensor, rows: int, columns: int, pitch: int, alignment: int = 1) -> Self:
        size, dtype = tensor.dtype.sizeof(), tensor.dtype._numpy
        if not rows or not columns:
            return cls(np.empty((rows, columns), dtype), None, [])
        span = this_block().storage.access(tensor._pointer, columns * size, alignment, rows, pitch * size)
        return cls(np.ndarray((rows, columns), dtype, span.bytes, 0, (pitch * size, size)), None, [span])

    @classmethod
    def scattered(cls, tensor: BaseTensor, indices: np.ndarray, alignment: int = BLOCK) -> Self:
        """`indices` can have any shape."""
        block, size = this_block(), tensor.dtype.sizeof()
        tensor._span(0, alignment)
        low, high = (int(indices.min()), int(indices.max()) + 1) if indices.size else (0, 0)
        whole, indices = tensor[low]._span(high - low, 1), indices - low
        spans = []
        if block.hazards and indices.size:
            is_touched = np.zeros(high - low + 2, np.int8)
            is_touched[indices + 1] = 1
            edges = (np.flatnonzero(np.diff(is_touched)) * size).tolist()
            for start, end in zip(edges[::2], edges[1::2], strict=True):
                spans.append(Span(whole.pointer + start, end - start, 1, 0, whole.bytes[start:end]))
        return cls(whole.bytes.view(tensor.dtype._numpy), indices, spans)

    def get(self, part: slice = _ALL) -> np.ndarray:
        return self.elements[part if self.indices is None else self.indices[part]]

    def put(self, values: Any, part: slice = _ALL) -> None:
        self.elements[part if self.indices is None else self.indices[part]] = values
