"""Under jit, JAX gets the results, gradients and tangents whose digests are recorded."""

import types

import numpy as np
import pytest

import digests
import keyfold as kf
from keyfold._check.inputs import skewed_ids, uniform_ids
from reference import COMPLEXES, FLOATS, assert_same

jax = pytest.importorskip("jax")

QUICK = ("float32", "complex128")


def types_of(dtypes):
    return [pytest.param(x, marks=() if x.name in QUICK else pytest.mark.stress) for x in dtypes]


def sized_bincount(x, weights):
    return kf.bincount(x, weights, digests.SEGMENTS - 1)


OPERATORS = types.SimpleNamespace(**vars(kf) | {"bincount": sized_bincount})


def differentiable_calls(dtype):
    """Yield each call as a function of its float arrays and then its indices, with those."""
    for name, function, arrays in digests.differentiable_calls(dtype):
        floats = {at: each for at, each in enumerate(arrays) if each.dtype == dtype}
        others = {at: each for at, each in enumerate(arrays) if at not in floats}

        def call(floats, others, function=function):
            return function(OPERATORS, *[each for _, each in sorted((floats | others).items())])

        yield name, call, floats, others


def all_at_once(dtype, derive):
    """One program for all calls compiles much faster than one for each."""
    names, calls, *arrays = zip(*differentiable_calls(dtype), strict=True)
    with jax.enable_x64(dtype.name in ("float64", "complex128")):
        found = jax.jit(lambda *arrays: [*map(derive, calls, *arrays)])(*arrays)
    return zip(names, jax.tree.map(np.asarray, found), strict=True)


@pytest.mark.parametrize("dtype", types_of([*FLOATS, *COMPLEXES]), ids=str)
def test_gradients(dtype):
    def gradients(call, floats, others):
        result, pull_back = jax.vjp(lambda floats: call(floats, others), floats)
        return pull_back(digests.values(result.shape, dtype, 13).conj())[0]

    found = [
        (f"{name}-{index}", each.conj())
        for name, by_position in all_at_once(dtype, gradients)
        for index, each in enumerate(by_position.values())
    ]
    digests.assert_recorded(f"gradient-{dtype}", found)


@pytest.mark.parametrize("dtype", types_of(digests.TANGENT_TYPES), ids=str)
def test_tangents(dtype):
    def tangent(call, floats, others):
        seeds = {at: digests.values(each.shape, dtype, 14) for at, each in floats.items()}
        return jax.jvp(lambda floats: call(floats, others), (floats,), (seeds,))[1]

    digests.assert_recorded(f"tangent-{dtype}", all_at_once(dtype, tangent))


class Jitted:
    """Runs each operator under jit, with its first array traced."""

    def __getattr__(self, name):
        def run(first, *rest, **options):
            return np.asarray(jax.jit(lambda x: getattr(kf, name)(x, *rest, **options))(first))

        return run


@pytest.mark.parametrize("threads", [1, 2])
def test_results_that_xlas_threads_share(threads):
    kf.set_num_threads(threads)
    x, ids = digests.values((1 << 20,), np.dtype("float32"), 10), skewed_ids(1 << 20, 5000)
    assert_same(Jitted().segment_softmax(x, ids), kf.segment_softmax(x, ids))
    assert_same(Jitted().cumsum(x, decay=0.75), kf.cumsum(x, decay=0.75))


@pytest.mark.parametrize("fill", [-0.0, 0.0, 3, 2**64 - 1, 1.5 - 2j, np.float32(0.1), True])
def test_every_kind_of_fill(fill):
    x = np.ones(2, "uint64" if fill == 2**64 - 1 else "complex64")
    with jax.enable_x64(True):
        found = Jitted().segment_reduce(x, [0, 0], 2, fill=fill)
    assert_same(found, kf.segment_reduce(x, [0, 0], 2, fill=fill))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "float16"])
def test_operators_without_a_gradient(dtype):
    x, ids = digests.values((40,), np.dtype(dtype), 1), uniform_ids(40, 5).astype("int8")

    def run(x, ids):
        extremes = kf.unsorted_segment_min(x, ids - 1, 6), kf.unsorted_segment_max(x, ids, 6)
        counts = kf.int_bincount(ids, -1, 3), kf.bincount(ids, minlength=7)
        return *extremes, *counts, kf.segment_reduce(x, ids, 6, "argmax"), kf.cumsum(x)

    for found, expected in zip(jax.jit(run)(x, ids), run(x, ids), strict=True):
        assert_same(
            np.asarray(found), expected.astype(jax.dtypes.canonicalize_dtype(expected.dtype))
        )
