"""From a name or a path, and any settings, to a checked Profile."""

import dataclasses
import difflib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from devemu.findings import InputError
from devemu.profile.document import Document, read_file, read_text
from devemu.profile.sense import contradictions
from devemu.profile.spec import Profile
from devemu.profile.units import parse_architecture

_BUILTIN = Path(__file__).with_name("builtin")


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("*.yaml"))


def load_profile(name: str | os.PathLike[str], settings: Mapping[str, object] | None = None) -> Profile:
    """`settings` maps dotted keys to values, or to their YAML text."""
    document = read_file(_locate(os.fspath(name)))
    if not isinstance(document.values, dict):
        raise InputError(f"{document.source}: expected a profile's keys and values, such as 'arch: 3510'")
    for key, value in (settings or {}).items():
        _override(document, key.lower(), value)
    _add_architecture_defaults(document)
    try:
        profile = _adapter().validate_python(document.values)
    except ValidationError as error:
        problems = [_describe(details) for details in error.errors()]
    else:
        problems = list(contradictions(profile))
    if problems:
        raise InputError("\n".join(f"{_origin(document, key)}{key}: {problem}" for key, problem in problems))
    return profile


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    return "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(word, list(choices), 1))


def _locate(name: str) -> Path:
    names = builtin_names()
    if name.lower() in names:
        return _BUILTIN / f"{name.lower()}.yaml"
    if os.path.exists(name) or os.sep in name or name.lower().endswith((".yaml", ".yml")):
        return Path(name)
    raise InputError(f"unknown profile {name!r}: give one of {', '.join(names)} or the path of a YAML file")


@functools.cache
def _adapter() -> TypeAdapter[Profile]:
    return TypeAdapter(Profile)


def _keys(section: Any = Profile, prefix: str = "") -> Iterator[str]:
    for field in dataclasses.fields(section):
        yield prefix + field.name
        if dataclasses.is_dataclass(field.type):
            yield from _keys(field.type, f"{prefix}{field.name}.")


def _unknown(key: str) -> str:
    same_name = [known for known in _keys() if known.endswith("." + key.rpartition(".")[2])]
    return "unknown key" + (f"; did you mean {same_name[0]}?" if same_name else did_you_mean(key, _keys()))


def _override(document: Document, key: str, value: object) -> None:
    if key not in _keys():
        raise InputError(f"setting {key}: {_unknown(key)}")
    *sections, name = key.split(".")
    values = document.values
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    values[name] = read_text(value, f"setting {key}").values if isinstance(value, str) else value
    document.lines[key] = 0
    document.changed.update(sections)


def _add_architecture_defaults(document: Document) -> None:
    kernel = document.values.get("kernel")
    if not isinstance(kernel, dict):
        return
    rows = read_file(_BUILTIN / "tables" / "architectures.yaml").values
    key = "kernel.npu_arch" if "npu_arch" in kernel else "arch"
    named = kernel.setdefault("npu_arch", document.values.get("arch"))
    with suppress(InputError):
        named = str(parse_architecture(named))
    if not isinstance(named, str) or named not in rows:
        known = ", ".join(rows) if key != "arch" else "2201, 3510"
        raise InputError(f"{_origin(document, key)}{key}: expected one of {known}, not {named!r:.60}")
    document.values["kernel"] = rows[named] | kernel


def _describe(details: ErrorDetails) -> tuple[str, str]:
    key = ".".join(map(str, details["loc"]))
    if details["type"] == "missing":
        return key, "missing"
    if details["type"] == "unexpected_keyword_argument":
        return key, _unknown(key)
    problem = {
        "dataclass_type": "expected keys and values",
        "tuple_type": "expected a list",
        "bool_parsing": "expected true or false",
    }.get(details["type"], details["msg"].removeprefix("Value error, ").replace("Input should be", "expected"))
    return key, f"{problem}, not {details['input']!r:.60}"


def _origin(document: Document, key: str) -> str:
    if key in document.changed:  # a problem with the section as a whole
        return "setting "
    while key and key not in document.lines:
        key = key.rpartition(".")[0]
    if not key:
        return f"{document.source}: "
    line = document.lines[key]
    return f"{document.source}:{line}: " if line else "setting "
