"""`skipna` and `where`, and the reductions that came with them."""

import numpy as np
import pytest

import gap_reference as expected
import keyfold as kf
from gap_reference import call, reductions_for, with_gaps
from keyfold import _core
from reference import DTYPES, assert_same, random_values

NAN = np.nan
STRATEGIES = ["grouped", "serial", "windows", "merge", "shares", "key ranges", "partition"]


def check(ops, x, ids, count, reduce, plan=None, **options):
    drop = {"invalid": "drop"}
    assert_same(
        call(ops, x, ids if plan is None else plan, count, reduce, **drop, **options),
        expected.segment_reduce(x, ids, count, reduce, **options),
    )


def test_worked_values(ops):
    x, ids = np.array([1, NAN, 4, NAN, 0, 7]), [0, 0, 0, 1, 3, 3]
    for reduce, values in {
        "sum": [5, 0, 0, 7],
        "mean": [2.5, NAN, NAN, 3.5],
        "max": [4, NAN, NAN, 7],
        "count": [2, 0, 0, 2],
        "first": [1, NAN, NAN, 0],
        "last": [4, NAN, NAN, 7],
        "any": [True, False, False, True],
        "all": [True, True, True, False],
        "argmin": [0, -1, -1, 4],
        "logsumexp": [np.logaddexp(1, 4), -np.inf, -np.inf, np.logaddexp(0, 7)],
    }.items():
        np.testing.assert_allclose(ops.segment_reduce(x, ids, 4, reduce, skipna=True), values)
    weights = np.array([3, NAN, 1, 5, 1, 6])
    averages = ops.segment_reduce(x, ids, 4, "average", weights=weights, skipna=True)
    assert_same(averages, [1.75, NAN, NAN, 6])
    assert_same(ops.segment_std(x, ids, skipna=True), [1.5, NAN, NAN, 3.5])
    assert_same(ops.segment_reduce(x, ids, 4, "last"), [4, NAN, 0, 7])
    assert_same(ops.segment_reduce(x, ids, 4, "count"), [3, 1, 0, 2])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_and_type(ops, isa, dtype):
    rng = np.random.default_rng(1)
    ids = np.minimum(rng.integers(-1, 7, 900) ** 2 // 6, 4) - (rng.random(900) < 0.1)
    x, where = with_gaps(rng, (900, 3), dtype), rng.random((900, 3)) < 0.7
    where[ids == 1, 2] = False
    for reduce in reductions_for(dtype):
        for gaps in ({}, {"skipna": True}, {"where": where}, {"where": where, "skipna": True}):
            check(ops, x, ids, 6, reduce, **gaps)
        check(ops, x[:, 2], ids, 6, reduce, where=where[:, 2], skipna=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "complex64"])
@pytest.mark.parametrize("weighed", [(), (2,), (1, 3), (2, 3)], ids=str)
def test_rows_weights_and_fills(ops, dtype, weighed):
    rng = np.random.default_rng(2)
    ids, rows = rng.integers(-1, 3, 1200), rng.integers(0, 9, 1200)
    x, where = with_gaps(rng, (2, 9, 2, 3), dtype), rng.random((9, 2, 1)) < 0.7
    where[:, 1] &= rng.random((9, 1)) < 0.5
    x[0, :, 0, 0] = x.dtype.type(NAN if x.dtype.kind != "i" else 0)
    weights = random_values(rng, (1200, *weighed), dtype)
    options = {"axis": 1, "rows": rows, "skipna": True, "where": where}
    for reduce in reductions_for(dtype):
        if reduce in ("sum", "mean", "average"):
            check(ops, x, ids, 4, reduce, weights=weights, **options)
            check(ops, x, ids, 4, reduce, weights=weights, fill=1, **options)
            check(ops, x, ids, 4, reduce, weights=weights, axis=1, rows=rows, fill=1)
        if reduce not in ("var", "std") and not weighed:
            check(ops, x, ids, 4, reduce, fill=1, **options)
            check(ops, x, ids, 4, reduce, fill=1, axis=1, rows=rows)
            plan = ops.Plan(ids, 4, rows=rows, invalid="drop")
            assert_same(
                ops.segment_reduce(x, plan, None, reduce, axis=1, skipna=True, where=where),
                expected.segment_reduce(x, ids, 4, reduce, **options),
            )


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("mask", [(), (9,), (10, 1), (11, 1, 9), (11, 10, 9)], ids=str)
def test_any_axis_layout_and_broadcast(ops, axis, mask):
    rng = np.random.default_rng(3)
    x, where = with_gaps(rng, (11, 10, 9), "float32"), np.asarray(rng.random(mask) < 0.8)
    ids = rng.integers(0, 3, x.shape[axis])
    for values in (x, np.asfortranarray(x)):
        for reduce in ("mean", "min", "argmax", "first", "count", "std"):
            check(ops, values, ids, 3, reduce, axis=axis, where=where, skipna=True)


