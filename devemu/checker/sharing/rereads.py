"""What is remembered of a read of GM that a block may make again."""

from collections.abc import Callable
from itertools import islice
from typing import Generic, TypeVar

from devemu.aicore.addresses import DATA_BLOCK, Span
from devemu.aicore.readings import Reading
from devemu.checker.clocks import Access
from devemu.checker.sharing.history import Area, Write
from devemu.frames import Site

Range = tuple[int, int]
_T = TypeVar("_T")


class _Empty(Generic[_T]):
    """A container that is made when it is first asked for."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> _T:
        made = self._make()
        setattr(instance, self._name, made)
        return made


class Reread:
    """It stands for all the reads of one area from one place in the program.

    Most are of a tile that is never read again, so each starts with no more than it must have.
    """

    content: bytes = b""
    """What the last one got."""
    target: Span | None = None
    """Where the last one copied that to. A scalar has none."""
    line: object = None
    """The filling of the cache line from which the last one came."""

    streak: int = 0
    """How many in a row have gone to GM and found nothing new, with nothing else happening between them."""
    repeats: int = 0
    """The same, whatever has happened between them."""
    hits: int = 0
    """How many in a row have come from the cache."""
    progress: int = -1
    """The block's progress at the last one."""
    effects: int = 0
    """The block's effects at the last one."""
    first_number: int = 0
    """The number, on its pipe, of the read with which they began."""
    new_results: int = 0
    """The block's count of new results at the last one."""
    turn: int = 0
    """The block's count of reads at the last one that went to GM."""
    path: int = 0
    """The block's path then."""
    paths: _Empty[set[int]] = _Empty(set)
    """The ways by which the block has come back to it during the repeats."""
    next_look: int = 0
    """No write is looked for until the repeats or the hits have come to this."""

    has_news: bool = False
    """Whether the last one has found something new, after the block was shown a write."""
    changed: _Empty[dict[Range, tuple[bytes, bytes]]] = _Empty(dict)
    """The bytes that have done so, with what they held before and after the last time."""
    access: Access | None = None
    """The last one."""
    shown: _Empty[list[Write]] = _Empty(list)
    uses: _Empty[set[Area]] = _Empty(set)
    """What instructions have read of the target during the repeats."""
    looked_at: _Empty[dict[Range, int]] = _Empty(dict)
    """The bytes in GM that those stand for."""
    looked_at_before: int = 0
    """How many of those were looked at before the last read."""
    ever_used: _Empty[set[Range]] = _Empty(set)
    """The bytes in GM that earlier uses stand for."""
    first_looks: _Empty[set[int]] = _Empty(set)
    """The places that have read the area just before the repeats, or during them."""
    places: _Empty[set[int]] = _Empty(set)
    """The places whose reads of the area have proved to be waits along with it."""
    readings: _Empty[dict[tuple[int, bytes], Reading]] = _Empty(dict)
    """By address and content: the scalars that the block has taken from it, once it has looked like a wait."""

    def __init__(self, area: Area, place: int, site: Site, effects: int) -> None:
        self.area, self.place, self.site = area, place, site
        self.first_effects = effects
        """The block's effects when the repeats began."""

    def source_of(self, span: Span) -> int | None:
        """Return the address in GM from which the last one has copied that element, if it has."""
        assert self.target
        at, target = span.pointer, self.target
        offset = at.address - target.pointer.address
        row, within = divmod(offset, target.pitch) if target.rows > 1 and target.pitch else (0, offset)
        if at.space is not target.pointer.space or not 0 <= row < target.rows or not 0 <= within < target.size:
            return None
        row, within = divmod(row * target.size + within, self.area.size)
        return self.area.start + row * self.area.pitch + within

    def note_use(self, area: Area) -> None:
        """Note that an instruction reads that area of the memory into which the copy has gone."""
        assert self.target
        self.uses.add(area)
        size = self.area.size
        for (at, offset), (copy, _) in zip(self.area.runs(), Area(*self.target.area).runs(), strict=False):
            for start, _ in area.runs() if area.overlaps(copy, copy + size) else ():
                low, high = max(start - copy, 0), min(start + area.size - copy, size)
                for each in range(low, high, DATA_BLOCK):
                    self.looked_at[at + each, at + min(each + DATA_BLOCK, high)] = offset + each

    def used(self) -> dict[Range, int]:
        """Return the bytes that the block looks at, a data block at most: their bounds in GM, and offset in content."""
        return self.looked_at if self.target else {(self.area.start, self.area.end): 0}

    def would_notice(self, write: Write, start: int, end: int) -> bool:
        """Tell whether a write changes those of the used bytes. A cache line comes with words that it leaves alone."""
        if not write.can_change(start, end):
            return False
        if write.atomic or not self.content:
            return True
        offset = self.used()[start, end]
        now = self.content[offset : offset + end - start]
        return write.applied_to(start, now) != now

    def note_changes(self, content: bytes) -> None:
        for (start, end), offset in self.used().items():
            before, after = self.content[offset : offset + end - start], content[offset : offset + end - start]
            if before != after:
                self.changed[start, end] = before, after
                self.has_news = True

    def has_untouched_bytes(self) -> bool:
        """Tell whether it looks at any that no shown write has reached."""
        areas = {write.area for write in self.shown}
        return any(not any(area.overlaps(*each) for area in areas) for each in self.used())

    def is_counting_cores(self) -> bool:
        """Tell whether it is being shown several cores' atomics. To leave before the last of those is a race anyway."""
        return len({write.who for write in self.shown[-2:] if write.atomic}) == 2

    def beside_the_flag(self) -> list[Range]:
        """Return what has come in the same write as a flag, and was not looked at until the wait had ended."""
        if not self.target:
            return []
        copied = [(at, at + self.area.size) for at, _ in self.area.runs()]
        written = sorted({(at, at + each.area.size) for each in self.shown for at, _ in each.area.runs()})
        looked_at = islice(self.looked_at, self.looked_at_before)
        return without(copied, sorted([*without(copied, written), *looked_at]))

    def start_again(self) -> None:
        if self.uses:
            self.ever_used.update(self.looked_at)
            self.uses.clear()
            self.looked_at.clear()
        self.streak = self.repeats = self.next_look = 0
        self.paths.clear()
        self.readings.clear()

    def never_used(self) -> list[Range]:
        self.start_again()
        return without([(at, at + self.area.size) for at, _ in self.area.runs()], sorted(self.ever_used))


def without(ranges: list[Range], holes: list[Range]) -> list[Range]:
    """Cut the holes, which are sorted, out of the ranges."""
    left = []
    for start, end in ranges:
        for low, high in holes:
            if low >= end:
                break
            if low > start:
                left.append((start, low))
            start = max(start, high)
        if start < end:
            left.append((start, end))
    return left
