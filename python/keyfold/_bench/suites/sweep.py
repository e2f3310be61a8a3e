"""Widths, segment counts, distributions, reductions and types crossed, in search of cliffs."""

import functools
import importlib
import itertools
from collections.abc import Iterator

import numpy as np

import keyfold as kf

from ..._types import ReduceName
from .. import floors, peers
from ..case import Case, Config, close_to, installed
from ..workloads import MI, make_ids, make_values

BY_DEFAULT = False

_WIDTHS = (1, 2, 3, 8, 17, 64, 255, 2048)
_SEGMENTS = (1, 100, 10**4, 10**6, 10**7)
_DISTRIBUTIONS = ("uniform", "zipf", "sorted")
_REDUCTIONS = ("sum", "mean", "max")
_MOST_ROWS = 4 * MI
_MOST_ELEMENTS = 16 * MI
_MOST_RESULT_ELEMENTS = 32 * MI


def _case(name: str, x: np.ndarray, ids: np.ndarray, segments: int, reduce: ReduceName) -> Case:
    width = x.size // len(x)
    tolerance = 1e-3 if x.dtype == np.float32 else 1e-2
    return Case(
        name,
        f"width {width}",
        lambda: kf.segment_reduce(x, ids, segments, reduce),
        peers.reductions(x, ids, segments, reduce),
        close_to(peers.expected_reduction(x, ids, segments, reduce), tolerance),
        floor=floors.streamed(x, ids),
    )


def _values(n: int, width: int, dtype: str) -> np.ndarray:
    x = make_values(n, width) if width > 1 else make_values(n)
    return x if dtype == "float32" else x.astype(importlib.import_module("ml_dtypes").bfloat16)


def cases(config: Config) -> Iterator[Case]:
    dtypes = ("float32", "bfloat16") if installed("ml_dtypes") else ("float32",)
    values, keys = functools.lru_cache(len(dtypes))(_values), functools.lru_cache(1)(make_ids)
    grid = itertools.product(_WIDTHS, _SEGMENTS, _DISTRIBUTIONS, _REDUCTIONS, dtypes)
    for width, segments, distribution, reduce, dtype in grid:
        name = f"w{width}-s{segments}-{distribution}-{reduce}-{dtype}"
        too_large = segments * width > _MOST_RESULT_ELEMENTS
        repeated = segments == 1 and distribution != "sorted"
        if config.wants(name) and not too_large and not repeated:
            n = config.scaled(min(_MOST_ROWS, _MOST_ELEMENTS // width))
            scaled = config.scaled(segments)
            yield _case(
                name, values(n, width, dtype), keys(distribution, n, scaled), scaled, reduce
            )
