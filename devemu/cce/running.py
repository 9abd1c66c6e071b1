"""The front end of a block that runs compiled code. It answers the questions of native/core.c."""

import struct
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial

import numpy as np

from devemu.aicore.addresses import Extent, Pointer, Space, TypedPointer
from devemu.aicore.block import Block
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.isa import scalar, special
from devemu.aicore.registers import Mode
from devemu.aicore.rules import RuleError
from devemu.cce.addresses import Tensors
from devemu.cce.buffers import Buffers, position_at
from devemu.cce.calls import Answer, Calls
from devemu.cce.decoding import intrinsic, signed
from devemu.cce.hints import advice_for
from devemu.cce.intrinsics.prototypes import SPACES
from devemu.cce.library import Library, Place
from devemu.cce.operands import Operands
from devemu.cce.printing import Prints
from devemu.frames import Site, quote_lines
from devemu.machine.waits import RUNNING_COMPILED, Wait

_SPACES = (None, *SPACES)
_HARDWARE = list(Space)
"""In the order of Ascend C's Hardware."""
_DUMPED_FROM = Space.GM, Space.UB, Space.L1, Space.L0C
_NEAR_NULL, _NEAR_NULL_IN_GM = 1 << 16, 1 << 25
"""The latter is beyond the library's part of a workspace."""
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_UNPACK = {8 * count: struct.Struct(f"{count}Q").unpack for count in range(32)}
_MOST_STATES = 1 << 13
_COUNTER_STEP = 1000
"""In nanoseconds. Running takes no device time, so the counter moves with each read, and a delay loop ends."""


