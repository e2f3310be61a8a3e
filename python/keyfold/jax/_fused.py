"""A fused loop as a primitive. Its derivatives and its batches are more fused loops."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from .._adapters import Array
from .._fuse.batching import side_by_side
from .._fuse.elementwise import conversion
from .._fuse.gradient import Gradient, gradient_of
from .._fuse.loop import Loop
from . import _linear, _placement
from ._handlers import custom_call, native_primitive
from ._linear import Derivative, is_inexact, is_zero, shape_of, zero_for
from ._narrowing import held


def run(loop: Loop, arrays: Sequence[Array]) -> list[Array]:
    """Return the final states, then the outputs.

    Without jax_enable_x64, the loop's 64-bit arrays come and go in 32 bits.
    """
    return loop_p.bind(*_placement.alike(arrays), loop=loop)


def _step_shapes(loop: Loop, arrays: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
    return tuple(map(tuple, loop.slice_shapes([each.shape for each in arrays])))


def _result_types(*operands: Any, loop: Loop) -> list[Any]:
    steps = operands[loop.num_states].shape[loop.inputs[0].axis]
    shapes = [each.shape for each in operands[: loop.num_states]]
    shapes += loop.output_shapes(_step_shapes(loop, operands), steps)
    return [
        _placement.result_type(operands, shape, held(loop.records[number].kind))
        for shape, number in zip(shapes, loop.results, strict=True)
    ]


def _lower(ctx: Any, *operands: Any, loop: Loop) -> Any:
    attributes = {"operator": "scan", "where": "scan", "program": loop.program.serialize()}
    attributes |= {f"type_{index}": loop.records[index].kind for index in range(len(operands))}
    for side, directions in (("input", loop.inputs), ("output", loop.outputs)):
        attributes[f"{side}_axes"] = tuple(each.axis for each in directions)
        attributes[f"{side}_reverse"] = tuple(int(each.reverse) for each in directions)
    return custom_call(ctx, operands, attributes)


class _Framework:
    def __init__(self) -> None:
        self.run: Callable[[Loop, Sequence[Any]], Sequence[Any]] = run

    def zeros(self, shape: Sequence[int], kind: str) -> Array:
        return jnp.zeros(shape, held(kind))

    def cast(self, array: Array, kind: str) -> Array:
        return cast(array, held(kind))

    def conjugate(self, array: Array) -> Array:
        return array  # JAX's gradients are the conjugates of PyTorch's.


@dataclasses.dataclass(frozen=True)
class _LoopDerivative(Derivative):
    """It knows the loop's arrays, and then what `Gradient.forward` has kept, if anything."""

    of: Gradient
    num_known: int
    results: tuple[jax.ShapeDtypeStruct, ...]
    """Only those that can have a derivative."""
    positions: tuple[int, ...]
    """Where those stand among all results."""

    def gradient(self, known: Sequence[Array], seeds: Sequence[Array | None]) -> list[Array | None]:
        loop, given = self.of.loop, dict(zip(self.positions, seeds, strict=True))
        arrays, kept = known[: loop.num_arrays], known[loop.num_arrays :]
        all_seeds = [*map(given.get, range(len(loop.results)))]
        found = self.of.backward(_Framework(), arrays, kept or None, all_seeds)
        return [*itertools.compress(found, self.of.wanted)]

    def tangent(self, known: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
        """The gradient is linear in its seeds, so its own gradient is the tangent."""
        zeros = [jnp.zeros(each.shape, each.dtype) for each in self.results]
        seeds = [_placement.varying_like(each, tangents) for each in zeros]
        found, pull_back = jax.vjp(lambda *each: _linear.gradients(self, known, each), *seeds)
        given = zip(found, tangents, strict=True)
        return [*pull_back([None if each is None else tangent for each, tangent in given])]

    def __repr__(self) -> str:
        return "scan"


def _derivative(gradient: Gradient, num_known: int, results: Sequence[Any]) -> _LoopDerivative:
    inexact = {index: shape_of(each) for index, each in enumerate(results) if is_inexact(each)}
    return _LoopDerivative(gradient, num_known, tuple(inexact.values()), tuple(inexact))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, loop: Loop) -> Any:
    arrays = [*map(jnp.asarray, primals)]
    wanted = tuple(is_inexact(x) and not is_zero(t) for x, t in zip(arrays, tangents, strict=True))
    gradient = gradient_of(loop, _step_shapes(loop, arrays), wanted)
    computed = run(gradient.forward, arrays)
    results, kept = computed[: len(loop.results)], computed[len(loop.results) :]
    derivative = _derivative(gradient, len(arrays) + len(kept), results)
    found = {}
    if derivative.results and any(wanted):
        moved = derivative(*arrays, *kept, *itertools.compress(tangents, wanted))
        found = dict(zip(derivative.positions, moved, strict=True))
    return results, [found.get(index, zero_for(each)) for index, each in enumerate(results)]


def _transpose(seeds: Sequence[Any], *operands: Any, loop: Loop) -> list[Array | None]:
    if all(map(is_zero, seeds)):
        return [None] * len(operands)
    arrays, wanted = _linear.known_or_zeros(operands), tuple(map(ad.is_undefined_primal, operands))
    gradient = gradient_of(loop, _step_shapes(loop, arrays), wanted)
    results = _result_types(*map(_placement.type_of, arrays), loop=loop)
    derivative = _derivative(gradient, len(arrays), results)
    found = iter(
        _linear.gradients(derivative, arrays, [seeds[each] for each in derivative.positions])
    )
    return [next(found) if is_wanted else None for is_wanted in wanted]


def _vectorize(operands: Sequence[Array], axes: Sequence[int | None], *, loop: Loop) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    arrays = [*map(jnp.asarray, operands)]
    results = run(*side_by_side(loop, arrays, axes, size, jnp.moveaxis, jnp.broadcast_to))
    return results, [0] * len(results)


loop_p = native_primitive("keyfold_scan", _result_types, _lower)
loop_p.multiple_results = True
ad.primitive_jvps[loop_p] = _jvp
ad.primitive_transposes[loop_p] = _transpose
batching.primitive_batchers[loop_p] = _vectorize


def elementwise(loop: Loop, *arrays: Array) -> Array:
    """Run one step of a loop from keyfold._fuse.elementwise."""
    return run(loop, [each[None] for each in arrays])[0].squeeze(0)


def cast(array: Array, dtype: Any) -> Array:
    """XLA would flush a float, or leave out its rounding."""
    if array.dtype == dtype:
        return array
    if not (is_inexact(array) and jnp.issubdtype(dtype, jnp.inexact)):
        return array.astype(dtype)
    return elementwise(conversion(array.dtype.name, jnp.dtype(dtype).name), array)
