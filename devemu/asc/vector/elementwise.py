"""The element-by-element operations. Each has a count form, and a mask and repeat form."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.philox import fill_philox
from devemu.asc.dtypes import float16, float32, int32, uint32
from devemu.asc.operands import Operand
from devemu.asc.tensors import LocalTensor, in_ub
from devemu.asc.vector.lanes import (
    BinaryRepeatParams,
    Lanes,
    UnaryRepeatParams,
    bound,
    lanes_of,
    on_vector_pipe,
    rename,
    same_type,
    strides_of,
)

Formula = Callable[..., Any]
"""Takes the sources' values, and fills `out`, which holds dst's old ones."""

_COUNT, _MASKED = "count is_set_mask?", "mask repeat_times repeat_params is_set_mask?"
_ACCUMULATING = {"mul_add_dst", "fused_mul_add", "fused_mul_add_relu", "axpy"}


def apply(
    name: str, formula: Formula, tensors: tuple[LocalTensor, ...], args: tuple[Any, ...], keywords: Mapping[str, Any]
) -> None:
    """`tensors` has dst first. The arguments are those that say which elements."""
    if len(args) + len(keywords) == 1 and (args or "count" in keywords):
        how = {"count": args[0] if args else keywords["count"]}
    else:
        how = bound(name, args, keywords, _COUNT, _MASKED)
    if "count" not in how:
        strides = strides_of(name, how["repeat_params"], BinaryRepeatParams if len(tensors) == 3 else UnaryRepeatParams)
        lanes = lanes_of(how["mask"], how["repeat_times"], how.get("is_set_mask", True), *tensors)
        return apply_by_repeat(
            name, formula, lanes, [lanes.of(each, *stride) for each, stride in zip(tensors, strides, strict=True)]
        )
    operands = [Operand.first(tensor, how["count"]) for tensor in tensors]
    out, *values = (each.elements for each in operands)
    return on_vector_pipe(lambda: formula(*values, out=out), operands[name not in _ACCUMULATING :], operands[:1])


def apply_by_repeat(
    name: str, formula: Formula, lanes: Lanes, operands: list[Operand], effect: str = "compute"
) -> None:
    """In order, since a repeat may read what the one before has written."""
    dst, *sources = operands

    def work() -> None:
        for part in lanes.by_repeat():
            out = dst.get(part)
            formula(*(each.get(part) for each in sources), out=out)
            dst.put(out, part)

    reads = [each.without_results(dst, lanes.repeats) for each in operands[name not in _ACCUMULATING :]]
    on_vector_pipe(work, reads, [dst], effect)


class Unary(Protocol):
    def __call__(self, dst: LocalTensor, src: LocalTensor, *args: Any, **keywords: Any) -> None: ...


class Binary(Protocol):
    def __call__(self, dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, *args: Any, **keywords: Any) -> None: ...


class WithScalar(Protocol):
    def __call__(self, dst: LocalTensor, src: LocalTensor, scalar: float, *args: Any, **keywords: Any) -> None: ...


def _check_types(name: str, takes: str, *tensors: LocalTensor) -> None:
    if takes not in (dtype := same_type(name, *tensors)).name:
        raise TypeError(f"{name} needs a {takes} type, not {dtype}")


def _unary(name: str, formula: Formula, takes: str = "") -> Unary:
    def operation(dst: LocalTensor, src: LocalTensor, *args: Any, **keywords: Any) -> None:
        _check_types(name, takes, dst, src)
        apply(name, formula, (dst, src), args, keywords)

    rename(operation, name)
    return operation


def _binary(name: str, formula: Formula, takes: str = "") -> Binary:
    def operation(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, *args: Any, **keywords: Any) -> None:
        _check_types(name, takes, dst, src0, src1)
        apply(name, formula, (dst, src0, src1), args, keywords)

    rename(operation, name)
    return operation


def _with_scalar(name: str, formula: Formula, takes: str = "") -> WithScalar:
    def operation(dst: LocalTensor, src: LocalTensor, scalar: float, *args: Any, **keywords: Any) -> None:
        in_ub(dst, src)
        widens = name == "axpy" and (dst.dtype, src.dtype) == (float32, float16)
        _check_types(name, takes, dst, dst if widens else src)
        value = src.dtype._scalar(scalar).astype(dst.dtype._numpy)
        apply(name, lambda x, out: formula(x, value, out=out), (dst, src), args, keywords)

    rename(operation, name)
    return operation


def _narrowing(name: str, exact: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Binary:
    """Rounds to nearest, and saturates."""

    def formula(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        out[...] = convert(exact(a.astype(np.float64), b.astype(np.float64)), out.dtype, RoundMode.CAST_RINT, True)

    def operation(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, *args: Any, **keywords: Any) -> None:
        in_ub(dst)
        if dst.dtype.sizeof() >= same_type(name, src0, src1).sizeof():
            raise TypeError(f"{name} narrows: it cannot go from {src0.dtype} to {dst.dtype}")
        apply(name, formula, (dst, src0, src1), args, keywords)

    rename(operation, name)
    return operation


def _relu(x: np.ndarray, out: np.ndarray) -> None:
    np.maximum(x, np.zeros((), x.dtype), out=out)


abs = _unary("abs", np.abs)
exp = _unary("exp", np.exp, "float")
ln = _unary("ln", np.log, "float")
sqrt = _unary("sqrt", np.sqrt, "float")
rsqrt = _unary("rsqrt", lambda x, out: np.copyto(out, 1 / np.sqrt(x.astype(np.float64)), "unsafe"), "float")
reciprocal = _unary("reciprocal", np.reciprocal, "float")
relu = _unary("relu", _relu)
bitwise_not = _unary("bitwise_not", np.invert, "int")

add = _binary("add", np.add)
sub = _binary("sub", np.subtract)
mul = _binary("mul", np.multiply)
div = _binary("div", np.divide, "float")
max = _binary("max", np.maximum)
min = _binary("min", np.minimum)
bitwise_and = _binary("bitwise_and", np.bitwise_and, "int")
bitwise_or = _binary("bitwise_or", np.bitwise_or, "int")
add_relu = _binary("add_relu", lambda a, b, out: _relu(a + b, out))
sub_relu = _binary("sub_relu", lambda a, b, out: _relu(a - b, out))
mul_add_dst = _binary("mul_add_dst", lambda a, b, out: np.add(a * b, out, out=out))
fused_mul_add = _binary("fused_mul_add", lambda a, b, out: np.add(a * out, b, out=out))
fused_mul_add_relu = _binary("fused_mul_add_relu", lambda a, b, out: _relu(a * out + b, out))

adds = _with_scalar("adds", np.add)
muls = _with_scalar("muls", np.multiply)
divs = _with_scalar("divs", np.divide, "float")
maxs = _with_scalar("maxs", np.maximum)
mins = _with_scalar("mins", np.minimum)
shift_left = _with_scalar("shift_left", np.left_shift, "int")
shift_right = _with_scalar("shift_right", np.right_shift, "int")
leaky_relu = _with_scalar("leaky_relu", lambda x, s, out: np.copyto(out, np.where(x >= 0, x, x * s)), "float")
axpy = _with_scalar("axpy", lambda x, s, out: np.add(x * s, out, out=out), "float")

add_relu_cast = _narrowing("add_relu_cast", lambda a, b: np.maximum(a + b, 0))
sub_relu_cast = _narrowing("sub_relu_cast", lambda a, b: np.maximum(a - b, 0))
mul_cast = _narrowing("mul_cast", np.multiply)


def set_deq_scale(*args: Any, **keywords: Any) -> None:
    """(scale) or (scale, offset, sign_mode)."""
    how = bound("set_deq_scale", args, keywords, "scale", "scale offset sign_mode", "vdeq vdeq_info")
    if "vdeq" in how:
        raise NotImplementedError("devemu does not implement set_deq_scale(vdeq, vdeq_info)")
    this_block().dequantising = float(how["scale"]), int(how.get("offset", 0)), bool(how.get("sign_mode"))


def _dequantising(name: str) -> tuple[float, int, bool]:
    if (found := this_block().dequantising) is None:
        raise RuntimeError(f"{name} needs set_deq_scale first")
    return found


def add_deq_relu(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, *args: Any, **keywords: Any) -> None:
    if (same_type("add_deq_relu", dst), same_type("add_deq_relu", src0, src1)) != (float16, int32):
        raise TypeError("add_deq_relu goes from int32 to float16")
    scale = float(np.float16(_dequantising("add_deq_relu")[0]))
    _narrowing("add_deq_relu", lambda a, b: np.maximum((a + b) * scale, 0))(dst, src0, src1, *args, **keywords)


def duplicate(dst: LocalTensor, scalar: float, *args: Any, **keywords: Any) -> None:
    value = same_type("duplicate", dst)._scalar(scalar)
    how = bound(
        "duplicate", args, keywords, _COUNT, "mask repeat_times dst_block_stride dst_repeat_stride is_set_mask?"
    )
    if "count" in how:
        out = Operand.first(dst, how["count"])
    else:
        lanes = lanes_of(how["mask"], how["repeat_times"], how.get("is_set_mask", True), dst)
        out = lanes.of(dst, how["dst_block_stride"], how["dst_repeat_stride"])
    on_vector_pipe(lambda: out.put(value), [], [out])


def cast(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, *args: Any, **keywords: Any) -> None:
    """Saturates unless CTRL's cast bit is set."""
    in_ub(dst, src)
    mode, saturate = RoundMode(round_mode), this_block().saturates
    apply("cast", lambda x, out: np.copyto(out, convert(x, out.dtype, mode, saturate)), (dst, src), args, keywords)


def philox(dst: LocalTensor, key: int, position: int, stream: int, positions: int, streams: int) -> None:
    """Philox4x32-10 words as [position][word][stream]. A counter is a 64-bit position, then a 64-bit stream."""
    if same_type("philox", dst) != uint32:
        raise TypeError(f"philox makes uint32, not {dst.dtype}")
    key, position, stream, positions, streams = map(int, (key, position, stream, positions, streams))
    out = Operand.first(dst, positions * 4 * streams)
    on_vector_pipe(lambda: fill_philox(out.elements.reshape(positions, 4, streams), key, position, stream), [], [out])
