"""Each operation of a fused body, against NumPy."""

import math

import numpy as np
import pytest
import scipy.special

import keyfold as kf
from keyfold import _core
from reference import COMPLEXES, DTYPES, FLOATS, INTEGERS, REALS, assert_same, multiply
from reference import random_values as values
from scan_reference import check_fused, loop, matmul, total

EXACT = {
    **dict.fromkeys([np.add, np.subtract, np.negative], INTEGERS + FLOATS + COMPLEXES),
    **dict.fromkeys([np.multiply, np.divide, np.absolute, np.square], INTEGERS + FLOATS),
    **dict.fromkeys([np.floor_divide, np.remainder], (*INTEGERS, FLOATS[0], *FLOATS[2:])),
    **dict.fromkeys([np.sqrt, np.floor, np.ceil, np.reciprocal, np.isnan], FLOATS),
    **dict.fromkeys([np.equal, np.not_equal, np.logical_xor, np.logical_not], DTYPES),
    **dict.fromkeys([np.less, np.less_equal, np.greater, np.greater_equal], REALS),
    **dict.fromkeys([np.logical_and, np.logical_or], REALS),
    **dict.fromkeys([np.invert, np.bitwise_and, np.bitwise_or, np.bitwise_xor], REALS[:9]),
    np.sign: [*INTEGERS, *FLOATS[2:]],
}


def fused_map(body, *inputs):
    return kf.scan(kf.fuse(body), [], inputs)[1][0]


@pytest.mark.parametrize("ufunc", EXACT, ids=lambda ufunc: ufunc.__name__)
def test_exact_operations(ufunc, isa):
    rng = np.random.default_rng(0)
    for dtype in EXACT[ufunc]:
        inputs = [values(rng, (5, 77), dtype, special=True) for _ in range(ufunc.nin)]
        if dtype in INTEGERS:
            inputs[0][:2, :3] = np.iinfo(dtype).min
            inputs[-1][:3] = rng.integers(-2, 3, (3, 77)).astype(dtype)
        inputs[0][4, :9] = inputs[-1][4, :9]
        with np.errstate(all="ignore"):
            assert_same(fused_map(ufunc, *inputs), ufunc(*inputs))


@pytest.mark.parametrize("dtype", REALS)
def test_minimum_maximum_and_clip(dtype, isa):
    a, b, c = values(np.random.default_rng(0), (3, 4, 50), dtype)
    check_fused(lambda a, b: (np.minimum(a, b), np.maximum(a, b)), [], [a, b])
    assert_same(fused_map(np.clip, a, b, c), np.clip(a, b, c).astype(dtype))


def test_extremes_keep_nan_and_order_zeros(isa):
    a, b = np.array([[0.0, -0.0, np.nan, 1] * 8]), np.array([[-0.0, 0.0, 1, np.nan] * 8])
    for name, zero in (("min", -0.0), ("max", 0.0)):
        expected = np.array([[zero, zero, np.nan, np.nan] * 8])
        assert_same(fused_map(getattr(np, f"{name}imum"), a, b), expected)
        reduce = getattr(np, name)
        assert_same(fused_map(lambda x, f=reduce: f(x, 0), np.stack([a, b], 1)), expected)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_products(dtype, isa):
    a, b = values(np.random.default_rng(0), (2, 4, 50), dtype)
    assert_same(fused_map(np.multiply, a, b), multiply(a, b))


