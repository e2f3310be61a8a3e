"""Ids as the gradients use them: folding values by segment, and spreading results back."""

import dataclasses
import functools

import torch
from torch import Tensor

from . import operators, plans

TILE_ELEMENTS = 1 << 20
"""A temporary of this size stays in the cache, and is worth the Python around it."""


def position_tiles(values: Tensor) -> list[slice]:
    outer, positions, inner = values.shape
    step = max(TILE_ELEMENTS // max(outer * inner, 1), 1)
    return [slice(first, first + step) for first in range(0, positions, step)]


def in_range(ids: Tensor, limit: int) -> Tensor:
    ids = ids.long()
    return (ids >= 0) & (ids < limit)


@dataclasses.dataclass
class Segments:
    """Ids of any shape, for values shaped (outer, positions, inner). Bad ones are dropped."""

    ids: Tensor
    count: int
    planned: bool = False

    @property
    def flat(self) -> Tensor:
        return self.ids.reshape(self.ids.numel())

    @functools.cached_property
    def kept(self) -> Tensor:
        return in_range(self.flat, self.count)

    @functools.cached_property
    def sizes(self) -> Tensor:
        if self.planned:
            return plans.plan_part(self.ids, self.count, "counts")
        return operators.int_bincount(self.ids, 0, self.count, torch.int64, "drop")

    @functools.cached_property
    def sorting(self) -> tuple[Tensor, Tensor, Tensor]:
        """The positions in stable order of their ids, the inverse of that, and the sorted ids."""
        order = plans.plan_part(self.ids, self.count, "order")
        ranks = torch.arange(order.shape[0], device=order.device)
        return order, ranks.scatter(0, order, ranks), operators.take(self.flat, order, 0)

    def grouped(self) -> "Segments":
        """Return the same segments with a Plan, for many folds."""
        if self.planned:
            return self
        return Segments(plans.plan(self.ids, self.count, "drop", "Plan")[0], self.count, True)

    def only(self, kept: Tensor) -> "Segments":
        """Drop the flat positions that are not `kept`."""
        return Segments(torch.where(kept, self.flat.long(), -1), self.count)

    def fold(self, values: Tensor, reduce: str = "sum", fill: float | None = None) -> Tensor:
        return operators.segment_reduce(
            *self._operands(values), reduce, 1, None, None, fill, None, "drop"
        )

    def softmax(self, values: Tensor) -> Tensor:
        return operators.segment_softmax(*self._operands(values), 1, "drop").reshape(values.shape)

    def spread(self, results: Tensor) -> Tensor:
        """Give each position its segment's result, or 0."""
        return operators.take(results, self.flat, 1)

    def scale(self, values: Tensor, results: Tensor) -> Tensor:
        """Multiply each position by its segment's result, in place unless autograd is recording."""
        if torch.is_grad_enabled():
            return values * self.spread(results)
        for tile in position_tiles(values):
            values[:, tile].mul_(operators.take(results, self.flat[tile], 1))
        return values

    def _operands(self, values: Tensor) -> tuple[Tensor, Tensor, int, bool]:
        shaped = values.reshape(values.shape[0], *self.ids.shape, values.shape[2])
        return shaped, self.ids, self.count, self.planned
