"""What scan promises for any body, fused or not."""

import pickle
import runpy
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import keyfold as kf
from keyfold import Spec
from reference import DTYPES, assert_same, random_values
from scan_reference import assert_same_results, check_fused, loop


@pytest.fixture(params=["plain", "fused"])
def wrap(request):
    return kf.fuse if request.param == "fused" else lambda body: body


def running_sum(s, x):
    return s + x, s + x


@kf.fuse
def decorated_sum(s, x):
    return s + x


def as_lists(result):
    return [[each.tolist() for each in part] for part in result]


def test_arity(wrap):
    s, x = np.array([3, 4]), np.array([[1, 2], [5, 6]])
    (state,), (output,) = kf.scan(wrap(running_sum), [s], [x[:0]])
    assert (state.tolist(), output.shape, output.dtype) == ([3, 4], (0, 2), s.dtype)
    assert as_lists(kf.scan(wrap(lambda s, x: s + x), [s], [x])) == [[[9, 12]], []]
    result = kf.scan(wrap(lambda s, x: (s + x, s + x, 2 * x)), [s], [x])
    assert as_lists(result) == [[[9, 12]], [[[4, 6], [9, 12]], [[2, 4], [10, 12]]]]
    assert as_lists(kf.scan(wrap(lambda x: -x), [], [x])) == [[], [[[-1, -2], [-5, -6]]]]
    assert kf.scan(wrap(lambda x: ()), [], [x]) == ((), ())


@pytest.mark.parametrize(
    ("reverse", "expected"), [(False, [[4, 6, 7], [40, 60, 70]]), (True, [[7, 6, 4], [70, 60, 40]])]
)
def test_axes(wrap, reverse, expected):
    options = {"input_axes": -1, "input_reverse": True, "output_axes": -1}
    x = [[1, 2, 4], [10, 20, 40]]
    result = kf.scan(wrap(running_sum), [[0, 0]], [x], **options, output_reverse=reverse)
    assert as_lists(result) == [[[7, 70]], [expected]]


def test_scalars_and_lone_arrays(wrap):
    assert as_lists(kf.scan(wrap(running_sum), 0, np.array([1, 2, 4]))) == [[7], [[1, 3, 7]]]


@pytest.mark.parametrize("seed", range(40))
def test_random_options_types_and_ranks(wrap, seed):
    rng = np.random.default_rng(seed)
    steps, count = rng.integers(1, 6), rng.integers(1, 4)
    shapes = [tuple(rng.integers(0, 4, rng.integers(0, 4))) for _ in range(count)]
    axes = [[int(rng.integers(-len(s) - 1, len(s) + 1)) for s in shapes] for _ in range(2)]
    states, inputs = [], []
    for shape, axis in zip(shapes, axes[0], strict=True):
        dtype = DTYPES[rng.integers(len(DTYPES))]
        states.append(random_values(rng, shape, dtype))
        inputs.append(np.moveaxis(random_values(rng, (steps, *shape), dtype), 0, axis).copy())
    options = {
        "input_axes": axes[0],
        "output_axes": axes[1],
        "input_reverse": (rng.random(count) < 0.5).tolist(),
        "output_reverse": (rng.random(count) < 0.5).tolist(),
    }

    def delay(*values):
        return (*values[count:], *values[:count])

    expected = loop(delay, states, inputs, **options)
    assert_same_results(kf.scan(wrap(delay), states, inputs, **options), expected)
    specs = tuple(tuple(Spec(x.shape, x.dtype) for x in part) for part in expected)
    assert kf.infer.scan(wrap(delay), states, inputs, **options) == specs


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        unaligned,
        lambda x: x.astype(">f8"),
        lambda x: np.flip(np.flip(x).copy()),
        lambda x: np.repeat(x, 2, -1)[..., ::2],
        lambda x: x.tolist(),
    ],
)
def test_layouts(wrap, disguise):
    rng = np.random.default_rng(0)
    h, x, w = rng.normal(size=(3, 40)), rng.normal(size=(70, 3, 40)), rng.normal(size=(3, 40))
    expected = loop(lambda h, x: (w * h + x, h), [h], [x])
    other = disguise(w)
    result = kf.scan(wrap(lambda h, x: (other * h + x, h)), [disguise(h)], [disguise(x)])
    assert_same_results(result, expected)


