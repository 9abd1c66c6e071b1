"""YAML, read as plain text values with the line of each key.

Nothing is constructed from tags and no scalar is interpreted here, so `010`, `1:30` and `no` reach
the key that knows what they mean as the user wrote them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import yaml

from devemu.profile.problems import Origin, Problem, ProfileError

_MAX_DEPTH = 8
_MAX_VALUES = 20_000
_MAX_SCALAR = 5000
_NULLS = {"", "~", "null", "Null", "NULL"}
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "bool", "seq", "map"))}


class Entry(NamedTuple):
    key: str
    value: Any
    origin: Origin


@dataclass(frozen=True)
class Entries:
    """A mapping that keeps repeated keys."""

    items: list[Entry]

    def __getitem__(self, key: str) -> Any:
        return next(entry.value for entry in self.items if entry.key == key)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{entry.key}: ..." for entry in self.items[:3]) + "}"


def parse_yaml(text: str, origin: Origin) -> Any:
    """A string, None, a list or Entries. Raises ProfileError."""
    spaced = text.expandtabs().replace("\u00a0", " ")  # as editors and web pages leave them
    reader = _Reader(yaml.parse(spaced, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)), origin)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        lines = text.split("\n")
        line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
        context = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        mixes = any(each.lstrip(" ").startswith("\t") for each in lines[max(0, line - 2) : line])
        hint = "; do not indent with both tabs and spaces" * mixes
        hint += "; the colon must be the ASCII one" * any("\uff1a" in each for each in lines[max(0, line - 3) : line])
        raise reader.refusal(line, f"not valid YAML: {error.problem}{context}{hint}") from None
    except (yaml.YAMLError, UnicodeError):
        raise reader.refusal(None, "it is not text: it has control characters") from None


class _Reader:
    """Works on the parser's events, so that a limit stops it before the rest of the file is parsed."""

    def __init__(self, events: Iterator[Any], origin: Origin) -> None:
        self._events = events
        self._origin = origin
        self._count = 0
        self._anchors: dict[str, tuple[Any, int]] = {}

    def _at(self, line: int | None) -> Origin:
        return replace(self._origin, line=line) if self._origin.file else self._origin

    def refusal(self, line: int | None, message: str) -> ProfileError:
        return ProfileError([Problem(self._at(line), None, message)])

    def document(self) -> Any:
        root = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, 0)
                if root is not None and value is not None:
                    raise self.refusal(_line(event), "a second YAML document starts here; a file holds one profile")
                root = root if value is None else value
        return root

    def _value(self, event: Any, depth: int) -> Any:
        before, is_alias = self._count, isinstance(event, yaml.AliasEvent)
        if is_alias and event.anchor not in self._anchors:
            raise self.refusal(_line(event), f"the alias *{event.anchor:.60} has no complete anchor before it")
        value, weight = self._anchors[event.anchor] if is_alias else (None, 1 + len(getattr(event, "value", "")) // 50)
        self._count += weight  # what an alias stands for counts each time
        if depth > _MAX_DEPTH:
            raise self.refusal(_line(event), f"nested more than {_MAX_DEPTH} deep")
        if self._count > _MAX_VALUES:
            raise self.refusal(_line(event), f"over {_MAX_VALUES:,} values, with aliases expanded")
        if is_alias:
            return value
        if event.tag not in _PLAIN_TAGS:
            raise self.refusal(
                _line(event), f"tags are not allowed: {event.tag.replace('tag:yaml.org,2002:', '!!'):.80}"
            )
        value = self._content(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _content(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            if len(event.value) > _MAX_SCALAR:
                raise self.refusal(_line(event), f"a value of over {_MAX_SCALAR:,} characters")
            return None if event.value in _NULLS and not event.style else event.value
        parts = []
        while not isinstance(part := next(self._events), yaml.CollectionEndEvent):
            parts.append((self._value(part, depth + 1), _line(part)))
        if isinstance(event, yaml.SequenceStartEvent):
            return [value for value, _ in parts]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return Entries([Entry(f"{key!s:.100}", value, self._at(line)) for (key, line), (value, _) in pairs])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
