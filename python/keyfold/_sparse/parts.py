"""The arrays inside a sparse tensor, which stay of the kind that the user gave."""

from typing import Any

import numpy as np

from .._adapters import PLAIN, Array, Grouping, adapter_of
from .._dispatch import route
from .._plan import Plan
from .._tensor import Tensor


def kept_values(given: Array, checked: Tensor) -> Array:
    """Keep a library's own array, with its gradient; make a plain NumPy array of anything else."""
    return PLAIN.adopt(checked) if adapter_of(given) is PLAIN else given


def kept_indices(values: Array, given: Array, checked: Tensor) -> Array:
    if isinstance(given, list | tuple):
        return indices_like(values, given, checked)
    return kept_values(given, checked)


def indices_like(values: Array, source: Array, indices: Tensor) -> Array:
    """Return new indices in the values' kind, unless that might narrow them."""
    adapter = adapter_of(values)
    if not adapter.holds_int64:
        adapter = source._grouping.adapter if isinstance(source, Plan) else adapter_of(source)
    return adapter.adopt(indices)


def as_plan(native: Any, values: Array) -> Plan:
    return Plan._of(Grouping(adapter_of(values), native))


def reduce_by(
    values: Array, ids: Array | Plan, count: int | None, reduce: str, fill: complex | None = None
) -> Array:
    return route(values).segment_reduce(
        values, ids, count, reduce, 0, None, None, fill, None, "raise", None, False, None
    )


def picked(values: Array, entries: Tensor) -> Array:
    """Return the values of those entries, and zeros for one that is out of range."""
    return route(values).gather_nd(values, indices_like(values, entries, entries), 0, "drop")


def merged(values: Array, plan: Any, last: Tensor, reduce: str) -> Array:
    """Return one value for each segment of a native plan. "none" takes those at `last`."""
    if reduce == "none":
        return picked(values, last)
    return reduce_by(values, as_plan(plan, values), None, reduce)


def to_numpy(array: Array) -> np.ndarray[Any, Any]:
    """Return a copy on the CPU, for a library that may change it."""
    return Tensor(array).to(device="cpu", copy=True).numpy()