class CompiledFrontEnd(FrontEnd):
    def __init__(self, is_half: bool = False) -> None:
        """A kernel for both kinds of core `is_half` there in a leaf."""
        self._is_half = is_half
        self._library: Library | None = None
        self._chain = b""
        self._handle = 0
        self._states: set[Hashable] = set()
        """Those of the pauses since the kernel last looked at anything that another core can change."""
        self._quoted = cache(quote_lines)
        self._counter = 0
        self._referred_at: Site | None = None
        """For an access through a reference from one of Ascend C's tensors: where that was taken. Or a print's line."""

    def run(
        self,
        block: Block,
        library: Library,
        symbol: str,
        arguments: bytes,
        tensors: Iterable[Extent],
        where: tuple[int, int, int, int],
    ) -> None:
        self._block, self._library, self._tensors = block, library, Tensors(tensors)
        buffers = Buffers(block, self._place)
        self._operands = Operands(block, buffers, self._place)
        self._calls = Calls(block, library, self._operands, self._in_gm)
        self._services: dict[bytes, Callable[..., int | None]] = {
            name.encode(): getattr(owner, name) for owner in (buffers, self._operands) for name in owner.PROBES
        } | {name: partial(service, self) for name, service in _SERVICES.items()}
        self._answers: dict[bytes, Answer] = {}
        try:
            library.run(symbol, arguments, where, self._answer)
        except RuleError as error:
            error.site = error.site or self.site()
            if error.site == self.site() and "\nFix: " not in str(error) and (advice := self._advice(str(error))):
                error.args = (f"{error}\nFix: {advice}.",)
            raise
        except NotImplementedError as error:
            raise RuleError("unsupported", str(error), self.site()) from None
        except ValueError as error:  # an enum with a value that it does not have
            raise RuleError("kernel-error", str(error), self.site()) from None
        finally:
            self._handle = 0
        self._note("", "")
        if self._operands.has_tensors:  # Ascend C's calls leave the mask as they need it, and its kernels set it first
            block.registers.set_at.pop(Mode.MASK, None)

    def site(self) -> Site:
        if self._referred_at:
            return self._referred_at
        return self._library.places[self._chain].site if self._library else ("the kernel's entry", 0)

    def place(self) -> int:
        return self._library.places[self._chain].number if self._library else 0

    def on_chip(self, space: Space, address: int) -> Pointer:
        return Pointer(space, address, self._operands.extent_at(space, address))

    def cause_of(self, wait: str) -> str | None:
        if self._is_half:
            return "a leaf is one core, so give a mixed kernel to Device.launch"
        return self._advice(wait)

    def _advice(self, fault: str) -> str | None:
        geometry = self._block.geometry
        return advice_for(fault, self._place(), has_aivs=bool(geometry and geometry.aivs))

    def _place(self) -> Place:
        assert self._library
        return self._library.places[self._chain]

    def program_state(self) -> Hashable | None:
        return (self._library.state(self._handle), self._counter) if self._library and self._handle else None

    def _answer(self, name: bytes, words: bytes, chain: bytes) -> int:
        self._chain, self._referred_at = chain, None
        if name not in self._answers:
            self._answers[name] = self._answer_to(name)
        return self._answers[name](words, chain) or 0

    def _answer_to(self, name: bytes) -> Answer:
        if service := self._services.get(name):
            return lambda words, chain: service(*_UNPACK[len(words)](words))
        called = intrinsic(name)
        answer = self._calls.answer_to(called)
        if called.name.startswith("vcmp"):
            return _after(self._operands.before_comparing, answer)
        return _after(self._states.clear, answer) if called.looks_outside else answer

    def _in_gm(self, address: int) -> Pointer:
        if pointer := self._tensors.pointer(address):
            return pointer
        if address == self._block.core.header.ffts.address:
            return Pointer(Space.GM, address, Extent(address, address, "the sync unit's address"))
        if self._library and self._library.is_own(self._handle, address):
            message = (
                "devemu keeps a kernel's variables outside GM, even a `__gm__` one, so only scalar code reaches them"
            )
            raise RuleError("unsupported", f"{message}; pass this data in a tensor")
        what = "a null pointer" if not address else f"the address {address:#x}, which is in no tensor that it can reach"
        near = ", and near a null pointer" if 0 < address < _NEAR_NULL_IN_GM else ""
        raise RuleError("out-of-bounds", f"the kernel uses {what}{near}")

    def _element(self, address: int, number: int, size: int) -> TypedPointer:
        """A pointer without a qualifier can be to GM too."""
        space = _SPACES[number] if number < len(_SPACES) else None
        if space in (None, Space.GM):
            if space is None and not self._tensors.pointer(address):
                fault = "is outside the core's stack and variables, or writes to a constant"
                fault = "goes through a null pointer" if address < _NEAR_NULL else fault
                raise RuleError("out-of-bounds", f"an access to {size} bytes at {address:#x} {fault}")
            self._states.clear()
            return TypedPointer(self._in_gm(address), _UNSIGNED[size])
        if space is not Space.UB:
            raise RuleError("unsupported", f"the scalar unit reaches GM and UB, and not {space.name}")
        extent, self._referred_at = self._operands.scalar_at(signed(address))
        return TypedPointer(Pointer(space, signed(address), extent), _UNSIGNED[size])

    def _start(self, handle: int) -> None:
        assert self._library
        self._handle, self._prints = handle, Prints(self._block, self._library, handle)

    def _load(self, address: int, space: int, size: int) -> int:
        element = self._element(address, space, size)
        is_used = element.pointer.space is Space.GM or not self._operands.is_librarys_load()
        return int(scalar.load(self._block, element, is_used))

    def _store(self, address: int, space: int, size: int, value: int) -> None:
        scalar.store(self._block, self._element(address, space, size), value % (1 << 8 * size))

    def _pause(self, _: int) -> None:
        """A loop has made many turns. Let the other cores run, and see whether it has got anywhere."""
        block = self._block
        state = self.program_state()
        if state in self._states:  # summing the memories up takes long, and most loops never get here
            state = state, block.storage.checksum(), block.cache.checksum()
        if state in self._states:
            raise RuleError("deadlock", "this loop never ends: it comes back to the same state, and waits for nothing")
        if len(self._states) < _MOST_STATES:
            self._states.add(state)
        self._note(RUNNING_COMPILED, self._quoted(self.site()))
        block.core.actor.ring_self()
        block.core.actor.pause(Wait.RUNNING)

    def _note(self, note: str, lines: str) -> None:
        core = self._block.core
        core.header.actors[core.actor.id].note_wait(note, lines)

    def _move_mask(self, is_high: int, word: int) -> None:
        mask = self._block.registers.mask
        high, low = (signed(word), mask) if is_high else (mask >> 64, word)
        special.set_vector_mask(self._block, high, low)

    def _read_counter(self, _: int) -> int:
        core = self._block.core
        self._counter = max(self._counter + _COUNTER_STEP, core.actor.now())
        return self._counter * core.profile.aicpu.counter_mhz // 1000

    def _hide_the_library(self) -> None:
        """For where its line tells nothing, as that of a probe."""
        self._referred_at = self._place().users_site

    def _why_it_traps(self, _: int) -> str:
        self._hide_the_library()
        return self._prints.why_it_traps(self.site())

    def _dumping(self, position: int) -> None:
        """The library skips a tensor in any other memory."""
        name, space = position_at(position)
        if self._block.limits.dump and space not in _DUMPED_FROM:
            message = f"DumpTensor prints nothing of a tensor at {name}, in {space.name}"
            fix = "dump the tensor in GM, UB or L1 that it is loaded from"
            self._block.reporter.warn("unsupported", f"{message}\nFix: {fix}.", self._place().users_site)

    def _dump(self, hardware: int, address: int, type_: int, count: int, *label_and_shape: int) -> None:
        space = _HARDWARE[hardware]
        self._hide_the_library()
        if self._block.limits.dump and count and space in _DUMPED_FROM:
            pointer = self._in_gm(address) if space is Space.GM else self.on_chip(space, address)
            self._prints.dump(pointer, type_, count, *label_and_shape)

    def _text(self, address: int) -> str:
        return self._prints.text_at(address)


