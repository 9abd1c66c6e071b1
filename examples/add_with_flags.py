"""z = x + y, with buffers placed by hand and a flag at each hand-over between pipes.

Run it with `devemu exec examples/add_with_flags.py`.
"""

import asc
import numpy as np
from asc.lib import runtime
from asc.runtime import config

CORES = 8
TILE = 256  # elements
SLOTS = 2  # while one slot is being added, the other can be filled


@asc.jit
def window(address: asc.GlobalAddress, share: int) -> asc.GlobalTensor:
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address + asc.get_block_idx() * share, share)
    return tensor


@asc.jit
def hand_over(event: asc.ConstExpr[asc.HardEvent], slot: int) -> None:
    asc.set_flag(event, slot)
    asc.wait_flag(event, slot)


@asc.jit
def add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, share: int) -> None:
    left, right, out = window(x, share), window(y, share), window(z, share)
    size = SLOTS * TILE
    a = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, size)
    b = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, size * x.dtype.sizeof(), size)
    total = asc.LocalTensor(x.dtype, asc.TPosition.VECOUT, 2 * size * x.dtype.sizeof(), size)

    for slot in range(SLOTS):  # every slot starts free
        asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)
    for tile in range(share // TILE):
        slot = tile % SLOTS
        near, far = slot * TILE, tile * TILE
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)
        asc.data_copy(a[near:], left[far:], TILE)
        asc.data_copy(b[near:], right[far:], TILE)
        hand_over(asc.HardEvent.MTE2_V, slot)
        asc.add(total[near:], a[near:], b[near:], TILE)
        hand_over(asc.HardEvent.V_MTE3, slot)
        asc.data_copy(out[far:], total[near:], TILE)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)
    for slot in range(SLOTS):  # no flag may outlive the kernel
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)


def main() -> None:
    config.set_platform(config.Backend.Model)
    x, y = np.random.default_rng(0).standard_normal((2, CORES * 8 * TILE), np.float32)
    z = np.zeros_like(x)
    add[CORES, runtime.current_stream()](x, y, z, x.size // CORES)
    np.testing.assert_array_equal(z, x + y)
    print(f"{z.size} sums match numpy")


if __name__ == "__main__":
    main()
