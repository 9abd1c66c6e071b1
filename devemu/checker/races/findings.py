"""From a launch's footprints to findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from devemu.aicore.readings import Kept
from devemu.checker.races.areas import contested_runs, meeting_pairs, without_repeats
from devemu.checker.races.detection import Detector, Race, Seen
from devemu.checker.races.flags import Flags
from devemu.checker.races.messages import Describer
from devemu.checker.races.ordering import canonical_order, graph_order
from devemu.checker.races.reach import Reach, TooMuchWorkError
from devemu.checker.races.signals import SignalLog, SignalSet
from devemu.checker.races.subjects import Subjects
from devemu.checker.races.waits import Exemptions, Threat, rivals
from devemu.checker.sharing.history import Area, History
from devemu.findings import Finding
from devemu.frames import Site
from devemu.machine.recording.events import Footprints
from devemu.machine.recording.footprints import (
    ANSWERED,
    ATOMIC,
    READ,
    SEEN,
    SET,
    SIGNAL,
    STORE,
    WAIT,
    WAITED,
    WRITE,
    Answer,
    Footprint,
)
from devemu.machine.recording.ledger import Ledger

_MOST_RUNS, _MOST_CONTESTED = 20_000_000, 2_000_000
_MOST_SHOWN = 20
_TIME, _KIND, _SITE, _DETAIL = map(Footprint._fields.index, ("time", "kind", "site", "detail"))
_who_of = attrgetter("who")


class RaceSearch:
    def __init__(self, batches: Sequence[Footprints], subjects: Subjects, line_size: int, ledger: Ledger) -> None:
        self._subjects = subjects
        self._line_size = line_size
        self._ledger = ledger
        self._describer = Describer(subjects, line_size)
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
        self.doubts: dict[Site, str] = {}
        """What could not be decided about the wait at each site."""

    def findings(self, severity: Literal["error", "warning"]) -> list[Finding]:
        flags = Flags(self._of_kind(SIGNAL), self._of_kind(WAIT), self._details)
        detector = self._detect(flags.needs_order)
        races = sorted(detector.races.values(), key=attrgetter("writers_agree"))[:_MOST_SHOWN]
        if self.is_complete and any(flags.mixing_modes(detector.channels)):
            races = []  # they depend on which signal came first
        about_flags = [Finding(kind, message, severity) for kind, message in self._about_flags(flags, detector)]
        return [*about_flags, *(self._finding(race, severity) for race in races)]

    def _finding(self, race: Race, severity: Literal["error", "warning"]) -> Finding:
        return Finding(race.kind, self._describer.race(race), "warning" if race.writers_agree else severity)

    def races_between_writes(self, severity: Literal["error", "warning"]) -> list[Finding]:
        """In a launch that is stuck, a wait cannot be told from a racy read."""
        races = self._detect(False).races.values()
        between = [race for race in races if {race.first.step.kind, race.second.step.kind} <= {WRITE, STORE, ATOMIC}]
        return [self._finding(race, severity) for race in between[:_MOST_SHOWN]]

    def _of_kind(self, *kinds: int) -> list[Footprint]:
        is_wanted = (self._steps[:, _KIND, None] == kinds).any(axis=1)  # np.isin takes long to get going
        return list(map(Footprint._make, self._steps[is_wanted].tolist()))

    def _seen(self, step: Footprint) -> Seen:
        return Seen(step, self._sites[step.site], self._details[step.detail] if step.detail >= 0 else None, {})

    def _detect(self, needs_signals: bool) -> Detector:
        steps = self._steps
        contested = contested_runs(steps, self._line_size, _MOST_RUNS)
        # The runs come in the order of their steps. A wait exempts some addresses, so then no two are alike.
        if contested is not None and not np.diff(contested[:, 0]).all() and ANSWERED not in steps[:, _KIND]:
            contested = without_repeats(steps, contested, self._line_size)
        self.is_complete = contested is not None and len(contested) <= _MOST_CONTESTED
        if contested is not None and self.is_complete and self._is_ordered_by_graph(contested):
            return Detector(self._line_size, None)
        runs = defaultdict(list)
        for index, start, end in contested[:_MOST_CONTESTED].tolist() if contested is not None else ():
            runs[index].append((start, end))
        if not runs and not needs_signals:
            return Detector(self._line_size, None)
        reach = self._reach()
        detector = Detector(self._line_size, reach.orders if reach else None)
        indices = sorted({*runs, *np.flatnonzero(np.isin(steps[:, _KIND], (SIGNAL, WAIT, SEEN))).tolist()})
        chosen = list(map(Footprint._make, steps[indices].tolist()))
        answers = [(step, self._details[step.detail]) for step in sorted(self._of_kind(ANSWERED), key=_who_of)]
        exemptions = Exemptions(answers)
        try:
            for at in graph_order(chosen, reach) if reach else canonical_order(chosen, self._details):
                step = chosen[at]
                detail = self._details[step.detail] if step.detail >= 0 else None
                detector.take(step, self._sites[step.site], detail, exemptions.racing(step, runs.get(indices[at], [])))
        except TooMuchWorkError:
            self.is_complete = False
        self._find_rivals(detector, answers)
        return detector

    def _reach(self) -> Reach | None:
        sets = [SignalSet(each.who, each.time, each.start, each.size, each.pitch) for each in self._of_kind(SET)]
        order = self._subjects.order(SignalLog(sets, {each.who: each.time for each in self._of_kind(WAITED)}))
        self.is_complete &= order is None or order.is_settled
        return order.reach if order else None

    def _is_ordered_by_graph(self, contested: np.ndarray) -> bool:
        """Tell whether only plain leaves meet, each after the other by the graph. Then there is nothing to detect."""
        is_plain = not self._details and np.isin(self._steps[:, _KIND], (READ, WRITE, SET, WAITED)).all()
        pairs = meeting_pairs(self._steps, contested) if is_plain and len(contested) else None
        try:
            if pairs is None or (reach := self._reach()) is None:
                return False
            return all(reach.orders(earlier, later) for earlier, later in pairs)
        except TooMuchWorkError:
            return False

    def _find_rivals(self, detector: Detector, answers: list[tuple[Footprint, Answer]]) -> None:
        if not answers:
            return
        history = History(self._ledger)
        history.catch_up()
        writes_in_order = self._of_kind(WRITE, STORE, ATOMIC)
        writes = {(step.who, step.pipe, step.visible): step for step in writes_in_order}
        flags = {(each.start, each.end) for _, answer in answers for each in answer.awaited}

        @cache
        def is_result(kept: Kept, who: int) -> bool:
            """An answer that another core waits for is none, and nor is what has been overwritten."""
            if any(start < kept.end and kept.start < end for start, end in flags):
                return False
            return not any(
                step.time > kept.time
                and (step.kind != STORE or step.who != who)
                and Area(step.start, step.size, step.rows, step.pitch).overlaps(kept.start, kept.end)
                for step in writes_in_order
            )

        for step, answer in answers:
            found = rivals(history, step, detector.epochs[step.who][step.epoch], answer)
            for write, awaited, threat, changed in sorted(found, key=lambda rival: (rival.write.who, rival.write.pipe)):
                if not (written := writes.get((write.who, write.pipe, write.number))):
                    continue
                rival, wait = self._seen(written), self._seen(step)._replace(detail=threat)
                if threat is not Threat.PASSES_IT:
                    detector.report("core-race", rival, wait, awaited.start, awaited.end)
                elif kept := next((each for each in changed if is_result(each, step.who)), None):
                    detector.report("core-race", rival, wait._replace(detail=kept), awaited.start, awaited.end)
                else:
                    self.doubts.setdefault(wait.site, self._describer.passed(wait, rival))

    def _about_flags(self, flags: Flags, detector: Detector) -> Iterator[tuple[str, str]]:
        said: dict[tuple[str, Site], str] = {}
        for signal, channel, waiters in flags.unanswered():
            if ("unpaired-flag", site := self._sites[signal.site]) not in said:
                said["unpaired-flag", site] = self._describer.unanswered(self._seen(signal), channel, waiters)
        for one, other, flag in flags.mixing_modes(detector.channels) if self.is_complete else ():
            if ("unpaired-flag", site := self._sites[other.site]) not in said:
                said["unpaired-flag", site] = self._describer.mixed_modes(self._seen(one), self._seen(other), flag)
        for signal, wait, flag in flags.overflowing(detector.channels) if self.is_complete else ():
            if ("limit-exceeded", site := self._sites[signal.site]) not in said:
                said["limit-exceeded", site] = self._describer.overflow(self._seen(signal), self._seen(wait), flag)
        return ((kind, message) for (kind, _), message in said.items())
