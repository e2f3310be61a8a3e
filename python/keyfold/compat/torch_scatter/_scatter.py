"""`scatter` and its named forms."""

import torch
from torch import Tensor

from ._library import scriptable
from ._reductions import check_reduce, deliver, extreme, reduce_values
from ._segments import Segments


@scriptable
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the elements of `src` that share an index along `dim`.

    Args:
        src: The values.
        index: Broadcasts to `src`: a vector along `dim`, anything else along the leading axes.
        dim: The axis to reduce along.
        out: Where the reduction starts, and where its result goes.
        dim_size: The result's length along `dim`, without `out`; by default the largest index + 1.
        reduce: "sum" ("add"), "mul", "mean", "min" or "max". An empty segment gives 0, or 1 for
            "mul". The mean of integers is rounded down.
    """
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.scatter(src, index, dim, out, dim_size, reduce)
    reduce = check_reduce("scatter", reduce, ("sum", "add", "mul", "mean", "min", "max"))
    segments = Segments.of_index("scatter", src, index, dim, out, dim_size)
    return deliver(reduce_values(segments, src, reduce, out, "floor"), out)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` with `reduce="sum"`."""
    return scatter(src, index, dim, out, dim_size, "sum")


def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` with `reduce="add"`."""
    return scatter(src, index, dim, out, dim_size, "add")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` with `reduce="mul"`."""
    return scatter(src, index, dim, out, dim_size, "mul")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` with `reduce="mean"`."""
    return scatter(src, index, dim, out, dim_size, "mean")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each minimum and its first position along `dim`, or `src.size(dim)` for none."""
    return scatter_extreme("scatter_min", src, index, dim, out, dim_size, "min")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each maximum and its first position along `dim`, or `src.size(dim)` for none."""
    return scatter_extreme("scatter_max", src, index, dim, out, dim_size, "max")


@scriptable
def scatter_extreme(
    where: str,
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    dim_size: int | None,
    reduce: str,
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.scatter_extreme(
            where, src, index, dim, out, dim_size, reduce
        )
    segments = Segments.of_index(where, src, index, dim, out, dim_size)
    values, positions = extreme(segments, src, reduce, out)
    return deliver(values, out), positions
