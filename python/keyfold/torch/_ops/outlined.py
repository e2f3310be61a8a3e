"""A fused scan under Dynamo, which cannot follow a body's call on stand-ins.

Dynamo instead turns one step into a graph of its own, between the calls `_enter` and `_leave`. That
way it finds and guards all that the body reads from outside. This outline is then fused as a body.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from ..._fuse import Trace, as_tuple, describe
from ..._fuse.gradient import refuse_opaque
from ..._fuse.repeats import refuse_change
from ..._scan import traced
from .. import _private
from . import fused
from .arguments import Arguments
from .draws import is_repeatable
from .library import Function
from .outline_body import OutlineBody, trace_for_any_batch
from .unrolled import Tensors, check_unchanged, in_step_order, placements, run_step, unrolled


def scan(
    call: Arguments, body: Function, states: list[Tensor], inputs: list[Tensor], options: Any
) -> tuple[Tensors, Tensors]:
    def outline() -> Sequence[Tensor]:
        if not torch.compiler.is_dynamo_compiling():  # Dynamo has given up on the body.
            return _run(traced(body, states, inputs, options), states, inputs, options)
        return _leave(as_tuple(body(*_enter(states, inputs, options))), states, inputs, options)

    results = _private.call_outlined(_fuse_outline, outline)
    return tuple(results[: len(states)]), tuple(results[len(states) :])


@torch.compiler.allow_in_graph
def _enter(states: list[Tensor], inputs: list[Tensor], options: Any) -> list[Tensor]:
    """Return tensors like a step's arguments."""
    sequences = in_step_order(Arguments("scan", *inputs, *states), inputs, *options[:2])
    slices = [each.sum(0, dtype=each.dtype) for each in sequences]
    return [*[each.clone() for each in states], *slices]


@torch.compiler.allow_in_graph
def _leave(returned: Any, states: list[Tensor], inputs: list[Tensor], options: Any) -> list[Tensor]:
    """Return tensors like the scan's results."""
    call, count = Arguments("scan", *inputs), len(states)
    returned = [x if isinstance(x, Tensor) else _like(x, inputs[0]) for x in returned]
    results = run_step(call, lambda *_: returned, states, (), 0)
    check_unchanged(results[:count], states, "state", 0)
    steps = in_step_order(call, inputs, *options[:2])[0].shape[0]
    made = [each.new_empty(each.shape) for each in states]
    for value, axis, _ in placements(call, results[count:], *options[2:]):
        shape = list(value.shape)
        shape.insert(axis % (len(shape) + 1), steps)
        made.append(value.new_empty(shape))
    # As in eager mode, every float result needs a gradient if anything does.
    tie = sum(each.sum().abs() for each in (*results, *states, *inputs) if each.requires_grad)
    return [(x + tie).to(x.dtype) if x.is_floating_point() or x.is_complex() else x for x in made]


def _like(number: Any, neighbour: Tensor) -> Tensor:
    shape, kind = describe(number, "a result")
    return neighbour.new_empty(shape, dtype=getattr(torch, kind))


def _run(trace: Trace, states: list[Tensor], inputs: list[Tensor], options: Any) -> Tensors:
    finals, outputs = fused.scan(Arguments("scan", *inputs), trace, states, inputs, options)
    return (*finals, *outputs)


def _trace_if_possible(
    body: OutlineBody, states: list[Tensor], inputs: list[Tensor], options: Any
) -> Trace | None:
    try:
        trace = trace_for_any_batch(body, states, inputs, options[0])
        trace = trace or traced(body, states, inputs, options)
        if any(record.op == "opaque" for record in trace.graph.records):
            refuse_opaque()  # The outline has the Function's backward pass.
        if not is_repeatable(trace):
            refuse_change()
    except TypeError as error:
        warnings.warn(f"{error}. Until then, torch.compile unrolls it", stacklevel=2)
        return None
    return trace


def _fuse_outline(outline: Any) -> Function:
    def run(*operands: Any) -> Tensors:
        enter, leave = (node for node in outline.graph.nodes if node.target in (_enter, _leave))
        body = OutlineBody(outline, operands, enter, leave)
        states, inputs, options = body.arguments_of(enter)
        if (trace := _trace_if_possible(body, states, inputs, options)) is not None:
            return _run(trace, states, inputs, options)
        finals, outputs = unrolled(Arguments("scan", *inputs), body, states, inputs, *options)
        return (*finals, *outputs)

    return run if isinstance(outline, fx.GraphModule) else outline
