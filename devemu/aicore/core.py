"""The core that the calling code runs on."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from devemu.aicore.printer import Printer

CoreKind = Literal["aic", "aiv"]


@dataclass
class Core:
    kind: CoreKind
    printer: Printer
    id: int = -1
    """Its logical id in the current launch."""


running_core: ContextVar[Core | None] = ContextVar("running_core", default=None)


def _this_core(caller: str) -> Core:
    core = running_core.get()
    if core is None:
        raise RuntimeError(f"{caller} works only in code that a core runs: a leaf or a kernel")
    return core


def core_id() -> int:
    """The logical id of the core that runs the caller: AICs from 0, then AIVs."""
    return _this_core("core_id()").id


def core_kind() -> CoreKind:
    """Whether an "aic" or an "aiv" runs the caller."""
    return _this_core("core_kind()").kind


def printf(template: str, *values: object) -> None:
    """Print into the calling core's buffer, with C's conversions. Floats are stored as float32."""
    _this_core("printf()").printer.printf(template, *values)
