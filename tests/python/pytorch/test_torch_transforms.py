"""Forward mode, vmap and their nestings, against finite differences, loops and reverse mode."""

import itertools

import pytest

import keyfold as kf

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from torch_calls import CALLS, COMPLEX_CALLS  # noqa: E402
from torch_references import integers, normal  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated"),
    pytest.mark.filterwarnings("error:There is a performance drop"),
]
every_call = pytest.mark.parametrize("name", CALLS)


def of_floats(name, dtype=torch.float64):
    floats, indices = CALLS[name].draw(dtype=dtype)
    return lambda *floats: CALLS[name].function(*floats, *indices), tuple(floats)


def of_one_vector(name):
    """Return a scalar function of all the floats, with second derivatives even if it is linear."""
    function, floats = of_floats(name)

    def loss(vector):
        parts = vector.split([each.numel() for each in floats])
        return function(*map(torch.Tensor.view_as, parts, floats)).sin().sum()

    return loss, torch.cat([each.flatten() for each in floats])


def assert_equal(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def looped(function, axes, arguments, size):
    items = [
        function(
            *(a if d is None else a.select(d, b) for a, d in zip(arguments, axes, strict=True))
        )
        for b in range(size)
    ]
    if isinstance(items[0], tuple):
        return tuple(map(torch.stack, zip(*items, strict=True)))
    return torch.stack(items)


def batch_of(name, axes, dtype=torch.float32):
    items = [itertools.chain(*CALLS[name].draw(seed, dtype)) for seed in range(3)]
    columns = zip(zip(*items, strict=True), axes, strict=True)
    return [each[0] if axis is None else torch.stack(each, axis) for each, axis in columns]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, torch.float64) for name in CALLS]
    + [(name, torch.complex128) for name in COMPLEX_CALLS],
    ids=str,
)
def test_gradcheck_in_every_mode(name, dtype):
    function, floats = of_floats(name, dtype)
    inputs = [each.requires_grad_() for each in floats]
    checks = {"fast_mode": True, "check_batched_grad": True}
    forward = {"check_forward_ad": True, "check_batched_forward_grad": True}
    assert torch.autograd.gradcheck(function, inputs, **checks, **forward)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **checks)


@every_call
def test_hessians_in_every_order(name):
    loss, x = of_one_vector(name)
    direction = normal(len(x)).detach()
    expected = torch.autograd.functional.hvp(loss, x, direction)[1]
    for second in (
        hessian,
        *map(_composed, [(jacrev, jacrev), (jacrev, jacfwd), (jacfwd, jacfwd)]),
    ):
        torch.testing.assert_close(second(loss)(x) @ direction, expected)


def _composed(transforms):
    return lambda function: transforms[0](transforms[1](function))


@every_call
def test_each_item_of_a_batch_has_its_own_bits(name):
    function, count = CALLS[name].function, len(CALLS[name].floats + CALLS[name].indices)
    for varying in list(itertools.product([False, True], repeat=count))[1:]:
        axes = tuple(-(index % 2) if each else None for index, each in enumerate(varying))
        arguments = batch_of(name, axes)
        assert_equal(torch.vmap(function, axes)(*arguments), looped(function, axes, arguments, 3))


@every_call
def test_each_items_derivatives_have_its_own_bits(name):
    call = CALLS[name]
    count = len(call.floats)

    def derivatives(*arguments):
        floats, indices = arguments[:count], arguments[count:]
        function = lambda *floats: call.function(*floats, *indices)  # noqa: E731
        result, pull = vjp(function, *floats)
        return *pull(result), jvp(function, floats, floats)[1]

    for floats, indices in [(0, None), (0, 0), (None, 0)][: 3 if call.indices else 1]:
        axes = (floats,) * count + (indices,) * len(call.indices)
        arguments = batch_of(name, axes)
        found = torch.vmap(derivatives, axes)(*arguments)
        assert_equal(found, looped(derivatives, axes, arguments, 3))


