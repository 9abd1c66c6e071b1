"""The elements of a tensor that one operation touches."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.storage import BLOCK, Pointer, Span
from devemu.asc.tensors import BaseTensor
from devemu.frames import Site

_ALL = slice(None)


def _runs(start: Pointer, memory: np.ndarray, indices: np.ndarray, size: int) -> list[Span]:
    """A span for each run of neighbouring elements."""
    is_touched = np.zeros(len(memory) // size + 2, np.int8)
    is_touched[indices + 1] = 1
    edges = (np.flatnonzero(np.diff(is_touched)) * size).tolist()
    return [Span(start + at, end - at, 1, 0, memory[at:end]) for at, end in zip(edges[::2], edges[1::2], strict=True)]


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
        spans = _runs(whole.pointer, whole.bytes, indices, size) if block.hazards and indices.size else []
        return cls(whole.bytes.view(tensor.dtype._numpy), indices, spans)

    def without_results(self, dst: "Operand", steps: np.ndarray) -> "Operand":
        """For the checker: less the elements that are read only after an earlier step has written them to dst."""
        size = self.elements.itemsize
        if not self.spans or not dst.spans or self.indices is None or dst.indices is None:
            return self
        if size != dst.elements.itemsize or not np.may_share_memory(self.elements, dst.elements):
            return self
        start = self.spans[0].pointer
        in_here = dst.indices + (dst.spans[0].pointer.address - start.address) // size
        is_shared = (in_here >= 0) & (in_here < len(self.elements))
        written_in = np.full(len(self.elements), steps[-1])
        np.minimum.at(written_in, in_here[is_shared], steps[is_shared])
        inputs = self.indices[steps <= written_in[self.indices]]
        return self._replace(spans=_runs(start, self.elements.view(np.uint8), inputs, size))

    def get(self, part: slice = _ALL) -> np.ndarray:
        return self.elements[part if self.indices is None else self.indices[part]]

    def put(self, values: Any, part: slice = _ALL) -> None:
        self.elements[part if self.indices is None else self.indices[part]] = values


def issue(
    pipe: PipeID,
    work: Callable[[], object],
    reads: Sequence[Operand],
    writes: Sequence[Operand],
    effect: str = "compute",
    site: Site | None = None,
) -> None:
    read = [span for each in reads for span in each.spans]
    this_block().run(pipe, work, read, [span for each in writes for span in each.spans], effect, site)
