"""Registering operators and their gradients with PyTorch."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Any]

_LIBRARY = torch.library.Library("keyfold", "FRAGMENT")


def define(schema: str, run: Function, fake: Function) -> Any:
    """Return a new operator. `fake` gives its result from shapes and types alone."""
    # torch.library.custom_op would import the compiler, and add to the cost of every call.
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.keyfold, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    return operator


def sealed(schema: str, fake: Function) -> Callable[[Function], Function]:
    """Hide a gradient's arithmetic from compilers, which may fuse or approximate it.

    The function runs in the open when autograd is recording it for a higher derivative.
    """

    def decorate(formula: Function) -> Function:
        operator = define(schema, formula, fake)
        return lambda *arguments: (formula if torch.is_grad_enabled() else operator)(*arguments)

    return decorate


def differentiate(
    operator: Any, keep: Callable[..., dict[str, Any]], backward: Callable[..., dict[str, Any]]
) -> None:
    """Give an operator its gradient.

    `keep(call, result)` picks what to save from the call's named arguments.
    `backward(kept, grad, wanted)` returns gradients by name, at least the `wanted` ones.
    """
    names = [argument.name for argument in operator._schema.arguments]

    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        kept = keep(SimpleNamespace(**dict(zip(names, inputs, strict=True))), output)
        ctx.tensor_names = [name for name, value in kept.items() if isinstance(value, Tensor)]
        ctx.save_for_backward(*[kept.pop(name) for name in ctx.tensor_names])
        ctx.others = kept

    def run_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tensors = dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        wanted = {name for name, needed in zip(names, ctx.needs_input_grad, strict=True) if needed}
        gradients = backward(SimpleNamespace(**ctx.others, **tensors), grad, wanted)
        return tuple(gradients[name] if name in wanted else None for name in names)

    torch.library.register_autograd(operator, run_backward, setup_context=save, lib=_LIBRARY)


def size_from_data(example: Tensor, remedy: str) -> Any:
    """Return a symbolic size that only the operator's run can tell."""
    if example.is_meta:
        raise ValueError(remedy)
    return torch.library.get_ctx().new_dynamic_size()
