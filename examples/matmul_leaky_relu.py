"""C = leaky_relu(A @ B + bias): the cube core multiplies tile by tile, and the vector cores finish each tile.

Run it with `devemu exec examples/matmul_leaky_relu.py`.
"""

import asc
import numpy as np
from asc.lib import host
from asc.runtime import config

M, N, K = 1024, 640, 256
TILE_M, TILE_N = 256, 128  # the kernel handles only whole tiles
SLOPE = 0.01


@asc.jit
def tensor_at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def matmul_leaky_relu(a, b, bias, c, slope, tiling, workspace):
    tile_size, row_bytes = tiling.base_m * tiling.base_n, tiling.base_n * c.dtype.sizeof()
    pipe, finished = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(que=finished, num=1, len=tiling.base_m * row_bytes)
    matmul = asc.adv.Matmul(
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b.dtype),
        asc.adv.MatmulType(asc.TPosition.VECCALC, asc.CubeFormat.ND, c.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, bias.dtype),
    )
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)

    shares_down, tiles_down = tiling.m // tiling.single_core_m, tiling.single_core_m // tiling.base_m
    top = asc.get_block_idx() % shares_down * tiling.single_core_m
    left = asc.get_block_idx() // shares_down * tiling.single_core_n
    matmul.set_tensor_a(tensor_at(a + top * tiling.k_a))
    matmul.set_tensor_b(tensor_at(b + left))
    matmul.set_bias(tensor_at(bias + left))
    rows = asc.DataCopyParams(tiling.base_m, row_bytes // 32, 0, (tiling.n * c.dtype.sizeof() - row_bytes) // 32)

    with matmul.iterate() as count:  # a loop, which goes down each column of tiles
        tile = finished.alloc_tensor(c.dtype)
        matmul.get_tensor_c(tile, en_sequential_write=True)
        asc.leaky_relu(tile, tile, slope, count=tile_size)
        finished.enque(tile)
        tile = finished.deque(c.dtype)
        row, column = top + count % tiles_down * tiling.base_m, left + count // tiles_down * tiling.base_n
        asc.data_copy(tensor_at(c + (row * tiling.n + column)), tile, repeat_params=rows)
        finished.free_tensor(tile)
    matmul.end()


def make_tiling() -> asc.adv.TCubeTiling:
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_c_type(host.TPosition.VECCALC, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_bias_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_dim(2)  # the vector cores of one block
    tiler.set_org_shape(M, N, K)
    tiler.set_shape(M, N, K)
    tiler.enable_bias(True)
    tiler.set_traverse(host.MatrixTraverse.FIRSTM)
    tiler.set_fix_split(TILE_M, TILE_N, -1)
    tiler.set_buffer_space(-1, -1, -1)
    tiling = asc.adv.TCubeTiling()
    if tiler.get_tiling(tiling) == -1:
        raise SystemExit("no tiling fits this chip")
    return tiling


def main() -> None:
    config.set_platform(config.Backend.Model)
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, shape).astype(np.float16) for shape in ((M, K), (K, N)))
    bias = random.uniform(-1, 1, N).astype(np.float32)
    c, tiling = np.zeros((M, N), np.float32), make_tiling()
    matmul_leaky_relu[tiling.used_core_num // 2](a, b, bias, c, SLOPE, tiling, np.zeros(16 << 20, np.uint8))
    linear = a.astype(np.float64) @ b.astype(np.float64) + bias
    np.testing.assert_allclose(c, np.where(linear >= 0, linear, SLOPE * linear), atol=1e-3)
    print("matmul_leaky_relu matches numpy")


if __name__ == "__main__":
    main()
