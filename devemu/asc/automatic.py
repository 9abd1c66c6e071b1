"""Tensors whose place the compiler or an allocator chooses."""

import math
from collections.abc import Iterable

from devemu.aicore.block import this_block
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Extent, Pointer, Space
from devemu.asc.dtypes import DataType
from devemu.asc.enums import TPosition
from devemu.asc.tensors import LocalTensor, ShapeInfo
from devemu.frames import live_users_frames, users_site
from devemu.machine.records import align


class LocalTensorAuto(LocalTensor):
    """Each place in the program has one buffer in UB, which every pass of a loop gets again."""

    def __init__(self, dtype: DataType, shape: int | Iterable[int]) -> None:
        super().__init__(dtype, TPosition.VECCALC)
        block, sides = this_block(), [int(each) for each in (shape if isinstance(shape, Iterable) else [shape])]
        self._bytes = within("the number of elements", math.prod(sides), 0, 2**31 - 1) * dtype.sizeof()
        self._shape_info = ShapeInfo(sides)
        place = tuple((id(frame.f_code), frame.f_lasti) for frame in live_users_frames())
        extent = block.automatic.get(place)
        if extent is None or extent.stop - extent.start < self._bytes:
            start = block.reserved[Space.UB]
            block.reserved[Space.UB] += align(self._bytes, BLOCK)
            end = within(
                "the number of bytes reserved in UB",
                block.reserved[Space.UB],
                0,
                block.storage.size_of(Space.UB),
                "memory.ub",
            )
            extent = block.automatic[place] = Extent(start, end, f"the automatic tensor of line {users_site()[1]}")
        self._pointer = Pointer(Space.UB, extent.start, extent)
