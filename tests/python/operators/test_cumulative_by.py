"""Running values by key, with gaps, and the running last value."""

import numpy as np
import pytest

import keyfold as kf
from gap_reference import with_gaps
from reference import COMPLEXES, DTYPES, FLOATS, assert_same, random_values

NAN = np.nan
IDENTITIES = {"sum": 0, "prod": 1, "min": np.inf, "max": -np.inf, "logsumexp": -np.inf}
WAYS = [{}, {"exclusive": True}, {"reverse": True, "exclusive": True}]


def reductions_for(dtype):
    return ["sum", "prod"] if np.dtype(dtype).kind == "c" else list(IDENTITIES)


def key_by_key(x, by, reduce, axis=0, decay=None, **options):
    """Each key's positions as an array of their own."""
    result = kf.cumulative(x, reduce, axis=axis, dtype=options.get("dtype"))
    for key in np.unique(by):
        at = (*[slice(None)] * axis, by == key)
        own = None if decay is None else np.broadcast_to(decay, x.shape)[at]
        result[at] = kf.cumulative(x[at], reduce, axis=axis, decay=own, **options)
    return result


def latest(x, start, skipna, exclusive=False, reverse=False):
    result, h = np.empty_like(x), np.broadcast_to(np.asarray(start).astype(x.dtype), x.shape[1:])
    for i in range(len(x))[:: -1 if reverse else 1]:
        before, h = h, np.where(skipna & (x[i] != x[i]), h, x[i])
        result[i] = before if exclusive else h
    return result


def test_worked_values(ops):
    x, by = np.array([1, 10, NAN, 20, 4, NAN]), np.array([7, 2**62, 7, 2**62, 7, 3])
    assert_same(ops.cumsum(x, by=by, skipna=True), [1.0, 10, 1, 30, 5, 0])
    assert_same(ops.cumsum(x, by=by, skipna=True, decay=0.5), [1, 10, 1, 25, 4.5, 0])
    assert_same(ops.cumulative(x, "last", by=by, skipna=True), [1, 10, 1, 20, 4, NAN])
    assert_same(ops.cumulative(x, "last", by=by, exclusive=True), [0, 0, 1, 10, NAN, 0])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_key_is_an_array_of_its_own(ops, dtype):
    rng = np.random.default_rng(1)
    x, by = random_values(rng, (1500, 3), dtype), rng.integers(0, 4, 1500) ** 3 * 1000
    for reduce in [*reductions_for(dtype), "last"]:
        for way in WAYS:
            assert_same(ops.cumulative(x, reduce, by=by, **way), key_by_key(x, by, reduce, **way))


@pytest.mark.parametrize("threads", [1, 16], ids=["one pass", "sorted"])
@pytest.mark.parametrize("dtype", ["int64", "float32", "float64", "complex64"])
def test_a_vector_with_keys_of_every_depth(threads, dtype):
    kf.set_num_threads(threads)
    rng = np.random.default_rng(1)
    by = rng.geometric(0.6, 260_000) - 1
    x, decay = with_gaps(rng, (2 * len(by),), dtype)[::-2], random_values(rng, by.shape, dtype)
    plan = kf.Plan(by, 9, invalid="drop")
    for skipna in (False, True):
        for reduce in [*reductions_for(dtype), "last"]:
            wanted = key_by_key(x, by, reduce, skipna=skipna)
            assert_same(kf.cumulative(x, reduce, by=by, skipna=skipna), wanted)
        for each in (decay, decay[:1]):
            wanted = key_by_key(x, by, "sum", decay=each, skipna=skipna)
            wanted[by >= 9] = 0
            assert_same(kf.cumsum(x, by=plan, decay=each, skipna=skipna), wanted)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("decay", [(), (7,), (6, 1), (5, 1, 7), (5, 6, 7)], ids=str)
def test_any_axis_decay_and_start(ops, axis, decay):
    rng = np.random.default_rng(2)
    x, by = with_gaps(rng, (7, 6, 5), "float32").T, rng.integers(0, 3, (5, 6, 7)[axis])
    options = {"axis": axis, "decay": random_values(rng, decay, "float32"), "skipna": True}
    options |= {"initial": np.nan_to_num(x.take(0, axis)), "dtype": "float64"}
    for ids in (by, np.sort(by)):
        wanted = key_by_key(x, ids, "sum", **options)
        assert_same(ops.cumsum(x, by=ids, **options), wanted)
        assert_same(ops.cumsum(x, by=ops.Plan(ids), **options), wanted)


