"""The promised order of `cumulative`, in plain NumPy.

A value is an array whose first axis is the position. Under a decay, its second axis holds (a, x).
"""

import numpy as np

import keyfold as kf
from reference import BLOCK, FLOATS, multiply


def smaller(a, b):
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def larger(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def add_logarithms(a, b):
    """One step is keyfold's, for its last bits. Its accuracy has a test of its own."""
    return kf.cumulative(np.stack([a, b]), "logsumexp")[1]


def compose(first, then):
    a, x = then[:, 0], then[:, 1]
    return np.stack([multiply(first[:, 0], a), multiply(a, first[:, 1]) + x], axis=1)


STEPS = {
    "sum": np.add,
    "prod": multiply,
    "min": smaller,
    "max": larger,
    "logsumexp": add_logarithms,
}


def fold(values, step, start):
    """The definition, word for word."""
    if len(values) > BLOCK:
        blocks = [fold(values[i : i + BLOCK], step, start) for i in range(0, len(values), BLOCK)]
        return fold(np.stack(blocks), step, start)
    total = start[None]
    for value in values:
        total = step(total, value[None])
    return total[0]


def fold_each(values, counts, lasts, step, start, initial=None):
    """fold([*values[: counts[i]], lasts[i]]) for every i at once. Block 0 starts from `initial`."""
    blocks = len(values) // BLOCK + 1
    padded = np.broadcast_to(start, (blocks * BLOCK, *start.shape)).copy()
    padded[: len(values)] = values
    before = np.empty_like(padded)
    totals = np.broadcast_to(start, (blocks, *start.shape)).copy()
    totals[0] = start if initial is None else initial
    for i in range(min(BLOCK, len(values) + 1)):
        before[i::BLOCK] = totals
        totals = step(totals, padded[i::BLOCK])
    folds = step(before[counts], lasts)
    long = counts >= BLOCK
    if long.any():
        folds[long] = fold_each(totals[:-1], counts[long] // BLOCK, folds[long], step, start)
    return folds


def start_of(reduce, dtype):
    if reduce in ("sum", "prod"):
        return int(reduce == "prod")
    if dtype in FLOATS:
        return np.inf if reduce == "min" else -np.inf
    if dtype.kind == "b":
        return reduce == "min"
    return np.iinfo(dtype).max if reduce == "min" else np.iinfo(dtype).min


def accumulator_of(values, result):
    if result.kind in "biu":
        return values if values.kind == "u" else np.dtype(np.int64)
    wide = {values, result} & {np.dtype(np.float64), np.dtype(np.complex128)}
    return np.dtype({"c": ("c8", "c16")}.get(result.kind, ("f4", "f8"))[bool(wide)])


@np.errstate(all="ignore")
def cumulative(
    x,
    reduce="sum",
    *,
    axis=0,
    exclusive=False,
    reverse=False,
    segments=None,
    decay=None,
    initial=None,
    dtype=None,
):
    if reduce == "logsumexp" and x.dtype not in FLOATS:
        x = x.astype(np.float64)
    result = np.dtype(dtype or (np.int64 if reduce == "sum" and x.dtype == bool else x.dtype))
    accumulator = accumulator_of(x.dtype, result)
    direction = -1 if reverse else 1

    def arrange(array):
        return np.moveaxis(np.broadcast_to(array, x.shape), axis, 0)[::direction].astype(
            accumulator
        )

    values, step = arrange(x), STEPS[reduce]
    first = start = np.full(values.shape[1:], start_of(reduce, x.dtype), accumulator)
    if initial is not None:
        first = initial = np.broadcast_to(initial, first.shape).astype(accumulator)
    if decay is not None:
        values, step = np.stack([arrange(decay), values], axis=1), compose
        start, initial = (np.stack([np.ones_like(each), each]) for each in (start, first))
    ids = np.zeros(len(values)) if segments is None else np.asarray(segments)[::direction]

    runs = []
    for run in np.split(values, np.flatnonzero(ids[1:] != ids[:-1]) + 1):
        folds = fold_each(run, np.arange(len(run)), run, step, start, initial)
        folds = folds if decay is None else folds[:, 1]
        runs.append(np.concatenate([first[None], folds[:-1]]) if exclusive else folds)
    return np.moveaxis(np.concatenate(runs)[::direction], 0, axis).astype(result)
