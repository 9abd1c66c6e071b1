"""A core's memories. Every access that a kernel makes goes through `Storage.access`."""

import functools
import zlib
from collections.abc import Callable

import numpy as np

from devemu.aicore.addresses import Extent, Pointer, Space, Span
from devemu.aicore.core import Core
from devemu.aicore.rules import Reporter, RuleError
from devemu.frames import Site, is_compiled, quote_lines
from devemu.machine.layout import Regions
from devemu.machine.records import align

_PAGE = 4096

_GM = Space.GM
_FIXES = {
    "free_tensor": "call free_tensor after the tensor's last use, or take a new one with alloc_tensor",
    "FreeTensor": "call FreeTensor after the tensor's last use, or take a new one with AllocTensor",
    "enque, and before deque": "finish with the tensor before enque, or call deque first and use what it returns",
    "EnQue, and before DeQue": "finish with the tensor before EnQue, or call DeQue first and use what it returns",
}
"""By what has taken a buffer away."""


@functools.cache
def _power_up_pattern(size: int) -> np.ndarray:
    scrambled = (np.arange(1, size // 4 + 2, dtype=np.uint32) * np.uint32(0x9E3779B1)) | np.uint32(0x40404041)
    return scrambled.view(np.uint8)[:size]


def arbitrary_bytes(size: int) -> np.ndarray:
    """Return bytes that no kernel can take for zeros, or for its own results. They are the same on every run."""
    return _power_up_pattern(1 << size.bit_length())[:size]


class Storage:
    def __init__(
        self, core: Core, reporter: Reporter, site: Callable[[], Site], whole: dict[Space, np.ndarray]
    ) -> None:
        """`whole` has the room of those memories that an earlier block has used, and gets that of the others."""
        self._core = core
        self._reporter = reporter
        self._site = site
        self._on_chip: dict[Space, np.ndarray] = {}
        """The start of each memory, as far as the block has come. Filling it all would outlast a short block."""
        self._whole = whole
        self._shared_memory = np.frombuffer(core.header.memory.bytes, np.uint8)
        """GM addresses count from its start."""
        self.held_bytes = 0
        """The size of all that instructions have held on to, such as their indices."""

    def count_held(self, size: int) -> None:
        self.held_bytes += size

    @functools.cached_property
    def regions(self) -> Regions:
        return Regions.of(self._core.profile)

    def size_of(self, space: Space) -> int:
        size: int = getattr(self._core.profile.memory, space.value)
        return size

    def gm_address_of(self, array: np.ndarray) -> int | None:
        """Return where a view of GM starts, or None for any other array."""
        address: int = array.ctypes.data - self._shared_memory.ctypes.data
        return address if 0 <= address < len(self._shared_memory) else None

    def access(self, at: Pointer, size: int, alignment: int = 1, rows: int = 1, pitch: int = 0) -> Span:
        """Return the bytes themselves, once the rules allow them."""
        space, start, extent = at.space, at.address, at.extent
        end = start + (rows - 1) * pitch + size
        if start % alignment:
            offset = start - extent.start if extent and space is Space.GM else start
            self._reporter.complain("misaligned", f"{space.name} offset {offset} is not a multiple of {alignment}")
        if space is _GM:
            memory = self._shared_memory
        else:
            memory = self._on_chip.get(space)  # type: ignore[assignment]
            if memory is None or not 0 <= start <= end <= len(memory):
                memory, whole = self.power_up(space, end), self.size_of(space)
                if size and not 0 <= start <= end <= whole:
                    raise RuleError("out-of-bounds", f"bytes {start}..{end} of {space.name}, which has {whole}")
        if extent and size:
            extent.is_used = True
            if extent.taken_away or not extent.start <= start <= end <= extent.stop:
                self._report_misuse(at, extent, end)
        return Span(at, size, rows, pitch, memory[start:end])

    def can_move(self, holder: list[Span], on_moving: Callable[[Span], None] | None = None) -> None:
        """Say that the next instruction would do for any place of its operand in GM; watching.py takes note of that.

        Its work finds the operand's one span in `holder`, or is told of a new one.
        """

    def steers(self) -> None:
        """Say that what is in memory decides what the current call touches. decoded.py then does not keep it."""

    def checksum(self) -> int:
        """Sum up all that is on the chip."""
        return sum(zlib.crc32(memory.data) for memory in self._on_chip.values())

    def _report_misuse(self, at: Pointer, extent: Extent, end: int) -> None:
        if extent.taken_away:
            what, site = extent.taken_away
            here = self._site()
            fix = _FIXES.get(what, "use it before that, or take a new tensor afterwards")
            message = f"{extent.name} is used after {what}\n{quote_lines(site, here)}\nFix: {fix}."
            self._reporter.complain("queue-misuse", message, here)
        if extent.start <= at.address <= end <= extent.stop:
            return
        area = f"bytes {at.address - extent.start}..{end - extent.start}"
        whole = f"{extent.name or 'a tensor'} in {at.space.name}, which has {extent.stop - extent.start}"
        message = f"an access reaches {area} of {whole}"
        regions = self.regions
        if at.space is Space.GM and not regions.gm <= at.address <= end <= regions.uninitialized:
            raise RuleError("out-of-bounds", message)
        (self._reporter.warn if extent.is_nominal else self._reporter.complain)("out-of-bounds", message)

    def power_up(self, space: Space, end: int) -> np.ndarray:
        """Fill a memory with its first contents, at least up to that address, and return what is filled."""
        if space not in self._whole:
            core = self._core
            owner = "aiv" if space is Space.UB else "aic"
            if core.profile.kernel.split_cores and core.kind != owner:
                raise lacking(core, space.name, self._site())
            self._whole[space] = np.empty(self.size_of(space), np.uint8)
        whole, filled = self._whole[space], len(self._on_chip.get(space, ()))
        stop = max(filled, align(end, _PAGE))
        whole[filled:stop] = _power_up_pattern(len(whole))[filled:stop]
        memory = self._on_chip[space] = whole[:stop]
        return memory


def lacking(core: Core, what: str, site: Site) -> RuleError:
    other, macro = ("aiv", "__DAV_VEC__") if core.kind == "aic" else ("aic", "__DAV_CUBE__")
    test = f"#ifdef {macro}" if is_compiled(site) else f"if asc.ascend_is_{other}():"
    return RuleError(
        "limit-exceeded", f"an {core.kind.upper()} has no {what} (kernel.split_cores); put this under `{test}`"
    )
