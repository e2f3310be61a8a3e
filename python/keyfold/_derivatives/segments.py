"""Ids as the gradients use them: folding values by segment, and spreading results back."""

import copy
import dataclasses
import functools
import math

from .._adapters import Array
from .arithmetic import in_range, times
from .heads import Heads
from .toolkit import Toolkit

UNLIMITED = 2**63 - 1
"""A number of segments that drops only negative ids."""


@dataclasses.dataclass
class Segments:
    """Ids of any shape, for values shaped (outer, positions, inner). Bad ones are dropped.

    Formulas reach the ids only through these methods, so that keyfold.distributed can put
    segments that span its ranks in their place.
    """

    tools: Toolkit
    ids: Array
    count: int
    planned: bool = False
    present: Array | None = None
    """Bools shaped like the values, which are False for those that are left out."""

    @property
    def flat(self) -> Array:
        return self.ids.reshape((math.prod(self.ids.shape),))

    @functools.cached_property
    def kept(self) -> Array:
        return in_range(self.tools, self.flat, self.count)

    @functools.cached_property
    def sizes(self) -> Array:
        if self.planned:
            return self.tools.ops.plan_part(self.ids, self.count, "counts")
        return self.tools.ops.int_bincount(self.ids, 0, self.count, self.tools.xp.int64, "drop")

    @property
    def counts(self) -> Array:
        """How many values each result has, in a shape that broadcasts to the results."""
        return self.sizes[:, None] if self.present is None else self.tally(self.present)

    def with_gaps(self, present: Array | None) -> "Segments":
        gapped = copy.copy(self)  # What was found from the ids stays.
        gapped.present = present
        return gapped

    def positions(self) -> Array:
        """Number the positions, in a way that ascends with the input's order."""
        return self.tools.arange(self.flat.shape[0], self.flat)

    def grouped(self) -> "Segments":
        """Return the same segments with a Plan, for many folds."""
        if self.planned:
            return self
        return Segments(self.tools, self.tools.grouped(self.ids, self.count), self.count, True)

    def only(self, kept: Array) -> "Segments":
        """Drop the flat positions that are not `kept`."""
        ids = self.tools.astype(self.flat, self.tools.xp.int64)
        return Segments(self.tools, self.tools.xp.where(kept, ids, -1), self.count)

    def without_empty(self) -> "Segments":
        """Number the segments that occur from 0, if there are more segments than ids."""
        tools, size = self.tools, self.flat.shape[0]
        if not 0 < size < self.count:
            return self
        _, inverse, ascending = self.sorting
        ascending = tools.astype(ascending, tools.xp.int64)
        is_new = (ascending != tools.xp.roll(ascending, 1)) & (tools.arange(size, ascending) > 0)
        numbers = tools.ops.cumulative(
            is_new, "sum", 0, False, False, None, None, tools.xp.int64, None
        )
        return Segments(tools, tools.ops.take(numbers, inverse, 0), size).only(self.kept)

    def fold(self, values: Array, reduce: str = "sum", fill: float | None = None) -> Array:
        return self.tools.ops.segment_reduce(
            *self._operands(values), reduce, 1, None, None, fill, None, "drop", *self._gaps
        )

    def fold_rows(
        self,
        x: Array,
        rows: Array | None,
        heads: Heads,
        weights: Array | None,
        present: Array | None,
    ) -> Array:
        """Sum `weights[i] * x[:, rows[i]]`, with a weight for each head. `present` is like `x`."""
        tools, (outer, _, inner) = self.tools, x.shape
        options = (rows, weights, None, None, "drop", False)
        mask = None if present is None else heads.split(tools, present)
        total = tools.ops.segment_reduce(
            heads.split(tools, x), self.flat, self.count, False, "sum", 1, *options, mask
        )
        return heads.join(tools, total, outer).reshape((outer, self.count, inner))

    def deviation(self, values: Array, correction: float) -> Array:
        options = (1, correction, "drop", *self._gaps)
        return self.tools.ops.segment_std(*self._operands(values), *options)

    def tally(self, marks: Array) -> Array:
        """Sum zeros and ones."""
        return self.fold(marks)

    def softmax(self, values: Array) -> Array:
        operands = self._operands(self.filled(values, -math.inf))
        result = self.tools.ops.segment_softmax(*operands, 1, "drop")
        return self.filled(result.reshape(values.shape), 0)

    def others(self, factors: Array) -> Array:
        """Give each position the product of the other factors in its segment.

        Dividing the whole product would fail at zeros, infinities and underflow.
        """
        ops, (order, ranks, runs) = self.tools.ops, self.sorting
        ordered = ops.take(self.filled(factors, 1), order, 1)
        before, after = (
            ops.cumulative(ordered, "prod", 1, True, reverse, runs, None, None, None)
            for reverse in (False, True)
        )
        return ops.take(times(self.tools, before, after), ranks, 1)

    def filled(self, values: Array, number: float) -> Array:
        """Put that number in the gaps."""
        return values if self.present is None else self.tools.xp.where(self.present, values, number)

    def table(self, results: Array) -> Array:
        """Return the segments' results as rows that `flat` indexes."""
        return results

    def spread(self, results: Array) -> Array:
        """Give each position its segment's result, or 0."""
        return self.tools.ops.take(self.table(results), self.flat, 1)

    def scale(self, values: Array, results: Array) -> Array:
        """Multiply each position by its segment's result. The values may be overwritten."""
        if not self.tools.may_overwrite():
            return values * self.spread(results)
        table = self.table(results)
        for tile in self.tools.position_tiles(values):
            part = values[tile]
            part *= self.tools.ops.take(table, self.flat[tile[1]], 1)
        return values

    def without_dropped(self, values: Array) -> Array:
        """Put 0 at the dropped positions. The values may be overwritten."""
        return self.tools.zero_where(~self.kept[:, None], values, overwrite=True)

    @functools.cached_property
    def sorting(self) -> tuple[Array, Array, Array]:
        """The positions in stable order of their ids, the inverse of that, and the sorted ids."""
        ops = self.tools.ops
        order = ops.plan_part(self.ids, self.count, "order")
        ranks = self.tools.arange(order.shape[0], order)
        inverse = ops.scatter_elements(ranks, order, ranks, "none", 0, "drop")
        return order, inverse, ops.take(self.flat, order, 0)

    @property
    def _gaps(self) -> tuple[bool, Array | None]:
        return False, None if self.present is None else self._operands(self.present)[0]

    def _operands(self, values: Array) -> tuple[Array, Array, int, bool]:
        shaped = values.reshape((values.shape[0], *self.ids.shape, values.shape[2]))
        return shaped, self.ids, self.count, self.planned
