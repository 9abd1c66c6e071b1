"""Happens-before among one core's pipes, as vector clocks."""

from collections.abc import Sequence

from devemu.aicore.flags import PipeID
from devemu.aicore.records import Effect, Instruction
from devemu.aicore.table.transfers import SMALL_PRODUCT
from devemu.frames import Site, is_bare
from devemu.structures import dataclass

_S, _V, _M = PipeID.PIPE_S.value, PipeID.PIPE_V.value, PipeID.PIPE_M.value
_ATOMIC = Effect.ATOMIC
_PIPES = [pipe.value for pipe in PipeID if pipe is not PipeID.PIPE_ALL]
_WIDTH = max(_PIPES) + 1
_EPOCHS = slice(PipeID.PIPE_ALL.value, PipeID.PIPE_FIX.value)
"""No work is counted in these places of a clock. Each has the epoch of one pipe's latest cross-core wait."""
_EPOCH_OF = {
    pipe.value: _EPOCHS.start + at
    for at, pipes in enumerate(
        [(PipeID.PIPE_V, PipeID.PIPE_M), (PipeID.PIPE_MTE3, PipeID.PIPE_MTE1), (PipeID.PIPE_MTE2,), (PipeID.PIPE_FIX,)]
    )
    for pipe in pipes
}
"""A vector core's pipe can share its place with a cube core's."""
_BESIDE_SCALAR = (_V, PipeID.PIPE_MTE2.value, PipeID.PIPE_MTE3.value)
_INSERTED = {(_V, _V), *((_S, pipe) for pipe in _BESIDE_SCALAR), *((pipe, _S) for pipe in _BESIDE_SCALAR)}

Clock = list[int]
"""For each pipe, how many of its operations are complete."""


@dataclass(eq=False, slots=True)
class Access:
    """An instruction that has touched memory."""

    pipe: int
    number: int
    """Its place among its pipe's instructions, from 1."""
    site: Site
    order: int = 0
    """It rises with program order."""
    known: Sequence[int] = ()
    """What was complete before it started."""
    fetch: object = None
    """It is equal for copies that bring the same bytes of GM to the same place, with no known change between them."""
    has_unit_flag: bool = False
    atomic: object = None
    """The mode and type of an atomic store."""
    is_small_product: bool = False


def latest_of(own: Sequence[int], told: Sequence[int]) -> Clock:
    """A loop would take three times as long, and this runs for every flag."""
    a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10 = own
    b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10 = told
    return [
        a0 if a0 > b0 else b0,
        a1 if a1 > b1 else b1,
        a2 if a2 > b2 else b2,
        a3 if a3 > b3 else b3,
        a4 if a4 > b4 else b4,
        a5 if a5 > b5 else b5,
        a6 if a6 > b6 else b6,
        a7 if a7 > b7 else b7,
        a8 if a8 > b8 else b8,
        a9 if a9 > b9 else b9,
        a10 if a10 > b10 else b10,
    ]


