"""Histograms of integers."""

from typing import Any

from . import _core
from ._adapters import Array
from ._dispatch import route
from ._types import Invalid, Kind, Values

BinError = _core.BinError  # Its pickles name this module.


def int_bincount(
    x: Values[Kind], low: int, high: int, dtype: Any = None, *, invalid: Invalid = "drop"
) -> Kind:
    """Count how often each integer from `low` to `high - 1` occurs in `x`.

    Args:
        x: Integers, of any rank.
        low: The first value to count. It may be negative.
        high: One more than the last.
        dtype: int32 or int64. By default it is int32 for int32 input, and otherwise int64.
        invalid: For any other value, "drop" it or "raise" IndexError.

    Returns:
        A vector of `high - low` counts.

    Raises:
        IndexError: A value is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: The bounds are out of order, or a count does not fit `dtype`.

    Examples:
        >>> kf.int_bincount([4, -1, 4, 70], -1, 5)
        array([1, 0, 0, 0, 0, 2])
    """
    return route(x).int_bincount(x, low, high, dtype, invalid)


def bincount(
    x: Values[Kind],
    weights: Array | None = None,
    minlength: int = 0,
    *,
    axis: int | None = None,
    out: Array | None = None,
) -> Kind:
    """Count each value in `x`, or add up its `weights`, as `numpy.bincount` does.

    Args:
        x: Integers that are not negative: a vector, unless `axis` is given.
        weights: Shaped like `x`. Floats keep their type, and others become float64.
        minlength: The least number of bins.
        axis: Count each slice along this axis apart. The bins take its place.
        out: Where to write the result.

    Returns:
        The int64 counts, or the sums of the weights, of the values from 0 to the largest.

    Raises:
        IndexError: A value is negative. As in NumPy, this error is a ValueError too.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.bincount([2, 0, 2], [0.5, 1.0, 4.0])
        array([1. , 0. , 4.5])
    """
    return route(x, weights, out).bincount(x, weights, minlength, axis, out)
