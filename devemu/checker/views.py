"""The numpy view of GM that a leaf gets while checks are on. It notes the accesses that are cheap to see."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, cast

import numpy as np

from devemu.checker.uninitialized.gm import running_marks
from devemu.frames import Site
from devemu.machine.recording.footprints import READ, UNORDERED, WRITE, running_log

_MOST_RUNS = 1024
_NUMPY = np.__file__.removesuffix("__init__.py")
_BASIC = (int, np.integer, slice, type(None), type(...))
_READING_METHODS = (
    *("argmax", "argmin", "argsort", "astype", "copy", "dot", "flatten", "nonzero", "round", "tobytes", "tolist"),
    *("argpartition", "repeat", "__bool__", "__copy__", "__deepcopy__", "__float__", "__int__"),
)
_WRITING_METHODS = "fill", "partition", "sort"
_VIEWING_METHODS = "ravel", "reshape"
"""They copy where they must."""
_PLACES_OF_OUT = {np.argmax: 2, np.argmin: 2, np.concatenate: 2, np.dot: 2, np.outer: 2, np.stack: 2, np.copyto: 0}
"""These write one of their arguments without a ufunc."""
_NOT_READING_ALL = {
    *("can_cast", "common_type", "einsum_path", "imag", "iscomplex", "iscomplexobj", "isreal", "isrealobj"),
    *("may_share_memory", "min_scalar_type", "ndim", "result_type", "shape", "shares_memory", "size"),
    *("empty_like", "full_like", "ones_like", "zeros_like"),
    *("diag_indices_from", "tril_indices_from", "triu_indices_from", "apply_along_axis"),
    *("choose", "compress", "delete", "extract", "interp", "piecewise", "resize", "searchsorted", "select"),
    *("take", "take_along_axis", "trace", "trim_zeros", "array2string", "array_repr", "array_str"),
    *("fill_diagonal", "place", "put", "put_along_axis", "putmask"),
}
"""Any other function of NumPy's reads all of each array that it is given, unless it returns a view of that."""
_OUTPUTS = "out", "dst"
_get, _set = np.ndarray.__getitem__, np.ndarray.__setitem__


def _caller() -> Site:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith((_NUMPY, __file__)):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _plain(value: Any, kind: int | None) -> Any:
    if type(value) is GmView:
        if kind is not None:
            value._note(kind)
        return value.view(np.ndarray)
    return type(value)([_plain(each, kind) for each in value]) if type(value) in (list, tuple) else value


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _arrays_in(each)


def _views_in(value: Any) -> Iterator["GmView"]:
    return (each for each in _arrays_in(value) if type(each) is GmView)


def _is_on(made: np.ndarray, given: np.ndarray) -> bool:
    return np.may_share_memory(made.view(np.ndarray), given.view(np.ndarray))


