"""The CPU's strategies for later axes and for products, against the plain reference."""

import numpy as np
import pytest

import keyfold as kf
import reference
from keyfold import _core
from reference import assert_same, bfloat16, random_values

REALS = pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=str)


@pytest.mark.parametrize("shape", [(900, 3, 1), (900, 5, 2), (70, 600, 1), (6, 40, 50)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_short_and_moved_axes(shape, order):
    rng = np.random.default_rng(7)
    x = np.asarray(random_values(rng, shape, np.float32), order=order)
    ids = rng.integers(0, 2, shape[1]) * 2
    for reduce in ("sum", "mean", "max"):
        expected = reference.segment_reduce(x, ids, 3, reduce, axis=1)
        assert_same(kf.segment_reduce(x, ids, 3, reduce, axis=1), expected)
    data, index = expected.copy(), np.broadcast_to(ids[:, None], shape)
    assert_same(kf.gather_elements(data, index, axis=1), data[:, ids])
    expected[:, ids] = x
    assert_same(kf.scatter_elements(data, index, x, axis=1), expected)


@REALS
@pytest.mark.parametrize("strategy", ["slices", "plain loop"])
@pytest.mark.parametrize(("slices", "length"), [(2, 700), (7, 700), (1031, 5)])
def test_slices_that_share_their_ids(force_strategy, dtype, strategy, slices, length):
    rng = np.random.default_rng(length)
    x = random_values(rng, (slices, length + 3), dtype, special=True)[::-1, 3:]
    ids = rng.integers(-1, 20, length)
    force_strategy(strategy)
    kf.set_num_threads(3)
    for reduce in ("sum", "mean", "prod", "min", "max"):
        expected = reference.segment_reduce(x, ids, 21, reduce, axis=1)
        expected[:, np.isin(np.arange(21), ids, invert=True)] = 9
        for given in (ids, kf.Plan(ids, 21, invalid="drop")):
            result = kf.segment_reduce(x, given, 21, reduce, axis=1, fill=9, invalid="drop")
            assert_same(result, expected)
            assert _core.last_strategy() == strategy


@pytest.mark.parametrize("after", [(), (3,)])
def test_long_slices_with_centers_and_starts(after):
    rng = np.random.default_rng(1)
    x, ids = random_values(rng, (3, 20000, *after), np.float32), rng.integers(0, 30, 20000)
    data = random_values(rng, (3, 31, *after), np.float32)
    index = np.broadcast_to(ids.reshape(-1, *[1] * len(after)), x.shape)
    for call in (
        lambda at, axis: kf.segment_var(x[at], ids, 31, axis=axis),
        lambda at, axis: kf.segment_reduce(x[at], ids, 31, "argmax", axis=axis),
        lambda at, axis: kf.scatter_elements(data[at], index[at], x[at], "add", axis=axis),
    ):
        expected = np.stack([call(at, 0) for at in range(len(x))])
        assert_same(call(..., 1), expected)
        assert _core.last_strategy() == "slices"


@pytest.mark.parametrize(("most", "is_plain"), [(256, True), (257, False)])
def test_the_plain_loop_stops_at_a_block(most, is_plain):
    rng = np.random.default_rng(2)
    ids = rng.permutation(np.repeat(np.arange(40), [most] + [2] * 39))
    x, data = (random_values(rng, (9, size), np.float32) for size in (len(ids), 41))
    expected = reference.scatter_rows(data.T, ids, x.T, "add").T
    kf.scatter_elements(data, np.broadcast_to(ids, x.shape), x, "add", axis=1, out=data)
    assert_same(data, expected)
    assert (_core.last_strategy() == "plain loop") == is_plain


def test_a_transposed_matrix_takes_a_table():
    rng = np.random.default_rng(3)
    x, ids = random_values(rng, (50000, 3), np.float32), rng.integers(0, 30, 50000)
    expected = reference.segment_reduce(x, ids, 31, "mean")
    assert_same(kf.segment_reduce(x.T, ids, 31, "mean", axis=1), expected.T)
    assert _core.last_strategy() != "grouped"


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16], ids=str)
@pytest.mark.parametrize("width", [33, 64, 130])
@pytest.mark.parametrize("segments", [90, 17000], ids=["dense", "compact"])
@pytest.mark.parametrize("in_order", [False, True])
def test_products_by_panels(force_strategy, dtype, width, segments, in_order):
    rng = np.random.default_rng(width)
    ids, rows = rng.zipf(1.3, 2000) % 80 - 1, rng.integers(0, 50, 2000)
    ids = np.sort(ids.clip(0)) if in_order else ids
    x = random_values(rng, (50, 2 * width), dtype)[::-1, ::2]
    plan = kf.Plan(ids, segments, rows=rows, invalid="drop")
    force_strategy("panels")
    kf.set_num_threads(3)
    weights = random_values(rng, 2000, dtype)
    for reduce, options in [("sum", {"weights": weights}), ("mean", {}), ("max", {"fill": 5})]:
        expected = reference.segment_reduce(
            x, ids, segments, reduce, rows=rows, weights=options.get("weights")
        )
        expected[np.isin(np.arange(segments), ids, invert=True)] = options.get("fill", 0)
        assert_same(kf.segment_reduce(x, plan, None, reduce, **options), expected)
        assert _core.last_strategy() == "panels"
        result = kf.segment_reduce(x, ids, segments, reduce, rows=rows, invalid="drop", **options)
        assert_same(result, expected)


@REALS
def test_scalar_segments_of_every_length_side_by_side(isa, force_strategy, dtype):
    rng = np.random.default_rng(4)
    counts = rng.permutation([*range(260), *rng.integers(0, 4, 1000)])
    ids, segments = np.repeat(np.arange(len(counts)), counts), len(counts)
    x, weights = (random_values(rng, len(ids), dtype) for _ in range(2))
    x[::1500], x[700::1500] = np.nan, np.inf  # A lane must not see past its segment's end.
    rows = rng.integers(0, len(x), len(ids))
    force_strategy("grouped")
    for reduce in ("sum", "prod", "min", "max"):
        expected = reference.segment_reduce(x, ids, segments, reduce)
        assert_same(kf.segment_reduce(x, ids, segments, reduce), expected)
    expected = reference.segment_reduce(x, ids, segments, rows=rows, weights=weights)
    assert_same(kf.segment_reduce(x, kf.Plan(ids, segments, rows=rows), weights=weights), expected)
    zeros, negative = np.full(segments, -0.0, dtype), np.full(len(ids), -0.0, dtype)
    assert np.signbit(kf.scatter_nd(zeros, ids[:, None], negative, "add"))[counts <= 256].all()
