"""Each operator's shape and type rule: its own arguments, with a `Spec` in place of each array.

A rule returns the result's Spec, or raises what the operator would. It checks every dimension that
is known on both sides. An array may stand for its Spec, and its data is never read.
"""

from typing import Any

from . import _core
from ._plan import Plan, product_of, sampled_rows
from ._scan import infer_scan as scan
from ._spec import Spec
from ._types import Invalid, RunningReduce, ScatterReduce, SegmentReduce

__all__ = [
    "bincount",
    "cumsum",
    "cumulative",
    "gather_elements",
    "gather_nd",
    "int_bincount",
    "sampled_dot",
    "scan",
    "scatter_elements",
    "scatter_nd",
    "segment_reduce",
    "segment_softmax",
    "segment_std",
    "segment_var",
    "unsorted_segment_max",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sum",
]

_Array = Any
"""A Spec or an array."""


def _apply(rule: str, *arguments: Any) -> Spec:
    return Spec(*getattr(_core.infer, rule)(*arguments))


def _apply_to_segments(rule: str, x: _Array, ids: Any, num_segments: Any, *rest: Any) -> Spec:
    if isinstance(ids, Plan):
        ids._grouping.check_num_segments(rule, None if num_segments == -1 else num_segments)
        ids, num_segments = _ids_of(ids), ids.num_segments
    return _apply(rule, x, ids, num_segments, *rest)


def _ids_of(by: Any) -> Any:
    return Spec(by._grouping.shape, "int64") if isinstance(by, Plan) else by


def segment_reduce(
    x: _Array,
    ids: _Array | Plan,
    num_segments: int | None = None,
    reduce: SegmentReduce = "sum",
    *,
    axis: int = 0,
    rows: _Array | None = None,
    weights: _Array | None = None,
    fill: complex | None = None,
    dtype: Any = None,
    invalid: Invalid = "raise",
    sparse: bool = False,
    out: _Array | None = None,
    skipna: bool = False,
    where: _Array | None = None,
) -> Spec:
    """The rule of `keyfold.segment_reduce`, with the same arguments and errors.

    Returns:
        The result's Spec, or with `sparse` that of its `.values`. A `num_segments` of None or -1 is
        unknown.

    Examples:
        >>> kf.infer.segment_reduce(kf.Spec((None, 8), "int8"), kf.Spec((5,), "int64"), 3, "mean")
        Spec(shape=(3, 8), dtype='float64')
    """
    if (product := product_of(ids, rows)) is not None:
        rows = Spec(product.shape, "int64")
    options = (axis, rows, weights, fill, dtype, invalid, sparse, out, skipna, where)
    return _apply_to_segments("segment_reduce", x, ids, num_segments, reduce, *options)


def segment_softmax(
    x: _Array,
    ids: _Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    invalid: Invalid = "raise",
) -> Spec:
    """The rule of `keyfold.segment_softmax`, with the same arguments and errors.

    Returns:
        The shape of `x`, with what `ids` tells of it.

    Examples:
        >>> kf.infer.segment_softmax(kf.Spec((None, 8), "int8"), kf.Spec((5,), "int64"))
        Spec(shape=(5, 8), dtype='float64')
    """
    return _apply_to_segments("segment_softmax", x, ids, num_segments, axis, invalid)


def segment_var(
    x: _Array,
    ids: _Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    correction: float = 0,
    invalid: Invalid = "raise",
    skipna: bool = False,
    where: _Array | None = None,
) -> Spec:
    """The rule of `keyfold.segment_var`, with the same arguments and errors.

    Returns:
        The shape that `segment_reduce` gives.

    Examples:
        >>> kf.infer.segment_var(kf.Spec((None, 8), "int8"), kf.Spec((5,), "int64"))
        Spec(shape=(None, 8), dtype='float64')
    """
    options = (axis, correction, invalid, skipna, where)
    return _apply_to_segments("segment_var", x, ids, num_segments, *options)


def segment_std(
    x: _Array,
    ids: _Array | Plan,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    correction: float = 0,
    invalid: Invalid = "raise",
    skipna: bool = False,
    where: _Array | None = None,
) -> Spec:
    """The rule of `keyfold.segment_std`, with the same arguments and errors.

    Returns:
        The shape that `segment_reduce` gives.

    Examples:
        >>> kf.infer.segment_std(kf.Spec((None, 8), "int8"), kf.Spec((5,), "int64"))
        Spec(shape=(None, 8), dtype='float64')
    """
    options = (axis, correction, invalid, skipna, where)
    return _apply_to_segments("segment_std", x, ids, num_segments, *options)


