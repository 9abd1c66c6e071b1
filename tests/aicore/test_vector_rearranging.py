"""Transposes, gathers and sorts, by position and by keyword."""

import itertools

import numpy as np
import pytest
from kernel_support import finding, on_vector_unit, ub
from test_vector_forms import active, check, masks, numbers, place

from devemu import asc

pytestmark = pytest.mark.arithmetic


def test_transposing_one_matrix(device):
    x = np.arange(256, dtype=np.float16)
    expected = [16 * (at % 16) + at // 16 for at in range(256)]
    check(device, asc.transpose, expected, dst=np.zeros_like(x), src=x)
    scratch = np.zeros(32, np.uint8)
    check(device, asc.transpose, expected, dst=x, src=x, shared_tmp_buffer=scratch, params=asc.TransposeParamsExt())
    assert on_vector_unit(device, lambda x: asc.transpose(x, x), x).tolist() == expected


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int32])
def test_moving_the_channels(device, dtype):
    nchw = numbers(dtype, 0, -99, 99, 2 * 3 * 4 * 8)
    order = itertools.product(range(2), range(4), range(8), range(3))
    nhwc = np.array([nchw[((n * 3 + c) * 4 + h) * 8 + w] for n, h, w, c in order])
    for name, src, expected in (("NCHW2NHWC", nchw, nhwc), ("NHWC2NCHW", nhwc, nchw)):
        params = asc.TransposeParamsExt(2, 3, 4, 8, asc.TransposeType[f"TRANSPOSE_{name}"])
        given = {"dst": np.zeros_like(src), "src": src, "shared_tmp_buffer": np.zeros(32, np.uint8)}
        check(device, asc.transpose, expected, **given, params=params)


def views(tensor, starts, scratch):
    return [tensor[start] for start in starts]


def addresses(tensor, starts, scratch):
    return [tensor[start].get_phy_addr() for start in starts]


def address_tensor(tensor, starts, scratch):
    table = ub(asc.uint64, scratch)
    for at, start in enumerate(starts):
        table.set_value(at, tensor.get_phy_addr(start))
    return table


