"""What the search for races must be told: who ran, what ordered them, and what their tensors are called."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from devemu.checker.races.signals import SignalLog, SignalOrder


class NamedSpan(NamedTuple):
    name: str
    start: int
    size: int


class Subjects(Protocol):
    """The leaves or blocks of a launch, each known by the `who` of its footprints."""

    noun: tuple[str, str]
    """The singular and the plural."""

    def name(self, who: int) -> str: ...

    def fix(self, one: int, other: int) -> str:
        """Say how to put the two in order."""

    def is_meant_first(self, one: int, other: int) -> bool:
        """Tell whether the program suggests that the one is to run before the other."""

    def arguments(self, who: int) -> Iterable[NamedSpan]:
        """Return the tensors that it was given, by the names of its parameters."""

    def tensors(self) -> Iterable[NamedSpan]:
        """Return every tensor of the launch."""

    def order(self, signals: SignalLog) -> SignalOrder | None:
        """Return the order that the launch itself puts them in, if it has one."""
