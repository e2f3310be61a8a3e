"""The scatters, gathers and CumSum in ONNX models."""

import os
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator

import keyfold as kf
from onnx_models import (
    assert_agrees_with_stock,
    assert_same,
    one_node,
    options,
    parse,
    reasons,
    run_reference,
    run_session,
    stock,
)

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, "float16", "float32", "float64"]
UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
needs_mean = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs opset 29")


@pytest.fixture(params=[run_session, run_reference])
def run(request):
    return request.param


@pytest.mark.parametrize("threads", [0, 1, 2, 8])
def test_a_million_additions_total_a_million(threads):
    indices = np.random.default_rng(0).integers(16, size=(10**6, 1))
    arrays = np.zeros(16, "f"), indices, np.ones(10**6, "f")
    model, feeds = one_node("ScatterND", *arrays, reduction="add")
    session = kf.onnx.session(model, options(threads))
    for _ in range(5):
        (totals,) = session.run(None, feeds)
        assert totals.sum() == 10**6
        np.testing.assert_array_equal(totals, np.bincount(indices[:, 0]))


@pytest.mark.parametrize("threads", [1, 3])
def test_sums_have_the_promised_bits(threads):
    x = ((np.arange(200000) * 7919 % 2003 - 900) / 7).astype("f")
    (sums,) = run_session(*one_node("CumSum", x, np.int64(0)), threads)
    assert sums[[255, 65795, 199999]].view("u4").tolist() == [0x45712DB7, 0x4967D840, 0x4A3023EC]
    arrays = np.float32([1e7]), np.zeros((1000, 1), "i8"), x[:1000]
    (total,) = run_session(*one_node("ScatterND", *arrays, reduction="add"), threads)
    assert total.view("u4") == 0x4B18D168


@pytest.mark.parametrize("dtype", ["bool", *NUMBERS])
def test_every_type(run, dtype):
    rng = np.random.default_rng(1)
    data, updates = (rng.integers(3, size=(rows, 3)).astype(dtype) for rows in (4, 6))
    rows = rng.integers(-4, 4, size=(6, 1))
    repeated = rows.repeat(3, axis=1).astype("i4")
    for reduction in ("none", *UFUNCS):
        expected = data.copy()
        for row, update in zip(rows[:, 0], updates, strict=True):
            expected[row] = UFUNCS.get(reduction, lambda _, new: new)(expected[row], update)
        for operator, indices in (("ScatterND", rows), ("ScatterElements", repeated)):
            model, feeds = one_node(operator, data, indices, updates, reduction=reduction)
            assert_same(run(model, feeds), [expected])
    assert_same(run(*one_node("GatherND", data, rows)), [data[rows[:, 0]]])
    assert_same(run(*one_node("GatherElements", data, repeated)), [data[rows[:, 0]]])
    if dtype != "bool":
        assert_same(run(*one_node("CumSum", data, np.int32(-2))), [data.cumsum(0, dtype)])


@pytest.mark.parametrize(
    ("shape", "axis", "length"),
    [
        ((300, 7), 1, 200),
        ((40, 130), 0, 600),  # Longer than a block, with few updates for each element.
        ((2, 130), 0, 700),  # And with more than a block for each.
        ((3, 5, 70), -2, 256),
        ((3, 1, 70), 1, 257),
        ((9,), 0, 40000),
    ],
)
@pytest.mark.parametrize("ids", ["int32", "int64"])
def test_elements_have_the_bits_of_the_operators(shape, axis, length, ids):
    rng = np.random.default_rng(5)
    index_shape = list(shape)
    index_shape[axis] = length
    indices = rng.integers(-shape[axis], shape[axis], index_shape, ids)
    data, updates = rng.random(shape, "f"), rng.random(index_shape, "f") + 0.5
    gathered = run_session(*one_node("GatherElements", data, indices, axis=axis), threads=3)
    assert_same(gathered, [np.take_along_axis(data, indices, axis)])
    for reduction in ("none", *UFUNCS):
        arrays = data, indices, updates
        model, feeds = one_node("ScatterElements", *arrays, axis=axis, reduction=reduction)
        expected = kf.scatter_elements(*arrays, reduction, axis=axis)
        assert_same(run_session(model, feeds, threads=3), [expected])
    for bad in (shape[axis], -shape[axis] - 1, np.iinfo(ids).min):
        indices.flat[-1] = bad
        for case in ((model, feeds), one_node("GatherElements", data, indices, axis=axis)):
            with pytest.raises(Exception, match=f"is {bad}"):
                run_session(*case)


def test_bfloat16_accumulates_in_float32(run):
    model = parse("""g (float[N] x, int64[N, 1] at) => (float[N] running, float[1] total) {
        narrow = Cast<to = 16>(x)
        zero = Constant<value = int64 {0}>()
        sums = CumSum(narrow, zero)
        running = Cast<to = 1>(sums)
        start = Constant<value = float[1] {0}>()
        narrow_start = Cast<to = 16>(start)
        added = ScatterND<reduction = "add">(narrow_start, at, narrow)
        total = Cast<to = 1>(added)
    }""")
    running, total = run(model, {"x": np.ones(1000, "f"), "at": np.zeros((1000, 1), "i8")})
    assert running[-1] == total[0] == 1000


