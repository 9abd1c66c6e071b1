"""Moving data: AscendC's copies, and the two raw intrinsics beneath them."""

import operator
from dataclasses import dataclass

from devemu.aicore.block import this_block
from devemu.aicore.copies import Padding, copy_blocks, copy_padded
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Space
from devemu.asc.dtypes import DataType
from devemu.asc.tensors import BaseTensor, GlobalAddress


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
    count: int | DataCopyParams | None = None,
    *,
    repeat_params: DataCopyParams | None = None,
) -> None:
    """A count of elements is rounded down to whole 32-byte blocks."""
    element, how = _element_size(dst, src), repeat_params or count
    if how is None or isinstance(how, DataCopyExtParams):
        raise TypeError("data_copy needs a count or DataCopyParams; DataCopyExtParams are for data_copy_pad")
    if not isinstance(how, DataCopyParams):
        how = DataCopyParams(1, operator.index(how) * element // BLOCK)
    gaps = how.src_stride, how.dst_stride
    copy_blocks(this_block(), dst._pointer, src._pointer, how.block_count, how.block_len, gaps, element)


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
    copy_padded(this_block(), dst._pointer, src._pointer, how.block_count, how.block_len, gaps, element, padding)


Operand = BaseTensor | GlobalAddress


def _raw_copy(dst: Operand, src: Operand, source: Space, runs: int, length: int, gaps: tuple[int, int]) -> None:
    target = Space.UB if source is Space.GM else Space.GM
    if (src._pointer.space, dst._pointer.space) != (source, target):
        raise TypeError(f"this intrinsic copies from {source.name} to {target.name}")
    copy_blocks(this_block(), dst._pointer, src._pointer, runs, length, gaps, 1)


def copy_gm_to_ubuf(
    dst: Operand, src: Operand, sid: int, n_burst: int, len_burst: int, src_gap: int, dst_gap: int
) -> None:
    """Lengths and gaps are in 32-byte blocks. `sid` is a hint that does not touch the data."""
    _raw_copy(dst, src, Space.GM, n_burst, len_burst, (src_gap, dst_gap))


def copy_ubuf_to_gm(
    dst: Operand, src: Operand, sid: int, n_burst: int, len_burst: int, src_gap: int, dst_gap: int
) -> None:
    _raw_copy(dst, src, Space.UB, n_burst, len_burst, (src_gap, dst_gap))
