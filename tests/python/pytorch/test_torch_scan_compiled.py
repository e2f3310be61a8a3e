"""A fused scan is one operation in compiled and exported graphs, with the bits of eager mode."""

import io
import itertools
import random

import numpy as np
import pytest

import keyfold as kf

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch._dynamo.backends.common import aot_autograd  # noqa: E402
from torch.nn import functional as F  # noqa: E402

from torch_references import normal  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:fuse")

OPTIONS = {"input_axes": [-2], "input_reverse": True, "output_axes": 1}


class Model(nn.Module):
    def __init__(self, step=None):
        super().__init__()
        torch.manual_seed(0)
        self.cell, self.norm = nn.GRUCell(4, 4), nn.LayerNorm(4)
        self.decay, self.scale, self.step = nn.Parameter(torch.randn(4)), 0.3, step

    def real_step(self, h, x):
        h = self.decay.sigmoid() * self.cell(x, h) + self.scale * x + torch.ones(4)
        pairs = F.gelu(self.norm(h)).view(h.size(0), 2, 2)
        return h, h, 2 / pairs.exp(), pairs.max(1).indices

    def forward(self, h, xs):
        finals, outputs = kf.scan(kf.fuse(self.step or self.real_step), [h], [xs], **OPTIONS)
        return (*finals, *outputs)


def arguments(batch, steps):
    shapes = enumerate([(batch, 4), (batch, steps, 4)])
    return tuple(normal(*shape, seed=seed, dtype=torch.float32) for seed, shape in shapes)


def both_passes(run, parameters, batch, steps):
    arrays = arguments(batch, steps)
    results = run(*arrays)
    ends = [each for each in results if each.requires_grad]
    sources = [*arrays, *parameters]
    return [*results, *torch.autograd.grad(ends, sources, ends, materialize_grads=True)]


def assert_eager_bits(run, model, batch=3, steps=5, parameters=None):
    found = both_passes(run, parameters or model.parameters(), batch, steps)
    expected = both_passes(model, model.parameters(), batch, steps)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def compiled(model, **options):
    """Return the compiled model, and a list that gets the size of each graph."""
    sizes = []

    def count(graph, _):
        sizes.append(len(graph.graph.nodes))
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    torch.compiler.reset()
    backend = aot_autograd(fw_compiler=count)
    return torch.compile(model, backend=backend, **{"fullgraph": True, **options}), sizes


def test_the_graphs_do_not_grow_with_the_steps():
    model = Model()
    run, sizes = compiled(model, dynamic=False)
    for steps in (2, 40):
        assert_eager_bits(run, model, steps=steps)
    assert len(sizes) == 4 and sizes[:2] == sizes[2:]
    assert_eager_bits(run, model, steps=0)


def test_one_graph_serves_any_steps_and_batch():
    model = Model()
    run, sizes = compiled(model, dynamic=True)
    for batch, steps in [(3, 5), (7, 5), (2, 300)]:
        assert_eager_bits(run, model, batch, steps)
    assert len(sizes) == 2
    model.scale = 0.7
    assert_eager_bits(run, model)


@pytest.mark.parametrize(
    "step",
    [
        lambda h, x: (h + x / x.shape[0], h),
        lambda h, x: (h + x, x.chunk(2)[0]),
        lambda h, x: (h + x[2] * torch.ones(4).mul_(2), h),
        lambda h, x: (h + x, torch.cat([h, x])),
        lambda h, x: (h + x, x[:5].argmax(0)),
        lambda h, x: (np.clip(np.tanh(h) * 0.5 + x.sum(0), -1, 1), [1.5, 2]),
    ],
)
def test_bodies_that_depend_on_the_batchs_size(step):
    model = Model(step)
    run, _ = compiled(model, dynamic=True)
    for batch in (3, 8):
        assert_eager_bits(run, model, batch, 5)


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_other_back_ends(backend):
    torch.compiler.reset()
    # Inductor would compute the model's own sigmoid of a parameter, and might round otherwise.
    model = Model(lambda h, x: (F.gelu(model.norm(model.cell(x, h))), h))
    assert_eager_bits(torch.compile(model, backend=backend, fullgraph=True), model)


