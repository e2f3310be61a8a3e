"""Results and scratch come from the calling framework, and live for as long as it reads them."""

import threading
import weakref

import numpy as np
import pytest

import keyfold as kf
from devices import address_of, needs_gpu, require_real_gpu, to_gpu, to_host
from keyfold import _arrays
from keyfold._adapters import Adapter
from keyfold._adapters.streams import CallStream, loans
from reference import assert_same

KEYS = 50
RNG = np.random.default_rng(0)
X = RNG.standard_normal((70000, 4), np.float32)
IDS = RNG.integers(0, KEYS, len(X))
SUMS = kf.segment_reduce(X, IDS, KEYS)


class Array:
    def __init__(self, tensor):
        self.tensor = tensor
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class Block:
    """Stands for some memory, so that a test can watch how long that is held."""


class Framework(Adapter):
    """It hands out the bytes of one large tensor, each only once."""

    def __init__(self, size):
        self.heap = kf.Tensor.empty((size,), "uint8", "cuda")
        self.start = address_of(self.heap)
        self.used = 0
        self.live = weakref.WeakSet()

    def allocate(self, gpu, size):
        assert gpu == 0
        if self.used + size > self.heap.size:
            return None
        address, block = self.start + self.used, Block()
        self.used += -(-size // 256) * 256
        self.live.add(block)
        return address, block

    def stream_on(self, gpu):
        stream = CallStream.of(self, None, 0)
        stream.allocate = self.allocate
        return stream

    def stream_for(self, array):
        return self.stream_on(0)

    def adopt(self, tensor):
        return Array(tensor)


@pytest.fixture
def framework(monkeypatch):
    framework = Framework(1 << 23)
    monkeypatch.setitem(_arrays._ADAPTERS, Array, framework)
    return framework


@needs_gpu
def test_cuda_results_and_scratch_are_the_frameworks(framework):
    result = kf.segment_reduce(Array(to_gpu(X)), to_gpu(IDS), KEYS)
    assert framework.used > 16 * len(IDS)
    assert kf._core.find_block(result.tensor) == (*framework.live, 0)
    assert_same(to_host(result.tensor), SUMS)
    del result
    assert not framework.live


@needs_gpu
def test_cuda_plans_keep_none_of_the_frameworks_memory(framework):
    plan = kf.Plan(Array(to_gpu(IDS)), KEYS, rows=to_gpu(np.arange(len(IDS))))
    assert framework.used > 0
    assert not framework.live
    assert_same(to_host(kf.segment_reduce(to_gpu(X), plan)), SUMS)


@needs_gpu
def test_cuda_names_the_frameworks_lack_of_memory(framework):
    x = Array(to_gpu(X))
    with pytest.raises(
        MemoryError, match="segment_reduce: cannot allocate 16000000 bytes on cuda:0"
    ):
        kf.segment_reduce(x, to_gpu(IDS), 10**6)
    assert not framework.live
    assert_same(to_host(kf.segment_reduce(x, to_gpu(IDS), KEYS).tensor), SUMS)


@needs_gpu
@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "complex64"])
def test_cuda_results_become_tensors_of_pytorchs_own_storage(monkeypatch, framework, dtype):
    """A simulated GPU's memory is the host's, so PyTorch's CPU allocator can play the part."""
    torch = pytest.importorskip("torch")
    from keyfold.torch import _memory

    if kf.info()["cuda"]["architectures"] == ["simulated"]:
        monkeypatch.setattr(_memory, "device_of", lambda gpu: "cpu")
    monkeypatch.setattr(framework, "allocate", _memory.allocate)
    data = X[:90].astype(dtype)
    result = kf.gather_nd(Array(to_gpu(data)), to_gpu(IDS[:7, None]), invalid="drop").tensor
    to_host(result)  # The simulator runs nothing until it is waited for.
    tensor = _memory.in_own_storage(result)
    del result
    assert tensor.untyped_storage().resizable()  # Borrowed memory is not.
    assert torch.equal(tensor.cpu(), torch.from_numpy(data[IDS[:7]]))
    assert _memory.in_own_storage(to_gpu(data)) is None


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (5, 3)])
def test_a_result_for_jax_is_copied_and_kept_until_the_copy_is_ready(shape):
    jax = pytest.importorskip("jax")
    from keyfold._adapters.streams import Loan
    from keyfold.jax._adapter import own_copy

    values = RNG.standard_normal(shape, np.float32)
    borrowed, memory = jax.numpy.asarray(values), Block()
    may_go, gone = threading.Event(), threading.Event()
    weakref.finalize(memory, gone.set)
    loans().put(Loan(may_go.wait, []))
    copy = own_copy(borrowed, memory)
    del memory
    was_kept = not gone.is_set()
    is_shared = values.size > 0 and copy.unsafe_buffer_pointer() == borrowed.unsafe_buffer_pointer()
    copied = np.array(copy)
    copy.delete()
    may_go.set()
    assert was_kept and not is_shared
    assert gone.wait(60)
    assert_same(copied, values)