@pytest.mark.parametrize(
    "function", [np.exp, np.log, np.log1p, np.tanh, scipy.special.expit, np.power, np.logaddexp]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions(function, dtype):
    rng = np.random.default_rng(0)
    inputs = [3 * values(rng, (9, 111), dtype, special=True) for _ in range(function.nin)]
    with np.errstate(all="ignore"):
        expected = function(*(x.astype(np.float64) for x in inputs)).astype(dtype)
    results, before = [], kf.info()["isa"]
    for isa in kf.info()["isas"]:
        _core.select_isa(isa)
        results.append(fused_map(function, *inputs))
        assert_same(results[-1], results[0])
    _core.select_isa(before)
    limits = np.finfo(dtype)
    np.testing.assert_allclose(results[0], expected, 4 * limits.eps, limits.tiny)


def test_cubes_have_the_bits_of_other_powers(isa):
    """Rows of nothing but cubes take a shortcut. The cubes of some of these numbers are ties."""
    rng = np.random.default_rng(0)
    anything = rng.integers(2**32, size=2**18, dtype="u4").view("f")
    bases = np.concatenate([anything, np.arange(-4096, 4096, dtype="f")]).reshape(-1, 16)
    bases = np.column_stack([np.ones(len(bases), "f"), bases])
    cubes, mixed = np.full((2, *bases.shape), 3, "f")
    mixed[:, 0] = 0
    short, long = (kf.scan(kf.fuse(np.power), (), [bases, each])[1][0] for each in (cubes, mixed))
    assert_same(short, long)


def test_powers():
    x = np.array([[0.0, -0.0, 0.3, 7, -2, np.inf]], "f")
    check_fused(lambda x: (x**2, x**0.5, x**-1, x**1, x**2.0), [], [x])
    check_fused(lambda n: (n**3, 3**n, n**n), [], [np.arange(30, dtype="i2")[None]])
    assert fused_map(lambda n: n**-3, np.array([1, -1, 2, 0])).tolist() == [1, -1, 0, 0]


@pytest.mark.parametrize("source", REALS)
def test_casts(source, isa):
    x = (np.arange(120).reshape(2, 60) * 0.75).astype(source)
    check_fused(lambda x: tuple(x.astype(dtype) for dtype in DTYPES), [], [x])


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each.name != "bfloat16"])
def test_promotion_is_numpys(dtype):
    others = [3, 2.5, True, np.float32(2), np.int8(3), np.array([1, 2], "u2"), [1, 2]]

    def body(x):
        return tuple(f(x, y) for y in others for f in (np.add, lambda x, y: np.where(x, x, y)))

    check_fused(body, [], [np.arange(6).reshape(3, 2).astype(dtype)])


def test_python_numbers_do_not_widen_bfloat16():
    x = np.array([1, 3, 5], FLOATS[1])
    assert_same(fused_map(lambda x: 0.5 * x + 1, x), np.array([1.5, 2.5, 3.5], x.dtype))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: (x.T, x.transpose(1, 0, 2), np.swapaxes(x, 0, -1), np.transpose(x, [-1, 0, 1])),
        lambda x: (x.reshape(-1), x.T.reshape(6, 20), x[:, ::2].ravel(), x.reshape((2, -1, 3))),
        lambda x: (x[1], x[-1, -1, -1], x[..., 2], x[:, None, 1:], x[::-1, 3:0:-2], x[9:], x[()]),
        lambda x: (x[-99:99], x[:, ::-9], x[:, -99::-1], x[..., :: 10**30], x[np.int64(2)]),
        lambda x: (np.concatenate([x, x[:1] > 0]), np.concatenate([x, x[..., :0], -x], -1)),
        lambda x: (np.stack([x, x], 2), np.concatenate([x, [[1]]], None), np.stack(list(x))),
        lambda x: (*np.split(x, 3, -1), *np.split(x, [1, 3], 1), np.flip(x), np.flip(x, 1)),
        lambda x: (np.expand_dims(x, (0, -1)), x[:1].squeeze(), np.squeeze(x[:1, :1], 1)),
        lambda x: (np.broadcast_to(x[0, :, :1], (3, 5, 2)), np.outer(x[0, 0], x[1, 1])),
        lambda x: (np.zeros_like(x), np.ones_like(x, "i1"), np.full_like(x, 2.5), 1.5, np.eye(2)),
        lambda x: (x.sum(), x.min((0, 2)), x.max(-1, keepdims=True), x.sum(()), x.mean(1)),
        lambda x: ((x > 0).sum(1), (x > 0).any(0), np.all(x, -1), x[:0].sum(0), x[0, 0, 0].sum()),
        lambda x: (x[0].dot(x[1].T), np.dot(x[0, 0], x[1, 1]), x[:, :, :0] @ x[0, :0], x.dot(2)),
    ],
)
def test_rearrangements_and_reductions(body):
    x = np.random.default_rng(0).integers(1, 9, (3, 4, 5, 6)).astype("f") - 4.5
    check_fused(body, [], [x])


