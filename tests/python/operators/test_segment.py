import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyfold as kf
import reference
from reference import assert_same, bfloat16, random_values

EXACT = ["sum", "prod", "min", "max", "mean", "argmin", "argmax"]
dimensions = st.lists(st.integers(0, 4), max_size=2)


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_every_type_and_reduction(ops, isa, dtype):
    rng = np.random.default_rng(1)
    ids = rng.choice([0, 1, 3, 4], 700, p=[0.9, 0.09, 0.005, 0.005])
    for shape in [(700,), (700, 3), (700, 19)]:
        for special in (False, True):
            x = random_values(rng, shape, dtype, special)
            for reduce in ["sum", "prod", "mean"] if dtype.kind == "c" else EXACT:
                expected = reference.segment_reduce(x, ids, 6, reduce)
                assert_same(ops.segment_reduce(x, ids, 6, reduce), expected)


@given(
    before=dimensions,
    covered=dimensions,
    after=dimensions,
    reduce=st.sampled_from(EXACT),
    dtype=st.sampled_from(reference.REALS),
    id_type=st.sampled_from(reference.INTEGERS),
    seed=st.integers(0, 999),
)
def test_any_axes(ops, before, covered, after, reduce, dtype, id_type, seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, (*before, *covered, *after, 2), dtype, special=seed % 2)
    ids = rng.integers(-1, 5, covered).astype(id_type)
    axis = len(before) - x.ndim * (seed % 2)
    expected = reference.segment_reduce(x, ids, 4, reduce, axis=axis)
    assert_same(ops.segment_reduce(x, ids, 4, reduce, axis=axis, invalid="drop"), expected)
    plan = ops.Plan(ids, 4, invalid="drop")
    assert_same(ops.segment_reduce(x, plan, reduce=reduce, axis=axis), expected)


@given(
    before=st.lists(st.integers(1, 3), max_size=1),
    covered=st.sampled_from([(0,), (9,), (4, 3), (700,)]),
    after=st.sampled_from([(), (5,), (3, 2), (4, 8), (2, 70), (80, 4), (2, 2100)]),
    heads=st.integers(0, 2),
    reduce=st.sampled_from(["sum", "mean"]),
    dtype=st.sampled_from([*reference.FLOATS, np.dtype("int16"), np.dtype("complex64")]),
    seed=st.integers(0, 999),
)
def test_rows_and_weights(ops, before, covered, after, heads, reduce, dtype, seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, (*before, 6, *after), dtype)
    ids = rng.integers(0, 2, covered) * 2
    options = {
        "axis": len(before),
        "rows": rng.integers(0, 6, covered).astype(rng.choice(reference.INTEGERS)),
        "weights": random_values(rng, (*covered, *after[:heads]), dtype),
    }
    expected = reference.segment_reduce(x, ids, 3, reduce, **options)
    assert_same(ops.segment_reduce(x, ids, 3, reduce, **options), expected)


@pytest.mark.parametrize("planned", [False, True])
def test_a_bad_row_matters_only_where_its_id_is_kept(ops, planned):
    x = np.array([1.0, 10.0, 100.0])
    ids = np.array([0, -1, 1, 1])
    if planned:
        ids = ops.Plan(ids, 2, invalid="drop")
        assert_same(ops.segment_reduce(x, ids, rows=np.array([2, 99, 0, 1])), [100.0, 11.0])
    rows = np.array([2, 99, -1, 1])
    assert_same(ops.segment_reduce(x, ids, 2, "mean", rows=rows, invalid="drop"), [100.0, 10.0])
    with pytest.raises(IndexError, match=r"rows\[2\] is -1" if planned else r"ids\[1\] is -1"):
        ops.segment_reduce(x, ids, 2, rows=rows)


def test_positions_are_in_ids_not_in_x(ops):
    x, rows = np.array([5.0, 9.0, 1.0]), np.array([2, 1, 1, 0])
    assert_same(ops.segment_reduce(x, np.zeros(4, int), 1, "argmax", rows=rows), [1])


