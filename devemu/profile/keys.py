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


def unknown(key: str) -> str:
    section, _, name = key.rpartition(".")
    name = name.replace("-", "_")
    same_name = [known for known in _FIELDS if known.rpartition(".")[2] == name]
    if same_name:
        return f"unknown key; did you mean {' or '.join(same_name)}?"
    siblings = [known.rpartition(".")[2] for known in _FIELDS if known.rpartition(".")[0] == section]
    siblings += ["extends"] * (not section)
    hint = did_you_mean(name, siblings).replace("mean ", f"mean {section}." if section else "mean ")
    listing = f"; {section or 'a profile'} has {', '.join(siblings)}" if siblings else did_you_mean(key, _FIELDS)
    return f"unknown key{hint or listing}"


def build(values: Mapping[str, Any], section: Any = Profile, prefix: str = "") -> Any:
    keys = {field.name: prefix + field.name for field in dataclasses.fields(section)}
    return section(
        **{
            name: build(values, SECTIONS[key], f"{key}.") if key in SECTIONS else values[key]
            for name, key in keys.items()
        }
    )
