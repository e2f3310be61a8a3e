"""`scan` as a loop of PyTorch operations, which autograd and the compilers follow into the body."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _core
from ..._fuse import Trace, as_tuple
from .._watching import needs_torch
from .arguments import Arguments
from .library import Function
from .replay import Replay, replay_anew

Tensors = tuple[Tensor, ...]


def scan(
    body: Any, states: Sequence[Any], inputs: Sequence[Any], *options: Any
) -> tuple[Tensors, Tensors]:
    is_fused = isinstance(body, Trace)
    captures = tuple(body.captures) if is_fused else ()
    if is_fused and not needs_torch((*states, *inputs, *captures)):
        return _core.scan(body, states, inputs, *options)
    call = Arguments("scan", *states, *inputs, *captures)
    states = [call.array(each, f"states[{index}]") for index, each in enumerate(states)]
    inputs = [call.array(each, f"inputs[{index}]") for index, each in enumerate(inputs)]
    if not is_fused:
        return _loop(call, body, states, inputs, *options)
    with torch.no_grad():
        only_records = not needs_torch((*states, *inputs, *captures))
    if not only_records:
        step = Replay(body, captures) if body.is_repeatable else replay_anew(body)
        return _loop(call, step, states, inputs, *options)
    results = _FusedScan.apply(body, options, len(states), len(inputs), *states, *inputs, *captures)
    return results[: len(states)], results[len(states) :]


class _FusedScan(torch.autograd.Function):
    """Runs fused, for the bits of a plain call. The backward pass replays the body in PyTorch."""

    @staticmethod
    def forward(ctx: Any, trace: Any, options: Any, n: int, m: int, *arrays: Any) -> Tensors:
        ctx.save_for_backward(*[each if isinstance(each, Tensor) else None for each in arrays])
        ctx.call = trace, options, n, m
        ctx.set_materialize_grads(False)
        states, outputs = _core.scan(trace, arrays[:n], arrays[n : n + m], *options)
        return (*states, *outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        trace, options, n, m = ctx.call
        wanted, is_recorded = ctx.needs_input_grad[4:], torch.is_grad_enabled()
        with torch.enable_grad():
            # Views keep the gradients apart where one tensor was passed twice.
            arrays = [each if each is None else each.view_as(each) for each in ctx.saved_tensors]
            pairs = zip(arrays[n + m :], trace.captures, strict=True)
            step = Replay(trace, [given if own is None else own for own, given in pairs])
            call = Arguments("scan", *arrays)
            states, outputs = _loop(call, step, arrays[:n], arrays[n : n + m], *options)
        flows = zip((*states, *outputs), grads, strict=True)
        live = [(end, grad) for end, grad in flows if grad is not None and end.requires_grad]
        if not live:
            return (None,) * len(ctx.needs_input_grad)
        sources = [each for each, needed in zip(arrays, wanted, strict=True) if needed]
        ends, seeds = zip(*live, strict=True)
        found = iter(
            torch.autograd.grad(ends, sources, seeds, create_graph=is_recorded, allow_unused=True)
        )
        return tuple(next(found) if needed else None for needed in ctx.needs_input_grad)


def _each(option: Any, count: int, name: str) -> list[Any]:
    if not isinstance(option, (list, tuple)):
        return [option] * count
    if len(option) != count:
        raise ValueError(f"scan: {name} has {len(option)} entries; pass one value, or {count}")
    return list(option)


def _axis(call: Arguments, given: Any, rank: int, name: str, array: str) -> int:
    axis = call.integer(given, name)
    if not -rank <= axis < rank:
        raise ValueError(
            f"scan: {name} is {axis} but {array} has rank {rank}; it must lie in [{-rank}, {rank})"
        )
    return int(axis)


def _in_step_order(
    call: Arguments, inputs: Sequence[Tensor], axes: Any, reverse: Any
) -> list[Tensor]:
    """Return the sequences with their steps along axis 0, in the order in which they are read."""
    if not inputs:
        raise ValueError("scan: inputs is empty; pass at least one sequence")
    axes = _each(axes, len(inputs), "input_axes")
    reverse = _each(reverse, len(inputs), "input_reverse")
    sequences: list[Tensor] = []
    for index, values in enumerate(inputs):
        axis = _axis(call, axes[index], values.dim(), "input_axes", f"inputs[{index}]")
        sequence = values.movedim(axis, 0)
        if sequences and sequence.shape[0] != sequences[0].shape[0]:
            raise ValueError(
                f"scan: inputs[{index}] has {sequence.shape[0]} steps but inputs[0] has"
                f" {sequences[0].shape[0]}; all must have the same length"
            )
        sequences.append(sequence.flip(0) if reverse[index] else sequence)
    return sequences


def _run_step(
    call: Arguments, body: Function, states: Sequence[Tensor], slices: Sequence[Tensor], step: int
) -> list[Tensor]:
    returned = as_tuple(body(*states, *slices))
    if len(returned) < len(states):
        raise ValueError(
            f"scan: the body returned {len(returned)} values at step {step}; it must return at"
            f" least the {len(states)} states"
        )
    return [each if isinstance(each, Tensor) else call.array(each, "a result") for each in returned]


def _check_unchanged(now: Sequence[Tensor], before: Sequence[Tensor], noun: str, step: int) -> None:
    if len(now) != len(before):
        raise ValueError(
            f"scan: the body emitted {len(now)} values at step {step}; it must emit {len(before)},"
            " as before"
        )
    for index, (new, old) in enumerate(zip(now, before, strict=True)):
        if new.dtype != old.dtype:
            raise TypeError(
                f"scan: {noun} {index} is {new.dtype} at step {step}; it must stay {old.dtype}"
            )
        if new.shape != old.shape:
            raise ValueError(
                f"scan: {noun} {index} has the shape {tuple(new.shape)} at step {step}; it must"
                f" stay {tuple(old.shape)}"
            )


def _loop(
    call: Arguments,
    body: Function,
    states: Sequence[Tensor],
    inputs: Sequence[Tensor],
    input_axes: Any,
    input_reverse: Any,
    output_axes: Any,
    output_reverse: Any,
) -> tuple[Tensors, Tensors]:
    # Indexing a sequence, or writing into an output, would cost a whole gradient at each step.
    sequences = _in_step_order(call, inputs, input_axes, input_reverse)
    has_steps = sequences[0].shape[0] > 0
    steps = [each.unbind() if has_steps else [each.new_zeros(each.shape[1:])] for each in sequences]
    # Copies protect the caller's states, and what was emitted, from a body that works in place.
    states = [each.clone() for each in states]
    emitted: list[list[Tensor]] = []
    for step, slices in enumerate(zip(*steps, strict=True)):
        results = _run_step(call, body, states, slices, step)
        emitted.append([each.clone() for each in results[len(states) :]])
        _check_unchanged(results[: len(states)], states, "state", step)
        _check_unchanged(emitted[-1], emitted[0], "emitted value", step)
        if has_steps:
            states = results[: len(states)]
    axes = _each(output_axes, len(emitted[0]), "output_axes")
    reverse = _each(output_reverse, len(emitted[0]), "output_reverse")
    outputs = []
    for index, values in enumerate(zip(*emitted, strict=True)):
        axis = _axis(call, axes[index], values[0].dim() + 1, "output_axes", f"output {index}")
        output = torch.stack(values[::-1] if reverse[index] else values, axis)
        outputs.append(output if has_steps else output.narrow(axis, 0, 0))
    return tuple(each.clone() for each in states), tuple(outputs)
