"""The steps that read the values of an index or of pointers: checks, and the size they imply.

In a graph each is an operator that runs the same code later, and for ONNX a few standard nodes.
A check there returns a copy, so that what uses the index has to wait for it.
"""

from typing import Any

import torch
from torch import Tensor

from ...torch._indices import extremes
from ...torch._ops.library import size_from_data
from ...torch._watching import is_exporting_onnx
from ._library import opaque
from ._tracing import is_traced


def checked_index(where: str, index: Tensor, size: int) -> Tensor:
    """Return an index whose values lie in [0, size), or raise."""
    if not is_traced(index):
        _check_range(where, index, size)
        return index
    if is_exporting_onnx():
        index = index.long()
        return _unless(index, (index < 0) | (index >= size))
    return _CHECK_INDEX(index, size, where)


def checked_pointers(
    where: str, pointers: Tensor, dim: int, length: int | None
) -> tuple[Tensor, tuple[int, int] | None]:
    """Return sorted pointers in [0, length] as int64, or raise; unless traced, their range too."""
    if not is_traced(pointers):
        span = _span(where, pointers, dim, length)
        return pointers.long(), span
    pointers = pointers.long()
    if is_exporting_onnx():
        pointers = _unless(pointers, pointers.diff(dim=dim) < 0)
        outside = pointers < 0 if length is None else (pointers < 0) | (pointers > length)
        return _unless(pointers, outside), None
    return _CHECK_POINTERS(pointers, dim - pointers.ndim, length, where), None


def implied_size(where: str, index: Tensor, past: int, argument: str | None) -> int:
    """Return the largest value + `past`, or 0.

    `argument` is how the caller could give the size instead. It is None if the size does not show
    in the result, so that the items of a batch may share their largest.
    """
    if not is_traced(index):
        return _size(index, past)
    if is_exporting_onnx():
        candidates = torch.nn.functional.pad(index.reshape(-1).long() + past, (1, 0))
        return candidates.max().item()
    return _MEASURE(index, past, 0, where, argument).shape[0]


def _check_range(where: str, index: Tensor, size: int) -> None:
    low, high = extremes(index)
    if low < 0 or high >= max(size, 0):
        position = ((index < 0) | (index >= size)).nonzero()[0].tolist()
        value = int(index[tuple(position)])
        raise IndexError(f"{where}: index{position} is {value}; it must lie in [0, {size})")


def _span(where: str, pointers: Tensor, dim: int, length: int | None) -> tuple[int, int]:
    begin, end = extremes(pointers)
    if begin < 0 or (length is not None and end > length):
        raise IndexError(
            f"{where}: indptr runs from {begin} to {end}; "
            f"it must lie in [0, {end if length is None else length}]"
        )
    if (pointers.long().diff(dim=dim) < 0).any():
        raise ValueError(f"{where}: indptr falls along its last axis; it must be sorted")
    return begin, max(end, begin)


def _size(index: Tensor, past: int) -> int:
    return max(extremes(index)[1] + past, 0)


def _unless(values: Tensor, faults: Tensor) -> Tensor:
    """ONNX has no assertion, but a runtime refuses to read past the end of an array."""
    return values + values.new_zeros(1).index_select(0, faults.long().sum().reshape(1))


def _check_index(index: Tensor, size: int, where: str) -> Tensor:
    _check_range(where, index, size)
    return index.clone(memory_format=torch.contiguous_format)


def _check_pointers(pointers: Tensor, dim: int, length: int | None, where: str) -> Tensor:
    _span(where, pointers, dim, length)
    return pointers.clone(memory_format=torch.contiguous_format)


def _measure(index: Tensor, past: int, batch_axes: int, where: str, argument: str | None) -> Tensor:
    """Return a tensor without elements, whose length is the size."""
    size = _size(index, past)
    if batch_axes and argument is not None and size > 0:
        largest = index.reshape(index.shape[:batch_axes].numel(), -1).amax(1)
        least = _size(largest.min(), past)
        if least != size:
            raise ValueError(
                f"{where}: the items of the batch give results of the lengths {least} to {size}; "
                f"pass {argument}, so that they have one length"
            )
    return index.new_empty((size, 0))


def _fake_copy(values: Tensor, *_options: object) -> Tensor:
    return values.new_empty(values.shape)


def _fake_measure(
    index: Tensor, _past: int, _batch_axes: int, where: str, argument: str | None
) -> Tensor:
    if argument is None and index.is_meta:
        return index.new_empty((1, 0))
    size = size_from_data(index, f"{where}: a meta tensor implies no size; pass {argument}")
    return index.new_empty((size, 0))


def _map_index(_info: Any, axes: Any, index: Tensor, *options: Any) -> tuple[Tensor, int]:
    return _CHECK_INDEX(index.movedim(axes[0], 0), *options), 0


def _map_pointers(_info: Any, axes: Any, pointers: Tensor, *options: Any) -> tuple[Tensor, int]:
    return _CHECK_POINTERS(pointers.movedim(axes[0], 0), *options), 0


def _map_measure(
    _info: Any, axes: Any, index: Tensor, past: int, batch_axes: int, *names: Any
) -> tuple[Tensor, None]:
    return _MEASURE(index.movedim(axes[0], 0), past, batch_axes + 1, *names), None


_CHECK_INDEX = opaque(_check_index, _fake_copy, _map_index)
_CHECK_POINTERS = opaque(_check_pointers, _fake_copy, _map_pointers)
_MEASURE = opaque(_measure, _fake_measure, _map_measure)
