"""C = A @ B in a mix kernel: each vector core asks its cube core for one share of C.

Run it with `devemu exec examples/matmul_mix.py`.
"""

import asc
import numpy as np
from asc.lib import host
from asc.runtime import config

M, N, K = 500, 1000, 512  # no multiples of 16, so the last shares are smaller
BLOCKS = 24  # of one cube core and two vector cores each


@asc.jit
def tensor_at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def matmul_mix(a, b, c, tiling, workspace):
    pipe = asc.TPipe()
    matmul = asc.adv.Matmul(
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, c.dtype),
    )
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)  # only vector cores get past this line
    core = asc.get_block_idx()
    if core < tiling.used_core_num:
        shares_down = tiling.m.ceildiv(tiling.single_core_m)
        top = core % shares_down * tiling.single_core_m
        left = core // shares_down * tiling.single_core_n
        if tiling.m - top < tiling.single_core_m:
            matmul.set_tail(tail_m=tiling.m - top)
        if tiling.n - left < tiling.single_core_n:
            matmul.set_tail(tail_n=tiling.n - left)
        matmul.set_tensor_a(tensor_at(a + top * tiling.k_a))
        matmul.set_tensor_b(tensor_at(b + left))
        matmul.iterate_all(tensor_at(c + (top * tiling.n + left)))
        matmul.end()


def make_tiling() -> asc.adv.TCubeTiling:
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_c_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_dim(2 * BLOCKS)
    tiler.set_org_shape(M, N, K)
    tiler.set_shape(M, N, K)
    tiler.set_buffer_space(-1, -1, -1)
    tiling = asc.adv.TCubeTiling()
    if tiler.get_tiling(tiling) == -1:
        raise SystemExit("no tiling fits this chip")
    return tiling


def main() -> None:
    config.set_platform(config.Backend.Model)
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, shape).astype(np.float16) for shape in ((M, K), (K, N)))
    c = np.zeros((M, N), np.float32)
    matmul_mix[BLOCKS](a, b, c, make_tiling(), np.zeros(16 << 20, np.uint8))
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)
    print("matmul_mix matches numpy")


if __name__ == "__main__":
    main()