def sampled_dot(
    a: _Array,
    b: _Array,
    a_rows: _Array | Plan,
    b_rows: _Array | None,
    *,
    invalid: Invalid = "raise",
) -> Spec:
    """The rule of `keyfold.sampled_dot`, with the same arguments and errors.

    Returns:
        The shape of `a_rows`, then the axes of `a` but its first and last.

    Examples:
        >>> kf.infer.sampled_dot(np.ones((4, 2, 8)), np.ones((9, 2, 8)), [0], [0])
        Spec(shape=(1, 2), dtype='float64')
    """
    if (product := sampled_rows(a_rows, b_rows)) is not None:
        b_rows = Spec(product.shape, "int64")
    if not isinstance(a_rows, Plan):
        return _apply("sampled_dot", a, b, a_rows, b_rows, invalid)
    result = _apply("sampled_dot", a, b, _ids_of(a_rows), b_rows, invalid)
    shape = a.shape if hasattr(a, "shape") else (len(a),)
    if shape is not None and shape[0] is not None:
        a_rows._grouping.check_rows_of_a(shape[0])
    return result


def unsorted_segment_sum(x: _Array, segment_ids: _Array | Plan, num_segments: int | None) -> Spec:
    """The rule of `keyfold.unsorted_segment_sum`, with the same arguments and errors.

    Returns:
        `num_segments` (None or -1 if unknown), then the axes of `x` that the ids do not cover.

    Examples:
        >>> kf.infer.unsorted_segment_sum(kf.Spec((None, 8), "int8"), [0, 1], 3)
        Spec(shape=(3, 8), dtype='int8')
    """
    return _apply_to_segments("unsorted_segment_sum", x, segment_ids, num_segments)


def unsorted_segment_prod(x: _Array, segment_ids: _Array | Plan, num_segments: int | None) -> Spec:
    """The rule of `keyfold.unsorted_segment_prod`, with the same arguments and errors.

    Returns:
        `num_segments` (None or -1 if unknown), then the axes of `x` that the ids do not cover.

    Examples:
        >>> kf.infer.unsorted_segment_prod(kf.Spec((None, 8), "int8"), [0, 1], 3)
        Spec(shape=(3, 8), dtype='int8')
    """
    return _apply_to_segments("unsorted_segment_prod", x, segment_ids, num_segments)


def unsorted_segment_min(x: _Array, segment_ids: _Array | Plan, num_segments: int | None) -> Spec:
    """The rule of `keyfold.unsorted_segment_min`, with the same arguments and errors.

    Returns:
        `num_segments` (None or -1 if unknown), then the axes of `x` that the ids do not cover.

    Examples:
        >>> kf.infer.unsorted_segment_min(kf.Spec((None, 8), "int8"), [0, 1], 3)
        Spec(shape=(3, 8), dtype='int8')
    """
    return _apply_to_segments("unsorted_segment_min", x, segment_ids, num_segments)


def unsorted_segment_max(x: _Array, segment_ids: _Array | Plan, num_segments: int | None) -> Spec:
    """The rule of `keyfold.unsorted_segment_max`, with the same arguments and errors.

    Returns:
        `num_segments` (None or -1 if unknown), then the axes of `x` that the ids do not cover.

    Examples:
        >>> kf.infer.unsorted_segment_max(kf.Spec((None, 8), "int8"), [0, 1], 3)
        Spec(shape=(3, 8), dtype='int8')
    """
    return _apply_to_segments("unsorted_segment_max", x, segment_ids, num_segments)


def scatter_nd(
    data: _Array,
    indices: _Array,
    updates: _Array,
    reduce: ScatterReduce = "none",
    *,
    invalid: Invalid = "raise",
    out: _Array | None = None,
) -> Spec:
    """The rule of `keyfold.scatter_nd`, with the same arguments and errors.

    Returns:
        The Spec of `data`, with what the other arrays tell of it.

    Examples:
        >>> kf.infer.scatter_nd(kf.Spec((5, None), "float64"), [[0]], np.ones((1, 7)))
        Spec(shape=(5, 7), dtype='float64')
    """
    return _apply("scatter_nd", data, indices, updates, reduce, invalid, out)


