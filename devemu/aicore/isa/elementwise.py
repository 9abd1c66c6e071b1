"""The vector instructions that work element by element.

Each ends in the number of repeats and the strides: every operand's block stride, d first, then every repeat stride.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from devemu.aicore.addresses import TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.conversion import RoundMode, convert
from devemu.aicore.isa.lanes import cover
from devemu.aicore.isa.operands import on_vector_pipe
from devemu.aicore.isa.special import saturates
from devemu.aicore.records import Effect

Formula = Callable[..., Any]
"""Takes the sources' values, and fills `out`, which holds d's old ones."""


@dataclass(frozen=True)
class _Elementwise:
    opcode: str
    formula: Formula
    reads_d: bool = False
    effect: Effect = Effect.COMPUTE

    def _issue(
        self, block: Block, formula: Formula, pointers: Sequence[TypedPointer], repeats: int, strides: tuple[int, ...]
    ) -> None:
        covered = cover(block, pointers, repeats, strides)
        (d, *sources), lanes = covered.operands, covered.lanes
        reads = covered.operands if self.reads_d else sources
        if lanes is not None:
            reads = [each.without_results(d, lanes.repeats) for each in reads]

        def work() -> None:
            if lanes is None:
                formula(*[each.elements for each in sources], out=d.elements)
                return
            for part in lanes.by_repeat():  # in order, since a repeat may read what the one before has written
                out = d.get(part)
                formula(*[each.get(part) for each in sources], out=out)
                d.put(out, part)

        on_vector_pipe(block, self.opcode, work, reads, [d], self.effect)


class Unary(_Elementwise):
    def __call__(self, block: Block, d: TypedPointer, a: TypedPointer, repeats: int, *strides: int) -> None:
        self._issue(block, self.formula, (d, a), repeats, strides)


class Binary(_Elementwise):
    def __call__(
        self, block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int
    ) -> None:
        self._issue(block, self.formula, (d, a, b), repeats, strides)


class WithScalar(_Elementwise):
    def __call__(self, block: Block, d: TypedPointer, a: TypedPointer, k: Any, repeats: int, *strides: int) -> None:
        value = np.asarray(np.asarray(k, a.dtype), d.dtype)
        self._issue(block, lambda x, out: self.formula(x, value, out=out), (d, a), repeats, strides)


def _relu(x: np.ndarray, out: np.ndarray) -> None:
    np.maximum(x, np.zeros((), x.dtype), out=out)


def _narrowed(exact: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Formula:
    """Make a formula that rounds an exact result to the nearest value of d's type, and saturates."""

    def formula(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        result = exact(a.astype(np.float64), b.astype(np.float64))
        out[...] = convert(result, out.dtype, RoundMode.CAST_RINT, saturate=True)

    return formula


vabs = Unary("vabs", np.abs)
vexp = Unary("vexp", np.exp)
vln = Unary("vln", np.log)
vsqrt = Unary("vsqrt", np.sqrt)
vrsqrt = Unary("vrsqrt", lambda a, out: np.copyto(out, 1 / np.sqrt(a.astype(np.float64)), "unsafe"))
vrec = Unary("vrec", np.reciprocal)
vrelu = Unary("vrelu", _relu)
vnot = Unary("vnot", np.invert)
vcopy = Unary("vcopy", lambda a, out: np.copyto(out, a), effect=Effect.SHUFFLE)

vadd = Binary("vadd", np.add)
vsub = Binary("vsub", np.subtract)
vmul = Binary("vmul", np.multiply)
vdiv = Binary("vdiv", np.divide)
vmax = Binary("vmax", np.maximum)
vmin = Binary("vmin", np.minimum)
vand = Binary("vand", np.bitwise_and)
vor = Binary("vor", np.bitwise_or)
vaddrelu = Binary("vaddrelu", lambda a, b, out: _relu(a + b, out))
vsubrelu = Binary("vsubrelu", lambda a, b, out: _relu(a - b, out))
vmla = Binary("vmla", lambda a, b, out: np.add(a * b, out, out=out), reads_d=True)
vmadd = Binary("vmadd", lambda a, b, out: np.add(a * out, b, out=out), reads_d=True)
vmaddrelu = Binary("vmaddrelu", lambda a, b, out: _relu(a * out + b, out), reads_d=True)
vaddreluconv = Binary("vaddreluconv", _narrowed(lambda a, b: np.maximum(a + b, 0)))
vsubreluconv = Binary("vsubreluconv", _narrowed(lambda a, b: np.maximum(a - b, 0)))
vmulconv = Binary("vmulconv", _narrowed(np.multiply))

vadds = WithScalar("vadds", np.add)
vmuls = WithScalar("vmuls", np.multiply)
vdivs = WithScalar("vdivs", np.divide)
vmaxs = WithScalar("vmaxs", np.maximum)
vmins = WithScalar("vmins", np.minimum)
vshl = WithScalar("vshl", np.left_shift)
vshr = WithScalar("vshr", np.right_shift)
vlrelu = WithScalar("vlrelu", lambda a, k, out: np.copyto(out, np.where(a >= 0, a, a * k)))
vaxpy = WithScalar("vaxpy", lambda a, k, out: np.add(a * k, out, out=out), reads_d=True)


def vadddeqrelu(block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int) -> None:
    """Add, multiply by the dequantisation scale as a float16, floor at zero, and narrow."""
    if block.registers.deq_scale is None:
        raise RuntimeError("vadddeqrelu needs set_deqscale first")
    scale = float(np.float16(block.registers.deq_scale))
    Binary("vadddeqrelu", _narrowed(lambda x, y: np.maximum((x + y) * scale, 0)))(block, d, a, b, repeats, *strides)


def vconv(block: Block, d: TypedPointer, a: TypedPointer, mode: RoundMode, repeats: int, *strides: int) -> None:
    """Convert from a's type to d's, saturating as CTRL says."""
    saturate = saturates(block)
    Unary("vconv", lambda x, out: np.copyto(out, convert(x, out.dtype, mode, saturate)))(block, d, a, repeats, *strides)


def vector_dup(block: Block, d: TypedPointer, k: Any, repeats: int, *strides: int) -> None:
    """Fill d with k. It takes a source's strides too, and ignores them."""
    d_block, _, d_repeat, _ = strides
    (out,) = cover(block, [d], repeats, (d_block, d_repeat)).operands
    value = np.array(k, d.dtype)
    on_vector_pipe(block, "vector_dup", lambda: out.put(value), [], [out])
