"""The cube unit's arithmetic."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from devemu.aicore.block import Block
from devemu.aicore.table.rules import type_name

_FLOAT32_FRACTION_BITS = 23


class Hf32(NamedTuple):
    """Rounds to the nearest value of so many fraction bits. A tie goes to the even one, or away from zero."""

    fraction_bits: int
    ties_away: bool

    def rounded(self, values: np.ndarray) -> np.ndarray:
        bits, dropped = values.view(np.uint32), _FLOAT32_FRACTION_BITS - self.fraction_bits
        tie_goes_up = 1 if self.ties_away else bits >> dropped & 1
        bits = bits + ((1 << dropped - 1) - 1) + tie_goes_up
        return np.where(np.isnan(values), values, (bits >> dropped << dropped).view(np.float32))


def hf32(block: Block) -> Hf32 | None:
    """Return how CTRL has the cube unit round its float32 inputs, if it does."""
    ctrl, bits = block.registers.ctrl, block.limits.ctrl_bits
    if not ctrl >> bits.hf32 & 1:
        return None
    return Hf32(block.limits.hf32_fraction_bits, ties_away=bool(ctrl >> bits.hf32_trans & 1))


def accumulator_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if type_name(dtype) not in ("int8", "float16", "bfloat16", "float32"):
        raise TypeError(f"the cube unit multiplies int8, float16, bfloat16 or float32, not {dtype}")
    return np.dtype(np.int32 if dtype.kind == "i" else np.float32)


def multiply(
    a: np.ndarray, b: np.ndarray, hf32: Hf32 | None, start: np.ndarray | None = None, *, saturate: bool = False
) -> np.ndarray:
    """`start` is a bias or what has been accumulated. Integers always saturate, and floats if told to."""
    total = accumulator_of(a.dtype)
    if hf32 and a.dtype == np.float32:
        a, b = hf32.rounded(a), hf32.rounded(b)
    exact = np.float64 if total == np.int32 else np.float32  # integers too go through BLAS
    sums: np.ndarray = _widened(a, exact) @ _widened(b, exact)
    if start is not None:
        sums += start.astype(exact, copy=False)
    if total == np.int32:
        return sums.clip(-(2**31), 2**31 - 1).astype(total)
    if saturate and not math.isfinite(np.vdot(sums, sums)):  # quicker than asking each
        np.nan_to_num(sums, copy=False)
    return sums


def _widened(matrix: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    if matrix.dtype != np.float16:
        return matrix.astype(dtype, copy=False)
    if matrix.strides[0] < matrix.strides[1]:  # it stays in the order in which it is stored
        return _widened(matrix.T, dtype).T
    return _every_float16().take(matrix.view(np.uint16), mode="wrap")


@cache
def _every_float16() -> np.ndarray:
    """Looking them up is quicker than NumPy's conversion."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def unknown_in_product(a: np.ndarray, b: np.ndarray, a_marks: np.ndarray, b_marks: np.ndarray) -> np.ndarray:
    """Return which results depend on a marked input. Zero cancels any integer, but not a float, which may be NaN."""
    if a.dtype.kind != "i":
        return np.asarray(a_marks.any(axis=1, keepdims=True) | b_marks.any(axis=0))
    in_a, in_b = (a_marks != 0).astype(np.float32), (b_marks != 0).astype(np.float32)
    return np.asarray(in_a @ (in_b + (b != 0)) + (a != 0) @ in_b > 0)
