"""Results and gradients in Paddle and MindSpore have PyTorch's bits."""

from functools import partial

import numpy as np
import pytest

import digests
import keyfold as kf
from frameworks import Torch, assert_like_pytorch, to_numpy
from reference import COMPLEXES, DTYPES, FLOATS, bfloat16
from torch_calls import CALLS, COMPLEX_CALLS

AWKWARD = [0.0, -0.0, 1.0, 1.0, -1.0, 2.5, 1e-10, 2e-10, 1e-42, 1e30, np.inf, -np.inf, np.nan]


def attention(queries, keys, values, ids, rows):
    plan = kf.Plan(ids, 3, rows=rows, invalid="drop")
    shares = kf.segment_softmax(kf.sampled_dot(queries, keys, plan, None), plan)
    return kf.segment_reduce(values, plan, weights=shares)


# The original has arithmetic of the framework's own.
FORMS = {
    **CALLS,
    "plan": CALLS["plan"]._replace(function=attention, floats=[(3, 2), (5, 2), (5, 2)]),
}


def drawn(name, dtype=np.float64):
    floats, indices = FORMS[name].draw()
    return [each.numpy().astype(dtype) for each in floats], [each.numpy() for each in indices]


class OnTensors:
    """keyfold's functions, given the framework's tensors in place of NumPy's arrays."""

    def __init__(self, framework):
        self.framework = framework

    def converted(self, value):
        if isinstance(value, tuple):
            return tuple(map(self.converted, value))
        return self.framework.tensor(value) if isinstance(value, np.ndarray) else value

    def __getattr__(self, name):
        return lambda *arguments, **options: getattr(kf, name)(
            *self.converted(arguments), **{key: self.converted(x) for key, x in options.items()}
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_results_have_the_recorded_bits(framework, dtype):
    results = dict(digests.small_results(OnTensors(framework), dtype))
    assert all(isinstance(each, framework.Tensor) for each in results.values())
    digests.assert_recorded(str(dtype), ((name, to_numpy(x)) for name, x in results.items()))


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES], ids=str)
def test_gradients_have_the_recorded_bits(framework, dtype):
    def results():
        for name, function, arrays in digests.differentiable_calls(dtype):
            _, gradients = framework.pull_back(partial(function, kf), arrays)
            yield from ((f"{name}-{index}", each) for index, each in enumerate(gradients))

    digests.assert_recorded(f"gradient-{dtype}", results())


@pytest.mark.parametrize("name", FORMS)
def test_every_form_with_zeros_ties_and_infinities(framework, name):
    rng = np.random.default_rng(0)
    floats, indices = drawn(name)
    for choices in (AWKWARD[:2], AWKWARD[:9], AWKWARD):
        awkward = [np.asarray(rng.choice(choices, x.shape), np.float32) for x in floats]

        def seeds(result):
            return np.resize(np.float32([-0.0, 3, 0, -1e-3, 1e-40]), result.shape)

        assert_like_pytorch(framework, FORMS[name].function, awkward + indices, seeds)


@pytest.mark.paddle
@pytest.mark.parametrize("name", FORMS)
def test_second_derivatives(paddle, name):
    floats, indices = drawn(name)

    def second(driver):
        def loss(*values):
            result = FORMS[name].function(*values, *map(driver.tensor, indices))
            return (result * result * result).sum()

        def penalty(*values):
            return sum((each * each).sum() for each in driver.grad(loss, *values))

        return [*map(to_numpy, driver.grad(penalty, *map(driver.tensor, floats)))]

    for got, expected in zip(second(paddle), second(Torch()), strict=True):
        # Terms that cancel, as for the weight of a lone value in an average, leave some rounding.
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", COMPLEX_CALLS)
def test_complex_forms(framework, name):
    floats, indices = drawn(name)
    values = [digests.values(x.shape, COMPLEXES[0], salt) for salt, x in enumerate(floats)]
    assert_like_pytorch(framework, FORMS[name].function, [*map(np.asarray, values + indices)])


X, NONE = digests.values((6, 2), FLOATS[2], 1), np.zeros(0, np.int64)
IDS = np.array([2, 0, 2, 1, 0, 2])
ODD_CALLS = {
    **{
        f"no values to {reduce}": (
            partial(kf.segment_reduce, num_segments=2, reduce=reduce),
            X[:0],
            NONE,
        )
        for reduce in ("mean", "prod", "max", "logsumexp")
    },
    "no columns": (partial(kf.segment_var, num_segments=3), X[:, :0], IDS),
    "no softmax": (kf.segment_softmax, X[:0], NONE),
    "no updates": (lambda x, u, at: kf.scatter_nd(x, at, u, "max"), X, X[:0], NONE[:, None]),
    "no steps": (partial(kf.cumulative, reduce="logsumexp"), X[:0]),
    "an empty list": (lambda x: kf.segment_reduce(x, [], 2, "min"), X[:0]),
    "lists": (lambda x: kf.segment_reduce(x, [0, 1], rows=[5, 2], weights=[0.1, 3]), X),
    "NumPy values": (lambda w: kf.segment_reduce(X, IDS, weights=w), X[:, 0]),
    "a Plan of NumPy's": (
        lambda x: kf.segment_reduce(x, kf.Plan(IDS, rows=5 - IDS), None, "max"),
        X,
    ),
    "offsets": (lambda x, at: kf.segment_var(x, kf.Plan.from_offsets(at)), X, np.array([0, 2, 6])),
    "a fine correction": (partial(kf.segment_var, correction=0.1), X.astype(float), IDS),
    "numbers": (lambda x: kf.cumsum(x, np.int8(1), decay=0.3, initial=2), X),
    "a wider result": (partial(kf.segment_reduce, dtype="float64"), X.astype(bfloat16), IDS),
    "a narrow decay": (lambda x, d: kf.cumsum(x, decay=d, exclusive=False), X, X.astype(bfloat16)),
    "one array twice": (lambda x, ids: kf.sampled_dot(x, x, ids, 5 - IDS), X, IDS),
    "a sparse result": (
        lambda x, ids: kf.segment_reduce(x, ids, 9, sparse=True).to_dense(),
        X,
        IDS,
    ),
    "bool bins": (lambda w, x: kf.bincount(x, w), X[:, 0], IDS > 0),
    **{
        f"{dtype} ids": (partial(kf.segment_reduce, reduce="prod"), X, IDS.astype(dtype))
        for dtype in ("int8", "uint8", "uint16", "int32", "uint32", "uint64")
    },
}


@pytest.mark.parametrize("name", ODD_CALLS)
def test_odd_calls(framework, name):
    function, *arrays = ODD_CALLS[name]
    assert_like_pytorch(framework, function, arrays)
