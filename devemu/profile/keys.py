"""The profile's dataclasses, seen as a flat set of dotted keys."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from devemu.profile.notations import Notation
from devemu.profile.spec import Profile
from devemu.text import did_you_mean


def _fields(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(section):
        yield prefix + field.name, field
        if dataclasses.is_dataclass(field.type):
            yield from _fields(field.type, f"{prefix}{field.name}.")


_FIELDS = dict(_fields(Profile))
SECTIONS: dict[str, Any] = {key: field.type for key, field in _FIELDS.items() if dataclasses.is_dataclass(field.type)}
NOTATIONS: dict[str, Notation] = {
    key: each.type.__metadata__[0] for key, each in _FIELDS.items() if key not in SECTIONS
}
DEFAULTS = {key: _FIELDS[key].default for key in NOTATIONS if _FIELDS[key].default is not dataclasses.MISSING}


def unknown_key_message(key: str) -> str:
    """Suggest the same name in another section, or else a similar name, or else list the section's keys."""
    section, _, name = key.rpartition(".")
    name = name.replace("-", "_")
    same_name = [known for known in _FIELDS if known.rpartition(".")[2] == name]
    if same_name:
        return f"unknown key; did you mean {' or '.join(same_name)}?"
    siblings = [known.rpartition(".")[2] for known in _FIELDS if known.rpartition(".")[0] == section]
    if not section:
        siblings.append("extends")
    if not siblings:
        return f"unknown key{did_you_mean(key, _FIELDS)}"
    hint = did_you_mean(name, siblings)
    if not hint:
        return f"unknown key; {section or 'a profile'} has {', '.join(siblings)}"
    if section:
        hint = hint.replace("mean ", f"mean {section}.")
    return f"unknown key{hint}"


def build(values: Mapping[str, Any], section: Any = Profile, prefix: str = "") -> Any:
    """Make a Profile, or one of its sections, from values by dotted key."""
    arguments = {}
    for field in dataclasses.fields(section):
        key = prefix + field.name
        arguments[field.name] = build(values, SECTIONS[key], f"{key}.") if key in SECTIONS else values[key]
    return section(**arguments)
