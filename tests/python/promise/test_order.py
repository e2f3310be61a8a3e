"""The promised order, bit for bit, on every path through the kernels."""

import numpy as np
import pytest

import keyfold as kf
import reference
from reference import assert_same, random_values

X = (((np.arange(200000) * 7919) % 2003 - 900) / 7).astype(np.float32)


def bits(array):
    return " ".join(f"{word:08x}" for word in np.ravel(array).view(np.uint32))


def make_ids(rng, n, segments, kind):
    if kind == "skewed":
        return rng.permutation(segments)[(rng.zipf(1.3, n) - 1) % segments]
    if kind == "hot":
        return np.where(rng.random(n) < 0.95, segments // 2, rng.integers(0, segments, n))
    ids = rng.integers(0, segments, n)
    if kind == "padded":
        ids[rng.random(n) < 0.3] = -1
    return np.sort(ids) if kind == "sorted" else ids


@pytest.mark.parametrize(
    ("n", "expected"),
    [(256, "45712db7"), (1000, "466bac92"), (65537, "4966f607"), (200000, "4a3023ec")],
)
def test_worked_sums(ops, n, expected):
    assert bits(ops.segment_reduce(X[:n], np.zeros(n, int))) == expected
    assert bits(ops.bincount(np.zeros(n, int), X[:n])) == expected
    assert bits(reference.fold(X[:n])) == expected


def test_worked_scatter_starts_from_data(ops):
    result = ops.scatter_nd(np.float32([1e7]), np.zeros((1000, 1), int), X[:1000], "add")
    assert bits(result) == "4b18d168"


def test_worked_segments(ops):
    result = ops.segment_reduce(X, np.arange(200000) ** 2 % 5, 5)
    assert bits(result) == "490cea11 498ce96d 00000000 00000000 498ce96f"


@pytest.mark.parametrize("n", [1, 255, 256, 257, 511, 512, 513, 65535, 65536, 65537, 65793])
@pytest.mark.parametrize("width", [1, 3, 24])
def test_lengths_around_a_block(ops, isa, n, width):
    rng = np.random.default_rng(n)
    ids = rng.permutation(np.repeat([0, 2, 3], [n, 300, 5]))
    x = random_values(rng, (len(ids), width), np.float32)
    data = random_values(rng, (4, width), np.float32)
    sums = reference.segment_reduce(x, ids, 4)
    scattered = reference.scatter_rows(data, ids, x, "add")
    for threads in (1, 3):
        kf.set_num_threads(threads)
        assert_same(ops.segment_reduce(x, ids), sums)
        assert_same(ops.segment_reduce(x, ops.Plan(ids)), sums)
        assert_same(ops.scatter_nd(data, ids[:, None], x, "add"), scattered)


@pytest.mark.parametrize("kind", ["uniform", "skewed", "hot", "sorted", "padded"])
@pytest.mark.parametrize(("segments", "width"), [(7, 1), (7, 5), (900, 1), (900, 2), (900, 20)])
def test_any_thread_count(ops, kind, segments, width):
    rng = np.random.default_rng(segments)
    ids = make_ids(rng, 300000, segments, kind)
    x = random_values(rng, (len(ids), width), np.float32)
    data = random_values(rng, (segments, width), np.float32)
    means = reference.segment_reduce(x, ids, segments, "mean")
    scattered = reference.scatter_rows(data, ids, x, "add")
    indices = np.where(ids < 0, segments, ids)[:, None]
    for threads in (1, 2, 3, 8):
        kf.set_num_threads(threads)
        assert_same(ops.segment_reduce(x, ids, segments, "mean", invalid="drop"), means)
        assert_same(ops.scatter_nd(data, indices, x, "add", invalid="drop"), scattered)


@pytest.mark.parametrize("kind", ["uniform", "sorted"])
@pytest.mark.parametrize("segments", [70000, 400000, 3000000])
@pytest.mark.parametrize("width", [1, 2, 17])
def test_short_segments_equal_numpy(ops, kind, segments, width):
    rng = np.random.default_rng(width)
    ids = make_ids(rng, 150000, segments, kind)
    x = random_values(rng, (len(ids), width), np.float32 if width > 2 else np.float64)
    expected = np.zeros((segments, width), x.dtype)
    np.add.at(expected, ids, x)
    kf.set_num_threads(3)
    assert np.array_equal(ops.segment_reduce(x, ids, segments), expected)


@pytest.mark.parametrize("dtype", [*reference.FLOATS, np.int32, np.int64, np.complex64], ids=str)
def test_every_width(ops, isa, dtype):
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 4, 50)
    plan = ops.Plan(ids, 5)
    for width in [*range(1, 70), 95, 96, 97, 127, 128, 129, 193, 2047, 2049, 4100]:
        x = random_values(rng, (50, width), dtype, special=width % 2)
        weights = random_values(rng, 50, dtype)
        for reduce in ("sum", "prod") if dtype == np.complex64 else ("sum", "prod", "min", "max"):
            expected = reference.segment_reduce(x, ids, 5, reduce)
            assert_same(ops.segment_reduce(x, plan, None, reduce), expected)
            if width < 20:
                assert_same(ops.segment_reduce(x, ids, 5, reduce), expected)
        in_order = np.sort(ids)
        assert_same(
            ops.segment_reduce(x, ops.Plan(in_order, 5)), reference.segment_reduce(x, in_order, 5)
        )
        expected = reference.segment_reduce(x, ids, 5, weights=weights)
        assert_same(ops.segment_reduce(x, plan, weights=weights), expected)


def test_negative_zero_survives_exactly_one_block(ops):
    for n, expected in [(255, -0.0), (256, -0.0), (257, 0.0)]:
        zeros = np.full(n, -0.0, np.float32)
        result = ops.scatter_nd(zeros[:1], np.zeros((n, 1), int), zeros, "add")
        assert_same(result, np.float32([expected]))


def test_many_ones_do_not_stall(ops):
    n = 2**25
    ones, ids = np.broadcast_to(np.float32(1), n), np.broadcast_to(np.int8(0), n)
    assert ops.segment_reduce(ones, ids, 1)[0] == n


def test_no_update_is_lost(ops):
    kf.set_num_threads(8)
    indices = (np.arange(60000) % 3)[:, None]
    for _ in range(20):
        result = ops.scatter_nd(np.zeros((3, 4)), indices, np.ones((60000, 4)), "add")
        assert_same(result, np.full((3, 4), 20000.0))
