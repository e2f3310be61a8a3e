"""`segment_coo`, its named forms and `gather_coo`: scatters along the index's last axis."""

import torch
from torch import Tensor

from ..._scatter import gather_elements
from ...torch._indices import resized
from ._library import scriptable
from ._reading import checked_index
from ._reductions import check_reduce, deliver, reduce_values
from ._scatter import scatter_extreme
from ._segments import Segments, check_out, last_axis, spread


@scriptable
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Like `scatter` with `dim=index.dim() - 1`, but the mean of integers is rounded toward 0.

    The index need not be sorted.
    """
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.segment_coo(src, index, out, dim_size, reduce)
    reduce = check_reduce("segment_coo", reduce, ("sum", "add", "mean", "min", "max"))
    dim = last_axis("segment_coo", "index", index, src)
    segments = Segments.of_index("segment_coo", src, index, dim, out, dim_size)
    return deliver(reduce_values(segments, src, reduce, out, "trunc"), out)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` with `reduce="sum"`."""
    return segment_coo(src, index, out, dim_size, "sum")


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` with `reduce="add"`."""
    return segment_coo(src, index, out, dim_size, "add")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`segment_coo` with `reduce="mean"`."""
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`scatter_min` along the last axis of `index`."""
    dim = last_axis("segment_min_coo", "index", index, src)
    return scatter_extreme("segment_min_coo", src, index, dim, out, dim_size, "min")


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`scatter_max` along the last axis of `index`."""
    dim = last_axis("segment_max_coo", "index", index, src)
    return scatter_extreme("segment_max_coo", src, index, dim, out, dim_size, "max")


@scriptable
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Read `src` at `index`, along the last axis of `index`."""
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.gather_coo(src, index, out)
    dim = last_axis("gather_coo", "index", index, src)
    shape = resized(src.shape, dim, index.shape[dim])
    check_out("gather_coo", out, shape, src)
    index = spread("gather_coo", "index", index, shape, dim)
    index = checked_index("gather_coo", index, src.shape[dim])
    return deliver(gather_elements(src, index.expand(shape), axis=dim), out)
