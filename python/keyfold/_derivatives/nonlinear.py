"""Gradients of the reductions that are not linear, for segments and scatters alike.

Each formula takes values shaped (outer, positions, inner), the result's gradient, and where a
scatter's folds start. It returns the gradients of the values and of that start. Most need one
buffer, which becomes the gradient. Where it cannot, they see a few columns at a time, which bounds
their temporaries; columns are independent, so no bit changes.
"""

import math
from collections.abc import Iterator
from functools import partial

from .._adapters import Array
from .._reductions import REDUCTIONS
from .arithmetic import accumulator, cast, conjugate, plus, quotient, scaled, share, times
from .segments import Segments
from .toolkit import Function, Toolkit, opaque

Pair = tuple[Array, Array | None]

_LEAST_COLUMNS = 8  # Fewer would spend most of the time on reading ids.


def _extreme(reduce: str, segments: Segments, x: Array, grad: Array, start: Array | None) -> Pair:
    tools = segments.tools
    best = segments.fold(tools.constant(x), reduce, math.inf if reduce == "min" else -math.inf)
    if start is not None:
        better = tools.xp.minimum if reduce == "min" else tools.xp.maximum
        best = better(best, tools.constant(start))
    hits = tools.ties(segments.spread(best), x, overwrite=True)
    ties = segments.tally(hits)
    if start is None:
        return segments.scale(hits, share(tools, grad, ties)), None
    start_hits = tools.ties(best, start, overwrite=True)
    each = share(tools, grad, ties + start_hits)
    return segments.scale(hits, each), each * start_hits


def _product(segments: Segments, x: Array, grad: Array, start: Array | None) -> Pair:
    def by_conjugate(a: Array, b: Array) -> Array:
        return times(segments.tools, a, conjugate(segments.tools, b))

    others = segments.others(x)
    scale = grad if start is None else by_conjugate(grad, start)
    grad_x = segments.without_dropped(by_conjugate(segments.spread(scale), others))
    return grad_x, None if start is None else by_conjugate(grad, segments.fold(x, "prod"))


def _logsumexp(segments: Segments, x: Array, grad: Array, _start: None) -> Pair:
    # Clamping lets infinities tie, where their softmax would be NaN.
    limit = segments.tools.xp.finfo(x.dtype).max
    return segments.scale(segments.softmax(segments.tools.xp.clip(x, -limit, limit)), grad), None


def _picked(extreme: str, segments: Segments, x: Array, grad: Array, _start: None) -> Pair:
    tools, positions = segments.tools, segments.positions()[None, :, None]
    if segments.present is not None:
        positions = positions + tools.zeros(x.shape, positions.dtype, x)
    others = segments.spread(segments.fold(positions, extreme)) != positions
    return tools.zero_where(others, segments.spread(grad), overwrite=True), None


FORMULAS: dict[str, Function] = {
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "prod": _product,
    "logsumexp": _logsumexp,
    "first": partial(_picked, "min"),
    "last": partial(_picked, "max"),
}
"""One for each reduction of the table that needs one."""


def softmax_backward(segments: Segments, result: Array, grad: Array, _start: None) -> Pair:
    centered = plus(segments.tools, segments.spread(-segments.fold(result * grad)), grad)
    return scaled(segments.tools, centered, result), None


def _variance(correction: float, segments: Segments, x: Array, grad: Array, _start: None) -> Pair:
    tools = segments.tools
    divisors = tools.less(segments.counts, correction, x.dtype)
    scale = quotient(tools, 2 * grad, divisors, divisors <= 0)
    deviations = plus(tools, segments.spread(-segments.fold(x, "mean", 0)), x)
    return segments.scale(segments.without_dropped(deviations), scale), None


def _deviation(correction: float, segments: Segments, x: Array, grad: Array, _start: None) -> Pair:
    # As in PyTorch, equal values get 0, where the root has no derivative.
    doubled = 2 * segments.deviation(x, correction)
    has_none = (doubled <= 0) | (segments.tools.less(segments.counts, correction, x.dtype) <= 0)
    grad = quotient(segments.tools, grad, doubled, has_none)
    return _variance(correction, segments, x, grad, None)


def _formula(name: str, correction: float) -> Function:
    if name in ("var", "std"):
        return partial(_variance if name == "var" else _deviation, correction)
    return softmax_backward if name == "softmax" else FORMULAS[REDUCTIONS[name].name]


def _tiles(tools: Toolkit, outer: int, positions: int, inner: int) -> Iterator[tuple[slice, ...]]:
    columns = max(_LEAST_COLUMNS, tools.tile_elements // max(positions, 1))
    slabs = max(columns // max(inner, 1), 1)
    for first in range(0, outer, slabs):
        for column in range(0, inner, columns):
            yield slice(first, first + slabs), slice(None), slice(column, column + columns)


@opaque
def fold_backward(
    tools: Toolkit,
    x: Array,
    grad: Array,
    start: Array | None,
    ids: Array,
    num_segments: int,
    planned: bool,
    rows: Array | None,
    name: str,
    correction: float,
    present: Array | None = None,
) -> tuple[Array, Array]:
    """Return the gradients of `x` and `start` under the reduction `name`.

    That may also be "var", "std" or "softmax". `present` is False where `x` has a gap.
    """
    formula = _formula(name, correction)
    working = accumulator(tools, x.dtype, grad.dtype)
    fits = rows is None and x.dtype == working and formula is not _product
    whole = fits or not tools.may_assign()
    tiles = [...] if whole else list(_tiles(tools, x.shape[0], math.prod(ids.shape), x.shape[2]))
    segments = Segments(tools, ids, num_segments, planned)
    if name == "softmax":  # Its result has no row for a segment.
        segments = segments.without_empty()
    sources = None if rows is None else Segments(tools, rows, x.shape[1]).only(segments.kept)
    if len(tiles) > 1 or x.shape[2] > 1:  # Single values fold faster without a Plan.
        segments, sources = segments.grouped(), sources and sources.grouped()
    nothing = tools.zeros((0,), x.dtype, x)

    def run(kept: Array | None, *parts: Array | None) -> tuple[Array, Array]:
        values, *others = (
            None if part is None else tools.contiguous(tools.astype(part, working))
            for part in parts
        )
        values = sources.spread(values) if sources else values
        gapped = segments.with_gaps(sources.spread(kept) if sources and kept is not None else kept)
        by_value, by_start = formula(gapped, gapped.filled(values, 0), *others)
        by_value = gapped.filled(by_value, 0)
        by_value = cast(tools, sources.fold(by_value) if sources else by_value, x.dtype)
        return by_value, nothing if by_start is None else tools.astype(by_start, x.dtype)

    if len(tiles) == 1:
        grad_x, grad_start = run(present, x, grad, start)
        return tools.contiguous(grad_x), tools.contiguous(grad_start)
    grad_x, grad_start = tools.empty_like(x), nothing if start is None else tools.empty_like(start)
    for tile in tiles:
        by_value, by_start = run(
            *(None if part is None else part[tile] for part in (present, x, grad, start))
        )
        grad_x = tools.assign(grad_x, tile, by_value)
        if start is not None:
            grad_start = tools.assign(grad_start, tile, by_start)
    return grad_x, grad_start
