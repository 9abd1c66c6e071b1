"""What happens when a kernel breaks one of the chip's rules."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import SupportsIndex

from devemu.frames import Site, with_quote
from devemu.machine.kernels import CheckMode


class RuleError(BaseException):
    """Ends the kernel with a finding of that kind. Like a trap, it passes `except Exception` by."""

    def __init__(self, kind: str, message: str, site: Site | None = None) -> None:
        """`site` is for a fault that lies elsewhere than where it is raised."""
        super().__init__(message)
        self.kind = kind
        self.site = site


def within(name: str, value: SupportsIndex, least: int, most: int, limit: str = "") -> int:
    """Return the value as a plain integer, if it is in range. `limit` names the profile key, where one sets it."""
    number = int(operator.index(value))
    if not least <= number <= most:
        source = f" ({limit})" if limit else ""
        raise RuleError("limit-exceeded", f"{name} is {number}, outside {least}..{most}{source}")
    return number


class Reporter:
    """Reports the rules that a kernel can break and still run on, once for each kind and line."""

    def __init__(
        self, mode: CheckMode, is_pedantic: bool, site: Callable[[], Site], record: Callable[[str, str, Site], None]
    ) -> None:
        self._mode = mode
        self._site = site
        self._record = record
        self._warned: set[tuple[str, Site]] = set()
        self._asked_at: Site | None = None
        self.is_pedantic = is_pedantic
        self.complaints = 0
        """How many there have been, with those that were not repeated."""

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        """Blame that line meanwhile, for work that another core has asked for."""
        self._asked_at = site
        try:
            yield
        finally:
            self._asked_at = None

    def has_said(self, kind: str, site: Site) -> bool:
        return (kind, site) in self._warned

    def complain(self, kind: str, message: str, site: Site | None = None) -> None:
        """End the kernel, or only warn, as the check mode says."""
        if self._mode == "error":
            raise RuleError(kind, message, site or self._asked_at)
        self.warn(kind, message, site)

    def warn(self, kind: str, message: str, site: Site | None = None) -> None:
        site = site or self._asked_at or self._site()
        self.complaints += 1
        if self._mode != "off" and (kind, site) not in self._warned:
            self._warned.add((kind, site))
            self._record(kind, with_quote(message, site), site)
