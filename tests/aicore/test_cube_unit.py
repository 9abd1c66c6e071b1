import ml_dtypes
import numpy as np
import pytest
from kernel_support import finding, gm, line_of, ub
from support import ROOT, cli

from devemu import asc
from devemu.aicore.block import this_block
from devemu.asc.lib import host

pytestmark = pytest.mark.arithmetic

At = asc.TPosition
TYPES = [np.float16, np.float32, np.int8, ml_dtypes.bfloat16]


def barrier():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def numbers(dtype, *shape):
    """Small integers, whose products and sums are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def product(a, b):
    return a.astype(np.int64) @ b.astype(np.int64)


def total_of(dtype):
    return np.int32 if dtype == np.int8 else np.float32


def fractals(matrix, height, width):
    """Padded with zeros and indexed by fractal row, fractal column, row, column."""
    padded = np.zeros([-(-side // step) * step for side, step in zip(matrix.shape, (height, width), strict=True)])
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded.reshape(-1, height, padded.shape[1] // width, width).swapaxes(1, 2).astype(matrix.dtype)


def run(device, body, *args, kernel_type="AIC_ONLY", **options):
    assert not device.launch(asc.jit(body), *args, kernel_type=kernel_type, **options).findings


@pytest.mark.parametrize("profile", ["dav2201", "dav3510"])
@pytest.mark.parametrize("name", ["matmul_mix", "matmul_cube_only", "matmul_leaky_relu"])
@pytest.mark.slow(keep=1)
def test_an_example_matches_numpy_with_no_finding(name, profile):
    done = cli("exec", "--profile", profile, ROOT / "examples" / f"{name}.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{name} matches numpy\n", "")


@pytest.mark.devemu(profile="dav2201")  # only its cube core can copy L1 back to GM
@pytest.mark.parametrize("dtype", TYPES)
def test_a_copy_into_l1_stacks_blocks_and_pads_with_zeros(device, dtype):
    source, c0 = numbers(dtype, 2, 6, 50), 32 // np.dtype(dtype).itemsize
    expected, out = np.ones((2, 90, c0), dtype), np.ones((2, 90, c0), dtype)
    for strip, block in enumerate(range(0, 37, c0)):
        part = source[:, :5, block : min(block + c0, 37)]
        expected[:, strip * 12 : strip * 12 + 10 : 2] = np.pad(part, [(0, 0), (0, 0), (0, c0 - part.shape[2])])

    def kernel(source, out):
        l1 = asc.LocalTensor(source.dtype, At.A1)
        asc.data_copy(l1, gm(out), 180 * c0)
        barrier()
        asc.data_copy(l1, gm(source), asc.Nd2NzParams(2, 5, 37, 300, 50, 12, 2, 90 * c0))
        barrier()
        asc.data_copy(gm(out), l1, 180 * c0)

    run(device, kernel, source, out)
    np.testing.assert_array_equal(out, expected)


def through_mmad(device, a, b, finish, out, *others):
    """Put A into L0A as ZZ and B into L0B as ZN, and call finish(l0c, l0a, l0b, out, *others)."""
    c0 = 32 // a.itemsize
    zz = (a if len(a) == 1 else fractals(a, 16, c0)).ravel()
    zz, zn = np.pad(zz, (0, -len(zz) % (16 * c0))), fractals(b, c0, 16).swapaxes(2, 3).ravel()
    counts, total = [each.nbytes // 512 for each in (zz, zn)], asc.int32 if a.dtype == np.int8 else asc.float32

    def kernel(a, b, *rest):
        l0a, l0b = asc.LocalTensor(a.dtype, At.A2), asc.LocalTensor(b.dtype, At.B2)
        for l0, address, count in zip((l0a, l0b), (a, b), counts, strict=True):
            asc.load_data(l0, gm(address), asc.LoadData2DParams(0, count, 1))
        barrier()
        finish(asc.LocalTensor(total, At.CO1), l0a, l0b, *map(gm, rest))

    run(device, kernel, zz, zn, out, *others)
    return out


def multiplied(m, n, k, before=lambda: None):
    def finish(l0c, l0a, l0b, out):
        before()
        asc.mmad(l0c, l0a, l0b, asc.MmadParams(m, n, k))
        barrier()
        asc.fixpipe(out, l0c, asc.FixpipeParamsV220(n, m, -(-m // 16) * 16, n))

    return finish


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("m", "n", "k"), [(32, 48, 64), (21, 35, 70), (1, 20, 40)])
def test_mmad_multiplies_fractals(device, dtype, m, n, k):
    a, b = numbers(dtype, m, k), numbers(dtype, k, n)
    out = through_mmad(device, a, b, multiplied(m, n, k), np.zeros((m, n), total_of(dtype)))
    np.testing.assert_array_equal(out, product(a, b))


@pytest.mark.parametrize("named", [True, False])
def test_mmad_starts_from_a_bias_accumulates_and_skips_an_empty_call(device, named):
    a, b, bias = numbers(np.float16, 16, 32), numbers(np.float16, 32, 32), numbers(np.float32, 32)

    def finish(l0c, l0a, l0b, out, bias):
        l1, table = asc.LocalTensor(asc.float32, At.C1), asc.LocalTensor(asc.float32, At.C2)
        asc.data_copy(l1, bias, 32)
        barrier()
        asc.data_copy(table, l1, 32)
        barrier()
        asc.mmad(
            l0c, l0a, l0b, *[table] * named, asc.MmadParams(16, 32, 32, cmatrix_source=True, cmatrix_init_val=False)
        )
        asc.pipe_barrier(asc.PipeID.PIPE_M)
        asc.mmad(l0c, l0a, l0b, asc.MmadParams(16, 32, 32, cmatrix_init_val=False))
        asc.mmad(l0c, l0a, l0b, asc.MmadParams(16, 32, 0))
        barrier()
        asc.fixpipe(out, l0c, asc.FixpipeParamsV220(32, 16, 16, 32))

    out = through_mmad(device, a, b, finish, np.zeros((16, 32), np.float32), bias)
    np.testing.assert_array_equal(out, 2 * product(a, b) + bias)


def from_row_major(a, b, c, skipped):
    """32 x 48 times 48 x 32, ordered by flags."""

    def hand_over(event):
        if event.name != skipped:
            asc.set_flag(event, 0)
            asc.wait_flag(event, 0)

    a1, b1 = asc.LocalTensor(a.dtype, At.A1), asc.LocalTensor(b.dtype, At.B1, 4096)
    a2, b2, l0c = asc.LocalTensor(a.dtype, At.A2), asc.LocalTensor(b.dtype, At.B2), asc.LocalTensor(c.dtype, At.CO1)
    asc.data_copy(a1, gm(a), asc.Nd2NzParams(1, 32, 48, 0, 48, 32, 1, 0))
    asc.data_copy(b1, gm(b), asc.Nd2NzParams(1, 48, 32, 0, 32, 48, 1, 0))
    hand_over(asc.HardEvent.MTE2_MTE1)
    for column in range(3):
        asc.load_data(a2[column * 256], a1, asc.LoadData2DParams(column * 2, 2, 1, dst_gap=2))
    for row in range(3):
        asc.load_data(b2[row * 512], b1, asc.LoadData2DParams(row, 2, 3, if_transpose=True))
    hand_over(asc.HardEvent.MTE1_M)
    asc.mmad(l0c, a2, b2, asc.MmadParams(32, 32, 48))
    hand_over(asc.HardEvent.M_FIX)
    asc.fixpipe(gm(c), l0c, asc.FixpipeParamsV220(32, 32, 32, 32))


@pytest.mark.parametrize("skipped", [None, "MTE2_MTE1", "MTE1_M", "M_FIX"])
def test_load_data_rearranges_fractals_and_each_stage_needs_its_flag(device, skipped):
    a, b, c = numbers(np.float16, 32, 48), numbers(np.float16, 48, 32), np.zeros((32, 32), np.float32)

    def kernel(a, b, c):
        from_row_major(a, b, c, skipped)

    if skipped:
        assert "race" in finding(device, kernel, a, b, c, kernel_type="AIC_ONLY").kind
    else:
        run(device, kernel, a, b, c)
        np.testing.assert_array_equal(c, product(a, b))


def test_fixpipe_writes_nz_narrows_rectifies_adds_and_takes_several_matrices(device):
    a, b = numbers(np.float16, 32, 16), numbers(np.float16, 16, 32)
    nz, narrow = np.zeros((2, 40, 16), np.float32), np.zeros((32, 40), np.float16)
    added, halves = np.ones((32, 32), np.float32), np.zeros((2, 20, 32), np.float32)

    def finish(l0c, l0a, l0b, nz, narrow, added, halves):
        asc.mmad(l0c, l0a, l0b, asc.MmadParams(32, 32, 16))
        barrier()
        asc.fixpipe(nz, l0c, asc.FixpipeParamsV220(32, 32, 32, 80), asc.FixpipeConfig.cfg_nz())
        asc.fixpipe(narrow, l0c, asc.FixpipeParamsV220(30, 32, 32, 40, asc.QuantModes.F322F16, relu_en=True))
        asc.fixpipe(halves, l0c, asc.FixpipeParamsV220(32, 16, 32, 32, nd_num=2, src_nd_stride=1, dst_nd_stride=640))
        asc.set_atomic_add()
        asc.fixpipe(added, l0c, asc.FixpipeParamsV220(32, 32, 32, 32))
        asc.set_atomic_none()

    through_mmad(device, a, b, finish, nz, narrow, added, halves)
    c = product(a, b)
    np.testing.assert_array_equal(nz, np.pad([c[:, :16], c[:, 16:]], [(0, 0), (0, 8), (0, 0)]))
    np.testing.assert_array_equal(narrow, np.pad(c[:, :30].clip(0), [(0, 0), (0, 10)]))
    np.testing.assert_array_equal(added, c + 1)
    np.testing.assert_array_equal(halves, np.pad([c[:16], c[16:]], [(0, 0), (0, 4), (0, 0)]))


def hf32_case(device, mode):
    """Values in quarters of HF32's last place, and what the mode makes of them."""
    place = 2.0**-device.profile.kernel.hf32_fraction_bits
    places = np.arange(-128, 128).reshape(16, 16) / 4
    kept = {"off": places, "nearest": np.rint(places), "zero": np.trunc(places)}[mode]
    return [(np.copysign(1, places) + each * place).astype(np.float32) for each in (places, kept)]


