"""The torch_scatter stand-in under torch.compile and torch.export, against its eager self."""

import io

import pytest

torch = pytest.importorskip("torch")

from keyfold.compat import torch_scatter as ts  # noqa: E402
from torch_scatter_forms import (  # noqa: E402
    DYNAMIC,
    FAULTS,
    Model,
    assert_same,
    inputs,
    sampled,
    spoiled,
    with_gradients,
)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, **{"fullgraph": True, "backend": "aot_eager", **options})


@pytest.mark.parametrize("name", sampled())
def test_one_graph_serves_every_size(name):
    model = Model(name)
    graph = compiled(model, dynamic=True)
    for given, stance in ((inputs(), "default"), (inputs(900, 4), "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            assert_same(with_gradients(graph, given), with_gradients(model, given))


@pytest.mark.parametrize("name", sampled())
def test_an_exported_program_serves_every_size(name):
    model = Model(name)
    program = torch.export.export(model, tuple(inputs()), dynamic_shapes=DYNAMIC).module()
    for given in (inputs(900, 4), inputs(1, 3), inputs(0, 4)):
        assert_same(with_gradients(program, given), with_gradients(model, given))


@pytest.mark.stress
def test_inductor():
    model = Model(
        "scatter_mean-full-out", "segment_max_csr-batched-out", "gather_csr-shared-implied"
    )
    graph, given = compiled(model, backend="inductor"), inputs(900, 4)
    assert_same(graph(*given), model(*given))


def test_an_exported_program_is_saved_and_takes_other_strides():
    model, given = Model("scatter_sum-full-implied", "gather_csr-batched-implied"), inputs()
    example = given._replace(full=given.vector[None, :, None].expand_as(given.full))
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, tuple(example)), file)
    assert_same(torch.export.load(file).module()(*given), model(*given))


def test_sizes_may_come_from_the_data():
    def model(src, _table, vector, _full, pointers):
        kept = (vector > 0).nonzero()[:, 0]
        src, index = src[:, kept], vector[kept]
        means = ts.scatter_mean(src, index, 1, dim_size=vector.max() + 2)
        centered = src - ts.gather_coo(means, index[None])
        return [ts.segment_csr(centered, pointers.clamp(max=3), reduce="max")]

    assert_same(with_gradients(compiled(model), inputs()), with_gradients(model, inputs()))


def test_options_may_be_arguments_and_out_is_written():
    graph, given = compiled(ts.scatter_logsumexp, dynamic=True), inputs()
    out, expected = given.table.clone(), given.table.clone()
    assert graph(given.src, given.vector, -2, out, 9, 0.5) is out
    assert_same(out, ts.scatter_logsumexp(given.src, given.vector, -2, expected, 9, 0.5))


@pytest.mark.parametrize(("name", "field", "place", "value", "text"), FAULTS)
def test_bad_indices_are_still_errors(name, field, place, value, text):
    model = Model(name)
    for graph in (compiled(model), torch.export.export(model, tuple(inputs())).module()):
        assert_same(graph(*inputs()), model(*inputs()))
        with pytest.raises((IndexError, ValueError), match=text):
            graph(*spoiled(field, place, value))


def test_an_error_leaves_out_unchanged():
    out = torch.ones(2)
    with pytest.raises(IndexError, match=r"scatter: index\[1\] is -1"):
        compiled(ts.scatter_add)(torch.ones(2), torch.tensor([0, -1]), out=out)
    assert out.tolist() == [1, 1]


@pytest.mark.parametrize("is_expanded", [False, True])
def test_a_column_is_one_call_on_src(is_expanded):
    def model(src, index):
        index = index[:, None].expand_as(src) if is_expanded else index
        results = [ts.scatter(src, index, 0, None, 4, each) for each in ("sum", "mean", "max")]
        return results, ts.scatter_softmax(src, index, 0, 4)

    calls = []

    def record(module, _inputs):
        nodes = [node for node in module.graph.nodes if "keyfold" in str(node.target)]
        for node in nodes:
            src = node.args[0]  # Autocast's conversion, which here changes nothing, may come first.
            calls.append((str(node.target), (src.args[0] if src.target == "to" else src).op))
        assert all(node.args[1].meta["example_value"].ndim == 1 for node in nodes)
        return module

    compiled(model, backend=record)(torch.ones(3, 2), torch.tensor([3, 0, 3]))
    names = ["segment_reduce"] * 3 + ["segment_softmax"]
    assert calls == [(f"keyfold.{name}.default", "placeholder") for name in names]


def test_opcheck():
    operators, given = torch.ops.keyfold_scatter, inputs()
    torch.library.opcheck(operators.check_index, (given.full.mT, 5, "scatter"))
    torch.library.opcheck(operators.check_pointers, (given.pointers, -1, None, "gather_csr"))
    torch.library.opcheck(operators.measure, (given.full, 1, 0, "scatter", "dim_size"))


def test_meta_tensors():
    model = Model("segment_max_csr-batched-implied", "scatter_softmax-full-implied")
    given = [each.to("meta") for each in inputs()]
    assert [each.shape for each in model(*given)] == [each.shape for each in model(*inputs())]
    with pytest.raises(ValueError, match="pass dim_size"):
        Model("scatter_sum-vector-implied")(*given)
