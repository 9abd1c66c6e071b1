"""Moves the marks as one block's instructions move the data."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from devemu.aicore.addresses import Space, Span
from devemu.aicore.flags import PipeID
from devemu.aicore.records import Effect, Instruction, Observed
from devemu.aicore.unknowns import History, Use
from devemu.checker.uninitialized import flows, messages
from devemu.checker.uninitialized.gm import GmMarks
from devemu.checker.uninitialized.memories import Memories
from devemu.checker.uninitialized.places import Place
from devemu.checker.uninitialized.scalars import ScalarAccesses
from devemu.frames import Site
from devemu.profile.spec import Profile

_GM, _ATOMIC = Space.GM, Effect.ATOMIC
_COMPUTING = (Effect.COMPUTE, Effect.ATOMIC)
_MOST_STRANDS = 6
_MOST_ARBITRARY = 1 << 10


class _Strand(NamedTuple):
    """Marks with one history. There is an array for each source, or for each target."""

    history: History
    marks: list[np.ndarray]


def _elements(place: Place) -> int:
    return math.prod(place.full_shape[:-1])


def comes_from_gm(instruction: Instruction) -> bool:
    reads, writes = instruction.reads, instruction.writes
    return bool(reads and writes) and reads[0].pointer.space is _GM and writes[0].pointer.space is not _GM


class Tracker:
    def __init__(self, profile: Profile, gm: GmMarks, block: Observed) -> None:
        self._reporter = block.reporter
        self._memories = Memories(profile, gm, block.front_end)
        self._spaces, self._registers = self._memories.spaces, self._memories.registers
        self._scalars = ScalarAccesses(self._memories, profile.kernel.cache_line)
        self._operands: dict[Site, History] = {}
        """The marked scalars that have been handed to a line's next instruction."""
        self._is_put_off = False
        self._arbitrary: dict[Hashable, Callable[[], None]] = {}

    def before_work(self, instruction: Instruction) -> None:
        """Marks go out to GM before their data, and come in after it. So a core that sees the data sees them."""
        if comes_from_gm(instruction):
            self._is_put_off = True
        else:
            self._follow(instruction)

    def after_work(self, instruction: Instruction) -> None:
        if self._is_put_off:
            self._is_put_off = False
            self._follow(instruction)

    def repeater(self, instruction: Instruction) -> Callable[[], None]:
        """Once all that it touches on the chip is clean, it stays so until something there is marked."""
        spaces, registers, operands = self._spaces, self._registers, self._operands
        gm = self._memories.gm if instruction.touches_gm else None
        clean_at: int | None = None
        spans = *instruction.reads, *instruction.writes
        bounds = [(span.pointer.space, span.pointer.address, span.pointer.address + len(span.bytes)) for span in spans]

        def follow() -> None:
            nonlocal clean_at
            markings, is_unusual = spaces.markings, registers or operands or (gm is not None and gm.exists)
            if clean_at == markings and not is_unusual:
                return
            is_clean = clean_at is not None and not is_unusual and not spaces.may_have_marked(bounds, clean_at)
            clean_at = markings if is_clean or self._follow(instruction) else None

        return follow

    def scalar(self, instruction: Instruction) -> None:
        if instruction.writes:
            self._scalars.store(instruction.writes[0], instruction.unknown, instruction.site)
        else:
            instruction.unknown = self._scalars.load(instruction.reads[0], instruction.site)

    def past_cache(self, instruction: Instruction) -> None:
        if instruction.reads:
            instruction.unknown = self._scalars.load(instruction.reads[0], instruction.site)
        elif not instruction.subject.atomic:
            self._clear(instruction)

    def write_back(self, address: int | None) -> None:
        self._scalars.write_back(address)

    def use(self, instruction: Instruction) -> None:
        """Judge what the scalar unit does with a marked value, or its printing of some memory."""
        use, site = instruction.subject, instruction.site
        if instruction.unknown is None:
            self._look_at(instruction)
        elif use is Use.OPERAND:
            self._operands[site] = instruction.unknown.history
        else:
            self._complain(use, instruction.unknown.history, site)

    def all_pipes_met(self) -> None:
        """A scalar operand that no instruction has taken by now has gone where it cannot be followed."""
        while self._operands:
            site, history = self._operands.popitem()
            self._complain(Use.REGISTER, history, site)

    def _complain(self, use: Use, history: History, site: Site) -> None:
        if not self._reporter.has_said("uninitialized", site):
            self._reporter.complain("uninitialized", messages.used(use, history, site), site)

    def _look_at(self, instruction: Instruction) -> None:
        sources, site = [self._memories.of_span(span) for span in instruction.reads], instruction.site
        for history, _ in self._strands(sources, [each.marks() for each in sources], site)[-1:]:
            report = self._reporter.complain if history.used else self._reporter.warn
            report("uninitialized", messages.used(Use.PRINT, history, site), site)

    def _follow(self, instruction: Instruction) -> bool:
        """Tell whether it has met no marks."""
        spaces, is_clean = self._spaces, True
        for span in instruction.reads:
            is_clean = is_clean and spaces[span.pointer.space].is_clean(span)
        if is_clean and (self._registers or self._operands or instruction.effect is _ATOMIC):
            is_clean = not self._may_mark(instruction)
        if is_clean:
            self._clear(instruction)
        else:
            self._carry(instruction)
        for span in instruction.arbitrary:
            self._leave_arbitrary(span, instruction)
        return is_clean

    def _leave_arbitrary(self, span: Span, instruction: Instruction) -> None:
        """A loop does so to the same pads or scratch space again and again."""
        space, extent = span.pointer.space, span.pointer.extent
        key = instruction.site, instruction.opcode, space, span.area, extent and extent.start
        if (mark := self._arbitrary.get(key)) is None:
            place = self._memories.of_span(span)
            history = self._memories.left_arbitrary(span, instruction.opcode, instruction.site)
            mark = place.putter(flows.UNKNOWN_BYTE, self._memories.number(place, history, instruction.site))
            if space is not _GM and len(self._arbitrary) < _MOST_ARBITRARY:
                self._arbitrary[key] = mark
        mark()

    def _clear(self, instruction: Instruction) -> None:
        for span in instruction.writes[instruction.dataflow.claimed if instruction.dataflow else 0 :]:
            self._spaces[span.pointer.space].clear(span)

    def _may_mark(self, instruction: Instruction) -> bool:
        """Tell whether an instruction that reads only clean memory meets marks in some other way."""
        if instruction.site in self._operands:
            return True
        if instruction.effect is Effect.ATOMIC:
            return not all(self._spaces[span.pointer.space].is_clean(span) for span in instruction.writes)
        dataflow = instruction.dataflow
        return bool(dataflow and any(map(self._memories.is_marked_register, (*dataflow.sources, *dataflow.targets))))

    def _carry(self, instruction: Instruction) -> None:
        sources, targets = self._places(instruction)
        marks, site = [each.marks() for each in sources], instruction.site
        strands = self._strands(sources, marks, site)
        if not targets:
            use = Use.LOAD if instruction.pipe is PipeID.PIPE_S else Use.INDEX
            for history, own in strands:
                if flows.decides(instruction, own):
                    self._complain(use, history, site)
            return
        results = [_Strand(history, flows.results(instruction, own, targets)) for history, own in strands]
        if len(strands) > 1:  # a flow may give more for all the marks together than for its parts
            results.insert(0, _Strand(strands[-1].history, flows.results(instruction, marks, targets)))
        if site in self._operands:
            results.append(self._of_scalar(instruction, targets))
        if instruction.effect in _COMPUTING:
            results = [_Strand(history.used_at(site), own) for history, own in results]
            if sources and max(map(_elements, targets)) < _elements(sources[0]):
                results = [_Strand(history.reduced_at(site), own) for history, own in results]
        if instruction.effect is not Effect.ATOMIC:
            self._clear(instruction)
        for at, target in enumerate(targets):
            self._write(instruction, target, [(history, own[at]) for history, own in results])

    def _places(self, instruction: Instruction) -> tuple[list[Place], list[Place]]:
        memories, dataflow = self._memories, instruction.dataflow
        if dataflow is None:
            return list(map(memories.of_span, instruction.reads)), list(map(memories.of_span, instruction.writes))
        return list(map(memories.of_operand, dataflow.sources)), list(map(memories.of_operand, dataflow.targets))

    def _of_scalar(self, instruction: Instruction, targets: Sequence[Place]) -> _Strand:
        """Every result depends on a scalar operand, except that a copy only pads with it."""
        marks = [np.full(target.full_shape, flows.UNKNOWN_BYTE, np.uint8) for target in targets]
        if instruction.effect is Effect.MOVE and instruction.reads:
            marks[0][...] = 0
        return _Strand(self._operands.pop(instruction.site), marks)

    def _strands(self, sources: Sequence[Place], marks: Sequence[np.ndarray], site: Site) -> list[_Strand]:
        """Split the sources' marks by their histories' lines. What is computed comes last, and so prevails."""
        strands: dict[object, _Strand] = {}
        for at, (source, own) in enumerate(zip(sources, marks, strict=True)):
            marked = np.flatnonzero(own != 0)
            numbers = source.numbers().take(marked) if len(marked) else marked
            while len(marked):
                is_alike = numbers == numbers[0]
                chosen = marked[is_alike]
                history = self._memories.history(source, int(numbers[0]), chosen, site)
                marked, numbers = marked[~is_alike], numbers[~is_alike]
                key: object = history.source, history.used
                if key not in strands and len(strands) >= _MOST_STRANDS:
                    key = history.used is None  # each costs a call of the flow
                if key not in strands:
                    strands[key] = _Strand(history, [np.zeros(each.shape, np.uint8) for each in marks])
                strands[key].marks[at].put(chosen, own.take(chosen))
        return sorted(strands.values(), key=lambda strand: strand.history.used is not None)

    def _write(self, instruction: Instruction, target: Place, parts: list[tuple[History, np.ndarray]]) -> None:
        site, is_atomic = instruction.site, instruction.effect is Effect.ATOMIC
        if is_atomic:
            parts += [
                (history.used_at(site), old) for history, (old,) in self._strands([target], [target.marks()], site)
            ]
            size = instruction.subject[1].itemsize
            parts = [(history, flows.whole_elements(marks, size)) for history, marks in parts]
        parts = [(history, marks) for history, marks in parts if np.count_nonzero(marks)]
        if not parts:
            if not target.spans:
                target.put(0, 0)
            return
        (history, total), *others = parts
        numbers: Any = self._memories.number(target, history, site)
        for history, marks in others:
            total = total | marks
            numbers = np.where(marks != 0, self._memories.number(target, history, site), numbers)
        if is_atomic:
            target.add(total, numbers)
        else:
            target.put(total, numbers)
