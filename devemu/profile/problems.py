"""Where a profile's value was written, and what is wrong with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from devemu.findings import InputError

_MOST_SHOWN = 100


@dataclass(frozen=True)
class Origin:
    file: str | None
    """None for a default or a setting."""
    line: int | None = None
    remark: str = ""
    is_builtin: bool = False

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place} ({self.remark})" if place and self.remark else place or self.remark


SETTING = Origin(None, remark="setting")
DEFAULT = Origin(None, remark="default", is_builtin=True)


@dataclass(frozen=True)
class Problem:
    origin: Origin
    key: str | None
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        parts = self.origin, "warning" * (self.severity == "warning"), self.key, self.message
        return ": ".join(map(str, filter(None, parts)))


class ProfileError(InputError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(in_words(self.problems))


def in_words(problems: list[Problem]) -> list[str]:
    hidden = len(problems[_MOST_SHOWN:])
    return [*map(str, problems[:_MOST_SHOWN]), *[f"... and {hidden:,} more"] * bool(hidden)]
