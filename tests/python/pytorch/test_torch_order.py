"""Gradients keep the promised order, reuse the Plan and make no temporary per edge and column."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import keyfold as kf
from keyfold import _core, _dispatch

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

import reference  # noqa: E402
from keyfold._derivatives import Toolkit, nonlinear  # noqa: E402
from torch_references import gradients, integers, normal  # noqa: E402

EDGES, NODES, WIDTH = 3000, 5, 40
IDS, ROWS = integers(0, NODES, EDGES), integers(0, NODES, EDGES, seed=1)


def fold(values):
    blocks = [np.add.accumulate(values[at : at + 256])[-1] for at in range(0, len(values), 256)]
    return blocks[0] if len(blocks) == 1 else fold(np.stack(blocks))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_aggregation_follows_the_order(dtype):
    x, weights = normal(NODES, WIDTH, dtype=dtype), normal(EDGES, seed=1, dtype=dtype)
    grad = normal(NODES, WIDTH, seed=2, dtype=dtype).detach()
    kf.segment_reduce(x, IDS, rows=ROWS, weights=weights).backward(grad)
    g, w, values = (each.detach().float().numpy() for each in (grad, weights, x))
    ids, rows = IDS.numpy(), ROWS.numpy()
    by_row = np.stack([fold((w[:, None] * g[ids])[rows == row]) for row in range(NODES)])
    by_edge = reference.dot(g[None, :, None], ids, values[None, :, None], rows, "float32")
    assert torch.equal(x.grad, torch.from_numpy(by_row).to(dtype))
    assert torch.equal(weights.grad, torch.from_numpy(by_edge[:, 0]).to(dtype))


def test_a_gather_and_a_decay_sum_their_gradients_by_folds():
    data, grad = normal(NODES, dtype=torch.float32), normal(EDGES, dtype=torch.float32).detach()
    expected = [fold(grad[node == IDS].numpy()) for node in range(NODES)]
    for result in (kf.gather_nd(data, IDS[:, None]), kf.gather_elements(data, IDS)):
        assert torch.autograd.grad(result, data, grad)[0].tolist() == expected
    decay = torch.tensor(0.5, requires_grad=True)
    kf.cumsum(torch.stack([grad, grad]), decay=decay)[1].sum().backward()
    assert decay.grad == fold(np.concatenate([0 * grad.numpy(), grad.numpy()]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: kf.segment_reduce(x, IDS, reduce="mean"),
        lambda x: kf.segment_reduce(x, IDS, reduce="logsumexp", rows=ROWS),
        lambda x: kf.segment_reduce(1 + x / 64, IDS, reduce="prod"),
        lambda x: kf.segment_reduce(torch.complex(1 + x / 64, x / 64), IDS, reduce="prod"),
        lambda x: kf.segment_softmax(x, IDS),
        lambda x: kf.segment_var(x, IDS),
        lambda x: kf.cumulative(x, "logsumexp"),
        lambda x: kf.cumsum(x, decay=x / 4),
    ],
)
def test_threads_and_tiles_change_no_bit(function, monkeypatch):
    x, before = normal(EDGES, WIDTH + 1, dtype=torch.float32), torch.get_num_threads()
    results = []
    for threads, tile in ((1, 1 << 20), (3, 1 << 20), (2, EDGES)):
        kf.set_num_threads(threads)
        torch.set_num_threads(threads)
        monkeypatch.setattr(Toolkit, "tile_elements", tile)
        results += gradients(function(x), [x])
    torch.set_num_threads(before)
    assert all(torch.equal(each, results[0]) for each in results[1:])


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor):
            self.elements = max(self.elements, result.numel())
        return result


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "prod", "logsumexp"])
def test_no_temporary_per_edge_and_column(reduce, monkeypatch):
    monkeypatch.setattr(Toolkit, "tile_elements", 1)
    x = normal(NODES, WIDTH)
    weights = normal(EDGES) if reduce in ("sum", "mean") else None
    result = kf.segment_reduce(x, IDS, reduce=reduce, rows=ROWS, weights=weights)
    # Recording the backward pass opens the operator that would hide its temporaries.
    with LargestTensor() as largest:
        torch.autograd.grad(
            result.sum(), [x] if weights is None else [x, weights], create_graph=True
        )
    assert EDGES <= largest.elements <= EDGES * nonlinear._LEAST_COLUMNS


@pytest.mark.parametrize("reduce", ["max", "prod", "logsumexp"])
def test_ids_are_grouped_once(reduce, monkeypatch):
    x, plan, made = normal(EDGES, 3), kf.Plan(IDS), []
    group = _core.plan
    monkeypatch.setattr(_core, "plan", lambda *arguments: made.append(1) or group(*arguments))
    gradients(kf.segment_reduce(x, plan, reduce=reduce), [x])
    assert len(made) == 0
    gradients(kf.segment_reduce(x, IDS, reduce=reduce), [x])
    assert len(made) == 1


def test_a_plan_outlives_its_ids_and_inference_mode():
    with torch.inference_mode():
        ids = torch.tensor([1, -1, 1])
        plan = kf.Plan(ids, 3, invalid="drop")
        ids.zero_()
    for each in (plan, copy.deepcopy(plan), pickle.loads(pickle.dumps(plan))):
        x = normal(3)
        kf.segment_reduce(x, each).backward(torch.tensor([1.0, 2, 3]))
        assert x.grad.tolist() == [2, 0, 2]


def test_calls_without_gradients_skip_the_adapter():
    parameter = torch.nn.Parameter(torch.ones(2))
    assert _dispatch.route(np.ones(2), None, [1], torch.ones(2)) is _core
    assert _dispatch.route(np.ones(2), parameter) is not _core
    with torch.no_grad():
        assert _dispatch.route(parameter) is _core


def test_numpy_calls_never_import_torch():
    script = "import keyfold, sys; keyfold.cumsum([1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_pytorch_without_a_private_name_gets_a_clear_error():
    script = """
import torch, keyfold
del torch._C._is_any_autocast_enabled
keyfold.cumsum(torch.ones(2))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: keyfold needs torch._C._is_any_autocast_enabled" in done.stderr
    assert torch.__version__ in done.stderr
