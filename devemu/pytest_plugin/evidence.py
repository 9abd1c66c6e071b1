"""What one test's launches have left: for pytest's warnings, a failure's report and the JUnit file."""

import os
import sys
import warnings
from collections import defaultdict, deque
from collections.abc import Collection
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import devemu
from devemu.diagnosis.reports import PrintLine
from devemu.findings import UNCHECKED, DeviceWarning, Finding, harmless
from devemu.frames import Site
from devemu.host.device import Device, launcher_of
from devemu.host.launch.concluding import missed
from devemu.host.results import Result
from devemu.machine.faults import Fault
from devemu.profile.spec import Profile
from devemu.pytest_plugin.choices import Keywords, shown

if TYPE_CHECKING:
    from devemu.pytest_plugin.shapes import LaunchShape

_PACKAGE = os.path.dirname(devemu.__file__) + os.sep
_FINDINGS_KEPT = 100
_PRINTS_KEPT = 50
_RESULTS_AT_EACH_END = 6


class Evidence:
    def __init__(self, keeps_results: bool) -> None:
        self.keywords: Keywords | None = None
        """How the test's device was made, or its shape. It is None if the test has neither."""
        self.chip: tuple[Profile, str] | None = None
        """Its profile, and its policy's name."""
        self.shape: LaunchShape | None = None
        self.launches = 0
        self.findings: dict[Finding, str] = {}
        """Each comes with the first launch that had it."""
        self.notes: dict[str, None] = {}
        self._keeps_results = keeps_results
        self._first: list[tuple[int, str, Result]] = []
        self._last: deque[tuple[int, str, Result]] = deque(maxlen=_RESULTS_AT_EACH_END)
        self._prints: list[PrintLine] = []
        self._printed = 0
        self._unfired: dict[Fault, str] = {}
        self._unissued: dict[str, None] = {}
        self._for_the_end: dict[str, None] = {}
        """Warnings that belong to no line of the test, or that would have taken the place of a launch's error."""
        self._issued: dict[str, dict[Any, Any]] = defaultdict(dict)
        """By file: the registry with which Python leaves out repeats, as its filters say."""

    def begin(self, device: Device, keywords: Keywords) -> None:
        self.keywords = keywords
        self.chip = device.profile, device.policy
        for fault in launcher_of(device).configuration.faults:
            self._unfired[fault] = (
                f"the fault {fault.text} never fired: the test ran no round {fault.round} "
                "(a round is a graph's launch; faults never apply to a kernel that is launched directly)"
            )

    def begin_shape(self, shape: "LaunchShape") -> None:
        self.shape = shape
        if self.keywords is None:
            self.keywords, self.chip = {"seed": 0} | shape.keywords | {"block_dim": shape.block_dim}, shape.chip

    def take(self, result: Result) -> None:
        self.launches += 1
        name = f"round {result.round}" if result.round else f"launch {self.launches}"
        for finding in result.findings:
            if finding not in self.findings and (len(self.findings) < _FINDINGS_KEPT or not result.ok):
                self.findings[finding] = name
            if result.ok:
                self._unissued[str(finding)] = None
            elif finding.severity == "warning":
                self._for_the_end[str(finding)] = None
        self._take_notes(result)
        if latest := _last_of_each_core(result.prints):
            self._prints = (self._prints + latest)[-max(_PRINTS_KEPT, len(latest)) :]
        self._printed += len(result.prints)
        if self._keeps_results:
            is_early = len(self._first) < _RESULTS_AT_EACH_END - result.ok  # the last place waits for a failure
            (self._first if is_early else self._last).append((self.launches, name, result))

    def _take_notes(self, result: Result) -> None:
        for fault in [each for each in self._unfired if each.round == result.round and result.threads]:
            if missed(fault) in result.notes:
                self._unfired[fault] = missed(fault)
            else:
                del self._unfired[fault]
        for note in result.notes:
            if note not in self.notes and len(self.notes) < _FINDINGS_KEPT:
                self.notes[note] = None
        if UNCHECKED in result.notes:
            (self._unissued if result.ok else self._for_the_end)[UNCHECKED] = None

    def results(self) -> list[tuple[str, Result]]:
        """Return the first and the last few, and the first failure between them."""
        return [(name, result) for _, name, result in sorted([*self._first, *self._last], key=lambda each: each[0])]

    def warn(self, site: Site | None = None) -> None:
        """Issue the warnings that are due, by default from the user's line that is running."""
        __tracebackhide__ = True  # from pytest's reports
        texts, self._unissued = self._unissued, {}
        for text in texts:
            file, line = (site or _callers_site())[:2]
            warnings.warn_explicit(text, DeviceWarning, file, line, registry=self._issued[file])

    def add_warning(self, text: str) -> None:
        self._for_the_end[harmless(text)] = None

    def expect_no_faults(self) -> None:
        self._unfired.clear()

    def end(self, site: Site) -> None:
        __tracebackhide__ = True
        for text in self._unfired.values():
            self.add_warning(text)
        self._unfired.clear()
        self._unissued |= self._for_the_end
        self._for_the_end.clear()
        self.warn(site)

    def texts(self, shown_above: Collection[Finding] = ()) -> dict[str, str]:
        """Return the findings, notes and prints, of those that there are."""
        left_out = self._printed - len(self._prints)
        parts = {
            "findings": [
                f"{name}: {each.severity}[{each.kind}], as raised above" if each in shown_above else f"{name}: {each}"
                for each, name in self.findings.items()
            ],
            "notes": list(self.notes),
            "prints": [f"({left_out} earlier lines are left out)", *self._prints] if left_out else self._prints,
        }
        return {title: harmless("\n".join(lines)) for title, lines in parts.items() if lines}

    def sections(self, raised: Collection[Finding]) -> list[tuple[str, str]]:
        """The traceback above them has the findings that were raised."""
        texts = self.texts(raised).items()
        return [(f"devemu {title.replace('prints', 'core prints')}", text) for title, text in texts]

    def properties(self) -> list[tuple[str, str]]:
        keywords = (self.keywords or {}).items()
        stated = {name: shown(value) for name, value in keywords if name != "trace" and value is not None}
        if self.chip:
            stated |= {"profile": self.chip[0].name, "policy": self.chip[1]}
        return [(f"devemu.{name}", harmless(value)) for name, value in (stated | self.texts()).items()]


def _last_of_each_core(prints: list[PrintLine]) -> list[PrintLine]:
    """Give the cores equal shares of what is kept, and each at least a line: any can be the one that has failed."""
    by_core = [list(lines) for _, lines in groupby(prints, attrgetter("core"))]
    share = 1
    while share < _PRINTS_KEPT and sum(min(share + 1, len(lines)) for lines in by_core) <= _PRINTS_KEPT:
        share += 1
    return [line for lines in by_core for line in lines[-share:]]


def _callers_site() -> Site:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
