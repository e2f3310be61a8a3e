"""A fused scan's backward pass without a framework: its order, and its bits on every back end."""

import hashlib

import ml_dtypes
import numpy as np
import pytest

import digests
import keyfold as kf
import reference
from devices import needs_gpu, to_gpu, to_host
from keyfold._fuse import special
from keyfold._fuse.gradient import gradient_of
from keyfold._fuse.loop import loop_of, parse
from keyfold._scan import traced
from scan_reference import matmul, total

FLOAT32 = np.dtype("float32")


class OnHost:
    zeros = staticmethod(np.zeros)
    conjugate = staticmethod(np.conj)

    def cast(self, array, kind):
        return np.asarray(array).astype(kind)

    def run(self, loop, arrays):
        return loop.run([np.asarray(each) for each in arrays])


class OnGpu(OnHost):
    def run(self, loop, arrays):
        return to_host(loop.run([to_gpu(np.asarray(each)) for each in arrays]))


def loop_and_arrays(body, states, inputs, options=(0, False, 0, False)):
    trace = traced(body, states, inputs, options)
    return loop_of(trace, options), [*states, *inputs, *trace.captures]


def gradients(body, states, inputs, framework=None):
    """Return those of the states, inputs and captures, and then the seeds."""
    loop, arrays = loop_and_arrays(body, states, inputs)
    shapes = tuple(map(tuple, loop.slice_shapes([each.shape for each in arrays])))
    results = enumerate(loop.run(arrays))
    seeds = [digests.values(each.shape, each.dtype, 20 + salt) for salt, each in results]
    gradient = gradient_of(loop, shapes, (True,) * len(arrays))
    return gradient.backward(framework or OnHost(), arrays, None, seeds), seeds


def values(salt, *shape, dtype=FLOAT32):
    return digests.values(shape, np.dtype(dtype), salt)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_the_order_of_an_elementwise_gradient(dtype):
    a = (values(1, 3, dtype=dtype) / 2).astype(dtype)
    start, xs = values(2, 260, 3, dtype=dtype), values(3, 300, 260, 3, dtype=dtype)
    body = lambda h, x: (a * h + x,) * 2  # noqa: E731
    (for_start, for_xs, for_a), (carried, seeds) = gradients(body, [start], [xs])
    wide = reference.accumulator(np.dtype(dtype))
    before = np.concatenate([start[None], kf.scan(kf.fuse(body), [start], [xs])[1][0][:-1]])
    carried, grads = carried.astype(wide), np.empty(xs.shape, wide)
    for step in reversed(range(len(xs))):
        grads[step] = seeds[step].astype(wide) + carried
        carried = grads[step] * a.astype(wide)
    reference.assert_same(for_start, carried.astype(dtype))
    reference.assert_same(for_xs, grads.astype(dtype))
    reference.assert_same(for_a, total(total(grads * before.astype(wide), 1), 0).astype(dtype))


def test_the_order_of_a_matrixs_gradient():
    w, xs = values(1, 4, 5), values(2, 100, 7, 4)
    (for_xs, for_w), (seeds,) = gradients(lambda x: x @ w, [], [xs])
    reference.assert_same(for_xs, matmul(seeds, w.T))
    reference.assert_same(for_w, matmul(xs.reshape(700, 4).T, seeds.reshape(700, 5)))


def test_the_uses_of_a_capture_are_added_from_the_last():
    w, xs = values(1, 9), values(2, 300, 9)
    (_, for_w), seeds = gradients(lambda x: (x * w, x + w, x - w), [], [xs])
    expected = (total(-seeds[2], 0) + total(seeds[1], 0)) + total(seeds[0] * xs, 0)
    reference.assert_same(for_w, expected)


def test_a_long_sum_does_not_stall():
    w, xs = np.ones((), "f"), np.broadcast_to(np.float32(0), (2**24 + 2**16,))
    loop, arrays = loop_and_arrays(lambda x: x + w, [], [xs])
    gradient = gradient_of(loop, ((), ()), (False, True))
    assert gradient.backward(OnHost(), arrays, None, [xs + 1])[1] == len(xs)


