"""How functions, classes and their like are taken apart, to be rebuilt by program.py.

cloudpickle's own ways will not do for these. It gives a function globals of its own, apart from its module's, and it
unpickles a class into the one that the process has already, which in the caller's process is the caller's.
"""

import abc
import dataclasses
import enum
import functools
import inspect
import os
import sys
import types
import typing
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from devemu.shipping import program
from devemu.shipping.sources import is_found_by_name

Reduction = tuple[Any, ...]
"""As `__reduce__` returns it."""

_MADE_WITH_CLASS = ("__module__", "__slots__", "__doc__")
_REMADE = {*_MADE_WITH_CLASS, "_abc_impl", "__annotate_func__", "__annotate__", "__annotations_cache__"}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_TYPE_VARIABLES = (typing.TypeVar, typing.ParamSpec, typing.TypeVarTuple)
_NAMED_TYPES = (*_TYPE_VARIABLES, typing.NewType, getattr(typing, "TypeAliasType", typing.NewType))
"""Parts of annotations that pickle would look up by name."""
_BY_IDENTITY: dict[int, Reduction] = {
    id(vars(module)[name]): (getattr, (module, name))
    for module, names in ((os, ["environ"]), (dataclasses, ["MISSING"]), (types, types.__all__))
    for name in names
    if not is_found_by_name(vars(module)[name])
}


class Step:
    """Pickles as a call, which is made as soon as its arguments are there."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Reduction:
        return self._call


def built(make: Callable[..., object], arguments: tuple[object, ...], *steps: Step) -> Reduction:
    """The steps may refer to what is being built, and the arguments may not."""
    return make, arguments, steps, None, None, program.first


def is_python_class(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def _annotations(owner: Any) -> dict[str, object]:
    if sys.version_info >= (3, 14):
        import annotationlib

        try:
            return annotationlib.get_annotations(owner)
        except Exception:  # they are evaluated only now, and may name what only a type checker imports
            return annotationlib.get_annotations(owner, format=annotationlib.Format.STRING)
    return inspect.get_annotations(owner)


def cell_values(function: types.FunctionType) -> dict[int, object]:
    values = {}
    for at, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # not bound yet
            values[at] = cell.cell_contents
    return values


def reduce_cell(cell: types.CellType) -> Reduction:
    try:
        contents = (("cell_contents", cell.cell_contents),)
    except ValueError:
        return program.new_cell, ()
    return program.new_cell, (), contents, None, None, program.set_attributes


def reduce_function(function: types.FunctionType, module: object, *steps: Step) -> Reduction:
    """`module` pickles as the module whose globals it has."""
    names = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")
    attributes = [(name, getattr(function, name)) for name in names]
    if annotations := _annotations(function):
        attributes.append(("__annotations__", annotations))
    return built(
        program.new_function,
        (function.__code__, module, function.__closure__ or ()),
        Step(program.set_attributes, function, (*attributes, *vars(function).items())),
        *steps,
    )


def class_attributes(cls: type) -> dict[str, object]:
    """Without those that making a class makes."""
    slots = types.MemberDescriptorType, types.GetSetDescriptorType
    return {
        name: value
        for name, value in vars(cls).items()
        if name not in _REMADE and not (type(value) in slots and value.__objclass__ is cls)
    }


def reduce_class(cls: type, *first_steps: Step) -> Reduction:
    own, attributes = vars(cls), class_attributes(cls)
    header = {name: own[name] for name in _MADE_WITH_CLASS if name in own} | {"__qualname__": cls.__qualname__}
    for name in ("__dict__", *(["__orig_bases__"] if typing.Generic in cls.__bases__ else [])):
        if name in attributes:
            header[name] = attributes.pop(name)
    if own.get("__annotate_func__"):
        attributes["__annotations__"] = _annotations(cls)
    # Methods go first, since rebuilding an instance among the other attributes may call them.
    ordered = sorted(attributes.items(), key=lambda item: not hasattr(type(item[1]), "__get__"))
    steps = [Step(program.set_class_attribute, cls, name, value) for name, value in ordered]
    if isinstance(cls, abc.ABCMeta):
        registered = (reference() for reference in abc._get_dump(cls)[0])  # type: ignore[attr-defined]
        steps += [Step(abc.ABCMeta.register, cls, each) for each in registered if each]
    bases = () if typing.is_typeddict(cls) else cls.__bases__
    return built(program.new_class, (type(cls), cls.__name__, bases, tuple(header.items())), *first_steps, *steps)


def reduce_member(member: enum.Enum) -> Reduction:
    """Of an enumeration that is copied, and so is made without members."""
    base: Any = next(each for each in type(member).__mro__ if not is_python_class(each))
    arguments = ()
    if hasattr(base, "__getnewargs__"):
        arguments = base.__getnewargs__(member)
    elif base is not object:
        arguments = base.__reduce__(member)[1]
    attributes = tuple(vars(member).items())
    return program.new_member, (type(member), base, arguments), attributes, None, None, program.set_instance_dict


def _reduce_named_type(value: Any) -> Reduction:
    name = value.__name__
    if isinstance(value, typing.TypeVar):
        return functools.partial(typing.TypeVar, bound=value.__bound__), (name, *value.__constraints__)
    if isinstance(value, _TYPE_VARIABLES):
        return type(value), (name,)
    meaning = value.__supertype__ if isinstance(value, typing.NewType) else value.__value__
    is_recursive = name in repr(meaning)
    return type(value), (name, Any if is_recursive else meaning)


def reduce_standard(value: Any) -> Reduction | None:
    """For the objects of the standard library that pickle would fail on, or make a false copy of."""
    kind = type(value)
    if kind is functools.cached_property:  # Python 3.11 keeps a lock in it
        return kind, (value.func,), (("attrname", value.attrname),), None, None, program.set_attributes
    if kind in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary):
        return kind, (), None, None, iter(list(value.items()))
    if kind is weakref.ReferenceType and (target := value()) is not None:
        return kind, (target,)
    if kind in _NAMED_TYPES and not is_found_by_name(value):
        return _reduce_named_type(value)
    return _BY_IDENTITY.get(id(value))
