"""The operators that XLA can call: each function gives one's arguments, and its result's Spec.

Arrays come as Specs. Those of keyfold._derivatives.toolkit.Operators keep their order here, and
`planned` changes nothing, since a traced Plan is only its ids.
"""

import math
from collections.abc import Sequence
from typing import Any

from .. import infer
from .._spec import Spec
from .._types import Invalid, ReduceName


def segment_reduce(
    x: Spec,
    ids: Spec,
    num_segments: int,
    planned: bool = False,
    reduce: ReduceName = "sum",
    axis: int = 0,
    rows: Spec | None = None,
    weights: Spec | None = None,
    fill: complex | None = None,
    dtype: Any = None,
    invalid: Invalid = "raise",
    skipna: bool = False,
    mask: Spec | None = None,
) -> Spec:
    options: dict[str, Any] = {
        "rows": rows,
        "weights": weights,
        "fill": fill,
        "dtype": dtype,
        "where": mask,
    }
    return infer.segment_reduce(x, ids, num_segments, reduce, axis=axis, invalid=invalid, **options)


def unsorted_segment(
    x: Spec, ids: Spec, num_segments: int, planned: bool = False, reduce: ReduceName = "sum"
) -> Spec:
    return getattr(infer, f"unsorted_segment_{reduce}")(x, ids, num_segments)


def segment_softmax(
    x: Spec,
    ids: Spec,
    num_segments: int,
    planned: bool = False,
    axis: int = 0,
    invalid: Invalid = "raise",
) -> Spec:
    return infer.segment_softmax(x, ids, num_segments, axis=axis, invalid=invalid)


def segment_var(
    x: Spec,
    ids: Spec,
    num_segments: int,
    planned: bool = False,
    axis: int = 0,
    correction: float = 0.0,
    invalid: Invalid = "raise",
    skipna: bool = False,
    mask: Spec | None = None,
) -> Spec:
    return infer.segment_var(
        x, ids, num_segments, axis=axis, correction=correction, invalid=invalid, where=mask
    )


segment_std = segment_var


def sampled_dot(
    a: Spec, b: Spec, a_rows: Spec, b_rows: Spec, invalid: Invalid = "raise", planned: bool = False
) -> Spec:
    return infer.sampled_dot(a, b, a_rows, b_rows, invalid=invalid)


def scatter_nd(
    data: Spec,
    indices: Spec,
    updates: Spec,
    reduce: ReduceName = "none",
    invalid: Invalid = "raise",
) -> Spec:
    return infer.scatter_nd(data, indices, updates, reduce, invalid=invalid)


def scatter_elements(
    data: Spec,
    indices: Spec,
    updates: Spec,
    reduce: ReduceName = "none",
    axis: int = 0,
    invalid: Invalid = "raise",
) -> Spec:
    return infer.scatter_elements(data, indices, updates, reduce, axis=axis, invalid=invalid)


def gather_nd(data: Spec, indices: Spec, batch_dims: int = 0, invalid: Invalid = "raise") -> Spec:
    return infer.gather_nd(data, indices, batch_dims=batch_dims, invalid=invalid)


def gather_elements(data: Spec, indices: Spec, axis: int = 0, invalid: Invalid = "raise") -> Spec:
    return infer.gather_elements(data, indices, axis=axis, invalid=invalid)


def int_bincount(
    x: Spec, low: int, high: int, dtype: Any = None, invalid: Invalid = "drop"
) -> Spec:
    return infer.int_bincount(x, low, high, dtype, invalid=invalid)


def bincount(
    x: Spec, weights: Spec | None = None, minlength: int = 0, axis: int | None = None
) -> Spec:
    """It has `minlength` bins, and a value beyond them is an error."""
    spec: Any = infer.bincount(x, weights, minlength, axis=axis)
    return Spec([minlength if each is None else each for each in spec.shape], spec.dtype)


def cumulative(
    x: Spec,
    reduce: ReduceName = "sum",
    axis: int = 0,
    exclusive: bool = False,
    reverse: bool = False,
    segments: Spec | None = None,
    decay: Spec | None = None,
    dtype: Any = None,
    initial: Spec | None = None,
    skipna: bool = False,
) -> Spec:
    arrays: dict[str, Any] = {"segments": segments, "decay": decay, "initial": initial}
    return infer.cumulative(
        x, reduce, axis=axis, exclusive=exclusive, reverse=reverse, dtype=dtype, **arrays
    )


def order(ids: Any, num_segments: int) -> Spec:
    """That of a Plan which drops bad ids."""
    return Spec([math.prod(ids.shape)], "int64")


def after(ids: Spec, needed: Spec) -> Spec:
    """The ids themselves, once XLA has computed `needed`."""
    return ids


# src/ops/primitives.h describes the rest.


def take(values: Any, ids: Any, axis: int) -> Spec:
    shape = list(values.shape)
    shape[axis] = ids.shape[0]
    return Spec(shape, values.dtype)


def dot(a: Any, a_ids: Any, b: Spec, b_ids: Spec | None, dtype: Any) -> Spec:
    return Spec((a_ids.shape[0], a.shape[2]), dtype)


def locate(
    indices: Any, limits: Sequence[int], scales: Sequence[int], position_scales: Sequence[int]
) -> Spec:
    return Spec([math.prod(indices.shape[:-1])], "int64")


def to_keys(
    ids: Spec,
    low: int,
    limit: int,
    wrap: bool,
    invalid: str,
    among: Spec | None,
    where: str,
    argument: str,
) -> Spec:
    return Spec(ids.shape, "int64")
