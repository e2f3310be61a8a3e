"""Weighted sums between indexed rows, and the two operators whose gradients are such sums."""

from types import SimpleNamespace
from typing import Any

from .._adapters import Array
from .arithmetic import cast, conjugate
from .toolkit import DType, Gradients, Kept, Rule, Toolkit


def sum_by(tools: Toolkit, values: Array, ids: Array, count: int, axis: int) -> Array:
    """Sum by id, dropping those out of range."""
    return tools.ops.segment_reduce(
        values, ids, count, False, "sum", axis, None, None, None, None, "drop"
    )


def carry(
    tools: Toolkit,
    values: Array,
    sources: Array | None,
    targets: Array | None,
    length: int,
    weights: Array | None,
    dtype: DType,
) -> Array:
    """Add `weights[i] * values[:, sources[i]]` into row `targets[i]` of `length` rows of zeros.

    Values are (outer, rows, heads, depth) and weights (positions, heads). Absent indices count up
    from 0, and a position with either index out of range is dropped.
    """
    if targets is None and weights is None:
        return tools.ops.take(cast(tools, values, dtype), sources, 1)
    if targets is None:
        targets = tools.arange(length, values)
    is_complex = tools.is_complex
    if weights is not None and is_complex(weights.dtype) and not is_complex(values.dtype):
        values = tools.astype(values, weights.dtype)
    result_dtype = dtype if is_complex(dtype) or not is_complex(values.dtype) else None
    total = tools.ops.segment_reduce(
        values, targets, length, False, "sum", 1, sources, weights, None, result_dtype, "drop"
    )
    return cast(tools, total, dtype)


def _keep_take(call: SimpleNamespace, _result: Array, _wanted: set[str]) -> dict[str, Any]:
    return {"ids": call.ids, "length": call.values.shape[call.axis], "axis": call.axis}


def _take_backward(tools: Toolkit, kept: Kept, grad: Array, _wanted: set[str]) -> Gradients:
    return {"values": sum_by(tools, grad, kept.ids, kept.length, kept.axis)}


def _dot_backward(tools: Toolkit, kept: Kept, grad: Array, wanted: set[str]) -> Gradients:
    def toward(own: Array, own_ids: Array, other: Array, other_ids: Array) -> Array:
        values = conjugate(tools, other)
        return carry(tools, values, other_ids, own_ids, own.shape[1], grad, own.dtype)

    sides = {"a": (kept.a, kept.a_ids), "b": (kept.b, kept.b_ids)}
    pairs = (("a", "b"), ("b", "a"))
    return {own: toward(*sides[own], *sides[other]) for own, other in pairs if own in wanted}


RULES = {
    "take": Rule(_keep_take, _take_backward),
    "dot": Rule(lambda call, _result, _wanted: dict(vars(call)), _dot_backward),
}
