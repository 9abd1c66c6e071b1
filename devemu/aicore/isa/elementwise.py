"""The vector instructions that work element by element.

Each ends in the number of repeats and the strides: every operand's block stride, d first, then every repeat stride.
Only the work looks at a scalar operand, so that can be an array that gets another value for each use; a shift's cannot.
"""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from devemu.aicore.addresses import TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.arithmetic import Arithmetic
from devemu.aicore.isa.conversion import RoundMode, bits_of, is_integer, round_to_whole, saturate_floats
from devemu.aicore.isa.lanes import lanes_per_repeat, mask_count
from devemu.aicore.isa.lanewise import Lanewise
from devemu.aicore.isa.operands import lane_by_lane
from devemu.aicore.isa.overlap import is_in_place
from devemu.aicore.isa.scratch import overwrite_library_ub
from devemu.aicore.table.registers import DEQ_SCALE
from devemu.aicore.table.rules import Call, type_name
from devemu.structures import dataclass


@dataclass(frozen=True)
class _Computed:
    opcode: str
    formula: Callable[..., np.ndarray]
    """Takes the arithmetic, d's old values if it reads them, the sources' values, and the scalar if there is one."""
    reads_d: bool = False
    in_float32: np.ufunc | None = None
    """What the formula comes to for that type, if that is one function."""


class OneSource(_Computed):
    def __call__(self, block: Block, d: TypedPointer, a: TypedPointer, repeats: int, *strides: int) -> None:
        use = Lanewise(block, self.opcode, (d, a), repeats, strides)
        use.issue(partial(self.formula, use.arithmetic))


class TwoSources(_Computed):
    def __call__(
        self, block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int
    ) -> None:
        use = Lanewise(block, self.opcode, (d, a, b), repeats, strides)
        plain = (self.in_float32,) if self.in_float32 else None
        use.issue(partial(self.formula, use.arithmetic), self.reads_d, in_float32=plain)


class WithScalar(_Computed):
    def __call__(self, block: Block, d: TypedPointer, a: TypedPointer, k: Any, repeats: int, *strides: int) -> None:
        use, scalar = Lanewise(block, self.opcode, (d, a), repeats, strides), np.asarray(k, a.dtype)
        plain = (self.in_float32, scalar) if self.in_float32 else None
        formula = partial(self.formula, use.arithmetic)
        use.issue(lambda *values: formula(*values, scalar), self.reads_d, in_float32=plain)


class Narrowing(_Computed):
    def __call__(
        self, block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int
    ) -> None:
        use = Lanewise(block, self.opcode, (d, a, b), repeats, strides)
        unit = use.arithmetic
        use.issue(lambda x, y: unit.converted(self.formula(unit, x, y), d.dtype))


def _reciprocal_root(a: np.ndarray) -> np.ndarray:
    return np.asarray(1 / np.sqrt(a.astype(np.float64)), a.dtype)