def test_empty_segments(ops):
    x, ids = np.array([-6.0, -2.0, -9.0]), np.array([0, 0, 2])
    assert_same(ops.segment_reduce(x, ids, 4, "max"), [-2.0, 0.0, -9.0, 0.0])
    assert_same(ops.segment_reduce(x, ids, 4, "argmax"), [1, -1, 2, -1])
    assert_same(ops.segment_reduce(x, ids, 4, "mul"), [12.0, 1.0, -9.0, 1.0])
    assert_same(ops.segment_reduce(x, ids, 4, "mean", fill=np.nan), [-4, np.nan, -9, np.nan])
    assert_same(ops.segment_reduce(x, ids, 4, "add", fill=7), [-8.0, 7.0, -9.0, 7.0])
    assert_same(ops.segment_reduce(x, ids, 4, "logsumexp")[1:], [-np.inf, -9.0, -np.inf])
    many = ops.segment_reduce(x, ids, 5000, "min", fill=3)
    assert_same(many, np.r_[-6.0, 3.0, -9.0, np.full(4997, 3.0)])


def test_no_elements(ops):
    nothing = np.zeros(0, int)
    assert_same(ops.segment_reduce(np.zeros((2, 0)), nothing, 3, "max", axis=1), np.zeros((2, 3)))
    assert ops.segment_reduce(np.zeros((0, 4)), nothing).shape == (0, 4)
    with pytest.raises(IndexError):
        ops.segment_reduce(np.zeros((1, 0)), np.array([5]), 2)


def test_an_extreme_value_is_not_taken_for_an_empty_segment(ops):
    x, ids = np.array([-np.inf, -np.inf]), np.array([1, 1])
    assert_same(ops.segment_reduce(x, ids, 2, "max"), [0.0, -np.inf])
    assert_same(ops.segment_reduce(x, ids, 2, "argmax"), [-1, 0])


@pytest.mark.parametrize("dtype", reference.FLOATS, ids=str)
def test_signed_zero(ops, dtype):
    x, ids = np.array([0.0, -0.0, -0.0, 0.0], dtype), np.array([0, 0, 1, 1])
    assert_same(ops.segment_reduce(x, ids, 2, "max"), np.array([0.0, 0.0], dtype))
    assert_same(ops.segment_reduce(x, ids, 2, "min"), np.array([-0.0, -0.0], dtype))
    assert_same(ops.segment_reduce(x, ids, 2, "argmax"), [0, 2])


def test_half_floats_do_not_stall(ops):
    x, ids = np.tile([1, 0, 0], 1000).astype(bfloat16), np.zeros(6000, int)
    assert ops.segment_reduce(x, ids[:3000])[0] == 1000
    assert ops.segment_reduce(x, ids[:3000], 1, "mean")[0] == 0.333984375
    x = np.repeat([1, 3], 3000).astype(np.float16)
    assert ops.segment_reduce(x, ids)[0] == 12000
    assert ops.segment_reduce(x, ids, 1, "mean")[0] == 2


def test_every_half_float_survives_a_round_trip(ops, isa):
    for dtype in (np.float16, bfloat16):
        x = np.arange(65536, dtype=np.uint16).view(dtype)
        assert_same(ops.segment_reduce(x, np.arange(65536), None, "max"), x)


def test_rounding_to_half_floats_happens_once(ops, isa):
    rng = np.random.default_rng(2)
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves + np.r_[halves[1:], 65536]) / 2
    x = np.r_[ties, ties * (1 + 2.0**-40), -ties * (1 - 2.0**-40), rng.normal(0, 1e5, 99)]
    for values in (x, x.astype(np.float32)):
        with np.errstate(over="ignore"):
            expected = values.astype(np.float16)
        result = ops.segment_reduce(values, np.arange(len(x)), None, "min", dtype="float16")
        assert_same(result, expected)


def test_dtype_widens_the_accumulator(ops):
    ids = np.zeros(3, int)
    x = np.int32([2000000000, 500000000, -7])
    assert_same(ops.segment_reduce(x, ids), np.int32([2499999993 - 2**32]))
    assert_same(ops.segment_reduce(x, ids, dtype="int64"), [2499999993])
    assert_same(ops.segment_reduce(np.uint32([2**32 - 1] * 3), ids, dtype=int), [3 * (2**32 - 1)])
    x = np.float32([2**24, 1, 1])
    assert_same(ops.segment_reduce(x, ids), np.float32([2**24]))
    assert_same(ops.segment_reduce(x, ids, dtype=np.float64), [2.0**24 + 2])
    assert_same(ops.segment_reduce(x.astype(float), ids, dtype="float32"), np.float32([2**24 + 2]))
    halves = np.full(3, 0.5)
    assert_same(ops.segment_reduce(np.array([1, 2, 4]), ids, weights=halves, dtype=float), [3.5])


