"""The graphs that torch.compile makes after enable(), against the same code in eager mode."""

import gc
import logging
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

from functorch.compile import make_boxed_func  # noqa: E402
from torch._ops import OpOverload  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_map_only  # noqa: E402

import keyfold as kf  # noqa: E402
from compiling import Graphs, step, switched_on  # noqa: E402
from keyfold import _core  # noqa: E402
from keyfold.compat import torch_scatter  # noqa: E402
from keyfold.torch._compile import groupings, operators  # noqa: E402

F = torch.nn.functional
NODES, EDGES, WIDTH = 12, 3000, 24


@pytest.fixture(autouse=True)
def switch(monkeypatch):
    monkeypatch.setitem(operators._TILE_ELEMENTS, "cpu", 200 * WIDTH)
    with switched_on():
        yield


def graph(edges=EDGES, nodes=NODES, dtype=torch.float32):
    """Return x, w, sources and targets. Some nodes have several blocks of edges, and one none."""
    generator = torch.Generator().manual_seed(edges)
    x = torch.randn(nodes, WIDTH, generator=generator).to(dtype)
    x[:, 0] = x[:, 0].relu().round()  # Ties, with the zeros that a maximum starts from too.
    w = torch.rand(edges, generator=generator).to(dtype)
    sources = torch.randint(nodes, (edges,), generator=generator)
    return x, w, sources, (torch.rand(edges, generator=generator) ** 2 * (nodes - 1)).long()


def spread(index, like):
    return index.view(-1, *[1] * (like.ndim - 1)).expand_as(like)


def add(x, t, values):
    return x.new_zeros(len(x), *values.shape[1:]).scatter_add_(0, spread(t, values), values)


def reduced(reduce, include_self, start=torch.zeros_like):
    def layer(x, w, s, t):
        rows = x.index_select(0, s)
        return start(x).scatter_reduce(0, spread(t, rows), rows, reduce, include_self=include_self)

    return layer


def attention(x, w, s, t):
    heads = x.view(len(x), 4, -1)
    scores = (heads[s] * heads[t]).sum(-1)
    top = x.new_zeros(len(x), 4).scatter_reduce(
        0, spread(t, scores), scores.detach(), "amax", include_self=False
    )
    powers = (scores - top[t]).exp()
    shares = powers / (add(x, t, powers) + 1e-16)[t]
    return add(x, t, shares.unsqueeze(-1) * heads[s])


def batched(x, w, s, t):
    both = torch.stack([x, x.flip(0)])
    return torch.zeros_like(both).index_add(-2, t, both.index_select(-2, s) * w[:, None])


def through_views(x, w, s, t):
    rows = x[s].view(len(s), 3, -1) * w.view(-1, 1, 1)
    return torch.zeros_like(x).index_add(0, t, rows.flatten(1))


def masked(x, s, t):
    s, t = torch.stack([s, t])[:, s != t]
    return add(x, t, x[s] * (x[s] * x[t]).sum(-1, keepdim=True))


def dropping_rows(x, s):
    return kf.gather_elements(x, (3 * s - 15)[:, None].expand(-1, WIDTH), invalid="drop")


