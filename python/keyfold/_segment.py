"""Reductions over the slices of an array that share an id, and dot products of such slices."""

from typing import Any

from . import _sparse
from ._adapters import Array
from ._arrays import flag
from ._dispatch import route
from ._plan import Plan


def segment_reduce(
    x: Array,
    ids: Array | Plan,
    num_segments: int | None = None,
    reduce: str = "sum",
    *,
    axis: int = 0,
    rows: Array | None = None,
    weights: Array | None = None,
    fill: complex | None = None,
    dtype: Any = None,
    invalid: str = "raise",
    sparse: bool = False,
    out: Array | None = None,
    skipna: bool = False,
    where: Array | None = None,
) -> Array:
    """Reduce the slices of `x` that share an id, in input order and blocks of 256.

    Args:
        x: The values.
        ids: Integers shaped like `x.shape[axis : axis + ids.ndim]`, or a Plan. Those axes become
            one of length `num_segments`.
        num_segments: By default the largest id + 1.
        reduce: "sum", "prod", "min", "max", "mean", "argmin", "argmax" or "logsumexp".
        axis: The first axis that `ids` covers.
        rows: Shaped like `ids`; contribution `i` is then `x[rows[i]]` along `axis`.
        weights: Scales each contribution to a sum or mean. It has the shape of `ids`, then any
            leading part of the axes of `x` after them. One of those may have length 1, and
            broadcasts.
        fill: An empty segment's value: by default 0, but 1 for "prod", -inf for "logsumexp" and
            -1 for "argmin" and "argmax".
        dtype: The result's type. A wider one widens the accumulator.
        invalid: For an id or row out of range, "raise" IndexError or "drop" the contribution.
        sparse: Return a SelectedRows with only the segments that occur.
        out: Where to write the result. It may be strided, or overlap an input.
    """
    if sparse is not False and flag(sparse, "segment_reduce", "sparse"):
        options = (weights, fill, dtype, invalid, out, skipna, where)
        return _sparse.segment_reduce(x, ids, num_segments, reduce, axis, rows, *options)
    return route(x, weights, out).segment_reduce(
        x, ids, num_segments, reduce, axis, rows, weights, fill, dtype, invalid, out, skipna, where
    )


def segment_softmax(
    x: Array,
    ids: Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    invalid: str = "raise",
) -> Array:
    """Return the softmax within each segment, shaped like `x`. A dropped position gives 0."""
    return route(x).segment_softmax(x, ids, num_segments, axis, invalid)


def segment_var(
    x: Array,
    ids: Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    correction: float = 0,
    invalid: str = "raise",
    skipna: bool = False,
    where: Array | None = None,
) -> Array:
    """Return each segment's variance; NaN where its size does not exceed `correction`."""
    return route(x).segment_var(x, ids, num_segments, axis, correction, invalid, skipna, where)


def segment_std(
    x: Array,
    ids: Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    correction: float = 0,
    invalid: str = "raise",
    skipna: bool = False,
    where: Array | None = None,
) -> Array:
    """Return each segment's standard deviation."""
    return route(x).segment_std(x, ids, num_segments, axis, correction, invalid, skipna, where)


def sampled_dot(
    a: Array, b: Array, a_rows: Array | Plan, b_rows: Array | None, *, invalid: str = "raise"
) -> Array:
    """Return `sum(a[a_rows[i]] * b[b_rows[i]], axis=-1)` for each `i`, without those gathers.

    Args:
        a: Rows with at least one axis: (N, H, D) and (E,) indices give (E, H).
        b: Rows of the same shape and type.
        a_rows: Integers of any shape, or a Plan with a segment for each row of `a`.
        b_rows: Integers of that shape. None stands for the Plan's own rows.
        invalid: For a row out of range, "raise" IndexError or "drop" it, which gives 0.
    """
    return route(a, b).sampled_dot(a, b, a_rows, b_rows, invalid)


def unsorted_segment_sum(x: Array, segment_ids: Array | Plan, num_segments: int) -> Array:
    """Sum over the leading axes of `x` by id. Negative ids are dropped; empty segments are 0."""
    return route(x).unsorted_segment_sum(x, segment_ids, num_segments)


def unsorted_segment_prod(x: Array, segment_ids: Array | Plan, num_segments: int) -> Array:
    """Like `unsorted_segment_sum`, but multiplying. Empty segments are 1."""
    return route(x).unsorted_segment_prod(x, segment_ids, num_segments)


def unsorted_segment_min(x: Array, segment_ids: Array | Plan, num_segments: int) -> Array:
    """Like `unsorted_segment_sum`, for minima. Empty segments hold the largest finite value."""
    return route(x).unsorted_segment_min(x, segment_ids, num_segments)


def unsorted_segment_max(x: Array, segment_ids: Array | Plan, num_segments: int) -> Array:
    """Like `unsorted_segment_sum`, for maxima. Empty segments hold the lowest finite value."""
    return route(x).unsorted_segment_max(x, segment_ids, num_segments)
