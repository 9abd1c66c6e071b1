"""Getting a Matmul's products from a vector core to its cube core, and the results back."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from devemu.aicore.addresses import Pointer, Space
from devemu.aicore.block import Block
from devemu.aicore.isa.matmul import Product, matmul
from devemu.aicore.rules import RuleError
from devemu.frames import Site
from devemu.machine.layout import REQUEST_SIZE, Regions

_QUIT = 0


def _staging(block: Block, aiv: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a vector core's room for a request in each slot, and for one result."""
    regions = Regions.of(block.core.profile)
    start = regions.staging_of(aiv)
    area = block.storage.access(Pointer(Space.GM, start), regions.staging_of(aiv + 1) - start).bytes
    split = block.limits.message_slots * REQUEST_SIZE
    return area[:split].reshape(-1, REQUEST_SIZE), area[split:]


def request(block: Block, product: Product | None) -> None:
    """Send a product, or None to end the service. With every slot taken, first wait for the oldest reply."""
    messages = block.messages
    if messages.open == block.limits.message_slots:
        messages.await_reply()
    if product is None:
        messages.send(_QUIT)
        return
    data = np.frombuffer(pickle.dumps(product), np.uint8)
    requests, _ = _staging(block, block.core.number)
    requests[messages.next_slot][: len(data)] = data
    messages.send(len(data) << 8 | messages.next_slot)


def await_replies(block: Block) -> None:
    while block.messages.open:
        block.messages.await_reply()


def last_result(block: Block, shape: tuple[int, int], dtype: np.dtype[np.generic]) -> np.ndarray:
    return np.ndarray(shape, dtype, _staging(block, block.core.number)[1]).copy()


def _serve(block: Block) -> None:
    assert block.geometry
    clients = list(range(block.geometry.aivs))
    while clients:
        client = block.messages.next_client(clients)
        requests, room = _staging(block, block.messages.sender(client))

        def answer(word: int, client: int = client, requests: np.ndarray = requests, room: np.ndarray = room) -> None:
            if word == _QUIT:
                return clients.remove(client)
            product = pickle.loads(requests[word & 0xFF][: word >> 8].tobytes())
            result = matmul(block, product)
            if not product.c:
                if result.nbytes > len(room):
                    raise RuleError("limit-exceeded", f"a result of {result.nbytes} bytes cannot fit UB", product.site)
                room[: result.nbytes] = result.view(np.uint8).ravel()
            return None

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
