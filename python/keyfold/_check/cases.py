"""The calls behind the digests. They take the operators as `ops`, and give them NumPy arrays.

A recorded digest never changes, so neither may its call.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._scan import fuse
from .inputs import scrambled, skewed_ids, uniform_ids, values, with_gaps

Results = Iterator[tuple[str, Any]]
N, WIDTH, SEGMENTS = 1500, 5, 12
FUSED = "scan-fused"


def _gated(h: Any, x: Any) -> tuple[Any, Any]:
    h = np.tanh(h * x) + np.exp(-np.abs(x)) * np.log(x * x + 1)
    return h, h


def small_results(ops: Any, dtype: np.dtype, can_fuse: bool = True) -> Results:
    """Every operator on one type, at a size that one worker takes."""
    x, data = values((N, WIDTH), dtype, 1), values((SEGMENTS, WIDTH), dtype, 2)
    weights = values((N,), dtype, 3)
    ids = (scrambled(N, 4) % 1000) ** 4 * (SEGMENTS - 1) // 1000**4
    rows, grid = scrambled(N, 5) % N, scrambled(N * WIDTH, 6).reshape(N, WIDTH) % 4 - 2
    ordered = [] if dtype.kind == "c" else ["min", "max"]
    for reduce in [
        "sum",
        "prod",
        "mean",
        *ordered,
        *(["argmin", "argmax", "logsumexp"] * bool(ordered)),
    ]:
        yield f"segment_reduce-{reduce}", ops.segment_reduce(x, ids, SEGMENTS, reduce)
    yield "segment_reduce-weighted", ops.segment_reduce(x, ids, rows=rows, weights=weights)
    for reduce in ["sum", "prod", *ordered]:
        unsorted = getattr(ops, f"unsorted_segment_{reduce}")
        yield f"unsorted_segment_{reduce}", unsorted(x, ids - 1, SEGMENTS)
    for reduce in ["none", "sum", "prod", *ordered]:
        yield f"scatter_nd-{reduce}", ops.scatter_nd(data, ids[:, None], x, reduce)
        yield f"scatter_elements-{reduce}", ops.scatter_elements(data, grid, x, reduce)
    yield "gather_nd", ops.gather_nd(data, grid[:, :2])
    yield "gather_elements", ops.gather_elements(data, grid)
    for reduce in ["sum", "prod", *ordered, *(["logsumexp"] * bool(ordered))]:
        yield f"cumulative-{reduce}", ops.cumulative(x, reduce)
    yield "cumsum-runs", ops.cumsum(x, exclusive=True, reverse=True, segments=np.arange(N) // 700)
    if ordered:
        yield "segment_softmax", ops.segment_softmax(x, ids)
        yield "segment_var", ops.segment_var(x, ids, correction=1)
        yield "bincount-weighted", ops.bincount(ids, weights)
    if dtype.kind in "iu":
        yield "bincount", ops.bincount(ids.astype(dtype))
        yield "int_bincount", ops.int_bincount(grid.astype(dtype), -1, 3)
    if dtype.kind not in "biuc":
        yield "cumsum-decay", ops.cumsum(x, decay=weights[:, None])
        if can_fuse:
            yield FUSED, ops.scan(fuse(_gated), (data[0],), (x[:300],))[1][0]
    cube = values((SEGMENTS, 2, 37), dtype, 7)
    yield "sampled_dot", ops.sampled_dot(cube, cube[::-1], ids, rows % SEGMENTS)
    by_depth = values((N, 1, 37), dtype, 8)
    yield "weights-broadcast", ops.segment_reduce(cube, ids, rows=rows % 7, weights=by_depth)
    for reduce in ["sum", "prod", *ordered, *(["logsumexp"] * bool(ordered))]:
        yield f"initial-{reduce}", ops.cumulative(x, reduce, exclusive=True, initial=data[0])
    yield "initial-decay", ops.cumsum(x, decay=x, segments=np.arange(N) // 700, initial=data[0])
    gapped, kept = with_gaps(x), scrambled(N * WIDTH, 16).reshape(N, WIDTH) % 7 > 0
    gaps = {"skipna": True, "where": kept}
    of_reals = [*ordered, "argmin", "argmax", "logsumexp", "average"] * bool(ordered)
    for reduce in ["sum", "prod", "mean", "count", "first", "last", "any", "all", *of_reals]:
        yield f"gaps-{reduce}", ops.segment_reduce(gapped, ids, SEGMENTS, reduce, **gaps)
    for reduce in ["count", "first", "last", "any", "all"]:
        yield f"segment_reduce-{reduce}", ops.segment_reduce(x, ids, SEGMENTS, reduce)
    if ordered:
        yield "average", ops.segment_reduce(x, ids, SEGMENTS, "average", weights=weights)
        yield "segment_std", ops.segment_std(x, ids, correction=1)
        yield "gaps-var", ops.segment_var(gapped, ids, correction=1, **gaps)
    for reduce in ["sum", "prod", "last", *ordered, *(["logsumexp"] * bool(ordered))]:
        yield f"by-{reduce}", ops.cumulative(gapped, reduce, by=ids, skipna=True)
    yield "by-decay", ops.cumsum(gapped, decay=x, by=ids, skipna=True)


def large_results(ops: Any) -> Results:
    """Sizes that many workers share. The hot keys have a third level of blocks."""
    float32, n = np.dtype("float32"), 1 << 21
    x = values((n,), float32, 10)
    rows, short_rows = x.reshape(-1, 32), x.reshape(-1, 4)
    many, few, skewed = uniform_ids(n, 150000), uniform_ids(n, 3), skewed_ids(n, 5000)
    for name, ids in [("many", many), ("few", few), ("skewed", skewed), ("sorted", np.sort(many))]:
        for reduce in ("sum", "mean", "max"):
            yield f"scalars-{name}-{reduce}", ops.segment_reduce(x, ids, None, reduce)
        yield f"bincount-{name}", ops.bincount(ids)
        yield f"plan-{name}", ops.Plan(ids).order
    yield "integers-few-sum", ops.segment_reduce(values((n,), np.dtype("int32"), 11), few)
    yield "scalars-planned-sum", ops.segment_reduce(x, ops.Plan(many))
    yield "short-rows-skewed-sum", ops.segment_reduce(short_rows, skewed[: len(short_rows)])
    yield "short-rows-sorted-sum", ops.segment_reduce(short_rows, np.sort(many[: len(short_rows)]))
    yield "rows-many-sum", ops.segment_reduce(rows, many[: len(rows)])
    yield "rows-weighted", ops.segment_reduce(rows[:, :8], skewed, rows=many % 999, weights=x)
    for reduce in ("prod", "argmin", "logsumexp"):
        yield f"scalars-skewed-{reduce}", ops.segment_reduce(x, skewed, None, reduce)
    yield "segment_softmax", ops.segment_softmax(x, skewed)
    yield "segment_var", ops.segment_var(x, skewed)
    data, grid = values((5000, 32), float32, 12), (many % 5000).reshape(rows.shape)
    for reduce in ("none", "sum", "min"):
        yield f"scatter_nd-{reduce}", ops.scatter_nd(data[:, 0], skewed[:, None], x, reduce)
        yield f"scatter_elements-{reduce}", ops.scatter_elements(data, grid, rows, reduce)
    yield "gather_elements", ops.gather_elements(data, grid)
    yield "cumsum-flat", ops.cumsum(x)
    yield "cumsum-down", ops.cumsum(short_rows)
    yield "cumsum-decay", ops.cumsum(x, decay=np.float32(0.75))
    gapped = with_gaps(x)
    for reduce in ("mean", "last"):
        yield f"gaps-{reduce}", ops.segment_reduce(gapped, skewed, None, reduce, skipna=True)
    yield "gaps-std", ops.segment_std(gapped, many, skipna=True)
    yield "by-sum", ops.cumsum(gapped, by=skewed, skipna=True)
    yield "from_keys", ops.Plan.from_keys(many << 45, skewed % 3).order
