"""Moving data: AscendC's copies, and the two raw intrinsics beneath them."""

import operator
from dataclasses import dataclass

import numpy as np

from devemu.aicore.block import this_block
from devemu.aicore.copies import Padding, copy_blocks, copy_padded
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Space
from devemu.asc.cube import Nd2NzParams, copy_nd_to_nz
from devemu.asc.dtypes import DataType
from devemu.asc.tensors import BaseTensor, GlobalAddress
from devemu.frames import quote_lines, users_site


@dataclass
class DataCopyParams:
    """Strides are the gaps between runs. For data_copy, all but the count are in 32-byte blocks."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@dataclass
class DataCopyExtParams(DataCopyParams):
    """For data_copy_pad: the length and the gap in GM are in bytes, the gap in UB in 32-byte blocks."""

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
    """A count of elements is rounded down to whole 32-byte blocks."""
    element, how = _element_size(dst, src), repeat_params or intri_params or count
    if others or unknown:
        raise NotImplementedError("devemu does not implement data_copy with slices or enhanced parameters")
    if isinstance(how, Nd2NzParams):
        return copy_nd_to_nz(dst, src, how)
    if how is None or isinstance(how, DataCopyExtParams):
        raise TypeError("data_copy needs a count or DataCopyParams; DataCopyExtParams are for data_copy_pad")
    if not isinstance(how, DataCopyParams):
        blocks, tail = divmod(operator.index(how) * element, BLOCK)
        if tail and blocks >= 0:
            _warn_of_tail(blocks * BLOCK, tail)
        how = DataCopyParams(1, blocks)
    gaps = how.src_stride, how.dst_stride
    return copy_blocks(this_block(), dst._pointer, src._pointer, how.block_count, how.block_len, gaps, dst.dtype._numpy)


def _warn_of_tail(copied: int, tail: int) -> None:
    headline = f"data_copy moves {copied} of {copied + tail} bytes: it rounds down to whole {BLOCK}-byte blocks"
    fix = "use data_copy_pad, which is exact to the byte"
    this_block().checker.warn("lost-tail", f"{headline}\n{quote_lines(users_site())}\nFix: {fix}.")


def data_copy_pad(
    dst: BaseTensor, src: BaseTensor, data_copy_params: DataCopyParams, pad_params: DataCopyPadParams | None = None
) -> None:
    """Exact to the byte in GM."""
    element, how, padding = _element_size(dst, src), data_copy_params, Padding()
    if pad_params:
        if dst._pointer.space is not Space.UB:
            raise TypeError("only a copy into UB is padded")
        if pad_params.is_pad and element == 8:
            within("the padding value of an 8-byte type", int(pad_params.padding_value != 0), 0, 0)
        filler = dst.dtype._scalar(pad_params.padding_value).tobytes() if pad_params.is_pad else None
        padding = Padding(pad_params.left_padding * element, pad_params.right_padding * element, filler)
    gaps = how.src_stride, how.dst_stride
    copy_padded(
        this_block(), dst._pointer, src._pointer, how.block_count, how.block_len, gaps, dst.dtype._numpy, padding
    )


def _set_atomic(combine: np.ufunc | None) -> None:
    this_block().atomic = combine


def set_atomic_add(dtype: DataType | None = None) -> None:
    """From here on, what goes out to GM is added to what is there, in the type of the copy."""
    _set_atomic(np.add)


def set_atomic_max(dtype: DataType | None = None) -> None:
    _set_atomic(np.maximum)


def set_atomic_min(dtype: DataType | None = None) -> None:
    _set_atomic(np.minimum)


def set_atomic_none() -> None:
    _set_atomic(None)


Operand = BaseTensor | GlobalAddress


def _raw_copy(dst: Operand, src: Operand, source: Space, runs: int, length: int, gaps: tuple[int, int]) -> None:
    target = Space.UB if source is Space.GM else Space.GM
    if (src._pointer.space, dst._pointer.space) != (source, target):
        raise TypeError(f"this intrinsic copies from {source.name} to {target.name}")
    copy_blocks(
        this_block(),
        dst._pointer,
        src._pointer,
        runs,
        length,
        gaps,
        dst.dtype._numpy if this_block().atomic else np.dtype(np.uint8),
    )


def copy_gm_to_ubuf(
    dst: Operand, src: Operand, sid: int, n_burst: int, len_burst: int, src_gap: int, dst_gap: int
) -> None:
    """Lengths and gaps are in 32-byte blocks. `sid` is a hint that does not touch the data."""
    _raw_copy(dst, src, Space.GM, n_burst, len_burst, (src_gap, dst_gap))


def copy_ubuf_to_gm(
    dst: Operand, src: Operand, sid: int, n_burst: int, len_burst: int, src_gap: int, dst_gap: int
) -> None:
    _raw_copy(dst, src, Space.UB, n_burst, len_burst, (src_gap, dst_gap))
