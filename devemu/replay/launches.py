"""Telling apart the launches in a dyn_topo.txt.

PyPTO appends every launch of a process to one file, and marks no boundary. It writes a launch's rows in rising order of
seqNo and taskId, both from 0, so ids that start again are the sign of a new launch. Any other repeated id is a mistake.
"""

from collections.abc import Container

from devemu.findings import InputError
from devemu.replay.tasks import Dump, Key, Task
from devemu.text import count


class _Launch:
    """This holds the rows of one launch, as far as they have been read."""

    def __init__(self, first: Task) -> None:
        self.tasks: dict[Key, Task] = {}
        self._first = self._lowest = self._latest = first.key
        self._awaited: set[Key] = set()
        """The rows of these successors have not come yet."""
        self.add(first)

    def add(self, task: Task) -> None:
        earlier = self.tasks.setdefault(task.key, task)
        if earlier is not task:
            raise InputError(
                f"{task} is there twice; the first is on line {earlier.line}; "
                "if another launch starts between them, put the header above its first row"
            )
        self._lowest, self._latest = min(self._lowest, task.key), task.key
        self._awaited.discard(task.key)
        for successor in task.successors:
            if (task.key[0], successor) not in self.tasks:
                self._awaited.add((task.key[0], successor))

    def ends_before(self, key: Key, follows_header: bool) -> bool:
        """Say whether a row with that key starts another launch."""
        is_repeat = key in self.tasks
        if follows_header and is_repeat:
            return True
        if self._awaited:
            return False
        if key == self._first:
            return True
        is_reordered_by_hand = self._first != self._lowest
        if is_repeat or key > self._latest or is_reordered_by_hand:
            return False
        # The next launch may be of another program, whose first id this one does not have.
        goes_back = key < self._first or key[0] == self._first[0] < self._latest[0]
        return follows_header or (goes_back and len(self.tasks) > 1)


def split(tasks: list[Task], after_headers: Container[int]) -> list[list[Task]]:
    """Split the rows into launches. Rows without a repeated id are one launch.

    `after_headers` has the places in `tasks` that follow a header.
    """
    if len({task.key for task in tasks}) == len(tasks):
        return [tasks]
    launches, launch = [], _Launch(tasks[0])
    for place, task in enumerate(tasks[1:], 1):
        if launch.ends_before(task.key, place in after_headers):
            launches.append(list(launch.tasks.values()))
            launch = _Launch(task)
        else:
            launch.add(task)
    return [*launches, list(launch.tasks.values())]


def check_number(number: int | None, launches: int) -> None:
    if number is not None and not 1 <= number <= launches:
        held = "one launch" if launches == 1 else f"launches 1 to {launches}"
        raise InputError(f"it holds {held}, so --launch cannot be {number}")


def choose(format: str, launches: list[list[Task]], number: int | None) -> Dump:
    """Return the launch of that number, from 1, or else the last."""
    check_number(number, len(launches))
    number = number or len(launches)
    tasks = launches[number - 1]
    dump = Dump(format, tasks, launch=number, launches=len(launches))
    if len(launches) == 1:
        return dump
    dump.notes.append(
        f"the file holds {len(launches)} launches, and this is launch {number}, on lines {tasks[0].line} to "
        f"{tasks[-1].line}; --launch picks one, from 1 to {len(launches)}"
    )
    if number == len(launches) and _is_start_of(tasks, launches[-2]):
        dump.notes.append(
            f"launch {number} has only the first {count(len(tasks), 'row')} of the {len(launches[-2])} in launch "
            f"{number - 1}; if the file was cut short, or repeats those by mistake, use --launch {number - 1}"
        )
    return dump


def error_suffix(dump: Dump) -> str:
    """Return what to add to an error in one launch of several, since the others may be sound."""
    if dump.launches == 1:
        return ""
    return f" (in launch {dump.launch} of {dump.launches}; --launch picks another)"


def _is_start_of(tasks: list[Task], other: list[Task]) -> bool:
    if len(tasks) >= len(other):
        return False
    return all((a.key, a.name, a.kinds) == (b.key, b.name, b.kinds) for a, b in zip(tasks, other, strict=False))
