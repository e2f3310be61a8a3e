"""Sparse tensors, and `segment_reduce` with a sparse result."""

from typing import Any

from .. import _core
from .._adapters import Array
from .._dispatch import route
from .._plan import Plan, take_out_rows
from .._types import Invalid
from .formats import COO, CSR, SelectedRows
from .parts import as_plan, indices_like

__all__ = ["COO", "CSR", "SelectedRows"]


def segment_reduce(
    x: Array,
    ids: Array | Plan,
    num_segments: int | None,
    reduce: str,
    axis: int,
    rows: Array | None,
    weights: Array | None,
    fill: complex | None,
    dtype: Any,
    invalid: Invalid,
    out: Array | None,
    skipna: bool,
    where: Array | None,
) -> SelectedRows:
    ids, rows, invalid = take_out_rows(ids, rows, invalid)
    options = (reduce, axis, rows, weights, fill, dtype, invalid, out, skipna, where)
    plan, keys, height = _core.sparse.select(x, ids, num_segments, *options)
    values = route(x, weights).segment_reduce(x, as_plan(plan, x), None, *options)
    return SelectedRows._unchecked(indices_like(x, ids, keys), values, height)
