"""A fused scan's gradients against those of PyTorch's own loop."""

import random

import pytest

import keyfold as kf
from keyfold._cli import main

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn import functional as F  # noqa: E402

from torch_references import normal  # noqa: E402


def both(body, states, inputs, **options):
    """Return the fused scan's results, and those of the loop of PyTorch's operations."""
    found = (kf.scan(each, states, inputs, **options) for each in (kf.fuse(body), body))
    return [[*finals, *outputs] for finals, outputs in found]


def gradients(results, sources, used=None, **options):
    chosen = [i for i in used or range(len(results)) if results[i].requires_grad]
    seeds = [normal(*results[i].shape, seed=i, dtype=results[i].dtype).detach() for i in chosen]
    ends = [results[i] for i in chosen]
    return torch.autograd.grad(
        ends, sources, seeds, materialize_grads=True, retain_graph=True, **options
    )


def check(body, states, inputs, captures=(), used=None, **options):
    fused, plain = both(body, states, inputs, **options)
    torch.testing.assert_close(fused, plain)
    sources = [each for each in (*states, *inputs, *captures) if each.requires_grad]
    torch.testing.assert_close(gradients(fused, sources, used), gradients(plain, sources, used))


def real_cell(name, bias=True):
    """Return a body, its number of states and its module."""
    torch.manual_seed(0)
    cell = getattr(nn, name)(5, 6, bias=bias)
    norm = nn.LayerNorm(6)
    nn.init.normal_(norm.weight)

    def gru(h, x):
        h = cell(x, h)
        gate, value = norm(h).view(*h.shape[:-1], 2, 3).chunk(2, -2)
        return h, F.gelu(gate) * (value.float() ** 2 + 1).rsqrt().to(h.dtype)

    def lstm(h, c, x):
        h, c = cell(x, (h, c))
        return h, c, F.gelu(norm(h), approximate="tanh")

    return *((gru, 1) if name == "GRUCell" else (lstm, 2)), nn.ModuleList([cell, norm])


@pytest.mark.parametrize("name", ["GRUCell", "LSTMCell"])
@pytest.mark.parametrize(("batch", "bias"), [((3,), True), ((), False), ((0,), True)])
def test_real_cells(name, batch, bias):
    body, count, module = real_cell(name, bias)
    states = [normal(*batch, 6, seed=seed, dtype=torch.float32) for seed in range(count)]
    inputs = [normal(7, *batch, 5, seed=5, dtype=torch.float32)]
    check(body, states, inputs, [*module.parameters()])


def test_a_cell_has_higher_derivatives():
    body, _, module = real_cell("LSTMCell")
    module.double()
    arrays = [normal(2, 6), normal(2, 6, seed=1), normal(3, 2, 5, seed=2)]
    sources = [*arrays, *module.parameters()]
    fused, plain = both(body, arrays[:2], arrays[2:])
    fused, plain = (gradients(each, sources, create_graph=True) for each in (fused, plain))
    torch.testing.assert_close(gradients(fused, sources), gradients(plain, sources))

    # PyTorch's own third derivative of layer_norm is no reference, so differences check this one.
    def first(*arrays):
        return gradients(both(body, arrays[:2], arrays[2:])[0], arrays, create_graph=True)

    assert torch.autograd.gradgradcheck(first, arrays, fast_mode=True)


def test_the_backward_pass_is_native_and_its_bits_do_not_depend_on_recording():
    body, _, module = real_cell("GRUCell")
    counts = []
    for steps in (3, 30):
        arrays = [normal(2, 6).float(), normal(steps, 2, 5, seed=2).float()]
        sources = [*arrays, *module.parameters()]
        results = both(body, arrays[:1], arrays[1:])[0]
        with torch.profiler.profile() as profile:
            found = gradients(results, sources)
        counts.append(len(profile.events()))
        assert all(map(torch.equal, found, gradients(results, sources, create_graph=True)))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("name", ["gru_cell", "lstm_cell", "layer_norm", "gelu"])
def test_layers_refuse_what_pytorch_refuses(name):
    w = torch.ones(12, 4)
    body = {
        "gru_cell": lambda x: torch.gru_cell(x, x[:1], w, w),
        "lstm_cell": lambda x: torch.lstm_cell(x, (x, x), w, w),
        "layer_norm": lambda x: F.layer_norm(x, (4,), w[0, :1]),
        "gelu": lambda x: F.gelu(x, approximate="fast"),
    }[name]
    with pytest.raises(RuntimeError):
        body(torch.ones(2, 4))
    with pytest.raises(ValueError, match=f"scan: {name}"):
        kf.scan(kf.fuse(body), [], [torch.ones(3, 2, 4)])


STEPS = [
    lambda a, b: a * b,
    lambda a, b: (a - b).tanh(),
    lambda a, b: a / (b * b + 1),
    lambda a, b: torch.where(a > b, a, b.detach()),
    lambda a, b: a.flip(-1) + b.sum(-1, keepdim=True),
    lambda a, b: (a.unsqueeze(-1) @ b.unsqueeze(-2)).mean(-1),
    lambda a, b: torch.cat([a[..., ::3], a[..., 1:3]], -1) + b[..., 1:2],
    lambda a, b: a.softmax(-1) * b.amax(),
    lambda a, b: a,
]


