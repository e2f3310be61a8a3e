"""`enable()` serves a GPU without waiting for it, or says why it cannot."""

import subprocess
import sys
import types

import pytest

import keyfold as kf
from devices import no_gpu

torch = pytest.importorskip("torch")

from keyfold.torch._override import kernels, operands, register  # noqa: E402

CALLS = {
    "index_add": lambda data, index, x: data.index_add(0, index, x),
    "mean": lambda data, index, x: data.scatter_reduce(
        0, index[:, None].expand_as(x), x, "mean", include_self=False
    ),
    "index_put": lambda data, index, x: data.index_put((index,), x, accumulate=True),
    "put": lambda data, index, x: data.put(index * 4, x[:, 0], accumulate=True),
    "embedding": lambda data, index, x: torch.ops.aten.embedding_dense_backward(
        x, index, len(data), -1, False
    ),
}


def arguments(device="cpu"):
    torch.manual_seed(0)
    tensors = torch.randn(5, 4), torch.randint(5, (3000,)), torch.randn(3000, 4)
    return [each.to(device) for each in tensors]


@pytest.fixture
def enabled():
    kf.torch.enable()
    yield
    kf.torch.disable()


@no_gpu
def test_enable_says_why_it_cannot_use_the_gpu_that_pytorch_uses(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    with pytest.warns(RuntimeWarning, match="cuda:0 stay PyTorch's.*(driver|device|CUDA back end)"):
        kf.torch.enable()
    kf.torch.disable()


@no_gpu
def test_the_first_call_on_such_a_gpu_says_so(enabled):
    on_gpu = types.SimpleNamespace(is_cuda=True, get_device=lambda: 3)
    original = types.SimpleNamespace(call_boxed=lambda keys, tensor: "PyTorch's")
    run = register._or_else(None, lambda tensor: "keyfold's", original, "CUDA")
    with pytest.warns(RuntimeWarning, match="cuda:3") as caught:
        assert [run(None, on_gpu), run(None, on_gpu)] == ["PyTorch's"] * 2
    assert len(caught) == 1


def test_enable_does_not_start_the_driver():
    script = (
        "import keyfold, torch; del keyfold._core.info, keyfold._core.require_gpu;"
        " keyfold.torch.enable(); torch.ones(3).cumsum(0); assert not torch.cuda.is_initialized()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", CALLS)
def test_checks_on_the_device_keep_the_bits_and_catch_bad_indices(monkeypatch, enabled, name):
    data, index, x = arguments()
    expected = CALLS[name](data, index, x)
    for module in (operands, kernels):
        monkeypatch.setattr(module, "never_waits", lambda index: True)
    assert torch.equal(CALLS[name](data, index, x), expected)
    for bad in (5, -6):
        index[1234] = bad
        with pytest.raises(RuntimeError, match=r"^index out of bounds$"):
            CALLS[name](data, index, x)


def test_inductor_keeps_every_operator_out_of_cuda_graphs():
    import keyfold.compat.torch_scatter
    import keyfold.torch._compile.operators  # noqa: F401

    names = [each for each in torch._C._dispatch_get_all_op_names() if each.startswith("keyfold")]
    opaque = [
        each.split("::")
        for each in names
        if not torch._C._dispatch_has_kernel_for_dispatch_key(each, "CompositeImplicitAutograd")
    ]
    assert ["keyfold", "segment_reduce"] in opaque and ["keyfold", "scan"] in opaque
    for space, name in opaque:
        assert torch.Tag.cudagraph_unsafe in getattr(getattr(torch.ops, space), name).default.tags


@pytest.mark.parametrize("name", CALLS)
def test_cuda_graphs_capture_the_replaced_operators(gpu_torch, enabled, name):
    tensors, graph = arguments("cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = CALLS[name](*tensors)
    graph.replay()
    assert torch.equal(result.cpu(), CALLS[name](*arguments()))