@every_call
def test_two_batches_and_the_gradient_around_them(name):
    call = CALLS[name]
    count, shared = len(call.floats), (None,) * len(call.indices)
    arguments = batch_of(name, (0,) * (count + len(shared)), torch.float64)
    floats = [each.requires_grad_() for each in arguments[:count]]
    inner, outer = (0,) * count + shared, (None,) * (count - 1) + (0,) * (1 + len(shared))
    arguments[count - 1] = floats[-1] * torch.arange(1, 4).view(3, *[1] * floats[-1].dim())
    found = torch.vmap(torch.vmap(call.function, inner), outer)(*arguments)
    expected = looped(lambda *item: looped(call.function, inner, item, 3), outer, arguments, 3)
    assert_equal(found, expected)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(each.sin().sum(), floats, retain_graph=True)
            for each in (found, expected)
        )
    )


@pytest.mark.parametrize("name", ["max", "plan", "running logsumexp", "scatter_nd none"])
def test_a_transform_has_the_bits_of_backward(name):
    function, floats = of_floats(name, torch.float32)
    result, pull = vjp(function, *floats)
    inputs = [each.clone().requires_grad_() for each in floats]
    assert_equal(pull(result), torch.autograd.grad(function(*inputs), inputs, result))


def test_long_segments_keep_their_blocks_in_a_batch():
    x, ids = normal(3, 900, dtype=torch.float32).detach(), integers(0, 2, 3, 900)
    for function in (kf.segment_reduce, lambda x, ids: kf.cumsum(x, segments=ids * 0)):
        assert_equal(torch.vmap(function)(x, ids), looped(function, (0, 0), (x, ids), 3))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint64])
def test_integer_results_in_a_batch(dtype):
    def results(x, ids):
        plan = kf.Plan(ids, 100)
        sizes = kf.int_bincount(ids, 1, 3, "int32")
        ranges = kf.Plan.from_offsets(plan.offsets[[0, 1, 2, -1]])
        firsts = kf.segment_reduce(x, ids, 100, "argmax", fill=4)
        return (
            firsts,
            sizes,
            kf.bincount(ids),
            plan.order,
            kf.segment_reduce(x, ranges, 3, "argmin"),
        )

    x, ids = normal(3, 30, 2).detach(), integers(0, 4, 3, 30).to(dtype)
    assert_equal(torch.vmap(results)(x, ids), looped(results, (0, 0), (x, ids), 3))


def test_a_batch_of_softmaxes_takes_any_ids():
    x, ids = normal(3, 9).detach(), integers(-1, 3, 3, 9)
    function = torch.vmap(jacfwd(lambda x, ids: kf.segment_softmax(x, ids, invalid="drop")))
    assert_equal(function(x, ids * 2**61), function(x, ids))
    assert function(x[:, :0], ids[:, :0]).shape == (3, 0, 0)


def test_a_batch_is_one_call():
    x, ids = normal(50, 7, 2).detach(), integers(0, 3, 50, 7)
    with torch.profiler.profile() as profile:
        torch.vmap(grad(lambda x, ids: kf.segment_reduce(x, ids, 3, "max").sum()))(x, ids)
    assert 0 < max(each.count for each in profile.key_averages() if "keyfold::" in each.key) < 50


