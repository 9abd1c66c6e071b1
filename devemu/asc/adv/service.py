"""Getting a Matmul's products from a vector core to its cube core, and the results back."""

import copyreg
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from devemu.aicore.addresses import Extent, Pointer, Space, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.isa.matmul import Matrix, Product, matmul
from devemu.aicore.rules import within
from devemu.aicore.table.rules import type_name
from devemu.asc.adv.batches import Batch
from devemu.asc.dtypes import numpy_dtype
from devemu.frames import Site
from devemu.machine.layout import REQUEST_SIZE

_QUIT = 0


def _in_plain_values(matrix: Matrix) -> tuple[Callable[..., Matrix], tuple[object, ...]]:
    """Pickle takes several times as long over types, enums and run-time integers. All of a request lies in GM."""
    address, extent = matrix.start.pointer.address, matrix.start.pointer.extent
    sizes = map(int, (matrix.rows, matrix.columns, matrix.pitch))
    bounds = extent and (extent.start, extent.stop, extent.name, extent.taken_away, extent.is_used, extent.is_nominal)
    return _matrix, (int(address), bounds, type_name(matrix.start.dtype), *sizes, matrix.is_transposed)


def _matrix(address: int, bounds: tuple[Any, ...] | None, dtype: str, *layout: Any) -> Matrix:
    pointer = Pointer(Space.GM, address, Extent(*bounds) if bounds else None)
    return Matrix(TypedPointer(pointer, numpy_dtype(dtype)), *layout)


copyreg.pickle(Matrix, _in_plain_values)


def _requests(block: Block, aiv: int) -> np.ndarray:
    """Return a vector core's room for a request in each slot."""
    start, size = block.storage.regions.staging_of(aiv), block.limits.message_slots * REQUEST_SIZE
    return block.storage.access(Pointer(Space.GM, start), size).bytes.reshape(-1, REQUEST_SIZE)


def staged(block: Block, c: Matrix) -> Matrix:
    """Return the place in GM, behind this core's requests, through which a result for its UB goes."""
    regions, core = block.storage.regions, block.core.number
    start = regions.staging_of(core) + block.limits.message_slots * REQUEST_SIZE
    within(
        "the size of a result for UB",
        c.rows * c.columns * c.start.dtype.itemsize,
        0,
        regions.staging_of(core + 1) - start,
    )
    return Matrix(TypedPointer(Pointer(Space.GM, start), c.start.dtype), c.rows, c.columns, c.columns)


def carry_out(block: Block, work: Product | Batch) -> None:
    for product in work if isinstance(work, Batch) else [work]:
        matmul(block, product)


def request(block: Block, product: Product | Batch | None) -> None:
    """Send work, or None to end the service. With every slot taken, first wait for the oldest reply."""
    messages = block.messages
    if messages.open == block.limits.message_slots:
        messages.await_reply()
    if product is None:
        messages.send(_QUIT)
        return
    data = np.frombuffer(pickle.dumps(product), np.uint8)
    _requests(block, block.core.number)[messages.next_slot][: len(data)] = data
    messages.send(len(data) << 8 | messages.next_slot)


def await_replies(block: Block) -> None:
    while block.messages.open:
        block.messages.await_reply()


def _serve(block: Block) -> None:
    assert block.geometry
    clients = list(range(block.geometry.aivs))
    while clients:
        client = block.messages.next_client(clients)
        requests = _requests(block, block.messages.sender(client))

        def answer(word: int, client: int = client, requests: np.ndarray = requests) -> None:
            if word == _QUIT:
                clients.remove(client)
            else:
                carry_out(block, pickle.loads(requests[word & 0xFF][: word >> 8].tobytes()))

        block.messages.serve(client, answer)


class TurnedServer(BaseException):
    """Ends a cube core's part of a mix kernel's body at register_matmul."""


@contextmanager
def serving_matmuls(block: Block, kernel: Site) -> Iterator[None]:
    """Wrap the body of a mix kernel. Its cube core then serves until each of its vector cores has ended."""
    with suppress(TurnedServer):
        yield
    block.recorder.site = lambda: kernel  # none of the user's frames is left to name a line
    if block.core.kind == "aic":
        _serve(block)
    else:
        request(block, None)
        await_replies(block)
