"""`scan` on tensors that PyTorch has to see. Dynamo traces `scan`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ... import _core
from ..._fuse import Fused, Trace
from .._watching import needs_torch
from . import fused
from .arguments import Arguments
from .unrolled import Tensors, unrolled


def scan(
    body: Any, states: Sequence[Any], inputs: Sequence[Any], *options: Any
) -> tuple[Tensors, Tensors]:
    """Take a plain body, a fused one's trace, or under Dynamo the fused body itself."""
    is_traced = isinstance(body, Trace)
    captures = tuple(body.captures) if is_traced else ()
    if is_traced and not needs_torch((*states, *inputs, *captures)):
        return _core.scan(body, states, inputs, *options)
    call = Arguments("scan", *states, *inputs, *captures)
    states = _tensors(call, states, "states")
    inputs = _tensors(call, inputs, "inputs")
    if is_traced:
        return fused.scan(call, body, states, inputs, options)
    if isinstance(body, Fused):
        from . import outlined  # It loads Dynamo, which takes seconds.

        return outlined.scan(call, body.body, states, inputs, options)
    return unrolled(call, body, states, inputs, *options)


def _tensors(call: Arguments, arrays: Sequence[Any], name: str) -> list[Tensor]:
    return [call.array(each, f"{name}[{index}]") for index, each in enumerate(arrays)]