def _after(first: Callable[[], None], answer: Answer) -> Answer:
    def both(words: bytes, chain: bytes) -> int | None:
        first()
        return answer(words, chain)

    return both


def _printing(method: Callable[[Prints, int], None]) -> Callable[..., None]:
    def serve(front_end: CompiledFrontEnd, word: int) -> None:
        front_end._hide_the_library()
        method(front_end._prints, word)

    return serve


def _fault(kind: str, words: Callable[[CompiledFrontEnd, int], str]) -> Callable[..., None]:
    def fail(front_end: CompiledFrontEnd, word: int) -> None:
        raise RuleError(kind, words(front_end, word))

    return fail


_SERVICES: dict[bytes, Callable[..., int | None]] = {
    b"start": CompiledFrontEnd._start,
    b"load": CompiledFrontEnd._load,
    b"store": CompiledFrontEnd._store,
    b"pause": CompiledFrontEnd._pause,
    b"move mask": CompiledFrontEnd._move_mask,
    b"counter": CompiledFrontEnd._read_counter,
    b"printf": _printing(Prints.printf),
    b"print types": _printing(Prints.expect),
    b"print": _printing(Prints.print),
    b"print assertion": _printing(Prints.assertion),
    b"dumping": CompiledFrontEnd._dumping,
    b"dump": CompiledFrontEnd._dump,
    b"unserved": _fault("unsupported", lambda own, name: f"devemu does not serve {own._text(name)}"),
    b"trap": _fault("kernel-error", CompiledFrontEnd._why_it_traps),
    b"assertion": _fault("kernel-error", lambda own, text: f"assertion failed: {own._text(text)}"),
    b"absent": _fault("kernel-error", lambda own, name: f"the kernel calls {own._text(name)}, which a core lacks"),
    b"unreachable": _fault("kernel-error", lambda own, _: "the kernel gets to code that is declared unreachable"),
    b"no return": _fault("kernel-error", lambda own, _: "a function that returns a value ends without `return`"),
    b"division": _fault("kernel-error", lambda own, _: "an integer is divided by 0, or the least one by -1"),
    b"wild call": _fault("out-of-bounds", lambda own, address: f"the kernel calls {address:#x}, which is no function"),
    b"too deep": _fault("limit-exceeded", lambda own, most: f"calls are nested more than {most} deep"),
    b"stack full": _fault("limit-exceeded", lambda own, most: f"local variables take more than {most >> 10} KiB"),
}