FUSED = {
    "index_add": lambda x, w, s, t: torch.zeros_like(x).index_add(0, t, x[s] * w[:, None]),
    "scatter_add": lambda x, w, s, t: add(x, t, w.view(-1, 1) * x.index_select(0, s)),
    "index_put": lambda x, w, s, t: torch.zeros_like(x).index_put_((t,), x[s], accumulate=True),
    "wrapping": lambda x, w, s, t: torch.zeros_like(x).index_put((t - 5,), x[s - 7], True),
    "gather": lambda x, w, s, t: add(x, t, x.gather(0, s[:, None].repeat(1, WIDTH))),
    "int32": lambda x, w, s, t: torch.zeros_like(x).index_add(0, t.int(), x[s.int()]),
    "onto x": lambda x, w, s, t: x.index_add(0, t, x[s] * w[:, None]),
    "onto ones": lambda x, w, s, t: torch.ones_like(x).index_add(0, t, x[s]),
    "transposed": lambda x, w, s, t: add(x, t, x.t().contiguous().t().index_select(0, s)),
    "scaled twice": lambda x, w, s, t: add(x, t, x[s] * w.detach()[:, None] * 0.3),
    "divided": lambda x, w, s, t: add(x, t, x[s] / (w.detach()[:, None] + 1)),
    "differences": lambda x, w, s, t: add(x, t, x[s] - x[t]),
    "mean": reduced("mean", False),
    "mean with self": reduced("mean", True, torch.sin),
    "max": reduced("amax", False),
    "max with zeros": reduced("amax", True),
    "min with fill": reduced("amin", False, lambda x: torch.full_like(x, 7)),
    "min onto x": reduced("amin", False, torch.sin),
    "dot": lambda x, w, s, t: (x[s] * x.cos()[t]).sum(-1),
    "attention": attention,
    "batched": batched,
    "views": through_views,
    "keyfold": lambda x, w, s, t: kf.segment_reduce(x[s] * w[:, None], t, len(x)),
    "dropping": lambda x, w, s, t: kf.scatter_elements(
        x, spread(3 * t - 15, x[s]), dropping_rows(x, s), "add", invalid="drop"
    ),
    "dropped rows": lambda x, w, s, t: add(x, t, dropping_rows(x, s)),
    "implied size": lambda x, w, s, t: torch_scatter.scatter_add(x[s] * w[:, None], t, 0),
    "out": lambda x, w, s, t: torch_scatter.scatter_add(x[s], t, 0, out=torch.zeros_like(x)),
    "csr": lambda x, w, s, t: torch_scatter.segment_csr(x[s], torch.tensor([2, 5, 2000])),
    "masked": lambda x, w, s, t: masked(x, s, t),
    **{
        f"torch_scatter {reduce}": lambda x, w, s, t, reduce=reduce: torch_scatter.scatter(
            x[s], t, 0, dim_size=len(x), reduce=reduce
        )
        for reduce in ("sum", "mean", "max")
    },
}
UNFUSED = {
    "alpha": lambda x, w, s, t: torch.zeros_like(x).index_add(0, t, x[s], alpha=0.3),
    "scaled gradient": lambda x, w, s, t: add(x, t, x[s] * w[:, None] * 0.3),
    "tanh": lambda x, w, s, t: add(x, t, (x[s] * w[:, None]).tanh()),
    "elements": lambda x, w, s, t: x.scatter_add(0, (t[:, None] + x[s].long()) % len(x), x[s]),
    "short index": lambda x, w, s, t: x.scatter_add(0, t[:-9, None].expand(-1, 5), x.detach()[s]),
    "two indices": lambda x, w, s, t: x.index_put((t, s), w, accumulate=True),
    "broadcast values": lambda x, w, s, t: x.index_put((t,), w[:, None], accumulate=True),
    "transposed start": lambda x, w, s, t: x.t().contiguous().t().index_add(0, t, x[s]),
    "scalars": lambda x, w, s, t: x[:, 1].index_add(0, t, x[:, 2][s] * w),
    "put": lambda x, w, s, t: x.put(t, x.take(s) * w, accumulate=True),
    "cumsum": lambda x, w, s, t: w.cumsum(0),
    "embedding": lambda x, w, s, t: F.embedding(t.view(2, -1), x, 3, scale_grad_by_freq=True),
}


def compare(layer, *arguments, **options):
    graphs = Graphs()
    compiled = torch.compile(layer, backend=graphs, fullgraph=True, **options)
    (result, gradients), (expected, wanted) = step(compiled, *arguments), step(layer, *arguments)
    assert torch.equal(result, expected)
    for got, each in zip(gradients, wanted, strict=True):
        torch.testing.assert_close(got, each, rtol=1e-4, atol=2e-5 * each.abs().max().item())
    return graphs, compiled


@pytest.mark.parametrize("name", FUSED)
def test_no_tensor_per_edge_and_column_is_left(name):
    graphs, _ = compare(FUSED[name], *graph())
    assert len(graphs) == 2 and graphs.largest() <= 4 * EDGES


@pytest.mark.parametrize("name", UNFUSED)
def test_what_does_not_match_is_left_right(name):
    compare(UNFUSED[name], *graph())


@pytest.mark.parametrize("name", ["index_add", "max", "attention", "views"])
def test_dynamic_shapes_are_fused_and_compiled_once(name):
    graphs, compiled = compare(FUSED[name], *graph(), dynamic=True)
    other = graph(edges=700, nodes=31)
    assert torch.equal(step(compiled, *other)[0], step(FUSED[name], *other)[0])
    assert len(graphs) == 2 and graphs.largest() <= 4 * EDGES


