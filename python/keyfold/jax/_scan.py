"""`scan` while JAX is tracing: a fused body is one call, and a plain one runs in `jax.lax.scan`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .. import _core
from .._adapters import Array
from .._fuse import Trace, as_tuple, describe
from .._fuse.loop import directions, loop_of
from .._scan import check_loop
from . import _fused, _placement
from ._arguments import as_array, is_traced, refuse_traced

Arrays = tuple[Array, ...]
_OPTIONS = ("input_axes", "input_reverse", "output_axes", "output_reverse")


def scan(
    body: Any, states: Sequence[Any], inputs: Sequence[Any], *options: Any
) -> tuple[Arrays, Arrays]:
    """Take a plain body, or a fused one's trace."""
    given = [*states, *inputs, *(body.captures if isinstance(body, Trace) else ())]
    # A plain body on JAX's arrays may close over tracers, which nothing here can see.
    may_trace = not isinstance(body, Trace) and any(isinstance(x, jax.Array) for x in given)
    if not (may_trace or is_traced(given)):
        return _core.scan(body, states, inputs, *options)
    for name, option in zip(_OPTIONS, options, strict=True):
        refuse_traced("scan", name, option)
    if isinstance(body, Trace):
        results = _fused.run(loop_of(body, options), _arrays("array", given))
        return tuple(results[: len(states)]), tuple(results[len(states) :])
    return _plain(body, _arrays("state", states), _arrays("input", inputs), options)


def _arrays(kind: str, values: Sequence[Any]) -> Arrays:
    return tuple(jnp.asarray(as_array(x, "scan", f"{kind} {i}")) for i, x in enumerate(values))


def _plain(
    body: Callable[..., Any], states: Arrays, inputs: Arrays, options: Sequence[Any]
) -> tuple[Arrays, Arrays]:
    count = len(states)
    check_loop(lambda specs: specs[:count], states, inputs, (*options[:2], 0, False))

    def step(carried: Arrays, slices: Arrays) -> tuple[Arrays, Arrays]:
        results = _arrays("result", as_tuple(body(*carried, *slices)))
        check_loop(lambda _: [describe(x, "a result") for x in results], states, inputs, options)
        new = tuple(_placement.varying_like(each, inputs) for each in results[:count])
        return new, results[count:]

    sequences = tuple(
        _turned(jnp.moveaxis(each, axis, 0), reverse)
        for each, (axis, reverse) in zip(inputs, directions(options[:2], len(inputs)), strict=True)
    )
    # Under shard_map, a state has to vary from the start as the inputs will make it.
    starts = tuple(_placement.varying_like(each, inputs) for each in states)
    finals, emitted = jax.lax.scan(step, starts, sequences)
    placed = zip(emitted, directions(options[2:], len(emitted)), strict=True)
    return finals, tuple(
        jnp.moveaxis(_turned(each, reverse), 0, axis) for each, (axis, reverse) in placed
    )


def _turned(steps: Array, reverse: bool) -> Array:
    return jnp.flip(steps, 0) if reverse else steps
