"""Operators that run on the emulated cores.

An operator has three parts, as on the chip. The tiler (`exponential_tiler`) divides the work on the host and packs the
result into bytes. The kernel (`exponential_kernel`) is written in `asc`, and reads those bytes on each core. The entry
(`exponential`) checks the user's arguments and launches the kernel on the tensor's device.
"""

from devemu.ops.exponential import exponential_
from devemu.ops.exponential_tiler import ExponentialTiling, exponential_tiling

__all__ = ["ExponentialTiling", "exponential_", "exponential_tiling"]
