"""Every vector call has a row in the table, every row has a sample call here, and each sample is held to its row."""

import dataclasses
import gc
import inspect
import weakref
from functools import partial, reduce
from typing import NamedTuple

import pytest
from kernel_support import ub
from vector_support import verdicts

import devemu
from devemu import asc
from devemu.aicore.block import Block, this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.table import SECTIONS, TABLE

ROWS = {row.opcode: row for title in ("Element by element", "Reducing and rearranging") for row in SECTIONS[title]}


class At(NamedTuple):
    """A tensor in UB. Without a type of its own, it has that of the sample's data."""

    dtype: str | None = None


class Sample(NamedTuple):
    call: object
    dtype: str
    arguments: dict


def sample(call, dtype, tensors, **arguments):
    return Sample(call, dtype, dict.fromkeys(tensors.split(), At()) | arguments)


def element_by_element(row):
    (name,), (target, *source) = row.calls, row.rules[3510].types[0]
    if name == "cast":
        return sample(asc.cast, "float16", "src", dst=At("float32"), round_mode=asc.RoundMode.CAST_NONE, count=8)
    if name == "duplicate":
        return sample(asc.duplicate, target, "dst", scalar=1, count=8)
    operands = inspect.getfullargspec(inspect.unwrap(getattr(asc, name))).args[1:]
    given = {each: 1 if each == "scalar" else At() for each in operands}
    return sample(getattr(asc, name), (source or [target])[0], "", dst=At(target if source else None), **given, count=8)


def merge(dst, lists):
    both = asc.MrgSortSrcList(dst.dtype, lists, lists[64])
    return partial(asc.mrg_sort, dst, both, asc.MrgSort4Info([2, 2], valid_bit=3))


