"""The vector instructions that transpose."""

import numpy as np

from devemu.aicore.addresses import DATA_BLOCK, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.lanes import checked_repeats
from devemu.aicore.isa.operands import Operand, on_vector_pipe
from devemu.aicore.records import Effect

SIDE = 16


def vtranspose(
    block: Block, d: TypedPointer, a: TypedPointer, matrices: int = 1, rows: int = SIDE, columns: int = SIDE
) -> None:
    """Transpose a 16 x 16 matrix. Another shape stands for the loop that the vendor's library builds."""
    out, values = (Operand.first(block, each, matrices * rows * columns) for each in (d, a))

    def work() -> None:
        out.put(values.get().reshape(matrices, rows, columns).transpose(0, 2, 1).flatten())

    on_vector_pipe(block, "vtranspose", work, [values], [out], Effect.SHUFFLE)


def scatter_vnchwconv(
    block: Block,
    d_va: int,
    a_va: int,
    repeats: int,
    d_stride: int,
    a_stride: int,
    d_high: bool = False,
    a_high: bool = False,
) -> None:
    """Transpose 16 data blocks, listed in a VA register and the next. For 8-bit types the flags pick their halves."""
    numbers = np.array([1]) if checked_repeats(repeats) == 1 else np.arange(repeats)  # the hardware's quirk

    def side(va: int, stride: int, is_high: bool) -> list[Operand]:
        pointers = block.registers.vector_addresses[va] + block.registers.vector_addresses[va + 1]
        per_data_block = DATA_BLOCK // pointers[0].dtype.itemsize
        first = SIDE if is_high and per_data_block > SIDE else 0
        places = numbers[:, None] * stride * per_data_block + first + np.arange(min(SIDE, per_data_block))
        return [Operand.scattered(block, each, places) for each in pointers]

    outs, ins = side(d_va, d_stride, d_high), side(a_va, a_stride, a_high)

    def work() -> None:
        for at in range(len(numbers)):
            part = slice(at, at + 1)
            transposed = np.concatenate([each.get(part) for each in ins]).T.reshape(SIDE, -1)
            for out, row in zip(outs, transposed, strict=True):
                out.put(row, part)

    on_vector_pipe(block, "scatter_vnchwconv", work, ins, outs, Effect.SHUFFLE)
