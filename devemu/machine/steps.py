"""Atomic operations as data, for engines that decide when each one happens."""

import operator
from collections.abc import Callable

from devemu.machine.interface import Cell

Perform = Callable[[int, str, tuple[int, ...]], int]
"""Takes an address, an operation's name and its operands, and returns the old value."""


def _word(value: int) -> int:
    return (operator.index(value) + (1 << 63)) % (1 << 64) - (1 << 63)


FIELD_OPERATIONS: tuple[Callable[[int, int, int], int], ...] = (
    lambda old, first, second: old,
    lambda old, first, second: first,
    lambda old, first, second: first,
    lambda old, first, second: old + first,
    lambda old, first, second: old - first,
    lambda old, first, second: old & first,
    lambda old, first, second: old | first,
    lambda old, first, second: old ^ first,
    lambda old, first, second: ~(old & first),
    lambda old, first, second: second if old == first else old,
)
"""C++'s load, store, exchange, add, sub, and, or, xor, nand and compare-exchange."""


def _modify_field(
    word: int, operation: int, shift: int, bits: int, initial: int, first: int, second: int
) -> int | None:
    """One of those on some bits of a word, which hold their value XOR `initial`."""
    old = (word >> shift) % (1 << bits) ^ initial
    new = FIELD_OPERATIONS[operation](old, first, second) % (1 << bits)
    return None if new == old else _word(word ^ (old ^ new) << shift)


MODIFY: dict[str, Callable[..., int | None]] = {
    "load": lambda old: None,
    "store": lambda old, value: _word(value),
    "exchange": lambda old, value: _word(value),
    "fetch_add": lambda old, value: _word(old + value),
    "fetch_or": lambda old, value: _word(old | value),
    "fetch_and": lambda old, value: _word(old & value),
    "compare_exchange": lambda old, expected, desired: _word(desired) if old == _word(expected) else None,
    "field": _modify_field,
}
"""What each operation writes, or None if it writes nothing."""


class StepCell:
    """A Cell that hands each operation to `perform`."""

    def __init__(self, perform: Perform, address: int) -> None:
        self._perform = perform
        self.address = address

    def load(self) -> int:
        return self._perform(self.address, "load", ())

    def store(self, value: int, /) -> None:
        self._perform(self.address, "store", (value,))

    def exchange(self, value: int, /) -> int:
        return self._perform(self.address, "exchange", (value,))

    def fetch_add(self, value: int, /) -> int:
        return self._perform(self.address, "fetch_add", (value,))

    def fetch_or(self, value: int, /) -> int:
        return self._perform(self.address, "fetch_or", (value,))

    def fetch_and(self, value: int, /) -> int:
        return self._perform(self.address, "fetch_and", (value,))

    def compare_exchange(self, expected: int, desired: int, /) -> int:
        return self._perform(self.address, "compare_exchange", (expected, desired))

    def subscribe(self, actor: int, /) -> None:
        raise NotImplementedError("wait on this cell with wait_until")

    def unsubscribe(self, actor: int, /) -> None:
        raise NotImplementedError("wait on this cell with wait_until")


def apply(cell: Cell, operation: str, operands: tuple[int, ...]) -> int:
    """Any operation of MODIFY as one step, on any cell."""
    if isinstance(cell, StepCell):
        return cell._perform(cell.address, operation, operands)
    if operation != "field":
        old: int = getattr(cell, operation)(*operands)
        return old
    old = cell.load()
    while (new := _modify_field(old, *operands)) is not None and old != (old := cell.compare_exchange(old, new)):
        pass
    return old
