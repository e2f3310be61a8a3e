"""Sums and counts by key on a GPU, in PyTorch's arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keyfold as kf

from .. import gpu_peers
from ..case import Case, Config, close_to
from ..gpu_peers import finished
from ..peers import as_torch
from ..workloads import COUNTS, ROWS, SCALARS, Workload, make_ids, make_values

DEVICES = ("cuda",)

_TOLERANCES = {"float32": 1e-3, "bfloat16": 1e-2}
_TOKENS, _EXPERTS = 32768, 256


def _ids(workload: Workload, config: Config) -> tuple[Any, int]:
    n, segments = config.scaled(workload.gpu_rows), config.scaled(workload.gpu_segments)
    return as_torch(make_ids(workload.distribution, n, segments)).to(config.device), segments


def _sum_cases(workload: Workload, group: str, dtype: str, config: Config) -> Iterator[Case]:
    import torch

    name = workload.name if dtype == "float32" else f"{workload.name}-{dtype}"
    ordered_name = f"{name}-deterministic"
    if not config.wants(name) and not config.wants(ordered_name):
        return
    ids, segments = _ids(workload, config)
    trailing = (workload.width,) if workload.width > 1 else ()
    x = as_torch(make_values(len(ids), *trailing)).to(config.device, getattr(torch, dtype))
    exact = x.new_zeros((segments, *trailing), dtype=torch.float64).index_add_(0, ids, x.double())
    plan = kf.Plan(ids, segments)
    case = Case(
        name,
        f"{group}, {dtype}",
        finished(lambda: kf.segment_reduce(x, ids, segments), x),
        gpu_peers.sums(x, ids, segments),
        close_to(exact, _TOLERANCES[dtype]),
        {
            "planned": finished(lambda: kf.segment_reduce(x, plan), x),
            "dropping": finished(lambda: kf.segment_reduce(x, ids, segments, invalid="drop"), x),
            **gpu_peers.planned_sums(x, ids, segments),
        },
        finished(lambda: (x.max(), ids.max()), x),
    )
    if config.wants(name):
        yield case
    if config.wants(ordered_name):
        peers = gpu_peers.deterministic_sums(x, ids, segments)
        group = f"sums against deterministic mode, {dtype}"
        yield replace(case, name=ordered_name, group=group, peers=peers, extras={})


def _count_case(workload: Workload, config: Config) -> Case:
    ids, bins = _ids(workload, config)
    return Case(
        workload.name,
        "counts",
        finished(lambda: kf.bincount(ids, minlength=bins), ids),
        gpu_peers.counts(ids, bins),
        close_to(ids.cpu().bincount(minlength=bins), 0),
        {"int_bincount": finished(lambda: kf.int_bincount(ids, 0, bins), ids)},
        finished(ids.max, ids),
    )


def _routing_case(config: Config) -> Case:
    """Find each expert's tokens and how many there are."""
    experts = as_torch(make_ids("uniform", _TOKENS, _EXPERTS)).to(config.device)

    def with_keyfold() -> tuple[Any, Any]:
        plan = kf.Plan(experts, _EXPERTS, invalid="drop")
        return plan.order, plan.counts

    def with_torch(ids: Any) -> tuple[Any, Any]:
        return ids.argsort(stable=True), ids.bincount(minlength=_EXPERTS)

    narrow = experts.byte()
    checks = [close_to(part, 0) for part in with_torch(experts.cpu())]
    return Case(
        "routing",
        "routing",
        finished(with_keyfold, experts),
        {"torch": finished(lambda: with_torch(narrow), experts)},
        lambda parts: all(check(part) for check, part in zip(checks, parts, strict=True)),
    )


def cases(config: Config) -> Iterator[Case]:
    for dtype in _TOLERANCES:
        for group, workloads in (("rows", ROWS), ("scalars", SCALARS)):
            for workload in workloads:
                yield from _sum_cases(workload, group, dtype, config)
    yield from (_count_case(each, config) for each in COUNTS if config.wants(each.name))
    if config.wants("routing"):
        yield _routing_case(config)
