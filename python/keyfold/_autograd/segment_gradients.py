"""Gradients of the segment operators and of a weighted `bincount`."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from . import operators
from .arithmetic import accumulator, cast, share
from .linear import carry
from .nonlinear import fold_backward
from .segments import Segments, in_range
from .shapes import covered_axes

LINEAR = ("sum", "add", "mean")


def _split(shape: Sequence[int], *cuts: int) -> tuple[int, ...]:
    """Return the products of the dimensions between the cuts."""
    ranges = zip((0, *cuts), (*cuts, len(shape)), strict=True)
    return tuple(math.prod(shape[first:last]) for first, last in ranges)


def _keep_reduction(call: SimpleNamespace, result: Tensor) -> dict[str, Any]:
    rows, weights = getattr(call, "rows", None), getattr(call, "weights", None)
    reduce = getattr(call, "reduce", "var")
    first, last = covered_axes(call.x.dim(), call.ids, getattr(call, "axis", 0), rows)
    head_axes = 0 if weights is None else weights.dim() - call.ids.dim()
    needs_x = reduce not in LINEAR or (weights is not None and weights.requires_grad)
    return {
        "x": call.x if needs_x else None,
        "x_shape": call.x.shape,
        "x_dtype": call.x.dtype,
        "layout": _split(call.x.shape, first, last, last + head_axes),
        "ids": call.ids,
        "count": result.shape[first],
        "planned": call.planned,
        "reduce": reduce,
        "rows": rows,
        "weights": weights,
        "correction": getattr(call, "correction", 0.0),
        "drops_rows": rows is not None and call.invalid == "drop",
    }


def _reduction_backward(kept: SimpleNamespace, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    outer, length, heads, depth = kept.layout
    segments = Segments(kept.ids, kept.count, kept.planned)
    rows = None if kept.rows is None else kept.rows.reshape(kept.rows.numel())
    # A plain sum drops those rows by itself, and nothing else depends on them.
    if kept.drops_rows and kept.reduce not in ("sum", "add"):
        segments = segments.only(in_range(rows, length))
    if kept.reduce in LINEAR:
        grad = grad.reshape(outer, kept.count, heads, depth).contiguous()
        return _linear_backward(kept, grad, wanted, segments, rows)
    x = kept.x.reshape(outer, length, depth)
    grad = grad.reshape(outer, kept.count, depth)
    ids = (segments.ids, segments.count, segments.planned)
    grad_x, _ = fold_backward(x, grad, None, *ids, rows, kept.reduce, kept.correction)
    return {"x": grad_x.reshape(kept.x_shape)}


def _linear_backward(
    kept: SimpleNamespace, grad: Tensor, wanted: set[str], segments: Segments, rows: Tensor | None
) -> dict[str, Tensor]:
    _, length, heads, _ = kept.layout
    ids, weights = segments.flat, kept.weights
    working = accumulator(grad.dtype, kept.x_dtype)
    if kept.reduce == "mean":
        grad = share(grad.to(working), segments.sizes[:, None, None])
    gradients = {}
    if "x" in wanted:
        scales = None if weights is None else weights.reshape(ids.shape[0], heads).conj()
        gradients["x"] = carry(grad, ids, rows, length, scales, kept.x_dtype).reshape(kept.x_shape)
    if "weights" in wanted:
        # Conjugating twice spares a copy of x, which may be as large as all the contributions.
        products = operators.dot(grad.conj(), ids, kept.x.reshape(kept.layout), rows, working)
        gradients["weights"] = cast(products.conj(), weights.dtype).reshape(weights.shape)
    return gradients


def _keep_softmax(call: SimpleNamespace, result: Tensor) -> dict[str, Any]:
    return {
        "result": result,
        "layout": _split(result.shape, *covered_axes(result.dim(), call.ids, call.axis, None)),
        "ids": call.ids,
        "count": call.num_segments,
        "planned": call.planned,
    }


def _softmax_backward(kept: SimpleNamespace, grad: Tensor, _wanted: set[str]) -> dict[str, Tensor]:
    result, grad = kept.result.reshape(kept.layout), grad.reshape(kept.layout)
    ids = (kept.ids, kept.count, kept.planned)
    grad_x, _ = fold_backward(result, grad, None, *ids, None, "softmax", 0.0)
    return {"x": grad_x.reshape(kept.result.shape)}


def _bincount_backward(kept: SimpleNamespace, grad: Tensor, _wanted: set[str]) -> dict[str, Tensor]:
    return {"weights": operators.gather_elements(grad, kept.x, kept.axis, "drop")}


operators.segment_reduce.differentiate(_keep_reduction, _reduction_backward)
operators.unsorted_segment.differentiate(_keep_reduction, _reduction_backward)
operators.segment_var.differentiate(_keep_reduction, _reduction_backward)
operators.segment_softmax.differentiate(_keep_softmax, _softmax_backward)
operators.bincount.differentiate(
    lambda call, _: {"x": call.x, "axis": call.axis or 0}, _bincount_backward
)
