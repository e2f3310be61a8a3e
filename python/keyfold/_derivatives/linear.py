"""Weighted sums between indexed rows, and the operators whose derivatives are such sums."""

import math
from types import SimpleNamespace
from typing import Any

from .._adapters import Array
from .arithmetic import cast, conjugate, multilinear
from .toolkit import DType, Gradients, Kept, Rule, Tangents, Toolkit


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
    planned: bool = False,
) -> Array:
    """Add `weights[i] * values[:, sources[i]]` into row `targets[i]` of `length` rows of zeros.

    Values are (outer, rows, heads, depth) and weights (positions, heads). Absent indices count up
    from 0, and a position with either index out of range is dropped. If `planned`, the targets are
    a Plan's.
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
        values, targets, length, planned, "sum", 1, sources, weights, None, result_dtype, "drop"
    )
    return cast(tools, total, dtype)


def _keep_call(call: SimpleNamespace, _result: Array, _wanted: set[str]) -> dict[str, Any]:
    return dict(vars(call))


def _keep_take(call: SimpleNamespace, _result: Array, _wanted: set[str]) -> dict[str, Any]:
    return {"ids": call.ids, "length": call.values.shape[call.axis], "axis": call.axis}


def _take_backward(tools: Toolkit, kept: Kept, grad: Array, _wanted: set[str]) -> Gradients:
    return {"values": sum_by(tools, grad, kept.ids, kept.length, kept.axis)}


def _take_tangent(tools: Toolkit, call: Kept, _result: Array, tangents: Tangents) -> Array:
    return tools.ops.take(tangents["values"], call.ids, call.axis)


def _dot_backward(tools: Toolkit, kept: Kept, grad: Array, wanted: set[str]) -> Gradients:
    def toward(own: Array, own_ids: Array, other: Array, other_ids: Array, planned: bool) -> Array:
        values = conjugate(tools, other)
        return carry(tools, values, other_ids, own_ids, own.shape[1], grad, own.dtype, planned)

    a, b = (kept.a, kept.a_ids), (kept.b, kept.b_ids)
    sides = {"a": (*a, *b, getattr(kept, "planned", False)), "b": (*b, *a, False)}
    return {name: toward(*side) for name, side in sides.items() if name in wanted}


def _sampled_dot_backward(tools: Toolkit, kept: Kept, grad: Array, wanted: set[str]) -> Gradients:
    positions, heads = math.prod(kept.a_rows.shape), math.prod(kept.a.shape[1:-1])
    a, b = (each.reshape((1, each.shape[0], heads, each.shape[-1])) for each in (kept.a, kept.b))
    a_ids, b_ids = (each.reshape((positions,)) for each in (kept.a_rows, kept.b_rows))
    planned = kept.planned and kept.a_rows.ndim == 1
    as_dot = SimpleNamespace(a=a, a_ids=a_ids, b=b, b_ids=b_ids, planned=planned)
    found = _dot_backward(tools, as_dot, grad.reshape((positions, heads)), wanted)
    return {name: each.reshape(getattr(kept, name).shape) for name, each in found.items()}


def _dot_tangent(tools: Toolkit, call: Kept, result: Array, tangents: Tangents) -> Array:
    def apply(_dtype: DType, a: Array, b: Array) -> Array:
        return tools.ops.dot(a, call.a_ids, b, call.b_ids, call.dtype)

    return multilinear(tools, apply, {"a": call.a, "b": call.b}, tangents, result)


def _sampled_dot_tangent(tools: Toolkit, call: Kept, result: Array, tangents: Tangents) -> Array:
    def apply(dtype: DType, a: Array, b: Array) -> Array:
        a, b = tools.astype(a, dtype), tools.astype(b, dtype)
        return tools.ops.sampled_dot(a, b, call.a_rows, call.b_rows, "drop", call.planned)

    return multilinear(tools, apply, {"a": call.a, "b": call.b}, tangents, result)


RULES = {
    "take": Rule(_keep_take, _take_backward, _take_tangent),
    "dot": Rule(_keep_call, _dot_backward, _dot_tangent),
    "sampled_dot": Rule(_keep_call, _sampled_dot_backward, _sampled_dot_tangent),
}