@pytest.mark.parametrize("strategy", [*STRATEGIES, "renumbered", "slices"])
@pytest.mark.parametrize(
    "shape", [(1, 20000, 1), (1, 6000, 2), (1, 3000, 9), (2, 6000, 1)], ids=str
)
def test_every_strategy(force_strategy, strategy, shape):
    rng = np.random.default_rng(4)
    ids = rng.integers(0, 40, shape[1]) >> rng.integers(0, 6, shape[1])
    ids = np.sort(ids) if strategy == "windows" else ids
    x, where = with_gaps(rng, shape, "float32"), rng.random(shape) < 0.9
    weights = random_values(rng, ids.shape, "float32")
    kf.set_num_threads(3)
    force_strategy(strategy)
    ran = set()
    for reduce in ("sum", "mean", "max", "argmin", "last", "all", "std"):
        check(kf, x, ids, 41, reduce, axis=1, where=where, skipna=True)
        ran.add(_core.last_strategy())
    check(kf, x, ids, 41, "average", axis=1, weights=weights, skipna=True)
    check(kf, x, ids, 41, "sum", axis=1, weights=weights, rows=ids * 7, where=where)
    if shape == ((2, 6000, 1) if strategy == "slices" else (1, 20000, 1)):
        assert strategy in ran


def test_a_gap_keeps_its_place_in_its_block(ops):
    rng = np.random.default_rng(5)
    x, ids = with_gaps(rng, (70000,), "float32"), np.zeros(70000, int)
    skipped = ops.segment_reduce(x, ids, skipna=True)
    assert_same(skipped, ops.segment_reduce(np.nan_to_num(x), ids))
    assert skipped != ops.segment_reduce(x[x == x], ids[x == x])


def test_a_logsumexp_leaves_out_gaps_as_it_would_minus_infinity(ops):
    rng = np.random.default_rng(6)
    x, ids = with_gaps(rng, (900, 2), "float32"), rng.integers(0, 3, 900)
    x[ids == 1, 0] = NAN
    filled = ops.segment_reduce(np.nan_to_num(x, nan=-np.inf), ids, 4, "logsumexp")
    assert_same(ops.segment_reduce(x, ids, 4, "logsumexp", skipna=True), filled)
    with_fill = ops.segment_reduce(x, ids, 4, "logsumexp", skipna=True, fill=3)
    assert_same(with_fill, np.where(filled == -np.inf, 3, filled))


def test_a_count_past_what_float32_can_count():
    n = 3 * 2**24 + 3
    plan = kf.Plan.from_offsets([0, n])
    x = np.broadcast_to(np.float32(0.3), (n,))
    assert_same(
        kf.segment_reduce(x, plan, None, "mean", skipna=True),
        kf.segment_reduce(x, plan, None, "mean"),
    )


@pytest.mark.parametrize("reduce", reductions_for("float32"))
def test_empty_arrays(ops, reduce):
    for shape in [(0, 3), (4, 0)]:
        x, ids = np.ones(shape, np.float32), np.zeros(shape[0], int)
        check(ops, x, ids, 2, reduce)
        check(ops, x, ids, 2, reduce, skipna=True, where=np.ones(shape, bool))


