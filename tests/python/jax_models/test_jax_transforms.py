"""Every operator under JAX's transformations and their nestings, against PyTorch."""

import functools
import itertools

import numpy as np
import pytest

import keyfold as kf
from reference import assert_same

jax = pytest.importorskip("jax")
torch = pytest.importorskip("torch")

from digests import as_tensor  # noqa: E402
from torch_calls import CALLS  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
jnp = jax.numpy
ORDERS = list(itertools.product([jax.jacfwd, jax.jacrev], repeat=2))
# These programs run once, on a few numbers.
jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def drawn(name, seed=0, dtype=torch.float32):
    floats, indices = CALLS[name].draw(seed, dtype)
    return [each.numpy() for each in (*floats, *indices)]


def with_derivatives(function, count, library):
    """Return the function that gives the result, a gradient for each float array and a tangent."""

    def run(*arguments):
        floats, indices = arguments[:count], arguments[count:]
        of_floats = lambda *floats: function(*floats, *indices)  # noqa: E731
        result, pull_back = library.vjp(of_floats, *floats)
        return result, *pull_back(result), library.jvp(of_floats, floats, floats)[1]

    return run


def assert_like_pytorch(found, function, count, arguments):
    expected = with_derivatives(function, count, torch.func)(*map(as_tensor, arguments))
    for one, other in zip(found, expected, strict=True):
        assert_same(np.asarray(one), kf.Tensor(other).numpy())


def batch_axes(name):
    """Return every way in which some of a call's arguments can vary."""
    count = len(CALLS[name].floats + CALLS[name].indices)
    return list(itertools.product(*[(None, -(index % 2)) for index in range(count)]))[1:]


def check_batch(name, axes):
    function, count = CALLS[name].function, len(CALLS[name].floats)
    columns = zip(zip(*[drawn(name, seed) for seed in range(3)], strict=True), axes, strict=True)
    batch = [each[0] if axis is None else np.stack(each, axis) for each, axis in columns]
    found = jit(jax.vmap(with_derivatives(function, count, jax), axes))(*batch)
    for index in range(3):
        given = zip(batch, axes, strict=True)
        item = [x if axis is None else np.asarray(x.take(index, axis)) for x, axis in given]
        assert_like_pytorch([np.asarray(each)[index] for each in found], function, count, item)


@pytest.mark.parametrize("name", [*list(CALLS)[::3], "sampled_dot", "bincount", "decay"])
def test_each_item_of_a_batch_has_pytorchs_bits(name):
    check_batch(name, batch_axes(name)[-1])


@pytest.mark.stress
@pytest.mark.parametrize("name", CALLS)
def test_each_item_has_them_whatever_varies(name):
    for axes in batch_axes(name):
        check_batch(name, axes)


def check_hessian(name, outer, inner):
    arguments, count = drawn(name, dtype=torch.float64), len(CALLS[name].floats)
    floats, indices = arguments[:count], arguments[count:]
    bounds = itertools.pairwise(np.cumsum([0] + [each.size for each in floats]))
    places = list(zip(bounds, floats, strict=True))
    vector = np.concatenate([each.ravel() for each in floats])

    def loss(library, vector, indices):
        parts = [vector[first:last].reshape(each.shape) for (first, last), each in places]
        return library.sin(CALLS[name].function(*parts, *indices)).sum()

    tensors = torch.tensor(vector), [*map(torch.tensor, indices)]
    expected = torch.func.hessian(functools.partial(loss, torch))(*tensors)
    with jax.enable_x64(True):
        found = jit(outer(inner(functools.partial(loss, jnp))))(vector, indices)
    np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize(
    ("name", "order"),
    list(zip(["decay", "plan", "variance", "scatter_nd mul"], ORDERS, strict=True)),
)
def test_hessians(name, order):
    check_hessian(name, *order)


@pytest.mark.stress
@pytest.mark.parametrize("name", CALLS)
def test_hessians_in_every_order(name):
    for order in ORDERS:
        check_hessian(name, *order)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_subnormals_survive_although_xla_flushes_them(dtype):
    def layer(x, logits, ids):
        shares = kf.segment_softmax(logits, ids, 2)
        return kf.segment_reduce(kf.cumulative(x, "max"), ids, 2, "mean", weights=shares)

    ids = np.array([0, 0, 1, 1, 1])
    x = np.array([[1e-40, 1], [3e-40, 2], [2e-40, 3], [4e-40, 4], [0, 5]]).astype(dtype)
    logits = np.array([0, -88.5, -89, 1, 0.5]).astype(dtype)
    found = jax.jit(with_derivatives(layer, 2, jax))(x, logits, ids)
    gradient = np.asarray(found[2]).astype(np.float64)
    assert 0 < abs(gradient[1]) < np.finfo(np.float32).tiny
    assert_like_pytorch(found, layer, 2, (x, logits, ids))


