"""Copies a function of functools.cache or lru_cache, with what it has cached."""

import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any

CachedFunction: Any = type(functools.cache(int))
Entry = tuple[tuple[Any, ...], tuple[tuple[str, Any], ...], Any]
"""A call's arguments, its keywords and its result."""


def cached_entries(function: Any) -> Iterator[Entry]:
    """Yield them oldest first. Only the garbage collector is shown the cache, so this asks it."""
    held = gc.get_referents(function)
    parameters, size = function.cache_parameters(), function.cache_info().currsize
    if not size:
        return
    if parameters["maxsize"] is None:
        pairs = list(next(each for each in held if type(each) is dict).items())
    else:
        links = held[1 : 1 + 3 * size]  # after the type: a key, a result and the link's type for each entry
        pairs = list(zip(links[::3], links[1::3], strict=True))
    keyword_mark = next(each for each in reversed(held) if type(each) is object)
    for key, result in pairs:
        words = key if type(key) is tuple else (key,)
        mark = next((at for at, word in enumerate(words) if word is keyword_mark), None)
        if mark is None:
            yield words[: len(words) // 2] if parameters["typed"] else words, (), result
            continue
        after = words[mark + 1 :]
        keywords = (len(after) - mark) // 3 if parameters["typed"] else len(after) // 2
        yield words[:mark], tuple(zip(after[: 2 * keywords : 2], after[1 : 2 * keywords : 2], strict=True)), result


class CacheCopy:
    """Builds the cached function first and fills it later, since its function and results may refer to it."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self._answer: Callable[..., Any] = int
        self.entries: tuple[Entry, ...] = ()

        def call(*arguments: Any, **keywords: Any) -> Any:
            return self._answer(*arguments, **keywords)

        self.cached: Any = functools.lru_cache(maxsize, typed)(call)

    def wrap(self, attributes: tuple[tuple[str, Any], ...]) -> None:
        vars(self.cached).update(attributes)
        self._answer = self.cached.__wrapped__

    def fill(self, entries: tuple[Entry, ...]) -> None:
        self.entries = entries
        self.cached.cache_clear()
        for arguments, keywords, result in entries:
            self._answer = functools.partial(_give, result)
            self.cached(*arguments, **dict(keywords))
        self._answer = self.cached.__wrapped__

    def has_lost_entries(self) -> bool:
        """Return whether some that it came with may have been cleared or pushed out."""
        counts = self.cached.cache_info()
        return bool(self.entries) and (counts.currsize != counts.misses or counts.currsize < len(self.entries))


def _give(result: object, /, *arguments: object, **keywords: object) -> object:
    return result
