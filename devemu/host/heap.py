"""Address-space bookkeeping for a region of shared memory."""

from bisect import bisect_left, insort

from devemu.machine.records import align


class Heap:
    """It allocates by best fit, so that a steady workload keeps touching the same pages.

    Only `_sizes` is the truth. The rest is an index of the holes, made again if Ctrl-C has broken into a change.
    """

    def __init__(self, start: int, size: int, alignment: int) -> None:
        self._region = range(start, start + size)
        self._alignment = alignment
        self._sizes: dict[int, int] = {}
        self._is_changing = True
        self._mend()

    def _mend(self) -> None:
        if not self._is_changing:
            return
        self.used = sum(self._sizes.values())
        self._hole_ends: dict[int, int] = {}
        self._hole_starts: dict[int, int] = {}
        self._holes_of_size: dict[int, dict[int, None]] = {}
        self._hole_sizes: list[int] = []
        end = self._region.start
        for start, size in sorted(self._sizes.items()):
            self._add_hole(end, start)
            end = start + size
        self._add_hole(end, self._region.stop)
        self._is_changing = False

    def allocate(self, size: int) -> int | None:
        self._mend()
        size = align(max(size, 1), self._alignment)
        at = bisect_left(self._hole_sizes, size)
        if at == len(self._hole_sizes):
            return None
        self._is_changing = True
        start, _ = self._holes_of_size[self._hole_sizes[at]].popitem()
        self._add_hole(start + size, self._remove_hole(start))
        self._sizes[start] = size
        self.used += size
        self._is_changing = False
        return start

    def size_at(self, start: int) -> int:
        return self._sizes[start]

    def release(self, start: int) -> range:
        """Return the hole that the span is now part of."""
        self._mend()
        self._is_changing = True
        size = self._sizes.pop(start)
        self.used -= size
        end = start + size
        if start in self._hole_starts:
            start = self._hole_starts[start]
            self._remove_hole(start)
        if end in self._hole_ends:
            end = self._remove_hole(end)
        self._add_hole(start, end)
        self._is_changing = False
        return range(start, end)

    def holes(self) -> list[range]:
        self._mend()
        return [range(start, end) for start, end in self._hole_ends.items()]

    def _add_hole(self, start: int, end: int) -> None:
        if start < end:
            self._hole_ends[start], self._hole_starts[end] = end, start
            if end - start not in self._holes_of_size:
                self._holes_of_size[end - start] = {}
                insort(self._hole_sizes, end - start)
            self._holes_of_size[end - start][start] = None

    def _remove_hole(self, start: int) -> int:
        """Return its end."""
        end = self._hole_ends.pop(start)
        del self._hole_starts[end]
        alike = self._holes_of_size[end - start]
        alike.pop(start, None)
        if not alike:
            del self._holes_of_size[end - start]
            del self._hole_sizes[bisect_left(self._hole_sizes, end - start)]
        return end
