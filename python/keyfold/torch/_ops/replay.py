"""A traced body as PyTorch operations, which carry gradients where NumPy's do not."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import _core
from ..._adapters import adapter_named
from ..._fuse import Trace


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


_SPECIAL: dict[str, Callable[..., Tensor]] = {
    "matmul": _matmul,
    "clip by maximum": lambda x, low: x.clamp(min=low),
    "clip by minimum": lambda x, high: x.clamp(max=high),
    "clip by maximum and minimum": torch.clamp,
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


def _as_tensor(array: Any, device: torch.device) -> Tensor:
    if isinstance(array, Tensor):
        return array
    if isinstance(array, _core.Tensor):
        array = array.to(copy=True)
    elif isinstance(array, np.ndarray):
        array = _core.Tensor(array.astype(array.dtype.newbyteorder("="), order="C"))
    return adapter_named("torch").adopt(array).to(device)


class Replay:
    def __init__(self, trace: Trace, captures: Sequence[Any]) -> None:
        self._records = trace.graph.records
        self._results = trace.results
        self._captures = captures
        self._fixed: dict[int, Tensor] | None = None
        needed = set(self._results)
        for number in reversed(range(len(self._records))):
            if number in needed:
                needed.update(self._records[number].operands)
        self._needed = sorted(needed)

    def _load_fixed(self, device: torch.device) -> dict[int, Tensor]:
        captures = iter(self._captures)
        arrays = {
            number: next(captures) if op == "capture" else attributes
            for number, (op, _, _, attributes) in enumerate(self._records)
            if op in ("capture", "constant")
        }
        return {each: _as_tensor(arrays[each], device) for each in self._needed if each in arrays}

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        if self._fixed is None:
            self._fixed = self._load_fixed(arguments[-1].device)
        values = {**dict(enumerate(arguments)), **self._fixed}
        for number in self._needed:
            if number in values:
                continue
            op, kind, operands, attributes = self._records[number]
            given = [values[each] for each in operands]
            if op == "cast":
                values[number] = given[0].to(getattr(torch, kind))
            else:
                function = op if callable(op) else _SPECIAL.get(op) or getattr(torch, op)
                values[number] = function(*given, *attributes)
        return tuple(values[number] for number in self._results)


def replay_anew(trace: Trace) -> Callable[..., tuple[Tensor, ...]]:
    """Return a step that traces the body again, so that each has its own random draws."""

    def step(*arguments: Tensor) -> tuple[Tensor, ...]:
        fresh = trace.again()
        return Replay(fresh, fresh.captures)(*arguments)

    return step
