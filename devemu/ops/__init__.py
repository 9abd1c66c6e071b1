"""Operators that run on the emulated cores."""

from devemu.ops.exponential import exponential_
from devemu.ops.exponential_tiler import ExponentialTiling, exponential_tiling

__all__ = ["ExponentialTiling", "exponential_", "exponential_tiling"]
