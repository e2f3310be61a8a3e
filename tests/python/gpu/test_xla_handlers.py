"""The CUDA handler for XLA: under a mock of its runtime, and under JAX itself on a real GPU."""

import numpy as np
import pytest

import keyfold as kf
from devices import needs_gpu, require_real_gpu, to_gpu, to_host
from mock_xla import GpuRuntime, version_told_to
from reference import assert_same

KEYS = 50
RNG = np.random.default_rng(0)
X = RNG.standard_normal((9000, 4), np.float32)
IDS = RNG.integers(0, KEYS, len(X), np.int32)


def softmax(runtime, ids):
    options = {"num_segments": KEYS, "axis": 0, "invalid": "raise"}
    result = to_gpu(np.zeros_like(X))
    x, ids = to_gpu(X), to_gpu(ids)
    return to_host(runtime.call("segment_softmax", result, x=x, ids=ids, **options))


@pytest.mark.parametrize(
    ("asking", "told"), [(None, (0, 1)), ((0, 1), (0, 1)), ((0, 3), (0, 3)), ((0, 6), (0, 6))]
)
def test_each_known_xla_is_told_its_own_version(asking, told):
    assert version_told_to(asking) == told


def test_an_unknown_xla_is_not():
    assert version_told_to((0, 1000)) < (0, 1000)


@needs_gpu
def test_cuda_handler_takes_xlas_stream_and_returns_all_its_memory():
    runtime = GpuRuntime(1 << 22)
    assert_same(softmax(runtime, IDS), kf.segment_softmax(X, IDS))
    assert runtime.used > X.nbytes
    assert (runtime.streams_lent, runtime.live, runtime.errors) == (1, {}, [])


@needs_gpu
def test_cuda_handler_scatters_in_place():
    runtime, data, indices, updates = GpuRuntime(1 << 22), *map(to_gpu, (X, IDS[:, None], X))
    options = {"reduce": "add", "invalid": "drop"}
    runtime.call("scatter_nd", data, data=data, indices=indices, updates=updates, **options)
    assert_same(to_host(data), kf.scatter_nd(X, IDS[:, None], X, "add"))
    assert (runtime.live, runtime.errors) == ({}, [])


@needs_gpu
def test_cuda_handler_sorts_and_narrows():
    runtime, ids = GpuRuntime(1 << 22), to_gpu(IDS)
    order = runtime.call("order", to_gpu(np.zeros_like(IDS)), ids=ids, num_segments=KEYS)
    assert_same(to_host(order), IDS.argsort(kind="stable").astype(np.int32))
    assert (runtime.live, runtime.errors) == ({}, [])


@needs_gpu
@pytest.mark.parametrize(
    ("memory", "ids", "message"),
    [(1 << 22, IDS + 1, "is 50; it must lie in [0, 50)"), (256, IDS, "cannot allocate")],
)
def test_cuda_handler_reports_errors(memory, ids, message):
    runtime = GpuRuntime(memory)
    softmax(runtime, ids)
    (error,) = runtime.errors
    assert error.startswith("segment_softmax: ") and message in error
    assert not runtime.live


def test_cuda_gives_jax_the_bits_of_the_cpu():
    require_real_gpu()
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU for this JAX")

    def layer(x, ids):
        pooled = kf.segment_reduce(x, ids, KEYS, weights=kf.segment_softmax(x[:, 0], ids, KEYS))
        step = kf.fuse(lambda h, row: (h * row + row,) * 2)
        return kf.scan(step, pooled[0], kf.cumulative(pooled, "max"))[1][0]

    @jax.jit
    @jax.vmap
    def with_gradient(x, ids):
        result, pull_back = jax.vjp(lambda x: layer(x, ids), x)
        return result, *pull_back(result)

    batch = X.reshape(2, -1, 4), IDS.reshape(2, -1)
    expected = with_gradient(*jax.device_put(batch, jax.devices("cpu")[0]))
    for gpu in jax.devices():
        for one, other in zip(with_gradient(*jax.device_put(batch, gpu)), expected, strict=True):
            assert one.devices() == {gpu}
            assert_same(np.asarray(one), np.asarray(other))
    with pytest.raises(jax.errors.JaxRuntimeError, match="is 50"):
        jax.block_until_ready(with_gradient(batch[0], batch[1] + 1))