@pytest.mark.parametrize("dtype", [*reference.FLOATS, np.dtype("int8")], ids=str)
@pytest.mark.parametrize("width", [1, 5, 300])
def test_variance(ops, isa, dtype, width):
    rng = np.random.default_rng(3)
    ids = np.r_[rng.choice([0, 3], 599, p=[0.9, 0.1]), 1]
    x = random_values(rng, (2, 600, width), dtype)
    result_type = np.dtype(float) if dtype.kind == "i" else dtype
    wide = x.astype(reference.accumulator(result_type))
    deviations = wide - reference.segment_reduce(wide, ids, 4, "mean", axis=1)[:, ids]
    totals = reference.segment_reduce(deviations * deviations, ids, 4, axis=1)
    for correction in (0, 1, 1.5):
        divisor = (np.bincount(ids) - correction).astype(wide.dtype)[:, None]
        expected = totals / np.where(divisor > 0, divisor, np.nan)
        result = ops.segment_var(x, ids, axis=1, correction=correction)
        assert_same(result, expected.astype(result_type))


@pytest.mark.parametrize(("dtype", "rtol"), [("f2", 2e-3), ("f4", 1e-5), ("f8", 1e-13)])
@pytest.mark.parametrize("width", [1, 7, 300])
def test_softmax_and_logsumexp(ops, dtype, rtol, width):
    rng = np.random.default_rng(4)
    ids = rng.choice([-1, 0, 2], 600, p=[0.05, 0.9, 0.05])
    x = rng.normal(800, 1, (2, 600, width)).astype(dtype)
    softmax, logsumexp = np.zeros(x.shape), np.full((2, 3, width), -np.inf)
    for key, positions in reference.members(ids, 3):
        powers = np.exp(x[:, positions].astype(float) - 800)
        softmax[:, positions] = powers / powers.sum(axis=1, keepdims=True)
        logsumexp[:, key] = 800 + np.log(powers.sum(axis=1))
    for keys in (ids, ops.Plan(ids, invalid="drop")):
        result = ops.segment_softmax(x, keys, axis=1, invalid="drop")
        assert result.dtype == dtype
        np.testing.assert_allclose(result, softmax, rtol, atol=1e-7 * (dtype == "f2"))
        result = ops.segment_reduce(x, keys, 3, "logsumexp", axis=1, invalid="drop")
        np.testing.assert_allclose(result, logsumexp, rtol)


def test_exponentials_of_infinities(ops):
    inf, nan = np.inf, np.nan
    x, ids = np.array([-inf, -inf, inf, 1, -inf, 0, nan, 1]), np.arange(8) // 2
    assert_same(ops.segment_reduce(x, ids, 4, "logsumexp"), [-inf, inf, 0, nan])
    assert_same(ops.segment_softmax(x, ids), [nan, nan, nan, 0, 0, 1, nan, nan])
    assert_same(ops.segment_softmax(np.array([3, 3]), ids[:2]), [0.5, 0.5])


def test_unsorted_operators_drop_negative_ids(ops):
    x, ids = np.float32([5, 1, 2, 8]), np.array([2, -1, 2, 0])
    assert_same(ops.unsorted_segment_sum(x, ids, 4), np.float32([8, 0, 7, 0]))
    assert_same(ops.unsorted_segment_prod(x, ids, 4), np.float32([8, 1, 10, 1]))
    square = ops.unsorted_segment_sum(x.reshape(2, 2), ids.reshape(2, 2), 3)
    assert_same(square, np.float32([8, 0, 7]))
    assert_same(ops.unsorted_segment_sum(x, np.array(1), 2), np.stack([0 * x, x]))
    with pytest.raises(IndexError, match=r"unsorted_segment_sum: segment_ids\[0\] is 2"):
        ops.unsorted_segment_sum(x, ids, 2)


