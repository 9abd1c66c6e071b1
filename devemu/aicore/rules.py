"""What happens when a kernel breaks one of the chip's rules."""

import operator
from typing import TYPE_CHECKING, SupportsIndex

from devemu.machine.events import Warned
from devemu.machine.frames import users_line

if TYPE_CHECKING:
    from devemu.aicore.core import Core


class RuleError(BaseException):
    """Ends the kernel with a finding of that kind. Like a trap, it passes `except Exception` by."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def within(name: str, value: SupportsIndex, least: int, most: int, limit: str = "") -> int:
    """`limit` names the profile key, where one sets it."""
    number = operator.index(value)
    if not least <= number <= most:
        raise RuleError("limit-exceeded", f"{name} is {number}, outside {least}..{most}" + f" ({limit})" * bool(limit))
    return number


class Checker:
    """For rules that a kernel can break and still run on."""

    def __init__(self, core: "Core") -> None:
        self._core = core
        self._warned: set[tuple[str, str]] = set()

    def complain(self, kind: str, message: str) -> None:
        core = self._core
        if core.check == "error":
            raise RuleError(kind, message)
        if core.check == "warn" and (kind, site := users_line()) not in self._warned:
            self._warned.add((kind, site))
            core.record(Warned(core.actor.id, core.actor.now(), kind, message, site))
