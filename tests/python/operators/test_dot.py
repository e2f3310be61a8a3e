"""The dot kernel, bit for bit against its definition."""

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf
import reference
from keyfold import _core


def values(rng, shape, dtype):
    parts = rng.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def check(a, b, accumulator, positions=40):
    rng = np.random.default_rng(1)
    a_ids = rng.integers(-1, a.shape[1] + 1, positions)
    b_ids = rng.integers(-1, b.shape[1] + 1, 2 * positions).astype(np.int16)[::2]
    result = _core.dot(a, a_ids, b, b_ids, accumulator)
    assert result.tobytes() == reference.dot(a, a_ids, b, b_ids, accumulator).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_every_depth(isa, dtype):
    rng = np.random.default_rng(0)
    for depth in [*range(35), 63, 64, 100, 257]:
        check(values(rng, (1, 9, 3, depth), dtype), values(rng, (1, 7, 3, depth), dtype), dtype)


@pytest.mark.parametrize(("outer", "depth"), [(1, 40), (3, 20), (20, 3), (50, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
def test_factors_convert_from_any_layout(isa, outer, depth, dtype):
    rng = np.random.default_rng(0)
    a = values(rng, (outer, 9, 2, depth), dtype)
    b = values(rng, (outer, 7, 2, depth), "float64")
    check(a, b, "float32")
    check(np.asfortranarray(a), b[::-1, ::-1], "float32")
    check(a, np.broadcast_to(np.float32(3), b.shape), "float32")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_many_positions(threads):
    kf.set_num_threads(threads)
    rng = np.random.default_rng(0)
    a, b = values(rng, (1, 50, 1, 33), "float32"), values(rng, (1, 5003, 1, 33), "float32")
    check(a, b, "float32", positions=5003)
    ids = rng.integers(0, 50, 5003)
    expected = reference.dot(a, ids, b, np.arange(5003), "float32")
    assert _core.dot(a, ids, b, None, "float32").tobytes() == expected.tobytes()


@pytest.mark.parametrize("depth", [1, 4, 8, 32])
def test_a_sum_of_negative_zeros_is_positive(isa, depth):
    zeros = np.zeros((1, 3, 2, depth), np.float32)
    check(-zeros, zeros, "float32")


def test_mismatched_factors_are_refused():
    a = np.zeros((1, 3, 2, 4), np.float32)
    with pytest.raises(ValueError, match="b has the shape"):
        _core.dot(a, [0], a[..., :2], [0], "float32")
    with pytest.raises(ValueError, match="b has the shape"):
        _core.dot(a, [0, 0, 0, 0], a, None, "float32")
    with pytest.raises(ValueError, match="b_ids has the shape"):
        _core.dot(a, [0, 0], a, [0], "float32")