@pytest.mark.parametrize("seed", range(60))
def test_random_bodies_options_and_unused_results(seed):
    rng = random.Random(seed)
    steps, count = rng.choice([0, 1, 2, 5, 5]), rng.randint(1, 3)

    def array(*shape):
        return normal(*shape, seed=rng.randrange(999)).detach().requires_grad_(rng.random() < 0.8)

    shapes = [(4,), (3, 4), (1, 4), (2, 3, 4)]
    states = [array(2, 3, 4) for _ in range(rng.randint(0, 3))]
    captures = [array(*rng.choice(shapes)) for _ in range(2)]
    axes = [rng.choice([0, 1, -1]) for _ in range(2)]
    inputs = [array(steps, *rng.choice(shapes)).movedim(0, axis) for axis in axes]

    def body(*arguments):
        choices, pool = random.Random(seed), [*captures, *arguments]
        for _ in range(8):
            pool.append(choices.choice(STEPS)(choices.choice(pool), choices.choice(pool[-5:])))
        new = [choices.choice(pool).expand(2, 3, 4) for _ in states]
        return (*new, *[choices.choice(pool) for _ in range(count)], arguments[-1] * anchor)

    anchor = normal(seed=seed)
    total = len(states) + count
    check(
        body,
        states,
        inputs,
        [*captures, anchor],
        [total, *rng.sample(range(total), rng.randint(1, total))],
        input_axes=axes,
        input_reverse=[rng.random() < 0.5 for _ in inputs],
        output_axes=[rng.choice([0, 1, -1]) for _ in range(count + 1)],
        output_reverse=[rng.random() < 0.5 for _ in range(count + 1)],
    )


@pytest.mark.parametrize("left", [(4,), (3, 4), (2, 3, 4), (5, 1, 3, 4)])
@pytest.mark.parametrize("right", [(4,), (4, 3), (2, 4, 3), (1, 4, 3)])
def test_products_of_captures_and_slices(left, right):
    a, b = normal(*left), normal(*right, seed=1)
    inputs = [normal(3, *left, seed=2), normal(3, *right, seed=3)]
    check(lambda x, y: (x @ b, a @ y, x @ y, a @ b), [], inputs, [a, b])


def test_a_value_that_no_gradient_reaches_may_be_infinite():
    # The last two steps' roots reach only the final states, and their slopes are infinite.
    xs, w = torch.tensor([1.0, 4, 0, 0], requires_grad=True), normal(1, 1).float().abs()
    states = [torch.ones(1, requires_grad=True) for _ in range(2)]
    check(lambda a, b, x: (b, (x[None] @ w).sqrt(), a), states, [xs], [w], used=[2])
    check(lambda x: (x * 2, x.log()), [], [xs], used=[0])


def test_integer_parts():
    def body(count, h, x, position, restarts):
        count = torch.where(restarts, 0, count + position)
        h = h * (count % 3) + x * x.floor()
        return count, h, h.argmax(), h.long() * x

    inputs = [normal(6, 3), torch.arange(6), torch.arange(6) % 4 == 0]
    check(body, [torch.tensor(1), normal(3, seed=1)], inputs)