@pytest.mark.parametrize("dtype", ["complex64", "complex128", "object"])
def test_reference_takes_types_that_the_runtime_lacks(dtype):
    data = np.array(["a", "b"] if dtype == "object" else [1j, 2], dtype)
    model, feeds = one_node("ScatterND", data, [[0], [0]], data, reduction="add")
    expected = np.array([data[0] + data[0] + data[1], data[1]], dtype)
    assert_same(run_reference(model, feeds), [expected])
    assert_same(run_reference(*one_node("GatherND", data, [[1], [0]])), [data[::-1]])
    assert_same(run_reference(*one_node("Scatter", data, [1, 0], data, opset=9)), [data[::-1]])


@pytest.mark.parametrize("opset", [9, 10, 11, 12, 13, 14, 16, 18, 21])
def test_every_opset(opset):
    data = np.arange(12, dtype="f").reshape(3, 4)
    indices, updates = np.array([[3, 0], [1, 2]]), np.float32([[-1, -2], [-3, -4]])
    cases = [
        ("Scatter" if opset < 11 else "ScatterElements", (data, indices, updates), {"axis": 1})
    ]
    if opset >= 11:
        cases += [
            ("ScatterND", (data, indices[:, ::-1].copy(), updates[0]), {}),
            ("GatherND", (data, indices[:, ::-1].copy()), {}),
            ("GatherElements", (data, indices), {"axis": -1}),
            ("CumSum", (data, np.int32(1)), {"exclusive": 1, "reverse": 1}),
        ]
    for operator, arrays, attributes in cases:
        model, feeds = one_node(operator, *arrays, opset=opset, **attributes)
        assert_agrees_with_stock(model, feeds)
        assert_same(run_reference(model, feeds), stock(model).run(None, feeds))


@pytest.mark.parametrize(
    ("data", "indices", "updates", "reduction", "expected"),
    [
        ([10, 20, 30, 40], [[-1], [-4], [3], [-2]], [1, 2, 3, 4], "add", [12, 20, 34, 44]),
        ([1, 2], np.zeros((2, 0)), [[10, 20], [100, 200]], "add", [111, 222]),
        ([[1, 9], [5, 2]], [[0, 1], [1, 1], [1, 1]], [3, 8, 4], "max", [[1, 9], [5, 8]]),
        ([np.nan, 1], [[0], [1]], [5, np.nan], "max", [np.nan, np.nan]),
        ([1, 2], np.zeros((0, 1)), [], "mul", [1, 2]),
        (np.zeros((2, 0)), [[1]], np.zeros((1, 0)), "add", np.zeros((2, 0))),
    ],
)
def test_scatter_edges(run, data, indices, updates, reduction, expected):
    arrays = np.float32(data), np.int64(indices), np.float32(updates)
    assert_same(run(*one_node("ScatterND", *arrays, reduction=reduction)), [np.float32(expected)])


@needs_mean
@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("operator", ["ScatterND", "ScatterElements"])
def test_mean_does_not_overflow(run, operator, dtype):
    limits = np.iinfo(dtype) if dtype in INTEGERS else np.finfo(dtype)
    pool = np.array([limits.max, limits.max, limits.min, 0, 1, 6], dtype)
    rng = np.random.default_rng(2)
    data, updates = rng.choice(pool, 20), rng.choice(pool, 50)
    indices = rng.integers(-20, 20, size=(50, 1) if operator == "ScatterND" else 50)
    model, feeds = one_node(operator, data, indices, updates, opset=29, reduction="mean")
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    (result,) = run(model, feeds)
    if dtype in INTEGERS:
        assert_same([result], [expected])
    else:
        assert_same([result / limits.max], [expected / limits.max], 4 * limits.eps)


@needs_mean
def test_mean_of_infinities(run):
    big = np.finfo("f").max
    arrays = np.float32([big, 1, np.inf]), [[0], [0], [2]], np.float32([big, -np.inf, -np.inf])
    result = run(*one_node("ScatterND", *arrays, opset=29, reduction="mean"))
    assert_same(result, [np.float32([-np.inf, 1, np.nan])])


@needs_mean
def test_reference_mean_keeps_bfloat16():
    data = np.array([1, 2], ml_dtypes.bfloat16)
    result = run_reference(
        *one_node("ScatterND", data, [[0], [0]], data, opset=29, reduction="mean")
    )
    assert_same(result, [np.array([4 / 3, 2], data.dtype)])


def test_an_index_out_of_range_is_named_and_the_session_goes_on():
    model, feeds = one_node("ScatterND", np.zeros(4, "f"), [[1], [4]], np.ones(2, "f"))
    session = kf.onnx.session(model, options(log_severity_level=4))
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*ScatterND: indices\[1, 0\] is 4[^=]*$"):
        session.run(None, feeds)
    assert session.run(None, feeds | {"x1": np.array([[1], [3]])})[0].tolist() == [0, 1, 0, 1]
    with pytest.raises(IndexError):
        run_reference(model, feeds)


