"""Finding the user's own code in a stack."""

import sys
from collections.abc import Iterator
from traceback import FrameSummary
from types import FrameType

_PACKAGE = __file__.removesuffix("machine/frames.py")
_ENTRY = _PACKAGE + "runtime/entry.py"
_PLUMBING = tuple(_PACKAGE + part for part in ("runtime/", "engines/", "machine/", "aicore/", "asc/"))


def users_frames(frames: list[FrameSummary]) -> list[FrameSummary]:
    """Without the emulator's own frames, unless there are no others."""
    entry = max((at for at, frame in enumerate(frames) if frame.filename == _ENTRY), default=0)
    frames = frames[entry:]
    return [frame for frame in frames if not frame.filename.startswith(_PLUMBING)] or frames


def live_users_frames() -> Iterator[FrameType]:
    """The caller's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename != _ENTRY:
        if not frame.f_code.co_filename.startswith(_PLUMBING):
            yield frame
        frame = frame.f_back


def users_line() -> str:
    frame = next(live_users_frames(), None)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
