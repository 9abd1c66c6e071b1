"""What can go wrong: findings, the errors that carry them, and the device's own codes."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal

from devemu.structures import dataclass

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

Severity = Literal["error", "warning"]


def harmless(text: str) -> str:
    """Escape the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@dataclass(frozen=True)
class Finding:
    """A finding is one cause of trouble. The first line of `message` names it; the rest is evidence."""

    kind: str
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return harmless(f"{self.severity}[{self.kind}]: {self.message}")


class DeviceError(Exception):
    """A launch ended with a finding of severity error.

    `findings` has the root cause first. `result` is the launch's `Result`, as far as it got.
    """

    def __init__(self, findings: Sequence[Finding], result: Any = None) -> None:
        super().__init__(findings, result)
        self.findings = list(findings)
        self.result = result

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.findings))


class DeviceWarning(RuntimeWarning):
    """A launch has a finding of severity warning, or has not done all that was asked of it."""


class InputError(ValueError):
    """The user has asked for something wrong. The command line shows it without a traceback."""


class HostLimitError(InputError):
    """The host lacks memory, descriptors, processes or disk. That says nothing about the user's code."""


UNCHECKED = "this launch made too many accesses to GM for races between cores to be checked in full"
"""A result has this note in place of findings that it may lack."""
STOPPED = "the script has stopped a launch before its end, so that one was not checked"
HOST_LIMIT = "host-limit"
"""A finding of this kind carries such an error from the device. It is raised, and never reported as a finding."""
CANNOT_CHECK = "cannot-check"
"""A finding of this kind is about code that devemu cannot follow. It too is raised, as an InputError."""


class Status(IntEnum):
    """An AICPU thread returns one of these."""

    OK = 0
    ERROR = 507000
    INVALID_RUN_MODE = 107000
    TIMEOUT_CORETASK = 107020
    TIMEOUT_SYNC_CORE_FINISH = 507014
    TIMEOUT_SYNC_AICPU_FINISH = 507017
    SCH_PARALLEL_DEVTASK_TIMEOUT = 0x7200A

    def __str__(self) -> str:
        return f"{self.value} ({self.name})"


class LogCode(IntEnum):
    """An error in the device log carries one of these."""

    TASK_WAIT_TIMEOUT = 0x72001
    HANDSHAKE_TIMEOUT = 0x72002
    READY_QUEUE_OVERFLOW = 0x72003
    CORE_TASK_EXEC_FAILED = 0x72004
    CORE_TASK_PROCESS_FAILED = 0x72005
    RINGBUFFER_WAIT_TIMEOUT = 0x72006
    ABNOMAL_LAST_WORD = 0x72007  # upstream's spelling
    SCH_PARALLEL_DEVTASK_TIMEOUT = 0x7200A
    WAIT_CTRL_TIMEOUT = 0x7200C
    CTRL_FLOW_EXEC_FAILED = 0x73001
    CTRL_INIT_FAILED = 0x73006
    CTRL_ALLOC_TIMEOUT = 0x73008
    SIGNAL_HANDLER_ABNORMAL = 0x79001
    THREAD_CPU_ALLOC_FAILED = 0x79003
    PARAM_INVALID = 0x7A005
    PARAM_CHECK_FAILED = 0x7A006
    AICPU_TASK_TIMEOUT = 0xA3000

    def __str__(self) -> str:
        return f"F{self.value:05X}"
