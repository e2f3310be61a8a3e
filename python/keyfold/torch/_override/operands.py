"""Which operands keyfold serves in PyTorch's place."""

import torch
from torch import Tensor

from .. import _private
from .._indices import extremes

INDEX_TYPES = frozenset({torch.int32, torch.int64})
INTEGER_TYPES = INDEX_TYPES | {torch.uint8, torch.int8, torch.int16}
FLOAT_TYPES = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
REAL_TYPES = INTEGER_TYPES | FLOAT_TYPES
NUMBER_TYPES = REAL_TYPES | {torch.complex64, torch.complex128}


class Declined(Exception):
    """The call is PyTorch's to run, or to refuse."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


def never_waits(index: Tensor) -> bool:
    """On a GPU, PyTorch's own kernels do not wait, so that a graph can capture them."""
    return not index.is_cpu


def require_in_range(index: Tensor, data: Tensor, dim: int) -> None:
    """PyTorch refuses the negative indices that keyfold's scatters wrap."""
    require(index.dtype in INDEX_TYPES and index.device == data.device)
    if never_waits(index):
        _assert_between(index, 0, data.shape[dim])
    else:
        low, high = extremes(index)
        require(low >= 0 and high < data.shape[dim])


def rule_for(*ranges: tuple[Tensor, int, int]) -> str:
    """Return the `invalid` of a call whose indices must each lie from one bound to the other."""
    if not never_waits(ranges[0][0]):
        return "raise"
    for index, low, end in ranges:
        _assert_between(index, low, end)
    return "drop"


def _assert_between(index: Tensor, low: int, end: int) -> None:
    """Fail as PyTorch's GPU kernels do: with an assertion on the device."""
    if index.numel() > 0:
        least, most = torch.aminmax(index)
        limits = torch.iinfo(index.dtype)
        holds = (least >= max(low, limits.min)) & (most <= min(end - 1, limits.max))
        _private.assert_on_device(holds, "index out of bounds")


def destination(out: Tensor | None, like: Tensor, dtype: torch.dtype, *inputs: Tensor) -> Tensor:
    """Return where a result shaped `like` goes: `out`, which may be `like` itself, or a new tensor.

    PyTorch allocates it, as callers may resize what its operators return.
    """
    if out is None:
        return like.new_empty(like.shape, dtype=dtype)
    require(out.dtype == dtype and out.device == like.device)
    require(not _may_overlap_itself(out))
    require(not any(_may_overlap(out, tensor) for tensor in inputs))
    if out is not like:
        require(out.is_set_to(like) or not _may_overlap(out, like))
        if out.numel() == 0:
            out.resize_(like.shape)
        require(out.shape == like.shape)
    return out


def _may_overlap_itself(tensor: Tensor) -> bool:
    if tensor.is_contiguous():
        return False
    span = 1
    for stride, length in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    return False


def _may_overlap(a: Tensor, b: Tensor) -> bool:
    if a.data_ptr() - a.storage_offset() * a.itemsize != (
        b.data_ptr() - b.storage_offset() * b.itemsize
    ):
        return False
    return a.data_ptr() < _end(b) and b.data_ptr() < _end(a)


def _end(tensor: Tensor) -> int:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = sum((length - 1) * stride for length, stride in steps)
    return int(tensor.data_ptr() + (last + 1) * tensor.itemsize)
