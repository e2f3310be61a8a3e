"""A fused body against the same body run by its library: values, types and derivatives."""

import contextlib
import functools
import itertools
import random
import re
import warnings

import numpy as np
import pytest
from scipy import special

import call_forms
import keyfold as kf
from keyfold._fuse import arithmetic
from keyfold._fuse import value as numpy_rules

torch = pytest.importorskip("torch")
jnp = pytest.importorskip("jax.numpy")

from keyfold.torch._fuse.value import FUNCTIONS  # noqa: E402

NAMES = {"np": np, "special": special, "torch": torch, "F": torch.nn.functional}
TYPE_PAIRS = [
    *[("float64", "float64"), ("float32", "float32"), ("float32", "float64"), ("bool", "bool")],
    *[("int32", "int32"), ("int32", "float32"), ("uint8", "int8"), ("float16", "int64")],
    *[("float16", "float32"), ("bool", "int16")],
]
TOLERANCES = {"float64": 1e-13, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
NUMPY_FORMS = call_forms.OPERATORS + call_forms.ARRAY_METHODS + call_forms.NUMPY_FUNCTIONS
TORCH_FORMS = call_forms.OPERATORS + call_forms.TORCH_CALLS


def draw(rng, shape, dtype, form, is_special=True):
    """Few different values, so that there are ties with each other and with the constants."""
    if "float" in dtype:
        pool = [-2, -1, -0.5, 0, 0, 0.5, 1, 2, *([np.nan, np.inf] if is_special else [])]
        return rng.choice(pool, shape)
    # The libraries disagree on dividing an integer by zero, and on its negative powers.
    is_partial = re.search(r"//|%|\*\*|pow|floor|remainder|reciprocal", form)
    return rng.integers(1 if is_partial else 0 if dtype in ("bool", "uint8") else -2, 4, shape)


def arguments(form, first, second, convert, is_special=True):
    rng = np.random.default_rng(list(form.encode()))
    # Casting NaN or a negative float to some integer types is undefined.
    is_cast = re.search(r"int|long|short|byte|astype|type_as|\.to\(|masked_fill", form)
    shapes = [(2, 3, 4), (2, 3, 4), (2,), (3, 4)]
    kinds = [first, second, second, second]
    drawn = [
        draw(rng, shape, kind, form, is_special and not is_cast)
        for shape, kind in zip(shapes, kinds, strict=True)
    ]
    return [convert(abs(v) if is_cast else v, kind) for v, kind in zip(drawn, kinds, strict=True)]


def body_of(form, w):
    return eval(f"lambda x, y, s: {form}", {**NAMES, "w": w})


def by_hand(body, inputs, stack):
    steps = [body(*(each[step, ...] for each in inputs)) for step in range(2)]
    steps = [each if isinstance(each, tuple | list) else (each,) for each in steps]
    return [stack(values) for values in zip(*steps, strict=True)]


def fused(body, inputs):
    return kf.scan(kf.fuse(body), [], inputs)[1]


def assert_close(actual, expected, message):
    assert len(actual) == len(expected), message
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), message
        tolerance = TOLERANCES.get(str(got.dtype).removeprefix("torch."), 0)
        got, wanted = (np.array(each.tolist(), float) for each in (got, wanted))
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=message)


def assert_close_where_finite(actual, expected, message):
    """At a pole, PyTorch's own formulas for one function give either inf or NaN."""
    pairs = list(zip(actual, expected, strict=True))
    assert_close(
        [got.where(wanted.isfinite(), False) for got, wanted in pairs],
        [wanted.where(wanted.isfinite(), False) for _, wanted in pairs],
        message,
    )


def check_values(forms, type_pairs, convert, stack):
    for form in forms:
        is_compared = False
        for first, second in type_pairs:
            *inputs, w = arguments(form, first, second, convert)
            body = body_of(form, w)
            try:
                with warnings.catch_warnings(action="ignore"):
                    expected = by_hand(body, inputs, stack)
            except (TypeError, ValueError, RuntimeError, OverflowError):
                continue
            assert_close(fused(body, inputs), expected, f"{form} of {first} and {second}")
            is_compared = True
        # No library has bitwise operations on floats, and PyTorch subtracts no bool.
        assert is_compared or re.search(r"[&|^]|bitwise|- True", form), f"{form} never ran"


def as_tensor(values, kind):
    return torch.from_numpy(values).to(getattr(torch, kind))


def test_numpy():
    check_values(NUMPY_FORMS, TYPE_PAIRS, np.ndarray.astype, np.stack)


def test_pytorch():
    pairs = [*TYPE_PAIRS, ("bfloat16", "bfloat16"), ("bfloat16", "float16")]
    check_values(TORCH_FORMS, pairs, as_tensor, torch.stack)


