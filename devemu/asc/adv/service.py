"""Carrying out a Matmul's products on the cube core, and getting them there from a vector core."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from devemu.aicore.block import Block
from devemu.aicore.conversion import RoundMode, convert
from devemu.aicore.flags import PipeID
from devemu.aicore.matrices import Hf32, multiply
from devemu.aicore.rules import RuleError
from devemu.asc.operands import Operand, issue
from devemu.asc.tensors import BaseTensor
from devemu.frames import Site
from devemu.machine.layout import REQUEST_SIZE, Regions

_QUIT = 0


class Matrix(NamedTuple):
    tensor: BaseTensor
    rows: int
    columns: int
    pitch: int
    is_transposed: bool = False
    """Then memory has `columns` rows."""

    def operand(self) -> Operand:
        rows, columns = (self.columns, self.rows) if self.is_transposed else (self.rows, self.columns)
        return Operand.matrix(self.tensor, rows, columns, self.pitch)


@dataclass(frozen=True)
class Product:
    a: Matrix
    b: Matrix
    bias: Matrix | None
    c: Matrix | None
    """In GM. Without it the result goes back to whoever has asked."""
    hf32: Hf32 | None
    combine: np.ufunc | None
    site: Site


def carry_out(block: Block, product: Product) -> np.ndarray:
    """On a cube core. The library orders its own pipes, and is done when it returns."""
    block.drain()
    with block.checker.at(product.site):
        a, b, *bias = inputs = [each.operand() for each in (product.a, product.b, product.bias) if each]
        issue(PipeID.PIPE_MTE2, lambda: None, inputs, [], site=product.site)
        left, right = (
            each.elements.T if matrix.is_transposed else each.elements
            for each, matrix in ((a, product.a), (b, product.b))
        )
        result = multiply(left, right, product.hf32 or block.hf32, *(each.elements for each in bias))
        block.drain()
        if product.c:
            out = product.c.operand()
            values = convert(result, out.elements.dtype, RoundMode.CAST_RINT, block.saturates)
            effect = "atomic" if product.combine else "compute"
            issue(
                PipeID.PIPE_FIX,
                lambda: block.core.store(out.elements, values, product.combine),
                [],
                [out],
                effect,
                product.site,
            )
    block.drain()
    return result


def _staging(block: Block, aiv: int) -> tuple[np.ndarray, np.ndarray]:
    """A vector core's room for a request in each slot, and for one result."""
    regions = Regions.of(block.core.profile)
    start = regions.staging_of(aiv)
    area = block.storage.block[start : regions.staging_of(aiv + 1)]
    split = block.limits.message_slots * REQUEST_SIZE
    return area[:split].reshape(-1, REQUEST_SIZE), area[split:]


def request(block: Block, product: Product | None) -> None:
    """On a vector core. With every slot taken, it first waits for the oldest reply. None ends the service."""
    messages = block.messages
    if messages.open == block.limits.message_slots:
        messages.await_reply()
    data = pickle.dumps(product) if product else b""
    _staging(block, block.core.number)[0][messages.next_slot][: len(data)] = np.frombuffer(data, np.uint8)
    messages.send(len(data) and len(data) << 8 | messages.next_slot)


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
            result = carry_out(block, product)
            if not product.c:
                if result.nbytes > len(room):
                    raise RuleError("limit-exceeded", f"a result of {result.nbytes} bytes cannot fit UB", product.site)
                room[: result.nbytes] = result.view(np.uint8).ravel()
            return None

        block.messages.serve(client, answer)


class TurnedServer(BaseException):
    """Ends a cube core's part of a mix kernel's body at register_matmul."""


@contextmanager
def serving_matmuls(block: Block) -> Iterator[None]:
    """Around the body of a mix kernel. Its cube core serves until each of its vector cores has ended."""
    with suppress(TurnedServer):
        yield
    if block.core.kind == "aic":
        _serve(block)
    else:
        request(block, None)
        await_replies(block)