@pytest.mark.parametrize("mode", ["off", "nearest", "zero"])
def test_the_hf32_bits_round_both_inputs_and_the_layout_bit_changes_no_value(device, mode):
    def set_bits():
        asc.set_hf32_mode(mode != "off")
        asc.set_hf32_trans_mode(mode != "nearest")
        asc.set_mm_layout_transform(True)

    (values, expected), one = hf32_case(device, mode), np.eye(16, dtype=np.float32)
    for a, b in ((values, one), (one, values)):
        out = through_mmad(device, a, b, multiplied(16, 16, 16, set_bits), np.zeros_like(one))
        np.testing.assert_array_equal(out, expected)


def test_a_product_of_never_written_data_cannot_reach_gm(device):
    def kernel(out):
        tensors = [asc.LocalTensor(asc.float32, each) for each in (At.CO1, At.A2, At.B2)]
        multiplied(16, 16, 16)(*tensors, gm(out))

    assert "uninit" in finding(device, kernel, np.zeros(256, np.float32), kernel_type="AIC_ONLY").kind


def tiling_of(m, n, k, **changes):
    sizes = {"m": m, "n": n, "k_a": k, "k_b": k, "single_core_m": m, "single_core_n": n, "single_core_k": k}
    tiles = dict.fromkeys(("base_m", "base_n", "base_k"), 16)
    ones = dict.fromkeys(("depth_a1", "depth_b1", "step_m", "step_n", "used_core_num"), 1)
    return asc.adv.TCubeTiling(**sizes | tiles | ones | changes)