@pytest.mark.parametrize("dtype", INTEGERS[::3] + FLOATS + COMPLEXES)
@pytest.mark.parametrize("length", [1, 256, 257, 700])
def test_sums_and_products_follow_the_order(dtype, length, isa):
    rng = np.random.default_rng(length)
    x, w = values(rng, (3, 5, length), dtype), values(rng, (length, 37), dtype)

    def body(x):
        products = matmul(x, w), matmul(x[0], w), matmul(w.T, x[0]), matmul(x[0], x[1])
        return total(x, 0), total(x, 1), total(x.T, (0, 1)), *products, matmul(x[:, None], w[None])

    check_fused(body, [], [x])


def test_a_long_sum_folds_its_blocks():
    x = values(np.random.default_rng(0), (2, 70_000), "f")
    check_fused(lambda x: total(x, 0), [], [x])


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(("batch", "width"), [(1, 8), (5, 20), (70, 48)])
def test_gru(threads, batch, width):
    kf.set_num_threads(threads)
    rng = np.random.default_rng(0)
    w, u = values(rng, (2, 3 * width, width), "f") / width

    def cell(h, x):
        (xr, xz, xn), (hr, hz, hn) = (np.split(matmul(*p), 3, -1) for p in ((x, w.T), (h, u.T)))
        r, z = np.clip(xr + hr, 0, 1), np.clip(xz + hz, 0, 1)
        h = (1 - z) * np.clip(xn + r * hn, -1, 1) + z * h
        return h, h

    check_fused(cell, [values(rng, (batch, width), "f")], [values(rng, (9, batch, width), "f")])


@pytest.mark.parametrize("threads", [1, 2])
def test_selective_state_space_step(threads, isa):
    kf.set_num_threads(threads)
    rng = np.random.default_rng(0)
    a = values(rng, (300, 16), "f")

    def step(h, dt, x, b, c):
        h = h / (1 + abs(dt[..., None] * a)) + (dt * x)[..., None] * b[:, None]
        return h, total(h * c[:, None], -1)

    inputs = [values(rng, (20, 3, n), "f") for n in (300, 300, 16, 16)]
    check_fused(step, [np.zeros((3, 300, 16), "f")], inputs)


@pytest.mark.parametrize(("batch", "width"), [(1, 16), (9, 3), (333, 40), (50, 300)])
def test_distance_rows(batch, width, isa):
    rng = np.random.default_rng(0)
    points, rows = values(rng, (batch, width), "f"), values(rng, (201, width), "f")

    def distances(points, row):
        return points, total((points - row) ** 2, 1), abs(points - row).max(1)

    check_fused(distances, [points], [rows])


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 13, 16, 27, 32, 50, 64, 65])
def test_narrow_recurrences(width, dtype, isa):
    a, x = values(np.random.default_rng(width), (2, 150, width), dtype, special=True)

    def body(g, h, a, x):
        steps = [np.where(h < x, a, h), np.where(x <= g, -g, a), a / h, np.sqrt(abs(g))]
        for grow in (lambda v: v - a, lambda v: x - v, lambda v: v / x, lambda v: a * v + x):
            steps.append(grow(steps[-1]))
        for test in (np.less, np.less_equal, np.greater, np.greater_equal):
            steps.append(np.where(test(steps[-1] * a, x), np.floor(x), a))
        mixed = sum(np.where(step == step, np.clip(step, -2, 2), x) for step in steps)
        return np.where(abs(mixed) < 9, mixed, a), np.where(a > 0, x, g * 0.5), *steps

    check_fused(body, [x[0], a[0]], [a, x])
    check_fused(lambda h, a, x: (np.minimum(a, h - x),) * 2, [x[0]], [abs(a) + 1, np.sign(x) / 8])


