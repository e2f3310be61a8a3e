"""Segments that span the ranks, for the derivative rules of one process."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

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
        return self._folder.unrounded(REDUCTIONS[reduce], values[0], values.dtype)[None]

    def tally(self, marks: Tensor) -> Tensor:
        return self._folder.in_any_order(marks[0].bool(), "sum", torch.int64)[None]

    def softmax(self, values: Tensor) -> Tensor:
        _, terms = self._folder.terms(REDUCTIONS["logsumexp"], values[0], values.dtype)
        return self.without_dropped(terms[None].div_(self.spread(self.fold(terms[None]))))

    def others(self, factors: Tensor) -> Tensor:
        """The owner gets every factor, in as few columns at a time as fit about one shard."""
        owners, groups, ranks = self._folder.owners, self._folder.groups, self._folder.owners.ranks
        sends, receives = owners.per_owner(groups.counts), owners.per_sender(owners.entry_counts)
        (busiest,) = max(ranks.trade([[sum(receives)]] * ranks.size))
        keys = owners.entry_keys.repeat_interleave(owners.entry_counts)
        at_owner = Segments(TOOLS, keys, owners.owned)
        there = partial(ranks.exchange, sends=sends, receives=receives)
        back = partial(ranks.exchange, sends=receives, receives=sends)
        width = factors.shape[2]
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
        return Linear.apply(self._folder.total, self._folder.spread, values[0])[None]

    def softmax(self, values: Tensor) -> Tensor:
        return _Softmax.apply(self._folder, values)

    def table(self, results: Tensor) -> Tensor:
        return Linear.apply(self._folder.spread, self._folder.total, results[0])[None]


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, folder: Folder, values: Tensor) -> Tensor:
        result = _Spanning(folder).softmax(values)
        ctx.folder = folder
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (result,) = ctx.saved_tensors
        return None, softmax_backward(spanning(ctx.folder), result, grad, None)[0]