def gated(dtype):
    """Its states move elementwise, as a GPU demands, but its gradients need sums and joins."""
    decay, mix = values(1, 40, dtype=dtype), values(2, 3, 40, dtype=dtype)

    def body(level, h, x, scale):
        level = np.tanh(level + scale)
        keep = (decay * x[:, :1]).sigmoid()
        h = keep * h + level * np.maximum(x[:, 1:] @ mix, 0)
        return level, h, h, special.normal_cdf(h.astype("f")).mean(1)

    states = [values(3, 70, 1, dtype=dtype), values(4, 70, 40, dtype=dtype)]
    return body, states, [values(5, 260, 70, 4, dtype=dtype), values(6, 260, dtype=dtype)]


def recurrent(dtype):
    w = (values(1, 24, 48, dtype=dtype) / 8).astype(dtype)

    def body(h, x):
        keep, new = np.split(h @ w + x, 2, 1)
        h = keep.sigmoid() * h + np.tanh(new - new.max(1, keepdims=True))
        return h, np.log1p(h * h)

    return body, [values(2, 33, 24, dtype=dtype)], [values(3, 260, 33, 48, dtype=dtype)]


PINNED = {
    (gated, "float32"): "235a8f45fb58e9b6",
    (gated, "float16"): "74674607357be113",
    (recurrent, "float32"): "9a8d53246da8dd0b",
    (recurrent, "float64"): "17dafa440da215f4",
}
"""All back ends and all later releases must reproduce these."""


def digest(model, dtype, framework=None):
    found, _ = gradients(*model(dtype), framework)
    assert all(np.isfinite(each).all() and each.any() for each in found)
    return hashlib.sha256(b"".join(each.tobytes() for each in found)).hexdigest()[:16]


@pytest.mark.parametrize(("model", "dtype"), PINNED)
def test_pinned_bits(model, dtype, isa):
    for threads in (1, 2, 5):
        kf.set_num_threads(threads)
        assert digest(model, dtype) == PINNED[model, dtype]


@needs_gpu
def test_pinned_bits_on_cuda():
    assert digest(gated, "float32", OnGpu()) == PINNED[gated, "float32"]


def test_a_loop_survives_as_text():
    def body(h, x):
        z = x * np.complex64(1j) + [1, 2]
        return np.clip(h + x, -np.inf, 2), z, x.astype("bfloat16") * 1e-40, x[::-1] > 0

    options = ([1], True, [0, 1, -1], [True, False, True])
    loop, arrays = loop_and_arrays(body, [values(1, 2)], [values(2, 2, 5)], options)
    assert parse(loop.text).text == loop.text
    for found, expected in zip(parse(loop.text).run(arrays), loop.run(arrays), strict=True):
        reference.assert_same(found, expected)


STORED = (
    '[1,[["state","float32",[],[],null],["input","float32",[],[],null],["constant","float32",[]'
    ',[[],"AAAAPw=="],null],["multiply","float32",[2,0],[],null],["add","float32",[3,1],[],null'
    "]],[4,4],[[0,false]],[[0,false]]]"
)


def test_a_stored_loop_still_runs():
    total, _ = parse(STORED).run([np.zeros((), "f"), np.float32([4, 2, 1])])
    assert total == 3
    with pytest.raises(ValueError, match="format 2; install a newer keyfold"):
        parse(STORED.replace("[1,", "[2,", 1))


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 12), ("float64", 37)])
def test_the_normal_distribution(dtype, limit):
    ndtr = pytest.importorskip("scipy.special").ndtr
    x = np.append(np.linspace(-limit, limit, 20001), [-np.inf, -1e30, 1e30, np.inf]).astype(dtype)
    (found,) = kf.scan(kf.fuse(special.normal_cdf), [], [x])[1]
    expected = ndtr(x.astype(float))
    # Rounding x * x costs the far tail digits, in SciPy too.
    units = 6 + 1.5 * np.clip(x, -limit, 0) ** 2
    assert (abs(found - expected) <= units * np.finfo(dtype).eps * expected).all()