def test_rounds_carry_states_that_all_tiles_share():
    steps, width = 40_000, 9000

    def body(count, h, x):
        return count + 1, h + count * x, count

    x = np.broadcast_to(np.arange(width, dtype="i4"), (steps, width))
    (count, h), (counts,) = kf.scan(kf.fuse(body), [np.int32(0), np.zeros(width, "i4")], [x])
    assert count == steps
    assert_same(h, x[0] * np.int32(steps * (steps - 1) // 2))
    assert_same(counts, np.arange(steps, dtype="i4"))


def test_states_may_swap_and_transpose():
    a, b, x = values(np.random.default_rng(0), (3, 70, 70), "f")
    check_fused(lambda a, b, c, x: (b, a.T + x, c[::-1], a), [a, b, b], [x])


def test_captured_values_are_never_stale():
    gain, offset = 1, np.zeros(1)
    body = kf.fuse(lambda x: gain * x + offset)
    assert fused_map(body, np.ones(1)) == 1
    gain, offset[0] = 2, 10
    assert fused_map(body, np.ones(1)) == 12


def in_place(x):
    x += 1


def assign(x):
    x[0] = 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (np.sin, "sin"),
        (np.sort, "numpy.sort"),
        (lambda x: x.cumsum(), r"\.cumsum"),
        (lambda x: x.real, r"\.real"),
        (np.linalg.norm, "numpy.linalg.norm"),
        (lambda x: np.add.outer(x, x), "add.outer"),
        (np.asarray, "an array from a traced value"),
        (lambda x: math.exp(x[0]), "a Python number"),
        (lambda x: x if x[0] > 0 else -x, "a branch"),
        (lambda x: x[x > 0], "indexing with an array"),
        (lambda x: x[[0, 1]], "indexing with an array"),
        (lambda x: x.sum(where=True), "sum with these arguments .*where"),
        (lambda x: np.add(x, x, dtype="f"), "add with these arguments"),
        (lambda x: np.exp(x * 1j), "exp of complex128"),
        (lambda x: ~x, "invert of float64"),
        (lambda x: x.astype("float8_e5m2"), "float8_e5m2"),
        (lambda x: x * np.eye(3).view(np.matrix), "numpy.matrix"),
        (in_place, "add in place"),
        (assign, "assignment"),
    ],
)
def test_refusals_name_the_operation(body, message):
    with pytest.raises(TypeError, match=f"cannot compile .*{message}"):
        fused_map(body, np.ones((2, 3)))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda x: x.no_such_method(), AttributeError, "ndarray has no attribute"),
        (lambda x: x + np.ones(2), ValueError, r"add in the body .* \(3,\) and \(2,\)"),
        (lambda x: x.reshape(2, -1), ValueError, "reshape in the body"),
        (lambda x: x.sum(1), ValueError, r"sum in the body has the axes \(1,\)"),
        (lambda x: x[:0].min(), ValueError, "needs at least one element"),
        (lambda x: x[3], IndexError, "index 3 of an axis of length 3"),
        (lambda x: np.broadcast_to(x, (2**50, 3)), MemoryError, "too large"),
    ],
)
def test_mistakes_in_a_body(body, error, message):
    with pytest.raises(error, match=message):
        fused_map(body, np.ones((2, 3)))


def test_a_value_of_another_trace_is_refused():
    kept = []
    fused_map(lambda x: kept.append(x) or x, np.ones(2))
    with pytest.raises(TypeError, match="traced in another scan"):
        fused_map(lambda x: x + kept[0], np.ones(2))


def test_pytorch_functions_and_gradients():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(3, 4).double(), torch.randn(5, 2, 3).double().requires_grad_()

    def body(h, x, flip=lambda h: torch.cat([h[:, 2:], h[:, :2]], dim=1)):
        gate = torch.sigmoid(layer(x))
        h = gate * flip(h) + (1 - gate) * (layer.bias - h).tanh().clamp(min=-0.5)
        return h, torch.where(h > 0, h, h**2).sum(dim=-1)

    def run(body):
        _, (y,) = kf.scan(body, [torch.zeros(2, 4).double()], [x])
        return y, *torch.autograd.grad(y.sum(), [x, layer.weight, layer.bias])

    torch.testing.assert_close(run(kf.fuse(body)), run(body))


def test_numpy_bodies_replay_in_pytorch():
    torch = pytest.importorskip("torch")
    w = np.arange(4.0)

    def body(x):
        y = np.tanh(x[::-2, None] * w).T.reshape(2, -1)
        z = np.stack([y.max(0), y.mean(0), (y > 0).sum(0)]) // 0.25
        return z + np.broadcast_to(y[0, :1].squeeze(), z.shape)

    def run(x):
        return kf.scan(kf.fuse(body), [], [x])[1][0]

    x = np.random.default_rng(0).normal(size=(3, 5))
    replayed, _ = torch.func.jvp(run, (torch.from_numpy(x),), (torch.from_numpy(x),))
    np.testing.assert_allclose(replayed, loop(body, [], [x])[1][0])
