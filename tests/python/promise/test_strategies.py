"""The CPU's fold strategies on many types, widths and ids, against the plain reference.

tests/cpp/strategy_test.cpp varies the number of workers, and choose_test.cpp pins the choice.
"""

import itertools

import numpy as np
import pytest

import keyfold as kf
import reference
from keyfold import _core
from reference import assert_same, bfloat16, random_values

THREADS = (1, 2, 5)
TABLES = ("serial", "shares", "key ranges", "partition")


def zipf_ids(rng, n, segments, exponent):
    return rng.permutation(segments)[(rng.zipf(exponent, n) - 1) % segments]


def check(x, ids, segments, reduces):
    """Compare reductions, with and without a Plan, and a scatter into new memory and in place."""
    data = random_values(np.random.default_rng(0), (segments, *x.shape[1:]), x.dtype)
    indices = np.where(ids < 0, segments, ids)[:, None]
    plan = kf.Plan(ids, segments, invalid="drop")
    for reduce in reduces:
        expected = reference.segment_reduce(x, ids, segments, reduce)
        scatter = {"sum": "add", "mean": "add", "prod": "mul"}.get(reduce, reduce)
        scattered = reference.scatter_rows(data, ids, x, scatter)
        for threads in THREADS:
            kf.set_num_threads(threads)
            assert_same(kf.segment_reduce(x, ids, segments, reduce, invalid="drop"), expected)
            assert_same(kf.segment_reduce(x, plan, None, reduce), expected)
            assert_same(kf.scatter_nd(data, indices, x, scatter, invalid="drop"), scattered)
            out = data.copy()
            kf.scatter_nd(out, indices, x, scatter, invalid="drop", out=out)
            assert_same(out, scattered)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16], ids=str)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 8, 9, 17, 33])
@pytest.mark.parametrize(("segments", "exponent"), [(11, 1.1), (1500, 1.1), (1500, 3)])
def test_unsorted_rows(dtype, width, segments, exponent):
    rng = np.random.default_rng([width, segments])
    ids = zipf_ids(rng, 1100000 // (width + 3), segments, exponent)
    ids[rng.random(len(ids)) < 0.01 * (width % 2)] = -1
    check(random_values(rng, (len(ids), width), dtype), ids, segments, ["mean", "max"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16], ids=str)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 9, 17, 33])
@pytest.mark.parametrize("strategy", ["grouped", *TABLES])
def test_forced_strategies_with_dropped_ids(isa, force_strategy, dtype, width, strategy):
    rng = np.random.default_rng(width)
    ids = zipf_ids(rng, 6000, 200, 1.3)
    ids[rng.random(len(ids)) < 0.01] = -1
    x = random_values(rng, (len(ids), width), dtype)
    expected = reference.segment_reduce(x, ids, 200, "mean")
    force_strategy(strategy)
    kf.set_num_threads(3)
    for given in (ids, kf.Plan(ids, 200, invalid="drop")):
        assert_same(kf.segment_reduce(x, given, 200, "mean", invalid="drop"), expected)
        assert _core.last_strategy() == strategy


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16], ids=str)
@pytest.mark.parametrize("after", [(), (2,), (3,), (2, 2), (9,)])
@pytest.mark.parametrize("strategy", [*TABLES, "windows", "renumbered"])
def test_tables_take_rows_weights_and_terms(force_strategy, dtype, after, strategy):
    rng = np.random.default_rng(len(after))
    ids, rows = zipf_ids(rng, 6000, 200, 1.3), rng.integers(0, 6000, 6000)
    if strategy == "windows":
        ids.sort()
    else:
        ids[::97], rows[::97] = -1, 10**9
    x, weights = (random_values(rng, (6000, *shape), dtype) for shape in (after, after[:1]))
    kf.set_num_threads(3)
    for options in ({"rows": rows}, {"weights": weights}, {"rows": rows, "weights": weights}):
        force_strategy(strategy)
        result = kf.segment_reduce(x, ids, 201, "mean", invalid="drop", **options)
        assert _core.last_strategy() == strategy
        options["rows"] = np.where(ids < 0, 0, options.get("rows", np.arange(6000)))
        assert_same(result, reference.segment_reduce(x, ids, 201, "mean", **options))

    # Other tests hold the groups' results to a reference.
    for call in (
        lambda: kf.segment_var(x, ids, 201, correction=1, invalid="drop"),
        lambda: kf.segment_reduce(x, ids, 201, "logsumexp", invalid="drop"),
        lambda: kf.segment_reduce(x, ids, 201, "argmin", rows=rows, fill=-7, invalid="drop"),
        lambda: kf.segment_softmax(x, ids, 201, invalid="drop"),
    ):
        force_strategy("grouped")
        expected = call()
        force_strategy(strategy)
        assert_same(call(), expected)


