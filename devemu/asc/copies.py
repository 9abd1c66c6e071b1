"""Moving data: AscendC's copies, and the two raw intrinsics beneath them."""

import operator
from dataclasses import dataclass

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, Space, TypedPointer
from devemu.aicore.block import this_block
from devemu.aicore.isa import copies, special
from devemu.aicore.registers import AtomicMode
from devemu.aicore.rules import within
from devemu.asc.cube import Nd2NzParams, copy_nd_to_nz
from devemu.asc.dtypes import DataType, converted
from devemu.asc.tensors import BaseTensor, GlobalAddress, pointer_of, typed
from devemu.frames import quote_lines, users_site

_COPIES = {
    (Space.GM, Space.UB): copies.copy_gm_to_ubuf,
    (Space.GM, Space.L1): copies.copy_gm_to_cbuf,
    (Space.UB, Space.GM): copies.copy_ubuf_to_gm,
    (Space.L1, Space.GM): copies.copy_cbuf_to_gm,
    (Space.UB, Space.UB): copies.copy_ubuf_to_ubuf,
    (Space.L1, Space.BT): copies.copy_cbuf_to_bt,
}


@dataclass
class DataCopyParams:
    """Strides are the gaps between runs. For data_copy, all but the count are in data blocks."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@dataclass
class DataCopyExtParams(DataCopyParams):
    """These are for data_copy_pad. The length and the gap in GM are in bytes, the gap in UB in data blocks."""

    rsv: int = 0


@dataclass
class DataCopyPadParams:
    """The pads count elements."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


class DataCopyPadExtParams(DataCopyPadParams):
    def __init__(
        self,
        dtype: DataType,
        is_pad: bool = False,
        left_padding: int = 0,
        right_padding: int = 0,
        padding_value: float = 0,
    ) -> None:
        super().__init__(is_pad, left_padding, right_padding, padding_value)
        self.dtype = dtype


def _element_size(dst: object, src: object) -> int:
    if not isinstance(dst, BaseTensor) or not isinstance(src, BaseTensor):
        raise TypeError("a copy goes between tensors; put a GlobalAddress in a GlobalTensor with set_global_buffer")
    if dst.dtype != src.dtype:
        raise TypeError(f"a copy does not convert: it cannot go from {src.dtype} to {dst.dtype}")
    return dst.dtype.sizeof()


def data_copy(
    dst: BaseTensor,
    src: BaseTensor,
    count: int | DataCopyParams | Nd2NzParams | None = None,
    *others: object,
    repeat_params: DataCopyParams | None = None,
    intri_params: DataCopyParams | Nd2NzParams | None = None,
    **unknown: object,
) -> None:
    """A count of elements is rounded down to whole data blocks."""
    element, how = _element_size(dst, src), repeat_params or intri_params or count
    if others or unknown:
        raise NotImplementedError("devemu does not implement data_copy with slices or enhanced parameters")
    if isinstance(how, Nd2NzParams):
        return copy_nd_to_nz(dst, src, how)
    if how is None or isinstance(how, DataCopyExtParams):
        raise TypeError("data_copy needs a count or DataCopyParams; DataCopyExtParams are for data_copy_pad")
    if not isinstance(how, DataCopyParams):
        length, tail = divmod(operator.index(how) * element, DATA_BLOCK)
        if tail and length >= 0:
            _warn_of_tail(length * DATA_BLOCK, tail)
        how = DataCopyParams(1, length)
    source, target = pointer_of(src).space, pointer_of(dst).space
    if (copy := _COPIES.get((source, target))) is None:
        raise TypeError(f"a core cannot copy from {source.name} to {target.name} with this call")
    return copy(this_block(), typed(dst), typed(src), 0, how.block_count, how.block_len, how.src_stride, how.dst_stride)


def _warn_of_tail(copied: int, tail: int) -> None:
    headline = f"data_copy moves {copied} of {copied + tail} bytes: it rounds down to whole {DATA_BLOCK}-byte blocks"
    fix = "use data_copy_pad, which is exact to the byte"
    this_block().reporter.warn("lost-tail", f"{headline}\n{quote_lines(users_site())}\nFix: {fix}.")


def data_copy_pad(
    dst: BaseTensor, src: BaseTensor, data_copy_params: DataCopyParams, pad_params: DataCopyPadParams | None = None
) -> None:
    """Copy exactly, to the byte in GM."""
    element, how, pad = _element_size(dst, src), data_copy_params, pad_params or DataCopyPadParams()
    spaces = pointer_of(src).space, pointer_of(dst).space
    if pad_params and pointer_of(dst).space is not Space.UB:
        raise TypeError("only a copy into UB is padded")
    if pad.is_pad and element == 8:
        within("the padding value of an 8-byte type", int(pad.padding_value != 0), 0, 0)
    block, d, a, gaps = this_block(), typed(dst), typed(src), (how.src_stride, how.dst_stride)
    if spaces == (Space.GM, Space.UB):
        bits = int.from_bytes(converted(pad.padding_value, dst.dtype).tobytes(), "little") if pad.is_pad else None
        special.set_mov_pad_val(block, bits)
        pads = operator.index(pad.left_padding), operator.index(pad.right_padding)
        copies.copy_gm_to_ubuf_align(block, d, a, 0, how.block_count, how.block_len, *pads, *gaps)
    elif spaces == (Space.UB, Space.GM):
        copies.copy_ubuf_to_gm_align(block, d, a, 0, how.block_count, how.block_len, *gaps)
    else:
        raise TypeError("a padded copy goes between GM and UB")


def set_atomic_add(dtype: DataType | None = None) -> None:
    """From here on, what goes out to GM is added to what is there, in the type of the copy."""
    special.set_atomic(this_block(), AtomicMode.ADD)


def set_atomic_max(dtype: DataType | None = None) -> None:
    special.set_atomic(this_block(), AtomicMode.MAX)


def set_atomic_min(dtype: DataType | None = None) -> None:
    special.set_atomic(this_block(), AtomicMode.MIN)


def set_atomic_none() -> None:
    special.set_atomic(this_block(), None)


Operand = BaseTensor | GlobalAddress


def _raw_pointers(dst: Operand, src: Operand, source: Space, target: Space) -> tuple[TypedPointer, TypedPointer]:
    """A raw copy moves bytes. Only an atomic one has a type, which is the target's."""
    if (pointer_of(src).space, pointer_of(dst).space) != (source, target):
        raise TypeError(f"this intrinsic copies from {source.name} to {target.name}")
    d = typed(dst) if this_block().registers.atomic_mode else typed(dst).cast(np.uint8)
    return d, TypedPointer(pointer_of(src), d.dtype)


def copy_gm_to_ubuf(
    dst: Operand, src: Operand, sid: int, n_burst: int, len_burst: int, src_gap: int, dst_gap: int
) -> None:
    """Lengths and gaps are in data blocks. `sid` is a hint that does not touch the data."""
    d, a = _raw_pointers(dst, src, Space.GM, Space.UB)
    copies.copy_gm_to_ubuf(this_block(), d, a, sid, n_burst, len_burst, src_gap, dst_gap)


def copy_ubuf_to_gm(
    dst: Operand, src: Operand, sid: int, n_burst: int, len_burst: int, src_gap: int, dst_gap: int
) -> None:
    d, a = _raw_pointers(dst, src, Space.UB, Space.GM)
    copies.copy_ubuf_to_gm(this_block(), d, a, sid, n_burst, len_burst, src_gap, dst_gap)
