"""A histogram of integers that are spread over ranks."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from .. import _count, infer
from .._arrays import flag
from .._spec import Spec
from .._types import Invalid
from ..torch._indices import extremes
from ._agreement import SHARED_ERRORS, Facts, agree
from ._groups import DENSE_KEYS_PER_ID, kept_ids
from ._owners import Owners
from ._ranks import Ranks


def int_bincount(
    x: Tensor,
    low: int,
    high: int,
    dtype: Any = None,
    *,
    invalid: Invalid = "drop",
    mesh: DeviceMesh | None = None,
    replicate: bool = False,
) -> DTensor:
    """Count how often each of `low` to `high - 1` occurs in all ranks' `x`.

    Every rank makes the same call, and what is wrong on one raises on all. The arguments not
    listed here are those of `keyfold.int_bincount`.

    Args:
        x: A DTensor with the placement Shard(0), or this rank's integers, however many.
        mesh: A mesh of one axis, for an `x` that is no DTensor; by default all ranks.
        replicate: Give every rank all counts, in place of a Shard(0) of them.

    Returns:
        A DTensor with the counts sharded over the ranks, or whole on each.

    Raises:
        IndexError: An index is out of range on some rank.
        TypeError: A type or device is wrong on some rank.
        ValueError: A shape or option is wrong on some rank, or the ranks' calls differ.
        RuntimeError: Another rank has died, or has not made the call in time.

    Examples:
        >>> import torch, torch.distributed as dist
        >>> dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        >>> kf.distributed.int_bincount(torch.tensor([1, 0, 1]), 0, 2).full_tensor()
        tensor([1, 2])
        >>> dist.destroy_process_group()
    """
    ranks = Ranks("int_bincount", x, mesh)
    try:
        replicate = flag(replicate, "int_bincount", "replicate")
        x = ranks.local("x", x)
        keys, counts, dtype = _count_locally(x, low, high, dtype, invalid)
    except SHARED_ERRORS as problem:
        agree(ranks, "", Facts(), problem)
        raise
    low, high = operator.index(low), operator.index(high)
    call = f"(low={low}, high={high}, dtype={dtype}, replicate={replicate})"
    sizes = [each.size for each in agree(ranks, call, Facts(x.numel()), None)]
    totals = Owners(ranks, keys, counts, ranks.bounds(high - low), max(sizes)).totals
    if sum(sizes) > torch.iinfo(dtype).max:
        agree(ranks, call, Facts(), _overflow(totals, dtype))
    totals = totals.to(dtype)
    return ranks.wrap(
        ranks.assemble(totals, high - low) if replicate else totals, high - low, replicate
    )


def _count_locally(
    x: Tensor, low: int, high: int, dtype: Any, invalid: Invalid
) -> tuple[Tensor, Tensor, torch.dtype]:
    """Return the bins that occur, their counts, and the type of the result."""
    dtype = _count.int_bincount(x.new_empty(0), 0, 0, dtype, invalid=invalid).dtype
    infer.int_bincount(Spec(x.shape, x.dtype), low, high)
    low, high = operator.index(low), operator.index(high)
    if high - low <= DENSE_KEYS_PER_ID * x.numel():
        counts = _count.int_bincount(x, low, high, "int64", invalid=invalid)
        keys = counts.nonzero().view(-1)
        return keys, counts[keys], dtype
    ids = kept_ids("x", x, low, high, invalid)
    return *ids[ids >= 0].unique(return_counts=True), dtype


def _overflow(totals: Tensor, dtype: torch.dtype) -> Exception | None:
    largest = extremes(totals)[1]
    if largest <= torch.iinfo(dtype).max:
        return None
    return ValueError(f'a count is {largest}, which {dtype} cannot hold; pass dtype="int64"')
