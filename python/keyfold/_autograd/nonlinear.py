"""Gradients of the reductions that are not linear, for segments and scatters alike.

Each formula takes values shaped (outer, positions, inner), the result's gradient, and where a
scatter's folds start. It returns the gradients of the values and of that start. Most need one
buffer, which becomes the gradient. Where it cannot, they see a few columns at a time, which bounds
their temporaries; columns are independent, so no bit changes.
"""

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from . import operators
from .arithmetic import accumulator, cast, mark_ties, share, times
from .library import Function, sealed
from .segments import TILE_ELEMENTS, Segments, position_tiles

Gradients = tuple[Tensor, Tensor | None]

_LEAST_COLUMNS = 8  # Fewer would spend most of the time on reading ids.


def _extreme(
    reduce: str, segments: Segments, x: Tensor, grad: Tensor, start: Tensor | None
) -> Gradients:
    best = segments.fold(x.detach(), reduce, math.inf if reduce == "min" else -math.inf)
    if start is not None:
        best = (torch.minimum if reduce == "min" else torch.maximum)(best, start.detach())
    hits = segments.spread(best)
    for tile in position_tiles(hits):
        mark_ties(hits[:, tile], x[:, tile])
    ties = segments.fold(hits)
    if start is None:
        return segments.scale(hits, share(grad, ties)), None
    start_hits = mark_ties(best, start)
    each = share(grad, ties + start_hits)
    return segments.scale(hits, each), each * start_hits


def _product(segments: Segments, x: Tensor, grad: Tensor, start: Tensor | None) -> Gradients:
    # Dividing the whole product would fail at zeros, infinities and underflow.
    order, ranks, runs = segments.sorting
    ordered = operators.take(x, order, 1)
    before, after = (
        operators.cumulative(ordered, "prod", 1, True, reverse, runs, None, None)
        for reverse in (False, True)
    )
    others = operators.take(times(before, after), ranks, 1)
    scale = grad if start is None else times(grad, start.conj())
    grad_x = times(segments.spread(scale), others.conj()).masked_fill(~segments.kept[:, None], 0)
    return grad_x, None if start is None else times(grad, segments.fold(x, "prod").conj())


def _logsumexp(segments: Segments, x: Tensor, grad: Tensor, _start: None) -> Gradients:
    return segments.scale(segments.softmax(x), grad), None


def _softmax(segments: Segments, result: Tensor, grad: Tensor, _start: None) -> Gradients:
    return segments.spread(-segments.fold(result * grad)).add_(grad).mul_(result), None


def _variance(
    correction: float, segments: Segments, x: Tensor, grad: Tensor, _start: None
) -> Gradients:
    divisors = (segments.sizes.double() - correction).to(x.dtype)[:, None]
    undefined = divisors <= 0
    scale = (2 * grad / divisors.masked_fill(undefined, 1)).masked_fill(undefined, 0)
    deviations = segments.spread(-segments.fold(x, "mean")).add_(x)
    deviations.masked_fill_(~segments.kept[:, None], 0)
    return segments.scale(deviations, scale), None


def _formula(name: str, correction: float) -> Function:
    formulas: dict[str, Function] = {
        "min": partial(_extreme, "min"),
        "max": partial(_extreme, "max"),
        "prod": _product,
        "mul": _product,
        "logsumexp": _logsumexp,
        "softmax": _softmax,
        "var": partial(_variance, correction),
    }
    return formulas[name]


def _tiles(outer: int, positions: int, inner: int) -> Iterator[tuple[slice, slice, slice]]:
    columns = max(_LEAST_COLUMNS, TILE_ELEMENTS // max(positions, 1))
    slabs = max(columns // max(inner, 1), 1)
    for first in range(0, outer, slabs):
        for column in range(0, inner, columns):
            yield slice(first, first + slabs), slice(None), slice(column, column + columns)


def _fake(x: Tensor, _grad: Tensor, start: Tensor | None, *_rest: object) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty((0,) if start is None else start.shape)


@sealed(
    "fold_backward(Tensor x, Tensor grad, Tensor? start, Tensor ids, SymInt num_segments,"
    " bool planned, Tensor? rows, str name, float correction) -> (Tensor, Tensor)",
    _fake,
)
def fold_backward(
    x: Tensor,
    grad: Tensor,
    start: Tensor | None,
    ids: Tensor,
    num_segments: int,
    planned: bool,
    rows: Tensor | None,
    name: str,
    correction: float,
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `x` and `start` under the reduction `name`."""
    formula = _formula(name, correction)
    working = accumulator(x.dtype, grad.dtype)
    fits = rows is None and x.dtype == working and formula is not _product
    tiles = [...] if fits else list(_tiles(x.shape[0], ids.numel(), x.shape[2]))
    segments = Segments(ids, num_segments, planned)
    sources = None if rows is None else Segments(rows, x.shape[1]).only(segments.kept)
    if len(tiles) > 1 or x.shape[2] > 1:  # Single values fold faster without a Plan.
        segments, sources = segments.grouped(), sources and sources.grouped()

    def run(*parts: Tensor | None) -> tuple[Tensor, Tensor]:
        values, *others = (None if p is None else p.to(working).contiguous() for p in parts)
        by_value, by_start = formula(
            segments, sources.spread(values) if sources else values, *others
        )
        by_value = sources.fold(by_value) if sources else by_value
        return cast(by_value, x.dtype), x.new_empty(0) if by_start is None else by_start.to(x.dtype)

    if len(tiles) == 1:
        grad_x, grad_start = run(x, grad, start)
        return grad_x.contiguous(), grad_start.contiguous()
    grad_x, grad_start = _fake(x, grad, start)
    for tile in tiles:
        grad_x[tile], by_start = run(x[tile], grad[tile], None if start is None else start[tile])
        if start is not None:
            grad_start[tile] = by_start
    return grad_x, grad_start
