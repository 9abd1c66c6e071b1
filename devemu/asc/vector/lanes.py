"""Which elements a vector call covers: its count form, or its mask and repeat form."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.flags import PipeID
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK
from devemu.asc.dtypes import DataType
from devemu.asc.enums import MaskMode
from devemu.asc.operands import Operand, issue
from devemu.asc.tensors import LocalTensor, in_ub

BLOCKS_PER_REPEAT = 8
MOST_REPEATS = 255
Mask = int | Iterable[int]


@dataclass
class UnaryRepeatParams:
    """Strides count 32-byte blocks, from start to start."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8

    def _strides(self) -> list[tuple[int, int]]:
        return [(self.dst_blk_stride, self.dst_rep_stride), (self.src_blk_stride, self.src_rep_stride)]


@dataclass
class BinaryRepeatParams:
    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8

    def _strides(self) -> list[tuple[int, int]]:
        values = list(vars(self).values())
        return list(zip(values[:3], values[3:], strict=True))


def set_mask_count() -> None:
    """From here on a mask is a total number of elements, and the number of repeats is ignored."""
    this_block().counts_mask = True


def set_mask_norm() -> None:
    this_block().counts_mask = False


def set_vector_mask(*args: Any, **keywords: Any) -> None:
    """A length, or the high and the low word. Calls with is_set_mask=False use it."""
    how = bound("set_vector_mask", args, keywords, "length dtype mode", "mask_high mask_low dtype mode")
    if "length" in how:
        this_block().vector_mask = how["length"]
    else:
        low, high = how["mask_low"], how["mask_high"]
        this_block().vector_mask = low if how["mode"] == MaskMode.COUNTER else (low, high)


def reset_mask() -> None:
    this_block().vector_mask = None


class Lanes(NamedTuple):
    """Each active lane of each repeat, in order."""

    repeats: np.ndarray
    lanes: np.ndarray
    per_repeat: int

    @property
    def places(self) -> np.ndarray:
        """Of each, counted through all the repeats."""
        return np.asarray(self.repeats * self.per_repeat + self.lanes)

    def of(self, tensor: LocalTensor, block_stride: int = 1, repeat_stride: int = 8, alignment: int = BLOCK) -> Operand:
        per_block = BLOCK // tensor.dtype.sizeof()
        block_stride, repeat_stride = (within("a stride", each, 0, 65535) for each in (block_stride, repeat_stride))
        blocks = self.repeats * repeat_stride + self.lanes // per_block * block_stride
        return Operand.scattered(tensor, blocks * per_block + self.lanes % per_block, alignment)

    def by_repeat(self) -> list[slice]:
        starts = np.flatnonzero(np.diff(self.repeats, prepend=-1)).tolist()
        return list(map(slice, starts, [*starts[1:], None]))


def lanes_of(mask: Mask | None, repeat_times: int, is_set_mask: bool, *tensors: LocalTensor) -> Lanes:
    """The widest of the tensors' types says how many lanes a repeat has."""
    in_ub(*tensors)
    block = this_block()
    width = BLOCKS_PER_REPEAT * BLOCK // max(tensor.dtype.sizeof() for tensor in tensors)
    mask = mask if is_set_mask else block.vector_mask
    if block.counts_mask and mask is not None:
        total = within("the mask's count", next(iter(mask)) if isinstance(mask, Iterable) else mask, 0, 1 << 22)
        return Lanes(*np.divmod(np.arange(total), width), width)
    active = np.arange(width) if mask is None else _active_lanes(mask, width)
    repeats = within("the number of repeats", repeat_times, 0, MOST_REPEATS)
    return Lanes(np.arange(repeats).repeat(len(active)), np.tile(active, repeats), width)


def _active_lanes(mask: Any, width: int) -> np.ndarray:
    if isinstance(mask, Iterable):
        bits = sum(operator.index(word) % (1 << 64) << 64 * at for at, word in enumerate(mask))
    else:
        bits = (1 << within("the mask", mask, 0, 1 << 16)) - 1
    if not 0 < bits < 1 << width:
        enabled = f"lane {bits.bit_length() - 1}" if bits else "no lane"
        this_block().checker.complain(
            "limit-exceeded", f"the mask enables {enabled}; this type has lanes 0..{width - 1}"
        )
    return np.flatnonzero(
        np.unpackbits(np.frombuffer((bits % (1 << width)).to_bytes(width // 8, "little"), np.uint8), bitorder="little")
    )


def bound(name: str, args: tuple[Any, ...], keywords: Mapping[str, Any], *forms: str) -> dict[str, Any]:
    """The arguments by name, under the first form that fits. A form lists names, and those with ? are optional."""
    for form in forms:
        names = [each.rstrip("?") for each in form.split()]
        given = dict(zip(names, args, strict=False))
        required = sum(not each.endswith("?") for each in form.split())
        if len(args) <= len(names) and all(key in names and key not in given for key in keywords):
            given |= keywords
            if all(each in given for each in names[:required]):
                return given
    spelt = " or ".join(f"({', '.join(form.replace('?', '').split())})" for form in forms)
    raise TypeError(f"{name} goes on with {spelt}")


def strides_of(name: str, params: object, kind: type[UnaryRepeatParams | BinaryRepeatParams]) -> list[tuple[int, int]]:
    if not isinstance(params, kind):
        raise TypeError(f"{name} needs {kind.__name__}, not {params!r}")
    return params._strides()


def same_type(name: str, *tensors: LocalTensor) -> DataType:
    in_ub(*tensors)
    dtype = tensors[0].dtype
    for tensor in tensors:
        if tensor.dtype is not dtype and tensor.dtype != dtype:
            raise TypeError(f"{name} needs one type throughout, not {', '.join(str(each.dtype) for each in tensors)}")
    return dtype


def rename(operation: Any, name: str) -> None:
    operation.__name__ = operation.__qualname__ = name


on_vector_pipe = partial(issue, PipeID.PIPE_V)