@pytest.mark.parametrize("hot_part", [0, 0.6])
def test_several_rounds_of_a_partition(hot_part):
    rng = np.random.default_rng(5)
    n, segments = 9_000_000, 1_500_000
    ids = np.where(rng.random(n) < hot_part, 77, rng.integers(0, segments, n))
    x, counts = rng.random(n, np.float32), np.bincount(ids, minlength=segments)
    expected, last = np.zeros((2, segments), np.float32)
    np.add.at(expected, ids, x)
    expected[77], last[ids] = reference.fold(x[ids == 77]), x
    kf.set_num_threads(12)
    assert_same(kf.segment_reduce(x, ids, segments), expected)
    assert _core.last_strategy() == "partition"
    assert_same(kf.bincount(ids, minlength=segments), counts)
    assert_same(kf.scatter_elements(np.zeros_like(last), ids, x), last)
    order = kf.Plan(ids, segments).order
    assert (np.diff(ids[order] * n + order) > 0).all() and len(order) == n


@pytest.mark.parametrize(("bins", "threads"), [(700000, 1), (700000, 5), (1500000, 20)])
def test_large_histograms_with_bins_that_pass_a_byte(bins, threads):
    rng = np.random.default_rng(9)
    ids = np.where(
        rng.random(400000) < 0.3, rng.integers(-1, 3, 400000), rng.integers(0, bins, 400000)
    )
    kf.set_num_threads(threads)
    assert np.array_equal(kf.int_bincount(ids, 0, bins), np.bincount(ids[ids >= 0], minlength=bins))
    with pytest.raises(IndexError, match=rf"\[{np.argmin(ids)}\] is -1"):
        kf.bincount(ids, minlength=bins)


@pytest.mark.parametrize("rare_keys", [0, 20000], ids=["few", "more than the sample shows"])
@pytest.mark.parametrize("width", [1, 5])
def test_few_keys_among_many(rare_keys, width):
    rng = np.random.default_rng(6)
    segments = 1 << 17
    ids = rng.choice(rng.integers(0, segments, 50), 100000)
    ids[rng.integers(0, len(ids), rare_keys)] = rng.integers(0, segments, rare_keys)
    ids[::1001] = -1
    x = random_values(rng, (len(ids), width), np.float32)
    kf.segment_reduce(x, ids, segments, invalid="drop")
    assert (_core.last_strategy() == "renumbered") == (rare_keys == 0)
    check(x, ids, segments, ["mean"])
    counts = np.bincount(ids[ids >= 0], minlength=segments)
    assert kf.int_bincount(ids, 0, segments).tolist() == counts.tolist()


@pytest.mark.parametrize("stray", [None, 90000, -1, 1 << 17])
def test_low_keys_with_one_that_the_sample_misses(stray):
    rng = np.random.default_rng(8)
    segments, ids = 1 << 17, rng.integers(0, 50, 100000) * 3
    x, data = (random_values(rng, size, np.float32) for size in (len(ids), segments))
    ids[54321] = ids[0] if stray is None else stray
    kept = (ids >= 0) & (ids < segments)
    expected = reference.segment_reduce(x[kept], ids[kept], segments, "max")
    assert_same(kf.segment_reduce(x, ids, segments, "max", invalid="drop"), expected)
    assert _core.last_strategy() == "renumbered"
    if stray == segments:
        with pytest.raises(IndexError, match=rf"ids\[54321\] is {stray}"):
            kf.segment_reduce(x, ids, segments)
    else:
        wrapped = reference.scatter_rows(data, ids % segments, x, "add")
        assert_same(kf.scatter_nd(data, ids[:, None], x, "add"), wrapped)


