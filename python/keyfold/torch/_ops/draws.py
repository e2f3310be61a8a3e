"""Finds random draws in a body whose tensors have no data to compare, as under torch.export."""

from typing import Any

import torch
from torch import Tensor

from ..._fuse import Trace
from ..._fuse.glimpse import Glimpse
from ..._fuse.graph import type_name
from .. import _private


class _Watcher(_private.DispatchMode):
    """Notes the operations that PyTorch itself runs while a body is traced."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Any] = []
        self.is_pure = True
        self._made: dict[int, Any] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_own = bool(args) and id(args[0]) in self._made
        is_writing_outside = _private.is_mutating(op) and not (
            is_own and "out" not in (kwargs or ())
        )
        if is_writing_outside or torch.Tag.nondeterministic_seeded in op.tags:
            self.is_pure = False
        self.calls.append((op, _summary([args, kwargs])))
        result = op(*args, **(kwargs or {}))
        if is_own or not op.is_view:
            self._made[id(result)] = result
        return result


def _summary(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_summary(each) for each in value]
    if not isinstance(value, Tensor):
        return repr(value)
    return Glimpse(value, type_name(value.dtype)).seen


def is_repeatable(trace: Trace) -> bool:
    """Tell whether the tensors that the body makes for itself are the same at each step."""
    if not trace.is_repeatable:
        first, second = _Watcher(), _Watcher()
        for watcher in (first, second):
            with watcher:
                trace.again()
        trace.is_repeatable = first.is_pure and first.calls == second.calls
    return trace.is_repeatable
