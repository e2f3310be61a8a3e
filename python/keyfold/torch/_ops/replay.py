"""A traced body as PyTorch operations, for the transforms that must see each of them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ... import _core
from ..._adapters import adapter_named
from ..._fuse.gradient import refuse_opaque
from ..._fuse.loop import Loop


def _slice(x: Tensor, axis: int, start: int, stop: int, step: int) -> Tensor:
    chosen = range(x.shape[axis])[start:stop:step]
    if not chosen:
        return x.narrow(axis, 0, 0)
    span = x.narrow(axis, min(chosen[0], chosen[-1]), abs(chosen[-1] - chosen[0]) + 1)
    key = (*[slice(None)] * (axis % x.dim()), slice(None, None, min(abs(step), x.shape[axis])))
    return (span.flip(axis) if step < 0 else span)[key]


def _expand_dims(x: Tensor, *axes: int) -> Tensor:
    for axis in sorted(each % (x.dim() + len(axes)) for each in axes):
        x = x.unsqueeze(axis)
    return x


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, keep, *axes: function(x, axes or tuple(range(x.dim())), bool(keep)).to(x.dtype)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if not torch.amp.is_autocast_available(a.device.type):
        return a @ b
    with torch.autocast(a.device.type, enabled=False):  # The trace holds autocast's casts.
        return a @ b


class _Opaque(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> NoReturn:
        refuse_opaque()

    jvp = backward


_SPECIAL: dict[str, Callable[..., Tensor]] = {
    "matmul": _matmul,
    "no_grad": torch.no_grad()(torch.clone),
    "opaque": _Opaque.apply,
    "raise to": torch.pow,
    "silu": functional.silu,
    "softplus": functional.softplus,
    "softmax": lambda x, *axes: x.softmax(axes[0] if axes else 0),
    "normal_cdf": torch.special.ndtr,
    "floor_divide": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "whole min": lambda x, *where: _reduction(torch.amin)(x, *where) if where else x.min(),
    "whole max": lambda x, *where: _reduction(torch.amax)(x, *where) if where else x.max(),
    "first min": lambda x, keep, axis: x.min(axis, bool(keep)).values,
    "first max": lambda x, keep, axis: x.max(axis, bool(keep)).values,
    "divide": _divide,
    "power": torch.pow,
    "equal": torch.eq,
    "invert": torch.bitwise_not,
    "sum": _reduction(torch.sum),
    "mean": _reduction(torch.mean),
    "min": _reduction(torch.amin),
    "max": _reduction(torch.amax),
    "reshape": lambda x, *lengths: x.reshape(lengths),
    "transpose": lambda x, *axes: x.permute(axes or tuple(reversed(range(x.dim())))),
    "slice": _slice,
    "expand_dims": _expand_dims,
    "squeeze": lambda x, *axes: x.squeeze(axes) if axes else x.squeeze(),
    "broadcast": lambda x, *lengths: x.expand(lengths),
    "concatenate": lambda *parts: torch.cat(parts[:-1], parts[-1]),
}
"""Each takes the operands and then the attributes. The other operations have PyTorch's names."""


def as_tensor(array: Any, device: torch.device) -> Tensor:
    if isinstance(array, Tensor):
        return array
    if isinstance(array, _core.Tensor):
        array = array.to(copy=True)
    elif isinstance(array, np.ndarray):
        array = _core.Tensor(array.astype(array.dtype.newbyteorder("="), order="C"))
    # That is how PyTorch's tracers learn of a tensor that no operation made.
    return torch.ops.aten.lift_fresh(adapter_named("torch").adopt(array)).to(device)


class Replay:
    """The body of a loop, given its captures."""

    def __init__(self, loop: Loop, captures: Sequence[Tensor], device: torch.device) -> None:
        self._loop = loop
        self._fixed = dict(enumerate(captures, loop.num_arrays - len(captures)))
        needed = set(loop.results)
        self._operations: list[int] = []
        for number in reversed(range(loop.num_arrays, len(loop.records))):
            op, _, operands, attributes, _ = loop.records[number]
            if number in needed and op == "constant":
                self._fixed[number] = as_tensor(attributes, device)
            elif number in needed:
                self._operations.append(number)
                needed.update(operands)

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        values = {**dict(enumerate(arguments)), **self._fixed}
        for number in reversed(self._operations):
            op, kind, operands, attributes, _ = self._loop.records[number]
            given = [values[each] for each in operands]
            if op == "cast":
                values[number] = given[0].to(getattr(torch, kind))
            else:
                values[number] = (_SPECIAL.get(op) or getattr(torch, op))(*given, *attributes)
        return tuple(values[number] for number in self._loop.results)
