"""The backward pass: the rules of one process, on segments that span the ranks."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._derivatives.arithmetic import accumulator, cast
from .._derivatives.nonlinear import FORMULAS
from .._derivatives.segment_rules import keep_reduction, linear_backward
from .._derivatives.segments import Segments
from .._reductions import REDUCTIONS, Reduction
from ..torch._ops.gradients import TOOLS
from ._owners import pick
from ._reduction import Folder


class Differentiated(torch.autograd.Function):
    """`anchor` decides whether there is a backward pass, in which every rank takes part."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weights: Tensor | None,
        anchor: Tensor,
        folder: Folder,
        rule: Reduction,
        empty: Tensor,
        replicate: bool,
    ) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            owned = folder.reduce(rule, x, weights, empty)
        needs = zip(("x", "weights"), ctx.needs_input_grad, strict=False)
        ctx.wanted = {name for name, needed in needs if needed}
        # Of the ids, the rule reads only their rank.
        call = {"x": x, "ids": folder.groups.keys, "planned": False, "weights": weights}
        ctx.kept = keep_reduction(SimpleNamespace(**call, reduce=rule.name), owned, ctx.wanted)
        ctx.save_for_backward(ctx.kept.pop("x"), ctx.kept.pop("weights"))
        ctx.folder, ctx.replicate = folder, replicate
        return folder.owners.ranks.assemble(owned, folder.owners.length) if replicate else owned

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weights), owners = ctx.saved_tensors, ctx.folder.owners
        kept, segments = SimpleNamespace(**ctx.kept, x=x, weights=weights), _Spanning(ctx.folder)
        if ctx.replicate:
            grad = grad.narrow(0, owners.first_key, owners.owned)
        with torch.autocast(grad.device.type, enabled=False):
            if REDUCTIONS[kept.reduce].is_linear:
                gradients = linear_backward(segments, kept, grad, ctx.wanted, None)
            else:
                gradients = {"x": _by_formula(segments, kept, grad)}
        return gradients.get("x"), gradients.get("weights"), *[None] * 5


def _by_formula(segments: Segments, kept: SimpleNamespace, grad: Tensor) -> Tensor:
    working = accumulator(TOOLS, kept.x_dtype, grad.dtype)
    x, grad = (each.reshape(1, len(each), kept.layout[3]).to(working) for each in (kept.x, grad))
    grad_x, _ = FORMULAS[kept.reduce](segments, x, grad, None)
    return cast(TOOLS, grad_x, kept.x_dtype).reshape(kept.x_shape)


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
        width = factors.shape[2]
        step = max(owners.limit * width // max(busiest, 1), 1)
        result = torch.zeros_like(factors)
        for first in range(0, width, step):
            part = slice(first, first + step)
            received = ranks.exchange(pick(factors[0, :, part], groups.order), sends, receives)
            products = at_owner.others(received[None])[0]
            result[0, groups.order, part] = ranks.exchange(products, receives, sends)
        return result

    def table(self, results: Tensor) -> Tensor:
        return self._folder.owners.fetch(results[0])[None]
