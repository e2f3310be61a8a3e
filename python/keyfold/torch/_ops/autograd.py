"""A derivative rule as a node of autograd's graph, in reverse and forward mode.

torch.func passes a call down through its transforms, and each one that differentiates runs the
operator's Autograd kernel. That kernel records one node and passes the call on, as those of
PyTorch's own operators do. So transforms nest in any order, in graphs as in eager code.
`torch.library.register_autograd` gives neither that nor forward mode.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..._derivatives import Rule, Toolkit
from .. import _private
from .._watching import is_recorded

_Function = Callable[..., Any]
_LEVEL = 0  # Forward mode has no other. A compiled graph enters it unknown to Python.


def has_tangent(tensors: list[Tensor]) -> bool:
    if not _private.is_forward_grad_enabled():
        return False
    inexact = (each for each in tensors if each.is_floating_point() or each.is_complex())
    return any(_private.unpack_dual(each, _LEVEL).tangent is not None for each in inexact)


def run_below_autograd(operator: Any, keys: Any, *arguments: Any) -> Any:
    with _private.below_autograd():
        return operator.redispatch(keys & _private.after_autograd_keys, *arguments)


class Node:
    """For the operator `name`, whose arguments have those `names`."""

    def __init__(self, name: str, names: list[str], rule: Rule, tools: Toolkit) -> None:
        self._name, self._names, self._rule, self._tools = name, names, rule, tools

    def around(self, kernel: _Function) -> _Function:
        """Return a function that runs the kernel on plain tensors, and records it."""

        def forward(ctx: Any, *arguments: Any) -> Tensor:
            result = kernel(*arguments)
            self._save_for_backward(ctx, arguments, result)
            return result

        return self._function(torch.autograd.Function, forward=forward, backward=self._backward)

    def autograd_kernel(self, operator: Any) -> _Function:
        def forward(ctx: Any, *given: Any) -> Tensor:
            *arguments, (keys, records, pushes, is_dual) = given
            # A Function turns both modes off, but the transforms further out need them.
            with torch.set_grad_enabled(records), _private.set_forward_grad_enabled(pushes):
                result = run_below_autograd(operator, keys, *arguments)
            ctx.set_materialize_grads(False)
            if records:
                self._save_for_backward(ctx, arguments, result)
            if is_dual:
                call = dict(zip(self._names, arguments, strict=True))
                tensors, ctx.dual_names, ctx.options = _parted(call)
                ctx.save_for_forward(result, *tensors)
            return result

        def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
            return *self._backward(ctx, grad), None

        methods: dict[str, _Function] = {
            "forward": forward,
            "backward": backward,
            "jvp": self._tangent,
        }
        plain = self._function(torch.autograd.Function, **methods)
        # A plain Function would hand the call to torch.func, from which it has just come.
        at_one_level = self._function(_private.single_level_function(), **methods)

        def run(keys: Any, *arguments: Any) -> Tensor:
            tensors = [each for each in arguments if isinstance(each, Tensor)]
            is_dual = has_tangent(tensors)
            if not (is_dual or is_recorded(tensors)):
                return run_below_autograd(operator, keys, *arguments)
            modes = (torch.is_grad_enabled(), _private.is_forward_grad_enabled())
            if not _private.are_transforms_active():
                return plain(*arguments, (keys, *modes, is_dual))
            with _private.one_level_at_a_time():
                return at_one_level(*arguments, (keys, *modes, is_dual))

        return run

    def _function(self, base: type, **methods: _Function) -> _Function:
        title = "Keyfold" + self._name.title().replace("_", "")
        members = {name: staticmethod(method) for name, method in methods.items()}
        made: Any = type(title, (base,), members)
        return made.apply

    def _save_for_backward(self, ctx: Any, arguments: Any, result: Tensor) -> None:
        call = dict(zip(self._names, arguments, strict=True))
        wanted = {
            name for name, each in call.items() if isinstance(each, Tensor) and each.requires_grad
        }
        kept = self._rule.keep(SimpleNamespace(**call), result, wanted)
        tensors, ctx.tensor_names, ctx.others = _parted(kept)
        ctx.save_for_backward(*tensors)

    def _backward(self, ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(self._names)
        tensors = dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        needs = zip(self._names, ctx.needs_input_grad, strict=False)
        wanted = {name for name, needed in needs if needed}
        kept = SimpleNamespace(**ctx.others, **tensors)
        gradients = self._rule.backward(self._tools, kept, grad, wanted)
        return tuple([gradients[name] if name in wanted else None for name in self._names])

    def _tangent(self, ctx: Any, *given: Tensor | None) -> Tensor | None:
        if self._rule.tangent is None:
            raise NotImplementedError(f"{self._name}: it has no forward mode; use reverse mode")
        pairs = zip(self._names, given, strict=False)
        tangents = {name: each for name, each in pairs if each is not None}
        # Forward mode must be on for a jvp further out, so this one's tangents are taken off.
        with _private.set_forward_grad_enabled(True):
            result, *primals = map(_primal, ctx.saved_tensors)
            if not (result.is_floating_point() or result.is_complex()):
                return None
            call = SimpleNamespace(**ctx.options, **dict(zip(ctx.dual_names, primals, strict=True)))
            return self._rule.tangent(self._tools, call, result, tangents)


def _primal(tensor: Tensor) -> Tensor:
    return _private.unpack_dual(tensor, _LEVEL).primal


def _parted(values: dict[str, Any]) -> tuple[list[Tensor], list[str], dict[str, Any]]:
    """Take the tensors out of `values`. Return them, their names, and what is left."""
    names = [name for name, value in values.items() if isinstance(value, Tensor)]
    return [values.pop(name) for name in names], names, values