BAD = torch.tensor([[0, 1], [1, 2], [0, 0]])


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda x, i: kf.segment_reduce(x, i, 2), r"segment_reduce: ids\[1, 1\] is 2.*\[0, 2\)"),
        (lambda x, i: kf.segment_reduce(x, i * 0, 1, rows=i), r"segment_reduce: rows\[1, 1\] is 2"),
        (lambda x, i: kf.segment_softmax(x, -i), r"segment_softmax: ids\[0, 1\] is -1"),
        (lambda x, i: kf.unsorted_segment_sum(x, i, 2), r"_sum: segment_ids\[1, 1\] is 2"),
        (lambda x, i: kf.sampled_dot(x, x, i * 0, i), r"sampled_dot: b_rows\[1, 1\] is 2"),
        (lambda x, i: kf.Plan(i, 2).counts, r"Plan: ids\[1, 1\] is 2"),
        (lambda x, i: kf.scatter_nd(x, i[:, None], x), r"scatter_nd: indices.*\[1, 1\] is 2"),
        (lambda x, i: kf.gather_nd(x, i[:, None]), r"gather_nd: indices\[1, 1, 0\] is 2"),
        (lambda x, i: kf.gather_elements(x[0], i), r"gather_elements: indices\[1, 1\] is 2"),
        (lambda x, i: kf.int_bincount(i, 0, 2, invalid="raise"), r"int_bincount: x\[1, 1\] is 2"),
    ],
)
def test_a_bad_index_does_not_reach_the_next_item(function, text):
    with pytest.raises(IndexError, match=text):
        torch.vmap(function)(torch.ones(3, 2, 2), BAD)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (kf.segment_reduce, "segment_reduce: under vmap.* 1 to 3 rows; pass num_segments=3"),
        (lambda x, i: kf.bincount(i), "bincount: under vmap.* pass minlength=3"),
        (lambda x, i: kf.Plan.from_offsets(i - i[0]).counts, "offsets end at 1 and at 0"),
        (lambda x, i: kf.Plan.from_offsets(i).counts, r"offsets\[0\] is 1"),
        (lambda x, i: kf.cumsum(x, -3), "cumsum: axis is -3 but x has rank 2"),
        (lambda x, i: kf.segment_var(x, i[:1], 3), r"ids has the shape \(1,\)"),
    ],
)
def test_a_batch_refuses_what_has_no_one_shape(function, text):
    with pytest.raises(ValueError, match=text):
        torch.vmap(function)(torch.ones(3, 2, 2), BAD)


@pytest.mark.parametrize(
    "name", ["max", "weights and rows", "scatter_nd add", "running sum", "plan"]
)
def test_an_empty_batch(name):
    count = len(CALLS[name].floats + CALLS[name].indices)
    arguments = batch_of(name, (0,) * count)
    mapped = torch.vmap(CALLS[name].function)
    assert_equal(mapped(*(each[:0] for each in arguments)), mapped(*arguments)[:0])


def test_out_under_transforms():
    def run(data, ids):
        data = data * data
        return kf.scatter_nd(data, ids[:, None], data, "max", out=data).sum()

    x, ids = normal(2, 3).detach(), torch.tensor([[0, 0, 1], [2, 1, 1]])
    plain = lambda x, ids: (x * x).scatter_reduce(0, ids, x * x, "amax").sum()  # noqa: E731
    for transform in (grad, jacfwd):
        torch.testing.assert_close(*(torch.vmap(transform(f))(x, ids) for f in (run, plain)))


def test_tangents_at_ties_zeros_and_in_half_precision():
    x, tangent = torch.tensor([7.0, 2, 7, 0, 5]), torch.tensor([1.0, 9, 2, 3, 4])
    push = lambda f, x=x, t=tangent: jvp(f, (x,), (t,))[1].tolist()  # noqa: E731
    assert push(lambda x: kf.segment_reduce(x, [0, 0, 0, 1, 1], 3, "max", fill=1)) == [1.5, 4, 0]
    assert push(lambda x: kf.segment_reduce(x, [0, 0, 0, 1, 1], 2, "prod"))[1] == 15
    assert push(lambda x: kf.cumulative(x, "max", exclusive=True)) == [0, 1, 1, 1.5, 1.5]
    assert push(lambda x: kf.segment_reduce(x, [0] * 5, 1, "argmax") * x[1]) == [0]
    # The two terms are 2049 and -2048, and float16 would round the first.
    half = torch.tensor([2048.0, 1]).half(), torch.ones(2).half()
    tangents = torch.tensor([-2048.0, 0]).half(), torch.ones(2).half()
    assert jvp(lambda x, w: kf.segment_reduce(x, [0, 0], weights=w), half, tangents)[1] == 1


@pytest.mark.parametrize("name", ["softmax", "plan", "running prod"])
def test_dual_tensors_over_and_under_backward(name):
    loss, x = of_one_vector(name)
    direction = normal(len(x)).detach()
    expected = torch.autograd.functional.hvp(loss, x, direction)[1]
    x.requires_grad_()
    with forward_ad.dual_level():
        value = loss(forward_ad.make_dual(x, direction))
        (under,) = torch.autograd.grad(forward_ad.unpack_dual(value).tangent, x, retain_graph=True)
        over = forward_ad.unpack_dual(torch.autograd.grad(value, x)[0]).tangent
    torch.testing.assert_close((under, over), (expected, expected))


