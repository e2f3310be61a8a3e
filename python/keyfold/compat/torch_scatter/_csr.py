"""`segment_csr`, its named forms and `gather_csr`: segments between consecutive pointers."""

import dataclasses
import math

import torch
from torch import Tensor

from ..._plan import Plan
from ..._scatter import gather_elements
from ...torch._indices import resized
from ._library import scriptable
from ._reading import checked_pointers, implied_size
from ._reductions import check_reduce, deliver, extreme, reduce_values
from ._segments import Segments, check_out, last_axis, spread
from ._tracing import agree, is_traced, surely


@scriptable
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the ranges of `src` between consecutive pointers, along the last axis of `indptr`.

    `reduce` is "sum" ("add"), "mean", "min" or "max". An empty range gives 0, the mean of integers
    is rounded toward 0, and `out` is overwritten.
    """
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.segment_csr(src, indptr, out, reduce)
    reduce = check_reduce("segment_csr", reduce, ("sum", "add", "mean", "min", "max"))
    segments, covered, _ = _ranges("segment_csr", src, indptr, out)
    return deliver(reduce_values(segments, covered, reduce, None, "trunc"), out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` with `reduce="sum"`."""
    return segment_csr(src, indptr, out, "sum")


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` with `reduce="add"`."""
    return segment_csr(src, indptr, out, "add")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """`segment_csr` with `reduce="mean"`."""
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each range's minimum and its first position, or the length of `src` for none."""
    return _segment_extreme_csr(src, indptr, out, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each range's maximum and its first position, or the length of `src` for none."""
    return _segment_extreme_csr(src, indptr, out, "max")


@scriptable
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each slice of `src` over its range. Outside the ranges is 0, or what `out` held."""
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.gather_csr(src, indptr, out)
    dim = last_axis("gather_csr", "indptr", indptr, src)
    count = src.shape[dim]
    if not agree(max(indptr.shape[dim] - 1, 0), count):
        raise ValueError(
            f"gather_csr: indptr has {indptr.shape[dim]} pointers along axis {dim}; "
            f"it must have {count + 1}, one more than src has slices"
        )
    length = out.shape[dim] if out is not None and out.ndim == src.ndim else None
    pointers, span = _pointers("gather_csr", indptr, src, dim, length)
    if length is None:
        length = implied_size("gather_csr", pointers, 0, "out") if span is None else span[1]
    shape = resized(src.shape, dim, length)
    check_out("gather_csr", out, shape, src)
    index = _index(pointers, dim, length)
    result = gather_elements(src, index.expand(shape), axis=dim, invalid="drop")
    return result if out is None else out.copy_(torch.where(index == count, out, result))


@scriptable
def _segment_extreme_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.segment_extreme_csr(src, indptr, out, reduce)
    segments, covered, begin = _ranges(f"segment_{reduce}_csr", src, indptr, out)
    values, positions = extreme(segments, covered, reduce, None)
    empty = positions == covered.shape[segments.dim]
    return deliver(values, out), (positions + begin).masked_fill_(empty, src.shape[segments.dim])


def _ranges(
    where: str, src: Tensor, indptr: Tensor, out: Tensor | None
) -> tuple[Segments, Tensor, int]:
    """Return the segments, the part of `src` that they cover, and where that part begins."""
    dim = last_axis(where, "indptr", indptr, src)
    pointers, span = _pointers(where, indptr, src, dim, src.shape[dim])
    count = pointers.shape[dim] - 1
    shape = resized(src.shape, dim, count)
    check_out(where, out, shape, src)
    begin, end = span or (0, src.shape[dim])
    if span and end - begin < src.shape[dim]:
        src, pointers = src.narrow(dim, begin, end - begin), pointers - begin
    if span and pointers.numel() == count + 1:
        return (
            Segments(Plan.from_offsets(pointers.reshape(-1)), dim, dim + 1, dim, shape),
            src,
            begin,
        )
    index = _index(pointers, dim, end - begin)
    segments = Segments.of_spread(index, dim, shape)
    ids = segments.ids
    if segments.last - segments.first > 1:  # There `count` would be the next row's first range.
        outside = (index == count).reshape(index.shape[segments.first : segments.last])
        ids = torch.where(outside, -1, ids)
    return dataclasses.replace(segments, ids=ids, invalid="drop"), src, begin


def _pointers(
    where: str, indptr: Tensor, src: Tensor, dim: int, length: int | None
) -> tuple[Tensor, tuple[int, int] | None]:
    """Return what `checked_pointers` does, in the rank of `src`."""
    if surely(indptr.shape[dim] == 0):
        indptr = indptr.new_zeros(resized(indptr.shape, dim, 1))
    pointers = spread(where, "indptr", indptr, resized(src.shape, dim, indptr.shape[dim]), dim)
    return checked_pointers(where, pointers, dim, length)


def _index(pointers: Tensor, dim: int, length: int) -> Tensor:
    """Return the range that each position lies in, or the number of ranges if in none."""
    count = pointers.shape[dim] - 1
    height = math.prod(pointers.shape[:dim])
    starts = torch.arange(height, device=pointers.device)[:, None] * length
    places = (pointers.reshape(height, count + 1) + starts).reshape(-1)
    # The number starts at `count`, falls to 0 at a row's first pointer, and rises at each other.
    ranks = torch.arange(count + 1, device=pointers.device)
    changes = torch.where(ranks == 0, -count, 1).repeat(height)
    steps = pointers.new_zeros(height * length + 1)
    steps[:1] += count
    if is_traced(pointers):
        index = steps.scatter_add(0, places, changes).cumsum(0)
    else:
        index = steps.scatter_add_(0, places, changes).cumsum_(0)
    return index.narrow(0, 0, height * length).view(resized(pointers.shape, dim, length))
