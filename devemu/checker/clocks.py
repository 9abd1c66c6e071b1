"""Happens-before among one core's pipes, as vector clocks."""

from typing import NamedTuple

from devemu.aicore.flags import PipeID
from devemu.frames import Site

_S, _V, _M = PipeID.PIPE_S.value, PipeID.PIPE_V.value, PipeID.PIPE_M.value
_PIPES = [pipe.value for pipe in PipeID if pipe is not PipeID.PIPE_ALL]
_WIDTH = max(_PIPES) + 1
_BESIDE_SCALAR = (_V, PipeID.PIPE_MTE2.value, PipeID.PIPE_MTE3.value)
_INSERTED = {(_V, _V), *((_S, pipe) for pipe in _BESIDE_SCALAR), *((pipe, _S) for pipe in _BESIDE_SCALAR)}

Clock = list[int]
"""For each pipe, how many of its operations are complete."""


class Access(NamedTuple):
    """An instruction that has touched memory."""

    pipe: int
    number: int
    """Its place among its pipe's instructions, from 1."""
    site: Site


class Clocks:
    def __init__(self, arch: int, auto_sync: bool, in_order: bool) -> None:
        self.issued: Clock = [0] * _WIDTH
        self.known: list[Clock] = [[0] * _WIDTH] * _WIDTH
        """For each pipe, what is complete before its next operation starts. Never changed in place."""
        self._self_ordered = (_S, _M, _V) if arch == 3510 else (_S, _M)
        self._inserted = _INSERTED if auto_sync else set()
        self._in_order = in_order

    def count(self, pipe: int, site: Site) -> Access:
        """Count one more instruction on that pipe."""
        self.issued[pipe] += 1
        return Access(pipe, self.issued[pipe], site)

    def after(self, pipe: int) -> Clock:
        """Return what is complete once that pipe's work so far is."""
        clock = self.known[pipe].copy()
        clock[pipe] = self.issued[pipe]
        return clock

    def release(self, pipe: int) -> tuple[int, ...]:
        """Return the same for other cores. The scalar unit has done whatever it issued before, dcci included."""
        clock = self.after(pipe)
        clock[_S] = self.issued[_S]
        return tuple(clock)

    def learn(self, pipe: int, clock: Clock) -> None:
        """The scalar pipe issues all work, so what it has waited for holds for every pipe."""
        known = self.known
        for each in _PIPES if pipe == _S else (pipe,):
            known[each] = [own if own > told else told for own, told in zip(known[each], clock, strict=False)]

    def meet(self) -> None:
        self.known = [self.issued.copy()] * _WIDTH

    def is_ordered_anyway(self, earlier: int, later: int) -> bool:
        """Tell whether the hardware orders two pipes, or what the compiler inserts where it sees the dependency."""
        if self._in_order or (earlier, later) in self._inserted:
            self.learn(later, self.after(earlier))
            return True
        return earlier == later and later in self._self_ordered
