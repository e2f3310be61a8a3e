"""Reductions over the slices of an array that share an id, and dot products of such slices."""

from typing import Any, Literal, TypedDict, Unpack, overload

from . import _sparse
from ._adapters import Array
from ._arrays import flag
from ._dispatch import route
from ._plan import Plan
from ._types import Invalid, Kind, SegmentReduce, Values


class _Options(TypedDict, total=False):
    axis: int
    rows: Array | None
    weights: Array | None
    fill: complex | None
    dtype: Any
    invalid: Invalid
    out: Array | None
    skipna: bool
    where: Array | None


@overload
def segment_reduce(
    x: Values[Kind],
    ids: Array | Plan,
    num_segments: int | None = None,
    reduce: SegmentReduce = "sum",
    *,
    sparse: Literal[False] = False,
    **options: Unpack[_Options],
) -> Kind: ...
@overload
def segment_reduce(
    x: Array,
    ids: Array | Plan,
    num_segments: int | None = None,
    reduce: SegmentReduce = "sum",
    *,
    sparse: Literal[True],
    **options: Unpack[_Options],
) -> _sparse.SelectedRows: ...
@overload
def segment_reduce(
    x: Values[Kind],
    ids: Array | Plan,
    num_segments: int | None = None,
    reduce: SegmentReduce = "sum",
    *,
    sparse: bool,
    **options: Unpack[_Options],
) -> Kind | _sparse.SelectedRows: ...
def segment_reduce(
    x: Values[Kind],
    ids: Array | Plan,
    num_segments: int | None = None,
    reduce: SegmentReduce = "sum",
    *,
    axis: int = 0,
    rows: Array | None = None,
    weights: Array | None = None,
    fill: complex | None = None,
    dtype: Any = None,
    invalid: Invalid = "raise",
    sparse: bool = False,
    out: Array | None = None,
    skipna: bool = False,
    where: Array | None = None,
) -> Kind | _sparse.SelectedRows:
    """Combine the slices of `x` that share an id, in input order and blocks of 256.

    Args:
        x: The values.
        ids: Integers shaped like `x.shape[axis : axis + ids.ndim]`, in any order, or a Plan.
        num_segments: By default the largest id + 1.
        reduce: "sum", "prod", "min", "max", "mean", "average", "logsumexp", "argmin", "argmax",
            "count", "first", "last", "any" or "all".
        axis: The first axis that `ids` covers.
        rows: Shaped like `ids`. Contribution `i` is then `x[rows[i]]` along `axis`.
        weights: Scales each contribution to a sum, mean or average. It has the shape of `ids`,
            then any leading part of the later axes of `x`, in which a length of 1 broadcasts.
        fill: An empty segment's value. By default that is 0, but 1 for "prod" and "all", -inf for
            "logsumexp", -1 for a position, and NaN for "average". With `skipna` or `where`, a
            float mean, minimum, maximum, first or last value is NaN too.
        dtype: The result's type. A wider one widens the accumulator.
        invalid: For an id or row out of range, "raise" IndexError or "drop" the contribution.
        sparse: Return a SelectedRows with only the segments that occur.
        out: Where to write the result. It may be strided, or overlap an input.
        skipna: Leave out NaNs.
        where: Bools that broadcast to `x`. The values where it is False are left out.

    Returns:
        An array shaped like `x`, with one axis of length `num_segments` in place of those that
        `ids` covers.

    Raises:
        IndexError: An id or row is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.segment_reduce([5.0, 1.0, 2.0], [2, 0, 2], 4)
        array([1., 0., 7., 0.])
        >>> kf.segment_reduce([5.0, np.nan, 2.0], [0, 0, 0], reduce="mean", skipna=True)
        array([3.5])
    """
    if sparse is not False and flag(sparse, "segment_reduce", "sparse"):
        options = (weights, fill, dtype, invalid, out, skipna, where)
        return _sparse.segment_reduce(x, ids, num_segments, reduce, axis, rows, *options)
    return route(x, weights, out).segment_reduce(
        x, ids, num_segments, reduce, axis, rows, weights, fill, dtype, invalid, out, skipna, where
    )


def segment_softmax(
    x: Values[Kind],
    ids: Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    invalid: Invalid = "raise",
) -> Kind:
    """Normalise the values of each segment to `exp(x) / sum(exp(x))`, without overflow.

    Args:
        x: The values.
        ids: Integers shaped like `x.shape[axis : axis + ids.ndim]`, in any order, or a Plan.
        num_segments: By default the largest id + 1.
        axis: The first axis that `ids` covers.
        invalid: For an id out of range, "raise" IndexError or "drop" its values.

    Returns:
        An array shaped like `x`, with 0 at a dropped position. Integers give float64.

    Raises:
        IndexError: An id is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.segment_softmax([3.0, 900.0, 3.0], [0, 1, 0])
        array([0.5, 1. , 0.5])
    """
    return route(x).segment_softmax(x, ids, num_segments, axis, invalid)


def segment_var(
    x: Values[Kind],
    ids: Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    correction: float = 0,
    invalid: Invalid = "raise",
    skipna: bool = False,
    where: Array | None = None,
) -> Kind:
    """Return each segment's variance: the mean squared deviation from its mean.

    Args:
        x: The values.
        ids: Integers shaped like `x.shape[axis : axis + ids.ndim]`, in any order, or a Plan.
        num_segments: By default the largest id + 1.
        axis: The first axis that `ids` covers.
        correction: The divisor is the number of values less this, which NumPy calls `ddof`.
        invalid: For an id out of range, "raise" IndexError or "drop" its values.
        skipna: Leave out NaNs.
        where: Bools that broadcast to `x`. The values where it is False are left out.

    Returns:
        An array shaped like the result of `segment_reduce`, with NaN where the divisor is not
        positive. Integers give float64.

    Raises:
        IndexError: An id is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.segment_var([1.0, 7.0, 5.0], [0, 1, 0])
        array([4., 0.])
    """
    return route(x).segment_var(x, ids, num_segments, axis, correction, invalid, skipna, where)