@asc.jit
def matmul_of(a, b, c, tiling, turn_a=False, turn_b=False):
    kinds = ((a, turn_a), (b, turn_b), (c, False))
    matmul = asc.adv.Matmul(*(asc.adv.MatmulType(At.GM, asc.CubeFormat.ND, each.dtype, turn) for each, turn in kinds))
    asc.adv.register_matmul(asc.TPipe(), c, matmul, tiling)
    matmul.set_tensor_a(gm(a), turn_a)
    matmul.set_tensor_b(gm(b), turn_b)
    return matmul


def test_a_cube_core_that_serves_a_stuck_vector_core_is_shown_at_its_kernel(device):
    def kernel(a, b, c, tiling):
        matmul_of(a, b, c, tiling)
        asc.cross_core_wait_flag(3)

    a, c = numbers(np.float16, 16, 16), np.zeros((16, 16), np.float32)
    found = finding(device, kernel, a, a, c, tiling_of(16, 16, 16), kernel_type="MIX_AIC_1_1")
    assert line_of(kernel, "def kernel") in str(found)


on_either_core = pytest.mark.parametrize("kernel_type", ["AIC_ONLY", "MIX_AIC_1_1"])


@on_either_core
@pytest.mark.parametrize(
    ("dtype", "turn_a", "turn_b", "by_tiles"),
    [(np.float16, 0, 0, 0), (np.float32, 1, 0, 1), (np.int8, 0, 1, 1), (ml_dtypes.bfloat16, 1, 1, 0)],
)
def test_matmul_with_bias_transposes_and_tails(device, kernel_type, dtype, turn_a, turn_b, by_tiles):
    a, b, bias = numbers(dtype, 40, 50), numbers(dtype, 50, 60), numbers(total_of(dtype), 60)
    c = np.zeros((40, 60), bias.dtype)

    def kernel(a, b, bias, c, tiling):
        matmul = matmul_of(a, b, c, tiling, turn_a, turn_b)
        matmul.set_bias(gm(bias))
        matmul.set_tail(35, 41, 45)
        if by_tiles:
            with matmul.iterate():
                matmul.get_tensor_c(gm(c))
        else:
            matmul.iterate_all(gm(c))
        matmul.end()

    stored = a.T.copy() if turn_a else a, b.T.copy() if turn_b else b
    run(device, kernel, *stored, bias, c, tiling_of(40, 60, 50, is_bias=1), kernel_type=kernel_type)
    np.testing.assert_array_equal(c, np.pad(product(a[:35, :45], b[:45, :41]) + bias[:41], [(0, 5), (0, 19)]))


