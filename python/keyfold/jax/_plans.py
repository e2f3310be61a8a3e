"""A Plan as a pytree.

JAX passes on only arrays, so its leaves are its keys and rows, with -1 for each dropped one. Under
a transformation every call groups them again.
"""

import functools
from typing import Any

import jax

from .. import _core
from .._adapters import Array, Grouping, adapter_named
from .._plan import Plan
from ._arguments import is_traced
from ._narrowing import held, narrowed
from ._placement import place_of

_PLACE = "jax place"
"""The stand-in that says where a Plan's arrays belong, if its ids were committed to devices."""


class ArrayGrouping(Grouping):
    """One that is only arrays at first. As a pytree's leaves, they may be any objects."""

    def __init__(self, num_segments: int, keys: Any, rows: Any = None) -> None:
        self.adapter = adapter_named("jax")
        self.num_segments = num_segments
        self.stand_ins = {}
        self.keys, self.rows = keys, rows

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(getattr(self.keys, "shape", ()))

    @functools.cached_property
    def native(self) -> Any:
        plan = _core.plan(self.keys, self.num_segments, "drop")
        return plan if self.rows is None else plan.with_rows(self.rows, "drop")


def is_traced_grouping(grouping: Grouping) -> bool:
    return isinstance(grouping, ArrayGrouping) and is_traced((grouping.keys, grouping.rows))


def is_traced_plan(value: object) -> bool:
    return isinstance(value, Plan) and is_traced_grouping(value._product or value._grouping)


def made_from(array: Array, grouping: Grouping) -> Grouping:
    grouping.stand_ins[_PLACE] = _fixed_place(array)
    return grouping


def _fixed_place(array: Array) -> Any:
    return place_of(array) if getattr(array, "committed", False) else None


def place(grouping: Grouping) -> Any:
    if isinstance(grouping, ArrayGrouping):
        return _fixed_place(grouping.keys)
    return grouping.stand_ins.get(_PLACE)


def leaf(grouping: Grouping, name: str, ids: Grouping) -> Any:
    """Unless the ids were committed to devices, JAX may move it to those of other arguments."""
    if isinstance(grouping, ArrayGrouping):
        return getattr(grouping, name)
    label = f"jax {name} {held('int64')}"
    if label not in grouping.stand_ins:
        values = narrowed(grouping.native.part(name, None).to(device="cpu").numpy())
        with jax.core.eval_context():
            grouping.stand_ins[label] = jax.device_put(values, place(ids))
    return grouping.stand_ins[label]


def flatten(plan: Plan) -> tuple[tuple[Any, Any], int]:
    """Return its keys and its rows or None, and then the number of segments."""
    ids = plan._grouping
    rows = plan._product and leaf(plan._product, "rows", ids)
    return (leaf(ids, "keys", ids), rows), plan.num_segments


def unflatten(num_segments: int, leaves: tuple[Any, Any]) -> Plan:
    keys, rows = leaves
    product = None if rows is None else ArrayGrouping(num_segments, keys, rows)
    return Plan._of(ArrayGrouping(num_segments, keys), product)