@pytest.mark.parametrize("dtype", reference.INTEGERS + reference.FLOATS, ids=str)
def test_unsorted_extremes_of_empty_segments_are_finite(ops, dtype):
    limits = np.iinfo(dtype) if dtype.kind in "iu" else reference.ml_dtypes.finfo(dtype)
    x, ids = np.array([3, 4], dtype), np.array([1, 1])
    assert_same(ops.unsorted_segment_min(x, ids, 2), np.array([limits.max, 3], dtype))
    assert_same(ops.unsorted_segment_max(x, ids, 2), np.array([limits.min, 4], dtype))


@pytest.mark.parametrize("segments", [1, 50, 70000, 2000000])
@pytest.mark.parametrize("n", [0, 40, 100000])
@pytest.mark.parametrize("presorted", [False, True])
def test_plan_shows_a_stable_sort(ops, segments, n, presorted):
    ids = np.random.default_rng(n).integers(0, segments + 1 + segments // 9, n)
    ids = np.sort(ids) if presorted else ids
    kf.set_num_threads(3)
    plan = ops.Plan(ids, segments, invalid="drop")
    counts = np.bincount(ids[ids < segments], minlength=segments)
    assert plan.num_segments == segments
    assert_same(plan.counts, counts)
    assert_same(plan.offsets, np.r_[0, counts.cumsum()])
    assert_same(plan.order, np.argsort(np.minimum(ids, segments), kind="stable"))


@pytest.mark.parametrize("bits", [31, 32, 36, 37, 38, 62])
def test_keys_of_any_width_are_sorted(bits):
    rng = np.random.default_rng(bits)
    ids = rng.choice(np.r_[rng.integers(0, 2**bits, 40000), 0, 2**bits - 2, -1], 100000)
    kept = ids[ids >= 0]
    order = np.argsort(np.where(ids < 0, 2**bits, ids), kind="stable")
    assert_same(kf.Plan(ids, 2**bits, invalid="drop").order, order)
    sums = kf.segment_reduce(np.ones(len(ids), int), ids, 2**bits, invalid="drop", sparse=True)
    for actual, expected in zip(
        (sums.rows, sums.values), np.unique(kept, return_counts=True), strict=True
    ):
        assert_same(actual, expected)


def test_plan_keeps_its_own_copy():
    ids, offsets, x = np.array([1, 0, 1]), np.array([0, 2, 2, 3]), np.array([1, 10, 100])
    plan, ranges = kf.Plan(ids), kf.Plan.from_offsets(offsets)
    ids[:] = offsets[:] = plan.order[:] = ranges.offsets[:] = 99
    assert_same(kf.segment_reduce(x, plan), [10, 101])
    assert_same(kf.segment_reduce(x, ranges), [11, 0, 100])
    assert_same(ranges.order, [0, 1, 2])


@pytest.mark.parametrize("heads", [(1,), (2, 1), (1, 3), (1, 1, 5), (2, 1, 5), (1, 3, 1)], ids=str)
@pytest.mark.parametrize("before", [(), (2,)], ids=str)
@pytest.mark.parametrize("with_rows", [False, True])
def test_weights_broadcast(ops, heads, before, with_rows):
    rng = np.random.default_rng(0)
    ids, rows = rng.integers(0, 2, (20, 30)), rng.integers(0, 7, (20, 30)) if with_rows else None
    x = random_values(rng, (*before, *((7,) if with_rows else ids.shape), 2, 3, 5), "float32")
    weights = random_values(rng, ids.shape + heads, "float32")
    options = {"axis": len(before), "rows": rows, "weights": weights}
    expected = reference.segment_reduce(x, ids, 3, "mean", **options)
    assert_same(ops.segment_reduce(x, ids, 3, "mean", **options), expected)
    out = np.zeros_like(expected, order="F")
    ops.segment_reduce(
        x, ops.Plan(ids, 3, rows=rows), None, "mean", **options | {"rows": None}, out=out
    )
    assert_same(out, expected)
    if not before:
        assert_same(
            kf.segment_reduce(x, ids, 3, "mean", **options, sparse=True).values, expected[:2]
        )
