"""From a launch's footprints to findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from devemu.aicore.flags import PipeID
from devemu.checker.races.areas import contested_runs, runs_in
from devemu.checker.races.detection import Detector, Race, Seen
from devemu.checker.races.reach import TooMuchWorkError
from devemu.checker.races.subjects import NamedSpan, SignalSet, Subjects
from devemu.findings import Finding
from devemu.frames import Site, quote_lines, show_site
from devemu.machine.recording.events import Footprints
from devemu.machine.recording.footprints import POLL, SET, SIGNAL, STORE, WAIT, WRITE, Footprint
from devemu.text import count

_MOST_RUNS, _MOST_CONTESTED = 20_000_000, 2_000_000
_MOST_SHOWN = 20
_TIME, _KIND, _SITE, _DETAIL = map(Footprint._fields.index, ("time", "kind", "site", "detail"))
UNCHECKED = "this launch made too many accesses to GM for races between cores to be checked in full"


class RaceSearch:
    def __init__(self, batches: Sequence[Footprints], subjects: Subjects, line_size: int) -> None:
        self._subjects = subjects
        self._line_size = line_size
        self._sites: list[Site] = []
        self._details: list[Any] = []
        parts = []
        for batch in batches:
            parts.append(np.frombuffer(batch.steps, np.int64).reshape(-1, len(Footprint._fields)).copy())
            parts[-1][:, _SITE] += len(self._sites)
            has_detail = parts[-1][:, _DETAIL] >= 0
            parts[-1][has_detail, _DETAIL] += len(self._details)
            self._sites += batch.sites
            self._details += batch.details
        steps = np.concatenate(parts)
        self._steps = steps[steps[:, _TIME].argsort(kind="stable")]
        self.is_complete = True

    def findings(self, severity: Literal["error", "warning"]) -> list[Finding]:
        said = [*self._unanswered_flags(), *map(self._describe, self._races()[:_MOST_SHOWN])]
        return [Finding(kind, message, severity) for kind, message in said]

    def _of_kind(self, *kinds: int) -> list[Footprint]:
        return list(map(Footprint._make, self._steps[np.isin(self._steps[:, _KIND], kinds)].tolist()))

    def _races(self) -> list[Race]:
        steps = self._steps
        contested = contested_runs(steps, self._line_size) if runs_in(steps) <= _MOST_RUNS else None
        self.is_complete = contested is not None and len(contested) <= _MOST_CONTESTED
        if contested is None or not len(contested):
            return []
        runs = defaultdict(list)
        for index, start, end in contested[:_MOST_CONTESTED].tolist():
            runs[index].append((start, end))
        reach = self._subjects.reach([SignalSet(step.who, step.start, step.size) for step in self._of_kind(SET)])
        detector = Detector(self._line_size, reach.orders if reach else None)
        chosen = sorted({*runs, *np.flatnonzero(np.isin(steps[:, _KIND], (SIGNAL, WAIT, POLL))).tolist()})
        try:
            for index, step in zip(chosen, map(Footprint._make, steps[chosen].tolist()), strict=True):
                detail = self._details[step.detail] if step.detail >= 0 else None
                detector.take(step, self._sites[step.site], detail, runs.get(index, []))
        except TooMuchWorkError:
            self.is_complete = False
        return list(detector.races.values())

    def _unanswered_flags(self) -> Iterator[tuple[str, str]]:
        awaited = {channel for step in self._of_kind(WAIT) for channel in self._details[step.detail]}
        unanswered: dict[Site, Footprint] = {}
        for step in self._of_kind(SIGNAL):
            channel = self._details[step.detail][0]
            if channel[0] == "flag" and channel not in awaited:
                unanswered.setdefault(self._sites[step.site], step)
        for site, step in unanswered.items():
            flag = self._details[step.detail][0][1]
            headline = f"{self._subjects.name(step.who)} at {show_site(site)}: no core waits for cross-core flag {flag}"
            yield "unpaired-flag", f"{headline}\n{quote_lines(site)}\nFix: pair each set with a cross_core_wait_flag."

    def _bytes(self, race: Race) -> str:
        def distance(span: NamedSpan) -> int:
            return max(0, span.start - race.start, race.start - span.start - span.size + 1)

        arguments = (span for seen in (race.second, race.first) for span in self._subjects.arguments(seen.step.who))
        nearest = min((*arguments, *self._subjects.tensors()), key=distance)
        return f"bytes {race.start - nearest.start}..{race.end - nearest.start} of {nearest.name}"

    def _act(self, seen: Seen, what: str) -> str:
        step = seen.step
        verb = "stores a scalar into" if step.kind == STORE else "writes" if step.kind >= WRITE else "reads"
        how = f" on {PipeID(step.pipe).name}" if step.pipe else ""
        return f"{self._subjects.name(step.who)} {verb} {what}{how} at {show_site(seen.site)}"

    def _describe(self, race: Race) -> tuple[str, str]:
        first, second, subjects = race.first, race.second, self._subjects
        if race.kind == "false-sharing":
            line = f"the cache line of {self._bytes(race)}"
            headline = f"{self._act(second, line)}, and {self._act(first, 'another part of it')}"
            why = "A line is written back whole, so one can erase the other.\n"
            why += f"Fix: keep different cores' scalars {self._line_size} bytes apart"
        elif race.lacks_dcci:
            headline = f"{self._act(second, self._bytes(race))}, after {self._act(first, 'them')}"
            side, when = ("writer", "after") if race.lacks_dcci is first else ("reader", "before")
            why = f"The {side}'s scalar cache can still hold that line.\n"
            why += f"Fix: call dcci on it {when} line {race.lacks_dcci.site[1]}"
            why += ", ahead of the barrier or flag" if side == "writer" else ", after the barrier or flag"
        else:
            hazard = " after ".join("write" if seen.step.kind >= WRITE else "read" for seen in (second, first))
            headline = f"{self._act(second, self._bytes(race))}, and {self._act(first, 'them')}, in no order ({hazard})"
            why = f"Fix: {subjects.fix}"
            if first.step.pipe and second.has_heard_from(first.step.who):
                why += f"; one that is there must wait for {PipeID(first.step.pipe).name}, and come after that line"
        others = f"\n{count(len(race.involved), *subjects.noun)} are involved." if len(race.involved) > 2 else ""
        return race.kind, f"{headline}\n{quote_lines(first.site, second.site)}\n{why}.{others}"
