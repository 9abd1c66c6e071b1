"""z = x + y, with a TPipe that places the buffers and queues that set the flags.

Run it with `devemu exec examples/add_with_queues.py`.
"""

import asc
import numpy as np
from asc.lib import runtime
from asc.runtime import config

CORES = 8
SLOTS = 2  # while one buffer is being added, the other can be filled


@asc.jit
def window(address: asc.GlobalAddress, share: int) -> asc.GlobalTensor:
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address + asc.get_block_idx() * share, share)
    return tensor


@asc.jit
def fetch(queue: asc.TQue, source: asc.GlobalTensor, count: int) -> None:
    tile = queue.alloc_tensor(source.dtype)
    asc.data_copy(tile, source, count)
    queue.enque(tile)


@asc.jit
def add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, share: int, tile: asc.ConstExpr[int]) -> None:
    left, right, out = window(x, share), window(y, share), window(z, share)
    pipe = asc.TPipe()
    lefts, rights = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    totals = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(lefts, SLOTS, tile * x.dtype.sizeof())
    pipe.init_buffer(rights, SLOTS, tile * x.dtype.sizeof())
    pipe.init_buffer(totals, SLOTS, tile * x.dtype.sizeof())

    for start in range(0, share, tile):
        fetch(lefts, left[start:], tile)
        fetch(rights, right[start:], tile)

        a, b, total = lefts.deque(x.dtype), rights.deque(x.dtype), totals.alloc_tensor(x.dtype)
        asc.add(total, a, b, tile)
        totals.enque(total)
        lefts.free_tensor(a)
        rights.free_tensor(b)

        total = totals.deque(x.dtype)
        asc.data_copy(out[start:], total, tile)
        totals.free_tensor(total)


def main() -> None:
    config.set_platform(config.Backend.Model)
    x, y = np.random.default_rng(0).standard_normal((2, CORES * 2048), np.float32)
    z = np.zeros_like(x)
    add[CORES, runtime.current_stream()](x, y, z, x.size // CORES, tile=256)
    np.testing.assert_array_equal(z, x + y)
    print(f"{z.size} sums match numpy")


if __name__ == "__main__":
    main()