def scatter_elements(
    data: _Array,
    indices: _Array,
    updates: _Array,
    reduce: ScatterReduce = "none",
    *,
    axis: int = 0,
    invalid: Invalid = "raise",
    out: _Array | None = None,
) -> Spec:
    """The rule of `keyfold.scatter_elements`, with the same arguments and errors.

    Returns:
        The Spec of `data`, with what the other arrays tell of it.

    Examples:
        >>> kf.infer.scatter_elements(kf.Spec((5,), "float64"), [0], [2.0])
        Spec(shape=(5,), dtype='float64')
    """
    return _apply("scatter_elements", data, indices, updates, reduce, axis, invalid, out)


def gather_nd(
    data: _Array, indices: _Array, *, batch_dims: int = 0, invalid: Invalid = "raise"
) -> Spec:
    """The rule of `keyfold.gather_nd`, with the same arguments and errors.

    Returns:
        The result's Spec. Its rank is unknown while the length of the index tuples is.

    Examples:
        >>> kf.infer.gather_nd(kf.Spec((None, 8), "int8"), [[0], [1]])
        Spec(shape=(2, 8), dtype='int8')
    """
    return _apply("gather_nd", data, indices, batch_dims, invalid)


def gather_elements(
    data: _Array, indices: _Array, *, axis: int = 0, invalid: Invalid = "raise"
) -> Spec:
    """The rule of `keyfold.gather_elements`, with the same arguments and errors.

    Returns:
        The shape of `indices`, and the type of `data`.

    Examples:
        >>> kf.infer.gather_elements(kf.Spec((None, 8), "int8"), [[0, 1]])
        Spec(shape=(1, 2), dtype='int8')
    """
    return _apply("gather_elements", data, indices, axis, invalid)


def int_bincount(
    x: _Array, low: int, high: int, dtype: Any = None, *, invalid: Invalid = "drop"
) -> Spec:
    """The rule of `keyfold.int_bincount`, with the same arguments and errors.

    Returns:
        A vector of `high - low` counts.

    Examples:
        >>> kf.infer.int_bincount(kf.Spec((None, 8), "int8"), -2, 3)
        Spec(shape=(5,), dtype='int64')
    """
    return _apply("int_bincount", x, low, high, dtype, invalid)


def bincount(
    x: _Array,
    weights: _Array | None = None,
    minlength: int = 0,
    *,
    axis: int | None = None,
    out: _Array | None = None,
) -> Spec:
    """The rule of `keyfold.bincount`, with the same arguments and errors.

    Returns:
        The result's Spec. The number of bins is unknown, unless `x` is empty or `out` shows it.

    Examples:
        >>> kf.infer.bincount(kf.Spec((5,), "int64"))
        Spec(shape=(None,), dtype='int64')
    """
    return _apply("bincount", x, weights, minlength, axis, out)


def cumulative(
    x: _Array,
    reduce: RunningReduce = "sum",
    *,
    axis: int = 0,
    exclusive: bool = False,
    reverse: bool = False,
    segments: _Array | None = None,
    decay: _Array | complex | None = None,
    initial: _Array | complex | None = None,
    dtype: Any = None,
    out: _Array | None = None,
    by: _Array | Plan | None = None,
    skipna: bool = False,
) -> Spec:
    """The rule of `keyfold.cumulative`, with the same arguments and errors.

    Returns:
        The shape of `x`, with what the other arrays tell of it.

    Examples:
        >>> kf.infer.cumulative(kf.Spec((None, 8), "int8"), "max", by=[0, 1])
        Spec(shape=(2, 8), dtype='int8')
    """
    options = (axis, exclusive, reverse, segments, decay, dtype, out, initial, _ids_of(by), skipna)
    return _apply("cumulative", "cumulative", x, reduce, *options)


def cumsum(
    x: _Array,
    axis: int = 0,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    segments: _Array | None = None,
    decay: _Array | complex | None = None,
    initial: _Array | complex | None = None,
    dtype: Any = None,
    out: _Array | None = None,
    by: _Array | Plan | None = None,
    skipna: bool = False,
) -> Spec:
    """The rule of `keyfold.cumsum`, with the same arguments and errors.

    Returns:
        The shape of `x`, with what the other arrays tell of it.

    Examples:
        >>> kf.infer.cumsum(kf.Spec((None, 8), "int8"), dtype="int32")
        Spec(shape=(None, 8), dtype='int32')
    """
    options = (axis, exclusive, reverse, segments, decay, dtype, out, initial, _ids_of(by), skipna)
    return _apply("cumulative", "cumsum", x, "sum", *options)
