"""The vector unit's conversions: seven rounding modes, with or without saturation."""

from enum import IntEnum
from typing import Any

import numpy as np


class RoundMode(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu"


def convert(values: np.ndarray, target: np.dtype[Any], mode: RoundMode, saturate: bool) -> np.ndarray:
    if is_integer(target):
        return _to_integer(values, target, mode, saturate)
    result = values.astype(target)
    if mode not in (RoundMode.CAST_NONE, RoundMode.CAST_RINT):
        result = _redirect(result, _exactly(values), mode)
    if saturate and (infinite := np.isinf(result)).any():
        _bits(result)[infinite & np.isfinite(values)] -= 1  # the largest finite value of that sign
    return result


def _bits(floats: np.ndarray) -> np.ndarray:
    return floats.view(f"u{floats.itemsize}")


def _exactly(values: np.ndarray) -> np.ndarray:
    return values.astype(np.longdouble if is_integer(values.dtype) and values.itemsize == 8 else np.float64)


def _redirect(nearest: np.ndarray, exact: np.ndarray, mode: RoundMode) -> np.ndarray:
    """Floats of one sign are ordered like their bits, so the two candidates are one step apart."""
    inner = nearest.copy()
    _bits(inner)[np.abs(_exactly(nearest)) > np.abs(exact)] -= 1
    outer = inner.copy()
    _bits(outer)[np.abs(_exactly(inner)) < np.abs(exact)] += 1
    match mode:
        case RoundMode.CAST_FLOOR:
            return np.where(exact < 0, outer, inner)
        case RoundMode.CAST_CEIL:
            return np.where(exact > 0, outer, inner)
        case RoundMode.CAST_ROUND:
            return np.where(exact - _exactly(inner) == _exactly(outer) - exact, outer, nearest)
        case RoundMode.CAST_ODD:
            return np.where(_bits(inner) & 1, inner, outer)
    return inner


def _to_integer(values: np.ndarray, target: np.dtype[Any], mode: RoundMode, saturate: bool) -> np.ndarray:
    limits = np.iinfo(target)
    if is_integer(values.dtype):
        own = np.iinfo(values.dtype)
        return (values.clip(max(limits.min, own.min), min(limits.max, own.max)) if saturate else values).astype(target)
    whole = _round(np.nan_to_num(values.astype(np.float64)), mode)
    wrapped = np.fmod(np.abs(whole), 2.0**64).astype(np.uint64)
    result: np.ndarray = np.where(whole < 0, -wrapped, wrapped).astype(target)
    if saturate:
        result[whole >= limits.max] = limits.max
        result[whole <= limits.min] = limits.min
    return result


def _round(values: np.ndarray, mode: RoundMode) -> np.ndarray:
    inner = np.trunc(values)
    outer = inner + np.sign(values - inner)
    match mode:
        case RoundMode.CAST_FLOOR:
            rounded = np.floor(values)
        case RoundMode.CAST_CEIL:
            rounded = np.ceil(values)
        case RoundMode.CAST_TRUNC:
            rounded = inner
        case RoundMode.CAST_ROUND:
            rounded = np.where(np.abs(values - inner) >= 0.5, outer, inner)
        case RoundMode.CAST_ODD:
            rounded = np.where(inner % 2, inner, outer)
        case _:
            rounded = np.rint(values)
    return np.asarray(rounded)
