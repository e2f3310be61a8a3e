"""Histograms of integers."""

from typing import Any

from . import _core
from ._adapters import Array
from ._dispatch import route

BinError = _core.BinError  # Its pickles name this module.


def int_bincount(
    x: Array, low: int, high: int, dtype: Any = None, *, invalid: str = "drop"
) -> Array:
    """Count how often each of `low` to `high - 1` occurs in `x`, of any rank.

    Counts are int32 or int64: by default int32 for int32 input, else int64. Other values are not
    counted, or raise IndexError under `invalid="raise"`.
    """
    return route(x).int_bincount(x, low, high, dtype, invalid)


def bincount(
    x: Array,
    weights: Array | None = None,
    minlength: int = 0,
    *,
    axis: int | None = None,
    out: Array | None = None,
) -> Array:
    """Count each value in `x`, or sum its `weights`, as `numpy.bincount` does.

    Float weights keep their type; others become float64. With `axis`, each slice along that axis
    is counted apart, and the bins take the axis's place. The error for a negative value is both an
    IndexError and, as in NumPy, a ValueError.
    """
    return route(x, weights, out).bincount(x, weights, minlength, axis, out)
