"""opcheck, torch.compile, torch.export, meta tensors and autocast."""

import pytest

import keyfold as kf

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from keyfold._derivatives import OPAQUE_STEPS  # noqa: E402
from keyfold.torch import _ops  # noqa: E402
from keyfold.torch._ops.library import Operator  # noqa: E402
from torch_references import gradients, integers, normal  # noqa: E402


def attention(x, ids, rows):
    shares = kf.segment_softmax(kf.sampled_dot(x, x, ids, rows), ids, len(x))
    return kf.segment_reduce(x, ids, len(x), "mean", rows=rows, weights=shares)


def nonlinear(x, ids, rows):
    edges = kf.gather_elements(x[:, 0], rows[:, None])
    pooled = kf.segment_reduce(x, ids, len(x), "max", rows=rows)[:, 0]
    spread = kf.segment_var(edges, ids, len(x))
    return pooled * spread * kf.unsorted_segment_prod(edges, ids, len(x))


def scatters(x, ids, rows):
    edges = kf.gather_nd(x, rows[:, None])
    replaced = kf.scatter_nd(x, ids[:, None], edges)
    return kf.scatter_elements(replaced, ids[:, None, None].expand_as(edges), edges, "min")


def scans(x, ids, _rows):
    runs = kf.int_bincount(ids, 0, len(x))
    return kf.cumsum(x, decay=x[0], segments=runs, initial=x[0, 1]) * kf.cumulative(
        x, "prod", reverse=True
    )


def counts(x, ids, rows):
    return kf.bincount(ids, kf.gather_nd(x, rows[:, None])[:, 0, 0], 2)


def tables(x, ids, rows):
    edges = kf.gather_nd(x, rows[:, None])
    running = kf.cumulative(edges, "sum", by=ids, skipna=True)
    kept = torch.arange(len(ids))[:, None, None] > 0  # No segment becomes empty, and so NaN.
    return kf.segment_std(running, ids, len(x), where=kept)


def arguments(nodes=5, edges=11):
    ids = torch.cat([integers(0, nodes, edges - nodes), torch.arange(nodes)])
    return normal(nodes, 2, 3), ids, integers(0, nodes, edges, seed=1)


def assert_same_bits(result, expected, x):
    assert torch.equal(result, expected)
    assert torch.equal(*gradients(result, [x]), *gradients(expected, [x]))


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, **{"fullgraph": True, "backend": "aot_eager", **options})


