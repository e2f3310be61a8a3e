"""Computing an expression for some of its positions, with PyTorch's eager kernels."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import _core
from .._indices import extremes, resized
from . import groupings
from .expression import Filled, Gathered, Given, Step, from_text


def prepare(text: str, tensors: list[Tensor], shape: list[int], axis: int) -> Any:
    """Return the expression with checked indices, and with all that needs no position computed.

    What is left consists of numbers, tensors that broadcast, Givens by position, Steps, and
    Gathereds whose tables are shaped like the values. Only those that drop a row say "drop".
    """

    def visit(part: Any) -> Any:
        if isinstance(part, Filled):
            dtype = getattr(torch, part.dtype)
            return torch.full([1] * len(shape), part.value, dtype=dtype, device=tensors[0].device)
        if isinstance(part, Given):
            padded = part.tensor[(None,) * part.padding]
            return Given(padded, 0, True) if part.by_position else padded
        if isinstance(part, Gathered):
            return prepare_gather(part, shape, axis)
        if isinstance(part, Step):
            return _before_gathering(Step(part.name, tuple(map(visit, part.operands))))
        return part

    return visit(from_text(text, tensors))


def prepare_gather(gathered: Gathered, shape: list[int], axis: int) -> Gathered:
    table, dim, index, invalid = gathered
    length = table.shape[dim]
    table = table.reshape(resized(tuple(shape), axis, length))
    rows = groupings.in_range(index, length, invalid)
    has_dropped = "drop" in invalid and extremes(rows)[0] < 0
    return Gathered(table, axis, rows, "drop" if has_dropped else "raise")


def _before_gathering(step: Step) -> Any:
    """Apply a step to the tables if it reads all of them by one index, and they are shorter."""
    if any(isinstance(each, Given | Step) for each in step.operands):
        return step
    gathers = [each for each in step.operands if isinstance(each, Gathered)]
    if not gathers:
        return _apply(step.name, *step.operands)
    table, axis, index, invalid = first = gathers[0]
    are_alike = all(each.index is index and each.table.shape == table.shape for each in gathers)
    if not are_alike or invalid == "drop" or table.shape[axis] > len(index):
        return step
    tables = [each.table if isinstance(each, Gathered) else each for each in step.operands]
    return first._replace(table=_apply(step.name, *tables))


def _apply(name: str, *operands: Any) -> Tensor:
    if name == "to":
        return operands[0].to(getattr(torch, operands[1]))
    return operator.attrgetter(name)(torch.ops.aten)(*operands)


def reader(expression: Any, axis: int) -> Callable[[slice | Tensor], Tensor]:
    """Return what computes a prepared expression's values, or a tensor that broadcasts to them."""

    def visit(part: Any, positions: slice | Tensor) -> Any:
        if isinstance(part, Gathered):
            return _core.take(part.table, part.index[positions], axis)
        if isinstance(part, Given):
            if isinstance(positions, slice):
                return part.tensor[(slice(None),) * axis + (positions,)]
            return _core.take(part.tensor, positions, axis)
        if isinstance(part, Step):
            return _apply(part.name, *(visit(each, positions) for each in part.operands))
        return part

    return lambda positions: visit(expression, positions)
