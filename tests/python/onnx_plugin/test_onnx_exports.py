"""The Loops and graph layers that PyTorch's exporters write, against PyTorch and ONNX Runtime."""

import numpy as np
import onnx
import pytest

import keyfold as kf
from onnx_models import assert_agrees_with_stock, assert_same, operators_run, stock, verdicts

torch = pytest.importorskip("torch")

from keyfold._bench import onnx_exports as models  # noqa: E402

RNG = np.random.default_rng(0)


def assert_like_pytorch(module, model, feeds):
    with torch.no_grad():
        expected = module(*map(torch.from_numpy, feeds.values())).numpy()
    assert_same(kf.onnx.session(model).run(None, feeds)[:1], [expected], 1e-4)
    assert_agrees_with_stock(model, feeds, 1e-4)


@pytest.mark.parametrize(
    ("name", "exporter"),
    [("Recurrence", "script"), ("NormedCell", "script"), ("ScannedGru", "dynamo")],
)
def test_recurrences_with_any_length_and_batch(name, exporter, tmp_path):
    def feeds(length):
        return {"x": RNG.random((length, length, 64), "f"), "h": RNG.random((length, 64), "f")}

    module = getattr(models, name)(64)
    model = models.exported(module, feeds(3), exporter)
    assert_like_pytorch(module, model, feeds(7))
    assert not {"Tanh", "Sigmoid"} & {*operators_run(model, feeds(7), tmp_path)}


def with_carried_values_reversed(content):
    """The newer exporter writes them in either order."""
    model = onnx.load_from_string(content)
    (loop,) = [node for node in model.graph.node if node.op_type == "Loop"]
    body = loop.attribute[0].g
    if len(loop.input) == 4:
        for values in (loop.input, loop.output, body.input, body.output):
            values.append(values.pop(-2))
    return model


@pytest.mark.parametrize("exporter", ["trace", "dynamo"])
@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted"])
def test_embedding_bags(mode, exporter, tmp_path):
    is_weighted = mode == "weighted"
    feeds = {"rows": RNG.integers(9, size=600), "offsets": np.array([0, 3, 300, 599])}
    if is_weighted:
        feeds |= {"offsets": np.append(feeds["offsets"], 600), "weights": RNG.random(600, "f")}
    reduction = "sum" if is_weighted else mode
    module = torch.nn.EmbeddingBag(9, 5, mode=reduction, include_last_offset=is_weighted)
    model = models.exported(module, feeds, exporter)
    assert_like_pytorch(module, model, feeds)
    for each in (model, with_carried_values_reversed(model)):
        ran = operators_run(each, feeds, tmp_path)
        assert "Bags" in ran and not {"Loop", "Mul"} & {*ran}
    for changed in [
        {"offsets": np.array([0, 0, 7, 7, 600])},
        {"offsets": np.array([2, 9, 5, 300])},
        {"rows": feeds["rows"] - 9},
    ]:
        assert_agrees_with_stock(model, feeds | changed, 1e-4)
    with pytest.raises(Exception, match="indices element out of data bounds"):
        kf.onnx.session(model).run(None, feeds | {"rows": feeds["rows"] + 1})


@pytest.mark.parametrize("mode", ["mean", "max"])
def test_embedding_bags_of_a_fixed_shape(mode, tmp_path):
    module, feeds = torch.nn.EmbeddingBag(9, 5, mode=mode), {"rows": RNG.integers(9, size=(90, 50))}
    model = models.exported(module, feeds, "dynamo", fixed=True)
    assert_like_pytorch(module, model, feeds)
    assert "Bags" in operators_run(model, feeds, tmp_path)


@pytest.mark.parametrize("exporter", ["trace", "dynamo"])
def test_a_graph_convolution_is_one_node_with_the_bits_of_the_operator(exporter, tmp_path):
    def feeds(nodes, edges):
        sources, targets = RNG.integers(nodes, size=(2, edges))
        x, weights = RNG.random((nodes, 8), "f"), RNG.random(edges, "f")
        return {"x": x, "sources": sources, "targets": targets, "weights": weights}

    model, given = models.exported(models.Propagation(), feeds(5, 9), exporter), feeds(7, 5000)
    assert [each.remark for each in verdicts(model)] == ["fused with its Gather and Mul"]
    assert not {"Mul", "Expand"} & {*operators_run(model, given, tmp_path)}
    x, sources, targets, weights = given.values()
    expected = [kf.segment_reduce(x, targets, 7, rows=sources, weights=weights)]
    assert_same(kf.onnx.session(model).run(None, given), expected)
    assert_same(stock(model).run(None, given), expected, 1e-5)
