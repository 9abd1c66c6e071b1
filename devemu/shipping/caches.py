"""Copies a function of functools.cache or lru_cache, with what it has cached."""

import functools
import gc
import math
from collections.abc import Callable, Iterator
from typing import Any

_QUICKLY_REFILLED = 128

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
    """Builds the cached function first and fills it later, since its function and results may refer to it.

    Each leaf finds the cache as it came. So that each need not work the same thing out again, results are also kept
    behind it, and given out while the program is as it was when they were worked out.
    """

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self.is_program_untouched: Callable[[], bool] = lambda: False
        self._answer: Callable[..., Any] = self._work_out
        self._entries: tuple[Entry, ...] = ()
        self._kept: dict[object, object] = {}
        self._most_kept = math.inf if maxsize is None else maxsize

        def call(*arguments: Any, **keywords: Any) -> Any:
            return self._answer(*arguments, **keywords)

        self.cached: Any = functools.lru_cache(maxsize, typed)(call)

    def wrap(self, attributes: tuple[tuple[str, Any], ...]) -> None:
        vars(self.cached).update(attributes)

    def fill(self, entries: tuple[Entry, ...]) -> None:
        self._entries = entries
        self.cached.cache_clear()
        for arguments, keywords, result in entries:
            self._answer = functools.partial(_give, result)
            self.cached(*arguments, **dict(keywords))
        self._answer = self._work_out

    def restore(self, leaf_changed_program: bool) -> None:
        """A large cache keeps what a leaf that changed nothing has added, since refilling it would take long."""
        counts, size = self.cached.cache_info(), len(self._entries)
        is_reordered = counts.maxsize is not None and counts.hits > 0
        if counts.misses == counts.currsize == size and not is_reordered:
            return
        has_lost_entries = counts.currsize != counts.misses or counts.currsize < size
        if size <= _QUICKLY_REFILLED or leaf_changed_program or has_lost_entries:
            self.fill(self._entries)

    def _work_out(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not self._most_kept or not self.is_program_untouched():
            return self.cached.__wrapped__(*arguments, **keywords)
        key = arguments, tuple(keywords.items()), tuple(map(type, (*arguments, *keywords.values())))
        if key in self._kept:
            return self._kept[key]
        result = self.cached.__wrapped__(*arguments, **keywords)
        if len(self._kept) < self._most_kept and self.is_program_untouched():
            self._kept[key] = result
        return result


def _give(result: object, /, *arguments: object, **keywords: object) -> object:
    return result
