"""Writing to a core's print buffer, and draining it."""

import operator
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from devemu.aicore import print_format
from devemu.aicore.print_format import HEADER_SIZE, MAX_FIELD, Kind, to_bytes, value_record
from devemu.machine.actors import FIRST_CORE
from devemu.machine.interface import Memory
from devemu.machine.layout import Header, Regions
from devemu.machine.records import align
from devemu.profile.spec import Profile


class PrintBuffer:
    """Draining frees nothing: the size is a budget for one launch."""

    def __init__(self, memory: Memory, profile: Profile, regions: Regions, core: int) -> None:
        size = profile.runtime.print_buffer
        address = regions.prints + core * align(size, 8)
        self.head = memory.counters(address, 1)
        self._words = memory.array(address, 1)
        self.data = memory.bytes[address + HEADER_SIZE : address + size]
        self._header = Header(memory, 0)
        self._drained = memory.counters(self._header.actors[FIRST_CORE + core].address_of("printed"), 1)

    @property
    def written(self) -> int:
        """This is for the core itself, which needs no atomic step to read its own word."""
        return self._words[0]

    def restart(self) -> None:
        self.head.store(0, 0)
        self._drained.store(0, 0)  # upstream's reader keeps its position, and misreads later launches

    def publish(self, head: int) -> None:
        self._header.has_prints = 1
        self.head.store(0, head)

    def drain(self) -> bytes:
        start, end = self._drained.load(0), self.head.load(0)
        if start >= end:
            return b""
        self._drained.store(0, end)
        return bytes(self.data[start:end])


class Printer:
    """The core's end of its buffer."""

    def __init__(self, buffer: PrintBuffer, enabled: bool) -> None:
        self._buffer = buffer
        self._enabled = enabled
        self._accepting = enabled
        self._head = buffer.written  # the core may have had another process before
        self._diverted_to: Callable[[str], object] | None = None
        self.line_is_open = False

    @property
    def used(self) -> bool:
        return self._head > 0

    def restart(self) -> None:
        self._buffer.restart()
        self._accepting, self._head, self.line_is_open = self._enabled, 0, False

    def divert(self, write: Callable[[str], object]) -> None:
        """From now on, keep out of the buffer."""
        self._diverted_to = write

    def write(self, text: str) -> None:
        if text:
            self._append(list(_text_records(text)))
            self.line_is_open = not text.endswith("\n")

    def printf(self, template: str, *values: object) -> None:
        if template:
            self._append(list(_printf_records(template, values)))
            self.line_is_open = not template.endswith("\n")

    def dump(self, name: str, values: np.ndarray) -> None:
        if self.line_is_open:
            self.write("\n")
        kind = {"bfloat16": Kind.BF16_ELEMENT, "float16": Kind.FP16_ELEMENT}.get(values.dtype.name)
        if kind is None:
            kind = Kind.FP32_ELEMENT if values.dtype.kind == "f" else Kind.INT64_ELEMENT
            values = values.astype(np.float32 if kind is Kind.FP32_ELEMENT else np.int64)
        self._append([print_format.tensor_record(name, 0, len(values))])
        self._append(print_format.element_record(kind, at, values[at : at + 1].tobytes()) for at in range(len(values)))

    def _append(self, records: Iterable[bytes]) -> None:
        if self._diverted_to:
            self._diverted_to("".join(map(str, print_format.decode(b"".join(records)))))
            return
        data = self._buffer.data
        for record in records:
            if not self._accepting:
                break
            if self._head + len(record) + print_format.OVERFLOW_SIZE > len(data):
                record = print_format.overflow_record(len(data))
                self._accepting = False
            data[self._head : self._head + len(record)] = record
            self._head += len(record)
        self._buffer.publish(self._head)


def _text_records(text: str) -> Iterator[bytes]:
    for start in range(0, len(text), MAX_FIELD // 2):
        piece = text[start : start + MAX_FIELD // 2]
        yield value_record(Kind.TEXT, to_bytes(piece), piece)


def _printf_records(template: str, values: tuple[object, ...]) -> Iterator[bytes]:
    conversions = [match for match in print_format.CONVERSION.finditer(template) if match["letter"] != "%"]
    if len(conversions) != len(values):
        raise TypeError(f"printf: {template!r} has {len(conversions)} conversions but got {len(values)} values")
    end = 0
    for match, value in zip(conversions, values, strict=True):
        kind, raw = _encode(match["letter"], value)
        if max(match.end() - end, len(raw)) > MAX_FIELD:
            raise ValueError(f"printf: one conversion may come with at most {MAX_FIELD} characters")
        yield value_record(kind, raw, template[end : match.end()])
        end = match.end()
    yield from _text_records(template[end:].replace("%%", "%"))


def _encode(letter: str, value: Any) -> tuple[Kind, bytes]:
    match letter:
        case "d" | "i" | "u" | "x" | "X" | "o" | "p":
            whole = int(value) if isinstance(value, np.bool_) else operator.index(value)
            return Kind.POINTER if letter == "p" else Kind.INT64, struct.pack("<Q", whole % (1 << 64))
        case "f" | "F" | "e" | "E" | "g" | "G":
            with np.errstate(over="ignore"):
                return Kind.FP32, np.float32(float(value)).tobytes()
        case "c":
            return Kind.CHAR, to_bytes("%c" % (value,))  # noqa: UP031
        case "s":
            return Kind.STRING, to_bytes(str(value))
    raise ValueError(f"printf: unknown conversion %{letter}")