@pytest.mark.parametrize(
    ("changes", "order"),
    [
        ({}, "00 10 20 01 11 21 02 12 22"),
        ({"step_n": 2}, "00 01 10 11 20 21 02 12 22"),
        ({"iterate_order": 1}, "00 01 02 10 11 12 20 21 22"),
        ({"iterate_order": 1, "step_m": 2}, "00 10 01 11 02 12 20 21 22"),
    ],
)
def test_tiles_reach_ub_in_the_order_of_the_tiling(device, changes, order):
    a, b, out = numbers(np.float16, 40, 16), numbers(np.float16, 16, 40), np.zeros((9, 256), np.float32)

    def kernel(a, b, out, tiling):
        matmul, tile = matmul_of(a, b, out, tiling), ub(asc.float32)
        with matmul.iterate() as count:
            asc.duplicate(tile, 0, 256)
            matmul.get_tensor_c(tile, en_sequential_write=True)
            barrier()
            asc.data_copy(gm(out)[count * 256], tile, 256)
            barrier()

    run(device, kernel, a, b, out, tiling_of(40, 40, 16, **changes), kernel_type="MIX_AIC_1_1")
    for found, (row, column) in zip(out, order.split(), strict=True):
        tile = product(a, b)[int(row) * 16 :, int(column) * 16 :][:16, :16].ravel()
        np.testing.assert_array_equal(found, np.pad(tile, (0, 256 - len(tile))))


