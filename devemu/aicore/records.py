"""The record of an executed instruction, and the interface through which it is observed."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from devemu.aicore.addresses import Space, Span
from devemu.aicore.flags import PipeID
from devemu.aicore.front_end import FrontEnd
from devemu.aicore.readings import Derived
from devemu.aicore.rules import Reporter
from devemu.aicore.unknowns import Unknown
from devemu.frames import Site
from devemu.machine.kernels import Compilation
from devemu.machine.layout import Launch
from devemu.structures import dataclass

_GM = Space.GM
next_order = itertools.count().__next__


class Effect(Enum):
    """What kind of thing an instruction does. An observer can go by this, and need not know each opcode."""

    COMPUTE = auto()
    """It uses the values that it reads."""
    MOVE = auto()
    """It copies its one source to its first target, byte for byte."""
    SHUFFLE = auto()
    """It rearranges values without using them."""
    ATOMIC = auto()
    """It combines its results with what is in GM."""
    SCALAR = auto()
    """It reads or writes one element; in GM, through the cached line that is its subject."""
    UNCACHED = auto()
    """It reads or writes one element of GM past the cache. Its subject is an `Uncached`."""
    USE = auto()
    """The scalar unit takes its unknown value, or else what it reads, for the `Use` that is its subject."""
    WRITE_BACK = auto()
    """It cleans and drops the cache line at the address that is its subject, or every line if that is None."""
    PRELOAD = auto()
    """It may fetch the cache line at the pointer that is its subject."""
    SET_FLAG = auto()
    """It sets the flag that is its subject."""
    WAIT_FLAG = auto()
    """It consumes the oldest set of the flag that is its subject."""
    BARRIER = auto()
    """Its pipe waits for the work so far of the pipe that is its subject. Both can be PIPE_ALL."""
    SIGNAL = auto()
    """It signals other cores, on the channel that is its subject."""
    WAIT = auto()
    """Its pipe has waited for other cores, on the channels that are its subject."""
    RETURN = auto()
    """The code returns to a runtime that has called it, and that need not wait for its pipes."""

    __hash__ = object.__hash__  # Enum's own is slow


class Uncached(NamedTuple):
    value: np.ndarray
    """The bytes that are stored, or that a load gets. The observer may replace the latter."""
    atomic: Any = None
    """The mode and type, if a store combines them with what is there."""


class Elements(Protocol):
    """The elements of one operand."""

    elements: np.ndarray
    indices: np.ndarray | None
    spans: list[Span]


class Dataflow(NamedTuple):
    """Which of an instruction's results depend on which of its inputs; see `Flow` in isa/operands.py."""

    sources: Sequence[Elements]
    targets: Sequence[Elements]
    flow: Callable[..., Any] | None
    claimed: int = 0
    """So many of the instruction's writes, the first ones, leave their bytes as they are."""


@dataclass(slots=True)
class Instruction:
    """Each executed instruction leaves one of these records."""

    opcode: str
    pipe: PipeID
    site: Site
    effect: Effect
    reads: Sequence[Span] = ()
    writes: Sequence[Span] = ()
    arbitrary: Sequence[Span] = ()
    """Those of the writes that leave arbitrary bytes."""
    subject: Any = None
    """What an instruction that orders is about; see Effect."""
    dataflow: Dataflow | None = None
    has_unit_flag: bool = False
    """It waits for the unit flags of the L0C that it touches."""
    order: int = field(default_factory=next_order)
    """It rises with program order; work in a stalled pipe is seen later."""
    unknown: Unknown | None = None
    """What is not known of the scalar that it stores or uses. For a load, the observer fills it in."""
    derived: Derived | None = None
    """How that scalar comes from a polled value. For a load, the observer fills this in too."""

    @property
    def touches_gm(self) -> bool:
        return _GM in [span.pointer.space for span in (*self.reads, *self.writes)]


class Observer(Protocol):
    """Sees one block's instructions, in the order in which they take effect. It may raise RuleError.

    It may also keep another core's write from a read that nothing orders after it, as the chip might.
    """

    def before(self, instruction: Instruction) -> None:
        """Take note of any instruction but a flag's, just before it changes anything."""

    def after(self, instruction: Instruction) -> None:
        """Take note that a vector, cube or copy instruction has done its work."""

    def repeater(self, instruction: Instruction, work: Callable[[], object]) -> Callable[[], None]:
        """Return what does `before`, the work and `after`, for a record that comes again.

        Each call stands for the same instruction, issued anew to a pipe that is not stalled. If it has a span in GM,
        that is the only one in its list, and is replaced before each call.
        """

    def flag_observer(self, instruction: Instruction) -> Callable[[Site], None]:
        """Return what takes note of a flag's set or wait. One record serves each time, with another site."""

    def withholds_news(self) -> bool:
        """Tell whether it will yet show the block a change in what that is rereading."""

    def finish(self) -> None:
        """Take note that the block has ended, well or badly."""


@dataclass(slots=True)
class ObservedWork:
    """What a pipe is given while there is an observer."""

    observer: Observer
    instruction: Instruction
    work: Callable[[], object]

    def __call__(self) -> None:
        self.observer.before(self.instruction)
        self.work()
        self.observer.after(self.instruction)


class Observed(NamedTuple):
    """What an observer is told of the block that it is made for."""

    compilation: Compilation
    launch: Launch | None
    """None for a graph's leaf."""
    has_peers: bool
    """Whether it is one of several that a launch runs."""
    front_end: FrontEnd
    reporter: Reporter
    pair: int | None = None
    """Its block, if it is one of that block's two vector cores."""


class Recorder:
    """Makes the records of one block. Without an observer it makes none, and asks for no site."""

    def __init__(self, observer: Observer | None, site: Callable[[], Site]) -> None:
        self.observer = observer
        self.site = site

    def ordering(self, opcode: str, pipe: PipeID, effect: Effect, subject: object, site: Site | None = None) -> None:
        """Record an instruction that has no operand in memory."""
        if self.observer:
            self.observer.before(Instruction(opcode, pipe, site or self.site(), effect, (), (), (), subject))

    def signal(self, opcode: str, channel: Hashable, pipe: PipeID = PipeID.PIPE_S, site: Site | None = None) -> None:
        """Record a signal to other cores, before it is sent."""
        self.ordering(opcode, pipe, Effect.SIGNAL, channel, site)

    def waited(self, opcode: str, *channels: Hashable, pipe: PipeID = PipeID.PIPE_S) -> None:
        """Record a wait for other cores, once it has ended."""
        self.ordering(opcode, pipe, Effect.WAIT, channels)
