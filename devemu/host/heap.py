"""Address-space bookkeeping for a region of the shared block."""

from bisect import bisect

from devemu.machine.records import align


class Heap:
    """First fit, so that a steady workload keeps touching the same pages."""

    def __init__(self, start: int, size: int, alignment: int) -> None:
        self._alignment = alignment
        self._free = [(start, start + size)]
        self._sizes: dict[int, int] = {}
        self.used = 0

    def allocate(self, size: int) -> int | None:
        size = align(max(size, 1), self._alignment)
        for at, (start, end) in enumerate(self._free):
            if end - start >= size:
                self._free[at : at + 1] = [(start + size, end)] if start + size < end else []
                self._sizes[start] = size
                self.used += size
                return start
        return None

    def release(self, start: int) -> int:
        """Return the size that was held."""
        size = self._sizes.pop(start)
        self.used -= size
        end = start + size
        first = last = bisect(self._free, (start, end))
        if first and self._free[first - 1][1] == start:
            first -= 1
            start = self._free[first][0]
        if last < len(self._free) and self._free[last][0] == end:
            end = self._free[last][1]
            last += 1
        self._free[first:last] = [(start, end)]
        return size
