"""Paddle's and MindSpore's tensors as users have them, and their autograd around keyfold."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import keyfold as kf
from frameworks import to_numpy
from reference import DTYPES, assert_same, bfloat16

X, IDS = np.arange(12, dtype=np.float32).reshape(4, 3), np.array([1, 0, 1, 1])


def address(tensor):
    return kf.Tensor(tensor).numpy().ctypes.data


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_tensors_are_borrowed_and_their_types_are_understood(framework, dtype):
    x = framework.tensor(X.astype(dtype))
    assert address(x) == x.data_ptr()
    assert kf.Spec(x.shape, x.dtype) == kf.Spec(X.shape, dtype)
    assert kf.infer.cumulative(x, "prod", dtype=x.dtype).dtype == dtype
    assert kf.to_string(x) == kf.to_string(X.astype(dtype))


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[::-1], lambda x: x.reshape((12,))[5:]]
)
@pytest.mark.parametrize("dtype", ["float32", "bool", "complex64"])
def test_views(framework, view, dtype):
    x = X.astype(dtype)
    assert_same(to_numpy(kf.cumsum(view(framework.tensor(x)))), kf.cumsum(view(x)))


def test_a_result_outlives_its_inputs_and_serves_the_framework(framework):
    results = [kf.cumsum(framework.tensor(X + step)) for step in range(20)]
    gc.collect()
    assert_same(to_numpy(sum(results)), sum(np.cumsum(X + step, 0) for step in range(20)))


def test_a_parameter_trains_and_no_grad_records_nothing(framework):
    weights, x = framework.parameter(np.ones(4, "f")), framework.tensor(X)

    def loss():
        with framework.no_grad():
            fixed = kf.segment_reduce(x, IDS, weights=weights)
        return (kf.segment_reduce(x, IDS, weights=weights) + fixed).sum()

    assert_same(to_numpy(framework.parameter_gradient(loss, weights)), X.sum(1))


def test_integer_results_of_a_parameter(framework):
    x = framework.parameter(X)

    def loss():
        return kf.gather_elements(x, kf.segment_reduce(x, IDS, 2, "argmax")).sum()

    assert to_numpy(framework.parameter_gradient(loss, x))[:, 0].tolist() == [0, 1, 0, 1]


def test_a_gradient_that_passes_through_is_not_changed_by_later_sums(framework):
    def twice(data, updates):
        once = kf.scatter_nd(data, [[0]], updates, "add")
        return kf.scatter_nd(once, [[1]], updates, "add"), data * data

    _, (by_data, by_updates) = framework.pull_back(twice, [X, X[:1]], np.ones_like)
    assert_same(by_data, 1 + 2 * X)
    assert by_updates.tolist() == [[2, 2, 2]]


def test_a_list_that_would_lose_something_is_refused(framework):
    row = framework.tensor(X[0])
    assert kf.cumsum([row, row]).tolist() == [[0, 1, 2], [0, 2, 4]]
    with pytest.raises(
        TypeError, match="x is a list of tensors, whose type, bfloat16, would be lost"
    ):
        kf.cumsum([[framework.tensor(X[0].astype(bfloat16))]])
    with pytest.raises(TypeError, match="x is a list of tensors, whose gradient would be lost"):
        framework.grad(lambda row: kf.cumsum([row, row]), row)


@pytest.mark.parametrize("dtype", ["float32", bfloat16, "complex64"], ids=str)
def test_out_is_written_in_place(framework, dtype):
    x = framework.tensor(X.astype(dtype))
    before = address(x)
    assert kf.cumsum(x, out=x) is x and address(x) == before
    assert_same(to_numpy(x), kf.cumsum(X.astype(dtype)))


def test_a_write_to_a_tensor_that_the_framework_saved_is_noticed(framework):
    def loss(w):
        factor = framework.tensor(X)
        total = (w * factor).sum()
        kf.cumsum(factor, out=factor)
        return total

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        framework.grad(loss, framework.tensor(X))


def test_a_write_to_a_tensor_that_keyfold_saved_is_noticed(framework):
    def loss(x):
        ids = framework.tensor(IDS)
        total = kf.segment_reduce(x, ids).sum()
        kf.cumsum(ids, out=ids)
        return total

    with pytest.raises(
        (RuntimeError, OSError), match=r"ids was changed in place|saved tensor of Keyfold"
    ):
        framework.grad(loss, framework.tensor(X))


def test_a_later_change_to_numpy_ids_does_not_reach_the_gradient(framework):
    def pooled(x):
        ids = IDS.copy()
        result = kf.segment_reduce(x, ids, 2)
        ids[:] = 0
        return result

    _, (gradient,) = framework.pull_back(pooled, [X], lambda _: X[:2])
    assert_same(gradient, X[IDS])


@pytest.mark.parametrize("dtype", ["float32", bfloat16], ids=str)
def test_out_takes_the_history_of_the_result(framework, dtype):
    def in_place(x):
        own = kf.cumsum(x)
        kf.cumulative(own, "prod", out=own)
        return own

    def into_new(x):
        out = framework.tensor(np.zeros(X.shape, dtype))
        kf.cumulative(kf.cumsum(x), "prod", out=out)
        return out

    given = [X.astype(dtype)]
    expected = framework.pull_back(lambda x: kf.cumulative(kf.cumsum(x), "prod"), given)
    for function in (in_place, into_new):
        (result,), (gradient,) = framework.pull_back(function, given)
        assert_same(result, expected[0][0])
        assert_same(gradient, expected[1][0])


def test_an_overwritten_out_loses_its_history(framework):
    def loss(x):
        out = x * x
        kf.cumsum(framework.tensor(X), out=out)
        return (out + x).sum()

    assert_same(to_numpy(framework.grad(loss, framework.tensor(X))[0]), np.ones_like(X))


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (lambda x: x, ValueError, "out is a leaf that needs a gradient"),
        (lambda x: X.copy(), TypeError, "out is of type ndarray, which cannot carry a gradient"),
        (lambda x: kf.cumsum(x, dtype="float64"), TypeError, "out is float64 on"),
        (lambda x: x.T * 2, ValueError, r"out has the shape \(3, 4\)"),
        (
            lambda x: kf.gather_nd(x, [[0]] * 8).reshape((2, 4, 3)).unbind()[1],
            ValueError,
            "out is a view",
        ),
    ],
)
def test_an_out_that_cannot_take_a_gradient_is_refused(framework, out, error, message):
    with pytest.raises(error, match=f"cumsum: {message}"):
        framework.grad(lambda x: kf.cumsum(x, out=out(x)).sum(), framework.tensor(X))


def test_a_parameter_is_updated_in_place_without_a_gradient(framework):
    table = framework.parameter(X)
    with framework.no_grad():
        kf.scatter_nd(table, [[1]], X[:1] + 1, "add", out=table)
    assert to_numpy(table * 1)[1].tolist() == [4, 6, 8]


def test_errors_are_the_same_with_a_gradient(framework):
    with pytest.raises(IndexError, match=r"segment_softmax: ids\[0\] is 1"):
        framework.grad(lambda x: kf.segment_softmax(x, IDS, 1).sum(), framework.tensor(X))


def test_a_graph_that_is_never_run_backward_is_freed(framework):
    seen = []

    def loss(x):
        values = X.copy()  # Its memory lives as long as the tensor that the node saves.
        seen.append(weakref.ref(values))
        pooled = kf.segment_reduce(framework.borrowed(values), IDS, weights=x)
        kf.segment_softmax(pooled, [0, 0])  # Its node needs its own result.
        return x.sum()

    for _ in range(3):
        framework.grad(loss, framework.tensor(X))
    gc.collect()
    assert seen[0]() is None


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda plan: pickle.loads(pickle.dumps(plan))])
def test_a_plan_keeps_its_kind(framework, clone):
    plan = kf.Plan(framework.tensor(IDS), 3, rows=framework.tensor([3, 2, 1, 0]))
    x = framework.tensor(X)
    framework.grad(lambda x: kf.segment_reduce(x, plan).sum(), x)
    again = clone(plan)
    assert isinstance(again.counts, framework.Tensor) and again.counts.tolist() == [1, 3, 0]
    assert_same(to_numpy(kf.segment_reduce(x, again)), kf.segment_reduce(X[::-1], IDS, 3))
    assert plan.to("cpu") is plan and plan.to(x.device) is plan
