"""C = A @ B.T + bias on the cube cores alone, each of which runs the whole kernel.

Run it with `devemu exec examples/matmul_cube_only.py`.
"""

import asc
import numpy as np
from asc.lib import host
from asc.runtime import config

M, N, K = 128, 7700, 64
MOST_CORES = 24


@asc.jit
def tensor_at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit(matmul_cube_only=True)
def matmul_cube_only(a, b, bias, c, tiling, workspace):
    pipe = asc.TPipe()
    matmul = asc.adv.Matmul(
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b.dtype, True),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, c.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, bias.dtype),
    )
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    shares_down = tiling.m.ceildiv(tiling.single_core_m)
    top = asc.get_block_idx() % shares_down * tiling.single_core_m
    left = asc.get_block_idx() // shares_down * tiling.single_core_n
    if tiling.m - top < tiling.single_core_m:
        matmul.set_tail(tail_m=tiling.m - top)
    if tiling.n - left < tiling.single_core_n:
        matmul.set_tail(tail_n=tiling.n - left)
    matmul.set_tensor_a(tensor_at(a + top * tiling.k_a))
    matmul.set_tensor_b(tensor_at(b + left * tiling.k_b), True)  # a row of b is a column of C
    matmul.set_bias(tensor_at(bias + left))
    matmul.iterate_all(tensor_at(c + (top * tiling.n + left)))
    matmul.end()


def make_tiling() -> asc.adv.TCubeTiling:
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, True)
    tiler.set_c_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_bias_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_dim(MOST_CORES)
    tiler.set_org_shape(M, N, K)
    tiler.set_shape(M, N, K)
    tiler.enable_bias(True)
    tiling = asc.adv.TCubeTiling()
    if tiler.get_tiling(tiling) == -1:
        raise SystemExit("no tiling fits this chip")
    return tiling


def main() -> None:
    config.set_platform(config.Backend.Model)
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, (rows, K)).astype(np.float16) for rows in (M, N))
    bias = random.uniform(-1, 1, N).astype(np.float32)
    c, tiling = np.zeros((M, N), np.float32), make_tiling()
    matmul_cube_only[tiling.used_core_num](a, b, bias, c, tiling, np.zeros(16 << 20, np.uint8))
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64).T + bias, atol=1e-3)
    print("matmul_cube_only matches numpy")


if __name__ == "__main__":
    main()
