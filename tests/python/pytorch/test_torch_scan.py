"""A scan that needs gradients differentiates through its body, plain or fused."""

import numpy as np
import pytest

import keyfold as kf

torch = pytest.importorskip("torch")

from torch_references import assert_same_gradients, normal  # noqa: E402

OPTIONS = {
    "input_axes": [0, -1],
    "input_reverse": [False, True],
    "output_axes": [-1, 0],
    "output_reverse": [True, False],
}


def cell(weights, tanh):
    def body(h, x, gate):
        h = tanh(h @ weights + x) * gate
        return h, h, (h * x).sum()

    return body


def flat(results):
    return torch.cat([each.flatten() for part in results for each in part])


def run(fused, weights, start, xs, gates):
    body = kf.fuse(cell(weights, np.tanh)) if fused else cell(weights, torch.tanh)
    return flat(kf.scan(body, [start], [xs, gates], **OPTIONS))


def by_hand(weights, h, xs, gates):
    body, states, totals = cell(weights, torch.tanh), [], []
    for x, gate in zip(xs, gates.T.flip(0), strict=True):
        h, state, total = body(h, x, gate)
        states.insert(0, state)
        totals.append(total)
    return flat([[h], [torch.stack(states, -1), torch.stack(totals)]])


def arguments():
    return normal(3, 3), normal(3, seed=1), normal(4, 3, seed=2), normal(3, 4, seed=3)


@pytest.mark.parametrize("fused", [False, True])
def test_gradients(fused):
    inputs = arguments()
    assert_same_gradients(run(fused, *inputs), by_hand(*inputs), inputs)
    assert torch.autograd.gradgradcheck(lambda *each: run(fused, *each), inputs, fast_mode=True)


@pytest.mark.parametrize("fused", [False, True])
def test_only_a_captured_tensor_needs_a_gradient(fused):
    weights, *others = arguments()
    others = [each.detach() for each in others]
    assert_same_gradients(run(fused, weights, *others), by_hand(weights, *others), [weights])


def test_a_fused_scan_keeps_its_bits():
    inputs = [each.float() for each in arguments()]
    with torch.no_grad():
        expected = run(True, *inputs)
    assert torch.equal(run(True, *inputs), expected)


@pytest.mark.parametrize("prepare", [lambda body: body, kf.fuse], ids=["plain", "fused"])
def test_no_steps_and_repeated_arguments(prepare):
    start = normal(2)
    (last,), (output,) = kf.scan(prepare(lambda s, x: (s + x, s)), [start], [normal(0, 2)])
    assert output.shape == (0, 2)
    assert_same_gradients(last, start * 1, [start])
    xs = normal(3)
    _, (squares,) = kf.scan(prepare(lambda a, b: (a * b,)), [], [xs, xs])
    assert_same_gradients(squares, xs * xs, [xs])


def test_a_body_may_work_in_place():
    start, xs = torch.zeros(()), torch.tensor([1.0, 2, 4], requires_grad=True)
    _, (sums,) = kf.scan(lambda s, x: (s.add_(x), s), [start], [xs])
    assert_same_gradients(sums, xs.cumsum(0), [xs])
    assert start == 0


@pytest.mark.parametrize(
    ("error", "body", "inputs", "options"),
    [
        (ValueError, lambda s, x, y: (s,), [(3,), (4,)], {}),
        (ValueError, lambda s, x: (), [(3,)], {}),
        (ValueError, lambda s, x: (s + x,), [(3, 2)], {}),
        (TypeError, lambda s, x: (s.float(),), [(3,)], {}),
        (ValueError, lambda s, x: (s + 1, *[x] * int(s)), [(3,)], {}),
        (ValueError, lambda s, x: (s + 1, x.repeat(int(s))), [(3,)], {}),
        (ValueError, lambda s: (s,), [], {}),
        (ValueError, lambda s, x: (s,), [(3,)], {"input_axes": 1}),
        (ValueError, lambda s, x: (s, x), [(3,)], {"output_axes": [0, 0]}),
    ],
)
def test_errors_are_those_of_a_plain_call(error, body, inputs, options):
    start = torch.zeros((), dtype=torch.float64)
    for mode in (torch.no_grad, torch.enable_grad):
        with mode(), pytest.raises(error, match="scan: "):
            kf.scan(body, [start], [normal(*shape) for shape in inputs], **options)


@pytest.mark.parametrize("fused", [False, True])
def test_meta_tensors(fused):
    inputs = arguments()
    assert run(fused, *[each.to("meta") for each in inputs]).shape == by_hand(*inputs).shape


@pytest.mark.parametrize("prepare", [lambda body: body, kf.fuse], ids=["plain", "fused"])
def test_compile(prepare):
    def model(start, xs, gates):
        return flat(kf.scan(body, [start], [xs, gates], **OPTIONS))

    torch.compiler.reset()
    inputs = arguments()
    body = prepare(cell(inputs[0], torch.tanh))
    graph = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_same_gradients(graph(*inputs[1:]), by_hand(*inputs), inputs)
