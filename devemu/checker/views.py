"""The numpy view of GM that a leaf gets while checks are on. It notes the accesses that are cheap to see."""

import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from devemu.checker.uninitialized.gm import running_marks
from devemu.checker.view_areas import FEW_RUNS, Area, covered, picked
from devemu.frames import Site
from devemu.machine.recording.footprints import READ, UNORDERED, WRITE, running_log

_PICKS_PER_CORE = 512
"""From then on a gather or scatter takes one step, as a slice does. More could crowd the rest out of the check."""
_NUMPY = np.__file__.removesuffix("__init__.py")
_BASIC = (int, np.integer, slice, type(None), type(...))
_READING_METHODS = (
    *("argmax", "argmin", "argsort", "astype", "copy", "dot", "flatten", "nonzero", "round", "tobytes", "tolist"),
    *("argpartition", "repeat", "__bool__", "__copy__", "__deepcopy__", "__float__", "__int__"),
)
_WRITING_METHODS = "fill", "partition", "sort"
_METHODS_WITH_OUT = "argmax", "argmin", "dot", "round"
"""It is the second argument of each."""
_OPERATORS = "add", "sub", "mul", "truediv", "floordiv", "pow", "eq", "ne", "lt", "le", "gt", "ge"
"""A matrix or a masked array has its own, which Python prefers only to those of a plain array."""
_VIEWING_METHODS = "ravel", "reshape"
"""They copy where they must."""
_PLACES_OF_OUT = {
    np.argmax: 2,
    np.argmin: 2,
    np.concatenate: 2,
    np.dot: 2,
    np.outer: 2,
    np.stack: 2,
    np.copyto: 0,
    np.take: 3,
    np.choose: 2,
    np.compress: 3,
}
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


def _log(kind: int, areas: Iterable[Area]) -> None:
    if log := running_log.get():
        site = _caller()
        for start, size, rows, pitch in areas:
            if rows == 1:
                log.add_element(kind, start, size, UNORDERED, site)
            else:
                log.add(kind, (start, size, rows, pitch), UNORDERED, site)


def _fields_in(key: Any) -> list[str]:
    is_sequence = isinstance(key, list) or (isinstance(key, np.ndarray) and key.ndim == 1)
    names = key if is_sequence else [key]
    return list(names) if len(names) and isinstance(names[0], str) else []


