"""Derivatives of the segment operators and of a weighted `bincount`."""

import math
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from .._adapters import Array
from .._reductions import REDUCTIONS, names_of
from .arithmetic import (
    accumulator,
    cast,
    conjugate,
    in_range,
    is_number,
    multilinear,
    quotient,
    share,
    times,
)
from .heads import Heads
from .linear import carry
from .nonlinear import fold_backward
from .places import covered_axes
from .segments import UNLIMITED, Segments
from .toolkit import DType, Gradients, Kept, Rule, Tangents, Toolkit

_LINEAR = names_of(lambda rule: rule.is_linear)
_SUMS = names_of(lambda rule: rule.is_linear and not rule.averages)


def _split(shape: Sequence[int], *cuts: int) -> tuple[int, ...]:
    """Return the products of the dimensions between the cuts."""
    ranges = zip((0, *cuts), (*cuts, len(shape)), strict=True)
    return tuple(math.prod(shape[first:last]) for first, last in ranges)


def keep_reduction(
    call: SimpleNamespace, result: Array, wanted: set[str], reduce: str = "var"
) -> dict[str, Any]:
    rows, weights = getattr(call, "rows", None), getattr(call, "weights", None)
    reduce, skipna = getattr(call, "reduce", reduce), bool(getattr(call, "skipna", False))
    first, last = covered_axes(call.x.ndim, call.ids.ndim, getattr(call, "axis", 0), rows)
    return {
        "x": call.x if reduce not in _LINEAR or "weights" in wanted or skipna else None,
        "skipna": skipna,
        "mask": getattr(call, "mask", None),
        "x_shape": call.x.shape,
        "x_dtype": call.x.dtype,
        "layout": _split(call.x.shape, first, last),
        "columns": call.x.shape[last:],
        "ids": call.ids,
        "count": result.shape[first],
        "planned": call.planned,
        "reduce": reduce,
        "rows": rows,
        "weights": weights,
        "correction": getattr(call, "correction", 0.0),
        "drops_rows": rows is not None and call.invalid == "drop",
    }


def _addressed(tools: Toolkit, kept: Kept) -> tuple[Segments, Array | None]:
    """Return the segments, and the rows as a vector."""
    segments = Segments(tools, kept.ids, kept.count, kept.planned)
    rows = None if kept.rows is None else kept.rows.reshape((math.prod(kept.rows.shape),))
    # A plain sum drops those rows by itself, and nothing else depends on them.
    if kept.drops_rows and kept.reduce not in _SUMS:
        segments = segments.only(in_range(tools, rows, kept.layout[1]))
    return segments, rows


def _present(tools: Toolkit, kept: Kept) -> Array | None:
    """Tell which values of x are not left out, unless there can be no gap."""
    present = is_number(tools, kept.x) if kept.skipna else None
    if kept.mask is not None:
        everywhere = (
            ~tools.zeros(kept.x_shape, tools.xp.bool, kept.mask) if present is None else present
        )
        present = everywhere & kept.mask
    return None if present is None else present.reshape(kept.layout)


def _reduction_backward(tools: Toolkit, kept: Kept, grad: Array, wanted: set[str]) -> Gradients:
    outer, _, inner = kept.layout
    segments, rows = _addressed(tools, kept)
    present = _present(tools, kept)
    if kept.reduce in _LINEAR:
        return linear_backward(segments, kept, grad, wanted, rows, present)
    x = kept.x.reshape(kept.layout)
    grad = grad.reshape((outer, kept.count, inner))
    ids = (segments.ids, segments.count, segments.planned)
    grad_x, _ = fold_backward(
        tools, x, grad, None, *ids, rows, kept.reduce, kept.correction, present
    )
    return {"x": grad_x.reshape(kept.x_shape)}


