"""Gradients of the scatters and gathers."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import operators, places
from .linear import sum_by
from .nonlinear import fold_backward

_LINEAR = ("none", "add", "sum")


def _rows(located: places.Places) -> Tensor:
    return operators.locate(located.tuples, located.limits, located.scales, located.position_scales)


def _keep_scatter(call: SimpleNamespace, _result: Tensor) -> dict[str, Any]:
    kept = {"indices": call.indices, "reduce": call.reduce, "axis": getattr(call, "axis", None)}
    return kept if call.reduce in _LINEAR else {**kept, "data": call.data, "updates": call.updates}


def _scatter_backward(kept: SimpleNamespace, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    if kept.reduce not in _LINEAR:
        return _fold_backward(kept, grad)
    gradients = {"data": grad}
    if "updates" in wanted:
        gradients["updates"] = _gather(kept, grad)
    if kept.reduce == "none":
        located = _places(kept, grad)
        rows = _rows(located)
        winners = _last_positions(rows, located.height)
        overwritten = (winners >= 0).unsqueeze(1)
        matrix = grad.reshape(located.height, located.width)
        if "data" in wanted:
            gradients["data"] = matrix.masked_fill(overwritten, 0).reshape(grad.shape)
        if "updates" in wanted:
            updates = gradients["updates"]
            lost = operators.take(winners, rows, 0) != _positions(rows)
            updates.view(rows.shape[0], located.width).masked_fill_(lost.unsqueeze(1), 0)
    return gradients


def _gather(kept: SimpleNamespace, grad: Tensor) -> Tensor:
    if kept.axis is None:
        return operators.gather_nd(grad, kept.indices, 0, "drop")
    return operators.gather_elements(grad, kept.indices, kept.axis, "drop")


def _places(kept: SimpleNamespace, grad: Tensor) -> places.Places:
    if kept.axis is None:
        return places.of_tuples(grad.shape, kept.indices)
    return places.of_elements(grad.shape, kept.indices, kept.axis)


def _positions(rows: Tensor) -> Tensor:
    return torch.arange(rows.shape[0], device=rows.device)


def _last_positions(rows: Tensor, height: int) -> Tensor:
    """Return the last position that names each row, or -1."""
    return operators.segment_reduce(
        _positions(rows), rows, height, False, "max", 0, None, None, -1, None, "drop"
    )


def _fold_backward(kept: SimpleNamespace, grad: Tensor) -> dict[str, Tensor]:
    located = _places(kept, grad)
    rows = _rows(located)
    updates = kept.updates.reshape(1, rows.shape[0], located.width)
    by_row, data = (each.reshape(1, located.height, located.width) for each in (grad, kept.data))
    grad_updates, grad_data = fold_backward(
        updates, by_row, data, rows, located.height, False, None, kept.reduce, 0.0
    )
    return {
        "data": grad_data.reshape(grad.shape),
        "updates": grad_updates.reshape(kept.updates.shape),
    }


def _keep_gather(call: SimpleNamespace, _result: Tensor) -> dict[str, Any]:
    return {**vars(call), "data": None, "shape": call.data.shape}


def _gather_nd_backward(
    kept: SimpleNamespace, grad: Tensor, _wanted: set[str]
) -> dict[str, Tensor]:
    located = places.of_tuples(kept.shape, kept.indices, kept.batch_dims)
    rows = _rows(located)
    total = sum_by(grad.reshape(rows.shape[0], located.width), rows, located.height, 0)
    return {"data": total.reshape(kept.shape)}


def _gather_elements_backward(
    kept: SimpleNamespace, grad: Tensor, _wanted: set[str]
) -> dict[str, Tensor]:
    zeros = grad.new_zeros(kept.shape)
    return {"data": operators.scatter_elements(zeros, kept.indices, grad, "add", kept.axis, "drop")}


operators.scatter_nd.differentiate(_keep_scatter, _scatter_backward)
operators.scatter_elements.differentiate(_keep_scatter, _scatter_backward)
operators.gather_nd.differentiate(_keep_gather, _gather_nd_backward)
operators.gather_elements.differentiate(_keep_gather, _gather_elements_backward)
