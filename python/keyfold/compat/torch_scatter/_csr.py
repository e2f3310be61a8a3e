"""`segment_csr`, its named forms and `gather_csr`: segments between consecutive pointers."""

import dataclasses

import torch
from torch import Tensor

from ..._plan import Plan
from ..._scatter import gather_elements
from ...torch._indices import extremes, resized
from ._reductions import check_reduce, deliver, extreme, reduce_values
from ._segments import Segments, check_out, last_axis, spread


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the ranges of `src` between consecutive pointers, along the last axis of `indptr`.

    `reduce` is "sum" ("add"), "mean", "min" or "max". An empty range gives 0, the mean of integers
    is rounded toward 0, and `out` is overwritten.
    """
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
    return _extreme(src, indptr, out, "min")


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each range's maximum and its first position, or the length of `src` for none."""
    return _extreme(src, indptr, out, "max")


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each slice of `src` over its range. Outside the ranges is 0, or what `out` held."""
    dim = last_axis("gather_csr", "indptr", indptr, src)
    count = src.shape[dim]
    if max(indptr.shape[dim] - 1, 0) != count:
        raise ValueError(
            f"gather_csr: indptr has {indptr.shape[dim]} pointers along axis {dim}; "
            f"it must have {count + 1}, one more than src has slices"
        )
    given = out.shape[dim] if out is not None and out.ndim == src.ndim else None
    pointers, _, end = _pointers("gather_csr", indptr, src, dim, given)
    shape = resized(src.shape, dim, end if given is None else given)
    check_out("gather_csr", out, shape, src)
    index = _index(pointers, dim, shape[dim])
    result = gather_elements(src, index.expand(shape), axis=dim, invalid="drop")
    return result if out is None else out.copy_(torch.where(index == count, out, result))


def _extreme(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> tuple[Tensor, Tensor]:
    segments, covered, begin = _ranges(f"segment_{reduce}_csr", src, indptr, out)
    values, positions = extreme(segments, covered, reduce, None)
    empty = positions == covered.shape[segments.dim]
    return deliver(values, out), (positions + begin).masked_fill_(empty, src.shape[segments.dim])


def _ranges(
    where: str, src: Tensor, indptr: Tensor, out: Tensor | None
) -> tuple[Segments, Tensor, int]:
    """Return the segments, the part of `src` that they cover, and where that part begins."""
    dim = last_axis(where, "indptr", indptr, src)
    pointers, begin, end = _pointers(where, indptr, src, dim, src.shape[dim])
    count = pointers.shape[dim] - 1
    shape = resized(src.shape, dim, count)
    check_out(where, out, shape, src)
    if end - begin < src.shape[dim]:
        src, pointers = src.narrow(dim, begin, end - begin), pointers - begin
    if pointers.numel() == count + 1:
        return (
            Segments(Plan.from_offsets(pointers.reshape(-1)), dim, dim + 1, dim, shape),
            src,
            begin,
        )
    index = _index(pointers, dim, end - begin)
    segments = Segments.of_spread(index, dim, shape)
    outside = (index == count).reshape(index.shape[segments.first : segments.last])
    ids = torch.where(outside, -1, segments.ids)
    return dataclasses.replace(segments, ids=ids, invalid="drop"), src, begin


def _pointers(
    where: str, indptr: Tensor, src: Tensor, dim: int, length: int | None
) -> tuple[Tensor, int, int]:
    """Return the checked pointers in the rank of `src`, and the lowest and highest of them."""
    if indptr.shape[dim] == 0:
        indptr = indptr.new_zeros(resized(indptr.shape, dim, 1))
    pointers = spread(where, "indptr", indptr, resized(src.shape, dim, indptr.shape[dim]), dim)
    begin, end = extremes(pointers)
    if begin < 0 or (length is not None and end > length):
        raise IndexError(
            f"{where}: indptr runs from {begin} to {end}; "
            f"it must lie in [0, {end if length is None else length}]"
        )
    pointers = pointers.long()
    if (pointers.diff(dim=dim) < 0).any():
        raise ValueError(f"{where}: indptr falls along its last axis; it must be sorted")
    return pointers, begin, max(end, begin)


def _index(pointers: Tensor, dim: int, length: int) -> Tensor:
    """Return the range that each position lies in, or the number of ranges if in none."""
    count = pointers.shape[dim] - 1
    rows = pointers.reshape(-1, count + 1)
    runs = torch.nn.functional.pad(rows, (1, 0)).diff(append=rows.new_full((len(rows), 1), length))
    labels = (torch.arange(-1, count + 1, device=rows.device)).repeat(len(rows), 1)
    labels[:, 0] = count
    index = labels.view(-1).repeat_interleave(runs.view(-1), output_size=len(rows) * length)
    return index.view(resized(pointers.shape, dim, length))
