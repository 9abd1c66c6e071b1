"""A core's latest accesses to GM. They show at little cost that most new ones can have no hazard."""

from collections import deque
from collections.abc import Sequence

_KEPT = 32
_FAR = 1 << 62

_Entry = tuple[int, int, int, int, int]
"""An access's number, its first address and the one past its last, and the size and pitch of its runs."""


class _Series:
    """One pipe's reads, or its writes."""

    __slots__ = ("dropped", "entries", "high", "low", "pipe", "writes")

    def __init__(self, pipe: int, writes: bool) -> None:
        self.pipe, self.writes = pipe, writes
        self.entries: deque[_Entry] = deque()
        self.dropped = 0
        """The number of the latest access that is no longer among them."""
        self.low, self.high = _FAR, 0
        """They bound all that it has touched."""


class UnderWay:
    def __init__(self) -> None:
        self._series: dict[tuple[int, bool], _Series] = {}

    def add(self, area: tuple[int, int, int, int], pipe: int, number: int, writes: bool, known: Sequence[int]) -> bool:
        """Add an access. Tell whether it surely meets none that may be incomplete, reads beside reads apart."""
        start, size, rows, pitch = area
        end = start + (rows - 1) * pitch + size
        new = number, start, end, size, pitch if rows > 1 else 0
        is_clear = True
        for series in self._series.values():
            if (writes or series.writes) and series.low < end and start < series.high:
                is_clear = is_clear and not _may_meet(series, new, known[series.pipe])
        own = self._series.get((pipe, writes)) or self._series.setdefault((pipe, writes), _Series(pipe, writes))
        own.entries.append(new)
        if len(own.entries) > _KEPT:
            own.dropped = own.entries.popleft()[0]
        if start < own.low:
            own.low = start
        if end > own.high:
            own.high = end
        return is_clear

    def clear(self) -> None:
        self._series.clear()


def _may_meet(series: _Series, new: _Entry, complete: int) -> bool:
    _, start, end, size, pitch = new
    for number, low, high, other_size, other_pitch in reversed(series.entries):
        if number <= complete:
            return False
        if low < end and start < high:
            is_beside = pitch and pitch == other_pitch and other_size <= (start - low) % pitch <= pitch - size
            if not is_beside:
                return True
    return series.dropped > complete