def to_5hd(dst, src):
    sides = ([each[row * 32 // each.dtype.sizeof()] for row in range(16)] for each in (dst, src))
    return partial(asc.trans_data_to_5hd, *sides, asc.TransDataTo5HDParams())


def to_5hd_by_address(src):
    for row in range(16):
        src.set_value(row, ub(asc.half, 20480 + 32 * row).get_phy_addr())
    asc.pipe_barrier(PipeID.PIPE_ALL)
    return partial(asc.trans_data_to_5hd, src, src, asc.TransDataTo5HDParams())


def reshaped(kind, channels, side):
    return {"shared_tmp_buffer": At("uint8"), "params": asc.TransposeParamsExt(1, channels, side, side, kind)}


STRIDES = {"mask": 32, "dst_rep_stride": 1, "src_blk_stride": 1, "src_rep_stride": 8}
BITS, OFFSETS, LT = At("uint8"), At("uint32"), {"cmp_mode": asc.CMPMODE.LT}
SELECT = sample(asc.select, "float32", "dst src0 src1", sel_mask=BITS, sel_mode=2, count=64)
STEPS = {"mask": 32, "h_repeat": 1, "repeat_mode": False, "dst_blk_stride": 1, "v_r_offset": 128, "v_repeat": 1}
SAMPLES = {row.opcode: element_by_element(row) for row in SECTIONS["Element by element"]}
for how, opcode in {"sum": "add", "max": "max", "min": "min"}.items():
    SAMPLES |= {
        f"vc{opcode}": sample(getattr(asc, f"whole_reduce_{how}"), "float32", "dst src", repeat_time=1, **STRIDES),
        f"vcg{opcode}": sample(getattr(asc, f"block_reduce_{how}"), "float32", "dst src", repeat=1, **STRIDES),
        f"reduce_{how}": sample(getattr(asc, f"reduce_{how}"), "float32", "dst src shared_tmp_buffer", count=512),
    }
SAMPLES |= {
    "vcpadd": sample(asc.pair_reduce_sum, "float32", "dst src", repeat_time=1, **STRIDES),
    "vcmpv": sample(asc.compare, "float32", "src0 src1", dst=BITS, **LT, count=64),
    "vcmpvs": sample(asc.compare_scalar, "float32", "src0", dst=BITS, src1_scalar=0, **LT, count=64),
    "vcmp": sample(asc.compare, "float32", "src0 src1", **LT, mask=32, repeat_params=asc.BinaryRepeatParams()),
    "set_cmpmask": sample(asc.set_cmp_mask, "uint8", "src"),
    "get_cmpmask": sample(asc.get_cmp_mask, "uint8", "dst"),
    "vsel": SELECT,
    "vgather": sample(asc.gather, "float32", "dst src", src_offset=OFFSETS, src_base=0, count=8),
    "vscatter": sample(asc.scatter, "float32", "dst src", dst_offset=OFFSETS, dst_base=0, count=1),
    "vgatherb": sample(
        asc.gatherb, "uint32", "dst src0", offset=OFFSETS, repeat_times=1, repeat_params=asc.GatherRepeatParams()
    ),
    "vbrcb": sample(asc.brcb, "float32", "dst src0", repeat_times=1, repeat_params=asc.BrcbRepeatParams()),
    "vreducev2": sample(
        asc.gather_mask,
        "float32",
        "dst src0",
        src1_pattern=OFFSETS,
        reduce_mode=False,
        mask=0,
        params=asc.GatherMaskParams(),
    ),
    "bilinear_interpolation": sample(
        asc.bilinear_interpolation, "float16", "dst src0 src1", src0_offset=OFFSETS, shared_tmp_buffer=BITS, **STEPS
    ),
    "vbitsort": sample(asc.sort32, "float32", "dst src0", src1=OFFSETS, repeat_time=1),
    "vmrgsort4": sample(merge, "float32", "dst lists"),
    "vcopy": sample(
        asc.copy, "float32", "dst src", mask=8, repeat_time=1, repeat_params=asc.CopyRepeatParams(1, 1, 8, 8)
    ),
    "vtranspose": sample(asc.transpose, "float16", "dst src"),
    "transpose_b16": sample(asc.transpose, "uint16", "dst src", **reshaped(10, 0, 16)),
    "transpose_channels": sample(asc.transpose, "float32", "dst src", **reshaped(11, 2, 4)),
    "scatter_vnchwconv": sample(to_5hd, "float16", "dst src"),
    "vld_va_reg": sample(to_5hd_by_address, "uint64", "src"),
    "library_ub": SELECT,
}
STEPS_OF_OTHERS = {"vld_va_reg", "library_ub"}


def prepared(opcode, dtype=None, shifted=None):
    """Bind a sample's arguments. Its data can get another type, and one operand can start an element late."""
    call, own_dtype, arguments = SAMPLES[opcode]
    asc.set_deq_scale(*((1, 0, True) if call is asc.cast_deq else (1,)))
    tensors = {
        name: ub(getattr(asc, value.dtype or dtype or own_dtype), place << 12)[int(name == shifted)]
        for place, (name, value) in enumerate(arguments.items())
        if isinstance(value, At)
    }
    if call in (merge, to_5hd, to_5hd_by_address):  # these build arguments of their own, and bind them
        return call(**tensors)
    return partial(call, **arguments | tensors)


@pytest.fixture(scope="module", params=["dav2201", "dav3510"])
def lenient(request):
    with devemu.Device(request.param, engine="sim", check="warn") as device:
        yield device


def test_every_vector_call_has_a_row_and_every_row_a_sample():
    functions = {name: each for name, each in vars(asc).items() if callable(each) and not isinstance(each, type)}
    served = {name for name, each in functions.items() if each.__module__.startswith("devemu.asc.vector")}
    listed = {name for row in TABLE.values() for name in row.calls}
    assert len(served) > 70
    assert not served - listed
    assert all(callable(reduce(getattr, name.split("."), asc)) for name in listed)
    assert set(SAMPLES) == set(ROWS)


class Listener:
    def __init__(self):
        self.opcodes = set()

    def before(self, instruction):
        pass

    def after(self, instruction):
        self.opcodes.add(instruction.opcode)

    def repeater(self, instruction, work):
        return lambda: (work(), self.after(instruction))

    def flag_observer(self, instruction):
        return None

    def finish(self):
        pass


def issued_by(opcode):
    outer, listener = this_block(), Listener()
    core = dataclasses.replace(outer.core, new_observer=lambda _: listener)
    with Block(core, outer.compilation, type(outer.front_end)()):
        asc.duplicate(ub(asc.int32), 0, 1 << 13)
        listener.opcodes.clear()
        prepared(opcode)()
    return listener.opcodes


def test_every_instruction_that_a_call_issues_has_a_row(lenient):
    @asc.jit
    def kernel(opcodes: asc.ConstExpr):
        for opcode in opcodes:
            issued = issued_by(opcode)
            assert opcode in issued, (opcode, issued)
            assert issued <= set(TABLE), (opcode, issued)

    result = lenient.launch(kernel, tuple(opcode for opcode, row in ROWS.items() if lenient.profile.arch in row.rules))
    assert (result.ok, list(result.findings)) == (True, [])


def reporter_after_a_loop_of(opcode):
    """Each part of a block that a call could hold leads to that."""
    outer = this_block()
    with Block(outer.core, outer.compilation, type(outer.front_end)()) as block:
        asc.duplicate(ub(asc.int32), 0, 1 << 13)
        for _ in range(4):
            prepared(opcode)()
    return weakref.ref(block.reporter)


def test_the_calls_that_are_kept_hold_on_to_no_block(lenient):
    """Their work would otherwise act on a block that has ended."""

    @asc.jit
    def kernel(opcodes: asc.ConstExpr):
        left = {opcode: reporter_after_a_loop_of(opcode) for opcode in opcodes}
        gc.collect()
        held = [opcode for opcode, reporter in left.items() if reporter()]
        assert not held, held

    assert lenient.launch(kernel, tuple(opcode for opcode, row in ROWS.items() if lenient.profile.arch in row.rules)).ok


def test_each_sample_is_held_to_its_rows_chips_types_and_alignments(lenient):
    arch, cases = lenient.profile.arch, {}
    for opcode in sorted(ROWS.keys() - STEPS_OF_OTHERS):
        rules = ROWS[opcode].rules.get(arch)
        cases[opcode, None, None] = set() if rules else {"unsupported"}
        if not rules:
            continue
        if rules.types and not any("float64" in each for each in rules.types):
            cases[opcode, "float64", None] = {"unsupported"}
        tensors = [name for name, value in SAMPLES[opcode].arguments.items() if isinstance(value, At)]
        for name in tensors if "every operand" in rules.alignment else rules.alignment:
            assert name in tensors
            cases[opcode, None, name] = {"misaligned"}
    found = dict(zip(cases, verdicts(lenient, [partial(prepared, *each) for each in cases]), strict=True))
    assert {case: kinds for case, kinds in found.items() if kinds != cases[case]} == {}