@pytest.mark.parametrize("shape", [(9, 5), (1, 7, 1), (3, 1, 4), (2, 3, 4, 5), (4, 4, 4)])
def test_the_element_loop_with_indices_smaller_than_the_data(shape):
    rng = np.random.default_rng(len(shape))
    data = random_values(rng, shape, np.float32)
    for axis, shortened in itertools.product(range(len(shape)), repeat=2):
        index_shape = [
            max(size - 1, 1) if each == shortened else size for each, size in enumerate(shape)
        ]
        indices = rng.integers(-shape[axis], shape[axis], index_shape)
        updates = random_values(rng, index_shape, np.float32)
        places = list(np.indices(index_shape))
        places[axis] = indices
        expected = data.copy()
        np.add.at(expected, tuple(places), updates)
        assert_same(kf.scatter_elements(data, indices, updates, "add", axis=axis), expected)
        if shortened == axis:
            assert _core.last_strategy() == "elementwise"
        assert_same(kf.gather_elements(data, indices, axis=axis), data[tuple(places)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=str)
def test_every_row_size_on_every_instruction_set(isa, dtype):
    rng = np.random.default_rng(0)
    for width in [*range(1, 36), 47, 48, 49, 64, 65, 127, 128]:
        ids = rng.integers(0, 3, 900)
        x = random_values(rng, (900, width), dtype)
        assert_same(kf.segment_reduce(x, ids), reference.segment_reduce(x, ids, 3))
        x = random_values(rng, (900, width), dtype, special=True)
        ids = rng.integers(0, 400, 900)
        for reduce in ("min", "max"):
            expected = reference.segment_reduce(x, ids, 400, reduce)
            assert_same(kf.segment_reduce(x, ids, 400, reduce), expected)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16], ids=str)
def test_every_row_size_in_sorted_runs(isa, force_strategy, dtype):
    rng = np.random.default_rng(0)
    ids = np.repeat(range(3), [300, 1, 19])
    force_strategy("grouped")
    for width in [*range(1, 36), 47, 48, 49, 64, 65, 127, 129, 255]:
        x, data = (random_values(rng, (length, width), dtype) for length in (len(ids), 3))
        weights = random_values(rng, len(ids), dtype)
        for reduce, options in (("sum", {}), ("max", {}), ("sum", {"weights": weights})):
            expected = reference.segment_reduce(x, ids, 3, reduce, **options)
            assert_same(kf.segment_reduce(x, ids, 3, reduce, **options), expected)
        scattered = reference.scatter_rows(data, ids, x, "add")
        assert_same(kf.scatter_nd(data, ids[:, None], x, "add"), scattered)


@pytest.mark.parametrize("dtype", [np.int64, np.int16], ids=str)
@pytest.mark.parametrize("stray", [None, 0, 1023, 1024, 2047, 2048, 19999, 20000, 39999])
def test_one_stray_id_in_a_long_run(dtype, stray):
    ids = np.repeat(np.array([2, 3, 7, 8], dtype), [1024, 30000, 70, 8906])
    if stray is not None:
        ids[stray] = 5
    kf.set_num_threads(2)
    plan = kf.Plan(ids, 10)
    assert np.array_equal(plan.counts, np.bincount(ids, minlength=10))
    assert np.array_equal(plan.order, np.argsort(ids, kind="stable"))


def test_wide_rows_with_a_few_hot_keys_among_many():
    rng = np.random.default_rng(1)
    ids = zipf_ids(rng, 120000, 3000, 1.6)
    check(random_values(rng, (len(ids), 128), np.float32), ids, 3000, ["sum"])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32, np.complex64], ids=str)