@pytest.mark.parametrize("mode", [torch.no_grad(), torch.autocast("cpu")])
def test_modes(mode):
    model, arrays = Model(), arguments(3, 5)
    with mode:
        torch.testing.assert_close(compiled(model)[0](*arrays), model(*arrays), rtol=0, atol=0)


def test_a_transform_in_compiled_code():
    def slopes(h, xs):
        body = kf.fuse(lambda h, x: (0.5 * h * x).tanh())
        return torch.func.vmap(torch.func.grad(lambda *a: kf.scan(body, *a)[0][0].sum(), 1))(h, xs)

    arrays = [each.detach() for each in arguments(3, 5)]
    torch.testing.assert_close(compiled(slopes)[0](*arrays), slopes(*arrays))


def test_a_body_that_dynamo_cannot_follow_is_still_fused():
    def step(h, x):
        torch._dynamo.graph_break()
        return (h * x).tanh(), h

    model = Model(step)
    assert_eager_bits(compiled(model, fullgraph=False)[0], model)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return -grad


@pytest.mark.parametrize("function", [torch.sin, Reversed.apply])
def test_what_cannot_be_fused_is_unrolled_with_a_warning(function):
    def plain(h, xs):
        return (*itertools.chain(*kf.scan(model.step, [h], [xs], **OPTIONS)),)

    model = Model(lambda h, x: (function(h) * x, h))
    with pytest.warns(UserWarning, match="cannot compile .* unrolls it"):
        found = both_passes(compiled(model)[0], [], 3, 4)
    torch.testing.assert_close(found, both_passes(plain, [], 3, 4))


def test_a_random_draw_is_not_frozen():
    h, xs = arguments(3, 2)
    with pytest.warns(UserWarning, match="a random draw"):
        drawn = compiled(Model(lambda h, x: (h, torch.rand(4) + 0 * x)))[0](h, xs)[1]
    assert not torch.equal(drawn[:, 0], drawn[:, 1])
    with pytest.raises(Exception, match="cannot compile a random draw"):
        compiled(Model(lambda h, x: (h, random.random() * x)))[0](h, xs)


@pytest.mark.parametrize(
    "make",
    [
        lambda n, _: torch.full((4,), n),
        lambda n, _: torch.tensor([n] * 4),
        lambda _, model: model.count[:].add_(1).clone(),
    ],
)
def test_an_exported_counter_is_not_frozen(make):
    counter = itertools.count()
    model, arrays = Model(lambda h, x: (h, make(next(counter), model) + 0 * x)), arguments(3, 2)
    model.register_buffer("count", torch.zeros(4))
    counted = torch.export.export(model, arrays).module()(*arrays)[1]
    assert not torch.equal(counted[:, 0], counted[:, 1])


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    model, stored = Model(), io.BytesIO()
    lengths = (None, {1: torch.export.Dim("steps")})
    program = torch.export.export(model, arguments(3, 5), dynamic_shapes=lengths, strict=strict)
    assert [node.target for node in program.graph.nodes].count(torch.ops.keyfold.scan.default) == 1
    torch.export.save(program, stored)
    module = torch.export.load(io.BytesIO(stored.getvalue())).module()
    parameters = [module.get_parameter(name) for name, _ in model.named_parameters()]
    assert_eager_bits(module, model, steps=11, parameters=parameters)


def test_onnx_export_writes_standard_operators():
    pytest.importorskip("onnxscript")
    model, arrays = Model().eval(), tuple(each.detach() for each in arguments(3, 2))
    found = torch.onnx.export(model, arrays, verbose=False)(*arrays)
    torch.testing.assert_close(list(found), list(model(*arrays)))


def test_opcheck():
    (node,) = torch.export.export(
        Model(lambda h, x: (h * x, h.sum(0))), arguments(3, 5)
    ).graph.find_nodes(op="call_function", target=torch.ops.keyfold.scan.default)
    torch.library.opcheck(node.target, (node.args[0], list(arguments(3, 5))))
