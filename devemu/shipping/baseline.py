"""The program's objects as they came, to put them back after a leaf that has changed them."""

import array
import enum
import gc
import operator
import pickle
import random
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from devemu.shipping.caches import CacheCopy
from devemu.shipping.program import Program

_UNCHANGING = {tuple, str, bytes, int, float, slice, frozenset, types.CodeType, types.BuiltinFunctionType}
_EFFORT, _LEAST_EFFORT = 4_000_000, 400
"""References to compare in a whole device task, which takes about a tenth of a second; and after any one leaf."""
_BYTES_PER_REFERENCE = 128
_UNSET = object()


@dataclass
class _Holder:
    """Something that a leaf can change, by changing what it refers to."""

    container: object
    restore: Callable[[], object]

    def __post_init__(self) -> None:
        self.referents = gc.get_referents(self.container)
        self.effort = 1 + len(self.referents)


@dataclass
class _Value:
    """Something that a leaf can change inside, out of the garbage collector's sight."""

    read: Callable[[], object]
    restore: Callable[[], object]
    array: np.ndarray | None = None
    effort: int = 100

    def __post_init__(self) -> None:
        self.first_read = self.read()
        if self.array is not None:
            self.effort += self.array.nbytes // _BYTES_PER_REFERENCE


_Item = TypeVar("_Item", _Holder, _Value)


def _are_same(now: list[object], before: list[object]) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


class _Group:
    def __init__(self, holders: list[_Holder], values: list[_Value]) -> None:
        self._holders, self._values = holders, values
        self._containers = [holder.container for holder in holders]
        self._referents = gc.get_referents(*self._containers)

    def restore(self, written: list[np.ndarray]) -> bool:
        """Adds the arrays that had changed to `written`, and returns whether anything else had."""
        has_changed = not _are_same(gc.get_referents(*self._containers), self._referents)
        if has_changed:
            for holder in self._holders:
                if not _are_same(gc.get_referents(holder.container), holder.referents):
                    holder.restore()
                    holder.__post_init__()
            self._referents = gc.get_referents(*self._containers)
        for value in self._values:
            if value.read() != value.first_read:
                value.restore()
                if value.array is None:
                    has_changed = True
                else:
                    written.append(value.array)
        return has_changed


class Baseline:
    """A look after every leaf costs as much as there is to look at, so a large program is partly looked at once."""

    def __init__(self, program: Program, calls: object, leaves: int) -> None:
        copies = set(map(id, program.definitions))
        others = [each for each in program.objects if type(each) not in _UNCHANGING and each is not calls]
        others = [each for each in others if id(each) not in copies and not _is_shared(each)]
        holders = [holder for each in program.definitions for holder in _definition_holders(each)]
        holders += sorted((holder for each in others for holder in _holders(each)), key=operator.attrgetter("effort"))
        values = [*map(_cache_value, program.caches), *(value for each in others for value in _values(each, program))]

        self._effort = max(_LEAST_EFFORT, _EFFORT // max(1, leaves))
        (near_holders, far_holders), (near_values, far_values) = self._divide(holders), self._divide(values)
        self.after_each_leaf, self.after_all = _Group(near_holders, near_values), _Group(far_holders, far_values)

    def _divide(self, items: list[_Item]) -> tuple[list[_Item], list[_Item]]:
        """Into those that the effort left for each leaf covers, and the rest."""
        covered, rest = [], []
        for item in items:
            if item.effort <= self._effort:
                self._effort -= item.effort
                covered.append(item)
            else:
                rest.append(item)
        return covered, rest


def _is_shared(value: object) -> bool:
    """It was found by its name, or is the emulator's own."""
    kind = type(value)
    is_ours = kind.__module__.startswith("devemu.")
    return is_ours or issubclass(kind, type | types.ModuleType | types.FunctionType | enum.Enum)


def _definition_holders(definition: Any) -> Iterator[_Holder]:
    if not isinstance(definition, type):
        yield _dict_holder(vars(definition))
        return
    (namespace,) = gc.get_referents(vars(definition))
    yield _Holder(namespace, partial(_restore_class, definition, namespace.copy()))


def _restore_class(cls: type, saved: dict[str, object]) -> None:
    for name in vars(cls).keys() - saved.keys():
        type.__delattr__(cls, name)
    for name, value in saved.items():
        if vars(cls).get(name, _UNSET) is not value:
            type.__setattr__(cls, name, value)


def _refill(container: Any, clear: Callable[[Any], None], fill: Callable[[Any, Any], None], saved: object) -> None:
    clear(container)
    fill(container, saved)


def _dict_holder(container: dict[Any, Any]) -> _Holder:
    return _Holder(container, partial(_refill, container, dict.clear, dict.update, dict.copy(container)))


def _holders(value: Any) -> Iterator[_Holder]:
    kind = type(value)
    if kind is types.CellType:
        with suppress(ValueError):
            yield _Holder(value, partial(setattr, value, "cell_contents", value.cell_contents))
    elif issubclass(kind, OrderedDict):
        yield _Holder(value, partial(_refill, value, OrderedDict.clear, _fill_ordered, list(OrderedDict.items(value))))
    elif issubclass(kind, dict):
        yield _dict_holder(value)
    for base, fill in ((list, list.extend), (set, set.update), (deque, deque.extend)):
        if issubclass(kind, base):
            yield _Holder(value, partial(_refill, value, base.clear, fill, list(base.__iter__(value))))
    if kind.__dictoffset__ and not issubclass(kind, np.ndarray):
        with suppress(AttributeError):
            yield _dict_holder(object.__getattribute__(value, "__dict__"))
    if hasattr(kind, "__slots__"):
        own = (each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).values())
        if slots := {each: _read_slot(each, value) for each in own if type(each) is types.MemberDescriptorType}:
            yield _Holder(value, partial(_restore_slots, value, slots))


def _fill_ordered(container: "OrderedDict[Any, Any]", items: list[tuple[Any, Any]]) -> None:
    for key, value in items:
        OrderedDict.__setitem__(container, key, value)


def _read_slot(slot: types.MemberDescriptorType, owner: object) -> object:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return _UNSET


def _restore_slots(owner: object, saved: dict[types.MemberDescriptorType, object]) -> None:
    for slot, value in saved.items():
        if _read_slot(slot, owner) is not value:
            slot.__delete__(owner) if value is _UNSET else slot.__set__(owner, value)


def _values(value: Any, program: Program) -> Iterator[_Value]:
    kind = type(value)
    generators, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        yield _Value(value.getstate, partial(value.setstate, value.getstate()))
    elif generators and issubclass(kind, generators.BitGenerator):
        yield _Value(lambda: pickle.dumps(value.state), partial(setattr, value, "state", value.state))
    elif kind in (bytearray, array.array):
        restore = partial(operator.setitem, value, slice(None), value[:])
        yield _Value(partial(bytes, value), restore, np.array(memoryview(value)))
    elif torch and issubclass(kind, torch.Tensor):
        with suppress(TypeError, RuntimeError):  # numpy has no view of it
            yield _array_value(value.detach().numpy())
    elif issubclass(kind, np.ndarray) and value.size and value.flags.writeable and not program.arrays.has(value):
        yield _array_value(np.ndarray.view(value, np.ndarray))


def _cache_value(cache: CacheCopy) -> _Value:
    return _Value(cache.additions, partial(cache.fill, cache.entries), effort=20 * (1 + len(cache.entries)))


def _array_value(view: np.ndarray) -> _Value:
    return _Value(view.tobytes, partial(np.copyto, view, view.copy()), view)
