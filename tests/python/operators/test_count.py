import numpy as np
import pytest

import keyfold as kf
import reference
from reference import assert_same, random_values


@pytest.mark.parametrize("dtype", reference.INTEGERS, ids=str)
def test_every_integer_type(ops, isa, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 120, 5003).astype(dtype)
    assert_same(ops.bincount(x), np.bincount(x.astype(int)))
    x[::3] = random_values(rng, x[::3].shape, dtype)
    x[:2] = np.iinfo(dtype).max, np.iinfo(dtype).min
    expected = [x.tolist().count(value) for value in range(-9, 40)]
    counts = np.int32 if dtype == np.int32 else np.int64
    assert_same(ops.int_bincount(x, 0, 40), np.array(expected[9:], counts))
    assert_same(ops.int_bincount(x, -9, 40), np.array(expected, counts))


@pytest.mark.parametrize("bins", [1, 256, 5000, 300000, 4000000])
@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_bins(ops, bins, threads):
    kf.set_num_threads(threads)
    x = np.random.default_rng(bins).integers(0, bins, 300001)
    assert_same(ops.bincount(x), np.bincount(x))
    assert_same(ops.bincount(x, minlength=bins + 2), np.bincount(x, minlength=bins + 2))
    expected = np.bincount(x, minlength=bins).astype(np.int32)
    assert_same(ops.int_bincount(x - 7, -7, bins - 7, "int32", invalid="raise"), expected)
    x[-2] = bins + 50
    assert_same(ops.bincount(x), np.bincount(x))
    x[-3] = -1
    with pytest.raises(IndexError, match=r"bincount: x\[299998\] is -1; it must not be negative"):
        ops.bincount(x)


def test_worked_values(ops):
    assert_same(ops.bincount(np.uint64([3, 0, 3, 5])), [1, 0, 0, 2, 0, 1])
    assert_same(ops.bincount(np.zeros(0, int), np.zeros(0), minlength=3), np.zeros(3))
    assert_same(ops.int_bincount(np.array([4, 2, 4, 2**62, 5, -1]), 2, 5), [1, 0, 2])
    assert_same(ops.int_bincount(np.array([[4, 2], [4, 7]]), 2, 5), [1, 0, 2])
    assert_same(ops.int_bincount(np.array(3), 3, 4), [1])
    assert_same(ops.int_bincount(np.array([3]), 3, 3), np.zeros(0, int))
    assert_same(ops.bincount(np.array([True, False, True])), [1, 2])


def test_ranges_at_the_ends_of_int64(ops):
    x = np.array([-(2**63), 2**63 - 1, 2**63 - 2, -(2**63) + 1])
    assert_same(ops.int_bincount(x, -(2**63), -(2**63) + 3), [1, 1, 0])
    assert_same(ops.int_bincount(x, 2**63 - 3, 2**63 - 1), [0, 1])


@pytest.mark.parametrize("dtype", reference.REALS, ids=str)
def test_weights(ops, dtype):
    rng = np.random.default_rng(1)
    x, weights = rng.integers(0, 3, 2000), random_values(rng, 2000, dtype)
    summed = weights if dtype in reference.FLOATS else weights.astype(np.float64)
    assert_same(ops.bincount(x, weights, 5), reference.segment_reduce(summed, x, 5))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("distinct", [(4, 5, 6), (1, 5, 1), (4, 1, 6)])
def test_each_slice_apart(ops, axis, distinct):
    rng = np.random.default_rng(2)
    x = np.broadcast_to(rng.integers(0, 7, distinct), (4, 5, 6))
    weights = rng.integers(0, 9, x.shape).astype(float)
    hits = np.moveaxis(x, axis, -1)[..., None] == np.arange(x.max() + 1)
    sums = (hits * np.moveaxis(weights, axis, -1)[..., None]).sum(-2)
    assert_same(ops.bincount(x, axis=axis), np.moveaxis(hits.sum(-2), -1, axis))
    assert_same(ops.bincount(x, weights, axis=axis), np.moveaxis(sums, -1, axis))


def test_a_negative_value_is_also_numpys_error():
    with pytest.raises(ValueError, match="must not be negative"):
        kf.bincount([1, -1])
