"""Which bytes a numpy view covers, and which an index array or a mask picks from it."""

import operator
from collections.abc import Iterator
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

_MOST_RUNS = 1024
"""A view with more gives only its first few, since the host goes through each run."""
FEW_RUNS = 64

Area = tuple[int, int, int, int]
"""Start, size, rows and pitch."""
_Axis = tuple[int, int]
"""Stride and length."""


def covered(view: np.ndarray, address: int) -> Iterator[Area]:
    offset, size, axes = _layout(view)
    is_short = prod(length for _, length in axes) <= _MOST_RUNS
    return _areas([address + offset], size, axes, _MOST_RUNS if is_short else FEW_RUNS)


def picked(array: np.ndarray, address: int, key: tuple[Any, ...], most: int) -> Iterator[Area]:
    """Yield the first runs of `array[key]`, where numpy has accepted the key. The cost is by the key's size alone."""
    places, view = _places(array, key)
    if not (places.size and view.size):
        return
    offset, size, axes = _layout(view)
    starts = np.sort(places, axis=None) + (address + offset + view.ctypes.data - array.ctypes.data)
    gaps = np.flatnonzero(np.diff(starts) > (0 if axes else size))[:most]
    firsts, lasts = starts[np.append(0, gaps + 1)[:most]], starts[np.append(gaps, -1)[:most]]
    if axes:
        yield from _areas(firsts.tolist(), size, axes, most)
    else:
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            yield first, last + size - first, 1, 0


def _layout(view: np.ndarray) -> tuple[int, int, list[_Axis]]:
    """Return the lowest byte's offset from the first element, a run's size, and the axes along which runs repeat."""
    offset, size = 0, view.itemsize
    axes: list[_Axis] = []
    for stride, length in sorted(zip(view.strides, view.shape, strict=True), key=lambda axis: abs(axis[0])):
        offset += min(0, stride * (length - 1))
        if abs(stride) == size and not axes:
            size *= length
        elif stride and length > 1:
            axes.append((abs(stride), length))
    return offset, size, axes


def _areas(starts: list[int], size: int, axes: list[_Axis], most: int) -> Iterator[Area]:
    (pitch, rows), *outer = axes or [(0, 1)]
    rows = min(rows, most)
    steps = [range(0, stride * min(length, most), stride) for stride, length in reversed(outer)]
    for count, offsets in enumerate(islice(product(starts, *steps), -(-most // rows))):
        yield sum(offsets), size, min(rows, most - count * rows), pitch


def _places(array: np.ndarray, key: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset of each pick, and the view that a pick at offset 0 takes."""
    parts = [each for part in key if part is not None for each in _by_axis(part)]
    switches = [part for part in parts if type(part) is bool]
    parts = [part for part in parts if type(part) is not bool]
    if not any(part is ... for part in parts):
        parts.append(...)
    places, basic, axis = np.zeros(int(all(switches)), np.intp), [], 0
    for part in parts:
        if isinstance(part, np.ndarray):
            places = places + part % array.shape[axis] * array.strides[axis]
        basic.append(0 if isinstance(part, np.ndarray) else part)
        axis += array.ndim - len(parts) + 1 if part is ... else 1
    return places, array[tuple(basic)]


def _by_axis(part: Any) -> list[Any]:
    """A mask picks along as many axes as it has. One without axes is a plain bool."""
    if part is ... or isinstance(part, slice):
        return [part]
    indices = np.asarray(part)
    if indices.dtype == bool:
        return list(indices.nonzero()) if indices.ndim else [bool(indices)]
    return [indices.astype(np.intp, copy=False) if indices.ndim else operator.index(part)]
