"""What is known about each stretch of a memory, at a cost that follows the accesses and not the bytes."""

from bisect import bisect_right
from typing import Any


class Stretch:
    __slots__ = ("mark", "reads", "write")

    def __init__(self, write: Any, reads: dict[Any, Any], mark: Any) -> None:
        self.write = write
        """The last write, or None."""
        self.reads = reads
        """Each reader's last read since then."""
        self.mark = mark
        """The user's own, and never changed in place."""


class Shadow:
    def __init__(self, mark: Any = None) -> None:
        self.starts = [-(1 << 62)]
        self.stretches = [Stretch(None, {}, mark)]

    def cut(self, address: int) -> int:
        """Return the index of the stretch that starts there."""
        at = bisect_right(self.starts, address)
        if self.starts[at - 1] == address:
            return at - 1
        whole = self.stretches[at - 1]
        self.starts.insert(at, address)
        self.stretches.insert(at, Stretch(whole.write, whole.reads.copy(), whole.mark))
        return at

    def within(self, start: int, end: int) -> range:
        return range(self.cut(start), self.cut(end))

    def overwrite(self, indices: range, write: Any, mark: Any) -> None:
        if len(indices) > 1:
            del self.starts[indices.start + 1 : indices.stop], self.stretches[indices.start + 1 : indices.stop]
        self.stretches[indices.start] = Stretch(write, {}, mark)