@on_either_core
@pytest.mark.parametrize("mode", ["off", "nearest", "zero"])
def test_matmul_rounds_to_hf32(device, kernel_type, mode):
    (a, expected), c = hf32_case(device, mode), np.zeros((16, 16), np.float32)

    def kernel(a, b, c, tiling):
        matmul = matmul_of(a, b, c, tiling)
        matmul.set_hf32(mode != "off", mode == "zero")
        matmul.iterate_all(gm(c))

    run(device, kernel, a, np.eye(16, dtype=np.float32), c, tiling_of(16, 16, 16), kernel_type=kernel_type)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.devemu(profile=["dav2201", "dav3510"])
def test_more_requests_than_message_slots_wait_for_a_slot(device):
    slots = device.profile.kernel.message_slots
    a, c, peaks = numbers(np.float16, 16, 16), np.zeros((16, 16), np.float32), np.zeros((2, 64), np.int32)

    def kernel(a, c, peaks, tiling):
        matmul, peak = matmul_of(a, a, c, tiling), 0
        for _ in range(slots + 3):
            matmul.iterate_all(gm(c), en_atomic=1, sync=False)
            peak = max(peak, this_block().messages.open)
        matmul.wait_iterate_all()
        gm(peaks).set_value(asc.get_block_idx() * 64, peak)

    run(device, kernel, a, c, peaks, tiling_of(16, 16, 16), kernel_type=None)
    np.testing.assert_array_equal(c, 2 * (slots + 3) * product(a, a))
    assert peaks[:, 0].tolist() == [slots, slots]


@pytest.mark.parametrize("waits", [True, False])
def test_the_result_of_an_asynchronous_matmul_must_be_waited_for(device, waits):
    def kernel(a, c, tiling):
        matmul = matmul_of(a, a, c, tiling)
        matmul.iterate_all(gm(c), sync=False)
        if waits:
            matmul.wait_iterate_all()
        asc.data_copy(ub(asc.float32), gm(c), 256)

    args = numbers(np.float16, 16, 16), np.zeros(256, np.float32), tiling_of(16, 16, 16)
    if waits:
        run(device, kernel, *args, kernel_type="MIX_AIC_1_1")
    else:
        assert "race" in finding(device, kernel, *args, kernel_type="MIX_AIC_1_1").kind


@on_either_core
def test_a_matmul_past_the_end_of_a_tensor_names_the_kernels_line(device, kernel_type):
    def kernel(a, c, tiling):
        matmul_of(a, a, c, tiling).iterate_all(gm(c))

    args = numbers(np.float16, 16, 16), np.zeros(240, np.float32), tiling_of(16, 16, 16)
    found = finding(device, kernel, *args, kernel_type=kernel_type)
    assert found.kind == "out-of-bounds"
    assert line_of(kernel, "iterate_all") in str(found)


@pytest.mark.parametrize(
    ("changes", "use", "words"),
    [
        ({"base_m": 512, "base_n": 512}, lambda matmul, c: None, "memory.l0c"),
        ({"step_n": 0}, lambda matmul, c: None, "step_n"),
        ({}, lambda matmul, c: matmul.set_bias(c), "is_bias"),
        ({}, lambda matmul, c: matmul.get_tensor_c(c), "iterate"),
        ({}, lambda matmul, c: matmul.set_tensor_a(c), "float32"),
        ({}, lambda matmul, c: matmul.iterate_all(ub(asc.float16)), "float16"),
        ({}, lambda matmul, c: asc.fixpipe(c, c, c, None), "cbuf_workspace"),
        ({}, lambda matmul, c: matmul.iterate(en_partial_sum=True), "en_partial_sum"),
        ({}, lambda matmul, c: matmul.iterate_batch(c), "Matmul.iterate_batch"),
    ],
)
def test_a_misused_matmul_says_what_is_wrong(device, changes, use, words):
    def kernel(a, c, tiling):
        use(matmul_of(a, a, c, tiling), gm(c))

    args = numbers(np.float16, 16, 16), np.zeros(256, np.float32), tiling_of(16, 16, 16, **changes)
    assert words in str(finding(device, kernel, *args, kernel_type="AIC_ONLY"))


