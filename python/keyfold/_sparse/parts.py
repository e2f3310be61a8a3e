"""The arrays inside a sparse tensor, which stay of the kind that the user gave."""

import sys
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from .._dispatch import route
from .._plan import Plan
from .._tensor import Tensor


def kept_values(given: Array, checked: Tensor) -> Array:
    """Keep a library's own array, with its gradient; make a plain NumPy array of anything else."""
    return _arrays.like(given, checked) if _arrays.kind_of(given) == "numpy" else given


def kept_indices(values: Array, given: Array, checked: Tensor) -> Array:
    if isinstance(given, list | tuple):
        return indices_like(values, given, checked)
    return kept_values(given, checked)


def indices_like(values: Array, source: Array, indices: Tensor) -> Array:
    """Return new indices in the values' kind. JAX may narrow int64, so it gets only its own."""
    kind = _arrays.kind_of(values)
    if kind == "jax":
        kind = source._kind if isinstance(source, Plan) else _arrays.kind_of(source)
    return _arrays.as_kind(kind, indices)


def as_plan(native: Any, values: Array) -> Plan:
    plan = Plan.__new__(Plan)
    plan._hold(native, values)
    return plan


def reduce_by(
    values: Array, ids: Array | Plan, count: int | None, reduce: str, fill: complex | None = None
) -> Array:
    return route(values).segment_reduce(
        values, ids, count, reduce, 0, None, None, fill, None, "raise", None
    )


def merged(values: Array, plan: Any, last: Tensor, reduce: str) -> Array:
    """Return one value for each segment of a native plan. "none" takes those at `last`."""
    if reduce == "none":
        return route(values).gather_nd(values, indices_like(values, last, last), 0, "raise")
    return reduce_by(values, as_plan(plan, values), None, reduce)


def to_numpy(array: Array) -> np.ndarray[Any, Any]:
    """Return a copy on the CPU, for a library that may change it."""
    return Tensor(array).to(device="cpu", copy=True).numpy()


def to_torch(array: Array) -> Any:
    if _arrays.kind_of(array) == "torch":
        return array
    return sys.modules["torch"].from_dlpack(Tensor(array).to(copy=True))