@pytest.mark.parametrize("ids", [[1, -1, 0, 1, 9], [0, 1, 1, -1, -1]])
def test_a_position_that_the_plan_dropped_gives_zero(ops, ids):
    x, ids = np.array([2.0, 3, 5, 7, NAN]), np.array(ids)
    wanted = np.where((ids == 0) | (ids == 1), key_by_key(x, ids, "prod"), 0)
    plan = ops.Plan(ids, 2, invalid="drop")
    assert_same(ops.cumulative(x, "prod", by=plan), wanted)
    assert_same(ops.cumulative(x, "prod", by=plan, out=x), wanted)


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES], ids=str)
@pytest.mark.parametrize("shape", [(9000,), (700, 3), (300, 40)], ids=str)
def test_a_nan_contributes_the_identity(ops, isa, dtype, shape):
    rng = np.random.default_rng(3)
    x, decay = with_gaps(rng, shape, dtype), random_values(rng, shape[1:], dtype)
    gaps, segments = x != x, np.arange(len(x)) // 5000
    for way in (WAYS[0], {**WAYS[2], "segments": segments}):
        for reduce in reductions_for(dtype):
            filled = np.where(gaps, IDENTITIES[reduce], x).astype(dtype)
            skipped = ops.cumulative(x, reduce, skipna=True, **way)
            assert_same(skipped, kf.cumulative(filled, reduce, **way))
        filled, kept = np.where(gaps, 0, x).astype(dtype), np.where(gaps, 1, decay).astype(dtype)
        skipped = ops.cumsum(x, decay=decay, skipna=True, **way)
        assert_same(skipped, kf.cumsum(filled, decay=kept, **way))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("skipna", [False, True])
def test_the_last_value(ops, dtype, skipna):
    x = with_gaps(np.random.default_rng(4), (700, 2), dtype)
    is_inexact = x.dtype.kind not in "biu"
    if is_inexact:
        x[:300, 0], x[400:404, 1] = NAN, [-0.0, NAN, np.inf, NAN]
    for way in WAYS:
        nothing = NAN if skipna and is_inexact else 0
        found = ops.cumulative(x, "last", skipna=skipna, **way)
        assert_same(found, latest(x, nothing, skipna, **way))
        found = ops.cumulative(x, "last", skipna=skipna, initial=np.ones((), dtype), **way)
        assert_same(found, latest(x, 1, skipna, **way))


@pytest.mark.parametrize("threads", [2, 7])
def test_long_runs_on_many_threads(threads):
    rng = np.random.default_rng(5)
    x, by = with_gaps(rng, (400_000,), "float64"), rng.integers(0, 3, 400_000)
    x[1000:300_000] = NAN
    kf.set_num_threads(1)
    wanted = {each: key_by_key(x, by, each, skipna=True) for each in ("sum", "last")}
    kf.set_num_threads(threads)
    for reduce, result in wanted.items():
        assert_same(kf.cumulative(x, reduce, by=by, skipna=True), result)
    places = np.maximum.accumulate(np.where(x == x, np.arange(len(x)), 0))
    assert_same(kf.cumulative(x, "last", skipna=True), x[places])


def test_the_last_value_in_a_wider_type(ops):
    x = np.array([-1, 2], np.int8)
    shifted = ops.cumulative(x, "last", exclusive=True, dtype="float32", skipna=True)
    assert_same(shifted, np.float32([NAN, -1]))
    with pytest.raises(ValueError, match="initial holds 300, which int8 cannot hold"):
        ops.cumulative(x, "last", exclusive=True, initial=300)


def test_errors(ops):
    x = np.ones(3)
    with pytest.raises(ValueError, match="both by and segments"):
        ops.cumsum(x, by=[0, 1, 0], segments=[0, 0, 1])
    with pytest.raises(ValueError, match=r"by has the shape \(2,\); it must be \(3,\)"):
        ops.cumsum(x, by=ops.Plan([0, 1]))
    with pytest.raises(TypeError, match="by is float64"):
        ops.cumsum(x, by=x)
    with pytest.raises(IndexError, match=r"cumsum: by\[1\] is -1; it must not be negative$"):
        ops.cumsum(x, by=[0, -1, 0], out=x)
    assert x.tolist() == [1, 1, 1]
