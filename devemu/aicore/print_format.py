"""The records of a core's print buffer, as PyPTO's aicore_print.h lays them out.

A buffer is `head` and `tail` (i64 each), then data. A record is a type byte, a body and a zero byte.
"""

import re
import struct
from collections.abc import Iterator
from enum import IntEnum

HEADER_SIZE = 16
OVERFLOW_SIZE = 10
MAX_FIELD = 8000
"""Longer text goes into several records: lengths are i16, and a character takes up to four bytes."""

CONVERSION = re.compile(r"%(?P<flags>[-+ #0]*\d{0,3}(?:\.\d{1,3})?)(?:hh|h|ll|l|z)?(?P<letter>.?)", re.DOTALL)


class Kind(IntEnum):
    TEXT = 1
    FP32 = 2
    INT64 = 3
    CHAR = 4
    STRING = 5
    POINTER = 6
    TENSOR = 9
    FP32_ELEMENT = 10
    INT64_ELEMENT = 11
    BF16_ELEMENT = 12
    FP16_ELEMENT = 13
    OVERFLOW = 14


_ELEMENTS = {Kind.FP32_ELEMENT: "<qf", Kind.INT64_ELEMENT: "<qq", Kind.BF16_ELEMENT: "<qH", Kind.FP16_ELEMENT: "<qe"}


def _field(data: bytes) -> bytes:
    return struct.pack("<h", len(data)) + data


def to_bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def value_record(kind: Kind, value: bytes, template: str) -> bytes:
    return bytes([kind]) + _field(value) + _field(to_bytes(template) + b"\0") + b"\0"


def tensor_record(name: str, begin: int, end: int) -> bytes:
    return bytes([Kind.TENSOR]) + _field(to_bytes(name) + b"\0") + struct.pack("<qqx", begin, end)


def element_record(kind: Kind, index: int, raw: bytes) -> bytes:
    return struct.pack("<Bq", kind, index) + raw + b"\0"


def overflow_record(capacity: int) -> bytes:
    return struct.pack("<Bqx", Kind.OVERFLOW, capacity)


def decode(data: bytes) -> Iterator[str | int]:
    """Yield the text of each record; for the overflow record, the size of the data area."""
    at = 0

    def field() -> bytes:
        nonlocal at
        (length,) = struct.unpack_from("<h", data, at)
        at += 2 + length
        return data[at - length : at]

    while at < len(data):
        kind = Kind(data[at])
        at += 1
        if kind is Kind.OVERFLOW:
            yield struct.unpack_from("<q", data, at)[0]
            at += 8
        elif kind is Kind.TENSOR:
            name = field()[:-1].decode()
            yield "{}[{}:{}]\n".format(name, *struct.unpack_from("<qq", data, at))
            at += 16
        elif layout := _ELEMENTS.get(kind):
            index, value = struct.unpack_from(layout, data, at)
            if kind is Kind.BF16_ELEMENT:
                (value,) = struct.unpack("<f", struct.pack("<I", value << 16))
            yield f"[{index}] {value if kind is Kind.INT64_ELEMENT else format(value, '.8g')}\n"
            at += struct.calcsize(layout)
        else:
            yield _render(kind, field(), field()[:-1].decode())
        at += 1


def _render(kind: Kind, raw: bytes, template: str) -> str:
    if kind is Kind.TEXT:
        return raw.decode()

    def convert(match: re.Match[str]) -> str:
        letter = match["letter"]
        value: object
        if letter == "%":
            return "%"
        if kind is Kind.FP32:
            (value,) = struct.unpack("<f", raw)
        elif kind in (Kind.CHAR, Kind.STRING):
            value, letter = raw.decode(), "s"
        else:
            value = int.from_bytes(raw, "little", signed=letter in "di")
        return f"%#{match['flags']}x" % value if letter == "p" else f"%{match['flags']}{letter}" % value

    return CONVERSION.sub(convert, template)