def segment_std(
    x: Values[Kind],
    ids: Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    correction: float = 0,
    invalid: Invalid = "raise",
    skipna: bool = False,
    where: Array | None = None,
) -> Kind:
    """Return each segment's standard deviation: the root of its variance.

    Args:
        x: The values.
        ids: Integers shaped like `x.shape[axis : axis + ids.ndim]`, in any order, or a Plan.
        num_segments: By default the largest id + 1.
        axis: The first axis that `ids` covers.
        correction: The divisor is the number of values less this, which NumPy calls `ddof`.
        invalid: For an id out of range, "raise" IndexError or "drop" its values.
        skipna: Leave out NaNs.
        where: Bools that broadcast to `x`. The values where it is False are left out.

    Returns:
        An array shaped like the result of `segment_reduce`, with NaN where the divisor is not
        positive. Integers give float64.

    Raises:
        IndexError: An id is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.segment_std([1.0, 7.0, 5.0], [0, 1, 0])
        array([2., 0.])
    """
    return route(x).segment_std(x, ids, num_segments, axis, correction, invalid, skipna, where)


def sampled_dot(
    a: Values[Kind],
    b: Array,
    a_rows: Array | Plan,
    b_rows: Array | None,
    *,
    invalid: Invalid = "raise",
) -> Kind:
    """Return `sum(a[a_rows[i]] * b[b_rows[i]], axis=-1)` for each `i`, without those gathers.

    Args:
        a: Rows with at least one axis of their own.
        b: Rows of the same shape and type.
        a_rows: Integers of any shape, or a Plan with a segment for each row of `a`.
        b_rows: Integers of that shape. None stands for the Plan's own rows.
        invalid: For a row out of range, "raise" IndexError or "drop" it, which gives 0.

    Returns:
        An array shaped `a_rows.shape + a.shape[1:-1]`, so (N, H, D) and (E,) give (E, H).

    Raises:
        IndexError: A row is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> nodes = np.array([[1, 2], [3, 4]])
        >>> kf.sampled_dot(nodes, nodes, [0, 0, 1], [0, 1, 1])
        array([ 5, 11, 25])
    """
    return route(a, b).sampled_dot(a, b, a_rows, b_rows, invalid)


def unsorted_segment_sum(x: Values[Kind], segment_ids: Array | Plan, num_segments: int) -> Kind:
    """Add up the slices of `x` that share an id, as MindSpore and TensorFlow do.

    Args:
        x: The values.
        segment_ids: Integers shaped like the leading axes of `x`, or a Plan. Negative ones are
            dropped.
        num_segments: The length of the result's first axis.

    Returns:
        An array with a row for each segment. An empty segment holds 0.

    Raises:
        IndexError: An id is `num_segments` or more.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.unsorted_segment_sum([5.0, 1.0, 2.0], [0, -1, 0], 2)
        array([7., 0.])
    """
    return route(x).unsorted_segment_sum(x, segment_ids, num_segments)


def unsorted_segment_prod(x: Values[Kind], segment_ids: Array | Plan, num_segments: int) -> Kind:
    """Multiply the slices of `x` that share an id, as MindSpore and TensorFlow do.

    Args:
        x: The values.
        segment_ids: Integers shaped like the leading axes of `x`, or a Plan. Negative ones are
            dropped.
        num_segments: The length of the result's first axis.

    Returns:
        An array with a row for each segment. An empty segment holds 1.

    Raises:
        IndexError: An id is `num_segments` or more.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.unsorted_segment_prod([5.0, 1.0, 2.0], [0, -1, 0], 2)
        array([10.,  1.])
    """
    return route(x).unsorted_segment_prod(x, segment_ids, num_segments)


def unsorted_segment_min(x: Values[Kind], segment_ids: Array | Plan, num_segments: int) -> Kind:
    """Take the minimum of the slices of `x` that share an id, as MindSpore and TensorFlow do.

    Args:
        x: The values.
        segment_ids: Integers shaped like the leading axes of `x`, or a Plan. Negative ones are
            dropped.
        num_segments: The length of the result's first axis.

    Returns:
        An array with a row for each segment. An empty segment holds the largest finite value.

    Raises:
        IndexError: An id is `num_segments` or more.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.unsorted_segment_min(np.int8([5, 1, 2]), [0, -1, 0], 2)
        array([  2, 127], dtype=int8)
    """
    return route(x).unsorted_segment_min(x, segment_ids, num_segments)


def unsorted_segment_max(x: Values[Kind], segment_ids: Array | Plan, num_segments: int) -> Kind:
    """Take the maximum of the slices of `x` that share an id, as MindSpore and TensorFlow do.

    Args:
        x: The values.
        segment_ids: Integers shaped like the leading axes of `x`, or a Plan. Negative ones are
            dropped.
        num_segments: The length of the result's first axis.

    Returns:
        An array with a row for each segment. An empty segment holds the lowest finite value.

    Raises:
        IndexError: An id is `num_segments` or more.
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.unsorted_segment_max(np.int8([5, 1, 2]), [0, -1, 0], 2)
        array([   5, -128], dtype=int8)
    """
    return route(x).unsorted_segment_max(x, segment_ids, num_segments)