class Attention(torch.nn.Module):
    """With `plain`, the same in PyTorch's own operators."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(normal(3, 3, seed=5).detach())
        self.target, self.source = integers(0, 4, 9), integers(0, 4, 9, seed=1)
        self.plan = kf.Plan(self.target, 4, rows=self.source)

    def forward(self, x, plain=False):
        x = torch.nn.functional.linear(x, self.weight)
        if not plain:
            shares = kf.segment_softmax(kf.sampled_dot(x, x, self.plan, None), self.plan)
            pooled = kf.segment_reduce(x, self.plan, weights=shares)
            return kf.cumulative(pooled, "logsumexp")
        powers = (x[self.target] * x[self.source]).sum(1).exp()
        shares = powers / x.new_zeros(4).index_add(0, self.target, powers)[self.target]
        pooled = torch.zeros_like(x).index_add(0, self.target, shares[:, None] * x[self.source])
        return pooled.logcumsumexp(0)


TRANSFORMS = {
    "jacrev": jacrev,
    "jacfwd": jacfwd,
    "vmap of grad": lambda f: (
        lambda x: torch.vmap(grad(lambda x: f(x).sum()))(torch.stack([x, -x]))
    ),
    "hessian": lambda f: hessian(lambda x: f(x).sum()),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_layer_with_parameters_learns_through_a_transform(transform):
    layer, x = Attention(), normal(4, 3).detach()
    results = [transform(lambda x, plain=plain: layer(x, plain))(x) for plain in (False, True)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), layer.weight) for y in results)
    )
    with torch.no_grad():
        assert_equal(transform(layer)(x), results[0])


@pytest.mark.parametrize("transform", ["jacfwd", "vmap of grad"])
def test_transforms_in_a_compiled_graph(transform):
    function, x = TRANSFORMS[transform](Attention().requires_grad_(False)), normal(4, 3).detach()
    torch.compiler.reset()
    assert_equal(torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x))


def test_a_compiled_batch_of_softmaxes_needs_no_num_segments():
    function = torch.vmap(grad(lambda x, ids: kf.segment_softmax(x, ids, axis=1).square().sum()))
    arguments = batch_of("softmax", (0, 0))
    torch.compiler.reset()
    graph = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert_equal(graph(*arguments), function(*arguments))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_dual_tensors_and_batched_ids_in_a_compiled_graph(backend):
    def function(x, ids):
        with forward_ad.dual_level():
            pooled = kf.segment_reduce(forward_ad.make_dual(x[0], x[1]), ids[0], 3, "max")
            tangent = forward_ad.unpack_dual(pooled).tangent
        return tangent + torch.vmap(lambda x, ids: kf.segment_reduce(x, ids, 3))(x, ids)

    x, ids = normal(2, 7, 2).detach(), integers(0, 3, 2, 7)
    torch.compiler.reset()
    graph = torch.compile(function, fullgraph=True, backend=backend)
    assert_equal(graph(x, ids), function(x, ids))
    with pytest.raises(IndexError, match="segment_reduce: ids"):
        graph(x, ids + torch.tensor([[0], [1]]))


def test_transforms_of_an_exported_program():
    layer, x = Attention(), normal(4, 3).detach()
    program = torch.export.export(layer, (x,)).module()
    assert_equal(TRANSFORMS["hessian"](program)(x), TRANSFORMS["hessian"](layer)(x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    layer, found = Attention(), []
    for function in (layer, lambda x: checkpoint(layer, x, use_reentrant=reentrant)):
        x, layer.weight.grad = normal(4, 3), None
        function(x).square().sum().backward()
        found.append((x.grad, layer.weight.grad))
    assert_equal(*found)


def test_the_profiler_names_each_call():
    x, ids = normal(7, 2), integers(0, 3, 7)
    with torch.profiler.profile(record_shapes=True, with_stack=True) as profile:
        kf.segment_reduce(x, ids, 3, "max").sum().backward()
        kf.segment_softmax(x.detach(), ids)
        assert kf.cumulative(ids, "max", out=ids) is ids
    names = {"segment_reduce", "fold_backward", "segment_softmax", "cumulative"}
    assert {f"keyfold::{name}" for name in names} <= {each.key for each in profile.key_averages()}
