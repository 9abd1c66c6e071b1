"""Finding the user's own code in a stack."""

import contextlib
import linecache
import sys
from collections.abc import Iterator
from functools import cache, partial
from traceback import FrameSummary
from types import CodeType, FrameType
from typing import Any, NamedTuple

_PACKAGE = __file__.removesuffix("frames.py")
_ENTRY = _PACKAGE + "runtime/entry.py"
_OWN_PLUMBING = ("runtime/", "engines/", "machine/", "shipping/", "checker/", "frames.py", "aicore/", "asc/", "cce/")
_PLUMBING = (*(_PACKAGE + part for part in _OWN_PLUMBING), contextlib.__file__)

Line = tuple[str, int]
"""A file and a line."""


class CompiledSite(NamedTuple):
    """The user's line in a kernel that is written in C++."""

    file: str
    line: int
    library: tuple[Line, ...] = ()
    """The line of a library's header that it has led to, if any."""
    callers: tuple[Line, ...] = ()
    """The user's lines that have led to it, innermost first."""
    is_ascend_c: bool = False
    """Whether the line calls that library."""
    column: int = 0
    """It tells two calls of a library on one line apart."""


Site = Line | CompiledSite
_MOST_SITES = 1 << 12
_sites: dict[int, tuple[Line, CodeType]] = {}
"""Python searches a function from its start for an instruction's line. The code is held, so that it keeps its id.

The key is that id plus the instruction's offset. Instructions lie inside their code object, so no two have the same.
"""


@cache
def _is_plumbing(file: str) -> bool:
    return file.startswith(_PLUMBING)


def users_frames(frames: list[FrameSummary]) -> list[FrameSummary]:
    """Leave out the emulator's own frames, unless there are no others."""
    entry = max((at for at, frame in enumerate(frames) if frame.filename == _ENTRY), default=0)
    frames = frames[entry:]
    return [frame for frame in frames if not frame.filename.startswith(_PLUMBING)] or frames


def live_users_frames() -> Iterator[FrameType]:
    """Yield the user's frames that have led to this call, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (file := frame.f_code.co_filename) != _ENTRY:
        if not _is_plumbing(file):
            yield frame
        frame = frame.f_back


def users_site(depth: int = 1) -> Site:
    """Return the user's innermost line. `depth` skips frames that are known to be devemu's."""
    frame = sys._getframe(depth)
    if known := _sites.get(id(frame.f_code) + frame.f_lasti):
        return known[0]
    while _is_plumbing((code := frame.f_code).co_filename):
        if not (caller := frame.f_back):
            return code.co_filename, frame.f_lineno
        frame = caller
    place = id(code) + frame.f_lasti
    if place not in _sites:
        if len(_sites) == _MOST_SITES:
            _sites.clear()
        _sites[place] = (code.co_filename, frame.f_lineno), code
    return _sites[place][0]


def show_site(site: Site) -> str:
    return f"{site[0]}:{site[1]}" if site[1] else site[0]


def definition_site(function: Any) -> str:
    """Return where a callable's own code starts, or else its type's name."""
    while isinstance(function, partial):
        function = function.func
    for candidate in (getattr(function, "__self__", None), function, type(function).__call__):
        code = getattr(getattr(candidate, "__wrapped__", candidate), "__code__", None)
        if isinstance(code, CodeType):
            return show_site((code.co_filename, code.co_firstlineno))
    return type(function).__name__


def is_bare(site: Site) -> bool:
    """Tell whether a line of C++ issues its instruction in some other way than through Ascend C."""
    return isinstance(site, CompiledSite) and not site.is_ascend_c


def is_compiled(site: Site) -> bool:
    """A fix names the calls of the language that the line is in."""
    return isinstance(site, CompiledSite)


def is_ascend_c(site: Site) -> bool:
    return isinstance(site, CompiledSite) and site.is_ascend_c


def quote_lines(*sites: Site) -> str:
    lines = []
    for site in dict.fromkeys(each._replace(column=0) if isinstance(each, CompiledSite) else each for each in sites):
        lines.append(f"  {_quoted(site)}")
        if isinstance(site, CompiledSite):
            lines += [f"    in {_quoted(each)}" for each in site.library]
            lines += [f"    called from {_quoted(each)}" for each in site.callers]
    return "\n".join(lines)


def with_quote(message: str, site: Site) -> str:
    """Put a compiled kernel's lines under a finding's headline, unless they are there. It has no traceback."""
    if not is_compiled(site) or (quote := quote_lines(site)) in message:
        return message
    headline, _, rest = message.partition("\n")
    return f"{headline}\n{quote}\n{rest}".rstrip()


def _quoted(site: Site) -> str:
    linecache.checkcache(site[0])
    return f"{show_site(site)}: {linecache.getline(site[0], site[1]).strip():.200}".rstrip(": ")
