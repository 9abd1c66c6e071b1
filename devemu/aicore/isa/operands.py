"""The elements that one instruction touches, and issuing its work on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Pointer, Span, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.records import Dataflow, Effect
from devemu.aicore.rules import within
from devemu.aicore.storage import arbitrary_bytes
from devemu.frames import Site
from devemu.structures import dataclass

MOST_ELEMENTS = 2**31 - 1
_ALL = slice(None)
_BYTES_PER_SPAN = 512
"""Roughly what one takes of the host's memory."""

Flow = Callable[..., Any]
"""Says which results depend on which inputs, so that "never written" can travel with the data.

It takes the marks of each operand that is read, and returns those of the one that is written, or a tuple for several.
Marks have the shape of `Operand.get()`, and are unsigned integers of the element's size, with a 1 for each bit that is
not known. A result can also be boolean, for whole elements, and is broadcast. A flow runs just before the work, so it
may look at the operands' values too. Without one, every result depends on every input.
"""


def lane_by_lane(*marks: np.ndarray) -> np.ndarray:
    """The flow of a result that depends on the same lane of each input."""
    return np.asarray(reduce(np.logical_or, marks, np.zeros((), bool)), bool)


def _runs(start: Pointer, memory: np.ndarray, indices: np.ndarray, size: int) -> list[Span]:
    """Return a span for each run of neighbouring elements."""
    is_touched = np.zeros(len(memory) // size + 2, np.int8)
    is_touched[indices + 1] = 1
    edges = (np.flatnonzero(np.diff(is_touched)) * size).tolist()
    return [Span(start + at, end - at, 1, 0, memory[at:end]) for at, end in zip(edges[::2], edges[1::2], strict=True)]


@dataclass(slots=True)
class Operand:
    elements: np.ndarray
    """A view of the memory."""
    indices: np.ndarray | None
    """Which of those, unless it is all."""
    spans: list[Span]
    """The same bytes, for the instruction's record."""

    @classmethod
    def first(cls, block: Block, at: TypedPointer, count: int, alignment: int = DATA_BLOCK) -> Self:
        """Take so many elements in a row."""
        if not 0 <= count <= MOST_ELEMENTS:
            within("the count", count, 0, MOST_ELEMENTS)
        size = count * at.dtype.itemsize
        span = block.storage.access(at.pointer, size, alignment)
        return cls(span.bytes.view(at.dtype), None, [span] if size else [])

    @classmethod
    def matrix(cls, block: Block, at: TypedPointer, rows: int, columns: int, pitch: int, alignment: int = 1) -> Self:
        """Take rows that start `pitch` elements apart."""
        size = at.dtype.itemsize
        if not rows or not columns:
            return cls(np.empty((rows, columns), at.dtype), None, [])
        span = block.storage.access(at.pointer, columns * size, alignment, rows, pitch * size)
        return cls(np.ndarray((rows, columns), at.dtype, span.bytes, 0, (pitch * size, size)), None, [span])

    @classmethod
    def scattered(cls, block: Block, at: TypedPointer, indices: np.ndarray, alignment: int = DATA_BLOCK) -> Self:
        """Take the elements at those indices, which can have any shape."""
        block.storage.access(at.pointer, 0, alignment)
        low, high = (int(indices.min()), int(indices.max()) + 1) if indices.size else (0, 0)
        lowest, indices = at.plus(low), indices - low
        block.storage.count_held(indices.nbytes)
        elements = cls.first(block, lowest, high - low, alignment=1).elements
        if not block.observer or not indices.size:
            return cls(elements, indices, [])
        spans = _runs(lowest.pointer, elements.view(np.uint8), indices, at.dtype.itemsize)
        block.storage.count_held(_BYTES_PER_SPAN * len(spans))
        return cls(elements, indices, spans)

    def without_results(self, dst: "Operand", steps: np.ndarray) -> "Operand":
        """Leave out of the record the elements that are read only after an earlier step has written them to dst."""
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
        return replace(self, spans=_runs(start, self.elements.view(np.uint8), inputs, size))

    def move_to(self, span: Span) -> None:
        """Make a matrix view another span of the same shape."""
        old = self.elements
        self.elements = np.ndarray(old.shape, old.dtype, span.bytes, 0, old.strides)

    def get(self, part: slice = _ALL) -> np.ndarray:
        return self.elements[part if self.indices is None else self.indices[part]]

    def put(self, values: Any, part: slice = _ALL) -> None:
        self.elements[part if self.indices is None else self.indices[part]] = values


def issue(
    block: Block,
    opcode: str,
    pipe: PipeID,
    work: Callable[[], object],
    reads: Sequence[Operand],
    writes: Sequence[Operand],
    effect: Effect = Effect.COMPUTE,
    site: Site | None = None,
    flow: Flow | None = None,
    subject: object = None,
    scratch: Sequence[Operand] = (),
    has_unit_flag: bool = False,
    claimed: Sequence[Span] = (),
) -> None:
    """Give a pipe an instruction. It leaves arbitrary bytes in its `scratch` operands, which its flow does not see.

    What is `claimed` counts as written for races, but keeps its bytes.
    """
    if scratch:
        work = partial(_with_scratch, work, scratch, writes)
    memories = []
    if block.pipes.armed:
        memories = [span.pointer.space for each in (*reads, *writes) for span in each.spans[:1]]
        block.pipes.release(pipe, memories, sets=False)
    if block.observer:
        read = [span for each in reads for span in each.spans]
        written = [span for each in writes for span in each.spans]
        arbitrary = [span for each in scratch for span in each.spans]
        dataflow = Dataflow(reads, writes, flow, len(claimed))
        block.issue(
            opcode,
            pipe,
            work,
            read,
            [*claimed, *written, *arbitrary],
            effect,
            arbitrary,
            site,
            subject,
            dataflow,
            has_unit_flag,
        )
    else:  # nobody wants the record
        block.pipes.issue(pipe, work)
    if memories:
        block.pipes.release(pipe, memories, sets=True)


def _with_scratch(work: Callable[[], object], scratch: Sequence[Operand], writes: Sequence[Operand]) -> None:
    """Where scratch overlaps a result, the result stays."""
    work()
    shared = [each for each in writes if any(np.may_share_memory(each.elements, other.elements) for other in scratch)]
    results = [each.get().copy() for each in shared]
    for each in scratch:
        old = each.get()
        each.put(arbitrary_bytes(old.nbytes).view(old.dtype).reshape(old.shape))
    for each, values in zip(shared, results, strict=True):
        each.put(values)


def on_vector_pipe(
    block: Block,
    opcode: str,
    work: Callable[[], object],
    reads: Sequence[Operand],
    writes: Sequence[Operand],
    effect: Effect = Effect.COMPUTE,
    flow: Flow | None = None,
    scratch: Sequence[Operand] = (),
) -> None:
    issue(block, opcode, PipeID.PIPE_V, work, reads, writes, effect, flow=flow, scratch=scratch)


def read_now(block: Block, opcode: str, operand: Operand, flow: Flow | None = None) -> np.ndarray:
    """Read values that say what else a vector instruction touches. That gets a record of its own.

    They must have been written. If only some of their bits count, the flow returns the marks of those.
    """
    found: list[np.ndarray] = []
    block.storage.steers()
    on_vector_pipe(block, opcode, lambda: found.append(operand.get().copy()), [operand], [], flow=flow)
    if not found:
        raise NotImplementedError(
            "devemu cannot read offsets or patterns while the vector pipe waits for a flag that is set later"
        )
    return found[0]
