"""Registering operators and their gradients with PyTorch."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..._derivatives import Rule, Toolkit
from .. import _private
from .._watching import is_recorded, needs_dispatcher

Function = Callable[..., Any]

_LIBRARY = torch.library.Library("keyfold", "FRAGMENT")


class Operator:
    """An operator of `torch.ops.keyfold`. `fake` gives its result from shapes and types alone.

    Going through PyTorch's dispatcher costs more than a small kernel does, so a call on plain
    tensors that nothing intercepts runs the same kernel and gradient directly.
    """

    def __init__(self, schema: str, kernel: Function, fake: Function) -> None:
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.registered = getattr(torch.ops.keyfold, name).default
        parameters = _private.get_schema(f"keyfold::{name}", "").arguments
        self._names = [each.name for each in parameters]
        self._defaults = tuple(each.default_value for each in parameters)
        _LIBRARY.impl(name, self._with_defaults(kernel), "CompositeExplicitAutograd")
        torch.library.register_fake(self.registered, self._with_defaults(fake), lib=_LIBRARY)
        self._kernel = self._recorded = kernel
        self._transformed = self.registered

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return self.registered(*arguments)
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        arguments += self._defaults[len(arguments) :]
        if not needs_dispatcher(tensors):
            return (self._recorded if is_recorded(tensors) else self._kernel)(*arguments)
        if _private.are_transforms_active():
            return self._transformed(*arguments)
        return self.registered(*arguments)

    def _with_defaults(self, function: Function) -> Function:
        """The dispatcher leaves out last arguments that have their default values."""
        return lambda *arguments: function(*arguments, *self._defaults[len(arguments) :])

    def differentiate(self, rule: Rule, tools: Toolkit) -> None:
        save = partial(_save, self._names, rule)
        restore = partial(_run_backward, self._names, partial(rule.backward, tools))

        def run_and_save(ctx: Any, *arguments: Any) -> Tensor:
            result = self._kernel(*arguments)
            save(ctx, arguments, result)
            return result

        torch.library.register_autograd(self.registered, restore, setup_context=save, lib=_LIBRARY)
        self._recorded = self._autograd_function(forward=run_and_save, backward=restore)
        # torch.func takes only this slower form, which register_autograd does not make.
        self._transformed = self._autograd_function(
            forward=lambda *arguments: self.registered(*arguments),
            setup_context=save,
            backward=restore,
        )

    def _autograd_function(self, **methods: Function) -> Any:
        members = {name: staticmethod(method) for name, method in methods.items()}
        title = "Keyfold" + self.registered.overloadpacket.__name__.title().replace("_", "")
        made: Any = type(title, (torch.autograd.Function,), {**members, "generate_vmap_rule": True})
        return made.apply


def _save(names: list[str], rule: Rule, ctx: Any, inputs: Any, output: Tensor) -> None:
    call = dict(zip(names, inputs, strict=True))
    wanted = {
        name for name, each in call.items() if isinstance(each, Tensor) and each.requires_grad
    }
    kept = rule.keep(SimpleNamespace(**call), output, wanted)
    ctx.tensor_names = [name for name, value in kept.items() if isinstance(value, Tensor)]
    ctx.save_for_backward(*[kept.pop(name) for name in ctx.tensor_names])
    ctx.others = kept


def _run_backward(
    names: list[str], backward: Function, ctx: Any, grad: Tensor
) -> tuple[Tensor | None, ...]:
    tensors = dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
    wanted = {name for name, needed in zip(names, ctx.needs_input_grad, strict=False) if needed}
    gradients = backward(SimpleNamespace(**ctx.others, **tensors), grad, wanted)
    return tuple([gradients[name] if name in wanted else None for name in names])


@contextlib.contextmanager
def errors_named(where: str) -> Iterator[None]:
    """Make keyfold's errors name the function that the user called, in place of an inner one."""
    try:
        yield
    except (IndexError, MemoryError, TypeError, ValueError) as error:
        raise type(error)(f"{where}: {str(error).partition(': ')[2]}") from None


def size_from_data(example: Tensor, remedy: str) -> Any:
    """Return a symbolic size that only the operator's run can tell."""
    if example.is_meta:
        raise ValueError(remedy)
    return torch.library.get_ctx().new_dynamic_size()
