"""Models as other tools export them, against ONNX Runtime alone on one thread."""

import io
import warnings

import numpy as np
import pytest

import keyfold as kf
from onnx_models import assert_agrees_with_stock, assert_same, options, stock, verdicts


def operators(model):
    return {verdict.operator for verdict in verdicts(model)}


@pytest.mark.parametrize("p", [1, 2, 3])
def test_nearest_neighbours(p):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.neighbors import KNeighborsRegressor

    rng = np.random.default_rng(0)
    points = rng.standard_normal((500, 12), "f")
    estimator = KNeighborsRegressor(p=p).fit(points, points.sum(axis=1))
    model = skl2onnx.to_onnx(estimator, points[:1])
    assert operators(model) == {"Scan"}
    for batch in (1, 70):
        assert_agrees_with_stock(model, {"X": rng.standard_normal((batch, 12), "f")}, 1e-6)


def test_gaussian_process():
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    points = np.random.default_rng(1).standard_normal((60, 3))
    estimator = GaussianProcessRegressor(kernels.RBF(), alpha=0.1, optimizer=None)
    model = skl2onnx.to_onnx(estimator.fit(points, points[:, 0]), points[:1])
    assert operators(model) == {"Scan"}
    assert_agrees_with_stock(model, {"X": points[:9] + 0.1}, 1e-9)


def test_graph_network():
    torch = pytest.importorskip("torch")
    # PyTorch 2.16 has no torch.jit.script, which PyTorch Geometric 2.8 calls on import.
    vars(torch.jit).setdefault("script", torch.jit._script.script)
    layers = pytest.importorskip("torch_geometric.nn")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = layers.GCNConv(8, 16), layers.SAGEConv(16, 4)

        def forward(self, x, edges):
            return self.second(self.first(x, edges).relu(), edges)

    torch.manual_seed(0)
    network, x, edges = Network().eval(), torch.randn(300, 8), torch.randint(300, (2, 4000))
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, (x, edges), file, input_names=["x", "edges"], dynamo=False)
    model, feeds = file.getvalue(), {"x": x.numpy(), "edges": edges.numpy()}
    assert "ScatterElements" in operators(model)
    assert_agrees_with_stock(model, feeds, 1e-6)
    expected = network(x, edges).detach().numpy()
    assert_same(kf.onnx.session(model).run(None, feeds), [expected], 1e-5)


def test_piper_voice():
    hub = pytest.importorskip("huggingface_hub")
    try:
        name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        path = hub.hf_hub_download("rhasspy/piper-voices", name)
    except OSError as error:
        pytest.skip(f"the Piper voice cannot be downloaded: {error}")
    taken = {verdict.operator for verdict in verdicts(path) if verdict.reason is None}
    assert taken == {"ScatterND", "CumSum", "GatherND", "GatherElements"}
    ours, theirs = kf.onnx.session(path, options(1)), stock(path)
    for length in (9, 30):
        phonemes = np.random.default_rng(length).integers(1, 60, size=(1, length))
        # Both noise scales are zero, which makes the voice repeatable.
        feeds = {"input": phonemes, "input_lengths": [length], "scales": np.float32([0, 1, 0])}
        expected = theirs.run(None, feeds)
        assert np.abs(expected[0]).max() > 0.01
        assert_same(ours.run(None, feeds), expected, 1e-5)
