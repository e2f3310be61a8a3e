"""What is particular to GPUs. The operators' own tests run there through the `ops` fixture."""

import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import keyfold as kf
from devices import CUDA, needs_gpu, no_gpu, require_real_gpu, to_gpu, to_host
from keyfold._bench.case import Config
from keyfold._bench.suites import keyed_gpu, products_gpu
from reference import assert_same

KEYS = 50
RNG = np.random.default_rng(0)
X = RNG.standard_normal((5000, 8), np.float32)
IDS = RNG.zipf(1.5, len(X)) % KEYS
SUMS = kf.segment_reduce(X, IDS, KEYS)


@pytest.fixture
def torch(gpu_torch):
    return gpu_torch


def test_info_says_what_was_built_and_found():
    assert bool(CUDA["devices"]) != bool(CUDA["problem"])
    assert CUDA["built"] == bool(CUDA["runtime"]) == bool(CUDA["architectures"])


@no_gpu
def test_a_missing_gpu_is_named():
    with pytest.raises(TypeError, match=r"cuda:0.*(driver|device|no CUDA back end)"):
        kf.Tensor(X).to(device="cuda")


@no_gpu
def test_the_gpu_benchmark_refuses_to_run_without_one():
    command = [sys.executable, "-m", "keyfold", "bench", "--device", "cuda"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert CUDA["problem"] in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_gpu_benchmarks_calls_are_right_on_cpu_arrays():
    pytest.importorskip("torch")
    names = ("graph", "small-bfloat16", "scalar-skew", "pool-deterministic", "count-64k", "routing")
    names += ("product-skew", "product-vector")
    config = Config("cpu", 1e-3, names)
    cases = [*keyed_gpu.cases(config), *products_gpu.cases(config)]
    assert sorted(case.name for case in cases) == sorted(names)
    for case in cases:
        for name, call in {"keyfold": case.keyfold, **case.peers, **case.extras}.items():
            assert case.check(call()), (case.name, name)


@needs_gpu
def test_cuda_mixed_devices_are_named():
    with pytest.raises(TypeError, match="ids is on cpu but x is on cuda:0"):
        kf.segment_reduce(to_gpu(X), IDS, KEYS)
    with pytest.raises(TypeError, match="the Plan is on cuda:0 but x is on cpu"):
        kf.segment_reduce(X, kf.Plan(to_gpu(IDS)))


@needs_gpu
def test_cuda_lists_follow_the_first_array():
    assert_same(to_host(kf.segment_reduce(to_gpu(X), IDS.tolist(), KEYS)), SUMS)


@needs_gpu
def test_cuda_stays_usable_after_errors():
    x, ids = to_gpu(X), to_gpu(IDS)
    with pytest.raises(IndexError, match=rf"ids\[{np.argmax(IDS >= 3)}\] is"):
        kf.segment_reduce(x, ids, 3)
    with pytest.raises(MemoryError, match=r"segment_reduce: cannot allocate \d+ bytes on cuda:0"):
        kf.segment_reduce(x, ids, 2**40)
    assert_same(to_host(kf.segment_reduce(x, ids, KEYS)), SUMS)


@needs_gpu
def test_cuda_calls_from_several_threads():
    x, plan, results = to_gpu(X), kf.Plan(to_gpu(IDS), KEYS), []
    threads = [
        threading.Thread(target=lambda: results.append(kf.segment_reduce(x, plan)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(np.stack(to_host(results)), np.stack([SUMS] * 4))


class Foreign:
    """A GPU array of a library whose stream keyfold does not know."""

    def __init__(self, array):
        self.tensor = to_gpu(array)
        self.__dlpack_device__ = self.tensor.__dlpack_device__

    def __dlpack__(self, **options):
        assert options["stream"] == 1
        return self.tensor.__dlpack__(**options)


@needs_gpu
def test_cuda_keeps_a_foreign_array_until_the_gpu_is_done(monkeypatch):
    gpu_done, released = threading.Event(), threading.Event()
    monkeypatch.setattr(kf._core, "mark_stream", lambda gpu, stream: gpu_done.wait)
    x = Foreign(X)
    weakref.finalize(x, released.set)
    result = kf.segment_reduce(x, to_gpu(IDS), KEYS, invalid="drop")
    del x
    was_kept = not released.is_set()
    gpu_done.set()
    assert was_kept
    assert released.wait(60)
    assert_same(to_host(result), SUMS)


@needs_gpu
def test_cuda_arrays_may_be_alive_and_busy_at_exit():
    script = (
        "import keyfold as kf, test_cuda as t; "
        "y = kf.segment_reduce(t.Foreign(t.X), t.to_gpu(t.IDS), 50, invalid='drop')"
    )
    path = f"import sys; sys.path[:0] = {sys.path!r}; "
    done = subprocess.run([sys.executable, "-c", path + script], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def test_cuda_work_follows_pytorchs_current_stream(torch):
    x, ids = torch.from_numpy(X).cuda(), torch.from_numpy(IDS).cuda()
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        late.copy_(x)
        result = kf.segment_reduce(late, ids, KEYS, invalid="drop")
        assert_same(result.cpu().numpy(), SUMS)


@pytest.mark.parametrize("keys", [KEYS, 20000])
def test_cuda_graphs_replay_on_new_values(torch, keys):
    x, ids = torch.zeros(X.shape, device="cuda"), torch.from_numpy(IDS).cuda()
    plan = kf.Plan(ids, keys)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = kf.segment_reduce(x, ids, keys, invalid="drop"), kf.segment_reduce(x, plan)
        counts = kf.Plan(ids, keys, invalid="drop").counts
        with pytest.raises(ValueError, match="graph capture"):
            kf.segment_reduce(x, ids)
    del plan
    for scale in (1, 2):
        x.copy_(torch.from_numpy(X * scale))
        graph.replay()
        for result in results:
            assert_same(result[:KEYS].cpu().numpy(), SUMS * scale)
        assert_same(counts.cpu().numpy(), np.bincount(IDS, minlength=keys))


def test_cuda_arrays_on_a_gpu_that_is_not_current(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x, ids = torch.from_numpy(X).cuda(1), torch.from_numpy(IDS).cuda(1)
    result = kf.segment_reduce(x, ids, KEYS)
    assert (result.device, torch.cuda.current_device()) == (x.device, 0)
    assert_same(result.cpu().numpy(), SUMS)
    with pytest.raises(TypeError, match="ids is on cuda:0 but x is on cuda:1"):
        kf.segment_reduce(x, ids.cuda(0), KEYS)


def test_cuda_sizes_past_32_bits(torch):
    size = 2**32 + 512
    ones = torch.ones(1, device="cuda").expand(size)
    plan = kf.Plan.from_offsets(torch.tensor([0, 2**32, size], device="cuda"))
    assert kf.segment_reduce(ones, plan).tolist() == [2**32, 512]
    assert kf.int_bincount(ones[:1].long().expand(size), 0, 2).tolist() == [0, size]


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_cuda_results_are_of_the_inputs_kind(library):
    require_real_gpu()
    arrays = pytest.importorskip(library)
    x = arrays.asarray(X)
    if x.__dlpack_device__()[0] != 2:
        pytest.skip(f"this {library} has no CUDA")
    result = kf.segment_reduce(x, arrays.asarray(IDS), KEYS)
    assert type(result) is type(x)
    assert_same(to_host(kf.Tensor(result)), SUMS)