def test_a_variances_correction_is_taken_in_float64():
    function = lambda x, ids: kf.segment_var(x, ids, 1, correction=2.9)  # noqa: E731
    arguments = np.array([1, 2, 7], np.float32), np.zeros(3, np.int32)
    found = with_derivatives(function, 1, jax)(*arguments)  # Without jit, for once.
    assert_like_pytorch(found, function, 1, arguments)


def test_a_gradient_around_vmap_scan_and_checkpoint():
    x, ids = drawn("variance")
    batch = np.stack([[ids, ids[::-1]], [ids // 2, -ids]])

    def layer(x, ids):
        return x * kf.segment_softmax(x, ids, 2, invalid="drop") + kf.cumulative(x, "max")

    def loss(x):
        step = jax.checkpoint(lambda x, ids: (layer(x, ids), None))
        return jax.vmap(lambda steps: jax.lax.scan(step, x, steps)[0])(batch).sum()

    leaf = torch.tensor(x, requires_grad=True)
    sum(layer(layer(leaf, first), second).sum() for first, second in batch).backward()
    np.testing.assert_allclose(jit(jax.grad(loss))(x), leaf.grad, rtol=1e-5, atol=1e-6)


def test_a_solver_transposes_a_product():
    _, _, ids, rows = drawn("weights and rows")
    weights, matrix = np.linspace(-1, 1, 7, dtype=np.float32), np.eye(5) * 5
    np.add.at(matrix, (ids, rows), weights)

    def solution(b):
        product = lambda x: 5 * x + kf.segment_reduce(x, ids, 5, rows=rows, weights=weights)  # noqa: E731
        return jax.scipy.sparse.linalg.bicgstab(product, b)[0]

    found = jit(jax.grad(lambda b: solution(b)[0]))(jnp.ones(5))
    np.testing.assert_allclose(found, np.linalg.inv(matrix)[0], atol=1e-5)
    with pytest.raises(TypeError, match="cumulative: it is not linear"):
        jax.linear_transpose(lambda x: kf.cumulative(x, "max"), weights)(weights)


def test_the_users_strict_promotion_leaves_the_rules_alone():
    x, ids = drawn("variance")
    gradient = jax.grad(lambda x, ids: kf.segment_softmax(x, ids, invalid="drop")[0, 0])
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = jit(jax.vmap(gradient))(x[None], ids[None].astype("int8"))
    leaf = torch.tensor(x, requires_grad=True)
    kf.segment_softmax(leaf, ids, invalid="drop")[0, 0].backward()
    assert_same(np.asarray(found[0]), leaf.grad.numpy())


# Scans.

WEIGHTS, START, STEPS = (
    np.random.default_rng(0).normal(0, 0.4, shape).astype(np.float32)
    for shape in [(3, 3), (3,), (3, 6)]
)


def recurrence(weights, start, steps, prepare=kf.fuse):
    def body(h, x):
        return (h @ weights + x) / (1 + h * h), h * 2

    options = {"input_axes": 1, "input_reverse": True, "output_axes": -1, "output_reverse": True}
    return kf.scan(prepare(body), start, steps, **options)[1][0]


def test_a_fused_scan_has_pytorchs_gradient_for_each_item():
    def gradients(library, *arrays):
        result, pull_back = library.vjp(recurrence, *arrays)
        return result, *pull_back(result)

    batch = np.stack([WEIGHTS, WEIGHTS.T])
    found = jit(jax.vmap(functools.partial(gradients, jax), (0, None, None)))(batch, START, STEPS)
    expected = gradients(torch.func, *map(torch.tensor, (batch[1], START, STEPS)))
    for one, other in zip(found, expected, strict=True):
        assert_same(np.asarray(one)[1], other.numpy())


@pytest.mark.parametrize("prepare", [kf.fuse, lambda body: body], ids=["fused", "plain"])
def test_a_scans_hessian_reaches_what_its_body_closes_over(prepare):
    def loss(convert, weights):
        return (recurrence(weights, convert(START), convert(STEPS), prepare) ** 2).sum()

    expected = torch.func.hessian(functools.partial(loss, torch.tensor))(torch.tensor(WEIGHTS))
    found = jit(jax.hessian(functools.partial(loss, jnp.asarray)))(WEIGHTS)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("prepare", [kf.fuse, lambda body: body], ids=["fused", "plain"])
@pytest.mark.parametrize("steps", [0, 2])
def test_a_scan_with_a_number_and_a_counter_for_states(prepare, steps):
    def final(x):
        states, _ = kf.scan(prepare(lambda h, n, x: (h / 2 + x, n + 1)), [8.0, 0], [x])
        return states

    (total, count), gradient = jit(jax.value_and_grad(final, has_aux=True))(np.ones(steps, "f"))
    assert (total, count, gradient.tolist()) == ((3.5, 2, [0.5, 1]) if steps else (8, 0, []))