def linear_backward(
    segments: Segments,
    kept: Kept,
    grad: Array,
    wanted: set[str],
    rows: Array | None,
    present: Array | None,
) -> Gradients:
    """The gradients of a sum, mean or average, from what `keep_reduction` saved."""
    tools, ids, weights = segments.tools, segments.flat, kept.weights
    outer, length, inner = kept.layout
    heads = Heads(kept.columns, () if weights is None else weights.shape[kept.ids.ndim :])
    grad = tools.contiguous(grad.reshape((outer, kept.count, inner)))
    working = accumulator(tools, grad.dtype, kept.x_dtype)
    scales = None if weights is None else weights.reshape((ids.shape[0], heads.count))
    rule, by_x = REDUCTIONS[kept.reduce], segments.with_gaps(present)
    by_weights = rule.by_weights and weights is not None

    def divided(values: Array) -> Array:
        return quotient(tools, values, totals, totals == 0)

    def dot(results: Array, x: Array) -> Array:
        # Conjugating twice spares a copy of x, which may be as large as all the contributions.
        results = conjugate(tools, heads.split(tools, segments.table(results)))
        x = heads.split(tools, by_x.filled(x, 0))
        return conjugate(tools, tools.ops.dot(results, ids, x, rows, working))

    if by_weights:
        ones = tools.ones(kept.layout, working, grad)
        totals = segments.fold_rows(ones, rows, heads, scales, present)
        grad = divided(tools.astype(grad, working))
    elif rule.averages:
        counts = (
            segments.counts
            if present is None
            else segments.fold_rows(present, rows, heads, None, None)
        )
        grad = share(tools, tools.astype(grad, working), counts)
    gradients = {}
    if "x" in wanted:
        table = heads.split(tools, segments.table(grad))
        factors = None if scales is None else conjugate(tools, scales)
        grad_x = heads.join(
            tools, carry(tools, table, ids, rows, length, factors, kept.x_dtype), outer
        )
        gradients["x"] = by_x.filled(grad_x.reshape(kept.layout), 0).reshape(kept.x_shape)
    if "weights" in wanted:
        x = kept.x.reshape(kept.layout)
        products = dot(grad, x)
        if by_weights:  # A weight also adds to the divisor.
            sums = segments.fold_rows(tools.astype(x, working), rows, heads, scales, present)
            products = products - dot(grad * divided(sums), ones)
        gradients["weights"] = cast(tools, products, weights.dtype).reshape(weights.shape)
    return gradients


def _reduction_tangent(
    tools: Toolkit, call: Kept, result: Array, tangents: Tangents, reduce: str = "var"
) -> Array:
    kept = SimpleNamespace(**keep_reduction(call, result, set(), reduce))
    if kept.reduce not in _LINEAR:
        return _tangent_from_slopes(tools, kept, result, tangents["x"])

    present = _present(tools, kept)
    mask = None if present is None else present.reshape(kept.x_shape)
    by_weights = REDUCTIONS[kept.reduce].by_weights and kept.weights is not None
    factors = {"x": call.x, "weights": kept.weights}

    def apply(dtype: DType, x: Array, weights: Array | None) -> Array:
        how = ("sum" if by_weights else kept.reduce, getattr(call, "axis", 0), kept.rows, weights)
        options = (*how, 0, dtype, "drop", False, mask)
        return tools.ops.segment_reduce(x, kept.ids, kept.count, kept.planned, *options)

    if not by_weights:
        return multilinear(tools, apply, factors, tangents, result)
    working = accumulator(tools, result.dtype, kept.x_dtype)
    ones = tools.ones(kept.x_shape, working, result)
    totals = apply(working, ones, kept.weights)
    change = multilinear(tools, apply, factors, tangents, totals)
    if "weights" in tangents:
        average = quotient(tools, apply(working, **factors), totals, totals == 0)
        change = change - average * apply(working, ones, tangents["weights"])
    return tools.astype(quotient(tools, change, totals, totals == 0), result.dtype)


