"""A Plan with rows gives what the same call gives with `rows=`."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyfold as kf
import reference
from devices import needs_gpu, to_gpu, to_host
from reference import assert_same, random_values

X = np.array([1.0, 10.0, 100.0])


@given(
    before=st.lists(st.integers(1, 3), max_size=1),
    covered=st.sampled_from([(0,), (9,), (4, 3), (700,)]),
    after=st.sampled_from([(), (5,), (4, 8), (2, 70)]),
    heads=st.sampled_from([None, 0, 1]),
    reduce=st.sampled_from(["sum", "mean", "max"]),
    dtype=st.sampled_from([*reference.FLOATS, np.dtype("int16")]),
    in_order=st.booleans(),
    seed=st.integers(0, 999),
)
def test_any_shape_and_type(ops, before, covered, after, heads, reduce, dtype, in_order, seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, (*before, 6, *after), dtype)
    ids = rng.integers(0, 2, covered) * 2
    ids = np.sort(ids, None).reshape(covered) if in_order else ids
    rows = rng.integers(0, 6, covered).astype(rng.choice(reference.INTEGERS))
    options = {"axis": len(before)}
    if heads is not None and reduce != "max":
        options["weights"] = random_values(rng, (*covered, *after[:heads]), dtype)
    expected = reference.segment_reduce(x, ids, 3, reduce, rows=rows, **options)
    plan = ops.Plan(ids, 3, rows=rows)
    assert_same(ops.segment_reduce(x, plan, reduce=reduce, **options), expected)


@pytest.mark.parametrize("reduce", ["argmax", "argmin", "logsumexp", "prod"])
def test_other_reductions(ops, reduce):
    rng = np.random.default_rng(0)
    x, ids, rows = rng.random((40, 3)), rng.integers(0, 9, 600), rng.integers(0, 40, 600)
    assert_same(
        ops.segment_reduce(x, ops.Plan(ids, 10, rows=rows), reduce=reduce),
        ops.segment_reduce(x[rows], ids, 10, reduce),
    )


def test_offsets_and_rows_are_a_csr_matrix(ops):
    plan = ops.Plan.from_offsets(np.array([0, 2, 2, 3]), rows=np.array([2, 0, 1]))
    assert_same(ops.segment_reduce(X, plan, weights=np.array([2.0, 3, 4])), [203.0, 0, 40])


def test_everything_else_uses_only_the_ids(ops):
    plan = ops.Plan(np.array([1, 0, 1]), rows=np.array([7, -1, 7]), invalid="drop")
    assert (plan.counts.tolist(), plan.order.tolist()) == ([1, 2], [1, 0, 2])
    assert_same(ops.segment_softmax(np.zeros(3), plan), [0.5, 1, 0.5])
    assert_same(ops.segment_var(X, plan), [0, 49.5**2])


def test_dropped_ids_and_rows(ops):
    ids, rows = np.array([0, -1, 1, 1]), np.array([2, 99, -1, 1])
    plan = ops.Plan(ids, 2, rows=rows, invalid="drop")
    assert_same(ops.segment_reduce(X, plan, reduce="mean"), [100.0, 10.0])
    with pytest.raises(IndexError, match=r"Plan: rows\[2\] is -1"):
        ops.Plan(np.abs(ids), 2, rows=rows)


@pytest.mark.parametrize("invalid", ["raise", "drop"])
@pytest.mark.parametrize("row", [3, 2**40])
def test_a_short_x_is_an_error(ops, invalid, row):
    plan = ops.Plan(np.array([0, 0]), rows=np.array([0, row]), invalid=invalid)
    with pytest.raises(IndexError, match=f"rows go up to {row} but x has the length 3"):
        ops.segment_reduce(X, plan, invalid=invalid)


def test_rows_past_32_bits():
    x = np.broadcast_to(np.float32(2), 2**33)
    assert kf.segment_reduce(x, kf.Plan([0, 0], rows=[0, 2**33 - 1])).tolist() == [4]


def test_mistakes():
    plan = kf.Plan([0, 1], rows=[1, 0])
    for call in (kf.segment_reduce, kf.infer.segment_reduce):
        with pytest.raises(ValueError, match="the Plan has rows of its own"):
            call(X, plan, rows=np.array([0, 0]))
    with pytest.raises(ValueError, match="the shape of the ids"):
        kf.Plan([0, 1], rows=[1])
    with pytest.raises(TypeError, match="rows"):
        kf.Plan([0, 1], rows=[1.0, 0.0])


def test_it_keeps_its_own_copy():
    rows = np.array([2, 0], np.int32)
    plan = kf.Plan([0, 1], rows=rows)
    rows[:] = 1
    assert kf.segment_reduce(X, plan).tolist() == [100, 1]


def test_sparse_results_shapes_and_pickles():
    plan = kf.Plan([5, -1, 5, 2], 7, rows=[2, 50, 0, -1], invalid="drop")
    dense = [0, 0, 0, 0, 0, 101, 0]
    assert kf.segment_reduce(X, plan, sparse=True).to_dense().tolist() == dense
    assert kf.infer.segment_reduce(kf.Spec((None, 4), "int8"), plan).shape == (7, 4)
    loaded = pickle.loads(pickle.dumps(plan))
    assert kf.segment_reduce(X, loaded).tolist() == dense
    assert (loaded.counts.tolist(), repr(loaded)) == (plan.counts.tolist(), repr(plan))


@needs_gpu
def test_a_plan_moves_to_cuda_and_back():
    plan = kf.Plan([1, 7, 0, 1], 2, rows=[2, 0, 1, -1], invalid="drop")
    moved, x = plan.to("cuda:0"), np.array([1.0, 2, 4])
    assert moved.to("cuda:0") is moved
    assert to_host(kf.segment_reduce(to_gpu(x), moved)).tolist() == [2, 4]
    assert kf.segment_reduce(x, moved.to("cpu")).tolist() == [2, 4]
    assert to_host(moved.counts).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int32"])
@pytest.mark.parametrize("row_type", ["int32", "uint64"])
def test_rows_too_many_for_the_cache_are_arranged_on_the_way(force_strategy, dtype, row_type):
    rng = np.random.default_rng(0)
    size = 1_200_000
    x, weights = (random_values(rng, shape, np.dtype(dtype)) for shape in ((50, 2), (size,)))
    ids = np.minimum(rng.zipf(1.3, size), 9000) - 2
    rows = rng.integers(0, 50, 2 * size).astype(row_type)[::-2]
    expected = kf.segment_reduce(x[rows], ids, 9000, weights=weights, invalid="drop")
    force_strategy("grouped")
    actual = kf.segment_reduce(x, ids, 9000, rows=rows, weights=weights, invalid="drop")
    assert_same(actual, expected)