def test_broadcast_inputs(wrap):
    h, x = np.broadcast_to(1.0, (50,)), np.broadcast_to(np.arange(50.0), (90, 50))
    assert_same_results(kf.scan(wrap(running_sum), [h], [x]), loop(running_sum, [h], [x]))


def test_results_share_nothing_with_arguments(wrap):
    s, x = np.zeros(2), np.ones((3, 2))
    for steps in (0, 3):
        states, _ = kf.scan(wrap(lambda a, b, x: (a, x)), [s, s], [x[:steps]])
        assert not any(np.shares_memory(each, given) for each in states for given in (s, x))


def test_plain_body_may_update_its_state_in_place():
    def body(s, x):
        s += x
        return s, s

    s = np.zeros(1)
    assert as_lists(kf.scan(body, [s], [np.ones((3, 1))])) == [[[3]], [[[1], [2], [3]]]]
    assert s[0] == 0


def test_plain_body_keeps_no_emitted_value():
    tracemalloc.start()
    kf.scan(lambda x: x + np.zeros(10_000), [], [np.zeros(200)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 80_000


def test_zero_steps_do_not_warn(wrap, recwarn):
    _, (output,) = kf.scan(wrap(np.log), [], [np.ones((4, 0), "f")], input_axes=1, output_axes=1)
    assert (output.shape, output.dtype, len(recwarn)) == ((4, 0), "float32", 0)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_other_libraries(wrap, library):
    xp = pytest.importorskip(library)
    x, w = np.arange(12, dtype="f").reshape(3, 4), np.array([1, 2, 3], "f")
    weight = xp.asarray(w)
    body = wrap(lambda s, x: (weight * s + x, s))
    (state,), (output,) = kf.scan(body, [xp.zeros(3)], [xp.asarray(x)], input_axes=1)
    assert type(state) is type(output) is type(weight)
    expected = loop(lambda s, x: (w * s + x, s), [np.zeros(3, "f")], [x], input_axes=1)
    assert_same(np.asarray(output), expected[1][0])


X = np.ones((3, 2))


@pytest.mark.parametrize(
    ("body", "inputs", "options", "error", "message"),
    [
        (lambda s, a, b: s, [X, X[:2]], {}, ValueError, "input 1 has 2 steps .* input 0 has 3"),
        (lambda s: s, [], {}, ValueError, "inputs is empty"),
        (running_sum, [1.0], {}, ValueError, "input 0 has rank 0"),
        (running_sum, [X], {"input_axes": 2}, ValueError, r"input_axes is 2 .* \[-2, 2\)"),
        (running_sum, [X], {"output_axes": -3}, ValueError, "output_axes is -3 but output 0"),
        (running_sum, [X], {"input_axes": [0, 0]}, ValueError, "input_axes has 2 entries"),
        (running_sum, [X], {"output_reverse": []}, ValueError, "output_reverse has 0 entries"),
        (running_sum, [X], {"input_axes": 0.5}, TypeError, "input_axes is of type float"),
        (running_sum, [X], {"input_reverse": "no"}, TypeError, "input_reverse is of type str"),
        (running_sum, [X.astype(str)], {}, TypeError, "input 0 is str"),
        (lambda s, x: (), [X], {}, ValueError, "returns 0 values at step 0"),
        (lambda s, x: s[:1], [X], {}, ValueError, r"state 0 has the shape \(1,\) after step 0"),
        (lambda s, x: s > x, [X], {}, TypeError, "state 0 is bool after step 0; .* float64"),
    ],
)
def test_errors(wrap, body, inputs, options, error, message):
    with pytest.raises(error, match=f"^scan: .*{message}"):
        kf.scan(wrap(body), [np.zeros(2)], inputs, **options)


@pytest.mark.parametrize(
    ("late", "error", "message"),
    [
        (lambda s: (s[:1], s), ValueError, r"state 0 has the shape \(1,\) after step 2"),
        (lambda s: (s, s.astype("f")), TypeError, "emitted value 0 is float32 after step 2"),
        (lambda s: (s, s, s), ValueError, "returns 3 values at step 2; it must return 2"),
        (lambda s: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_errors_name_a_later_step(late, error, message):
    with pytest.raises(error, match=message):
        kf.scan(lambda s, t: late(s) if t == 2 else (s, s), [np.zeros(2)], [np.arange(4)])


def test_body_must_be_callable():
    with pytest.raises(TypeError, match="scan: body is of type int"):
        kf.scan(3, [], [X])
    with pytest.raises(TypeError, match="fuse: body is of type int"):
        kf.fuse(3)


def interrupt(body, states, inputs):
    def handler(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            kf.scan(body, states, inputs)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_signal_ends_an_endless_scan(wrap):
    interrupt(wrap(lambda s, x: s + x), [np.zeros(64)], [np.broadcast_to(1.0, (10**15, 64))])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (lambda x: x.sum(), (10**12,)),
        (lambda x: x.max(1), (2, 5 * 10**11)),
        (lambda x: x @ x.T, (1000, 10**6)),
        (lambda x: (x @ x.T).sum(), (1000, 10**6)),
    ],
)
def test_a_signal_ends_one_endless_step(body, shape, threads):
    kf.set_num_threads(threads)
    interrupt(kf.fuse(body), [], [np.broadcast_to(1, (threads, *shape))])


def test_a_signal_ends_a_narrow_recurrence_with_an_endless_step():
    def body(h, x):
        return np.broadcast_to(h * x, 10**12).max() + h

    interrupt(kf.fuse(body), [0.0], [np.ones(9)])


def test_operations_that_run_in_pieces_keep_their_values():
    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 9, (1, 1500, 1500)).astype("f"), rng.integers(-9, 9, (1500, 700))

    def body(x):
        y = x * x.T - x[::-1, ::-1]
        return y, x @ w.astype("f") + x[0, :700], y[:, :700].ravel()[::-1] + y.ravel()[: 1500 * 700]

    check_fused(body, [], [x])


def test_infer_with_unknown_dimensions(wrap):
    w = np.ones((4, 5), "f")

    def body(h, x, y):
        return h + x @ w, h.sum(-1) > y, np.concatenate([h, x], 1)

    states, inputs = [Spec((None, None), "f")], [Spec((None, 2, 4), "f"), Spec((7,), "f")]
    assert kf.infer.scan(wrap(body), states, inputs, output_axes=[0, -1]) == (
        (Spec((2, 5), "f"),),
        (Spec((7, None), "bool"), Spec((2, None, 7), "f")),
    )
    unranked = Spec(None, "f")
    assert kf.infer.scan(wrap(running_sum), [unranked], [unranked]) == ((unranked,), (unranked,))
    with pytest.raises(ValueError, match="matmul in the body"):
        kf.infer.scan(wrap(body), states, [Spec((None, 2, 3), "f"), inputs[1]])


def test_fused_bodies_pickle_and_bind():
    class Model:
        gain = 2

        @kf.fuse
        def step(self, s, x):
            return s + self.gain * x

    assert as_lists(kf.scan(Model().step, [0], [[1, 2]])) == [[6], []]
    assert pickle.loads(pickle.dumps(decorated_sum)) is decorated_sum
    assert pickle.loads(pickle.dumps(kf.fuse(running_sum)))(1, 2) == (3, 3)


def test_the_gated_recurrence_example(capsys):
    example = Path(__file__).parents[3] / "examples" / "gated_recurrence.py"
    runpy.run_path(str(example), run_name="__main__")
    assert "as the unfused body gives" in capsys.readouterr().out
