"""Operators that check ids, for the rules that make one call of a batch."""

import math

import torch
from torch import Tensor

from ... import _core
from .library import Operator, size_from_data

UNLIMITED = 2**63 - 1


def _span(ids: Tensor, least: int, batch_dims: int, where: str | None) -> Tensor:
    keys = _core.to_keys(ids, 0, UNLIMITED, False, "drop", None, where or "span", "ids")
    sizes = [least]
    if keys.numel():
        by_item = keys.reshape(math.prod(keys.shape[:batch_dims]), -1)
        sizes = (by_item.amax(1) + 1).clamp(min=least).tolist()
    if where is not None and min(sizes) != max(sizes):
        raise ValueError(
            f"{where}: under vmap, the items' results have from {min(sizes)} to {max(sizes)} rows;"
            f" pass {'minlength' if where == 'bincount' else 'num_segments'}={max(sizes)} or more"
        )
    return ids.new_empty((max(sizes), 0))


def _fake_span(ids: Tensor, _least: int, _batch_dims: int, where: str | None) -> Tensor:
    remedy = f"{where or 'segment_softmax'}: ids is a meta tensor; pass num_segments"
    return ids.new_empty((size_from_data(ids, remedy), 0))


# src/ops/primitives.h describes it. `invalid` may also be "drop negative".
to_keys = Operator(
    "to_keys(Tensor ids, SymInt low, SymInt limit, bool wrap, str invalid, Tensor? among,"
    " str where, str argument) -> Tensor",
    lambda *arguments: _core.to_keys(*arguments),
    lambda ids, *_rest: ids.new_empty(ids.shape, dtype=torch.int64),
)
# The result has no elements. Its length is the largest id + 1, or `least` if that is more. If
# `where` names an operator, that must hold for each item of the first `batch_dims` axes.
span = Operator(
    "span(Tensor ids, SymInt least, int batch_dims, str? where) -> Tensor", _span, _fake_span
)
