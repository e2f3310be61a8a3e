"""`scan` on Paddle's and MindSpore's tensors."""

import numpy as np
import pytest

import digests
import keyfold as kf
from frameworks import Torch, assert_close_gradients, assert_like_pytorch, to_numpy
from reference import COMPLEXES, FLOATS, assert_same

OPTIONS = [
    {},
    {"input_axes": -1, "input_reverse": True, "output_axes": [1, 0]},
    {"output_reverse": True},
]
BODIES = pytest.mark.parametrize("wrap", [kf.fuse, lambda body: body], ids=["fused", "plain"])


def recurrence(wrap, options):
    """It has a capture, an integer state, and an output that nothing uses."""

    def run(h, xs, w, count):
        body = wrap(lambda h, count, x: (h * x + h * w, count + count, h * h, x))
        (h, _), (squares, _) = kf.scan(body, (h, count), xs, **options)
        return h, squares

    return run


def arrays(dtype, steps=3):
    return [
        *[digests.values(shape, dtype, 1) for shape in [(3,), (steps, 3), (3,)]],
        np.ones(2, int),
    ]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("dtype", [*FLOATS, COMPLEXES[0]], ids=str)
def test_a_fused_body_has_pytorchs_bits(framework, dtype, options):
    assert_like_pytorch(framework, recurrence(kf.fuse, options), arrays(dtype))


@pytest.mark.parametrize("options", OPTIONS)
def test_a_plain_body_has_the_gradient_of_a_fused_one(framework, options):
    plain, fused = (recurrence(wrap, options) for wrap in (lambda body: body, kf.fuse))
    assert_close_gradients(framework, plain, fused, *arrays(FLOATS[3]))


@BODIES
@pytest.mark.paddle
def test_second_derivatives(paddle, wrap):
    def second(driver):
        *floats, count = map(driver.tensor, arrays(FLOATS[3]))

        def loss(*values):
            return recurrence(wrap, {})(*values, count)[1].sum()

        def penalty(*values):
            return sum((each * each).sum() for each in driver.grad(loss, *values))

        return [*map(to_numpy, driver.grad(penalty, *floats))]

    for got, expected in zip(second(paddle), second(Torch()), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-9)


@BODIES
def test_a_captured_parameter_alone_gets_its_gradient(framework, wrap):
    w = framework.parameter(np.float32([2, 3]))
    h, xs = (framework.tensor(np.ones(shape, "f")) for shape in [2, (3, 2)])

    def loss():
        return kf.scan(wrap(lambda h, x: h * x * w), h, xs)[0][0].sum()

    assert to_numpy(framework.parameter_gradient(loss, w)).tolist() == [12, 27]


@BODIES
def test_zero_steps_give_the_states_back(framework, wrap):
    given = arrays(FLOATS[2], steps=0)
    h, squares = recurrence(wrap, {})(*map(framework.tensor, given))
    assert isinstance(squares, framework.Tensor) and tuple(squares.shape) == (0, 3)
    assert_same(to_numpy(h), given[0])


@BODIES
def test_results_are_tensors_without_a_gradient_too(framework, wrap):
    with framework.no_grad():
        (h,), (hs,) = kf.scan(wrap(lambda h, x: (h + x, h)), 0.0, framework.tensor([1.0, 2.0]))
    assert isinstance(h, framework.Tensor) and to_numpy(hs).tolist() == [0, 1]


@BODIES
def test_a_state_must_keep_its_shape(framework, wrap):
    h, xs = framework.tensor(np.ones(1)), framework.tensor(np.ones((3, 2)))
    with pytest.raises(ValueError, match=r"scan: .*state 0"):
        framework.grad(lambda xs: kf.scan(wrap(lambda h, x: h * x), h, xs)[0][0].sum(), xs)
