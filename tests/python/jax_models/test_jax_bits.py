"""Under jit, JAX gets the results, gradients and tangents that PyTorch's recorded digests hold."""

import numpy as np
import pytest

import digests
import keyfold as kf
from reference import COMPLEXES, FLOATS

jax = pytest.importorskip("jax")
jnp = jax.numpy


def differentiable_calls(dtype):
    """Yield each call as a function of its float arrays and then its indices, with those."""
    for name, function, arrays in digests.differentiable_calls(dtype):
        floats = {at: each for at, each in enumerate(arrays) if each.dtype == dtype}
        others = {at: each for at, each in enumerate(arrays) if at not in floats}

        def call(floats, others, function=function):
            return function(kf, *[each for _, each in sorted((floats | others).items())])

        if name == "bincount-weighted":
            call = lambda floats, others: kf.bincount(others[0], floats[1], digests.SEGMENTS - 1)  # noqa: E731
        yield name, call, floats, others


def all_at_once(dtype, derive):
    """One program for all calls compiles much faster than one for each."""
    names, calls, *arrays = zip(*differentiable_calls(dtype), strict=True)
    with jax.enable_x64(dtype.name in ("float64", "complex128")):
        return zip(names, jax.jit(lambda *arrays: [*map(derive, calls, *arrays)])(*arrays), strict=True)


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES], ids=str)
def test_gradients(dtype):
    def gradients(call, floats, others):
        result, pull_back = jax.vjp(lambda floats: call(floats, others), floats)
        return pull_back(digests.values(result.shape, dtype, 13).conj())[0]

    found = [
        (f"{name}-{index}", np.conj(each) if dtype.kind == "c" else np.asarray(each))
        for name, by_position in all_at_once(dtype, gradients)
        for index, each in enumerate(map(np.asarray, by_position.values()))
    ]
    digests.assert_recorded(f"gradient-{dtype}", found)


@pytest.mark.parametrize("dtype", digests.TANGENT_TYPES, ids=str)
def test_tangents(dtype):
    def tangent(call, floats, others):
        seeds = {at: digests.values(each.shape, dtype, 14) for at, each in floats.items()}
        return jax.jvp(lambda floats: call(floats, others), (floats,), (seeds,))[1]

    found = [(name, np.asarray(each)) for name, each in all_at_once(dtype, tangent)]
    digests.assert_recorded(f"tangent-{dtype}", found)
