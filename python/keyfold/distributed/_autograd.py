"""Collective steps that autograd can differentiate any number of times."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Step = Callable[[Tensor], Tensor]
Steps = Callable[..., tuple[Tensor, ...]]


class Linear(torch.autograd.Function):
    """A linear step, given with its adjoint."""

    @staticmethod
    def forward(ctx: Any, step: Step, adjoint: Step, x: Tensor) -> Tensor:
        ctx.steps = adjoint, step
        return step(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, Linear.apply(*ctx.steps, grad)


class InStep(torch.autograd.Function):
    """Makes many collective steps one node of the graph.

    Autograd skips the nodes that a rank's own loss does not need, and the ranks would then fall out
    of step. So the backward pass runs the steps again, and differentiates all of them.
    """

    @staticmethod
    def forward(ctx: Any, steps: Steps, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.steps = steps
        ctx.save_for_backward(*inputs)
        return steps(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        found = iter(InStep.apply(_pulled_back(ctx.steps, len(inputs)), *inputs, *grads))
        return None, *[next(found) if is_inexact(each) else None for each in inputs]


def is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _pulled_back(steps: Steps, count: int) -> Steps:
    """Return what maps `count` inputs, and the outputs' gradients, to the inputs' gradients."""

    def pull(*arguments: Tensor) -> tuple[Tensor, ...]:
        is_recorded = torch.is_grad_enabled()
        with torch.enable_grad():
            inputs = [
                each.view_as(each)
                if is_recorded
                else each.detach().requires_grad_(is_inexact(each))
                for each in arguments[:count]
            ]
            pairs = zip(steps(*inputs), arguments[count:], strict=True)
            ends, seeds = zip(*[pair for pair in pairs if pair[0].requires_grad], strict=True)
            sources = list(filter(is_inexact, inputs))
            found = torch.autograd.grad(
                ends, sources, seeds, create_graph=is_recorded, materialize_grads=True
            )
        return tuple(found if is_recorded else map(torch.detach, found))

    return pull