class GmView(np.ndarray):
    _memory = range(0)
    """Where this process has shared memory."""

    def __array_finalize__(self, source: Any) -> None:
        self._memory = getattr(source, "_memory", self._memory)

    @cached_property
    def _address(self) -> int:
        """Return its address in shared memory, or 0 for a copy, which numpy makes of the same class."""
        address: int = self.__array_interface__["data"][0]
        return address - self._memory.start if address in self._memory else 0

    def _note(self, kind: int) -> None:
        log, start, size = running_log.get(), self._address, self.itemsize
        if not (log and start and self.size):
            return
        if kind == WRITE:
            self._forget_marks(...)
        if self.flags.c_contiguous:
            log.add_element(kind, start, self.nbytes, UNORDERED, _caller())
            return
        axes: list[tuple[int, int]] = []
        for stride, length in sorted(zip(self.strides, self.shape, strict=True), key=lambda axis: abs(axis[0])):
            start += min(0, stride * (length - 1))
            if abs(stride) == size and not axes:
                size *= length
            elif stride and length > 1:
                axes.append((abs(stride), length))
        if not axes:
            log.add_element(kind, start, size, UNORDERED, _caller())
        elif len(axes) == 1 and axes[0][1] <= _MOST_RUNS:
            log.add(kind, (start, size, axes[0][1], axes[0][0]), UNORDERED, _caller())
        elif prod(length for _, length in axes) <= _MOST_RUNS:
            (pitch, rows), *outer = axes
            for offsets in product(*(range(0, stride * length, stride) for stride, length in outer)):
                log.add(kind, (start + sum(offsets), size, rows, pitch), UNORDERED, _caller())

    def _forget_marks(self, key: Any) -> None:
        if (marks := running_marks.get()) and marks.exists and type(key) is not str:
            marks.forget(self._address, self, key)

    def _note_part(self, key: Any, kind: int) -> None:
        if type(key) is int and self.ndim == 1:
            if (log := running_log.get()) and (start := self._address):
                log.add_element(kind, start + key % len(self) * self.strides[0], self.itemsize, UNORDERED, _caller())
            return
        parts = key if type(key) is tuple else (key,)
        if type(key) is str:
            cast(GmView, _get(self, key))._note(kind)
        elif all(isinstance(part, _BASIC) and type(part) is not bool for part in parts):
            cast(GmView, _get(self, parts if ... in parts else (*parts, ...)))._note(kind)

    def __getitem__(self, key: Any) -> Any:
        item = _get(self, key)
        if type(item) is not GmView:
            self._note_part(key, READ)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(value) is GmView:
            value._note(READ)
        _set(self, key, value)
        self._note_part(key, WRITE)
        self._forget_marks(key)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        is_partial = method in ("at", "reduceat") or ("where" in keywords and keywords["where"] is not True)
        outputs = keywords.get("out", ())
        keywords = {
            name: _plain(value, None if is_partial or name != "out" else WRITE) for name, value in keywords.items()
        }
        if method == "at":  # it picks from its first operand only
            _plain(inputs[1:], READ)
        result = getattr(ufunc, method)(*_plain(inputs, None if is_partial else READ), **keywords)
        return outputs[0] if len(outputs) == 1 and outputs[0] is not None else result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        result = super().__array_function__(function, types, args, keywords)
        if "where" in keywords:
            return result
        at = _PLACES_OF_OUT.get(function, len(args))
        inputs = [*args[:at], *args[at + 1 :], *(value for name, value in keywords.items() if name not in _OUTPUTS)]
        for each in _views_in([*args[at : at + 1], *map(keywords.get, _OUTPUTS)]):
            each._note(WRITE)
        is_empty = isinstance(result, np.ndarray) and not result.size
        if function.__name__ not in _NOT_READING_ALL and not is_empty:
            for each in _views_in(inputs):
                if not any(_is_on(made, each) for made in _arrays_in(result)):
                    each._note(READ)
        return self._watching(result)

    def _watching(self, result: Any) -> Any:
        """Return what lies in GM as one of these, though `broadcast_to` gives plain views, and the rest as plain."""
        if type(result) is GmView and not result._address:
            return result.view(np.ndarray)
        if type(result) is np.ndarray and result.base is not None and result.ctypes.data in self._memory:
            result = result.view(GmView)
            result._memory = self._memory
        return type(result)(map(self._watching, result)) if type(result) in (list, tuple) else result

    def __repr__(self) -> str:
        return repr(_plain(self, READ))

    def __str__(self) -> str:
        return str(_plain(self, READ))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self, READ).__reduce_ex__(protocol)


def _noting(name: str, kind: int) -> Callable[..., Any]:
    def method(self: GmView, *args: Any, **keywords: Any) -> Any:
        keywords = {key: _plain(value, WRITE if key == "out" else READ) for key, value in keywords.items()}
        return getattr(_plain(self, kind), name)(*_plain(args, READ), **keywords)

    return method


def _noting_a_copy(name: str) -> Callable[..., Any]:
    def method(self: GmView, *args: Any, **keywords: Any) -> Any:
        result = getattr(np.ndarray, name)(self, *args, **keywords)
        if result._address == 0:
            self._note(READ)
        return result

    return method


for _name in (*_READING_METHODS, *_WRITING_METHODS):
    setattr(GmView, _name, _noting(_name, READ if _name in _READING_METHODS else WRITE))
for _name in _VIEWING_METHODS:
    setattr(GmView, _name, _noting_a_copy(_name))


def watched(array: np.ndarray, memory: memoryview) -> GmView:
    view = array.view(GmView)
    start = np.frombuffer(memory, np.uint8, 1).ctypes.data
    view._memory = range(start, start + len(memory))
    return view
