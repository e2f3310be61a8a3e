"""The Plans of the indices that compiled code has used lately.

They are found by the indices' values. So layers share one even across a graph break, or when each
computes its own copy of the edges, and so do the steps of a training run on one graph.
"""

import atexit
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _core
from .._indices import extremes

_MOST_PLANS = 8


class _Entry(NamedTuple):
    ids: Tensor
    plan: Any
    owner: weakref.ref[Any]
    """The memory that the ids were copied from. The entry goes when that does."""


_recent: dict[object, _Entry] = {}
"""The most recently used is last."""
forget = atexit.register(_recent.clear)


def plan_for(ids: Tensor, count: int) -> Any:
    """Return the extension's Plan for ids that `in_range` has returned."""
    own = ids.to(torch.int32 if count < 2**31 else torch.int64, copy=True)
    for key, entry in reversed(_recent.copy().items()):
        is_alike = entry.plan.num_segments == count and entry.ids.device == own.device
        if is_alike and torch.equal(entry.ids, own):
            if _recent.pop(key, None):
                _recent[key] = entry
            return entry.plan
    for key in list(_recent)[: 1 - _MOST_PLANS]:
        _recent.pop(key, None)
    plan, key = _core.plan(own, count, "drop"), object()
    owner = weakref.ref(ids.untyped_storage(), lambda _: _recent.pop(key, None))
    _recent[key] = _Entry(own, plan, owner)
    return plan


def in_range(values: Tensor, length: int, invalid: str) -> Tensor:
    """Return the index into an axis of that length, where only a dropped entry is negative."""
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