@pytest.mark.parametrize("pair", [("int32", "float16"), ("uint8", "int8"), ("bool", "float32")])
def test_jax(pair):
    # JAX compiles each operation, so each pair of types takes a share of the operators.
    forms = random.Random(str(pair)).sample(call_forms.OPERATORS, 90) + call_forms.ARRAY_METHODS
    for form in forms:
        if form.endswith(("/ 0", "% 0")):  # XLA has rules of its own for this, and for False * NaN.
            continue
        *inputs, w = arguments(form, *pair, lambda v, kind: jnp.asarray(v.astype(kind)), False)
        body = body_of(form, w)
        try:
            expected = by_hand(body, inputs, np.stack)
        except (TypeError, ValueError, OverflowError):
            continue
        assert_close(fused(body, inputs), expected, f"{form} of {pair}")


def derivatives(outputs, sources):
    """Return the first derivatives of a weighted sum, and those of a weighted sum of them."""
    found = []
    for _ in range(2):
        weighted = [
            (each * torch.linspace(1, 2, each.numel()).reshape(each.shape)).sum()
            for each in outputs
            if each.requires_grad
        ]
        total = sum(weighted) + 0 * sources[0].sum()
        outputs = torch.autograd.grad(total, sources, create_graph=True, materialize_grads=True)
        found += outputs
    return found


def test_pytorchs_derivatives():
    compared = 0
    for form in TORCH_FORMS:
        sources = arguments(form, "float64", "float64", as_tensor, is_special=False)
        *inputs, w = sources = [each.requires_grad_() for each in sources]
        body = body_of(form, w)
        try:
            expected = derivatives(by_hand(body, inputs, torch.stack), sources)
        except (TypeError, RuntimeError):
            continue
        assert_close_where_finite(derivatives(fused(body, inputs), sources), expected, form)
        compared += 1
    assert compared > 0.8 * len(TORCH_FORMS)


def runnable_forms():
    """Yield each form with its arrays, a fused run and PyTorch's own."""
    for form in TORCH_FORMS:
        sources = tuple(arguments(form, "float64", "float64", as_tensor, is_special=False))

        def own(*given, form=form):
            return by_hand(body_of(form, given[3]), given[:3], torch.stack)

        if "np." not in form:
            with contextlib.suppress(TypeError, RuntimeError):
                own(*sources)
                yield form, sources, lambda *x, form=form: fused(body_of(form, x[3]), x[:3]), own


def values_and_slopes(run, *given):
    def floats(*given):
        return [given[0], *[each for each in run(*given) if each.is_floating_point()]]

    ends, pull_back = torch.func.vjp(floats, *given)
    return (*run(*given), *pull_back(ends))


def test_vmap_gives_the_bits_of_separate_calls():
    for form, sources, run, _ in runnable_forms():
        axes = (0, *random.Random(form).choices([0, -1, None], k=3))
        others = [x if axis is None else 1 - x for x, axis in zip(sources, axes, strict=True)]
        pairs = zip(sources, others, axes, strict=True)
        stacked = [x if axis is None else torch.stack([x, y], axis) for x, y, axis in pairs]
        member = functools.partial(values_and_slopes, run)
        expected = tuple(map(torch.stack, zip(member(*sources), member(*others), strict=True)))
        found = torch.func.vmap(member, axes)(*stacked)
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True, msg=form)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_forward_mode():
    compared = 0
    for form, sources, run, own in runnable_forms():
        tangents = tuple(each + 3 for each in sources)
        try:
            expected = torch.func.jvp(own, sources, tangents)
        except RuntimeError:
            continue
        for pair in zip(torch.func.jvp(run, sources, tangents), expected, strict=True):
            assert_close_where_finite(*pair, form)
        compared += 1
    assert compared > 0.7 * len(TORCH_FORMS)


def test_every_supported_name_is_compared():
    def missing(names, forms):
        return set(names) - set(re.findall(r"\.(\w+)\(", " ".join(forms)))

    assert not missing([*arithmetic.UFUNCS, *numpy_rules._FUNCTIONS], NUMPY_FORMS)
    assert missing(FUNCTIONS, TORCH_FORMS) == {"power", "invert", "fabs", "special_expit"}


@pytest.mark.parametrize("array", [np.ones((2, 3, 3)), torch.ones(2, 3, 3), jnp.ones((2, 3, 3))])
def test_every_other_attribute_is_refused_by_name(array):
    def check(x):
        for name in dir(type(array)):
            if not name.startswith("_") and not hasattr(type(x), name) and not x.method(name):
                with pytest.raises(TypeError, match=rf"cannot compile \.{name}"):
                    getattr(x, name)()
                refused.add(name)

    refused = set()
    fused(check, [array])
    assert {"cumsum", "real", "var"} <= refused


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (torch.sin, "torch.sin"),
        (lambda x: x.add_(1), r"\.add_ in place"),
        (lambda x: torch.nn.functional.relu(x, inplace=True), "relu in place"),
        (lambda x: torch.exp(x, out=torch.empty(3)), "exp in place"),
        (lambda x: torch.ones(3).add_(x), "add_ in place"),
        (lambda x: x.div(2, rounding_mode="trunc"), "trunc"),
        (lambda x: x.view(torch.int32), "view as another type"),
        (lambda x: x.to("meta"), "a move from cpu to meta"),
        (lambda x: x[torch.tensor(True)], "indexing with an array"),
        (lambda x: torch.ones(3)[x > 0, ...], "indexing with a traced value"),
        (lambda x: torch.nn.Dropout()(x), "dropout"),
        (lambda x: torch.ops.aten.sum(x), "aten.sum"),
        (lambda x: x << 1, "left_shift"),
    ],
)
def test_pytorchs_refusals(body, message):
    with pytest.raises(TypeError, match=f"cannot compile .*{message}"):
        fused(body, [torch.ones(2, 3)])


