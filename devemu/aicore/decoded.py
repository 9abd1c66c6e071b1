"""Decoding a call once, though loops, blocks and launches make it again and again.

Finding an instruction's operands and holding it against its rules takes longer than its work. So a front end can give a
call a key that stands for its site and all its arguments, and try to `repeat` it. Failing that it has it `decode`d,
which keeps what it gives the pipes and the registers. A repeat gives them the same, so the work is done and the record
is judged anew.

A call is kept only if it went by nothing but its key, the mask and CTRL. That is watched while it is decoded, but for
three things that the front end must know: it looks at memory only in its work or through `read_now`, it uses no state
of the language, and its work reaches the block only through `this_block()`.

A copy's place in GM differs each time, so it is not in the key. Such a call is kept if that operand `can_move`.
"""

from collections.abc import Callable, Collection, Hashable, Sequence, Set
from functools import partial
from typing import cast

import numpy as np

from devemu.aicore.addresses import Pointer, Space
from devemu.aicore.block import Block
from devemu.aicore.flags import PipeID
from devemu.aicore.registers import Mode, Registers
from devemu.aicore.watching import InGm, MakeStep, Step, Watch
from devemu.structures import dataclass

_MOST_CALLS = 1 << 11
_BYTES_PER_CALL = 1 << 12
"""Roughly what one takes of the host's memory, beside its arrays."""
_MOST_BYTES = 1 << 23
_MISSES_WHEN_FULL = 1 << 13
"""After so many, the kernel has probably gone on to another loop."""
_IN_THE_KEY = "mask", "mask_counts", "ctrl"
_MAY_BE_READ = frozenset((*_IN_THE_KEY, "set_at", "watchpoints", "name_result"))
_made: set[int] = set()
"""The hashes of the latest keys, of any block."""


@dataclass(slots=True)
class _Decoded:
    steps: list[MakeStep]
    pointers: Sequence[Pointer]
    scalar: np.ndarray | None
    in_gm: InGm | None
    awaited_units: tuple[PipeID, Set[int]] | None
    reach: dict[Space, int]
    size: int


@dataclass(slots=True)
class _Ready:
    """A decoded call, for one block."""

    steps: list[Step]
    decoded: _Decoded


def repeat(block: Block, key: Hashable, scalar: object = None, in_gm: Pointer | None = None) -> bool:
    """Make a call again, and tell whether that could be done. It is for calls that return nothing.

    The key has the bounds of its operands' extents, of which none may have been taken away. `scalar` and `in_gm` are
    the values of arguments that are not in the key.
    """
    registers, pipes = block.registers, block.pipes
    is_mask_left = _is_mask_left(registers) if registers.set_at else False
    ready = block.ready.calls.get((key, registers.mask, registers.mask_counts, registers.ctrl, is_mask_left))
    if ready is None or pipes.stalled or pipes.armed or registers.watchpoints:
        return False
    decoded = ready.decoded
    if decoded.awaited_units is not None and not pipes.has_turn(*decoded.awaited_units):
        return False
    if scalar is not None:
        decoded.scalar[()] = scalar
    if in_gm is not None:
        if registers.atomic_mode:
            return False
        decoded.in_gm.move(block.storage, in_gm)
    for step in ready.steps:
        step()
    return True