def _add_relu(unit: Arithmetic, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return unit.relu(unit.add(a, b))


def _sub_relu(unit: Arithmetic, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return unit.relu(unit.subtract(a, b))


vabs = OneSource("vabs", Arithmetic.absolute)
vexp = OneSource("vexp", lambda unit, a: unit.approximate(np.exp, a))
vln = OneSource("vln", lambda unit, a: unit.approximate(np.log, a))
vsqrt = OneSource("vsqrt", lambda unit, a: unit.approximate(np.sqrt, a))
vrsqrt = OneSource("vrsqrt", lambda unit, a: unit.approximate(_reciprocal_root, a))
vrec = OneSource("vrec", lambda unit, a: unit.divide(np.ones((), a.dtype), a))
vrelu = OneSource("vrelu", Arithmetic.relu)

vadd = TwoSources("vadd", Arithmetic.add, in_float32=np.add)
vdiv = TwoSources("vdiv", Arithmetic.divide)
vmax = TwoSources("vmax", Arithmetic.maximum)
vmin = TwoSources("vmin", Arithmetic.minimum)
vaddrelu = TwoSources("vaddrelu", _add_relu)
vsubrelu = TwoSources("vsubrelu", _sub_relu)
vmla = TwoSources("vmla", lambda unit, d, a, b: unit.multiply_add(a, b, d), reads_d=True)
vmadd = TwoSources("vmadd", lambda unit, d, a, b: unit.multiply_add(a, d, b), reads_d=True)
vmaddrelu = TwoSources("vmaddrelu", lambda unit, d, a, b: unit.relu(unit.multiply_add(a, d, b)), reads_d=True)

vaddreluconv = Narrowing("vaddreluconv", _add_relu)
vsubreluconv = Narrowing("vsubreluconv", _sub_relu)
vmulconv = Narrowing("vmulconv", Arithmetic.multiply)

vadds = WithScalar("vadds", Arithmetic.add, in_float32=np.add)
vdivs = WithScalar("vdivs", Arithmetic.divide)
vmaxs = WithScalar("vmaxs", Arithmetic.maximum)
vmins = WithScalar("vmins", Arithmetic.minimum)
vlrelu = WithScalar("vlrelu", Arithmetic.leaky_relu)
vaxpy = WithScalar("vaxpy", lambda unit, d, a, k: unit.multiply_add(a, k, d), reads_d=True)


def vsub(block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int) -> None:
    use = Lanewise(block, "vsub", (d, a, b), repeats, strides)
    sources = use.sources

    def flow(of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
        cancels = is_integer(a.dtype) and is_in_place(*sources)  # a float less itself may be NaN
        return np.zeros_like(of_a) if cancels else lane_by_lane(of_a, of_b)

    use.issue(use.arithmetic.subtract, flow=flow, in_float32=(np.subtract,))


def vmul(block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int) -> None:
    use = Lanewise(block, "vmul", (d, a, b), repeats, strides)
    sources = use.sources

    def flow(of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
        if not is_integer(a.dtype):  # zero does not cancel a float, which may be NaN
            return lane_by_lane(of_a, of_b)
        x, y = (each.get() for each in sources)
        return np.asarray(lane_by_lane(of_a, of_b) & lane_by_lane(of_a, x) & lane_by_lane(of_b, y))

    use.issue(use.arithmetic.multiply, flow=flow, in_float32=(np.multiply,))


def vmuls(block: Block, d: TypedPointer, a: TypedPointer, k: Any, repeats: int, *strides: int) -> None:
    use, scalar = Lanewise(block, "vmuls", (d, a), repeats, strides), np.asarray(k, a.dtype)

    def flow(marks: np.ndarray) -> np.ndarray:
        return np.zeros_like(marks) if is_integer(a.dtype) and not scalar else lane_by_lane(marks)

    use.issue(partial(use.arithmetic.multiply, b=scalar), flow=flow, in_float32=(np.multiply, scalar))


def vnot(block: Block, d: TypedPointer, a: TypedPointer, repeats: int, *strides: int) -> None:
    use = Lanewise(block, "vnot", (d, a), repeats, strides)
    use.issue(lambda x: (~bits_of(x)).view(x.dtype), flow=lambda marks: marks)


@dataclass(frozen=True)
class Bitwise:
    opcode: str
    function: np.ufunc
    yields: Callable[[np.ndarray], np.ndarray]
    """Picks the bits of one source that leave the result to the other."""

    def __call__(
        self, block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int
    ) -> None:
        use = Lanewise(block, self.opcode, (d, a, b), repeats, strides)
        sources = use.sources

        def flow(of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
            a_yields, b_yields = (self.yields(bits_of(each.get())) for each in sources)
            return np.asarray(of_a & of_b | of_a & b_yields | of_b & a_yields)

        use.issue(lambda x, y: self.function(bits_of(x), bits_of(y)).view(x.dtype), flow=flow)


vand = Bitwise("vand", np.bitwise_and, np.positive)
vor = Bitwise("vor", np.bitwise_or, np.invert)


def _shift(use: Lanewise, function: np.ufunc, k: Any, dtype: np.dtype[Any], rounds: bool = False) -> None:
    width, places = 8 * dtype.itemsize, int(k)
    if places < 0 or (use.rules.limits_shift and places > width):
        allowed = f"outside 0..{width}" if use.rules.limits_shift else "and cannot be negative"
        use.call.reporter.complain("limit-exceeded", f"the shift is {places}, {allowed}")
    places = places if 0 <= places < width else width
    whole = dtype if is_integer(dtype) else np.dtype(f"u{dtype.itemsize}")

    def shifted(values: np.ndarray) -> np.ndarray:
        return np.asarray(function(values.view(whole), places).view(values.dtype))

    if rounds and places and dtype.kind == "i":
        use.issue(lambda a: shifted(a) + (a >> places - 1 & 1))
    else:
        use.issue(shifted, flow=shifted)


def vshl(block: Block, d: TypedPointer, a: TypedPointer, k: Any, repeats: int, *strides: int) -> None:
    """The vendor's manual has a signed value keep its sign bit, but PTO's golden data from the chip does not."""
    _shift(Lanewise(block, "vshl", (d, a), repeats, strides), np.left_shift, k, a.dtype)


def vshr(
    block: Block, d: TypedPointer, a: TypedPointer, k: Any, repeats: int, *strides: int, rounds: bool = False
) -> None:
    use = Lanewise(block, "vshr", (d, a), repeats, strides)
    if rounds and not use.rules.can_round:
        block.reporter.complain("unsupported", f"{use.call.name} on {use.call.arch} cannot round")
    _shift(use, np.right_shift, k, a.dtype, rounds and use.rules.can_round)


def _deq_scale(block: Block, call: Call) -> float:
    if (word := block.registers.deq_word) is not None:
        return float(np.uint16(word & 0xFFFF).view(np.float16))
    if (scale := DEQ_SCALE[call.arch].at_entry) is None:
        headline = f"{call.name} from int32 to float16 multiplies by a scale that the kernel has not set"
        setter = "set_deqscale" if block.compilation.intrinsics_of else "set_deq_scale"
        block.reporter.complain("uninitialized", f"{headline}\nFix: call {setter}(scale) first.")
        return 1.0
    return scale


def vadddeqrelu(block: Block, d: TypedPointer, a: TypedPointer, b: TypedPointer, repeats: int, *strides: int) -> None:
    """The library of 2201 builds it from several instructions, and keeps what lies between them in the sources."""
    use = Lanewise(block, "vadddeqrelu", (d, a, b), repeats, strides)
    unit, scale = use.arithmetic, _deq_scale(block, use.call)
    sums = mask_count(block) if block.registers.mask_counts else repeats * lanes_per_repeat([a])
    overwrite_library_ub(block, sums * a.dtype.itemsize)
    scratch = use.sources if use.rules.scratch else ()
    use.issue(lambda x, y: unit.relu(unit.dequantised(unit.add(x, y), scale, d.dtype)), scratch=scratch)


def vconv(block: Block, d: TypedPointer, a: TypedPointer, mode: RoundMode, repeats: int, *strides: int) -> None:
    """Convert from a's type to d's, saturating as CTRL says."""
    use, pair = Lanewise(block, "vconv", (d, a), repeats, strides), (type_name(d.dtype), type_name(a.dtype))
    modes = use.rules.modes.get(pair)
    if modes and mode.name.removeprefix("CAST_") not in modes:
        taken = ", ".join(f"CAST_{each}" for each in modes)
        message = f"cast on {use.call.arch} from {pair[1]} to {pair[0]} does not take {mode.name}, only {taken}"
        block.reporter.complain("unsupported", message)
    if pair == ("float16", "int32"):
        use.issue(partial(use.arithmetic.dequantised, scale=_deq_scale(block, use.call), target=d.dtype))
    elif pair == ("float32", "float32"):
        drops_sign = use.rules.drops_sign_of_zero
        use.issue(lambda x: round_to_whole(x + 0 if drops_sign else x, mode))
    elif pair == ("float32", "float16"):  # it is exact
        use.issue_cast(None, methodcaller("astype", d.dtype))
    elif pair == ("float16", "float32") and mode in (RoundMode.CAST_NONE, RoundMode.CAST_RINT):
        then = saturate_floats if use.arithmetic.saturates_floats else None
        use.issue_cast(then, partial(use.arithmetic.converted, target=d.dtype))
    else:
        use.issue(partial(use.arithmetic.converted, target=d.dtype, mode=mode))


def vector_dup(block: Block, d: TypedPointer, k: Any, repeats: int, *strides: int) -> None:
    """Fill d with k. It takes a source's strides too, and ignores them."""
    d_block, _, d_repeat, _ = strides
    value = np.asarray(k, d.dtype)
    Lanewise(block, "vector_dup", (d,), repeats, (d_block, d_repeat)).issue(lambda: value)
