"""Sums and counts by key on the CPU."""

from collections.abc import Iterator

import numpy as np

import keyfold as kf

from .. import floors, peers
from ..case import Call, Case, Config, close_to, installed
from ..workloads import COUNTS, ROWS, SCALARS, Workload, make_ids, make_values


def _sum_case(workload: Workload, group: str, config: Config) -> Case:
    n, segments = config.scaled(workload.cpu_rows), config.scaled(workload.cpu_segments)
    ids = make_ids(workload.distribution, n, segments)
    x = make_values(n, workload.width) if workload.width > 1 else make_values(n)
    plan = kf.Plan(ids, segments)
    return Case(
        workload.name,
        group,
        lambda: kf.segment_reduce(x, ids, segments),
        peers.reductions(x, ids, segments),
        close_to(peers.expected_reduction(x, ids, segments)),
        {"planned": lambda: kf.segment_reduce(x, plan), **peers.numba_loop(x, ids, segments)},
        floors.streamed(x, ids),
    )


def _count_case(workload: Workload, config: Config) -> Case:
    bins = config.scaled(workload.cpu_segments)
    ids = make_ids(workload.distribution, config.scaled(workload.cpu_rows), bins)
    narrow = ids.astype(np.int32)
    return Case(
        workload.name,
        "counts",
        lambda: kf.bincount(ids, minlength=bins),
        peers.counts(ids, bins),
        close_to(np.bincount(ids, minlength=bins), 0),
        {"int32 ids": lambda: kf.int_bincount(narrow, 0, bins)},
        floors.streamed(ids),
    )


def _weighted_case(config: Config) -> Case:
    graph = ROWS[0]
    edges, nodes = config.scaled(graph.cpu_rows), config.scaled(graph.cpu_segments)
    ids, rows = (make_ids("uniform", edges, nodes, seed) for seed in (0, 1))
    x, weights = make_values(nodes, graph.width), make_values(edges, seed=2)
    rivals: dict[str, Call] = {}
    if installed("torch"):
        features, scales, source, target = map(peers.as_torch, (x, weights, rows, ids))
        rivals["torch index_add"] = lambda: features.new_zeros(x.shape).index_add_(
            0, target, features.index_select(0, source).mul_(scales[:, None])
        )
    if installed("scipy"):
        from scipy.sparse import coo_array

        rivals["scipy coo"] = lambda: coo_array((weights, (ids, rows)), (nodes, nodes)) @ x
    return Case(
        "graph-weighted",
        "products without a Plan",
        lambda: kf.segment_reduce(x, ids, nodes, rows=rows, weights=weights),
        rivals,
        close_to(peers.expected_reduction(x[rows] * weights[:, None], ids, nodes)),
        floor=floors.gathered(x, rows),
    )


def _tiny_case() -> Case:
    ids, x = make_ids("uniform", 10, 4), make_values(10)

    def add_at() -> np.ndarray:
        out = np.zeros(4, np.float32)
        np.add.at(out, ids, x)
        return out

    return Case(
        "ten-elements",
        "call overhead",
        lambda: kf.segment_reduce(x, ids, 4),
        {"numpy at": add_at},
        close_to(add_at()),
    )


def cases(config: Config) -> Iterator[Case]:
    for group, workloads in (("rows", ROWS), ("scalars", SCALARS)):
        yield from (_sum_case(each, group, config) for each in workloads if config.wants(each.name))
    yield from (_count_case(each, config) for each in COUNTS if config.wants(each.name))
    if config.wants("graph-weighted"):
        yield _weighted_case(config)
    if config.wants("ten-elements"):
        yield _tiny_case()
