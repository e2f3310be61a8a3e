"""Segments that span the ranks, for the derivative rules of one process."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._derivatives.arithmetic import times
from .._derivatives.heads import Heads
from .._derivatives.nonlinear import softmax_backward
from .._derivatives.segments import Segments
from .._reductions import REDUCTIONS
from ..torch._ops.gradients import TOOLS
from ._autograd import Linear
from ._owners import pick
from ._reduction import Folder


def spanning(folder: Folder) -> Segments:
    return _Recorded(folder) if torch.is_grad_enabled() else _Spanning(folder)


class _Spanning(Segments):
    """Values are this rank's rows, and results the rows of the keys that it owns."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(TOOLS, folder.groups.slots, len(folder.groups.keys))
        self.sizes = folder.owners.totals
        self._folder = folder

    def fold(self, values: Tensor, reduce: str = "sum", fill: float | None = None) -> Tensor:
        # No row reads the result of an empty segment, so the fill does not matter.
        present = None if self.present is None else self.present[0]
        folded = self._folder.unrounded(REDUCTIONS[reduce], values[0], values.dtype, None, present)
        return folded[None]

    def fold_rows(
        self,
        x: Tensor,
        rows: Tensor | None,
        heads: Heads,
        weights: Tensor | None,
        present: Tensor | None,
    ) -> Tensor:
        if weights is None:
            return self.tally(x)
        products = times(TOOLS, heads.split(TOOLS, x), weights.to(x.dtype)[:, :, None])
        return self.with_gaps(present).fold(heads.join(TOOLS, products, 1).reshape(x.shape))

    def positions(self) -> Tensor:
        return super().positions() + self._folder.first_position

    def tally(self, marks: Tensor) -> Tensor:
        kept = self.filled(marks.bool(), False)[0]
        return self._folder.in_any_order(kept, "sum", torch.int64)[None]

    def softmax(self, values: Tensor) -> Tensor:
        values = self.filled(values, -math.inf)
        _, terms = self._folder.terms(REDUCTIONS["logsumexp"], values[0], values.dtype)
        shares = terms[None].div_(self.spread(self.fold(terms[None])))
        return self.filled(self.without_dropped(shares), 0)

    def others(self, factors: Tensor) -> Tensor:
        """The owner gets every factor, in as few columns at a time as fit about one shard."""
        owners, groups, ranks = self._folder.owners, self._folder.groups, self._folder.owners.ranks
        sends, receives = owners.per_owner(groups.counts), owners.per_sender(owners.entry_counts)
        (busiest,) = max(ranks.trade([[sum(receives)]] * ranks.size))
        keys = owners.entry_keys.repeat_interleave(owners.entry_counts)
        at_owner = Segments(TOOLS, keys, owners.owned)
        there = partial(ranks.exchange, sends=sends, receives=receives)
        back = partial(ranks.exchange, sends=receives, receives=sends)
        factors, width = self.filled(factors, 1), factors.shape[2]
        step = max(owners.limit * width // max(busiest, 1), 1)
        result = torch.zeros_like(factors)
        for first in range(0, width, step):
            part = slice(first, first + step)
            received = Linear.apply(there, back, pick(factors[0, :, part], groups.order))
            products = at_owner.others(received[None])[0]
            result[0, groups.order, part] = Linear.apply(back, there, products)
        return result

    def table(self, results: Tensor) -> Tensor:
        return self._folder.owners.fetch(results[0])[None]


class _Recorded(_Spanning):
    """The same for a higher derivative. Its table has a row for each position, so that the
    gradients of those rows are summed in the promised order, wherever the shards are cut."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        size = folder.groups.size
        self.ids = torch.where(self.kept, TOOLS.arange(size, self.ids), size)
        self.count = size

    def fold(self, values: Tensor, reduce: str = "sum", fill: float | None = None) -> Tensor:
        if reduce != "sum":  # The formulas take extremes only of constants.
            return super().fold(values, reduce, fill)
        terms = self.filled(values, 0)[0]
        return Linear.apply(self._folder.total, self._folder.spread, terms)[None]

    def softmax(self, values: Tensor) -> Tensor:
        return _Softmax.apply(self._folder, self.present, values)

    def table(self, results: Tensor) -> Tensor:
        return Linear.apply(self._folder.spread, self._folder.total, results[0])[None]


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, folder: Folder, present: Tensor | None, values: Tensor) -> Tensor:
        result = _Spanning(folder).with_gaps(present).softmax(values)
        ctx.folder = folder
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        (result,) = ctx.saved_tensors
        return None, None, softmax_backward(spanning(ctx.folder), result, grad, None)[0]
