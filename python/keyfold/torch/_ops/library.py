"""Registering operators with PyTorch, with their derivatives and their rules for vmap."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._derivatives import Rule, Toolkit
from .. import _private
from .._watching import is_recorded, needs_dispatcher
from .autograd import Node, has_tangent, run_below_autograd

Function = Callable[..., Any]

_LIBRARY = torch.library.Library("keyfold", "FRAGMENT")

TAGS = tuple(
    getattr(torch.Tag, name)
    for name in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, name)
)
"""An operator may wait for the GPU, so Inductor must end its CUDA graph before one."""


def define(library: torch.library.Library, schema: str, kernel: Function, fake: Function) -> Any:
    """Return a new operator without a gradient, which tracing does not look into."""
    name = library.define(schema, tags=TAGS)
    library.impl(name, kernel, "CompositeExplicitAutograd")
    registered = getattr(getattr(torch.ops, library.ns), name).default
    torch.library.register_fake(registered, fake, lib=library)
    return registered


class Operator:
    """An operator of `torch.ops.keyfold`. `fake` gives its result from shapes and types alone.

    Going through PyTorch's dispatcher costs more than a small kernel does, so a call on plain
    tensors that nothing intercepts runs the same kernel and gradient directly.
    """

    def __init__(self, schema: str, kernel: Function, fake: Function) -> None:
        self.name = _LIBRARY.define(schema, tags=TAGS)
        self.registered = getattr(torch.ops.keyfold, self.name).default
        parameters = _private.get_schema(f"keyfold::{self.name}", "").arguments
        self.names = [each.name for each in parameters]
        self._defaults = tuple(each.default_value for each in parameters)
        self._has_defaults = any(each.has_default_value() for each in parameters)
        self.fake = self._with_defaults(fake)
        self._kernel = self._recorded = kernel
        _LIBRARY.impl(self.name, self._with_defaults(kernel), "CompositeExplicitAutograd")
        torch.library.register_fake(self.registered, self.fake, lib=_LIBRARY)

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return self.registered(*arguments)
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        if needs_dispatcher(tensors) or _private.is_profiling():
            return self.registered(*arguments)
        run = self._recorded if is_recorded(tensors) else self._kernel
        return run(*self._completed(arguments))

    def differentiate(self, rule: Rule, tools: Toolkit) -> None:
        node = Node(self.name, self.names, rule, tools)
        self._recorded = node.around(self._kernel)
        self._register_autograd(node.autograd_kernel(self.registered))

    def decompose(self, steps: Function) -> None:
        """Let autograd and vmap follow `steps`, which give the kernel's result from other calls."""

        def autograd_kernel(keys: Any, *arguments: Any) -> Any:
            tensors = [each for each in arguments if isinstance(each, Tensor)]
            if is_recorded(tensors) or has_tangent(tensors):
                return steps(*arguments)
            return run_below_autograd(self.registered, keys, *arguments)

        self._recorded = steps
        self._register_autograd(autograd_kernel)
        _LIBRARY.impl(self.name, self._with_defaults(steps), "FuncTorchBatched")

    def vectorize(self, rule: Function) -> None:
        """Attach rule(size, axes, arguments), which returns the result and its batch axis."""

        def run(info: Any, axes: tuple[Any, ...], *given: Any) -> Any:
            arguments = self._completed(given)
            return rule(info.batch_size, (*axes, *[None] * (len(arguments) - len(axes))), arguments)

        torch.library.register_vmap(self.registered, run, lib=_LIBRARY)

    def _register_autograd(self, kernel: Function) -> None:
        def run(keys: Any, *arguments: Any) -> Any:
            return kernel(keys, *self._completed(arguments))

        _LIBRARY.impl(
            self.name, run if self._has_defaults else kernel, "Autograd", with_keyset=True
        )

    def _with_defaults(self, function: Function) -> Function:
        if not self._has_defaults:
            return function
        return lambda *arguments: function(*self._completed(arguments))

    def _completed(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The dispatcher leaves out last arguments that have their default values."""
        return arguments + self._defaults[len(arguments) :]


def size_from_data(example: Tensor, remedy: str) -> Any:
    """Return a symbolic size that only the operator's run can tell."""
    if example.is_meta:
        raise ValueError(remedy)
    return torch.library.get_ctx().new_dynamic_size()
