"""All the marks that one block can reach, and the histories of those that it reads and writes."""

import weakref
from collections import deque
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from devemu.aicore.addresses import Space, Span
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.records import Elements
from devemu.aicore.unknowns import History
from devemu.checker.messages import bytes_of
from devemu.checker.uninitialized.gm import GmMarks
from devemu.checker.uninitialized.marks import UNTOUCHED, LocalMarks, Marks
from devemu.checker.uninitialized.places import Place
from devemu.frames import Site
from devemu.profile.spec import Profile

_LARGEST_REGISTER = 1 << 26
_MARKINGS_KEPT = 8


class _Spaces(dict[Space, Marks]):
    def __init__(self, profile: Profile, gm: GmMarks) -> None:
        super().__init__({Space.GM: gm})
        self._sizes = profile.memory
        self.markings = 0
        """How often anything on the chip has been marked."""
        self._latest: deque[tuple[Space, int, int]] = deque(maxlen=_MARKINGS_KEPT)

    def _count_marking(self, span: Span) -> None:
        space, start = span.pointer.space, span.pointer.address
        self.markings += 1
        self._latest.appendleft((space, start, start + len(span.bytes)))

    def may_have_marked(self, bounds: Sequence[tuple[Space, int, int]], since: int) -> bool:
        """Tell whether the markings after so many can have reached any of those stretches."""
        if self.markings - since > _MARKINGS_KEPT:
            return True
        for space, start, end in islice(self._latest, self.markings - since):
            for own, low, high in bounds:
                if low < end and start < high and own is space:
                    return True
        return False

    def __missing__(self, space: Space) -> Marks:
        marks = self[space] = LocalMarks(getattr(self._sizes, space.value), on_marking=self._count_marking)
        return marks


def _whole(view: np.ndarray) -> np.ndarray:
    while isinstance(view.base, np.ndarray):
        view = view.base
    return view


def _unfollowed(place: Place) -> Place:
    """Return a place of the same shape that is clean, and that nobody looks at again."""
    return Place(LocalMarks(1, is_written=True), (), 0, place.full_shape, (0,) * len(place.full_shape))


class Memories:
    def __init__(self, profile: Profile, gm: GmMarks, front_end: FrontEnd) -> None:
        self.gm = gm
        self.spaces = _Spaces(profile, gm)
        self.registers: dict[int, LocalMarks] = {}
        """A register is an array of its own. Those that have ever had marks are here, by identity."""
        self._watches: dict[int, weakref.ref[np.ndarray]] = {}
        self._front_end = front_end
        self._origins: dict[Hashable, History] = {}
        self._in_gm: dict[History, int] = {}
        self._from_gm: dict[int, History] = {}

    def of_span(self, span: Span) -> Place:
        return self._within_reach(Place.of_span(self.spaces[span.pointer.space], span))

    def of_operand(self, operand: Elements) -> Place:
        if operand.spans:
            span = operand.spans[0]
            memory = self.spaces[span.pointer.space]
            return self._within_reach(Place.of_operand(memory, operand, span.bytes, span.pointer.address))
        register = _whole(operand.elements) if operand.elements.size else operand.elements
        if register.nbytes > _LARGEST_REGISTER:
            return _unfollowed(Place.of_operand(self.gm, operand, register, 0))
        key = id(register)
        if key not in self.registers:
            self.registers[key] = LocalMarks(register.nbytes, is_written=True)
            self._watches[key] = weakref.ref(register, partial(self.registers.pop, key))
        return Place.of_operand(self.registers[key], operand, register, 0)

    def _within_reach(self, place: Place) -> Place:
        """Shared memory keeps no marks outside GM and the staging areas."""
        if place.memory is self.gm and not self.gm.covers(place.spans[0].pointer.address):
            return _unfollowed(place)
        return place

    def is_marked_register(self, operand: Elements) -> bool:
        marks = None if operand.spans else self.registers.get(id(_whole(operand.elements)))
        return marks is not None and bool(marks.bits.any())

    def history(self, place: Place, number: int, chosen: np.ndarray, site: Site) -> History:
        """Return the history with that number, of the chosen bytes of a source. Untouched ones begin theirs here."""
        if place.memory is self.gm:
            if number not in self._from_gm:
                self._from_gm[number] = self.gm.history(number)
            return self._from_gm[number]
        if number != UNTOUCHED:
            return place.memory.history(number)
        pointer = place.spans[0].pointer
        key = site, pointer.space, pointer.address
        if key not in self._origins:
            what = bytes_of(self._front_end, pointer, *place.first_run(chosen))
            self._origins[key] = History(f"{what}, which were never written", site)
        return self._origins[key]

    def left_arbitrary(self, span: Span, opcode: str, site: Site) -> History:
        pointer = span.pointer
        key = site, opcode, pointer.space, pointer.extent.start if pointer.extent else pointer.address
        if key not in self._origins:
            what = bytes_of(self._front_end, pointer, pointer.address, pointer.address + span.size)
            self._origins[key] = History(f"{what}, which count as never written: {opcode} leaves them arbitrary", site)
        return self._origins[key]

    def number(self, place: Place, history: History, site: Site) -> int:
        """Return the number that a history has in a target, which that line writes."""
        if place.memory is not self.gm:
            return place.memory.number(history)
        extent = place.spans[0].pointer.extent
        history = history._replace(stored=site, tensor=extent.name if extent else "")
        if history not in self._in_gm:
            self._in_gm[history] = self.gm.number(history)
        return self._in_gm[history]
