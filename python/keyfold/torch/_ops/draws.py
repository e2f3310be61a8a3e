"""Finds random draws in a body whose tensors have no data to compare, as under torch.export."""

from typing import Any

import torch
from torch import Tensor

from ..._fuse import Trace
from ..._fuse.glimpse import Glimpse
from ..._fuse.graph import type_name
from .. import _private


def _summary(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_summary(each) for each in value]
    if not isinstance(value, Tensor):
        return repr(value)
    return Glimpse(value, type_name(value.dtype)).seen


def is_repeatable(trace: Trace) -> bool:
    trace.is_repeatable = trace.is_repeatable or _makes_the_same_again(trace)
    return trace.is_repeatable


def _makes_the_same_again(trace: Trace) -> bool:
    """Tell whether the tensors that the body makes for itself are the same at each step."""

    class Watcher(_private.DispatchMode):
        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            is_impure = torch.Tag.nondeterministic_seeded in op.tags or _private.is_mutating(op)
            # A new object equals no other.
            calls[-1].append(object() if is_impure else (op, _summary([args, kwargs])))
            return op(*args, **(kwargs or {}))

    calls: list[list[Any]] = []
    for _ in range(2):
        calls.append([])
        with Watcher():
            trace.again()
    return calls[0] == calls[1]
