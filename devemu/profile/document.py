"""A profile's YAML, read as plain text values with the line of each key.

Nothing is constructed from tags and no scalar is interpreted here, so `010`, `1:30` and `no` reach
the key that knows what they mean as the user wrote them.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from devemu.findings import InputError

_MAX_BYTES = 1 << 20
_MAX_DEPTH = 8
_MAX_VALUES = 20_000
_NULLS = {"", "~", "null", "Null", "NULL"}


@dataclass
class Document:
    source: str
    values: Any = None
    lines: dict[str, int] = field(default_factory=dict)
    """By dotted key; 0 where a setting has replaced the file's value."""
    changed: set[str] = field(default_factory=set)
    """The sections that settings have touched."""


def read_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the profile {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path}: a profile may have at most 1 MiB")
    return read_text(data, str(path))


def read_text(text: str | bytes, source: str) -> Document:
    document = Document(source)
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " (indent with spaces, not tabs)" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{source}: not text in UTF-8, or in UTF-16 with a byte-order mark") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {_MAX_DEPTH} deep") from None
    if root is not None:
        document.values = _Converter(document).convert(root, ())
    return document


class _Converter:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._count = 0

    def _refuse(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self._document.source}:{node.start_mark.line + 1}: {problem}")

    def convert(self, node: yaml.Node, path: tuple[str, ...]) -> Any:
        self._count += 1  # aliases are counted each time that they are used
        if len(path) > _MAX_DEPTH or self._count > _MAX_VALUES:
            raise self._refuse(node, f"nested more than {_MAX_DEPTH} deep, or over {_MAX_VALUES} values")
        if isinstance(node, yaml.ScalarNode):
            return None if node.value in _NULLS and not node.style else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, str(at))) for at, item in enumerate(node.value)]
        mapping = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._refuse(key_node, "a key must be a plain name")
            key = key_node.value.lower()
            dotted = ".".join((*path, key))
            if key in mapping:
                raise self._refuse(key_node, f"{dotted} is already set on line {self._document.lines[dotted]}")
            self._document.lines[dotted] = key_node.start_mark.line + 1
            mapping[key] = self.convert(value_node, (*path, key))
        return mapping
