"""Ids that are checked and grouped once, for many calls."""

import functools
from typing import Any

from ._adapters import Array, Grouping, adapter_of


class Plan:
    """Ids that are checked and grouped once. A Plan stands wherever `ids` does.

    It keeps its own copy of what it needs and never changes, so threads may share it. Its arrays
    are new ones, of the kind and on the device of the ids.
    """

    def __init__(
        self, ids: Array, num_segments: int | None = None, *, invalid: str = "raise"
    ) -> None:
        self._grouping = adapter_of(ids).plan(ids, num_segments, invalid)

    @classmethod
    def from_offsets(cls, offsets: Array) -> "Plan":
        """Make the Plan whose segment `s` holds positions `offsets[s]` to `offsets[s + 1] - 1`."""
        return cls._of(adapter_of(offsets).plan_from_offsets(offsets))

    @classmethod
    def _of(cls, grouping: Grouping) -> "Plan":
        plan = object.__new__(cls)
        plan._grouping = grouping
        return plan

    @property
    def _native(self) -> Any:
        """What the extension reads."""
        return self._grouping.native

    @property
    def num_segments(self) -> int:
        return self._grouping.num_segments

    @property
    def counts(self) -> Array:
        """Each segment's size, as int64."""
        return self._export("counts")

    @property
    def offsets(self) -> Array:
        """Where each segment starts in `order`, and where the last one ends, as int64."""
        return self._export("offsets")

    @property
    def order(self) -> Array:
        """The flat positions in stable order of their ids, dropped ones last, as int64."""
        return self._export("order")

    def _export(self, part: str) -> Array:
        return self._grouping.adapter.plan_part(self._grouping, part)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Plan, invalid="drop"), (self._export("keys"), self.num_segments)

    def __repr__(self) -> str:
        return f"Plan(shape={self._grouping.shape}, num_segments={self.num_segments})"
