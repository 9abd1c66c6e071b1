"""The notations for sizes, durations and sets of ids, read and written."""

import re
from collections.abc import Iterable
from fractions import Fraction
from itertools import groupby

from devemu.findings import InputError

MAX_ID = 1023

_BYTES = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_QUANTITY = re.compile(r"(\d{1,20}(?:\.\d{1,9})?) *([^\W\d]*)")
_RANGE = re.compile(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?")


def parse_integer(value: object) -> int:
    """Decimal, or hexadecimal after 0x. A leading zero does not mean octal."""
    text = str(value).strip().lower()
    try:
        return int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        raise InputError("expected a whole number") from None


def parse_architecture(value: object) -> int:
    number = parse_integer(value)
    return 3510 if number == 3101 else number


def _parse_quantity(value: object, units: dict[str, int], example: str) -> int:
    match = _QUANTITY.fullmatch(" ".join(str(value).replace("\u00b5", "u").replace("\u03bc", "u").split()))
    scale = {unit.lower(): scale for unit, scale in units.items()}.get(match[2].lower()) if match else None
    if not match or not scale:
        raise InputError(f"expected {example} (units: {', '.join(filter(None, units))})")
    return round(Fraction(match[1]) * scale)


def parse_size(value: object) -> int:
    """In bytes."""
    return _parse_quantity(value, {"": 1, **_BYTES}, "a size such as '192 KiB'")


def parse_duration(value: object) -> int:
    """In nanoseconds. The unit is required."""
    return _parse_quantity(value, _NANOSECONDS, "a duration such as '50 ms'")


def parse_id_list(text: str) -> tuple[int, ...]:
    """`3,5-7,3`, with its order and repeats."""
    ids: list[int] = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last <= MAX_ID or len(ids) > MAX_ID:
            raise InputError(f"expected ids from 0 to {MAX_ID}, such as '3-8' or '3,4,6'")
        ids.extend(range(first, last + 1))
    return tuple(ids)


def parse_id_set(text: str) -> tuple[int, ...]:
    """`3,4,6-8` or the mask `0x1f8`, as sorted ids."""
    if re.fullmatch(r"0x[0-9a-f]{1,256}", text.strip().lower()):
        return tuple(bit for bit, digit in enumerate(reversed(f"{int(text, 16):b}")) if digit == "1")
    return tuple(sorted(set(parse_id_list(text))))


def _write_quantity(value: int, units: dict[str, int]) -> str:
    unit, scale = next(each for each in reversed(units.items()) if not value % each[1] and each[1] <= max(value, 1))
    return f"{value // scale} {unit}"


def write_size(size: int) -> str:
    """Exactly, where `show_size` rounds."""
    return _write_quantity(size, _BYTES)


def write_duration(nanoseconds: int) -> str:
    return _write_quantity(nanoseconds, _NANOSECONDS)


def _show_quantity(value: int, units: dict[str, int]) -> str:
    unit, scale = max(units.items(), key=lambda item: item[1] if item[1] <= value else 0)
    return f"{round(value / scale, 2):g} {unit}"


def show_size(size: int) -> str:
    return _show_quantity(size, _BYTES)


def show_duration(nanoseconds: int) -> str:
    return _show_quantity(nanoseconds, _NANOSECONDS) if nanoseconds else "0 s"


def show_ids(ids: Iterable[int]) -> str:
    """`3-5, 8`."""
    runs = groupby(enumerate(sorted(set(ids))), key=lambda pair: pair[1] - pair[0])
    spans = [[each for _, each in run] for _, run in runs]
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans) or "none"