def test_complex_values():
    turn, start = normal(3, dtype=torch.cdouble), normal(3, seed=1, dtype=torch.cdouble)
    mix, xs = normal(3, 3, seed=2, dtype=torch.cdouble), normal(4, 3, seed=3)

    def body(h, x):
        h = turn * h - x * 2j
        return h, h @ mix, (h * h).sum()

    check(body, [start], [xs], [turn, mix])
    assert torch.autograd.gradgradcheck(
        lambda *_: kf.scan(kf.fuse(body), [start], [xs])[1], (start, xs, turn), fast_mode=True
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_gradients_are_summed_in_float32(dtype):
    w, xs = torch.zeros(2, dtype=dtype, requires_grad=True), torch.zeros(4096, 2, dtype=dtype)
    start = torch.zeros(2, dtype=dtype, requires_grad=True)
    (history,) = kf.scan(kf.fuse(lambda h, x: (h, h + w + x)), [start], [xs])[1]
    for found in torch.autograd.grad(history.sum(), [start, w]):
        assert found.dtype == dtype and found.tolist() == [4096, 4096]


def test_autocast():
    body, _, module = real_cell("GRUCell")
    arrays = [normal(3, 6).float(), normal(4, 3, 5, seed=1).float()]
    with torch.autocast("cpu"):
        fused, plain = both(body, arrays[:1], arrays[1:])
    sources = [*arrays, *module.parameters()]
    found, expected = ([*each, *gradients(each, sources)] for each in (fused, plain))
    torch.testing.assert_close(found, expected, atol=0.15, rtol=0.05)


def test_what_is_cached_follows_the_bodys_numbers_and_detaches():
    xs = torch.ones(2, requires_grad=True)
    for factor, is_detached, expected in [
        (2, False, 4),
        (3, False, 6),
        (3, True, 3),
        (2, False, 4),
    ]:
        body = kf.fuse(lambda x: factor * x * (x.detach() if is_detached else x))  # noqa: B023
        (output,) = kf.scan(body, [], [xs])[1]
        assert torch.autograd.grad(output.sum(), xs)[0].tolist() == [expected] * 2


def test_a_training_step_traces_once_but_a_body_may_not_change_a_parameter():
    w, calls = nn.Parameter(torch.ones(2)), []

    def body(x):
        calls.append(x.shape)
        return w * x

    for step in range(3):
        calls.clear()
        w.data += 1
        assert kf.scan(kf.fuse(body), [], [torch.ones(1, 2)])[1][0].tolist() == [[step + 2] * 2]
    assert len(calls) == 1
    for body in (
        lambda x: (w.data.add_(1), w * x)[1],
        lambda x: x * torch.rand(2).requires_grad_(),
    ):
        with pytest.raises(TypeError, match="changes from call to call"):
            kf.scan(kf.fuse(body), [], [torch.ones(1, 2)])


def test_an_output_may_be_overwritten_but_an_input_may_not():
    xs = normal(4, 2)
    body, own = lambda h, x: ((h * x).tanh(),) * 2, xs.clone()
    fused, plain = (results[1].mul_(2) for results in both(body, [xs[0]], [own]))
    torch.testing.assert_close(gradients([fused], [xs]), gradients([plain], [xs]))
    own.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        gradients([fused], [xs])


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_transforms():
    def model(prepare):
        def run(w, xs):
            body = prepare(lambda h, x: (F.gelu(h @ w + x).clamp(max=1),) * 2)
            return kf.scan(body, [xs.detach()[0]], [xs])[1][0].square().sum(0)

        return run

    w, xs = normal(3, 3).detach(), normal(4, 3, seed=1).detach()
    func, functional = torch.func, torch.autograd.functional
    for transform in (
        lambda f: func.grad(lambda *each: f(*each).sum(), (0, 1))(w, xs),
        lambda f: func.vmap(f, (None, 0))(w, torch.stack([xs, -xs])),
        lambda f: func.vmap(func.jacrev(f), (0, None))(torch.stack([w, -w]), xs),
        lambda f: func.jvp(lambda w: f(w, xs), (w,), (w,)),
        lambda f: func.hessian(f)(w, xs),
        lambda f: functional.jacobian(f, (w, xs), vectorize=True),
        lambda f: func.functionalize(f)(w, xs),
        lambda f: make_fx(f, tracing_mode="symbolic")(w, xs)(-w, xs),
    ):
        torch.testing.assert_close(transform(model(kf.fuse)), transform(model(lambda body: body)))


def test_torch_func_gives_the_bits_of_autograd():
    _, _, (cell, _) = real_cell("GRUCell")
    weights = dict(cell.named_parameters())
    options = {"input_axes": -2, "output_axes": -1, "output_reverse": True}

    def run(weights, xs):
        body = lambda h, x: (torch.func.functional_call(cell, weights, (x, h)).softmax(-1),) * 2  # noqa: E731
        return kf.scan(kf.fuse(body), [torch.zeros(6)], [xs], **options)[1][0]

    def pulled_back(xs):
        result, pull_back = torch.func.vjp(lambda weights: run(weights, xs), weights)
        return [*pull_back(result)[0].values()]

    batch = normal(3, 300, 5).float()
    results = [run(weights, xs) for xs in batch]
    each = [torch.autograd.grad(y, [*weights.values()], y, retain_graph=True) for y in results]
    assert all(map(torch.equal, pulled_back(batch[0]), each[0]))
    expected = map(torch.stack, zip(*each, strict=True))
    assert all(map(torch.equal, torch.func.vmap(pulled_back)(batch), expected))
    sources = [batch, *weights.values()]
    mapped = torch.func.vmap(run, (None, 0))(weights, batch)
    torch.testing.assert_close(*(gradients([y], sources) for y in (mapped, torch.stack(results))))


def test_the_benchmark_checks_its_gradients(capsys):
    pytest.importorskip("jax")
    names = ["train-scan-gated-short", "train-scan-decay-long", "train-scan-*-narrow"]
    quick = ["--scale", "0.002", "--seconds", "0.001"]
    assert main(["bench", *names, "--suite", "scan_training", *quick]) == 0
    shown = capsys.readouterr().out
    assert shown.count("| train-scan-") == 4 and "is wrong" not in shown


def test_a_body_whose_backward_pass_is_too_large_to_fuse():
    def body(h, x):
        for _ in range(12_000):
            h = h.tanh() * x
        return (h,)

    start = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    inputs = torch.full((1,), 1.0001, dtype=torch.float64, requires_grad=True)
    (last,), _ = kf.scan(kf.fuse(body), [start], [inputs])
    with torch.no_grad():
        assert torch.equal(last, kf.scan(kf.fuse(body), [start], [inputs])[0][0])
    assert "WithGradientOf" in last.grad_fn.name()
    found, expected = (
        torch.autograd.grad(y, [start, inputs]) for y in (last, *body(start, *inputs))
    )
    torch.testing.assert_close(found, expected)
