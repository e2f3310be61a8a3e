"""Sizes past 2^31 and 2^32 elements (make stress). Zero pages and broadcasts keep memory modest."""

import os

import numpy as np
import pytest

import keyfold as kf
from keyfold import _core
from reference import assert_same

pytestmark = pytest.mark.stress
N = 2**32 + 9
MARKS = np.array([4, 2**31 + 1, 2**32 + 6])
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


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


@pytest.mark.parametrize("threads", [1, 2])
def test_unsorted_ids_stream(threads):
    kf.set_num_threads(threads)
    ids = np.tile(np.arange(64, dtype=np.uint8), N // 64 + 1)[:N]
    expected = np.zeros(64, np.float32)
    expected[MARKS % 64] = [2, 3, 7]
    assert_same(kf.segment_reduce(marked([2, 3, 7]), ids, 64, dtype="float32"), expected)


def test_one_key_streams_more_blocks_than_a_cell_counts():
    # Key 0 ends in its block 2^24, where the count of blocks wraps to zero.
    ids = np.zeros(N + 2**24, np.uint8)
    ids[: 2**24] = 1
    x = np.zeros(len(ids), np.uint8)
    x[MARKS + 2**24] = [2, 3, 7]
    sums = kf.segment_reduce(x, ids, 2, dtype="float32")
    assert_same(sums, np.float32([12, 0]))


@pytest.mark.parametrize(("n", "bytes_per_id"), [(2**31 + 9, 10), (N, 18)])
def test_unsorted_ids_are_grouped(n, bytes_per_id):
    if n * bytes_per_id > MEMORY:
        pytest.skip(f"needs {n * bytes_per_id / 1e9:.0f} GB of memory")
    ids = np.zeros(n, np.uint8)
    ids[[0, 5, -2]] = 1
    plan = kf.Plan(ids, 2)
    x = np.zeros(n, np.uint8)
    x[[-2, -1]] = 9
    assert_same(plan.counts, [n - 3, 3])
    assert_same(kf.segment_reduce(x, plan, reduce="argmax"), [n - 1, n - 2])


def test_the_last_of_many_updates_wins():
    indices = marked([1, 1, 1])
    result = kf.scatter_elements(np.uint8([5, 5, 5]), indices, marked([2, 3, 7]))
    assert_same(result, np.uint8([0, 7, 5]))


def test_dot_products():
    x, one = marked([2, 3, 7], np.float32), np.ones((1, 1, 1, 1), np.float32)
    row = x.reshape(1, 1, 1, N)
    assert _core.dot(row, [0], row, [0], "float32").tolist() == [[62]]
    many = _core.dot(one, np.zeros(N, np.uint8), x.reshape(1, N, 1, 1), None, "float32")
    assert (many[MARKS, 0].tolist(), many.sum()) == ([2, 3, 7], 12)


def test_fused_scans():
    x = marked([2, 3, 7])
    body = kf.fuse(lambda total, each: (total + each, total))
    (last,), (before,) = kf.scan(body, [np.uint8(0)], [x])
    assert (last, before[MARKS].tolist(), before[-1]) == (12, [0, 2, 5], 12)
    del before
    (wide,), _ = kf.scan(kf.fuse(lambda total, each: total + each), [x], [x[None]])
    assert (wide[MARKS].tolist(), np.count_nonzero(wide)) == ([4, 6, 14], 3)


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