def _tangent_from_slopes(tools: Toolkit, kept: Kept, result: Array, tangent: Array) -> Array:
    """A contribution feeds one result, so its slope is its gradient when all results get 1."""
    outer, _, inner = kept.layout
    segments, rows = _addressed(tools, kept)
    working = accumulator(tools, kept.x_dtype, result.dtype)
    x, tangent = (tools.astype(each.reshape(kept.layout), working) for each in (kept.x, tangent))
    present = _present(tools, kept)
    if rows is not None:
        x, tangent = (tools.ops.take(each, rows, 1) for each in (x, tangent))
        present = None if present is None else tools.ops.take(present, rows, 1)
    ones = tools.ones((outer, kept.count, inner), working, x)
    ids = (segments.ids, segments.count, segments.planned)
    slopes, _ = fold_backward(
        tools, x, ones, None, *ids, None, kept.reduce, kept.correction, present
    )
    total = segments.with_gaps(present).fold(times(tools, tangent, conjugate(tools, slopes)))
    return tools.astype(total, result.dtype).reshape(result.shape)


def _keep_softmax(call: SimpleNamespace, result: Array, _wanted: set[str]) -> dict[str, Any]:
    return {
        "result": result,
        "layout": _split(result.shape, *covered_axes(result.ndim, call.ids.ndim, call.axis, None)),
        "ids": call.ids,
        "count": call.num_segments,
        "planned": call.planned,
    }


def _softmax_backward(tools: Toolkit, kept: Kept, grad: Array, _wanted: set[str]) -> Gradients:
    result, grad = kept.result.reshape(kept.layout), grad.reshape(kept.layout)
    count = kept.count
    if count is None:  # The formula numbers the segments that occur, if any does.
        count = UNLIMITED if kept.layout[1] else 0
    ids = (kept.ids, count, kept.planned)
    grad_x, _ = fold_backward(tools, result, grad, None, *ids, None, "softmax", 0.0)
    return {"x": grad_x.reshape(kept.result.shape)}


def _softmax_tangent(tools: Toolkit, call: Kept, result: Array, tangents: Tangents) -> Array:
    # Its Jacobian is symmetric.
    kept = SimpleNamespace(**_keep_softmax(call, result, set()))
    return _softmax_backward(tools, kept, tangents["x"], set())["x"]


def _keep_bincount(call: SimpleNamespace, _result: Array, _wanted: set[str]) -> dict[str, Any]:
    return {"x": call.x, "axis": call.axis or 0}


def _bincount_backward(tools: Toolkit, kept: Kept, grad: Array, _wanted: set[str]) -> Gradients:
    return {"weights": tools.ops.gather_elements(grad, _bins(tools, kept.x), kept.axis, "drop")}


def _bincount_tangent(tools: Toolkit, call: Kept, result: Array, tangents: Tangents) -> Array:
    zeros, bins = tools.zeros(result.shape, result.dtype, result), _bins(tools, call.x)
    return tools.ops.scatter_elements(
        zeros, bins, tangents["weights"], "add", call.axis or 0, "drop"
    )


def _bins(tools: Toolkit, x: Array) -> Array:
    return tools.astype(x, tools.xp.uint8) if x.dtype == tools.xp.bool else x


RULES = {
    "segment_reduce": Rule(keep_reduction, _reduction_backward, _reduction_tangent),
    "unsorted_segment": Rule(keep_reduction, _reduction_backward, _reduction_tangent),
    "segment_var": Rule(keep_reduction, _reduction_backward, _reduction_tangent),
    "segment_std": Rule(
        partial(keep_reduction, reduce="std"),
        _reduction_backward,
        partial(_reduction_tangent, reduce="std"),
    ),
    "segment_softmax": Rule(_keep_softmax, _softmax_backward, _softmax_tangent),
    "bincount": Rule(_keep_bincount, _bincount_backward, _bincount_tangent),
}
