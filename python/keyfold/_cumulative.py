"""Running reductions along an axis."""

from typing import Any

from ._adapters import Array
from ._dispatch import route
from ._plan import Plan

__all__ = ["cumsum", "cumulative"]


def cumulative(
    x: Array,
    reduce: str = "sum",
    *,
    axis: int = 0,
    exclusive: bool = False,
    reverse: bool = False,
    segments: Array | None = None,
    decay: Array | complex | None = None,
    initial: Array | complex | None = None,
    dtype: Any = None,
    out: Array | None = None,
    by: Array | Plan | None = None,
    skipna: bool = False,
) -> Array:
    """Return the running reduction along `axis`: element `i` folds `x[:i + 1]` in blocks of 256.

    Args:
        x: The values.
        reduce: "sum", "prod", "min", "max" or "logsumexp".
        axis: The axis to run along.
        exclusive: Leave `x[i]` out of element `i`. The first element is then `initial`, or else
            0 for "sum", 1 for "prod", -inf for "logsumexp", and the largest or lowest value of the
            type of `x` for "min" and "max".
        reverse: Run from the end of the axis.
        segments: One integer for each position along `axis`. The scan restarts where it changes.
        decay: Makes a sum the recurrence `h = decay * h + x`. A number, or an array that
            broadcasts to the shape of `x`.
        initial: Where the fold of each run starts. A number, or an array that broadcasts to the
            shape of `x` without `axis`.
        dtype: The result's type. A wider one widens the accumulator.
        out: Where to write the result. It may be strided or overlap an input; `out=x` works in
            place.
    """
    return route(x, decay, initial, out).cumulative(
        x, reduce, axis, exclusive, reverse, segments, decay, dtype, out, initial, by, skipna
    )


def cumsum(
    x: Array,
    axis: int = 0,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    segments: Array | None = None,
    decay: Array | complex | None = None,
    initial: Array | complex | None = None,
    dtype: Any = None,
    out: Array | None = None,
    by: Array | Plan | None = None,
    skipna: bool = False,
) -> Array:
    """Return the running sum along `axis`. The arguments are those of `cumulative`."""
    return route(x, decay, initial, out).cumsum(
        x, axis, exclusive, reverse, segments, decay, dtype, out, initial, by, skipna
    )
