"""Making and reading a Plan whose ids or rows JAX is tracing."""

from typing import Any

import jax.numpy as jnp

from .. import infer
from .._adapters import Array, Grouping
from .._derivatives.segments import UNLIMITED
from .._errors import errors_named
from .._spec import Spec
from .._types import Invalid
from ._arguments import as_array, as_option, refuse_traced, refuse_unknown_size
from ._handlers import call
from ._plans import ArrayGrouping, leaf
from ._tools import plan_part


def _check(ids: Array, count: int | None, rows: Array | None, invalid: Invalid) -> None:
    with errors_named("Plan"):
        infer.segment_reduce(Spec(None, "float32"), ids, count, rows=rows, invalid=invalid)


def grouping_of(ids: Array, count: Any, invalid: Invalid) -> ArrayGrouping:
    refuse_traced("Plan", "num_segments", count)
    _check(ids, count, None, invalid)
    if count is None:
        refuse_unknown_size("Plan", "num_segments")
    count = as_option("Plan", "num_segments", count)
    keys = call("to_keys", ids, 0, count, False, invalid, None, "Plan", "ids")
    return ArrayGrouping(count, keys)


def product_of(grouping: Grouping, rows: Any, invalid: Invalid) -> ArrayGrouping:
    keys, count = leaf(grouping, "keys", grouping), grouping.num_segments
    rows = as_array(rows, "Plan", "rows", holds_indices=True)
    _check(keys, count, rows, invalid)
    kept = call("to_keys", rows, 0, UNLIMITED, False, invalid, keys, "Plan", "rows")
    rows = call("to_keys", rows, 0, UNLIMITED, False, "drop", None, "Plan", "rows")
    return ArrayGrouping(count, keys, jnp.where(kept < 0, -1, rows))


def part(grouping: ArrayGrouping, name: str) -> Array:
    if name in ("keys", "rows"):
        return getattr(grouping, name)
    return plan_part(grouping.keys, grouping.num_segments, name)
