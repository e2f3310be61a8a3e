"""The backward pass, with the steps and the roundings that it has in one process."""

import math
from typing import Any

import torch
from torch import Tensor

from .._autograd import operators
from .._autograd.arithmetic import accumulator, cast, mark_ties, share
from .._autograd.linear import carry
from .._plan import Plan
from .._segment import segment_reduce
from ._owners import pick
from ._reduction import Reduction

Gradients = tuple[Tensor | None, Tensor | None]


class Differentiated(torch.autograd.Function):
    """`anchor` decides whether there is a backward pass, in which every rank takes part."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weights: Tensor | None,
        anchor: Tensor,
        reduction: Reduction,
        replicate: bool,
    ) -> Tensor:
        ctx.reduction, ctx.replicate = reduction, replicate
        ctx.x_shape, ctx.x_dtype = x.shape, x.dtype
        needs_x = reduction.reduce not in ("sum", "mean") or ctx.needs_input_grad[1]
        ctx.save_for_backward(x if needs_x else None, weights)
        with torch.autocast(x.device.type, enabled=False):
            owned = reduction.run(x, weights)
        owners = reduction.owners
        return owners.ranks.assemble(owned, owners.length) if replicate else owned

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        reduction, (x, weights) = ctx.reduction, ctx.saved_tensors
        if ctx.replicate:
            grad = grad.narrow(0, reduction.owners.first_key, reduction.owners.owned)
        with torch.autocast(grad.device.type, enabled=False):
            if reduction.reduce in ("sum", "mean"):
                return *_linear(ctx, reduction, grad, x, weights), None, None, None
            formula = {"prod": _product, "logsumexp": _logsumexp}.get(reduction.reduce, _extreme)
            return cast(formula(reduction, grad, x), x.dtype), None, None, None, None


def _linear(
    ctx: Any, reduction: Reduction, grad: Tensor, x: Tensor, weights: Tensor | None
) -> Gradients:
    working = accumulator(grad.dtype, ctx.x_dtype)
    if reduction.reduce == "mean":
        grad = reduction.per_contribution(grad.to(working))
    grad, slots = reduction.owners.fetch(grad), reduction.groups.slots
    cut = 1 if weights is None else weights.ndim
    heads, depth = math.prod(ctx.x_shape[1:cut]), math.prod(ctx.x_shape[cut:])
    grad = grad.view(1, len(grad), heads, depth)
    grad_x = grad_weights = None
    if ctx.needs_input_grad[0]:
        scales = None if weights is None else weights.reshape(len(slots), heads).conj()
        grad_x = carry(grad, slots, None, len(slots), scales, ctx.x_dtype).reshape(ctx.x_shape)
    if weights is not None and ctx.needs_input_grad[1]:
        products = operators.dot(
            grad.conj(), slots, x.reshape(1, len(x), heads, depth), None, working
        )
        grad_weights = cast(products.conj(), weights.dtype).reshape(weights.shape)
    return grad_x, grad_weights


def _extreme(reduction: Reduction, grad: Tensor, x: Tensor) -> Tensor:
    working = reduction.accumulator(x)
    extremes = reduction.spread(reduction.in_any_order(x, reduction.reduce, working))
    hits = mark_ties(extremes, x.to(working))
    ties = reduction.in_any_order(hits.bool(), "sum", torch.int64)
    return hits.mul_(reduction.spread(share(grad.to(working), ties)))


def _logsumexp(reduction: Reduction, grad: Tensor, x: Tensor) -> Tensor:
    _, terms, totals = reduction.exponentials(x)
    softmax = terms.div_(reduction.spread(totals))
    softmax[reduction.groups.slots == len(reduction.groups.keys)] = 0
    return reduction.spread(grad.to(softmax.dtype)).mul_(softmax)


def _product(reduction: Reduction, grad: Tensor, x: Tensor) -> Tensor:
    """A factor's gradient takes running products from both ends of its segment.

    So the owner gets every factor, in as few columns at a time as keep it near one shard's size.
    """
    owners, order, ranks = reduction.owners, reduction.groups.order, reduction.owners.ranks
    sends = owners.per_owner(reduction.groups.counts)
    receives = owners.per_sender(owners.entry_counts)
    (busiest,) = max(ranks.trade([[sum(receives)]] * ranks.size))
    plan = Plan(owners.entry_keys.repeat_interleave(owners.entry_counts), owners.owned)
    width = math.prod(x.shape[1:])
    step = max(owners.limit * width // max(busiest, 1), 1)
    columns, grad = x.reshape(len(x), width), grad.reshape(len(grad), width)
    result = torch.zeros_like(columns)
    for first in range(0, width, step):
        part = slice(first, first + step)
        factors = ranks.exchange(pick(columns[:, part], order), sends, receives)
        with torch.enable_grad():
            product = segment_reduce(factors.requires_grad_(), plan, None, "prod", dtype=grad.dtype)
        (by_factor,) = torch.autograd.grad(product, factors, grad[:, part])
        result[order, part] = ranks.exchange(by_factor, receives, sends)
    return result.reshape(x.shape)
