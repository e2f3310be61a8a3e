"""The runs of a cumulative call as its derivatives use them: scanning them, forward and back."""

import dataclasses
import math
from collections.abc import Sequence

from .._adapters import Array
from .arithmetic import conjugate, times
from .linear import sum_by
from .toolkit import Toolkit


@dataclasses.dataclass
class Runs:
    tools: Toolkit
    axis: int  # Counted from the end, so that it also fits a decay that broadcasts.
    reverse: bool
    segments: Array | None
    initial: Array | None

    def scan(
        self, x: Array, reduce: str, exclusive: bool = False, decay: Array | None = None
    ) -> Array:
        options = (self.axis, exclusive, self.reverse, self.segments, decay, None, self.initial)
        return self.tools.ops.cumulative(x, reduce, *options)

    def starting_from(self, initial: Array | None) -> "Runs":
        return dataclasses.replace(self, initial=initial)

    def backward(self) -> "Runs":
        return dataclasses.replace(self, reverse=not self.reverse, initial=None)

    def following(self, values: Array) -> Array:
        """Return the value at each position's next step, or 0 at the end of a run."""
        shifted = self.tools.xp.roll(values, 1 if self.reverse else -1, self.axis)
        return self.tools.zero_where(self._ends(values), shifted, overwrite=True)

    def flow_back(self, grad: Array, decay: Array, exclusive: bool = False) -> Array:
        """Return the gradient of each h, given that of the result."""
        if self._varies(decay) and not exclusive:
            decay = self.following(decay)
        return self.backward().scan(grad, "sum", exclusive, conjugate(self.tools, decay))

    def flow_to_initial(self, grad: Array, grad_h: Array, decay: Array, exclusive: bool) -> Array:
        """Return its gradient. It enters each run's first h, and is an exclusive first result."""
        tools = self.tools
        if self.segments is None:
            grad, grad_h, decay = map(self._first, (grad, grad_h, decay))
        terms = times(tools, grad_h, conjugate(tools, tools.astype(decay, grad_h.dtype)))
        terms = terms + grad if exclusive else terms
        if self.segments is not None:
            terms = tools.zero_where(~self.backward()._ends(terms), terms, overwrite=True)
        return self.sum_to_initial(terms)

    def sum_to_initial(self, terms: Array) -> Array:
        assert self.initial is not None
        shape = [1] * (terms.ndim - 1 - self.initial.ndim) + list(self.initial.shape)
        shape.insert(terms.ndim + self.axis, 1)
        return sum_to(self.tools, terms, shape).reshape(self.initial.shape)

    def _varies(self, values: Array) -> bool:
        return bool(values.ndim >= -self.axis and values.shape[self.axis] > 1)

    def _first(self, values: Array) -> Array:
        if not self._varies(values):
            return values
        position = slice(-1, None) if self.reverse else slice(1)
        return values[(..., position, *[slice(None)] * (-1 - self.axis))]

    def _ends(self, values: Array) -> Array:
        """Tell which positions end a run, in a shape that broadcasts to the values."""
        tools, length = self.tools, values.shape[self.axis]
        ends = tools.arange(length, values) == (0 if self.reverse else length - 1)
        if self.segments is not None:
            segments = tools.astype(self.segments, tools.xp.int64)
            ends = ends | (segments != tools.xp.roll(segments, 1 if self.reverse else -1))
        return ends.reshape((length, *[1] * (-1 - self.axis)))


def sum_to(tools: Toolkit, values: Array, shape: Sequence[int]) -> Array:
    """Fold over the axes along which `shape` was broadcast, in row-major order."""
    padded = (1,) * (values.ndim - len(shape)) + tuple(shape)
    summed = [axis for axis, size in enumerate(padded) if size != values.shape[axis]]
    if not summed:
        return values.reshape(shape)
    leading = tools.moveaxis(values, summed, list(range(len(summed))))
    length = math.prod(leading.shape[: len(summed)])
    ids = tools.zeros((length,), tools.xp.int8, values)
    return sum_by(tools, leading.reshape((length, math.prod(shape))), ids, 1, 0).reshape(shape)
