"""Loops over time with any body."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._adapters import Array, is_compiling
from ._dispatch import route
from ._fuse import Body, Fused, PlainSpec, Trace, as_tuple, describe
from ._spec import Spec

__all__ = ["fuse", "scan"]


def scan(
    body: Body,
    states: Sequence[Array],
    inputs: Sequence[Array],
    *,
    input_axes: int | Sequence[int] = 0,
    input_reverse: bool | Sequence[bool] = False,
    output_axes: int | Sequence[int] = 0,
    output_reverse: bool | Sequence[bool] = False,
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Run `body` once for each position along the inputs, and stack what it emits.

    Each option is one value, or a list with one for each input or output.

    Args:
        body: `body(*states, *slices)` returns `(*new_states, *emitted)`. Every value keeps its
            shape and type from step to step. A body from `fuse` runs natively. With zero steps a
            plain body is called once on zeros, only to learn what it emits.
        states: A tuple or list of initial states, perhaps empty. A lone array stands for one.
        inputs: A tuple or list of sequences of one length. A lone array stands for one.
        input_axes: The axis of an input along which the steps lie.
        input_reverse: Whether an input is read from its end.
        output_axes: The new axis of an output.
        output_reverse: Whether an output is written from its end.

    Returns:
        The final states and the stacked outputs, as two tuples.

    Raises:
        TypeError: A value changes its type, or a fused body does what cannot be compiled.
        ValueError: A value changes its shape, or the inputs differ in length.

    Examples:
        >>> step = lambda h, x: (h / 2 + x, h)
        >>> (last,), (earlier,) = kf.scan(step, [np.zeros(())], [np.array([4.0, 2.0, 1.0])])
        >>> float(last), earlier
        (3.0, array([0., 4., 4.]))
    """
    _check_body("scan", body)
    states, inputs = as_tuple(states), as_tuple(inputs)
    options = (input_axes, input_reverse, output_axes, output_reverse)
    if not isinstance(body, Fused) or is_compiling():
        return route(*states, *inputs, is_loop=True).scan(body, states, inputs, *options)
    trace = traced(body.body, states, inputs, options)
    operators = route(*states, *inputs, *trace.captures, is_loop=True)
    return operators.scan(trace, states, inputs, *options)


def traced(body: Body, states: Sequence[Array], inputs: Sequence[Array], options: Any) -> Trace:
    """Check a call, and trace its body."""
    trace = Trace(body, states, inputs)
    check_loop(trace.record_for_all_steps, states, inputs, options)
    return trace


def fuse(body: Body) -> Body:
    """Make `scan` run a body's whole loop natively, with no Python in a step.

    Each `scan` calls `body` on stand-ins that record what is done with them: operators, indexing
    with numbers and slices, and the methods and functions of the arrays' library. Arrays that it
    reads from outside are used as they are at that call.

    Args:
        body: A function for `scan`.

    Returns:
        A function to pass to `scan`. Called directly, it is still `body`.

    Raises:
        TypeError: `body` is no function. `scan` raises one too, naming the cause, for a body that
            cannot be compiled, such as one that branches on a value or draws random numbers.

    Examples:
        >>> @kf.fuse
        ... def leaky(h, x):
        ...     return np.maximum(h - 1, x)
        >>> float(kf.scan(leaky, [np.zeros(())], [np.array([5.0, 0.0, 2.0])])[0][0])
        3.0
    """
    _check_body("fuse", body)
    return body if isinstance(body, Fused) else Fused(body)


def infer_scan(
    body: Body,
    states: Sequence[Any],
    inputs: Sequence[Any],
    *,
    input_axes: int | Sequence[int] = 0,
    input_reverse: bool | Sequence[bool] = False,
    output_axes: int | Sequence[int] = 0,
    output_reverse: bool | Sequence[bool] = False,
) -> tuple[tuple[Spec, ...], tuple[Spec, ...]]:
    """The rule of `keyfold.scan`, with the same arguments and errors.

    A plain body is called once on NumPy zeros if the shapes of a step are known. Otherwise it is
    traced, so it must be one that `fuse` takes.

    Returns:
        The Specs of the final states and of the outputs, as two tuples.

    Examples:
        >>> state, steps = kf.Spec((8,), "float32"), kf.Spec((None, 8), "float32")
        >>> kf.infer.scan(lambda h, x: (h + x, h), [state], [steps])[1]
        (Spec(shape=(None, 8), dtype='float32'),)
    """
    _check_body("scan", body)
    states, inputs = as_tuple(states), as_tuple(inputs)

    def rule(arguments: list[PlainSpec]) -> list[PlainSpec]:
        if isinstance(body, Fused) or any(shape is None or -1 in shape for shape, _ in arguments):
            return Trace(body, states, inputs).record(arguments)
        zeros = [np.zeros(shape or (), Spec(shape, dtype).dtype) for shape, dtype in arguments]
        with np.errstate(all="ignore"):
            return _describe_all("result", as_tuple(body(*zeros)))

    options = (input_axes, input_reverse, output_axes, output_reverse)
    finals, outputs = check_loop(rule, states, inputs, options)
    return tuple(Spec(*each) for each in finals), tuple(Spec(*each) for each in outputs)


def _check_body(where: str, body: object) -> None:
    if not callable(body):
        raise TypeError(f"{where}: body is of type {type(body).__name__}; pass a function")


def _describe_all(kind: str, arrays: Sequence[Any]) -> list[PlainSpec]:
    return [describe(array, f"{kind} {index}") for index, array in enumerate(arrays)]


def check_loop(rule: Body, states: Sequence[Any], inputs: Sequence[Any], options: Any) -> Any:
    axes = dict(enumerate(options[0] if isinstance(options[0], tuple | list) else ()))
    sequences = [
        describe(array, f"input {index}", axes.get(index, options[0]))
        for index, array in enumerate(inputs)
    ]
    return _core.infer_scan(rule, _describe_all("state", states), sequences, *options)
