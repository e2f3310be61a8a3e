"""A segment reduction of rows that are spread over ranks."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from .. import _segment, infer
from .._arrays import flag
from .._plan import Plan, product_of, take_out_rows
from .._reductions import REDUCTIONS
from .._spec import Spec
from .._types import Invalid, ReduceName, SegmentReduce
from ..torch._indices import check_integers, extremes
from ._agreement import SHARED_ERRORS, Facts, agree
from ._gradients import Differentiated, Job
from ._groups import Groups, kept_ids
from ._owners import Owners
from ._ranks import Ranks
from ._reduction import Folder
from ._rows import apply_rows

_INPUTS = ("x", "weights")


def segment_reduce(
    x: Tensor,
    ids: Tensor | Plan,
    num_segments: int | None = None,
    reduce: SegmentReduce = "sum",
    *,
    rows: Tensor | None = None,
    weights: Tensor | None = None,
    fill: complex | None = None,
    dtype: Any = None,
    invalid: Invalid = "raise",
    mesh: DeviceMesh | None = None,
    replicate: bool = False,
    skipna: bool = False,
    where: Tensor | None = None,
) -> DTensor:
    """Reduce all ranks' rows by id, with the bits of one process given the rows in rank order.

    Every rank makes the same call, and what is wrong on one raises on all. The arguments not
    listed here are those of `keyfold.segment_reduce`.

    Args:
        x: A DTensor with the placement Shard(0), or this rank's rows, however many.
        ids: Sharded as `x` is, or this rank's ids, or a Plan of them. `weights` likewise.
        rows: Shaped and sharded as `ids` is. They count through all ranks' `x`, in rank order.
        where: Sharded as `x` is, or bools that broadcast to this rank's rows of it.
        mesh: A mesh of one axis, for an `x` that is no DTensor; by default all ranks.
        replicate: Give every rank the whole result, in place of a Shard(0) of the segments.

    Returns:
        A DTensor with the segments sharded over the ranks, or whole on each.

    Raises:
        IndexError: An index is out of range on some rank.
        TypeError: A type or device is wrong on some rank.
        ValueError: A shape or option is wrong on some rank, or the ranks' calls differ.
        RuntimeError: Another rank has died, or has not made the call in time.

    Examples:
        >>> import torch, torch.distributed as dist
        >>> dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        >>> kf.distributed.segment_reduce(torch.ones(3), torch.tensor([1, 0, 1])).full_tensor()
        tensor([1., 2.])
        >>> dist.destroy_process_group()
    """
    ranks = Ranks("segment_reduce", x, mesh)
    try:
        replicate = flag(replicate, "segment_reduce", "replicate")
        skipna = flag(skipna, "segment_reduce", "skipna")
        if product_of(ids, rows) is not None:
            ids, rows, invalid = take_out_rows(ids, rows, invalid)
            rows = torch.from_dlpack(rows).to(ranks.device)
        shard = _read_shard(ranks, x, ids, num_segments, rows, weights, invalid, where)
        empty = _empty_segment(shard, reduce, fill, dtype, invalid, skipna)
    except SHARED_ERRORS as problem:
        agree(ranks, "", Facts(), problem)
        raise
    rule = REDUCTIONS[reduce]
    facts = agree(ranks, _describe(shard, rule.name, empty, replicate, skipna), shard.facts(), None)
    length = shard.num_segments
    if length is None:
        length = max(each.largest_id for each in facts) + 1
    sizes = [each.size for each in facts]
    groups, sources = shard.groups, None
    if shard.rows is not None:
        groups, sources = apply_rows(ranks, groups, shard.rows, len(shard.x), max(sizes), invalid)
    owners = Owners(ranks, groups.keys, groups.counts, ranks.bounds(length), max(sizes))
    folder = Folder(groups, owners, sum(sizes[: ranks.rank]))
    # The backward pass is collective too, so one rank that needs it draws in all the others.
    wanted = tuple(
        name for bit, name in enumerate(_INPUTS) if any(each.gradients >> bit & 1 for each in facts)
    )
    anchor = torch.empty(0, requires_grad=bool(wanted) and not rule.is_discrete)
    job = Job(folder, sources, rule, empty, replicate, wanted, skipna, shard.mask)
    result = Differentiated.apply(shard.x, shard.weights, anchor, job)
    return ranks.wrap(result, length, replicate)


@dataclass(frozen=True)
class _Shard:
    """This rank's arguments, with the axes that the ids cover made one."""

    x: Tensor
    rows: Tensor | None  # In the shape of the ids.
    weights: Tensor | None
    groups: Groups
    num_segments: int | None
    mask: Tensor | None  # In the shape of x.

    def facts(self) -> Facts:
        needs = [each is not None and each.requires_grad for each in (self.x, self.weights)]
        bits = sum(need << bit for bit, need in enumerate(needs)) if torch.is_grad_enabled() else 0
        return Facts(self.groups.size, extremes(self.groups.keys[-1:])[1], bits)


def _read_shard(
    ranks: Ranks,
    x: Any,
    ids: Any,
    num_segments: Any,
    rows: Any,
    weights: Any,
    invalid: Invalid,
    where: Any,
) -> _Shard:
    x = ranks.local("x", x)
    weights = None if weights is None else ranks.local("weights", weights)
    if where is not None:
        where = ranks.local("where", where)
        infer.segment_reduce(x, Spec(None, "int64"), where=where)
        where = where.expand(x.shape)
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
    weights = None if weights is None else _flatten("weights", weights, shape)
    if rows is None:
        x = _flatten("x", x, shape)
        where = None if where is None else where.reshape(x.shape)
        return _Shard(x, None, weights, groups, num_segments, where)
    rows = ranks.local("rows", rows)
    check_integers("segment_reduce", "rows", rows)
    if rows.shape != shape or x.ndim == 0:
        raise ValueError(
            f"rows has the shape {tuple(rows.shape)}, ids {shape} and x {tuple(x.shape)}; "
            "rows must be shaped like ids, and x must have an axis"
        )
    return _Shard(x, rows, weights, groups, num_segments, where)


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


def _empty_segment(
    shard: _Shard, reduce: ReduceName, fill: Any, dtype: Any, invalid: Invalid, skipna: bool
) -> Tensor:
    """Return the result's row for an empty segment, which also checks the other arguments."""
    x = shard.x.detach()[:0]
    weights = None if shard.weights is None else shard.weights.detach()[:0]
    ids = shard.groups.order[:0]
    gaps: dict[str, Any] = {
        "skipna": skipna,
        "where": None if shard.mask is None else shard.mask[:0],
    }
    return _segment.segment_reduce(
        x, ids, 1, reduce, weights=weights, fill=fill, dtype=dtype, invalid=invalid, **gaps
    )


def _describe(
    shard: _Shard, reduce: ReduceName, empty: Tensor, replicate: bool, skipna: bool
) -> str:
    def rows(values: Tensor | None) -> str:
        return "None" if values is None else f"{values.dtype} rows of {tuple(values.shape[1:])}"

    return (
        f"(x={rows(shard.x)}, num_segments={shard.num_segments}, reduce={reduce!r}, "
        f"rows={'None' if shard.rows is None else 'given'}, "
        f"weights={rows(shard.weights)}, fill={empty.reshape(-1)[:1].tolist()}, "
        f"skipna={skipna}, where={'None' if shard.mask is None else 'given'}, "
        f"dtype={empty.dtype}, replicate={replicate}) "
        f"with gradients {'on' if torch.is_grad_enabled() else 'off'}"
    )
