"""What a launch leaves behind."""

from dataclasses import dataclass
from typing import Literal, Self

from devemu.findings import Finding
from devemu.profile.shape import Shape
from devemu.tracing.recording import Trace


class PrintLine(str):
    """A line that a core printed, reading `core-<id> text`."""

    __slots__ = ()

    @classmethod
    def _of(cls, core: int, text: str) -> Self:
        return cls(f"core-{core} {text}")

    @property
    def core(self) -> int:
        """The logical id."""
        return int(self.partition(" ")[0].removeprefix("core-"))

    @property
    def text(self) -> str:
        return self.partition(" ")[2]


@dataclass(frozen=True)
class ThreadResult:
    """ctrl, or one of the N threads of the scheduler launch."""

    role: Literal["ctrl", "sche"]
    pid: int
    cpu: int
    """The device CPU that the policy saw."""
    host_cpu: int | None
    """Where the process is pinned."""
    index: int | None
    """0 for ctrl, 1 to S for a scheduler, -1 or above S for a surplus thread; None if it never had one."""
    status: int | None
    """What it returned; None if it never did."""
    aics: tuple[int, ...]
    """The logical ids of the cube cores that it shook hands with."""
    aivs: tuple[int, ...]
    leaves: int
    """Completed by it and its cores."""


@dataclass(frozen=True)
class Result:
    findings: list[Finding]
    """The root cause first."""
    prints: list[PrintLine]
    """By core, and for each core in the order printed."""
    log: list[str]
    """The device log, a record to an item."""
    notes: list[str]
    """Remarks on the request, such as a fault that never fired."""
    round: int
    """From 1. A direct launch is no round: it has 0 here, and no shape, threads or leaves."""
    shape: Shape | None
    threads: list[ThreadResult]
    """ctrl, then the N threads in placement order."""
    leaves: int
    """Completed."""
    blocks: int
    """Completed, in a direct launch."""
    seconds: float
    """Wall time, from submit to finish."""
    device_seconds: float
    """Time on the device clock, which passes only while everything waits."""
    trace: Trace | None = None
    """If the device traces."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def __repr__(self) -> str:
        kinds = [finding.kind for finding in self.findings]
        work = f"round {self.round}: {self.leaves} leaves" if self.round else f"a launch: {self.blocks} blocks"
        return f"<Result of {work} in {self.seconds:.3f} s, findings {kinds}>"
