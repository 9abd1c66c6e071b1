"""What a program has of its process besides its modules: the working folder, the environment and the search path."""

import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

# This is compared after every leaf, and going through os.environ would take fifty times as long.
_VARIABLES: dict[bytes, bytes] = os.environb._data  # type: ignore[attr-defined]


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class Surroundings:
    folder: str | None
    """None if it has been deleted."""
    environment: dict[bytes, bytes]
    search_path: list[str]
    arguments: list[str]

    @classmethod
    def now(cls) -> Self:
        return cls(working_folder(), _VARIABLES.copy(), list(sys.path), list(sys.argv))

    @classmethod
    def for_device(cls) -> Self:
        """The search path is made absolute, so that it holds wherever a leaf goes."""
        folder = working_folder()
        entries = [os.path.join(folder or "", entry) for entry in sys.path if isinstance(entry, str)]
        return cls(folder, _VARIABLES.copy(), list(map(os.path.normpath, entries)), list(map(str, sys.argv)))

    def apply(self) -> bool:
        """Touches only what differs. Returns whether the environment did."""
        if working_folder() != self.folder:
            _enter_folder(self.folder)
        if sys.path != self.search_path:
            sys.path[:] = self.search_path
        if sys.argv != self.arguments:
            sys.argv = list(self.arguments)
        if self.environment == _VARIABLES:
            return False
        for name in _VARIABLES.keys() - self.environment.keys():
            del os.environb[name]
        os.environb.update(self.environment.items() - _VARIABLES.items())
        return True


def _enter_folder(folder: str | None) -> None:
    """In place of a folder that is gone, enter another that is gone."""
    with suppress(OSError):
        if folder is not None:
            os.chdir(folder)
            return
    if working_folder() is not None:
        with tempfile.TemporaryDirectory() as doomed:
            os.chdir(doomed)