def test_a_matmul_that_would_need_scaling_is_refused():
    kinds = [asc.adv.MatmulType(At.GM, asc.CubeFormat.ND, each) for each in (asc.int8, asc.int8, asc.float16)]
    with pytest.raises(NotImplementedError, match="from int8 to float16"):
        asc.adv.Matmul(*kinds)


@pytest.mark.parametrize("waits", [True, False])
def test_an_input_that_the_vector_core_writes_must_have_arrived(device, waits):
    def kernel(a, c, tiling):
        matmul = matmul_of(a, a, c, tiling)
        asc.duplicate(ub(asc.float16), 2, 256)
        barrier()
        asc.data_copy(gm(a), ub(asc.float16), 256)
        if waits:
            barrier()
        matmul.iterate_all(gm(c))

    args = np.zeros(256, np.float16), (c := np.zeros(256, np.float16)), tiling_of(16, 16, 16)
    if waits:
        run(device, kernel, *args, kernel_type="MIX_AIC_1_1")
        np.testing.assert_array_equal(c, 2 * 2 * 16)
    else:
        assert "race" in finding(device, kernel, *args, kernel_type="MIX_AIC_1_1").kind


def test_the_tiler_keeps_int8_fractals_whole_and_leaves_room_for_the_bias():
    tiler, found = tiler_of(16, 16, 48, 1), asc.adv.TCubeTiling()
    for set_type in (tiler.set_a_type, tiler.set_b_type):
        set_type(At.GM, host.CubeFormat.ND, host.DataType.DT_INT8)
    tiler.set_buffer_space(2 * 16 * 32)
    assert (tiler.get_tiling(found), found.base_k) == (0, 32)
    tiler.enable_bias(True)
    assert tiler.get_tiling(found) == -1


def tiler_of(m, n, k, cores):
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_dim(cores)
    tiler.set_org_shape(m, n, k)
    tiler.set_shape(m, n, k)
    return tiler


@pytest.mark.parametrize(
    ("m", "n", "k", "cores"), [(512, 1024, 512, 48), (128, 30720, 64, 24), (1, 1, 1, 48), (333, 77, 5000, 7)]
)
def test_the_tiler_covers_c_with_tiles_that_fit(m, n, k, cores):
    found = asc.adv.TCubeTiling()
    assert tiler_of(m, n, k, cores).get_tiling(found) == 0
    assert (found.m, found.n, found.k_a, found.k_b, found.single_core_k) == (m, n, k, k, k)
    assert len(range(0, m, found.single_core_m)) * len(range(0, n, found.single_core_n)) == found.used_core_num <= cores
    assert found.base_m % 16 == found.base_n % 16 == found.base_k % 16 == 0
    assert max(found.base_m, found.base_n) * found.base_k * 2 <= 64 << 10
    assert found.base_m * found.base_n * 4 <= 128 << 10


def test_the_tiler_keeps_fixed_tiles_whole_and_fails_on_those_that_cannot_fit():
    tiler, found = tiler_of(1024, 640, 256, 2), asc.adv.TCubeTiling()
    tiler.set_fix_split(256, 128, -1)
    assert tiler.get_tiling(found) == 0
    assert (found.used_core_num, found.single_core_m, found.single_core_n, found.step_n) == (2, 512, 640, 1)
    tiler.set_fix_split(512, 512, -1)
    assert tiler.get_tiling(found) == -1
