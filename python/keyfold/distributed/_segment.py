"""A segment reduction of rows that are spread over ranks."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from .. import _segment
from .._plan import Plan
from .._reductions import REDUCTIONS
from ..torch._indices import check_integers, extremes
from ._agreement import SHARED_ERRORS, Facts, agree
from ._gradients import Differentiated
from ._groups import Groups, kept_ids
from ._owners import Owners
from ._ranks import Ranks
from ._reduction import Folder


def segment_reduce(
    x: Tensor,
    ids: Tensor | Plan,
    num_segments: int | None = None,
    reduce: str = "sum",
    *,
    weights: Tensor | None = None,
    fill: complex | None = None,
    dtype: Any = None,
    invalid: str = "raise",
    mesh: DeviceMesh | None = None,
    replicate: bool = False,
) -> DTensor:
    """Reduce all ranks' rows by id, with the bits of one process given the rows in rank order.

    Every rank makes the same call, and what is wrong on one raises on all. The arguments not
    listed here are those of `keyfold.segment_reduce`.

    Args:
        x: A DTensor with the placement Shard(0), or this rank's rows, however many.
        ids: Sharded as `x` is, or this rank's ids, or a Plan of them. `weights` likewise.
        mesh: A mesh of one axis, for an `x` that is no DTensor; by default all ranks.
        replicate: Give every rank the whole result, in place of a Shard(0) of the segments.
    """
    ranks = Ranks("segment_reduce", x, mesh)
    try:
        shard = _read_shard(ranks, x, ids, num_segments, weights, invalid)
        empty = _empty_segment(shard, reduce, fill, dtype, invalid)
    except SHARED_ERRORS as problem:
        agree(ranks, "", Facts(), problem)
        raise
    rule = REDUCTIONS[reduce]
    facts = agree(ranks, _describe(shard, rule.name, empty, replicate), shard.facts(), None)
    length = shard.num_segments
    if length is None:
        length = max(each.largest_id for each in facts) + 1
    sizes = [each.size for each in facts]
    owners = Owners(ranks, shard.groups.keys, shard.groups.counts, length, max(sizes))
    folder = Folder(shard.groups, owners, sum(sizes[: ranks.rank]))
    # The backward pass is collective too, so one rank that needs it draws in all the others.
    needed = any(each.needs_gradient for each in facts) and not rule.gives_positions
    anchor = torch.empty(0, requires_grad=needed)
    result = Differentiated.apply(shard.x, shard.weights, anchor, folder, rule, empty, replicate)
    return ranks.wrap(result, length, replicate)


@dataclass(frozen=True)
class _Shard:
    """This rank's arguments, with the axes that the ids cover made one."""

    x: Tensor
    weights: Tensor | None
    groups: Groups
    num_segments: int | None

    def facts(self) -> Facts:
        inputs = [self.x] if self.weights is None else [self.x, self.weights]
        needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
        return Facts(len(self.x), extremes(self.groups.keys[-1:])[1], needs_gradient)


def _read_shard(
    ranks: Ranks, x: Any, ids: Any, num_segments: Any, weights: Any, invalid: str
) -> _Shard:
    x = ranks.local("x", x)
    weights = None if weights is None else ranks.local("weights", weights)
    if num_segments is not None:
        num_segments = _checked_count(num_segments, ids)
    if isinstance(ids, Plan):
        shape, num_segments = ids._grouping.shape, ids.num_segments
        groups = Groups.of_plan(ids, ranks.device)
    else:
        ids = ranks.local("ids", ids)
        check_integers("segment_reduce", "ids", ids)
        shape, groups = (
            tuple(ids.shape),
            Groups.of_ids(kept_ids("ids", ids, 0, num_segments, invalid)),
        )
    flat = _flatten("x", x, shape)
    return _Shard(
        flat, None if weights is None else _flatten("weights", weights, shape), groups, num_segments
    )


def _checked_count(num_segments: Any, ids: Tensor | Plan) -> int:
    if not hasattr(num_segments, "__index__"):
        raise TypeError(f"num_segments is of type {type(num_segments).__name__}; pass an integer")
    count = operator.index(num_segments)
    if not 0 <= count < 2**63:
        raise ValueError(f"num_segments is {count}; it must lie in [0, 2**63)")
    if isinstance(ids, Plan):
        ids._grouping.check_num_segments("segment_reduce", count)
    return count


def _flatten(argument: str, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    if not shape or values.shape[: len(shape)] != shape:
        raise ValueError(
            f"{argument} has the shape {tuple(values.shape)} and ids the shape {shape}; "
            "ids must match one or more of its leading axes"
        )
    return values.reshape(math.prod(shape), *values.shape[len(shape) :])


def _empty_segment(shard: _Shard, reduce: str, fill: Any, dtype: Any, invalid: str) -> Tensor:
    """Return the result's row for an empty segment, which also checks the other arguments."""
    x = shard.x.detach()[:0]
    weights = None if shard.weights is None else shard.weights.detach()[:0]
    ids = shard.groups.order[:0]
    return _segment.segment_reduce(
        x, ids, 1, reduce, weights=weights, fill=fill, dtype=dtype, invalid=invalid
    )


def _describe(shard: _Shard, reduce: str, empty: Tensor, replicate: bool) -> str:
    def rows(values: Tensor | None) -> str:
        return "None" if values is None else f"{values.dtype} rows of {tuple(values.shape[1:])}"

    return (
        f"(x={rows(shard.x)}, num_segments={shard.num_segments}, reduce={reduce!r}, "
        f"weights={rows(shard.weights)}, fill={empty.reshape(-1)[:1].tolist()}, "
        f"dtype={empty.dtype}, replicate={bool(replicate)}) "
        f"with gradients {'on' if torch.is_grad_enabled() else 'off'}"
    )
