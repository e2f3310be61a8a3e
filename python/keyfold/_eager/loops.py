"""`scan` with a gradient. A fused loop is one node, and a plain body records its own steps."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _core
from .._adapters import Array
from .._fuse import Trace, as_tuple
from .._fuse.gradient import gradient_of
from .._fuse.loop import Direction, Loop, directions, loop_of
from .framework import Framework, is_inexact
from .operand import Operand
from .saved import Saved
from .tools import TOOLS

Tensors = tuple[Array, ...]


def scan(
    framework: Framework, body: Any, states: Sequence[Any], inputs: Sequence[Any], *options: Any
) -> tuple[Tensors, Tensors]:
    """Take a plain body, or a fused one's trace."""
    arrays = [*states, *inputs, *(body.captures if isinstance(body, Trace) else ())]
    like = Operand(framework, next(x for x in arrays if isinstance(x, framework.tensor_class)))
    if isinstance(body, Trace):
        results = _fused(loop_of(body, options), _operands(arrays, like))
    else:
        results = _unrolled(framework, body, states, inputs, options, like)
    tensors = tuple(each.tensor for each in results)
    return tensors[: len(states)], tensors[len(states) :]


def _operands(arrays: Sequence[Any], like: Operand) -> list[Operand]:
    return [like.holding(like.library.own(each, like.tensor)) for each in arrays]


def _fused(loop: Loop, arrays: Sequence[Operand]) -> list[Operand]:
    first = arrays[0]
    framework: Any = first.library
    tensors = [each.tensor for each in arrays]
    wanted = tuple(map(framework.is_tracked, tensors))
    if not any(wanted):
        return [*map(first.holding, loop.run(tensors))]
    shapes = loop.slice_shapes([each.shape for each in arrays])
    gradient = gradient_of(loop, tuple(map(tuple, shapes)), wanted)
    computed = [*map(first.holding, gradient.forward.run(tensors))]
    results, kept = computed[: len(loop.results)], computed[len(loop.results) :]
    inexact = [index for index, each in enumerate(results) if is_inexact(each.dtype)]
    named = {f"array {index}": each for index, each in enumerate([*arrays, *kept])}
    saved = Saved(framework, "scan", named)

    def backward(tensors: Sequence[Array], given: Sequence[Array | None]) -> list[Array]:
        found = list(saved.restored(tensors).values())
        arrays, kept = found[: len(wanted)], found[len(wanted) :]
        seeds: list[Operand | None] = [None] * len(loop.results)
        for index, seed in zip(inexact, given, strict=True):
            seeds[index] = None if seed is None else Operand(*framework.for_backward(seed))
        # A higher derivative has to know how the kept values depend on the arrays.
        is_higher = any(each.library.is_tracked(each.tensor) for each in arrays)
        tools = _LoopTools(arrays[0])
        gradients = gradient.backward(tools, arrays, None if is_higher else kept, seeds)
        return [
            (each or array.zeros(array.shape, array.dtype)).tensor
            for each, array, is_wanted in zip(gradients, arrays, wanted, strict=True)
            if is_wanted
        ]

    if inexact:
        sources = [each for each, is_wanted in zip(tensors, wanted, strict=True) if is_wanted]
        outputs = [results[index].tensor for index in inexact]
        outputs = list(framework.record(sources, outputs, saved.take(), backward))
        for index, tensor in zip(inexact, outputs, strict=True):
            results[index] = first.holding(tensor)
    return results


class _LoopTools:
    """The Framework of keyfold._fuse.gradient."""

    def __init__(self, like: Operand) -> None:
        self.run: Callable[[Loop, Sequence[Any]], Sequence[Any]] = _fused
        self.zeros, self.cast, self.conjugate = like.zeros, TOOLS.astype, TOOLS.xp.conj


def _steps(sequence: Operand, direction: Direction) -> list[Operand]:
    steps = list(TOOLS.moveaxis(sequence, [direction.axis], [0]))
    return steps[::-1] if direction.reverse else steps


def _unrolled(
    framework: Framework,
    body: Callable[..., Any],
    states: Sequence[Any],
    inputs: Sequence[Any],
    options: Sequence[Any],
    like: Operand,
) -> list[Operand]:
    """The extension drives the loop and checks it, but the body gets tensors with a history."""
    count = len(states)
    history: list[Any] = []

    @functools.cache
    def slices() -> Iterator[tuple[Operand, ...]]:
        ways = directions(options[:2], len(inputs))
        return zip(*map(_steps, _operands(inputs, like), ways), strict=True)

    def copied(values: Sequence[Any]) -> list[Operand]:
        """Copies protect the states, and what was emitted, from a body that works in place."""
        return [like.holding(framework.copied(each.tensor)) for each in _operands(values, like)]

    def settled() -> list[Operand]:
        """Keep the last step's results, which the extension has checked by now."""
        results = history[-1] = copied(history[-1])
        return results

    def step(*untracked: Any) -> Any:
        if (now := next(slices(), None)) is None:  # There are no steps, and these are zeros.
            return body(*[each.tensor for each in _operands(untracked, like)])
        before = settled()[:count] if history else copied(states)
        history.append(as_tuple(body(*[each.tensor for each in (*before, *now)])))
        return history[-1]

    _, stacked = _core.scan(step, states, inputs, *options)
    outputs = _operands(stacked, like)
    if not history:
        return [*copied(states), *outputs]
    finals = settled()[:count]
    for index, (axis, reverse) in enumerate(directions(options[2:], len(outputs))):
        emitted = [results[count + index] for results in history]
        if any(framework.is_tracked(each.tensor) for each in emitted):
            output = TOOLS.xp.stack(emitted[::-1] if reverse else emitted)
            outputs[index] = TOOLS.moveaxis(output, [0], [axis])
    return [*finals, *outputs]