@pytest.mark.parametrize("reduce", ["mean", "max", "count", "first", "any", "average"])
def test_out_is_written_whole_or_not_at_all(ops, reduce):
    x, ids = np.array([[1, NAN], [2, NAN], [3, 4]]), np.array([0, 0, 1])
    wanted = expected.segment_reduce(x, ids, 2, reduce, skipna=True)
    out = np.ones((2, 2), wanted.dtype).T
    with pytest.raises(IndexError, match=r"ids\[2\] is 2"):
        ops.segment_reduce(x, ids * 2, 2, reduce, skipna=True, out=out)
    assert (out == 1).all()
    assert_same(ops.segment_reduce(x, ids, 2, reduce, skipna=True, out=out), wanted)


def test_out_may_be_the_mask():
    x, where = np.array([0, 1, 1]), np.array([True, True, False])
    assert kf.segment_reduce(x, [2, 1, 0], 3, "all", where=where, out=where).tolist() == [1, 1, 0]


def test_a_sparse_result_keeps_the_rows_whose_values_are_all_gaps():
    result = kf.segment_reduce([1, NAN, 3], [9, 4, 9], None, "mean", sparse=True, skipna=True)
    assert result.rows.tolist() == [4, 9]
    assert_same(result.values, [NAN, 2])


def test_shape_rules():
    x, ids = kf.Spec((None, None), "float16"), kf.Spec((None,), "int32")
    where = kf.Spec((1, 5), bool)
    assert kf.infer.segment_reduce(x, ids, 3, "count", where=where) == kf.Spec((3, 5), "int64")
    assert kf.infer.segment_reduce(x, ids, 3, "any", skipna=True) == kf.Spec((3, None), bool)
    assert kf.infer.segment_std(x, ids, 3, where=where) == kf.Spec((3, 5), "float16")
    assert kf.infer.cumsum(x, by=kf.Plan([0, 1, 0]), skipna=True) == kf.Spec((3, None), "float16")


@pytest.mark.parametrize("rules", [kf, kf.infer], ids=["call", "infer"])
def test_errors(rules):
    x, ids = np.ones((3, 2)), [0, 1, 0]
    with pytest.raises(TypeError, match="segment_std: where is int64; it must be bool"):
        rules.segment_std(x, ids, where=[1, 0])
    with pytest.raises(
        ValueError, match=r"where has the shape \(3,\); it must broadcast to \(3, 2\)"
    ):
        rules.segment_reduce(x, ids, where=[True] * 3)
    with pytest.raises(TypeError, match="skipna is of type str"):
        rules.segment_reduce(x, ids, skipna="no")
    with pytest.raises(TypeError, match="counts are int64"):
        rules.segment_reduce(x, ids, None, "count", dtype="int32")
    with pytest.raises(TypeError, match="needs a real type"):
        rules.segment_reduce(x * 1j, ids, None, "average")
    with pytest.raises(ValueError, match="only a sum, a mean or an average takes it"):
        rules.segment_reduce(x, ids, None, "first", weights=x)


def test_errors_for_masked_and_nullable_values_tell_how_to_pass_them():
    masked = np.ma.masked_less([1, 5, 7], 2)
    with pytest.raises(TypeError, match=r"x.data with where=~x.mask.*skipna=True"):
        kf.segment_reduce(masked, [0, 0, 0])
    assert kf.segment_reduce(masked.data, [0, 0, 0], None, "mean", where=~masked.mask) == 6
    column = pytest.importorskip("pandas").Series([1, None, 2], dtype="Int64")
    with pytest.raises(TypeError, match=r"segment_std: x has missing values.*where=.*skipna=True"):
        kf.segment_std(column, [0, 0, 0])
    with pytest.raises(TypeError, match=r"cumsum: x has missing values.*skipna=True"):
        kf.cumsum(column)