def test_cuda_memory_shows_in_pytorchs_statistics(gpu_torch):
    torch = gpu_torch
    x, ids = torch.from_numpy(X).cuda(), torch.from_numpy(IDS).cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = kf.segment_reduce(x, ids, KEYS)
    assert 0 <= torch.cuda.memory_allocated() - before - result.nbytes < 512
    assert torch.cuda.max_memory_allocated() - before > 16 * len(IDS)


def test_cuda_record_stream_keeps_a_result(gpu_torch):
    torch = gpu_torch
    x, ids = torch.from_numpy(X).cuda(), torch.from_numpy(IDS).cuda()
    result, side = kf.segment_reduce(x, ids, KEYS), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**9)
        late = result.clone()
    result.record_stream(side)
    del result
    later = [kf.segment_reduce(-x, ids, KEYS) for _ in range(8)]
    torch.cuda.synchronize()
    assert_same(late.cpu().numpy(), SUMS)
    assert_same(later[-1].cpu().numpy(), -SUMS)


def test_cuda_reduce_overhead_replays_forward_and_backward(gpu_torch):
    torch = gpu_torch
    ids = torch.from_numpy(IDS).cuda()

    def loss(x):
        return kf.segment_reduce(x * 2, ids, KEYS).amax() * 4

    compiled = torch.compile(loss, mode="reduce-overhead")
    for scale in range(1, 5):
        x = torch.from_numpy(X * scale).cuda().requires_grad_()
        expected, actual = (torch.autograd.grad(each(x), x)[0].clone() for each in (loss, compiled))
        assert torch.equal(actual, expected)


def test_cuda_results_survive_a_lagging_jax():
    require_real_gpu()
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU for this JAX")

    @jax.jit
    def late(sums, matrix):
        slow = jax.lax.fori_loop(0, 20, lambda _, m: jax.numpy.tanh(m @ m), matrix)
        return jax.numpy.where(slow[0, 0] < 2, sums, 0)

    inputs = [jax.numpy.asarray(X * 2**power) for power in range(16)]
    ids, matrix = jax.numpy.asarray(IDS), jax.numpy.ones((2048, 2048))
    results = [late(kf.segment_reduce(x, ids, KEYS), matrix) for x in inputs]
    for power, result in enumerate(results):
        assert_same(np.asarray(result), SUMS * 2**power)


@pytest.mark.parametrize("per_thread", [False, True])
def test_cuda_results_come_from_cupys_pool(per_thread):
    require_real_gpu()
    cupy = pytest.importorskip("cupy")
    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Stream.ptds if per_thread else cupy.cuda.Stream():
        x, before = cupy.asarray(X), pool.used_bytes()
        result = kf.segment_reduce(x, Array(to_gpu(IDS)), KEYS)
        assert 0 <= pool.used_bytes() - before - result.nbytes < 512
        assert_same(result.get(), SUMS)