def test_numpys_forms_work_on_tensors_and_pytorchs_on_arrays():
    x = np.arange(24.0).reshape(2, 3, 4)

    def numpy_style(x):
        y = np.stack([x[::-1].astype("f"), x - x.max(-1, keepdims=True)]).transpose(1, 0, 2)
        return y, x.transpose().copy() / x.size, x.sum(0, np.float32), x.clip(a_min=2)

    def torch_style(x):
        return torch.relu(x - 9).unsqueeze(0), x.clamp(max=3).sum(dim=1, keepdim=True).neg()

    for body, array, other in (
        (numpy_style, torch.tensor(x), x),
        (torch_style, x, torch.tensor(x)),
    ):
        assert [v.tolist() for v in fused(body, [array])] == [
            v.tolist() for v in fused(body, [other])
        ]


def test_an_array_from_numpy_has_numpys_methods():
    x = torch.arange(8.0).reshape(2, 2, 2)
    body = lambda x: (np.where(x > 0, x, 0).transpose(0, 1), np.exp(x * 0).mul(x).transpose(0, 1))  # noqa: E731
    assert [each.tolist() for each in fused(body, [x])] == [x.tolist(), x.mT.tolist()]


def test_autocast_inside_and_around_a_body():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 4), torch.randn(2, 3, 4)

    def body(x):
        with torch.autocast("cpu", enabled=False):
            exact = x @ layer.weight
        with torch.autocast("cpu"):
            return layer(x).tanh(), x @ layer.weight * x, exact

    for around in (contextlib.nullcontext(), torch.autocast("cpu")):
        with around:
            assert_close(fused(body, [x]), by_hand(body, [x], torch.stack), "autocast")


def test_a_custom_function_runs_but_has_no_derivative():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)

        @staticmethod
        def backward(ctx, grad):
            return -grad

    x = torch.ones(2, requires_grad=True)
    kept, reversed_ = fused(lambda x: (x * 2, Reverse.apply(x)), [x])
    assert reversed_.tolist() == [1, 1]
    assert torch.autograd.grad(kept.sum(), x, retain_graph=True)[0].tolist() == [2, 2]
    with pytest.raises(TypeError, match=r"torch\.autograd\.Function"):
        reversed_.sum().backward()


def test_a_number_ignores_the_callers_float_mode():
    x = np.ones((1, 1), "f")
    assert torch.set_flush_denormal(True)
    try:
        results = fused(lambda x: (x * 1e-40, np.full_like(x, 1e-40), x * (1e-40 + 0j)), [x])
    finally:
        torch.set_flush_denormal(False)
    assert [each.real.item() for each in results] == [np.float32(1e-40)] * 3


RNG, GENERATOR, COUNTER, BUFFER = (
    np.random.default_rng(0),
    torch.Generator(),
    itertools.count(),
    np.zeros(3),
)


def counting(x):
    BUFFER[0] += 1
    return x + BUFFER


def reusing(x):
    scratch = np.zeros(3)
    first = x + scratch
    scratch[:] = 1
    return first + scratch


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x + torch.rand(3),
        lambda x: x + torch.randn(3, generator=GENERATOR).bfloat16(),
        lambda x: x * (torch.rand(3) < 1e-9),
        lambda x: x + np.random.normal(),
        lambda x: x * (np.random.random(3) < 1e-9),
        lambda x: x + RNG.normal(size=3),
        lambda x: x + RNG.random(3).tolist(),
        lambda x: x if random.random() > 1e-9 else -x,
        lambda x: x + next(COUNTER),
        counting,
        reusing,
    ],
)
def test_what_would_differ_between_steps_is_refused(body):
    with pytest.raises(TypeError, match="a random draw, or another value that changes"):
        fused(body, [torch.zeros(2, 3)])


def test_a_draw_from_a_fixed_seed_is_a_constant():
    def body(x):
        torch.manual_seed(1)
        return x + torch.rand(3) + np.random.default_rng(1).random()

    x = torch.zeros(2, 3)
    assert_close(fused(body, [x]), by_hand(body, [x], torch.stack), "seeded")


def test_an_exported_scan_draws_at_each_step():
    class Noisy(torch.nn.Module):
        def forward(self, x):
            return fused(lambda x: x + torch.rand(3), [x])[0]

    x = torch.zeros(2, 3)
    first, second = torch.export.export(Noisy(), (x,), strict=False).module()(x)
    assert not torch.equal(first, second)
