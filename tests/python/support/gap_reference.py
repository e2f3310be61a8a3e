"""Reductions that leave values out, one column at a time, on the plain folds of reference.py."""

import numpy as np

import reference
from reference import accumulator, divide, extreme, fold, members, multiply

ORDERED = ["min", "max", "argmin", "argmax", "average"]
ANY_TYPE = ["sum", "prod", "mean", "count", "first", "last", "any", "all"]


def reductions_for(dtype):
    return ANY_TYPE if np.dtype(dtype).kind == "c" else [*ANY_TYPE, *ORDERED, "var", "std"]


def with_gaps(rng, shape, dtype):
    """Random values, of which a fifth are NaN if their type has one."""
    x = reference.random_values(rng, shape, dtype)
    if x.dtype.kind not in "biu":
        x[rng.random(shape) < 0.2] = np.nan
    x[rng.random(shape) < 0.05] = 0
    return x


def result_type(reduce, dtype):
    if reduce in ("count", "argmin", "argmax") or (reduce, dtype.kind) == ("sum", "b"):
        return np.dtype("int64")
    if reduce in ("any", "all"):
        return np.dtype(bool)
    is_inexact = reduce in ("mean", "average", "var", "std")
    return np.dtype("float64") if is_inexact and dtype.kind in "biu" else dtype


def usual_fill(reduce, dtype, has_gaps):
    is_nan = (
        has_gaps and dtype.kind not in "biu" and reduce in ("mean", "min", "max", "first", "last")
    )
    if is_nan or reduce in ("average", "var", "std"):
        return np.nan
    return {"prod": 1, "all": 1, "argmin": -1, "argmax": -1}.get(reduce, 0)


def of_column(reduce, values, kept, weights, positions):
    def total(terms):
        return fold(np.where(kept, terms, 0).astype(values.dtype))

    left = values[kept]
    if reduce in ("sum", "mean", "average"):
        summed = total(values if weights is None else multiply(weights, values))
        if reduce == "average" and weights is not None:
            return summed / total(weights)
        return summed if reduce == "sum" else divide(np.asarray(summed), len(left))
    if reduce in ("var", "std"):
        deviations = values - divide(total(values), len(left))
        variance = divide(total(deviations * deviations), len(left))
        return variance if reduce == "var" else np.sqrt(variance)
    if reduce == "prod":
        return fold(np.where(kept, values, 1).astype(values.dtype), product=True)
    if reduce in ("min", "max"):
        return extreme(left, reduce == "max")
    if reduce in ("argmin", "argmax"):
        return positions[kept][getattr(np, reduce)(left)]
    plain = {"count": len(left), "first": left[0], "last": left[-1]}
    return (plain | {"any": left.any(), "all": left.all()})[reduce]


@np.errstate(all="ignore")
def segment_reduce(x, ids, count, reduce, *, axis=0, rows=None, weights=None, fill=None, **gaps):
    kept = np.broadcast_to(True if gaps.get("where") is None else gaps["where"], x.shape)
    kept = kept & (x == x) if gaps.get("skipna") else kept
    if rows is not None:
        x, kept = x.take(rows, axis), kept.take(rows, axis)
    dtype = result_type(reduce, x.dtype)
    if fill is None:
        fill = usual_fill(reduce, dtype, gaps.get("skipna") or gaps.get("where") is not None)
    is_discrete = reduce in ("count", "any", "all", "argmin", "argmax")
    working = accumulator(x.dtype if is_discrete else dtype)
    if weights is not None:
        trailing = [1] * (x.ndim - axis - weights.ndim)
        weights = np.broadcast_to(weights.reshape(*weights.shape, *trailing), x.shape)
        weights = np.moveaxis(weights, axis, 0).astype(working)
    x, kept = np.moveaxis(x, axis, 0).astype(working), np.moveaxis(kept, axis, 0)
    result = np.full((count, *x.shape[1:]), fill).astype(dtype)
    for key, positions in members(ids, count):
        for column in np.ndindex(x.shape[1:]):
            at = (positions, *column)
            if kept[at].any():
                scales = None if weights is None else weights[at]
                found = of_column(reduce, x[at], kept[at], scales, positions)
                result[(key, *column)] = np.asarray(found).astype(dtype)
    return np.moveaxis(result, 0, axis)


def call(ops, x, ids, count, reduce, **options):
    """The same call of keyfold, in which two of the reductions are functions of their own."""
    if reduce in ("var", "std"):
        return getattr(ops, f"segment_{reduce}")(x, ids, count, **options)
    return ops.segment_reduce(x, ids, count, reduce, **options)
