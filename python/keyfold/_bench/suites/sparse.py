"""COO to CSR with duplicates summed, against SciPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import keyfold as kf

from ..case import Case, Config, close_to, installed
from ..workloads import KI, MI, make_ids, make_values

_ENTRIES = 16 * MI
# The square's side, and how rows and columns are distributed.
_MATRICES = {
    "coo-to-csr": (MI, "uniform"),
    "coo-to-csr-skew": (MI, "zipf"),
    "coo-to-csr-duplicates": (4 * KI, "uniform"),
}


def _case(name: str, config: Config) -> Case:
    from scipy.sparse import coo_array

    side, distribution = _MATRICES[name]
    n, side = config.scaled(_ENTRIES), config.scaled(side)
    indices = np.stack([make_ids(distribution, n, side, seed) for seed in (0, 1)], dtype=np.int32)
    values, shape = make_values(n, seed=2), (side, side)
    expected = coo_array((values.astype(np.float64), tuple(indices)), shape).tocsr()
    has_the_values = close_to(expected.data)

    def check(csr: Any) -> bool:
        matrix = csr.to_scipy() if isinstance(csr, kf.CSR) else csr
        return (
            np.array_equal(matrix.indptr, expected.indptr)
            and np.array_equal(matrix.indices, expected.indices)
            and has_the_values(matrix.data)
        )

    return Case(
        name,
        "sparse",
        lambda: kf.COO(indices, values, shape).to_csr(),
        {"scipy": lambda: coo_array((values, tuple(indices)), shape).tocsr()},
        check,
    )


def cases(config: Config) -> Iterator[Case]:
    if installed("scipy"):
        yield from (_case(name, config) for name in _MATRICES if config.wants(name))
