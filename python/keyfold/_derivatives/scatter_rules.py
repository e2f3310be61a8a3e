"""Derivatives of the scatters and gathers."""

from types import SimpleNamespace
from typing import Any

from .._adapters import Array
from .._reductions import REDUCTIONS
from . import places
from .arithmetic import accumulator, conjugate, times
from .linear import sum_by
from .nonlinear import fold_backward
from .toolkit import Gradients, Kept, Rule, Tangents, Toolkit


def _rows(tools: Toolkit, located: places.Places) -> Array:
    return tools.ops.locate(located.tuples, located.limits, located.scales, located.position_scales)


def _keep_scatter(call: SimpleNamespace, _result: Array, _wanted: set[str]) -> dict[str, Any]:
    kept = {"indices": call.indices, "reduce": call.reduce, "axis": getattr(call, "axis", None)}
    if REDUCTIONS[call.reduce].needs_formula:
        return {**kept, "data": call.data, "updates": call.updates}
    return kept


def _scatter_backward(tools: Toolkit, kept: Kept, grad: Array, wanted: set[str]) -> Gradients:
    if REDUCTIONS[kept.reduce].needs_formula:
        return _fold_backward(tools, kept, grad)
    gradients = {"data": grad}
    if "updates" in wanted:
        gradients["updates"] = _gather(tools, kept, grad)
    if kept.reduce != "none":
        return gradients
    located = _places(kept, grad)
    rows = _rows(tools, located)
    positions = tools.arange(rows.shape[0], rows)
    winners = tools.ops.segment_reduce(
        positions, rows, located.height, False, "max", 0, None, None, -1, None, "drop"
    )

    def clear(values: Array, mask: Array, overwrite: bool) -> Array:
        matrix = values.reshape((mask.shape[0], located.width))
        return tools.zero_where(mask[:, None], matrix, overwrite).reshape(values.shape)

    if "data" in wanted:
        gradients["data"] = clear(grad, winners >= 0, overwrite=False)
    if "updates" in wanted:
        lost = tools.ops.take(winners, rows, 0) != positions
        gradients["updates"] = clear(gradients["updates"], lost, overwrite=True)
    return gradients


def _gather(tools: Toolkit, kept: Kept, grad: Array) -> Array:
    if kept.axis is None:
        return tools.ops.gather_nd(grad, kept.indices, 0, "drop")
    return tools.ops.gather_elements(grad, kept.indices, kept.axis, "drop")


def _places(kept: Kept, grad: Array) -> places.Places:
    if kept.axis is None:
        return places.of_tuples(grad.shape, kept.indices)
    return places.of_elements(grad.shape, kept.indices, kept.axis)


def _fold_backward(tools: Toolkit, kept: Kept, grad: Array) -> Gradients:
    located = _places(kept, grad)
    rows = _rows(tools, located)
    updates = kept.updates.reshape((1, rows.shape[0], located.width))
    by_row, data = (each.reshape((1, located.height, located.width)) for each in (grad, kept.data))
    grad_updates, grad_data = fold_backward(
        tools, updates, by_row, data, rows, located.height, False, None, kept.reduce, 0.0
    )
    return {
        "data": grad_data.reshape(grad.shape),
        "updates": grad_updates.reshape(kept.updates.shape),
    }


def _scatter_tangent(tools: Toolkit, call: Kept, result: Array, tangents: Tangents) -> Array:
    kept, reduce = SimpleNamespace(**_keep_scatter(call, result, set())), call.reduce
    operands = {"data": call.data, "updates": call.updates}
    if REDUCTIONS[reduce].needs_formula:
        # An operand feeds one result, so its slope is its gradient when all results get 1.
        working, reduce = accumulator(tools, result.dtype), "add"
        operands = {name: tools.astype(each, working) for name, each in operands.items()}
        ones = tools.ones(result.shape, working, result)
        slopes = _fold_backward(tools, SimpleNamespace(**{**vars(kept), **operands}), ones)
        tangents = {
            name: times(tools, tools.astype(each, working), conjugate(tools, slopes[name]))
            for name, each in tangents.items()
        }
    data, updates = (
        tangents[name] if name in tangents else tools.zeros(each.shape, each.dtype, each)
        for name, each in operands.items()
    )
    if kept.axis is None:
        total = tools.ops.scatter_nd(data, call.indices, updates, reduce, "drop")
    else:
        total = tools.ops.scatter_elements(data, call.indices, updates, reduce, call.axis, "drop")
    return tools.astype(total, result.dtype)


def _keep_gather(call: SimpleNamespace, _result: Array, _wanted: set[str]) -> dict[str, Any]:
    return {**vars(call), "data": None, "shape": call.data.shape}


def _gather_nd_backward(tools: Toolkit, kept: Kept, grad: Array, _wanted: set[str]) -> Gradients:
    located = places.of_tuples(kept.shape, kept.indices, kept.batch_dims)
    rows = _rows(tools, located)
    total = sum_by(tools, grad.reshape((rows.shape[0], located.width)), rows, located.height, 0)
    return {"data": total.reshape(kept.shape)}


def _gather_elements_backward(
    tools: Toolkit, kept: Kept, grad: Array, _wanted: set[str]
) -> Gradients:
    zeros = tools.zeros(kept.shape, grad.dtype, grad)
    return {"data": tools.ops.scatter_elements(zeros, kept.indices, grad, "add", kept.axis, "drop")}


def _gather_nd_tangent(tools: Toolkit, call: Kept, _result: Array, tangents: Tangents) -> Array:
    return tools.ops.gather_nd(tangents["data"], call.indices, call.batch_dims, "drop")


def _gather_elements_tangent(
    tools: Toolkit, call: Kept, _result: Array, tangents: Tangents
) -> Array:
    return _gather(tools, call, tangents["data"])


RULES = {
    "scatter_nd": Rule(_keep_scatter, _scatter_backward, _scatter_tangent),
    "scatter_elements": Rule(_keep_scatter, _scatter_backward, _scatter_tangent),
    "gather_nd": Rule(_keep_gather, _gather_nd_backward, _gather_nd_tangent),
    "gather_elements": Rule(_keep_gather, _gather_elements_backward, _gather_elements_tangent),
}
