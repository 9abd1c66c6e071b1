"""Annotations that tell pydantic how to read a profile's fields, without importing it.

The device's processes unpickle profiles and must not pay for that import.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from devemu.profile import units


@dataclass(frozen=True)
class Read:
    """Convert the value with `parse`, then check it as its type and these bounds say."""

    parse: Callable[[object], Any]
    least: int | None = None
    most: int | None = None

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        bounds = {"ge": self.least, "le": self.most}
        schema = handler(source) | {key: bound for key, bound in bounds.items() if bound is not None}
        return core_schema.no_info_before_validator_function(self.parse, schema)


def between(least: int, most: int) -> Read:
    return Read(units.parse_integer, least, most)


def size(least: int, most: int) -> Read:
    return Read(units.parse_size, least, most)


Whole = Read(units.parse_integer)
Architecture = Read(units.parse_architecture)
Duration = Annotated[int, Read(units.parse_duration, 1, 10**16)]
Ids = Annotated[tuple[int, ...], Read(units.parse_id_set)]


class Section:
    """A part of a profile. It refuses keys that it does not know."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}
