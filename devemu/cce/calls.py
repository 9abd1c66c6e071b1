"""One block's calls of intrinsics. A loop makes the same ones again and again, and those are decoded only once."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from devemu.aicore import decoded
from devemu.aicore.addresses import Pointer, Space
from devemu.aicore.block import Block
from devemu.cce.decoding import InGm, Intrinsic
from devemu.cce.intrinsics.prototypes import Parameter
from devemu.cce.library import Library
from devemu.cce.operands import Operands

Answer = Callable[[bytes, bytes], int | None]
"""It takes the words that compiled code passes, and its chain of calls."""

_MOST_KEPT = 1 << 12
_addresses: dict[Hashable, Sequence[tuple[Space, int]]] = {}
"""In Ascend C, those on the chip that each call has asked about."""


class Calls:
    def __init__(self, block: Block, library: Library, operands: Operands, in_gm: InGm) -> None:
        self._block, self._library, self._operands, self._in_gm = block, library, operands, in_gm

    def answer_to(self, intrinsic: Intrinsic) -> Answer:
        if intrinsic.varying:
            return self._with_varying(intrinsic, *intrinsic.varying)
        if intrinsic.is_repeatable:
            return lambda words, chain: self._repeat(
                intrinsic, words, (self._library, chain, intrinsic, words), None, None
            )
        if intrinsic.takes_plain_values:
            return self._with_kept_arguments(intrinsic)
        return lambda words, chain: self._make(intrinsic, words)

    def _make(self, intrinsic: Intrinsic, words: bytes, scalar: np.ndarray | None = None) -> int | None:
        arguments = intrinsic.arguments(self._block, self._in_gm, words)
        if scalar is not None and intrinsic.varying:
            arguments[intrinsic.varying[0]] = scalar
        result: int | None = intrinsic.handler(self._block, *arguments)
        return result

    def _with_kept_arguments(self, intrinsic: Intrinsic) -> Answer:
        kept: dict[bytes, Callable[[], int | None]] = {}

        def answer(words: bytes, chain: bytes) -> int | None:
            if words not in kept:
                if len(kept) == _MOST_KEPT:
                    kept.clear()
                kept[words] = partial(
                    intrinsic.handler, self._block, *intrinsic.arguments(self._block, self._in_gm, words)
                )
            return kept[words]()

        return answer

    def _with_varying(self, intrinsic: Intrinsic, at: int, parameter: Parameter) -> Answer:
        start, end = 8 * at, 8 * at + 8

        def with_scalar(words: bytes, chain: bytes) -> None:
            scalar: np.ndarray = np.ndarray((), parameter.type, bytearray(words), start)
            self._repeat(intrinsic, words, (self._library, chain, intrinsic, words[:start], words[end:]), scalar, None)

        def with_gm(words: bytes, chain: bytes) -> None:
            pointer = self._in_gm(int.from_bytes(words[start:end], "little"))
            self._repeat(intrinsic, words, (self._library, chain, intrinsic, words[:start], words[end:]), None, pointer)

        return with_gm if parameter.space else with_scalar

    def _repeat(
        self, intrinsic: Intrinsic, words: bytes, key: Hashable, scalar: np.ndarray | None, in_gm: Pointer | None
    ) -> None:
        pointers: Sequence[Pointer] = ()
        if self._operands.has_tensors:
            if (addresses := _addresses.get(key)) is None:
                self._note_addresses(key, intrinsic, words)
                return
            pointers = [Pointer(space, at, self._operands.extent_at(space, at)) for space, at in addresses]
            extents = [each.extent for each in pointers]
            if any(each and each.taken_away for each in extents):
                self._make(intrinsic, words)
                return
            key = key, *[each and (each.start, each.stop, each.name, each.is_nominal) for each in extents]
        if intrinsic.keyed:
            values = [getattr(self._block.registers, name) for name in intrinsic.keyed]
            key = key, *[tuple(each.items()) if isinstance(each, dict) else each for each in values]
        if not decoded.repeat(self._block, key, scalar, in_gm):
            call = partial(self._make, intrinsic, words, scalar)
            decoded.decode(self._block, key, pointers, call, scalar, intrinsic.keyed, in_gm)

    def _note_addresses(self, key: Hashable, intrinsic: Intrinsic, words: bytes) -> None:
        self._operands.asked = []
        self._make(intrinsic, words)
        if len(_addresses) >= _MOST_KEPT:
            _addresses.clear()
        _addresses[key], self._operands.asked = self._operands.asked, None
