"""What one core has last done to each byte that it reaches, at a cost that follows its operands and not their rows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from devemu.aicore.addresses import Space, Span
from devemu.checker.clocks import Access

_GM = Space.GM
_FAR = 1 << 62
_PAGE = 1 << 20
"""GM has a map for each so many bytes, which keeps their lists short."""
_MOST_AREAS, _MOST_LISTED = 1 << 14, 1 << 17


class Patch:
    """Bytes that have always been touched together. They need not be neighbours."""

    __slots__ = ("areas", "pieces", "reads", "write")

    def __init__(self, write: Access | None, reads: dict[Any, Access], pieces: int) -> None:
        self.write = write
        """The last write."""
        self.reads = reads
        """The accesses since then that can share the bytes: reads by pipe, and atomic stores by pipe and kind."""
        self.pieces = pieces
        """How many entries it has in the maps."""
        self.areas: list[list[Patch]] = []
        """The lists of patches that are kept for areas, and that have this one."""


Bounds = dict[Patch, list[tuple[int, int]]]


class _Map:
    """A memory in pieces, each with its start and its patch."""

    def __init__(self, untouched: Patch) -> None:
        self.starts, self.patches = [-_FAR], [untouched]
        untouched.pieces += 1

    def cut(self, address: int) -> int:
        """Return the index of the piece that starts there."""
        at = bisect_right(self.starts, address)
        if self.starts[at - 1] == address:
            return at - 1
        patch = self.patches[at - 1]
        patch.pieces += 1
        self.starts.insert(at, address)
        self.patches.insert(at, patch)
        return at


class Patches:
    def __init__(self) -> None:
        untouched = Patch(None, {}, 0)
        self._on_chip: dict[Space, _Map] = defaultdict(lambda: _Map(untouched))
        self._in_gm: dict[int, _Map] = defaultdict(lambda: _Map(untouched))
        self._areas: dict[tuple[Space, int, int, int, int], list[Patch]] = {}
        """A loop touches the same areas on the chip again and again."""
        self._listed = 0
        """How many entries their lists have. Nested areas make that quadratic."""
        self.version = 0
        """It rises when an area on the chip may have come to have other patches."""

    def forget_gm(self) -> None:
        self._in_gm.clear()

    def make_room(self) -> None:
        """Forget the areas if they are many. `of` does not, since one instruction alone can have more."""
        if len(self._areas) > _MOST_AREAS or self._listed > _MOST_LISTED:
            self._forget_areas()

    def of(self, span: Span) -> list[Patch]:
        """Return the patches that make up a span, which can split those of another span."""
        space = span.pointer.space
        key = space, span.pointer.address, span.size, span.rows, span.pitch
        if (found := self._areas.get(key)) is not None:
            return found
        found = self._set_apart(list(self._pieces(span)))
        if space is not _GM:
            self._areas[key] = found
            self._listed += len(found)
            for patch in found:
                patch.areas.append(found)
        return found

    def bounds(self, span: Span) -> Bounds:
        """Return where each patch lies within a span."""
        found: Bounds = defaultdict(list)
        for map_, pieces in self._pieces(span):
            starts, patches, first = map_.starts, map_.patches, pieces.start
            for after in range(first + 1, pieces.stop + 1):
                if after == pieces.stop or patches[after] is not patches[first]:
                    found[patches[first]].append((starts[first], starts[after]))
                    first = after
        return found

    def join(self, span: Span) -> None:
        """Make one patch of a span that has just been written."""
        patches = self.of(span)
        whole = Patch(patches[0].write, patches[0].reads if all(each.reads for each in patches) else {}, 0)
        for map_, pieces in self._pieces(span):
            del map_.starts[pieces.start + 1 : pieces.stop]
            map_.patches[pieces] = [whole]
            whole.pieces += 1
        if span.pointer.space is not _GM:
            self._forget_areas()

    def _set_apart(self, parts: list[tuple[_Map, slice]]) -> list[Patch]:
        """Give those pieces patches that no others have."""
        if len(parts) == 1 and parts[0][1].stop - parts[0][1].start == 1:  # as most first accesses are
            patches, at = parts[0][0].patches, parts[0][1].start
            patches[at] = self._part_of(patches[at], 1)
            return [patches[at]]
        inside: dict[Patch, int] = {}
        for map_, pieces in parts:
            for patch in map_.patches[pieces]:
                inside[patch] = inside.get(patch, 0) + 1
        own = {patch: self._part_of(patch, pieces) for patch, pieces in inside.items()}
        for map_, pieces in parts:
            map_.patches[pieces] = map(own.__getitem__, map_.patches[pieces])
        return list(own.values())

    def _part_of(self, patch: Patch, pieces: int) -> Patch:
        if pieces == patch.pieces:
            return patch
        patch.pieces -= pieces
        part = Patch(patch.write, patch.reads.copy(), pieces)
        if patch.areas:
            self.version += 1
            self._listed += len(patch.areas)
            part.areas = patch.areas.copy()
            for area in patch.areas:
                area.append(part)
        return part

    def _forget_areas(self) -> None:
        for area in self._areas.values():
            for patch in area:
                patch.areas.clear()
        self._areas.clear()
        self._listed = 0
        self.version += 1

    def _pieces(self, span: Span) -> Iterator[tuple[_Map, slice]]:
        """Yield each run of bytes as the pieces of a map. GM goes by address alone, since tensors can alias."""
        space, (first, size, rows, pitch) = span.pointer.space, span.area
        if rows == 1 or pitch <= size:
            size, rows, pitch = (rows - 1) * pitch + size, 1, 1
        for start in range(first, first + rows * pitch, pitch) if size else ():
            end = start + size
            if space is not _GM:
                map_ = self._on_chip[space]
                yield map_, slice(map_.cut(start), map_.cut(end))
                continue
            for page in range(start - start % _PAGE, end, _PAGE):
                map_ = self._in_gm[page]
                yield map_, slice(map_.cut(max(start, page)), map_.cut(min(end, page + _PAGE)))