class Clocks:
    def __init__(self, vector_in_order: bool, auto_sync: bool, in_order: bool) -> None:
        self.issued: Clock = [0] * _WIDTH
        self.known: list[Clock] = [[0] * _WIDTH] * _WIDTH
        """For each pipe, what is complete before its next operation starts. Never changed in place."""
        self._self_ordered = (_S, _M, _V) if vector_in_order else (_S, _M)
        self._inserted = _INSERTED if auto_sync else set()
        self._in_order = in_order
        self._inserts_as_usual = auto_sync and not in_order
        """Whether the compiler orders just what `_INSERTED` has."""

    def count(self, pipe: int, site: Site) -> Access:
        """Count one more instruction on that pipe."""
        self.issued[pipe] += 1
        return Access(pipe, self.issued[pipe], site)

    def start(self, instruction: Instruction, fetch: object) -> Access:
        """Count an instruction, and note all that decides what it is ordered against."""
        pipe, subject = int(instruction.pipe), instruction.subject
        number = self.issued[pipe] = self.issued[pipe] + 1
        atomic = subject if instruction.effect is _ATOMIC else None
        return Access(
            pipe,
            number,
            instruction.site,
            instruction.order,
            self.known[pipe],
            fetch,
            instruction.has_unit_flag,
            atomic,
            subject is SMALL_PRODUCT,
        )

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
        if pipe != _S:
            known[pipe] = latest_of(known[pipe], clock)
            return
        idle = known[_S]  # pipes that have never waited share one clock with it
        common = latest_of(idle, clock)
        for each in _PIPES:
            known[each] = common if known[each] is idle else latest_of(known[each], clock)

    def complete(self, pipe: int) -> None:
        """Have a pipe other than the scalar one wait for its own work."""
        self.known[pipe] = self.after(pipe)

    def begin_epoch(self, pipe: int, epoch: int) -> None:
        """Note that one pipe has waited for other cores. The rest learn of that as they do of its work."""
        clock = self.known[pipe].copy()
        self.issued[_EPOCH_OF[pipe]] = clock[_EPOCH_OF[pipe]] = epoch
        self.learn(pipe, clock)

    def epochs_of(self, pipe: int) -> list[int]:
        """Return the latest wait of each pipe that this one knows of."""
        return self.known[pipe][_EPOCHS]

    def meet(self) -> None:
        self.known = [self.issued.copy()] * _WIDTH

    def is_ordered_anyway(self, earlier: Access, later: Access, is_read_after_write: bool) -> bool:
        """Tell whether the hardware orders two accesses, or what the compiler inserts where it sees the dependency."""
        if earlier.pipe == later.pipe and later.pipe in self._self_ordered:
            return self._in_order or not (earlier.is_small_product and is_read_after_write)
        if self._in_order:
            self.learn(later.pipe, self.after(earlier.pipe))
            return True
        if not self.is_compilers_concern(earlier, later) or earlier.order >= later.order:
            return False
        self._insert_flag(earlier, later)
        return True

    def orders_all(self, earlier: list[Access], later: Access, may_be_bare: bool) -> bool:
        """Do as `is_ordered_anyway` for each, but only if it is plain that all are. Tell whether it was."""
        pipe, latest = later.pipe, 0
        for each in earlier:
            if each.pipe != pipe:
                return (
                    self._inserts_as_usual
                    and not (may_be_bare or later.fetch)
                    and self._orders_other_pipes(earlier, later)
                )
            if each.is_small_product:
                return False
            if each.number > latest:
                latest = each.number
        if pipe in self._self_ordered:
            return True
        if pipe != _V or may_be_bare or not self._inserts_as_usual:
            return False
        clock = self.known[_V] = self.known[_V].copy()
        clock[_V] = latest
        return True

    def _orders_other_pipes(self, earlier: list[Access], later: Access) -> bool:
        pipe = later.pipe
        for each in earlier:
            if not (each.pipe == pipe == _S or ((each.pipe, pipe) in _INSERTED and each.order < later.order)):
                return False
        for each in earlier:
            is_in_order = each.pipe == pipe and pipe in self._self_ordered
            if each.number > self.known[pipe][each.pipe] and not is_in_order:
                self._insert_flag(each, later)
        return True

    def _insert_flag(self, earlier: Access, later: Access) -> None:
        """The compiler may put it anywhere between the two, so nothing after the first is sure to be covered."""
        source, target = earlier.pipe, later.pipe
        if target != _S and source in (_S, target):  # then the target knows all that the earlier one did
            clock = self.known[target] = self.known[target].copy()
            clock[source] = max(clock[source], earlier.number)
        else:
            clock = list(earlier.known)
            clock[source] = earlier.number
            self.learn(target, clock)

    def is_compilers_concern(self, earlier: Access, later: Access) -> bool:
        """It finds dependencies by the library's tensors, and so not those of bare intrinsics and pointers."""
        return (earlier.pipe, later.pipe) in self._inserted and not (is_bare(earlier.site) or is_bare(later.site))

    def pass_unit_flag(self, earlier: Access, later: Access) -> None:
        """A unit flag shows that the earlier one has started and is past those bytes, but not that it is complete."""
        self.learn(later.pipe, list(earlier.known))
