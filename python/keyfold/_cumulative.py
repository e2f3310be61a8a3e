"""Running reductions along an axis."""

from typing import Any

from ._adapters import Array
from ._dispatch import route
from ._plan import Plan
from ._types import Kind, RunningReduce, Values

__all__ = ["cumsum", "cumulative"]


def cumulative(
    x: Values[Kind],
    reduce: RunningReduce = "sum",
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
) -> Kind:
    """Return the running reduction along `axis`: element `i` combines `x[:i + 1]`.

    Args:
        x: The values.
        reduce: "sum", "prod", "min", "max", "logsumexp" or "last".
        axis: The axis to run along.
        exclusive: Leave `x[i]` out of element `i`. The first element is then `initial`, or the
            result for no values.
        reverse: Run from the end of the axis.
        segments: One integer for each position along `axis`. The scan restarts where it changes.
        decay: Makes a sum the recurrence `h = decay * h + x`. A number, or an array that
            broadcasts to the shape of `x`.
        initial: Where each run or key starts. A number, or an array that broadcasts to the shape
            of `x` without `axis`.
        dtype: The result's type. A wider one widens the accumulator.
        out: Where to write the result. It may be strided or overlap an input; `out=x` works in
            place.
        by: One id for each position along `axis`, in any order, or a Plan. Each key's positions
            are scanned as an array of their own. It excludes `segments`.
        skipna: A NaN changes nothing, so its result repeats the one before it.

    Returns:
        An array shaped like `x`.

    Raises:
        IndexError: An id in `by` is negative.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.cumulative([3, 1, 4, 2], "max")
        array([3, 3, 4, 4])
        >>> kf.cumulative([1.0, 2.0, np.nan], "last", by=[0, 1, 0], skipna=True)
        array([1., 2., 1.])
    """
    return route(x, decay, initial, out).cumulative(
        x, reduce, axis, exclusive, reverse, segments, decay, dtype, out, initial, by, skipna
    )


def cumsum(
    x: Values[Kind],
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
) -> Kind:
    """Return the running sum along `axis`. This is `cumulative` with "sum".

    Args:
        x: The values.
        axis: The axis to run along.
        exclusive: Leave `x[i]` out of element `i`. The first element is then `initial`, or the
            result for no values.
        reverse: Run from the end of the axis.
        segments: One integer for each position along `axis`. The scan restarts where it changes.
        decay: Makes a sum the recurrence `h = decay * h + x`. A number, or an array that
            broadcasts to the shape of `x`.
        initial: Where each run or key starts. A number, or an array that broadcasts to the shape
            of `x` without `axis`.
        dtype: The result's type. A wider one widens the accumulator.
        out: Where to write the result. It may be strided or overlap an input; `out=x` works in
            place.
        by: One id for each position along `axis`, in any order, or a Plan. Each key's positions
            are scanned as an array of their own. It excludes `segments`.
        skipna: A NaN changes nothing, so its result repeats the one before it.

    Returns:
        An array shaped like `x`. Integers keep their type and wrap; bools give int64.

    Raises:
        IndexError: An id in `by` is negative.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.cumsum([4.0, 2.0, 1.0], decay=0.5)
        array([4., 4., 3.])
        >>> kf.cumsum([5, 1, 2], by=[7, 3, 7])
        array([5, 1, 7])
    """
    return route(x, decay, initial, out).cumsum(
        x, axis, exclusive, reverse, segments, decay, dtype, out, initial, by, skipna
    )
