"""What the core and the checker need to know of a running program, which only its language can tell."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from devemu.aicore.addresses import Pointer
from devemu.frames import Site


class FrontEnd(ABC):
    """A language's side of one block. It is also the place for whatever state that language's library keeps."""

    @abstractmethod
    def site(self) -> Site:
        """Return the user's line that is issuing the current instruction."""

    def variable_of(self, pointer: Pointer) -> str | None:
        """Return the user's name for what a pointer points into, for a finding."""
        return None

    def is_polling(self, by_scalar: bool) -> bool:
        """Tell whether the current read of GM is one that a loop repeats until another core has written."""
        return False

    def program_state(self) -> Hashable:
        """Sum up where the program is and what its variables hold."""
        return None

    def can_loop_forever(self) -> bool:
        """Tell whether a program that is back in an earlier `program_state` can only repeat itself."""
        return False

    def finish(self) -> None:  # noqa: B027 - a language need not have anything to do here
        """Run the library's own checks. The block has returned, and is still the running one."""
