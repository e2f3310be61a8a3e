"""Operators that check ids, for the rules that make one call of a batch."""

import math

import torch
from torch import Tensor

from ... import _core
from ..._derivatives.segments import UNLIMITED
from .library import Operator, size_from_data


def common_length(ids: Tensor, batch_dims: int, where: str, option: str, least: int = 0) -> int:
    """Return the largest id + 1, or `least` if that is more, on which all items must agree."""
    keys = _core.to_keys(ids, 0, UNLIMITED, False, "drop", None, where, "ids")
    lengths = [least]
    if keys.numel():
        by_item = keys.reshape(math.prod(keys.shape[:batch_dims]), -1)
        lengths = (by_item.amax(1) + 1).clamp(min=least).tolist()
    if min(lengths) != max(lengths):
        raise ValueError(
            f"{where}: under vmap, the items' results have from {min(lengths)} to {max(lengths)}"
            f" rows; pass {option}={max(lengths)} or more"
        )
    return lengths[0]


def _span(ids: Tensor, batch_dims: int, where: str) -> Tensor:
    return ids.new_empty((common_length(ids, batch_dims, where, "num_segments"), 0))


def _fake_span(ids: Tensor, _batch_dims: int, where: str) -> Tensor:
    length = size_from_data(ids, f"{where}: ids is a meta tensor; pass num_segments")
    return ids.new_empty((length, 0))


# src/ops/primitives.h describes it. `invalid` may also be "drop negative" or "raise only".
to_keys = Operator(
    "to_keys(Tensor ids, SymInt low, SymInt limit, bool wrap, str invalid, Tensor? among,"
    " str where, str argument) -> Tensor",
    lambda *arguments: _core.to_keys(*arguments),
    lambda ids, *_rest: ids.new_empty(ids.shape, dtype=torch.int64),
)
# The result has no elements. Its length is the number of segments that each item's ids imply.
span = Operator("span(Tensor ids, int batch_dims, str where) -> Tensor", _span, _fake_span)