@pytest.mark.parametrize("segments", [5, 2000])
def test_scalars_of_other_types(dtype, segments):
    rng = np.random.default_rng(segments)
    ids = zipf_ids(rng, 200000, segments, 1.1)
    reduces = ["sum"] if dtype == np.complex64 else ["sum", "prod", "min", "max"]
    check(random_values(rng, len(ids), dtype), ids, segments, reduces)


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=str)
@pytest.mark.parametrize("order", ["random", "ascending", "descending"])
def test_late_special_values_reach_settled_extremes(isa, dtype, order):
    rng = np.random.default_rng(2)
    ids = rng.integers(0, 40, 150000)
    x = rng.random(len(ids)).astype(dtype) + 1
    x = {"random": x, "ascending": np.sort(x), "descending": np.sort(x)[::-1].copy()}[order]
    x[ids % 2 == 1] *= -1
    late = [np.nan, np.nan, 0.0, 0.0, -0.0, -0.0, np.inf, -np.inf]
    for position in (100000, 140000):
        ids[position : position + 8], x[position : position + 8] = range(8), late
        late[2:6] = late[5:1:-1]
    # Keys whose only value is the identity, or a NaN, are not empty.
    ids[145000:145003], x[145000:145003] = [40, 41, 42], [np.inf, -np.inf, np.nan]
    check(x, ids, 44, ["min", "max"])


@pytest.mark.parametrize("dtype", [np.float32, bfloat16], ids=str)
@pytest.mark.parametrize("width", [1, 3, 24])
@pytest.mark.parametrize("flaw", ["none", "neighbours swapped", "ends swapped", "one dropped"])
def test_sorted_short_runs_among_long_ones(dtype, width, flaw):
    rng = np.random.default_rng(width)
    segments = 60000
    counts = np.zeros(segments, int)
    counts[rng.integers(0, segments, 1500)] = rng.integers(1, 70, 1500)
    counts[rng.integers(0, segments, 4)] = [256, 257, 512, 9000]
    ids = np.repeat(np.arange(segments), counts)
    if flaw == "neighbours swapped":
        ids[:60000] = ids[:60000].reshape(-1, 2)[:, ::-1].ravel()
    elif flaw == "ends swapped":
        ids[[77, -77]] = ids[[-77, 77]]
    elif flaw == "one dropped":
        ids[-77] = -1
    check(random_values(rng, (len(ids), width), dtype), ids, segments, ["mean", "min"])


@pytest.mark.parametrize("strategy", ["grouped", "serial", "key ranges", "renumbered", "windows"])
def test_a_large_result_shows_nothing_of_the_one_whose_pages_it_reuses(force_strategy, strategy):
    segments, width = 70000, 128
    x = np.broadcast_to(np.float32(1), (4 * segments, width))
    earlier = kf.segment_reduce(x, np.arange(len(x)) // 4, segments)
    address = earlier.ctypes.data
    del earlier
    force_strategy(strategy)
    result = kf.segment_reduce(x, np.arange(len(x)) // 1000 * 200, segments)
    assert _core.last_strategy() == strategy and result.ctypes.data == address
    assert (result[:56000:200] == 1000).all() and np.count_nonzero(result) == 280 * width


def test_a_late_stray_id_leaves_nothing_behind_in_a_large_result():
    ids = np.arange(0, 600000, 3)
    ids[-77] = 1
    x = random_values(np.random.default_rng(3), (len(ids), 16), np.float32)
    expected = np.zeros((600000, 16), np.float32)
    np.add.at(expected, ids, x)
    assert np.array_equal(kf.segment_reduce(x, ids, 600000), expected)


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("segments", [5, 9000, 90000])
@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("bad", [-1, 90000, 2**32])
def test_the_first_bad_id_is_named_and_out_is_unchanged(width, segments, in_order, bad):
    ids = np.random.default_rng(4).integers(0, segments, 200000)
    ids = np.sort(ids) if in_order else ids
    ids[[150001, 190001]] = bad
    x, out = np.ones((len(ids), width), np.float32), np.full((segments, width), 7, np.float32)
    kf.set_num_threads(3)
    for reduce in ("sum", "max"):
        for given in (None, out):
            with pytest.raises(IndexError, match=rf"ids\[150001\] is {bad}"):
                kf.segment_reduce(x, ids, segments, reduce, out=given)
    assert (out == 7).all()
