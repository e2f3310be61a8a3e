"""What is particular to MindSpore: its own operators, graphs, and mixed precision."""

import subprocess
import sys

import numpy as np
import pytest

import keyfold as kf
from frameworks import assert_close_gradients
from reference import assert_same

pytestmark = pytest.mark.mindspore
RNG = np.random.default_rng(0)
X, IDS = RNG.normal(size=(40, 3)).astype("f"), RNG.permutation(40) % 5
NOT_IN_GRAPHS = "'keyfold._segment.segment_reduce' is not supported in 'construct' or function with"


@pytest.fixture(scope="module")
def ms(mindspore):
    return mindspore.module


@pytest.mark.parametrize("reduce", ["sum", "prod", "min", "max"])
def test_unsorted_segments_match_mindspores(mindspore, ms, reduce):
    def on(library):
        return lambda x, ids: getattr(library, f"unsorted_segment_{reduce}")(x, ids, 6)

    assert_close_gradients(mindspore, on(kf), on(ms.ops), X, IDS)


def test_scatter_nd_matches_mindspores(mindspore, ms):
    ours = lambda data, at, updates: kf.scatter_nd(data, at, updates, "add")  # noqa: E731
    assert_close_gradients(mindspore, ours, ms.ops.tensor_scatter_add, X[:5], IDS[:, None], X)
    table, operands = mindspore.parameter(X[:5]), (ms.Tensor(IDS[:, None]), ms.Tensor(X))
    got = ours(table, *operands).asnumpy()
    np.testing.assert_allclose(got, ms.ops.scatter_nd_add(table, *operands).asnumpy(), rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_bincount_matches_mindspores(ms, weighted):
    arguments = (ms.Tensor(IDS), ms.Tensor(X[:, 0]) if weighted else None, 7)
    got, expected = (each.bincount(*arguments).asnumpy() for each in (kf, ms.ops))
    np.testing.assert_allclose(got, expected, rtol=1e-5)


def loss(x):
    pooled = kf.segment_reduce(x * 2, IDS, 5)
    return (pooled * pooled).sum()


def test_a_second_derivative_is_refused_and_first_ones_go_on(ms):
    def penalty(x):
        return ms.grad(loss)(x).sum()

    expected = 8 * kf.segment_reduce(X, IDS)[IDS]
    with pytest.raises(NotImplementedError, match="cannot be differentiated again in MindSpore"):
        ms.grad(penalty)(ms.Tensor(X))
    assert_same(ms.grad(loss)(ms.Tensor(X)).asnumpy(), expected)


def test_borrowed_memory_outlives_an_assignment_to_its_tensor(ms):
    x = ms.Tensor(np.ones(1 << 20, "f")) * 7
    borrowed = kf.Tensor(x[1:])
    x[...] = x * 2
    del x
    others = [(ms.Tensor(np.ones(1 << 20, "f")) * 3).asnumpy() for _ in range(4)]
    assert (borrowed.numpy() == 7).all() and others[-1][0] == 3


def test_a_tensor_with_an_initializer_is_filled_in(ms):
    lazy = ms.Tensor(shape=(3,), dtype=ms.float32, init=ms.common.initializer.One())
    assert kf.cumsum(lazy).tolist() == [1, 2, 3]


def test_a_view_is_refused_as_out(ms):
    x = ms.Tensor(X.copy())
    with pytest.raises(ValueError, match="cumsum: out is a view"):
        kf.cumsum(x[0], out=x[1])
    assert_same(x.asnumpy(), X)


def test_another_device_is_refused(ms, monkeypatch):
    monkeypatch.setattr(ms.Tensor, "device", "Ascend:0", raising=False)
    with pytest.raises(TypeError, match=r"cumsum: x .* it is on Ascend:0"):
        kf.cumsum(ms.Tensor(X))


@pytest.mark.parametrize("level", ["O2", "O3", "auto"])
def test_mixed_precision_changes_only_the_types_that_arrive(ms, level):
    seen = []

    class Layer(ms.nn.Cell):
        def construct(self, x):
            seen.extend([x * x, kf.segment_softmax(x * x, IDS)])
            return seen[-1][0, 0]

    layer = ms.amp.auto_mixed_precision(ms.nn.SequentialCell([Layer()]), level)
    gradient = ms.grad(layer)(ms.Tensor(X)).asnumpy()
    assert_same(seen[1].asnumpy(), kf.segment_softmax(seen[0].asnumpy(), IDS))
    np.testing.assert_allclose(gradient, ms.grad(Layer())(ms.Tensor(X)).asnumpy(), atol=2e-3)


def test_bytecode_capture_breaks_its_graph_at_each_call(mindspore, ms):
    table = mindspore.parameter(X)

    def layer(x):
        return loss(x) + (kf.cumsum(table) * x).sum()

    captured = ms.jit(layer, capture_mode="bytecode")
    for scale in (1, 2, 3):
        table.set_data(ms.Tensor(X / scale))
        x = ms.Tensor(X * scale)
        np.testing.assert_allclose(captured(x).asnumpy(), layer(x).asnumpy(), rtol=1e-5)
        got, expected = (ms.grad(each, 0, [table])(x) for each in (captured, layer))
        np.testing.assert_allclose(got[0].asnumpy(), expected[0].asnumpy(), rtol=1e-5)
        np.testing.assert_allclose(got[1][0].asnumpy(), expected[1][0].asnumpy(), rtol=1e-5)


def test_compiled_graphs_are_refused(ms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MindSpore writes a report of each failure.

    class Layer(ms.nn.Cell):
        def construct(self, x):
            return loss(x)

    x = ms.Tensor(X)
    for compiled in (ms.jit(loss), ms.vmap(loss), lambda x: ms.jvp(loss, x, x)):
        with pytest.raises(RuntimeError, match=NOT_IN_GRAPHS):
            compiled(x)
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        with pytest.raises(RuntimeError, match=NOT_IN_GRAPHS):
            Layer()(x)
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


FIRST_CALLS = """
import mindspore as ms, keyfold as kf
x = ms.Tensor([1.0, 2.0])
print("gradient", ms.grad(lambda x: kf.cumsum(x).sum())(x).tolist(), flush=True)
ms.jit(lambda x: kf.cumsum(x), capture_mode="trace")(x)
"""


def test_a_first_call_works_and_a_trace_is_refused(tmp_path):
    """A failed trace leaves MindSpore unusable, so this has a process of its own."""
    script = tmp_path / "script.py"  # A trace reads the source.
    script.write_text(FIRST_CALLS)
    shown = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert "gradient [2.0, 1.0]" in shown.stdout
    assert "cumsum: x cannot be read as a dense array: MindSpore is tracing" in shown.stderr
