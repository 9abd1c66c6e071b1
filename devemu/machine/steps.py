"""Atomic operations as data, for engines that decide when each one happens."""

import operator
from collections.abc import Callable

Perform = Callable[[int, str, tuple[int, ...]], int]
"""Takes an address, an operation's name and its operands, and returns the old value."""


def _word(value: int) -> int:
    return (operator.index(value) + (1 << 63)) % (1 << 64) - (1 << 63)


MODIFY: dict[str, Callable[..., int | None]] = {
    "load": lambda old: None,
    "store": lambda old, value: _word(value),
    "exchange": lambda old, value: _word(value),
    "fetch_add": lambda old, value: _word(old + value),
    "fetch_or": lambda old, value: _word(old | value),
    "fetch_and": lambda old, value: _word(old & value),
    "compare_exchange": lambda old, expected, desired: _word(desired) if old == _word(expected) else None,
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