@pytest.mark.parametrize("form", [views, addresses, address_tensor])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_trans_data_to_5hd(device, form, dtype):
    per_block = 32 // np.dtype(dtype).itemsize
    src, old = numbers(dtype, 0, -99, 99, (80, per_block)), np.full((80, per_block), 100, dtype)
    for repeats, dst_high, src_high, by_keyword in ((3, False, True, False), (1, True, False, True)):
        params, expected = asc.TransDataTo5HDParams(dst_high, src_high, repeats, 16, 1), old.copy()
        for r, i, j in itertools.product([1] if repeats == 1 else range(repeats), range(16), range(16)):
            if per_block == 8 and i < 8:
                expected[16 * r + 2 * i + j // 8, j % 8] = src[4 * j + r, i]
            elif per_block > 8:
                half = per_block - 16
                expected[16 * r + i, j + half * dst_high] = src[4 * j + r, i + half * src_high]

        def operation(dst, src, params=params, by_keyword=by_keyword):
            targets = form(dst, [per_block * at for at in range(16)], 1 << 16)
            sources = form(src, [4 * per_block * at for at in range(16)], 1 << 17)
            if not by_keyword:
                asc.trans_data_to_5hd(targets, sources, params)
            elif form is address_tensor:
                asc.trans_data_to_5hd(dst=targets, src=sources, params=params)
            else:
                asc.trans_data_to_5hd(dst_list=targets, src_list=sources, params=params)

        assert on_vector_unit(device, operation, old, src).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_gather_and_scatter(device, dtype):
    src, dst, size = np.arange(512).astype(dtype), np.full(512, -1, dtype), np.dtype(dtype).itemsize
    order = np.random.default_rng(0).permutation(256)
    offsets = (order * size).astype(np.uint32)
    forms = [({"count": 41}, {at: at for at in range(41)})]
    for mask in masks(dtype):
        places = {r * 256 // size + j: place(dst, r, j, 1, 9) for r in range(2) for j in active(mask)}
        forms.append(({"mask": mask, "repeat_times": 2}, places))
    for form, places in forms:
        gathered, scattered = dst.copy(), dst.copy()
        for at, plain in places.items():
            gathered[plain], scattered[order[at] + 3] = src[order[at] + 3], src[plain]
        given, more = {"dst": dst, "src": src}, {"dst_rep_stride": 9} if "mask" in form else {}
        check(device, asc.gather, gathered, **given, src_offset=offsets, src_base=3 * size, **form, **more)
        more = {"src_rep_stride": 9} if "mask" in form else {}
        check(device, asc.scatter, scattered, **given, dst_offset=offsets, dst_base=3 * size, **form, **more)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_gathering_and_filling_blocks(device, dtype):
    per_block = 32 // np.dtype(dtype).itemsize
    src, dst = np.arange(20 * per_block, dtype=dtype).reshape(20, -1), np.full((40, per_block), 999, dtype)
    blocks, gathered, filled = numbers(np.uint32, 0, 0, 20, 16), dst.copy(), dst.copy()
    for r, b in itertools.product(range(2), range(8)):
        gathered[17 * r + 2 * b], filled[17 * r + 2 * b] = src[blocks[8 * r + b]], 8 * r + b
    given = {"dst": dst, "src0": src}
    params = asc.GatherRepeatParams(dst_blk_stride=2, dst_rep_stride=17)
    check(device, asc.gatherb, gathered, **given, offset=32 * blocks, repeat_times=2, repeat_params=params)
    check(device, asc.brcb, filled, **given, repeat_times=2, repeat_params=asc.BrcbRepeatParams(2, 17))


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_gather_mask(device, dtype):
    src, bits, word = np.arange(512, dtype=dtype), numbers(dtype, 0, 0, 1 << 16, 64), 8 * np.dtype(dtype).itemsize
    nibbles = {1: "1010", 2: "0101", 3: "1000", 4: "0100", 5: "0010", 6: "0001", 7: "1111"}
    cases = [(number, lambda r, j, text=text: text[j % 4] == "1") for number, text in nibbles.items()]
    cases.append((bits, lambda r, j: bits[r * 256 // word + j // word] >> j % word & 1))

    def gather_mask(*args, **keywords):
        count = asc.gather_mask(*args, **keywords)
        assert count == asc.get_gather_mask_remain_count()
        (keywords.get("dst") or args[0]).set_value(299, count)

    for (pattern, keeps), (reduce_mode, mask) in itertools.product(cases, ((False, 0), (True, 70))):
        kept = [place(src, r, j, 2, 9) for r in range(2) for j in range(mask or 2048 // word) if keeps(r, j)]
        expected = [*kept, *[0] * (299 - len(kept)), len(kept)]
        given = {"dst": np.zeros(300, dtype), "src0": src, "src1_pattern": pattern, "reduce_mode": reduce_mode}
        check(device, gather_mask, expected, **given, mask=mask, params=asc.GatherMaskParams(2, 2, 9, 1))


@pytest.mark.parametrize(("repeat_mode", "mask"), [(False, 128), (True, 37), (True, [0xF0F0_0000_0001, 1 << 63])])
def test_bilinear_interpolation(device, repeat_mode, mask):
    src, weights = np.random.default_rng(0).uniform(-9, 9, (2, 512)).astype(np.float16)
    blocks, expected = numbers(np.uint32, 1, 0, 32, 48), np.zeros(512, np.float16)
    for v, h, j in itertools.product(range(2), range(3), active(mask)):
        step = 3 * v + h
        block = 8 * step + j // 16
        product = src[16 * blocks[block] + j % 16] * weights[block if repeat_mode else step]
        expected[256 * v + place(expected, 0, j, 2, 0)] += product
    given = {"dst": np.zeros_like(expected), "src0": src, "src0_offset": 32 * blocks, "src1": weights, "mask": mask}
    given |= {"h_repeat": 3, "repeat_mode": repeat_mode, "dst_blk_stride": 2, "v_r_offset": 256, "v_repeat": 2}
    check(device, asc.bilinear_interpolation, expected, **given, shared_tmp_buffer=np.zeros(32, np.uint8))


def records(pairs, dtype):
    layout = np.dtype({"names": ["score", "index"], "formats": [dtype, np.uint32], "offsets": [0, 4]})
    table = np.zeros(len(pairs), layout)
    table["score"], table["index"] = zip(*pairs, strict=True)
    return table.view(dtype)


def descending(pairs):
    return sorted(pairs, key=lambda pair: -pair[0])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_sort32(device, dtype):
    scores, indices = numbers(dtype, 0, size=64), np.arange(70000, 70064, dtype=np.uint32)
    pairs = list(zip(scores.tolist(), indices.tolist(), strict=True))
    expected = records(descending(pairs[:32]) + descending(pairs[32:]), dtype)
    check(device, asc.sort32, expected, dst=np.zeros_like(expected), src0=scores, src1=indices, repeat_time=2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("lengths", "repeats"), [([5, 9], 1), ([4, 1, 7], 1), ([8, 8, 8, 8], 2)])
def test_mrg_sort(device, dtype, lengths, repeats):
    total, starts = sum(lengths), list(itertools.accumulate([0, *lengths * repeats]))
    pairs = [(score, at) for at, score in enumerate(numbers(dtype, 0, size=total * repeats).tolist())]
    pairs = [pair for start, stop in itertools.pairwise(starts) for pair in descending(pairs[start:stop])]
    merged = [pair for r in range(repeats) for pair in descending(pairs[r * total : (r + 1) * total])]
    info = asc.MrgSort4Info([*lengths, 0, 0][:4], False, 2 ** len(lengths) - 1, repeats)

    def merge(dst, src, by_keyword):
        lists = asc.MrgSortSrcList(src.dtype, *(src[at * 8 // src.dtype.sizeof()] for at in starts[: len(lengths)]))
        return asc.mrg_sort(dst=dst, sort_list=lists, params=info) if by_keyword else asc.mrg_sort(dst, lists, info)

    src = records(pairs, dtype)
    for by_keyword in (False, True):
        check(device, merge, records(merged, dtype), dst=np.zeros_like(src), src=src, by_keyword=by_keyword)


def gather_at(offset):
    offsets = ub(asc.uint32, 1024)
    asc.duplicate(offsets, offset, 8)
    asc.gather(ub(), asc.LocalTensor(asc.int32, addr=2048, tile_size=8), offsets, 0, 8)


def merge(*args, **keywords):
    scores = ub(asc.float32)
    asc.mrg_sort(scores, asc.MrgSortSrcList(asc.float32, scores, scores), *args, **keywords)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: asc.transpose(ub(), ub()), "16-bit"),
        (
            lambda: asc.transpose(
                ub(), ub(), ub(asc.uint8), asc.TransposeParamsExt(1, 2, 4, 4, asc.TransposeType.TRANSPOSE_NCHW2NHWC)
            ),
            "in place",
        ),
        (lambda: asc.trans_data_to_5hd([ub()] * 15, [ub()] * 16, asc.TransDataTo5HDParams()), "16 tensors"),
        (lambda: gather_at(2), "multiple of 4"),
        (lambda: gather_at(32), "which has 32"),
        (lambda: asc.gather_mask(ub(), ub(asc.int16), 1, True, 8, asc.GatherMaskParams()), "one type"),
        (lambda: merge(asc.MrgSort4Info([1, 1, 1, 1])), "4 lists"),
        (lambda: merge([1, 1, 0, 0], [0] * 4, 3, 1), "mrg_sort only"),
        (lambda: merge(element_count_list=[1, 1, 0, 0], sorted_num=[], valid_bit=3, repeat_time=1), "mrg_sort only"),
    ],
)
def test_mistakes_are_named(device, mistake, words):
    def kernel():
        mistake()

    assert words in finding(device, kernel).message
