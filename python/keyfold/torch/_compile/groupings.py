"""The Plans of the indices that compiled code has used lately.

They are found by the indices' values. So layers share one even across a graph break, or when each
computes its own copy of the edges, and so do the steps of a training run on one graph.
"""

import atexit
import weakref
from typing import Any

import torch
from torch import Tensor

from ... import _core
from .._indices import extremes

_MOST_INDICES = 8


class Index:
    """A private copy of an index, and the Plans that were made from it."""

    def __init__(self, values: Tensor) -> None:
        self.values = values.clone(memory_format=torch.contiguous_format)
        self.low, self.high = extremes(values)
        self._plans: dict[int, Any] = {}
        self._products: weakref.WeakKeyDictionary[Index, dict[int, Any]]
        self._products = weakref.WeakKeyDictionary()

    def holds(self, values: Tensor) -> bool:
        own = self.values
        is_alike = (own.shape, own.dtype, own.device) == (values.shape, values.dtype, values.device)
        return is_alike and torch.equal(own, values)

    def plan(self, count: int) -> Any:
        plan = self._plans.get(count) or _core.plan(self.values, count, "drop")
        self._plans = {count: plan}
        return plan

    def plan_with_rows(self, count: int, rows: "Index") -> Any:
        known = self._products.get(rows, {}).get(count)
        product = known or self.plan(count).with_rows(rows.values, "drop")
        self._products[rows] = {count: product}
        return product


# The most recently used is last. Each goes with the memory that it was copied from.
_recent: dict[object, tuple[Index, weakref.ref[Any]]] = {}
forget = atexit.register(_recent.clear)


def _remembered(values: Tensor) -> Index:
    for key, (index, _) in reversed(_recent.copy().items()):
        if index.holds(values):
            if entry := _recent.pop(key, None):
                _recent[key] = entry
            return index
    for key in list(_recent)[: 1 - _MOST_INDICES]:
        _recent.pop(key, None)
    index, key = Index(values), object()
    _recent[key] = index, weakref.ref(values.untyped_storage(), lambda _: _recent.pop(key, None))
    return index


def checked(values: Tensor, length: int, invalid: str) -> Index:
    """Return the index into an axis of that length, where only a dropped entry is negative."""
    index = _remembered(values)
    if index.low >= 0 and index.high < length:
        return index
    return _remembered(in_range(values, length, invalid))


def in_range(values: Tensor, length: int, invalid: str) -> Tensor:
    """The same for an index that is not worth remembering."""
    low, high = extremes(values)
    if low >= 0 and high < length:
        return values
    lowest = -length if "wrap" in invalid else 0
    if "drop" not in invalid and (high >= length or low < lowest):
        culprit = high if high >= length else low
        raise IndexError(f"index {culprit} is out of bounds for an axis of length {length}")
    values = values.long()
    is_outside = (values >= length) | (values < lowest)
    return torch.where(values < 0, values + length, values).masked_fill_(is_outside, -1)
