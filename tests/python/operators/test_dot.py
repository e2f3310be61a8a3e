"""The dot kernel and `sampled_dot`, bit for bit against their definition."""

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf
import reference
from keyfold import _core


def values(rng, shape, dtype):
    parts = rng.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def check(a, b, accumulator, positions=40):
    rng = np.random.default_rng(1)
    a_ids = rng.integers(-1, a.shape[1] + 1, positions)
    b_ids = rng.integers(-1, b.shape[1] + 1, 2 * positions).astype(np.int16)[::2]
    result = _core.dot(a, a_ids, b, b_ids, accumulator)
    assert result.tobytes() == reference.dot(a, a_ids, b, b_ids, accumulator).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_every_depth(isa, dtype):
    rng = np.random.default_rng(0)
    for depth in [*range(35), 63, 64, 100, 257]:
        check(values(rng, (1, 9, 3, depth), dtype), values(rng, (1, 7, 3, depth), dtype), dtype)


@pytest.mark.parametrize(("outer", "depth"), [(1, 40), (3, 20), (20, 3), (50, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
def test_factors_convert_from_any_layout(isa, outer, depth, dtype):
    rng = np.random.default_rng(0)
    a = values(rng, (outer, 9, 2, depth), dtype)
    b = values(rng, (outer, 7, 2, depth), "float64")
    check(a, b, "float32")
    check(np.asfortranarray(a), b[::-1, ::-1], "float32")
    check(a, np.broadcast_to(np.float32(3), b.shape), "float32")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_many_positions(threads):
    kf.set_num_threads(threads)
    rng = np.random.default_rng(0)
    a, b = values(rng, (1, 50, 1, 33), "float32"), values(rng, (1, 5003, 1, 33), "float32")
    check(a, b, "float32", positions=5003)
    ids = rng.integers(0, 50, 5003)
    expected = reference.dot(a, ids, b, np.arange(5003), "float32")
    assert _core.dot(a, ids, b, None, "float32").tobytes() == expected.tobytes()


@pytest.mark.parametrize("depth", [1, 4, 8, 32])
def test_a_sum_of_negative_zeros_is_positive(isa, depth):
    zeros = np.zeros((1, 3, 2, depth), np.float32)
    check(-zeros, zeros, "float32")


def test_mismatched_factors_are_refused():
    a = np.zeros((1, 3, 2, 4), np.float32)
    with pytest.raises(ValueError, match="b has the shape"):
        _core.dot(a, [0], a[..., :2], [0], "float32")
    with pytest.raises(ValueError, match="b has the shape"):
        _core.dot(a, [0, 0, 0, 0], a, None, "float32")
    with pytest.raises(ValueError, match="b_ids has the shape"):
        _core.dot(a, [0, 0], a, [0], "float32")


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_sampled_dot_of_every_type(ops, isa, dtype):
    rng = np.random.default_rng(2)
    a, b = (reference.random_values(rng, (length, 3, 45), dtype) for length in (9, 7))
    a_rows, b_rows = rng.integers(-1, 10, 60), rng.integers(-1, 8, 60).astype(np.int8)
    result = np.dtype("int64") if dtype.kind == "b" else dtype
    expected = reference.dot(a[None], a_rows, b[None], b_rows, reference.accumulator(result))
    found = ops.sampled_dot(a, b, a_rows, b_rows, invalid="drop")
    reference.assert_same(found, expected.astype(result))


@pytest.mark.parametrize("positions", [(), (0,), (5,), (2, 3)], ids=str)
@pytest.mark.parametrize("row", [(4,), (0,), (0, 2), (2, 3, 4)], ids=str)
def test_sampled_dot_of_any_shape(ops, positions, row):
    rng = np.random.default_rng(3)
    a, b = rng.integers(-9, 9, (6, *row)), np.asfortranarray(rng.integers(-9, 9, (3, *row)))
    a_rows, b_rows = rng.integers(6, size=positions), rng.integers(3, size=positions)
    expected = np.asarray((a[a_rows] * b[b_rows]).sum(-1))
    reference.assert_same(ops.sampled_dot(a, b, a_rows, b_rows), expected)


def test_sampled_dot_takes_a_plan(ops):
    a, b = np.array([[1.0, 2], [3, 4]]), np.array([[1.0, 0], [0, 1], [1, 1]])
    plan = ops.Plan(np.array([1, 7, 0, 1]), 2, rows=np.array([2, 0, 1, -1]), invalid="drop")
    assert ops.sampled_dot(a, b, plan, None).tolist() == [7, 0, 2, 0]
    assert ops.sampled_dot(a, b, plan, np.array([0, 99, 0, 1])).tolist() == [3, 0, 1, 4]
    assert kf.infer.sampled_dot(a, b, plan, None) == kf.Spec((4,), "float64")
    with pytest.raises(IndexError, match="sampled_dot: the Plan's rows go up to 2 but b has"):
        ops.sampled_dot(a, b[:2], plan, None, invalid="drop")
    for call in (ops.sampled_dot, kf.infer.sampled_dot):
        with pytest.raises(ValueError, match="sampled_dot: a has 3 rows but the Plan has 2"):
            call(b, b, plan, None)


@pytest.mark.parametrize(
    ("changed", "error", "text"),
    [
        ({"a_rows": np.array([0, 3])}, IndexError, r"a_rows\[1\] is 3; it must lie in \[0, 3\)"),
        ({"b_rows": np.array([-1, 0])}, IndexError, r"b_rows\[0\] is -1"),
        ({"b_rows": np.array([0])}, ValueError, "b_rows has the shape"),
        ({"b_rows": None}, TypeError, "b_rows is missing"),
        ({"a_rows": np.zeros(2)}, TypeError, "a_rows is float64"),
        ({"a": np.ones(3)}, ValueError, "a has the shape"),
        ({"b": np.ones((2, 1))}, ValueError, "b has the shape"),
        ({"b": np.ones((2, 4), "f4")}, TypeError, "b is float32 but a is float64"),
    ],
)
def test_sampled_dot_refuses(ops, changed, error, text):
    rows = np.array([0, 1])
    call = {"a": np.ones((3, 4)), "b": np.ones((2, 4)), "a_rows": rows, "b_rows": rows}
    with pytest.raises(error, match=f"sampled_dot: {text}"):
        ops.sampled_dot(**call | changed)
