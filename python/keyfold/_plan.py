"""Ids that are checked and grouped once, for many calls."""

from typing import Any

from . import _arrays, _core
from ._arrays import Array


class Plan:
    """Ids that are checked and grouped once. A Plan stands wherever `ids` does.

    It keeps its own copy of what it needs and never changes, so threads may share it. Its arrays
    are new ones, of the kind and on the device of the ids.
    """

    _native: Any
    _kind: str

    def __init__(
        self, ids: Array, num_segments: int | None = None, *, invalid: str = "raise"
    ) -> None:
        self._native = _core.plan(ids, num_segments, invalid)
        self._kind = _arrays.kind_of(ids)

    @classmethod
    def from_offsets(cls, offsets: Array) -> "Plan":
        """Make the Plan whose segment `s` holds positions `offsets[s]` to `offsets[s + 1] - 1`."""
        plan = cls.__new__(cls)
        plan._native = _core.plan_from_offsets(offsets)
        plan._kind = _arrays.kind_of(offsets)
        return plan

    @property
    def num_segments(self) -> int:
        return int(self._native.num_segments)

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
        stream = _arrays.stream_of_kind(self._kind, self._native.gpu)
        return _arrays.as_kind(self._kind, self._native.part(part, stream))

    def __repr__(self) -> str:
        return f"Plan(shape={self._native.shape}, num_segments={self.num_segments})"