def _kept(key: Any) -> Any:
    """Read the tensors in a key, and copy them, since `mask[mask] = False` changes its own."""
    if isinstance(key, tuple):
        return tuple(map(_kept, key))
    return key.copy() if isinstance(key, np.ndarray) and key.base is not None else key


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
        log, start = running_log.get(), self._address
        if not (log and start and self.size):
            return
        if kind == WRITE:
            self._forget_marks(...)
        if self.flags.c_contiguous:
            log.add_element(kind, start, self.nbytes, UNORDERED, _caller())
        else:
            _log(kind, covered(self, start))

    def _forget_marks(self, key: Any) -> None:
        if (marks := running_marks.get()) and marks.exists and not _fields_in(key):
            marks.forget(self._address, self, key)

    def _note_part(self, key: Any, kind: int) -> None:
        if type(key) is int and self.ndim == 1:
            if (log := running_log.get()) and (start := self._address):
                log.add_element(kind, start + key % len(self) * self.strides[0], self.itemsize, UNORDERED, _caller())
            return
        parts = key if isinstance(key, tuple) else (key,)
        if all(isinstance(part, _BASIC) and type(part) is not bool for part in parts):
            cast(GmView, _get(self, parts if ... in parts else (*parts, ...)))._note(kind)
        elif names := _fields_in(key):
            for name in names:
                cast(GmView, _get(self, name))._note(kind)
        elif (log := running_log.get()) and self._address and self.size:
            most = FEW_RUNS if log.picks < _PICKS_PER_CORE else 1
            areas = list(picked(self.view(np.ndarray), self._address, parts, most))
            log.picks += len(areas[1:])
            _log(kind, areas)

    def _note_taken(self, indices: Any, axis: int | None, mode: str | None, kind: int) -> None:
        """Note what `take` or `put` has picked. Without an axis, the indices count through all elements."""
        array = cast(GmView, _get(self, None)) if self.ndim == 0 else self
        indices, count = np.asarray(indices, np.intp), array.size if axis is None else array.shape[axis]
        if indices.size and array.size:
            indices = indices.clip(0, count - 1) if mode in ("clip", b"clip", 0) else indices % count
            others = () if axis is None else (slice(None),) * (operator.index(axis) % array.ndim)
            key = np.unravel_index(indices.ravel(), array.shape) if axis is None else (*others, indices)
            array._note_part(key, kind)
            if kind == WRITE:
                array._forget_marks(key)

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        indices = _kept(indices)
        result = self.view(np.ndarray).take(indices, axis, _plain(out, WRITE), mode)
        self._note_taken(indices, axis, mode, READ)
        return result if out is None else out

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        indices = _kept(indices)
        self.view(np.ndarray).put(indices, _plain(values, READ), mode)
        if np.size(values):
            self._note_taken(indices, None, mode, WRITE)

    def byteswap(self, inplace: Any = False) -> Any:
        result = _plain(self, WRITE if inplace else READ).byteswap(inplace)
        return self if inplace else result

    def item(self, *place: Any) -> Any:
        value = self.view(np.ndarray).item(*place)
        place = place[0] if len(place) == 1 and type(place[0]) is tuple else place
        if len(place) == 1 and self.ndim != 1:
            self._note_taken(place, None, None, READ)
        else:
            self._note_part(place, READ)
        return value

    def __getitem__(self, key: Any) -> Any:
        item = _get(self, key)
        if type(item) is not GmView:
            self._note_part(key if type(key) is int else _kept(key), READ)
        elif type(key) is not slice and not item._address:  # a copy, by index arrays or a mask
            self._note_part(_kept(key), READ)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, (GmView, list, tuple)):
            for each in _views_in(value):
                each._note(READ)
        if type(key) is not int:
            key = _kept(key)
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
            inputs = inputs[0], _kept(inputs[1]), *_plain(inputs[2:], READ)
        result = getattr(ufunc, method)(*_plain(inputs, None if is_partial else READ), **keywords)
        if method == "at" and type(inputs[0]) is GmView:
            inputs[0]._note_part(inputs[1], WRITE)
        return outputs[0] if len(outputs) == 1 and outputs[0] is not None else result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        result = super().__array_function__(function, types, args, keywords)
        if "where" in keywords or (function is np.copyto and len(args) > 3):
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
        if name in _METHODS_WITH_OUT and len(args) == 2:
            keywords["out"] = args[1]
            args = args[:1]
        plain, out = self.view(np.ndarray), keywords.get("out")
        keywords = {key: _plain(value, WRITE if key == "out" else READ) for key, value in keywords.items()}
        result = getattr(plain, name)(*_plain(args, READ), **keywords)
        if result is plain:  # astype has had nothing to do
            return self
        self._note(kind)
        return result if out is None else out

    return method


def _noting_a_copy(name: str) -> Callable[..., Any]:
    def method(self: GmView, *args: Any, **keywords: Any) -> Any:
        result = getattr(np.ndarray, name)(self, *args, **keywords)
        if result._address == 0:
            self._note(READ)
        return result

    return method


def _giving_way(name: str) -> Callable[..., Any]:
    own = getattr(np.ndarray, name)

    def method(self: GmView, other: Any, *rest: Any) -> Any:
        if isinstance(other, np.ndarray) and type(other) not in (GmView, np.ndarray):
            return getattr(operator, name)(_plain(self, READ), other)
        return own(self, other, *rest)

    return method


def _assignable(name: str) -> property:
    part = getattr(np.ndarray, name)

    def assign(self: GmView, value: Any) -> None:
        part.__set__(self, _plain(value, READ))
        part.__get__(self)._note(WRITE)

    return property(part.__get__, assign)


for _name in _OPERATORS:
    setattr(GmView, f"__{_name}__", _giving_way(f"__{_name}__"))
for _name in "real", "imag":
    setattr(GmView, _name, _assignable(_name))
for _name in (*_READING_METHODS, *_WRITING_METHODS):
    setattr(GmView, _name, _noting(_name, READ if _name in _READING_METHODS else WRITE))
for _name in _VIEWING_METHODS:
    setattr(GmView, _name, _noting_a_copy(_name))


def watched(array: np.ndarray, memory: memoryview) -> GmView:
    view = array.view(GmView)
    start = np.frombuffer(memory, np.uint8, 1).ctypes.data
    view._memory = range(start, start + len(memory))
    return view
