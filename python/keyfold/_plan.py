"""Ids that are checked and grouped once, for many calls."""

import functools
from typing import Any

from . import _arrays, _core
from ._arrays import Array
from ._dispatch import adapter, needs_torch


class Plan:
    """Ids that are checked and grouped once. A Plan stands wherever `ids` does.

    It keeps its own copy of what it needs and never changes, so threads may share it. Its arrays
    are new ones, of the kind and on the device of the ids.
    """

    _kind: str
    # A PyTorch graph holds only tensors, so there one of these stands for the Plan.
    _keys: Any = None
    _offsets: Any = None

    def __init__(
        self, ids: Array, num_segments: int | None = None, *, invalid: str = "raise"
    ) -> None:
        if needs_torch((ids,)):
            self._hold_traced(*adapter().plan(ids, num_segments, invalid))
            return
        self._hold(_core.plan(ids, num_segments, invalid), ids)
        if self._kind == "torch":
            self._keys = adapter().plans.stand_in(ids, self._native)

    @classmethod
    def from_offsets(cls, offsets: Array) -> "Plan":
        """Make the Plan whose segment `s` holds positions `offsets[s]` to `offsets[s + 1] - 1`."""
        plan = object.__new__(cls)
        if needs_torch((offsets,)):
            plan._hold_traced(*adapter().plan_from_offsets(offsets))
            return plan
        plan._hold(_core.plan_from_offsets(offsets), offsets)
        if plan._kind == "torch":
            plan._offsets = offsets.clone()
        return plan

    def _hold(self, native: Any, source: Array) -> None:
        self._native = native
        self._kind = _arrays.kind_of(source)
        # Read now, because Dynamo cannot follow a call into the extension.
        self._num_segments = native.num_segments
        self._shape = tuple(native.shape)

    def _hold_traced(self, keys: Any, num_segments: int) -> None:
        self._keys = keys
        self._kind = "torch"
        self._num_segments = num_segments
        self._shape = tuple(keys.shape)

    @functools.cached_property
    def _native(self) -> Any:
        """The extension's Plan, for one that a PyTorch graph has made."""
        return adapter().plans.native_plan(self._keys, self._num_segments)

    @functools.cached_property
    def _num_segments(self) -> int:
        return int(self._native.num_segments)

    @functools.cached_property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def num_segments(self) -> int:
        return self._num_segments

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
        if self._kind == "torch" and needs_torch((self._keys, self._offsets)):
            return adapter().plan_part(self, part)
        stream = _arrays.stream_of_kind(self._kind, self._native.gpu)
        return _arrays.as_kind(self._kind, self._native.part(part, stream))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Plan, invalid="drop"), (self._export("keys"), self._num_segments)

    def __repr__(self) -> str:
        return f"Plan(shape={self._shape}, num_segments={self._num_segments})"