@pytest.mark.parametrize("name", ["index_add", "onto x", "max", "dot"])
@pytest.mark.parametrize("edges", [0, 1])
def test_graphs_with_hardly_an_edge(name, edges):
    x, w, s, t = graph(edges)
    compiled = torch.compile(FUSED[name], backend=Graphs(), fullgraph=True)
    torch.testing.assert_close(step(compiled, x, w, s, t), step(FUSED[name], x, w, s, t))


def test_an_index_that_comes_as_a_column():
    def layer(x, s, t):
        return torch.zeros_like(x).scatter_add(0, t.expand(-1, WIDTH), x[s])

    x, _, s, t = graph()
    graphs, _ = compare(layer, x, s, t[:, None])
    assert graphs.largest() <= EDGES


def test_a_16_bit_table_with_float32_weights():
    def layer(x, w, s, t):
        return torch.zeros(x.shape).index_add(0, t, x[s] * w[:, None])

    x, *rest = graph()
    compiled = torch.compile(layer, backend=Graphs())
    assert torch.equal(compiled(x.bfloat16(), *rest), layer(x.bfloat16(), *rest))


def test_a_weights_gradient_has_the_promised_order():
    x, w, s, t = graph()
    compiled = torch.compile(FUSED["index_add"], backend=Graphs())
    by_hand = step(lambda x, w: kf.segment_reduce(x, t, NODES, rows=s, weights=w), x, w)
    torch.testing.assert_close(step(compiled, x, w, s, t), by_hand, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["scatter_add", "max with zeros"])
@pytest.mark.parametrize("culprit", [2, 3])
@pytest.mark.parametrize("bad", [-1, NODES])
def test_an_index_out_of_range_is_an_error(name, culprit, bad):
    arguments = graph()
    arguments[culprit][5] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        torch.compile(FUSED[name], backend=Graphs())(*arguments)


@pytest.mark.parametrize("name", ["attention", "torch_scatter max"])
def test_opcheck(name):
    calls = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            calls[operator] = tree_map_only(torch.Tensor, torch.Tensor.detach, args)
            return operator(*args, **kwargs or {})

    def backend(model, inputs):
        graphs = Graphs()
        graphs.keep = lambda part, *_, **__: make_boxed_func(lambda *a: run_in(Recorder(), part, a))
        return graphs(model, inputs)

    def run_in(mode, part, arguments):
        with mode:
            return part(*arguments)

    step(torch.compile(FUSED[name], backend=backend), *graph(50))
    own = calls.keys() & {each for each in vars(operators).values() if type(each) is OpOverload}
    assert len(own) == {"attention": 3, "torch_scatter max": 2}[name]
    for operator in own:
        torch.library.opcheck(operator, calls[operator])
    torch.library.opcheck(operators.mm, (torch.ones(2, 3), torch.ones(3, 4)))


def two_layers(x, edges):
    for _ in range(2):
        x = add(x, edges[1].clone(), x[edges[0]]).tanh()
    return x


def test_layers_and_steps_share_their_plans():
    x, _, *ends = graph()
    edges = torch.stack(ends)
    compiled = torch.compile(two_layers, backend=Graphs())
    with mock.patch.object(_core, "plan", wraps=_core.plan) as plan:
        step(compiled, x, edges)
    assert plan.call_count == 2  # One for each direction.
    compiled = torch.compile(FUSED["index_add"], backend=Graphs())
    arguments = graph(500)
    compiled(*arguments)
    with mock.patch.object(_core, "plan", wraps=_core.plan) as plan:
        compiled(*arguments)
    assert plan.call_count == 0


def test_a_plan_never_outlives_its_index():
    compiled = torch.compile(FUSED["index_add"], backend=Graphs())
    x, w, s, t = graph()
    compiled(x, w, s, t)
    for index in (s, t):
        index.numpy()[-1] ^= 1  # PyTorch's version counter does not see this.
        assert torch.equal(compiled(x, w, s, t), FUSED["index_add"](x, w, s, t))
    others = [t.roll(shift) for shift in range(20)]
    for each in others:
        compiled(x, w, s, each)
    assert len(groupings._recent) == groupings._MOST_PLANS
    del s, t, index, others, each
    gc.collect()
    assert not groupings._recent


def test_the_log_says_what_was_fused(caplog):
    def layer(x, w, s, t):
        return add(x, t, x[s]) + add(x, t, (x[s] * w[:, None]).tanh())

    with caplog.at_level(logging.INFO, "keyfold.torch"), torch.no_grad():
        torch.compile(layer, backend=Graphs())(*graph())
    assert caplog.messages == [
        "fused: 1 scatter_add. Not fused: 1 scatter_add whose values must be stored."
    ]
