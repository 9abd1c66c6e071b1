"""What the vector unit makes of its lanes' values: overflow, zeros' signs, subnormals and fused sums."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from devemu.aicore.isa.conversion import RoundMode, bits_of, convert, is_integer, saturate_floats
from devemu.aicore.table.elementwise import LaneRules

_FLOAT16 = np.dtype(np.float16)
_LEAST_NORMAL = {2: 2.0**-14, 4: 2.0**-126, 8: 2.0**-1022}
"""By the size of the type."""


class Arithmetic(NamedTuple):
    """The modes that one instruction computes in. Each method returns a new array."""

    rules: LaneRules
    saturates_floats: bool
    saturates_integers: bool
    saturates_conversions: bool

    def add(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._overflowing(np.add, a, b)

    def subtract(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._overflowing(np.subtract, a, b)

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._overflowing(np.multiply, a, b)

    def absolute(self, a: np.ndarray) -> np.ndarray:
        return self._overflowing(np.abs, a)

    def divide(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not is_integer(a.dtype):
            return self.approximate(np.divide, a, b)
        return np.asarray((a - np.fmod(a, b)) // b)

    def approximate(self, function: Callable[..., Any], *values: np.ndarray) -> np.ndarray:
        """Work out a function that the chip only approximates, as well as the type allows."""
        if self.rules.flushes_subnormals:
            return self._finished(_flushed(function(*map(_flushed, values))))
        return self._finished(function(*values))

    def maximum(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._extreme(np.maximum(a, b), a, b, np.bitwise_and)

    def minimum(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._extreme(np.minimum(a, b), a, b, np.bitwise_or)

    def relu(self, a: np.ndarray) -> np.ndarray:
        return self._finished((bits_of(a) * ~(a <= 0)).view(a.dtype))  # `where` is slow when its choices are random

    def leaky_relu(self, a: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return self._finished(np.where(np.signbit(a), a * slope, a))

    def multiply_add(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """Return a * b + c, in c's type."""
        if is_integer(c.dtype) or not self.rules.is_fused:
            return self.add(self.multiply(a.astype(c.dtype, copy=False), b.astype(c.dtype, copy=False)), c)
        total = _odd_sum(a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64))
        return self._finished(convert(total, c.dtype, RoundMode.CAST_RINT, saturate=False))

    def converted(self, a: np.ndarray, target: np.dtype[Any], mode: RoundMode = RoundMode.CAST_RINT) -> np.ndarray:
        return convert(a, target, mode, self.saturates_conversions if is_integer(target) else self.saturates_floats)

    def dequantised(self, a: np.ndarray, scale: float, target: np.dtype[Any]) -> np.ndarray:
        return self.converted(a.astype(np.float32) * np.float32(scale), target)

    def _overflowing(self, function: np.ufunc, *values: np.ndarray) -> np.ndarray:
        dtype = values[0].dtype
        if not is_integer(dtype):
            return self._finished(function(*values))
        if not self.saturates_integers and not self.rules.sum_saturates:
            return np.asarray(function(*values))
        exact, limits = function(*[each.astype(object) for each in values]), np.iinfo(dtype)
        return np.asarray(exact.clip(limits.min, limits.max), dtype)

    def _extreme(self, result: np.ndarray, a: np.ndarray, b: np.ndarray, join_signs: np.ufunc) -> np.ndarray:
        """The chip ranks -0 below +0, where NumPy takes either."""
        if not is_integer(result.dtype) and (b.ndim or not b) and (result == 0).any():
            np.copyto(bits_of(result), join_signs(bits_of(a), bits_of(b)), where=a == b)
        return self._finished(result)

    def _finished(self, result: np.ndarray) -> np.ndarray:
        if self.saturates_floats and result.dtype == _FLOAT16:  # bfloat16 saturates only in conversions
            saturate_floats(result)
        return result


def _flushed(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    least = _LEAST_NORMAL[values.itemsize]
    if not values.size or values.item(values.argmin()) >= least or values.item(values.argmax()) <= -least:
        return values
    return np.where(np.abs(values) < least, values * 0, values)


def _odd_sum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Add, and give an inexact sum an odd last bit. Rounding that to a narrower type is like rounding only once."""
    total: np.ndarray = a + b
    from_b = total - a
    error = (a - (total - from_b)) + (b - from_b)
    must_move = np.isfinite(error) & (error != 0) & (bits_of(total) & 1 == 0)
    total[must_move] = np.nextafter(total[must_move], error[must_move] * np.inf)
    return total
