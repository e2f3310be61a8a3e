"""What is particular to Paddle: its own operators, static graphs, and sparse tensors."""

from types import SimpleNamespace

import numpy as np
import pytest

import keyfold as kf
from frameworks import assert_close_gradients
from keyfold._adapters import adapter_named
from reference import assert_same

pytestmark = pytest.mark.paddle
RNG = np.random.default_rng(0)
X, IDS = RNG.normal(size=(40, 3)).astype("f"), RNG.permutation(40) % 5
STATIC = "Paddle is making a static graph, which cannot hold keyfold's operators"


@pytest.fixture(scope="module")
def pd(paddle):
    return paddle.module


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_segments_match_paddles(paddle, pd, reduce):
    theirs = getattr(pd.geometric, f"segment_{reduce}")
    ours = lambda x, ids: kf.segment_reduce(x, ids, None, reduce)  # noqa: E731
    assert_close_gradients(paddle, ours, theirs, X, np.sort(IDS))


def test_scatter_nd_matches_paddles(paddle, pd):
    ours = lambda data, at, updates: kf.scatter_nd(data, at, updates, "add")  # noqa: E731
    assert_close_gradients(paddle, ours, pd.scatter_nd_add, X[:5], IDS[:, None], X)


@pytest.mark.parametrize("weighted", [False, True])
def test_bincount_matches_paddles(pd, weighted):
    arguments = (pd.to_tensor(IDS), pd.to_tensor(X[:, 0]) if weighted else None, 7)
    assert_same(kf.bincount(*arguments).numpy(), pd.bincount(*arguments).numpy())


def test_the_gradient_of_only_one_of_two_trainable_inputs(pd):
    x, weights = (pd.to_tensor(each, stop_gradient=False) for each in (X, X[:, 0]))
    (gradient,) = pd.grad(kf.segment_reduce(x, IDS, weights=weights).sum(), weights)
    np.testing.assert_allclose(gradient.numpy(), X.sum(1), rtol=1e-5)


def test_gradients_are_computed_with_amp_off(pd, monkeypatch):
    """Paddle's own context turns it on only for an accelerator."""
    tracer, levels, adapter = pd.base.framework._dygraph_tracer(), set(), adapter_named("paddle")

    def apply(function, *tensors):
        levels.add(tracer._amp_level.name)
        return function(*tensors)

    monkeypatch.setattr(adapter, "apply", apply)
    x = pd.to_tensor(X, stop_gradient=False)
    total = kf.segment_softmax(x, IDS)[0, 0]
    monkeypatch.setattr(tracer, "_amp_level", type(tracer._amp_level).O2)
    total.backward()
    assert levels == {"O0"}


def test_a_call_on_a_gpu_takes_that_gpus_current_stream(pd, monkeypatch):
    def current_stream(place):
        return SimpleNamespace(stream_base=SimpleNamespace(raw_stream=700 + place))

    monkeypatch.setattr(pd, "CUDAPlace", int)
    monkeypatch.setattr(pd.device, "current_stream", current_stream)
    place = SimpleNamespace(is_gpu_place=lambda: True, gpu_device_id=lambda: 3)
    assert adapter_named("paddle").stream_for(SimpleNamespace(place=place)) == 703


def test_to_static_breaks_its_graph_at_each_call(pd):
    linear, ids = pd.nn.Linear(3, 3), pd.to_tensor(IDS)

    def layer(x):
        h = linear(x)
        pooled = kf.segment_reduce(h, ids, weights=kf.segment_softmax(h.sum(1), ids))
        (state,), _ = kf.scan(kf.fuse(lambda h, x: h * x + x), pooled[0], pooled)
        return (state * kf.cumsum(linear.weight)).sum()

    static = pd.jit.to_static(layer, full_graph=False)
    for x in map(pd.to_tensor, (X, X * 2)):
        got, expected = (pd.grad(each(x), linear.weight)[0].numpy() for each in (static, layer))
        np.testing.assert_allclose(got, expected, rtol=1e-4)


def test_a_full_graph_is_refused(pd):
    def layer(x):
        return kf.cumsum(x * 2)

    with pytest.raises(TypeError, match=f"cumsum: x .*{STATIC}"):
        pd.jit.to_static(layer, full_graph=True)(pd.to_tensor(X))


