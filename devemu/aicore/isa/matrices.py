"""The cube unit's arithmetic."""

from typing import Any, NamedTuple

import numpy as np

_FLOAT32_FRACTION_BITS = 23


class Hf32(NamedTuple):
    fraction_bits: int
    truncates: bool

    def rounded(self, values: np.ndarray) -> np.ndarray:
        bits, dropped = values.view(np.uint32), _FLOAT32_FRACTION_BITS - self.fraction_bits
        if not self.truncates:  # to the nearest, and ties to even
            bits = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)
        return np.where(np.isnan(values), values, (bits >> dropped << dropped).view(np.float32))


def accumulator_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.name not in ("int8", "float16", "bfloat16", "float32"):
        raise TypeError(f"the cube unit multiplies int8, float16, bfloat16 or float32, not {dtype}")
    return np.dtype(np.int32 if dtype.name == "int8" else np.float32)


def multiply(a: np.ndarray, b: np.ndarray, hf32: Hf32 | None, start: np.ndarray | None = None) -> np.ndarray:
    """`start` is a bias or what has been accumulated."""
    total = accumulator_of(a.dtype)
    if hf32 and a.dtype == np.float32:
        a, b = hf32.rounded(a), hf32.rounded(b)
    exact = np.float64 if total == np.int32 else np.float32  # integers too go through BLAS
    product: np.ndarray = (a.astype(exact, copy=False) @ b.astype(exact, copy=False)).astype(total, copy=False)
    return product if start is None else product + start.astype(total)
