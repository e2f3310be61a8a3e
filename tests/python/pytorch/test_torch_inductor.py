"""Code that Inductor generates after enable(), against eager mode."""

import os
import subprocess
import sys
import threading
import types

import pytest

torch = pytest.importorskip("torch")

from torch._inductor.custom_graph_pass import CustomGraphPass  # noqa: E402

import keyfold as kf  # noqa: E402
from compiling import step, switched_on  # noqa: E402

F = torch.nn.functional
GENERATOR = torch.Generator().manual_seed(0)
X = torch.randn(20, 16, generator=GENERATOR)
SOURCES, TARGETS = torch.randint(20, (2, 30_000), generator=GENERATOR)


def layer(x):
    return torch.zeros_like(x).index_add(0, TARGETS, x[SOURCES])


def by_keyfold():
    return kf.segment_reduce(X, TARGETS, 20, rows=SOURCES)


def test_each_state_of_the_switch_has_its_own_code():
    torch.compiler.reset()
    compiled = torch.compile(layer)
    for _ in range(2):  # The second turn finds both in Inductor's cache on disk.
        for _ in range(2):
            assert not torch.equal(compiled(X), by_keyfold())
            kf.torch.enable()
            try:
                assert torch.equal(compiled(X), by_keyfold())
            finally:
                kf.torch.disable()
        torch.compiler.reset()


@pytest.mark.parametrize("lacks", ["a name", "an argument"])
def test_another_inductor_compiles_as_before_and_says_so(monkeypatch, lacks):
    from keyfold.torch import _compile

    options = {"get_decomp_fn": dict} if lacks == "a name" else {}
    if lacks == "a name":
        monkeypatch.delattr(_compile, "backend", raising=False)
        monkeypatch.setitem(sys.modules, f"{_compile.__name__}.backend", None)
    module = types.SimpleNamespace(_compile_fx_main=lambda graph, **options: graph)
    _compile.hook._wrap(module, may_have_run=False)
    with switched_on(), pytest.warns(RuntimeWarning, match="keeps PyTorch's own order"):
        assert module._compile_fx_main("graph", **options) == "graph"


def test_relu_saves_its_result_and_no_mask():
    def activated(x):
        return layer(x).relu().sin()

    torch.compiler.reset()
    saved, x = [], X.clone().requires_grad_()
    with switched_on():
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            result = torch.compile(activated)(x)
        actual, expected = (torch.autograd.grad(y.sum(), x)[0] for y in (result, activated(x)))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
    assert torch.float32 in (kinds := {each.dtype for each in saved}) and torch.bool not in kinds


def test_a_backward_pass_is_not_served_from_the_other_state():
    def read(x):
        return x[SOURCES, TARGETS % 2]

    torch.compiler.reset()
    _, (stock,) = step(torch.compile(read), X)
    with switched_on():
        _, (got,) = step(torch.compile(read), X)
        _, (expected,) = step(read, X)
    assert torch.equal(got, expected) and not torch.equal(got, stock)


@pytest.mark.parametrize("first", ["", "compiled(x)"])
def test_the_first_enable_of_a_process(first):
    code = f"""
import sys, torch, keyfold as kf
x, ids = torch.randn(30_000), torch.randint(3, (30_000,))
if not {first!r}:
    kf.torch.enable()
    assert "torch._inductor.compile_fx" not in sys.modules
compiled = torch.compile(lambda x: torch.zeros(3).index_add(0, ids, x))
{first}
kf.torch.enable()
assert torch.equal(compiled(x), kf.segment_reduce(x, ids, 3))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_users_passes_are_kept_in_any_thread():
    seen = []

    class Note(CustomGraphPass):
        def __call__(self, graph):
            seen.append({node.target for node in graph.nodes})

        def uuid(self):
            return os.urandom(8)

    names = ["pre_grad_custom_pass", "joint_custom_post_pass", "post_grad_custom_post_pass"]
    results = []
    with switched_on():
        compiled = torch.compile(layer, options={name: Note() for name in names})
        thread = threading.Thread(target=lambda: results.append(compiled(X)))
        thread.start()
        thread.join()
    assert torch.equal(results[0], by_keyfold())
    assert len(seen) == 3 and torch.ops.aten.index_add.default in seen[1]


def test_unfused_operators_have_the_promised_order_in_both_passes():
    def mixed(x, w):
        places = TARGETS[:, None] * torch.arange(2) % 3
        parts = [
            x.scatter_add(0, places, w.view(-1, 1).expand(-1, 2)),
            x.index_put((TARGETS, SOURCES % 2), w, accumulate=True),
            x.put(TARGETS, w, accumulate=True),
            w.cumsum(0),
        ]
        return torch.cat([part.flatten() for part in parts])

    def reads(x, y, z):
        rows = F.embedding(TARGETS.view(2, -1), x)
        return torch.cat([rows.flatten(), y.take(SOURCES), z.gather(1, SOURCES.view(2, -1) % 4)[0]])

    w = torch.randn(len(TARGETS), generator=GENERATOR)
    with switched_on():
        assert torch.equal(torch.compile(mixed)(X, w), mixed(X, w))
        both = [step(each, X, X, X) for each in (torch.compile(reads), reads)]
    torch.testing.assert_close(*both, rtol=0, atol=0)


def test_a_float32_forward_pass_has_the_bits_of_eager_mode():
    weight = torch.randn(16, 2000, generator=GENERATOR)

    def model(x, weight):
        wide = F.gelu(F.layer_norm(layer(x), (16,)) @ weight) / 3
        narrow = torch.add(wide @ weight.t() + x, x, alpha=0.3) / 100
        turned = (F.elu(wide).t() * 3).sum(0, keepdim=True).t()
        return torch.cat([narrow.log_softmax(1), narrow.sigmoid(), wide.var(1)[:, None], turned], 1)

    with switched_on():
        (result, gradients), (expected, wanted) = (
            step(each, X, weight) for each in (torch.compile(model), model)
        )
    assert torch.equal(result, expected)
    for got, each in zip(gradients, wanted, strict=True):
        torch.testing.assert_close(got, each, rtol=0, atol=1e-4 * each.abs().max().item())


def test_a_convolution_keeps_its_bits_and_interpolation_its_gradient():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.GroupNorm(2, 8))
    images = torch.randn(2, 8, 9, 9)

    def enlarge(images):
        return F.interpolate(images, scale_factor=2, mode="bilinear")

    with switched_on():
        assert torch.equal(torch.compile(model)(images), model(images))
        torch.testing.assert_close(step(torch.compile(enlarge), images), step(enlarge, images))


def test_unchanged_geometric_layers_with_dynamic_shapes():
    vars(torch.jit).setdefault("script", lambda definition: definition)
    geometric = pytest.importorskip("torch_geometric.nn")
    torch.manual_seed(0)
    first, second = geometric.GCNConv(16, 16), geometric.GATConv(16, 4, heads=4)

    def model(x, edges):
        return second(first(x, edges).relu(), edges)

    edges = torch.stack([SOURCES, TARGETS])
    with switched_on():
        compiled = torch.compile(model, fullgraph=True, dynamic=True)
        for arguments in [(X, edges), (X[:13], edges[:, :900] % 13)]:
            (result, gradients), (expected, wanted) = (
                step(each, *arguments) for each in (compiled, model)
            )
            assert torch.equal(result, expected)
            torch.testing.assert_close(gradients, wanted, rtol=1e-4, atol=1e-5)
