"""Races on one framework's own tensors, against its own operators."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import keyfold as kf

from . import floors, peers
from .case import Call, Case, Config, close_to
from .workloads import COUNTS, ROWS, Workload, make_ids, make_values

Rivals = Callable[..., dict[str, Call]]
_INDEX_TYPES = ("int32", "int64")


class Framework(NamedTuple):
    name: str
    tensor: Callable[[np.ndarray], Any]
    sums: Rivals
    """(x, ids, num_segments, whether the ids are sorted) to its ways to sum rows."""
    scatters: Rivals
    """(data, indices, updates) to its ways to add updates to a copy of the data."""
    counts: Rivals
    """(ids, bins) to its ways to count."""

    def for_each_type(self, ids: np.ndarray, rivals: Rivals) -> dict[str, Call]:
        return {
            f"{self.name} {name} {dtype}": call
            for dtype in _INDEX_TYPES
            for name, call in rivals(self.tensor(ids.astype(dtype))).items()
        }


def _rows(workload: Workload, config: Config) -> tuple[np.ndarray, np.ndarray, int]:
    n, segments = config.scaled(workload.cpu_rows), config.scaled(workload.cpu_segments)
    return make_values(n, workload.width), make_ids(workload.distribution, n, segments), segments


def _sum_case(name: str, framework: Framework, workload: Workload, config: Config) -> Case:
    x, ids, segments = _rows(workload, config)
    values, index = framework.tensor(x), framework.tensor(ids)
    is_sorted = workload.distribution == "sorted"
    return Case(
        name,
        f"rows in {framework.name}",
        lambda: kf.segment_reduce(values, index, segments),
        framework.for_each_type(ids, lambda at: framework.sums(values, at, segments, is_sorted)),
        close_to(peers.expected_reduction(x, ids, segments)),
        floor=floors.streamed(x, ids),
    )


def _scatter_case(name: str, framework: Framework, workload: Workload, config: Config) -> Case:
    x, ids, segments = _rows(workload, config)
    start = make_values(segments, workload.width, seed=2)
    data, index, updates = map(framework.tensor, (start, ids[:, None], x))
    return Case(
        name,
        f"scatters in {framework.name}",
        lambda: kf.scatter_nd(data, index, updates, "add"),
        framework.for_each_type(ids[:, None], lambda at: framework.scatters(data, at, updates)),
        close_to(start + peers.expected_reduction(x, ids, segments)),
        floor=floors.streamed(x, ids, start),
    )


def _count_case(name: str, framework: Framework, workload: Workload, config: Config) -> Case:
    bins = config.scaled(workload.cpu_segments)
    ids = make_ids(workload.distribution, config.scaled(workload.cpu_rows), bins)
    index = framework.tensor(ids)
    return Case(
        name,
        f"counts in {framework.name}",
        lambda: kf.bincount(index, minlength=bins),
        framework.for_each_type(ids, lambda at: framework.counts(at, bins)),
        close_to(np.bincount(ids, minlength=bins), 0),
        floor=floors.streamed(ids),
    )


def cases_in(framework: Framework, config: Config) -> Iterator[Case]:
    counts = (*COUNTS, ROWS[-1]._replace(name="count-small"))
    kinds = (("", _sum_case, ROWS), ("scatter-", _scatter_case, ROWS), ("", _count_case, counts))
    for prefix, make, workloads in kinds:
        for workload in workloads:
            if config.wants(name := f"{framework.name}-{prefix}{workload.name}"):
                yield make(name, framework, workload, config)
