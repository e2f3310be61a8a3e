"""A small call of each operator in each of its forms, for tests that apply transforms to them."""

from typing import NamedTuple

import torch

import keyfold as kf
from torch_references import integers, normal


class Call(NamedTuple):
    """`draw(seed)` gives the function's arguments: floats first, then indices."""

    function: object
    floats: list
    indices: list

    def draw(self, seed=0, dtype=torch.float64):
        floats = [
            normal(*shape, seed=10 * seed + index, dtype=dtype).detach()
            for index, shape in enumerate(self.floats)
        ]
        ranges = enumerate(self.indices)
        return floats, [integers(*each, seed=10 * seed + index) for index, each in ranges]


DROP = {"invalid": "drop"}
IDS, ROWS, GRID = (-1, 4, 7), (0, 5, 7), (0, 3, 2, 3)


def _pooled(reduce, **options):
    return lambda x, ids, rows=None: kf.segment_reduce(x, ids, 3, reduce, rows=rows, **options)


def _running(reduce, **options):
    return lambda x, initial, runs: kf.cumulative(
        x, reduce, axis=1, initial=initial, segments=runs, **options
    )


def _planned(x, w, ids, rows):
    plan = kf.Plan(ids, 3, rows=rows, **DROP)
    shares = kf.segment_softmax(w * kf.sampled_dot(x[:3], x, plan, None), plan)
    return kf.segment_reduce(x, plan, weights=shares) * (plan.counts + plan.offsets[1:])[:, None]


def _gapped(reduce, **options):
    def pool(x, kept, ids, rows=None, weights=None):
        where = kept > 0
        return kf.segment_reduce(
            x, ids, 3, reduce, rows=rows, weights=weights, where=where, fill=0, **options
        )

    return pool


CALLS = {
    **{
        reduce: Call(_pooled(reduce, axis=1, fill=2, **DROP), [(2, 7, 2)], [IDS])
        for reduce in ("sum", "mean", "prod", "max", "logsumexp")
    },
    **{
        f"{reduce} of rows": Call(_pooled(reduce, fill=0, **DROP), [(4, 2)], [IDS, ROWS])
        for reduce in ("mean", "prod", "min")
    },
    "weights": Call(
        lambda x, w, ids: kf.segment_reduce(x, ids, 3, "mean", axis=-3, weights=w),
        [(2, 2, 3, 2), (2, 3)],
        [GRID],
    ),
    "weights and rows": Call(
        lambda x, w, ids, rows: kf.segment_reduce(x, ids, 4, rows=rows, weights=w),
        [(5, 2, 3), (7, 1, 3)],
        [(0, 4, 7), ROWS],
    ),
    **{
        f"{reduce} with gaps": Call(
            _gapped(reduce, axis=1, skipna=True, **DROP), [(2, 7, 2)], [(0, 3, 7, 2), IDS]
        )
        for reduce in ("mean", "last")
    },
    "max of rows with gaps": Call(_gapped("max", **DROP), [(4, 2)], [(0, 3, 4, 1), IDS, ROWS]),
    "average": Call(
        lambda x, w, kept, ids, rows: _gapped("average", **DROP)(x, kept, ids, rows, w),
        [(5, 2, 3), (7, 1, 3)],
        [(0, 4, 5, 2, 1), IDS, ROWS],
    ),
    "deviation": Call(
        lambda x, kept, ids: kf.segment_std(x, ids, 2, where=kept > 0),
        [(20, 2)],
        [(0, 5, 20, 2), (0, 2, 20)],
    ),
    "one id": Call(lambda x, ids: kf.segment_reduce(x, ids, 3), [()], [(0, 3)]),
    "unsorted": Call(lambda x, ids: kf.unsorted_segment_prod(x, ids, 4), [(7, 2)], [IDS]),
    "softmax": Call(lambda x, ids: kf.segment_softmax(x, ids, axis=1), [(2, 2, 3)], [GRID]),
    "variance": Call(lambda x, ids: kf.segment_var(x, ids, 2, **DROP), [(20, 2)], [(-1, 2, 20)]),
    "sampled_dot": Call(kf.sampled_dot, [(5, 2, 3), (3, 2, 3)], [GRID, GRID]),
    "plan": Call(_planned, [(5, 2), (7,)], [IDS, (-1, 5, 7)]),
    **{
        f"scatter_nd {reduce}": Call(
            lambda data, updates, at, reduce=reduce: kf.scatter_nd(
                data, at, updates, reduce, **DROP
            ),
            [(2, 3, 2), (7, 2)],
            [(-3, 3, 7, 2)],
        )
        for reduce in ("none", "add", "mul", "max")
    },
    **{
        f"scatter_elements {reduce}": Call(
            lambda data, updates, at, reduce=reduce: kf.scatter_elements(data, at, updates, reduce),
            [(3, 4), (5, 3)],
            [(-3, 3, 5, 3)],
        )
        for reduce in ("none", "min")
    },
    "gather_nd": Call(kf.gather_nd, [(3, 3, 2)], [(-3, 3, 5, 2)]),
    "gather_nd by item": Call(
        lambda data, at: kf.gather_nd(data, at, batch_dims=1, **DROP), [(2, 3)], [(-4, 4, 2, 5, 1)]
    ),
    "gather_elements": Call(
        lambda data, at: kf.gather_elements(data, at, axis=-1), [(3, 3)], [GRID]
    ),
    "bincount": Call(lambda w, x: kf.bincount(x, w, 3, axis=-1), [(2, 3)], [GRID]),
    **{
        f"running {reduce}": Call(_running(reduce, **options), [(2, 7, 2), (2, 1)], [(0, 2, 7)])
        for reduce, options in {
            "sum": {"reverse": True},
            "prod": {"exclusive": True},
            "max": {"exclusive": True, "reverse": True},
            "min": {},
            "logsumexp": {"exclusive": True},
        }.items()
    },
    "running max alone": Call(lambda x: kf.cumulative(x, "max", axis=-1), [(2, 7)], []),
    "decay": Call(
        lambda x, decay, runs: kf.cumsum(x, decay=decay, segments=runs), [(7, 2), (2,)], [(0, 2, 7)]
    ),
    "decay by key": Call(
        lambda x, decay, by: kf.cumsum(x, 1, decay=decay, by=by, skipna=True),
        [(2, 7), (7,)],
        [(0, 3, 7)],
    ),
    "last by plan": Call(
        lambda x, initial, by: kf.cumulative(
            x, "last", exclusive=True, initial=initial, by=kf.Plan(by, 3, **DROP)
        ),
        [(7, 2), (2,)],
        [IDS],
    ),
    "decay from initial": Call(
        lambda x, decay, initial: kf.cumsum(x, exclusive=True, decay=decay, initial=initial),
        [(7, 2), (7, 1), ()],
        [],
    ),
}
COMPLEX_CALLS = [
    *["prod of rows", "weights and rows", "sampled_dot", "scatter_nd mul", "running prod"],
    "decay from initial",
]