@pytest.mark.parametrize("call", [kf.cumsum, kf.Plan, lambda x: kf.scan(lambda x: x, (), x)])
def test_static_mode_is_refused(pd, call):
    eager = pd.to_tensor(IDS)
    pd.enable_static()
    try:
        with pd.static.program_guard(pd.static.Program()):
            for x in (pd.static.data("x", [-1], "int64"), eager):
                with pytest.raises(TypeError, match=STATIC):
                    call(x)
    finally:
        pd.disable_static()


def special_tensors(pd):
    dense = pd.to_tensor([[0.0, 1.5], [2.0, 0.0]], stop_gradient=False)
    table = pd.nn.Embedding(5, 2, sparse=True)
    table(pd.to_tensor([4, 0, 4])).sum().backward()
    with pd.LazyGuard():
        lazy = pd.nn.Linear(2, 2)
    return {
        "trainable": dense,
        "parameter": table.weight,
        "lazy": lazy.weight,
        "coo": dense.to_sparse_coo(2),
        "hybrid": dense.detach().to_sparse_coo(1),
        "csr": dense.detach().to_sparse_csr(),
        "batch of csr": pd.stack([dense, dense.T]).to_sparse_csr(),
        "rows": table.weight.grad,
    }


def test_to_string_gives_paddles_bytes(pd):
    for tensor in special_tensors(pd).values():
        expected = str(tensor).replace("paddle.", "").removeprefix("Parameter containing:\n")
        assert kf.to_string(tensor) == expected


@pytest.mark.parametrize(
    ("name", "why"), [("lazy", "has not been initialized"), ("coo", "is sparse")]
)
def test_a_tensor_without_dense_values_is_refused(pd, name, why):
    with pytest.raises(TypeError, match=f"cumsum: x .* it {why}"):
        kf.cumsum(special_tensors(pd)[name])


def test_sparse_tensors_come_from_paddle(pd):
    tensors = special_tensors(pd) | {"no entries": pd.zeros([2, 3]).to_sparse_csr()}
    for name in ("coo", "hybrid", "csr", "batch of csr"):
        for own in (kf.COO, kf.SelectedRows):
            assert (
                own.from_paddle(tensors[name]).to_dense().tolist()
                == tensors[name].to_dense().tolist()
            )
    assert kf.CSR.from_paddle(tensors["no entries"]).crows.tolist() == [0, 0, 0]
    assert kf.CSR.from_paddle(tensors["rows"]).to_dense()[:, 0].tolist() == [1, 0, 0, 0, 2]
    with pytest.raises(TypeError, match="from_paddle: tensor is dense; pass a sparse"):
        kf.COO.from_paddle(tensors["trainable"])


@pytest.mark.parametrize("entries", [0, 40])
def test_sparse_tensors_go_to_paddle(entries):
    coo = kf.COO(np.stack([IDS, IDS % 2])[:, :entries].astype("u2"), X[:entries, 0], (6, 2))
    for own in (coo, coo.to_csr(), kf.SelectedRows(IDS[:entries], X[:entries], 6)):
        theirs = own.to_paddle()
        assert theirs.is_sparse_csr() == isinstance(own, kf.CSR)
        assert_same(theirs.to_dense().numpy(), own.to_dense())


def test_sparse_values_keep_their_gradient_or_are_refused(pd):
    values = pd.to_tensor([1.0, 2.0, 8.0], stop_gradient=False)
    coo = kf.COO([[2, 0, 2], [1, 2, 1]], values, (3, 3))
    dense = kf.COO.from_paddle(coo.to_paddle()).to_dense()
    assert pd.grad(dense, values, pd.arange(9.0).reshape([3, 3]))[0].tolist() == [7, 2, 7]
    with pytest.raises(ValueError, match="to_paddle: values needs a gradient"):
        coo.to_csr().to_paddle()


def test_a_plan_is_saved_with_a_checkpoint(pd, tmp_path):
    pd.save({"plan": kf.Plan(pd.to_tensor(IDS))}, str(tmp_path / "saved"))
    counts = pd.load(str(tmp_path / "saved"))["plan"].counts
    assert isinstance(counts, pd.Tensor) and counts.tolist() == [8] * 5
