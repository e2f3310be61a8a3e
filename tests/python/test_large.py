"""Sizes past 2^31 and 2^32 elements (make stress). Zero pages and broadcasts keep memory modest."""

import numpy as np
import pytest

import keyfold as kf
from reference import assert_same

pytestmark = pytest.mark.stress
N = 2**32 + 9
MARKS = np.array([4, 2**31 + 1, 2**32 + 6])


def marked(values, dtype=np.uint8):
    array = np.zeros(N, dtype)
    array[MARKS] = values
    return array


def test_counts():
    x = marked([1, 2, 2])
    assert_same(kf.bincount(x), [N - 3, 1, 2])
    assert_same(kf.int_bincount(x, 1, 3, "int32"), np.int32([1, 2]))
    with pytest.raises(ValueError, match=f"a count is {N - 3}, which int32 cannot hold"):
        kf.int_bincount(x, 0, 3, "int32")
    with pytest.raises(IndexError, match=rf"x\[{MARKS[2]}\] is 9"):
        kf.int_bincount(marked([0, 0, 9]), 0, 3, invalid="raise")


def test_long_segments():
    x, ids = marked([2, 3, 7]), np.zeros(N, np.uint8)
    ids[-5:] = 1
    plan = kf.Plan(ids)
    assert_same(plan.counts, [N - 5, 5])
    assert_same(kf.segment_reduce(x, plan, dtype="float32"), np.float32([5, 7]))
    assert_same(kf.segment_reduce(x, plan, reduce="argmax"), MARKS[1:])


def test_a_large_array_is_indexed_at_its_far_end():
    data, indices = marked([2, 3, 7]), MARKS[::-1, None]
    assert_same(kf.gather_nd(data, indices), np.uint8([7, 3, 2]))
    kf.scatter_nd(data, indices, np.uint8([10, 20, 30]), "add", out=data)
    kf.scatter_elements(data, [-1], [99], out=data)
    assert_same(data[[*MARKS, -1]], np.uint8([32, 23, 17, 99]))
    result = kf.segment_reduce(np.uint8([1, 2, 3]), MARKS, N)
    assert (result[MARKS].tolist(), np.count_nonzero(result)) == ([1, 2, 3], 3)


def test_many_indices_are_gathered():
    result = kf.gather_elements(np.uint8([0, 50, 60]), marked([1, 2, -1], np.int8))
    assert (result[MARKS].tolist(), np.count_nonzero(result)) == ([50, 60, 60], 3)


def test_wide_rows():
    x = marked([2, 3, 7])[: 2**32 + 8].reshape(8, -1)
    result = kf.segment_reduce(x, [1, 0, 0, 1, 0, 0, 0, 1], 2, "max")
    rows, columns = np.divmod(MARKS, x.shape[1])
    assert (rows.tolist(), result[1, columns].tolist()) == ([0, 3, 7], [2, 3, 7])
    assert np.count_nonzero(result) == 3


@pytest.mark.parametrize("width", [1, 16])
def test_ten_times_the_usual_size(width):
    n, segments = 160 * 2**20 // width, 10 * 2**20 // width
    ids = np.random.default_rng(0).integers(0, segments, n, np.int32)
    sums = kf.segment_reduce(np.broadcast_to(np.ones(width, np.float32), (n, width)), ids, segments)
    assert np.array_equal(sums[:, -1], np.bincount(ids, minlength=segments))
