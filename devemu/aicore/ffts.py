"""Cross-core flags, and the hard barrier that is built from them.

Each core counts the signals that it has sent. A signal is complete once all of its senders have reached that count.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from devemu.aicore.core import Core
from devemu.aicore.flags import PipeID
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.records import Recorder
from devemu.aicore.rules import RuleError
from devemu.frames import Site, is_ascend_c
from devemu.machine.kernels import Geometry
from devemu.machine.layout import FLAG_IDS
from devemu.machine.waits import Wait

MOST_PENDING = 15
BARRIER_FLAGS = _ALL_AICS, _AIVS_TO_AIC, _AIC_TO_AIVS, _ALL_AIVS = 11, 12, 13, 14
_MATMUL_FLAGS = range(8)
"""Ascend C's Matmul answers each vector core on a flag of that core's own. The other gets it too, and never waits."""


class Mode(IntEnum):
    SAME_KIND = 0
    PAIR = 1
    CLUSTER = 2


MODES = tuple(Mode)
"""An enum is slow to go through."""


class SyncCoreType(IntEnum):
    AIVOnly = 0
    AICOnly = 1
    Mix = 2


class FlagChannel(NamedTuple):
    """The signals that complete together."""

    flag: int
    mode: int
    cluster: int | None
    from_aic: bool
    number: int
    """It counts from 1, for each flag and mode."""
    receivers: int


class CrossCore:
    def __init__(
        self, core: Core, geometry: Geometry | None, recorder: Recorder, front_end: FrontEnd, has_matmul_flags: bool
    ) -> None:
        """Without a geometry this is a graph's leaf, and the sync unit counts every core of the chip."""
        self._core = core
        self._recorder = recorder
        self._front_end = front_end
        self._for_one = _MATMUL_FLAGS if has_matmul_flags else range(0)
        self._records = records = core.header.ffts.cores
        self._stride = records[0].size // 8
        self._counts = core.header.memory.counters(records[0].address, self._stride * len(records))
        chip_aics, ratio = core.profile.cores.aic, core.profile.cores.aivs_per_aic
        self._geometry = geometry = geometry or Geometry(chip_aics, 1, ratio)
        wave = geometry.wave(chip_aics, ratio)
        step = ratio if geometry.is_mix and geometry.aivs == 1 else 1
        aivs = range(chip_aics, chip_aics + wave * geometry.aivs * step, step)
        cluster = core.number if core.kind == "aic" else (core.number - chip_aics) // ratio
        first = chip_aics + ratio * cluster
        pair = [each for each in range(first, first + ratio) if each in aivs]
        self._cluster = cluster
        cube = [cluster] if geometry.aics else []
        # For each mode: whose signals this core waits for. They are also those whom its own signals reach.
        self._peers: dict[Mode, Sequence[int]] = {
            Mode.SAME_KIND: range(wave) if core.kind == "aic" else aivs,
            Mode.PAIR: pair if core.kind == "aiv" else [],
            Mode.CLUSTER: pair if core.kind == "aic" else cube,
        }
        self._pair_size = len(pair)
        self._places: dict[tuple[Mode, int], list[int]] = {}
        """Those of the peers' counts."""
        self._taken: dict[int, list[int]] = defaultdict(lambda: [0] * len(Mode))
        """For each flag, how many signals of each mode this core has consumed."""
        # Blocks of a later wave cannot signal before this one's have ended.
        self._all_resident = geometry.blocks == wave

    def signal(self, mode: Mode, flag: int, pipe: PipeID = PipeID.PIPE_S, site: Site | None = None) -> None:
        if self._recorder.observer:
            number = self._counts.load(self._at(self._core.number, mode, flag)) + 1
            channel = self._channel(mode, flag, number, self._core.kind == "aic")
            self._recorder.signal("ffts_cross_core_sync", channel, pipe, site)
        sent = self._counts.fetch_add(self._at(self._core.number, mode, flag), 1) + 1
        if mode is not Mode.SAME_KIND or self._completed(mode, flag) >= sent:
            for peer in self._peers[mode]:
                self._records[peer].news.fetch_add(1)

    def wait(self, flag: int, why: Wait = Wait.CROSS_CORE_FLAG, pipe: PipeID = PipeID.PIPE_S) -> None:
        """The whole core stops here, but the wait orders only what follows it on `pipe`."""
        core, site = self._core, self._recorder.site()
        if not self._geometry.has_ffts:
            core.hang(why, "an FFTS context, which AIV_ONLY and AIC_ONLY kernels lack: use a MIX_* kernel type", site)
        own = self._records[core.number]
        wanted = own.consumed[flag] + 1

        def pending(_: int = 0) -> int:
            return max(0, sum([self._completed(mode, flag) for mode in MODES]) - wanted + 1)

        note = why.text if why is Wait.SYNCALL else self._describe(flag, site)
        core.wait_until(pending, own.news, why=why, note=note, site=site)
        is_checked = self._recorder.observer is not None  # the checker asks instead whether it can overflow
        if not is_checked and (count := pending()) > MOST_PENDING:
            raise RuleError("limit-exceeded", f"cross-core flag {flag} has {count} signals; it holds {MOST_PENDING}")
        own.consumed[flag] = wanted
        if self._recorder.observer:
            self._recorder.waited("wait_flag_dev", self._consume(flag, wanted), pipe=pipe)

    def _channel(self, mode: Mode, flag: int, number: int, from_aic: bool) -> FlagChannel:
        if mode is Mode.SAME_KIND:
            return FlagChannel(flag, int(mode), None, from_aic, number, len(self._peers[mode]))
        receivers = self._pair_size if (from_aic and flag not in self._for_one) or mode is Mode.PAIR else 1
        return FlagChannel(flag, int(mode), self._cluster, from_aic, number, receivers)

    def _consume(self, flag: int, wanted: int) -> FlagChannel:
        """Return the signal that has ended a wait. If those of several modes can have, the checker reports that."""
        taken, is_aic = self._taken[flag], self._core.kind == "aic"
        while sum(taken) < wanted:  # more than once if an earlier block on this core has used the flag
            mode = next(each for each in MODES if self._completed(each, flag) > taken[each])
            taken[mode] += 1
        return self._channel(mode, flag, taken[mode], not is_aic if mode is Mode.CLUSTER else is_aic)

    def sync_all(self, members: SyncCoreType) -> None:
        """A core of a kind that is no member passes through."""
        is_aic = self._core.kind == "aic"
        if members is SyncCoreType.Mix and self._geometry.is_mix:
            if is_aic:
                self.wait(_AIVS_TO_AIC, Wait.SYNCALL)
                self._meet(_ALL_AICS)
                self.signal(Mode.CLUSTER, _AIC_TO_AIVS)
            else:
                self.signal(Mode.CLUSTER, _AIVS_TO_AIC)
                self.wait(_AIC_TO_AIVS, Wait.SYNCALL)
        elif members is not (SyncCoreType.AIVOnly if is_aic else SyncCoreType.AICOnly):
            self._meet(_ALL_AICS if is_aic else _ALL_AIVS)

    def _describe(self, flag: int, site: Site) -> str:
        if cause := self._front_end.cause_of(name := f"cross-core flag {flag}"):
            return f"{name}; {cause}"
        if flag in BARRIER_FLAGS and is_ascend_c(site):
            return f"{name}, which is SyncAll's: every block must get to that call"
        partners = "all its cluster's vector cores" if self._core.kind == "aic" else "its cube core"
        if not self._peers[Mode.CLUSTER]:
            partners = "a core of the other kind, which only a MIX_AIC_1_* kernel has"
        return f"{name}: all cores of its kind set that in mode 0, or in mode 2 {partners}"

    def _meet(self, flag: int) -> None:
        self.signal(Mode.SAME_KIND, flag)
        self.wait(flag, Wait.SYNCALL)

    def _at(self, core: int, mode: Mode, flag: int) -> int:
        return core * self._stride + mode * FLAG_IDS + flag

    def _completed(self, mode: Mode, flag: int) -> int:
        if not self._all_resident and mode is Mode.SAME_KIND:
            return 0
        load, first = self._counts.load, self._at(0, mode, flag)
        peers = self._peers[mode]
        if not peers or not load(first + peers[0] * self._stride):  # a flag is seldom used in several modes
            return 0
        if (counts := self._places.get((mode, flag))) is None:
            counts = self._places[mode, flag] = [first + peer * self._stride for peer in peers]
        return min(map(load, counts))