def decode(
    block: Block,
    key: Hashable,
    pointers: Sequence[Pointer],
    call: Callable[[], object],
    scalar: np.ndarray | None = None,
    keyed: Collection[str] = (),
    in_gm: Pointer | None = None,
) -> None:
    """Make a call, and keep it if it can be repeated. Only its work may read `scalar`, where a repeat puts its own.

    The key has the `pointers` with their extents' bounds, and the values of the further registers that `keyed` names.
    """
    registers, pipes, cache = block.registers, block.pipes, block.decode_cache
    whole_key = _whole_key(key, registers)
    is_unusual = pipes.stalled or pipes.armed or registers.watchpoints or (in_gm and registers.atomic_mode)
    if whole_key in block.ready.calls or is_unusual or not _has_room(block):
        call()
    elif inherited := cache.calls.get(whole_key):
        _make_ready(block, whole_key, cast(_Decoded, inherited))
        if not repeat(block, key, scalar, in_gm):
            call()
    elif _is_new(whole_key):
        call()
    else:
        complaints, block.ready.calls[whole_key] = block.reporter.complaints, None
        if decoded := _watched(block, pointers, call, scalar, (*keyed, "atomic_mode") if in_gm else keyed, in_gm):
            _make_ready(block, whole_key, decoded)
            if block.reporter.complaints == complaints:  # each block must make them for itself
                cache.add(whole_key, decoded)


def first_pointers(block: Block, key: Hashable) -> Sequence[Pointer]:
    """Return those that a call was decoded with. Its records have them, whatever tensors it is repeated on."""
    ready = block.ready.calls.get(_whole_key(key, block.registers))
    return ready.decoded.pointers if ready else ()


def _whole_key(key: Hashable, registers: Registers) -> Hashable:
    """`repeat` spells this out, to save the call."""
    return key, registers.mask, registers.mask_counts, registers.ctrl, _is_mask_left(registers)


def _make_ready(block: Block, key: Hashable, decoded: _Decoded) -> None:
    for space, end in decoded.reach.items():
        block.storage.power_up(space, end)
    block.ready.calls[key] = _Ready([make(block) for make in decoded.steps], decoded)
    block.ready.size += decoded.size


def _is_mask_left(registers: Registers) -> bool:
    """Tell whether the mask would count as left set. The library's calls change that, and no other mode's state."""
    return Mode.MASK in registers.set_at or Mode.COUNT in registers.set_at


def _is_new(key: Hashable) -> bool:
    """Watching a call makes it dearer, and many are made only once. So it is watched when it comes again."""
    if (digest := hash(key)) in _made:
        return False
    if len(_made) == _MOST_CALLS:  # a longer loop would find no room
        _made.clear()
    _made.add(digest)
    return True


def _has_room(block: Block) -> bool:
    ready = block.ready
    if len(ready.calls) < _MOST_CALLS and ready.size < _MOST_BYTES:
        return True
    ready.misses += 1
    if ready.misses == _MISSES_WHEN_FULL:
        block.ready = type(ready)()
        block.decode_cache.trim(())
    return False


def _watched(
    block: Block,
    pointers: Sequence[Pointer],
    call: Callable[[], object],
    scalar: np.ndarray | None,
    keyed: Collection[str],
    in_gm: Pointer | None,
) -> _Decoded | None:
    """Make the call, and return what it has come to if that can be repeated."""
    registers, storage, watch = block.registers, block.storage, Watch(block)
    set_at, held_bytes = dict(registers.set_at), storage.held_bytes
    in_the_key = {name: getattr(registers, name) for name in _IN_THE_KEY}
    watch.run(call)
    has_changed_modes = "set_at" in watch.read and (registers.set_at != set_at or _is_mask_left(registers))
    if watch.has_strayed or has_changed_modes or not watch.read <= _MAY_BE_READ.union(keyed):
        return None
    if not watch.extents.issubset(each.extent for each in pointers):
        return None
    if watch.in_gm and not (watch.in_gm.holders and watch.in_gm.span.pointer == in_gm):
        return None
    if in_gm and not watch.in_gm:
        return None
    for name, value in watch.written.items():
        if name not in in_the_key or in_the_key[name] != value:
            watch.steps.append(partial(_writing_register, name, value))
    size = _BYTES_PER_CALL + storage.held_bytes - held_bytes
    return _Decoded(watch.steps, pointers, scalar, watch.in_gm, watch.awaited_units, watch.reach, size)


def _writing_register(name: str, value: object, block: Block) -> Step:
    return partial(setattr, block.registers, name, value)
