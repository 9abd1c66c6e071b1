"""Atomic operations on 64-bit words as data, for whoever decides when each one happens."""

import operator
from collections.abc import Callable
from enum import StrEnum, auto
from typing import Protocol


class Operation(StrEnum):
    """Each but FIELD is also the name of a cell's method."""

    LOAD = auto()
    STORE = auto()
    EXCHANGE = auto()
    FETCH_ADD = auto()
    FETCH_OR = auto()
    FETCH_AND = auto()
    COMPARE_EXCHANGE = auto()
    FIELD = auto()
    """One of FIELD_OPERATIONS on a part of the word. Its operands are those of `_modify_field`."""


Perform = Callable[[int, Operation, tuple[int, ...]], int]
"""Takes an address, an operation and its operands, and returns the old value."""

_LOAD, _STORE = Operation.LOAD, Operation.STORE  # looking an enum member up is slow, and most steps are these


def signed_word(value: int) -> int:
    """Wrap a value round to a signed 64-bit word."""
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
    """Do one of those on some bits of a word, which hold their value XOR `initial`."""
    old = ((word >> shift) % (1 << bits)) ^ initial
    new = FIELD_OPERATIONS[operation](old, first, second) % (1 << bits)
    return None if new == old else signed_word(word ^ ((old ^ new) << shift))


MODIFY: dict[Operation, Callable[..., int | None]] = {
    Operation.LOAD: lambda old: None,
    Operation.STORE: lambda old, value: signed_word(value),
    Operation.EXCHANGE: lambda old, value: signed_word(value),
    Operation.FETCH_ADD: lambda old, value: signed_word(old + value),
    Operation.FETCH_OR: lambda old, value: signed_word(old | value),
    Operation.FETCH_AND: lambda old, value: signed_word(old & value),
    Operation.COMPARE_EXCHANGE: lambda old, expected, desired: (
        signed_word(desired) if old == signed_word(expected) else None
    ),
    Operation.FIELD: _modify_field,
}
"""What each operation writes, or None if it writes nothing."""


class StepCell:
    """A cell that hands each operation to `perform`."""

    def __init__(self, perform: Perform, address: int) -> None:
        self._perform = perform
        self.address = address

    def load(self) -> int:
        return self._perform(self.address, _LOAD, ())

    def store(self, value: int, /) -> None:
        self._perform(self.address, _STORE, (value,))

    def exchange(self, value: int, /) -> int:
        return self._perform(self.address, Operation.EXCHANGE, (value,))

    def fetch_add(self, value: int, /) -> int:
        return self._perform(self.address, Operation.FETCH_ADD, (value,))

    def fetch_or(self, value: int, /) -> int:
        return self._perform(self.address, Operation.FETCH_OR, (value,))

    def fetch_and(self, value: int, /) -> int:
        return self._perform(self.address, Operation.FETCH_AND, (value,))

    def compare_exchange(self, expected: int, desired: int, /) -> int:
        return self._perform(self.address, Operation.COMPARE_EXCHANGE, (expected, desired))

    def subscribe(self, actor: int, /) -> None:
        raise NotImplementedError("wait on this cell with wait_until")

    def unsubscribe(self, actor: int, /) -> None:
        raise NotImplementedError("wait on this cell with wait_until")


class _Word(Protocol):
    def load(self) -> int: ...
    def compare_exchange(self, expected: int, desired: int, /) -> int: ...


def apply(cell: _Word, operation: Operation, operands: tuple[int, ...]) -> int:
    """Do any operation as one step, on any kind of cell, and return the old value."""
    if isinstance(cell, StepCell):
        return cell._perform(cell.address, operation, operands)
    if operation is not Operation.FIELD:
        old: int = getattr(cell, operation)(*operands)
        return old
    old = cell.load()
    while (new := _modify_field(old, *operands)) is not None:
        found = cell.compare_exchange(old, new)
        if found == old:
            break
        old = found
    return old
