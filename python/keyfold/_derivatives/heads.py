"""How weights meet the columns of a row: each scales one head, a stretch of consecutive columns."""

import math
from collections.abc import Sequence

from .._adapters import Array
from .toolkit import Toolkit


class Heads:
    """For rows shaped `columns`, whose weights are shaped `weights` for each position.

    Where the weights broadcast along an axis before one of their own, their columns are not
    consecutive. Such an axis moves ahead of the rows, as it does in src/ops/segment.cpp.
    """

    def __init__(self, columns: Sequence[int], weights: Sequence[int]) -> None:
        rank = len(weights)
        while rank and weights[rank - 1] == 1:
            rank -= 1
        self.count, self._depth = math.prod(weights), math.prod(columns[rank:])
        self._lengths = tuple(columns[:rank])
        self._shared = tuple(axis for axis in range(rank) if weights[axis] == 1)
        self._moved = tuple(2 + axis for axis in self._shared)
        self._ahead = tuple(range(1, 1 + len(self._shared)))

    def split(self, tools: Toolkit, values: Array) -> Array:
        """From (outer, rows, inner) to (more outer, rows, heads, depth)."""
        outer, rows, _ = values.shape
        if self._shared:
            apart = values.reshape((outer, rows, *self._lengths, self._depth))
            values = tools.moveaxis(apart, self._moved, self._ahead)
            outer *= math.prod(self._lengths[axis] for axis in self._shared)
        return values.reshape((outer, rows, self.count, self._depth))

    def join(self, tools: Toolkit, values: Array, outer: int) -> Array:
        """Put the elements back in the order that they had before `split`."""
        if not self._shared:
            return values
        shared = [self._lengths[axis] for axis in self._shared]
        own = [length for axis, length in enumerate(self._lengths) if axis not in self._shared]
        apart = values.reshape((outer, *shared, values.shape[1], *own, self._depth))
        return tools.moveaxis(apart, self._ahead, self._moved)
