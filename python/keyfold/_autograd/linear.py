"""Weighted sums between indexed rows, and the two operators whose gradients are such sums."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import operators
from .arithmetic import cast


def sum_by(values: Tensor, ids: Tensor, count: int, axis: int) -> Tensor:
    """Sum by id, dropping those out of range."""
    return operators.segment_reduce(
        values, ids, count, False, "sum", axis, None, None, None, None, "drop"
    )


def carry(
    values: Tensor,
    sources: Tensor | None,
    targets: Tensor | None,
    length: int,
    weights: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    """Add `weights[i] * values[:, sources[i]]` into row `targets[i]` of `length` rows of zeros.

    Values are (outer, rows, heads, depth) and weights (positions, heads). Absent indices count up
    from 0, and a position with either index out of range is dropped.
    """
    if targets is None and weights is None:
        return operators.take(cast(values, dtype), sources, 1)
    if targets is None:
        targets = torch.arange(length, device=values.device)
    if weights is not None and weights.is_complex() and not values.is_complex():
        values = values.to(weights.dtype)
    result_dtype = dtype if dtype.is_complex or not values.is_complex() else None
    total = operators.segment_reduce(
        values, targets, length, False, "sum", 1, sources, weights, None, result_dtype, "drop"
    )
    return cast(total, dtype)


def _keep_take(call: SimpleNamespace, _result: Tensor) -> dict[str, Any]:
    return {"ids": call.ids, "length": call.values.shape[call.axis], "axis": call.axis}


def _take_backward(kept: SimpleNamespace, grad: Tensor, _wanted: set[str]) -> dict[str, Tensor]:
    return {"values": sum_by(grad, kept.ids, kept.length, kept.axis)}


def _dot_backward(kept: SimpleNamespace, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    a, b = kept.a, kept.b
    gradients = {}
    if "a" in wanted:
        gradients["a"] = carry(b.conj(), kept.b_ids, kept.a_ids, a.shape[1], grad, a.dtype)
    if "b" in wanted:
        gradients["b"] = carry(a.conj(), kept.a_ids, kept.b_ids, b.shape[1], grad, b.dtype)
    return gradients


operators.take.differentiate(_keep_take, _take_backward)
operators.dot.differentiate(lambda call, _result: dict(vars(call)), _dot_backward)
