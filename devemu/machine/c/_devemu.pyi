from mmap import mmap

from devemu.machine.interface import Cell, Counters

BOARD_SIZE: int
MAX_ACTORS: int
MAX_PROCESSES: int

class Mapping:
    """Atomics and doorbells over a mapping whose first BOARD_SIZE bytes are the board."""

    def __init__(self, mapping: mmap, /) -> None: ...
    def cell(self, address: int, /) -> Cell: ...
    def counters(self, address: int, length: int, /) -> Counters: ...
    def store_all(self, cells: list[Cell], value: int, /) -> None:
        """Store to each in turn, and only then wake those who were rung."""

    def seat(self, actor: int, process: int, /) -> None:
        """Say which process to wake for `actor`."""

    def ring(self, actor: int, /) -> None: ...
    def take(self, process: int, seconds: float = ..., /) -> list[int]:
        """Sleep until some of the process's actors are rung, and return them; none after `seconds`."""

    def add_worker(self, process: int, /) -> None: ...
    def linger(self, process: int, /) -> None:
        """If any worker is awake, sleep until one of them falls asleep, or for a short while.

        Rings are kept for the next `take`.
        """

    def hold_wakes(self) -> None:
        """Let this mapping's cells ring without waking, until `release_wakes`, `take`, `linger` or a fatal signal."""

    def release_wakes(self) -> None: ...
    def quiet(self) -> bool:
        """Whether every process but the host sleeps, with no wake-up in flight."""

    def catch_signals(self, trap: int, process: int, stand_in: int, dump_signal: int, /) -> None:
        """On a fatal signal, fill the Trap at address `trap`, ring `stand_in` and await its verdict."""

    def resume(self, process: int, /) -> None:
        """Have a trapped process read its verdict."""

def die_with_parent() -> None: ...
def adopt_orphans(wanted: bool, /) -> bool:
    """Say whether descendants whose parent ends become this process's children. Return the setting before."""

def memfd_create(name: str, /) -> int:
    """Make a file in memory, closed on exec. A Python built against an old glibc has no `os.memfd_create`."""
