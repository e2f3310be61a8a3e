"""Widths, segment counts, distributions, reductions and types crossed, in search of cliffs."""

import itertools
from collections.abc import Iterator

import keyfold as kf

from .. import peers
from ..case import Case, Config, close_to, installed
from ..workloads import MI, make_ids, make_values

BY_DEFAULT = False

_WIDTHS = (1, 2, 3, 8, 17, 64, 255, 2048)
_SEGMENTS = (1, 100, 10**4, 10**6, 10**7)
_DISTRIBUTIONS = ("uniform", "zipf", "sorted")
_KINDS = tuple(itertools.product(("sum", "mean", "max"), ("float32", "bfloat16")))
_MOST_ROWS = 4 * MI
_MOST_ELEMENTS = 16 * MI
_MOST_RESULT_ELEMENTS = 32 * MI


def _case(
    name: str, width: int, segments: int, ids_kind: str, reduce: str, dtype: str, n: int
) -> Case:
    ids = make_ids(ids_kind, n, segments)
    x = make_values(n, width) if width > 1 else make_values(n)
    if dtype == "bfloat16":
        from ml_dtypes import bfloat16

        x = x.astype(bfloat16)
    tolerance = 1e-2 if dtype == "bfloat16" else 1e-3
    return Case(
        name,
        f"width {width}",
        lambda: kf.segment_reduce(x, ids, segments, reduce),
        peers.reductions(x, ids, segments, reduce),
        close_to(peers.expected_reduction(x, ids, segments, reduce), tolerance),
        bytes_moved=x.nbytes + ids.nbytes + segments * width * x.itemsize,
    )


def cases(config: Config) -> Iterator[Case]:
    """Yield every shape and distribution, with the reductions and types taking turns."""
    grid = itertools.product(enumerate(_WIDTHS), enumerate(_SEGMENTS), enumerate(_DISTRIBUTIONS))
    for (i, width), (j, segments), (k, ids_kind) in grid:
        reduce, dtype = _KINDS[(i + j + 2 * k) % len(_KINDS)]
        name = f"w{width}-s{segments}-{ids_kind}-{reduce}-{dtype}"
        too_large = segments * width > _MOST_RESULT_ELEMENTS
        if config.wants(name) and not too_large and (dtype == "float32" or installed("ml_dtypes")):
            n = config.scaled(min(_MOST_ROWS, _MOST_ELEMENTS // width))
            yield _case(name, width, config.scaled(segments), ids_kind, reduce, dtype, n)