def test_scatters_in_place_spare_values_that_are_still_needed():
    model = parse("""g (float[N] x, int64[N, 1] at) => (float[N] y, float[N] z) {
        a = Neg(x)
        b = ScatterND<reduction = "add">(a, at, a)
        c = ScatterND<reduction = "add">(b, at, x)
        d = ScatterND<reduction = "mul">(c, at, b)
        e = ScatterND(d, at, d)
        y = Neg(e)
        z = ScatterND<reduction = "add">(x, at, x)
    }""")
    x = np.arange(1, 9, dtype="f")
    feeds = {"x": x, "at": np.arange(8)[::-1, None].copy()}
    expected = ReferenceEvaluator(model).run(None, feeds)
    assert_same(run_session(model, feeds), expected)
    assert x.tolist() == list(range(1, 9))


@pytest.mark.parametrize("shape", [(5, 1), (3,), (1, 1), (5, 3)])
def test_expanded_indices_are_not_made(shape):
    model = parse("""g (float[4, 3] x, int64[] at, float[5, 3] u) => (float[4, 3] y) {
        shape = Shape(u)
        repeated = Expand(at, shape)
        y = ScatterElements<reduction = "add">(x, repeated, u)
    }""")
    rng = np.random.default_rng(3)
    feeds = {"x": rng.random((4, 3), "f"), "u": rng.random((5, 3), "f")}
    assert [node.op_type for node in kf.onnx.rewrite(model).graph.node] == ["ScatterElements"]
    assert_agrees_with_stock(model, feeds | {"at": rng.integers(4, size=shape)})
    with pytest.raises(Exception, match=r"\(2, 1\), which does not expand to \(5, 3\)"):
        run_session(model, feeds | {"at": np.zeros((2, 1), "i8")})


def test_types_are_known_after_the_runtimes_own_operators():
    text = """g (float[1, 4, 2] x, int64[4, 1] at, float[2] gain) => (float[4, 2] y) {
        a = com.microsoft.Gelu(x)
        normal, , , total = com.microsoft.SkipLayerNormalization(a, x, gain)
        sum = Add(normal, total)
        b = Squeeze(sum)
        picked = GatherND(b, at)
        c = ScatterND(b, at, picked)
        d = com.microsoft.FastGelu(c)
        e = Scan(d) <num_scan_inputs = 1, body = step (row) => (twice) { twice = Add(row, row) }>
        y = Neg(e)
    }"""
    feeds = {"x": np.arange(8, dtype="f").reshape(1, 4, 2), "at": np.array([[3], [0], [2], [1]])}
    model = parse(text, domains=', "com.microsoft": 1')
    assert_agrees_with_stock(model, feeds | {"gain": np.float32([1, 2])})


def test_only_a_reduction_is_taken_after_an_operator_that_nobody_knows():
    text = """g (float[4] x, int64[4, 1] at) => (float[4] y) {
        a = private.Mystery(x)
        b = ScatterND<reduction = "add">(a, at, a)
        c = ScatterND(b, at, b)
        y = Neg(c)
    }"""
    first, second = reasons(parse(text, domains=', "private": 1'))
    assert first is None and "unknown" in second


@pytest.mark.parametrize(("batches", "tuples"), [((1,), (3,)), ((2,), (4, 3)), ((1, 2), (2, 2))])
def test_gather_nd_shares_tuples_among_batches_as_the_runtime_does(batches, tuples):
    rng = np.random.default_rng(0)
    arrays = rng.random((*batches, 5, 2), "f"), rng.integers(5, size=(*tuples, 1))
    assert_agrees_with_stock(*one_node("GatherND", *arrays, batch_dims=len(batches)))


def large_scatter():
    rng = np.random.default_rng(4)
    arrays = (
        np.zeros((999, 32), "f"),
        rng.integers(999, size=(50000, 1)),
        rng.random((50000, 32), "f"),
    )
    return *one_node("ScatterND", *arrays, reduction="add"), kf.scatter_nd(*arrays, "add")


def test_kernels_start_no_threads_of_their_own():
    model, feeds, expected = large_scatter()
    session = kf.onnx.session(model, options(3))

    def run_on_a_new_thread():
        # OpenMP would give a new thread a new team.
        before = set(os.listdir("/proc/self/task"))
        results = session.run(None, feeds)
        return results, set(os.listdir("/proc/self/task")) - before

    with ThreadPoolExecutor(1) as pool:
        results, started = pool.submit(run_on_a_new_thread).result()
    assert_same(results, [expected])
    assert not started


def test_runs_may_overlap():
    model, feeds, expected = large_scatter()
    session = kf.onnx.session(model, options(2, execution_mode=ort.ExecutionMode.ORT_PARALLEL))
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: session.run(None, feeds), range(12)):
            assert_same(results, [expected])
