"""`scan` as a loop of PyTorch operations, which autograd and the compilers follow into the body."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._fuse import as_tuple
from .arguments import Arguments
from .library import Function

Tensors = tuple[Tensor, ...]


def one_for_each(option: Any, count: int, name: str) -> list[Any]:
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


def in_step_order(
    call: Arguments, inputs: Sequence[Tensor], axes: Any, reverse: Any
) -> list[Tensor]:
    """Return the sequences with their steps along axis 0, in the order in which they are read."""
    if not inputs:
        raise ValueError("scan: inputs is empty; pass at least one sequence")
    axes = one_for_each(axes, len(inputs), "input_axes")
    reverse = one_for_each(reverse, len(inputs), "input_reverse")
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


def placements(
    call: Arguments, emitted: Sequence[Tensor], axes: Any, reverse: Any
) -> list[tuple[Tensor, int, bool]]:
    """Return each emitted value with its output's new axis, and whether that is reversed."""
    axes = one_for_each(axes, len(emitted), "output_axes")
    reverse = one_for_each(reverse, len(emitted), "output_reverse")
    return [
        (x, _axis(call, axes[index], x.dim() + 1, "output_axes", f"output {index}"), reverse[index])
        for index, x in enumerate(emitted)
    ]


def run_step(
    call: Arguments, body: Function, states: Sequence[Tensor], slices: Sequence[Tensor], step: int
) -> list[Tensor]:
    returned = as_tuple(body(*states, *slices))
    if len(returned) < len(states):
        raise ValueError(
            f"scan: the body returned {len(returned)} values at step {step}; it must return at"
            f" least the {len(states)} states"
        )
    return [each if isinstance(each, Tensor) else call.array(each, "a result") for each in returned]


def check_unchanged(now: Sequence[Tensor], before: Sequence[Tensor], noun: str, step: int) -> None:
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


def unrolled(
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
    sequences = in_step_order(call, inputs, input_axes, input_reverse)
    has_steps = sequences[0].shape[0] > 0
    steps = [each.unbind() if has_steps else [each.new_zeros(each.shape[1:])] for each in sequences]
    # Copies protect the caller's states, and what was emitted, from a body that works in place.
    states = [each.clone() for each in states]
    emitted: list[list[Tensor]] = []
    for step, slices in enumerate(zip(*steps, strict=True)):
        results = run_step(call, body, states, slices, step)
        emitted.append([each.clone() for each in results[len(states) :]])
        check_unchanged(results[: len(states)], states, "state", step)
        check_unchanged(emitted[-1], emitted[0], "emitted value", step)
        if has_steps:
            states = results[: len(states)]
    placed = placements(call, emitted[0], output_axes, output_reverse)
    outputs = []
    for (_, axis, is_reversed), values in zip(placed, zip(*emitted, strict=True), strict=True):
        output = torch.stack(values[::-1] if is_reversed else values, axis)
        outputs.append(output if has_steps else output.narrow(axis, 0, 0))
    return tuple(each.clone() for each in states), tuple(outputs)
