"""What happens when a kernel breaks one of the chip's rules."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, SupportsIndex

from devemu.frames import Site, show_site, users_site
from devemu.machine.recording.events import Warned

if TYPE_CHECKING:
    from devemu.aicore.core import Core


class RuleError(BaseException):
    """Ends the kernel with a finding of that kind. Like a trap, it passes `except Exception` by."""

    def __init__(self, kind: str, message: str, site: Site | None = None) -> None:
        """`site` is for a fault that lies elsewhere than where it is raised."""
        super().__init__(message)
        self.kind = kind
        self.site = site


def within(name: str, value: SupportsIndex, least: int, most: int, limit: str = "") -> int:
    """`limit` names the profile key, where one sets it."""
    number = int(operator.index(value))
    if not least <= number <= most:
        raise RuleError("limit-exceeded", f"{name} is {number}, outside {least}..{most}" + f" ({limit})" * bool(limit))
    return number


class Checker:
    """For rules that a kernel can break and still run on."""

    def __init__(self, core: "Core") -> None:
        self._core = core
        self._warned: set[tuple[str, Site]] = set()
        self._asked_at: Site | None = None
        self.is_pedantic = core.profile.kernel.pedantic

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        """For work that another core has asked for at that line."""
        self._asked_at = site
        try:
            yield
        finally:
            self._asked_at = None

    def has_said(self, kind: str, site: Site) -> bool:
        return (kind, site) in self._warned

    def complain(self, kind: str, message: str, site: Site | None = None) -> None:
        if self._core.check == "error":
            raise RuleError(kind, message, site or self._asked_at)
        self.warn(kind, message, site)

    def warn(self, kind: str, message: str, site: Site | None = None) -> None:
        core, site = self._core, site or self._asked_at or users_site()
        if core.check != "off" and (kind, site) not in self._warned:
            self._warned.add((kind, site))
            core.record(Warned(core.actor.id, core.actor.now(), kind, message, show_site(site), core.log.who or 0))