class FirstCalls(TorchDispatchMode):
    """Collects the first call of each of keyfold's operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.namespace == "keyfold":
            self.calls.setdefault(function, arguments)
        return function(*arguments, **(options or {}))


def test_opcheck():
    x, ids, rows = arguments()
    with FirstCalls() as seen:
        for model in (attention, nonlinear, scatters, scans, counts, tables):
            model(x, ids, rows).sum().backward()
        assert kf.Plan.from_offsets(torch.tensor([0, 2, 3])).counts.tolist() == [2, 1]
        kf.Plan(ids, len(x), rows=rows)
        kf.cumsum(x.detach(), by=ids[: len(x)])  # With a gradient, it becomes other operators.
        torch.vmap(kf.segment_var)(x.detach()[None], ids[None, -len(x) :])
    names = {operator.overloadpacket.__name__ for operator in seen.calls}
    modules = (_ops.operators, _ops.plans, _ops.products, _ops.keys)
    members = [each for module in modules for each in vars(module).values()]
    assert names == {each.name for each in members if isinstance(each, Operator)} | {*OPAQUE_STEPS}
    for operator, given in seen.calls.items():
        inputs = [
            each.detach().requires_grad_(each.is_floating_point())
            if isinstance(each, torch.Tensor)
            else each
            for each in given
        ]
        torch.library.opcheck(operator, inputs)


@pytest.mark.parametrize("model", [attention, nonlinear, scatters, scans, tables])
def test_one_graph_serves_every_size(model):
    graph = compiled(model, dynamic=True)
    for sizes, stance in (((5, 11), "default"), ((7, 600), "fail_on_recompile")):
        x, ids, rows = arguments(*sizes)
        with torch.compiler.set_stance(stance):
            assert_same_bits(graph(x, ids, rows), model(x, ids, rows), x)


def test_sizes_that_depend_on_the_data():
    def model(x, ids, rows):
        total = kf.segment_reduce(x, ids, reduce="mean", rows=rows)
        return total.sum() + counts(x, ids, rows).sum()

    x, ids, rows = arguments()
    assert_same_bits(compiled(model)(x, ids, rows), model(x, ids, rows), x)


def test_plans_as_inputs():
    def model(x, plan):
        return kf.segment_reduce(x, plan, reduce="max") * plan.counts[:, None]

    x, graph = normal(6, 2), compiled(model)
    graph(x, kf.Plan(integers(0, 3, 6), 3))
    with torch.compiler.set_stance("fail_on_recompile"):
        plan = kf.Plan(integers(-1, 3, 6, seed=1), 3, invalid="drop")
        assert_same_bits(graph(x, plan), model(x, plan), x)
    plan = kf.Plan.from_offsets(torch.tensor([0, 2, 2, 6]))
    assert_same_bits(graph(x, plan), model(x, plan), x)


def test_plans_made_in_a_graph():
    def model(x, ids, offsets):
        plan = kf.Plan(ids, 3)
        total = kf.segment_reduce(x * kf.segment_softmax(x, plan), plan)
        return total + kf.segment_reduce(x, kf.Plan.from_offsets(offsets)), plan

    x, ids, offsets = normal(6, 2), integers(0, 3, 6), torch.tensor([0, 2, 2, 6])
    graph = compiled(model)
    result, plan = graph(x, ids, offsets)
    assert_same_bits(result, model(x, ids, offsets)[0], x)
    assert torch.equal(plan.order, ids.argsort(stable=True))
    with pytest.raises(IndexError, match="Plan: ids"):
        graph(x, ids + 1, offsets)


def test_plans_with_rows():
    def convolve(x, plan):
        return kf.segment_reduce(x, plan, reduce="mean")

    def plan_and_convolve(x, ids, rows):
        plan = kf.Plan(ids, len(x), rows=rows)
        return convolve(x, plan), plan

    x, ids, rows = arguments()
    expected = lambda: kf.segment_reduce(x, ids, len(x), "mean", rows=rows)  # noqa: E731
    assert_same_bits(compiled(convolve)(x, kf.Plan(ids, len(x), rows=rows)), expected(), x)
    result, plan = compiled(plan_and_convolve)(x, ids, rows)
    assert_same_bits(result, expected(), x)
    assert_same_bits(convolve(x, plan), expected(), x)
    assert torch.equal(convolve(x.detach(), plan), expected())
    with pytest.raises(IndexError, match="rows"):
        compiled(convolve)(x[:1], plan)


def test_lists_names_and_out_in_a_graph():
    def model(x, out):
        kf.segment_reduce(x, [1, 0, 1], 3, fill=7, dtype="float32", out=out)
        return kf.cumsum(out, decay=0.5)

    x, out = torch.tensor([1.0, 2, 3]), torch.zeros(3)
    assert compiled(model)(x, out).tolist() == [2, 5, 9.5]
    assert out.tolist() == [2, 4, 7]


@pytest.mark.parametrize(("rows", "expected"), [(None, [4, 4]), ([3, 9, -1, 1], [2, 4])])
def test_an_exported_program_keeps_its_plan(tmp_path, rows, expected):
    class Pool(torch.nn.Module):
        plan = kf.Plan(torch.tensor([1, -1, 1, 0]), rows=rows, invalid="drop")

        def forward(self, x):
            return kf.segment_reduce(x, self.plan)

    x = torch.tensor([1.0, 2, 3, 4])
    torch.export.save(torch.export.export(Pool(), (x,)), tmp_path / "pool.pt2")
    assert torch.export.load(tmp_path / "pool.pt2").module()(x).tolist() == expected


@pytest.mark.parametrize("model", [attention, nonlinear, scatters, scans])
def test_meta_tensors(model):
    x, ids, rows = arguments()
    shadow = x.detach().to("meta").requires_grad_()
    result, expected = model(shadow, ids.to("meta"), rows.to("meta")), model(x, ids, rows)
    assert (result.is_meta, result.shape, result.dtype) == (True, expected.shape, expected.dtype)
    result.sum().backward()
    assert shadow.grad.shape == x.shape


def test_meta_tensors_follow_the_inference_rules():
    x = torch.empty(4, 3, dtype=torch.int32, device="meta")
    ids = torch.empty(4, dtype=torch.int64, device="meta")
    assert kf.segment_reduce(x, kf.Plan(ids, 7), reduce="mean").dtype == torch.float64
    assert kf.segment_reduce(x, ids, 7, "argmax").dtype == torch.int64
    with pytest.raises(ValueError, match="segment_reduce: ids has the shape"):
        kf.segment_reduce(x, ids[:3], 7)
    with pytest.raises(TypeError, match="Plan: ids is float32"):
        kf.Plan(ids.float(), 7)
    with pytest.raises(TypeError, match="ids is on meta"):
        kf.segment_reduce(normal(4), ids, 7)
    with pytest.raises(ValueError, match="cumsum: axis"):
        kf.cumsum(x, 2)
    with pytest.raises(ValueError, match="pass num_segments"):
        kf.segment_reduce(x, ids)


@pytest.mark.parametrize("needs_grad", [False, True])
def test_autocast(needs_grad):
    half = torch.ones(4, 2, dtype=torch.bfloat16, requires_grad=needs_grad)
    single, ids = torch.ones(4, 2, requires_grad=needs_grad), torch.tensor([0, 1, 1, 0])
    with torch.autocast("cpu", torch.bfloat16):
        kept = [
            kf.segment_reduce(half, ids),
            kf.segment_reduce(half, ids, reduce="max"),
            kf.gather_nd(half, ids[:, None]),
            kf.segment_softmax(half.double(), ids).to(torch.bfloat16),
            kf.cumsum(half, out=torch.empty_like(half)),
        ]
        widened = [
            kf.segment_reduce(half, ids, weights=single),
            kf.segment_reduce(half, ids, reduce="logsumexp"),
            kf.segment_softmax(half, ids),
            kf.segment_var(half, ids),
            kf.unsorted_segment_prod(half, ids, 2),
            kf.scatter_nd(single, ids[:, None], half, "add"),
            kf.scatter_nd(half, ids[:, None], single, "add"),
            kf.cumsum(half),
        ]
    assert {each.dtype for each in kept} == {torch.bfloat16}
    assert {each.dtype for each in widened} == {torch.float32}
    if needs_grad:
        widened[0].sum().backward()
        assert (half.grad.dtype, single.grad.dtype) == (torch.bfloat16, torch.float32)
        assert half.grad.tolist() == single.grad.tolist() == [[1, 1]] * 4
