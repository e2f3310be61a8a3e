"""Gradients against PyTorch's own, and against finite differences."""

import math

import numpy as np
import pytest

import keyfold as kf

torch = pytest.importorskip("torch")

import torch_references as reference  # noqa: E402
from keyfold._derivatives import Toolkit, nonlinear  # noqa: E402
from torch_references import (  # noqa: E402
    assert_same_gradients,
    gradients,
    integers,
    normal,
    with_ties,
)

REDUCTIONS = ["sum", "mean", "prod", "min", "max", "logsumexp"]
SCATTERS = ["none", "add", "mul", "min", "max"]
IDS = torch.tensor([2, 0, 2, -1, 3, 2, 0])
ROWS = torch.tensor([1, 1, 0, 2, 9, 3, 2])


def check_derivatives(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.fixture(params=["whole", "tiled"])
def tiling(request, monkeypatch):
    if request.param == "tiled":
        monkeypatch.setattr(Toolkit, "tile_elements", 12)
        monkeypatch.setattr(nonlinear, "_LEAST_COLUMNS", 2)


def test_worked_values_at_zeros_and_ties():
    x = torch.tensor([4.0, 0, 5, 0, 0, 3], requires_grad=True)
    kf.segment_reduce(x, [0, 0, 0, 1, 1, 1], reduce="prod").sum().backward()
    assert x.grad.tolist() == [0, 20, 0, 0, 0, 0]
    x = torch.tensor([7.0, 2, 7, 1], requires_grad=True)
    kf.segment_reduce(x, [0, 0, 0, 1], reduce="max").sum().backward()
    assert x.grad.tolist() == [0.5, 0, 0.5, 1]


def test_a_product_that_leaves_the_range_keeps_its_gradient():
    x = torch.tensor([2.0**-100, 2.0**-100, math.inf, 2], requires_grad=True)
    kf.segment_reduce(x, [0, 0, 1, 1], reduce="prod").sum().backward()
    assert x.grad.tolist() == [2.0**-100, 2.0**-100, 2, math.inf]


def test_nans_share_the_gradient_of_a_maximum():
    x = torch.tensor([math.nan, 9, math.nan, 1], requires_grad=True)
    kf.segment_reduce(x, [0, 0, 0, 1], reduce="max").sum().backward()
    assert x.grad.tolist() == [0.5, 0, 0.5, 1]


def test_a_narrower_result_still_finds_its_maximum():
    x = torch.tensor([1.0001, 1.0002], requires_grad=True)
    kf.segment_reduce(x, [0, 0], reduce="max", dtype="bfloat16").backward()
    assert x.grad.tolist() == [0, 1]


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize(
    ("before", "shape", "after"), [((), (12,), ()), ((), (12,), (5,)), ((3,), (4, 3), (1, 1))]
)
def test_segment_reduce(reduce, planned, with_rows, before, shape, after, tiling):
    ids = integers(-1, 5, *shape)
    rows = integers(-1, 5, *shape, seed=1) if with_rows else None
    x = with_ties(*before, *((4,) if with_rows else shape), *after)
    given = kf.Plan(ids, 4, invalid="drop") if planned else ids
    axis = len(before)
    result = kf.segment_reduce(x, given, 4, reduce, axis=axis, rows=rows, fill=0, invalid="drop")
    assert_same_gradients(result, reference.segment_reduce(x, ids, 4, reduce, axis, rows), [x])


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("rows", [None, ROWS], ids=["direct", "rows"])
@pytest.mark.parametrize("heads", [(), (2,), (2, 3), (2, 1), (1, 3)])
@pytest.mark.parametrize("before", [(), (2,)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_weights(reduce, rows, heads, before, dtype):
    x = normal(*before, 7 if rows is None else 4, 2, 3, dtype=dtype)
    weights = normal(7, *heads, seed=1, dtype=dtype)
    options = {"axis": len(before), "rows": rows}

    def run(x, weights):
        return kf.segment_reduce(x, IDS, 4, reduce, weights=weights, invalid="drop", **options)

    expected = reference.segment_reduce(x, IDS, 4, reduce, weights=weights, **options)
    assert_same_gradients(run(x, weights), expected, [x, weights])
    if heads in ((2,), (1, 3)):
        check_derivatives(run, x, weights)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("shape", [(12,), (4, 3)])
@pytest.mark.parametrize("library", [torch.as_tensor, np.asarray], ids=["torch", "numpy"])
def test_a_plan_with_rows(reduce, shape, library):
    ids, rows = integers(-1, 5, *shape), integers(-1, 4, *shape, seed=1)
    plan = kf.Plan(library(ids), 4, rows=library(rows), invalid="drop")
    weights = normal(*shape, seed=1) if reduce in ("sum", "mean") else None
    # The backward pass keeps a Plan for one length of x.
    for length in (4, 4, 6):
        x = with_ties(length, 5)
        assert_same_gradients(
            kf.segment_reduce(x, plan, None, reduce, weights=weights, fill=0),
            reference.segment_reduce(x, ids, 4, reduce, 0, rows, weights),
            [x] if weights is None else [x, weights],
        )


@pytest.mark.parametrize("form", ["rows", "grid", "plan", "plan with rows"])
@pytest.mark.parametrize("row", [(5,), (2, 3)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_sampled_dot(form, row, dtype):
    a, b = normal(4, *row, dtype=dtype), normal(3, *row, seed=1, dtype=dtype)
    indices = {
        "rows": (IDS, ROWS),
        "grid": (IDS[None], ROWS[None]),
        "plan": (kf.Plan(IDS, 4, invalid="drop"), ROWS),
        "plan with rows": (kf.Plan(IDS, 4, rows=ROWS.where(ROWS < 3, -1), invalid="drop"), None),
    }[form]

    def run(a, b):
        return kf.sampled_dot(a, b, *indices, invalid="drop").reshape(7, *row[:-1])

    products = (a[IDS] * b[ROWS % 3]).sum(-1).movedim(0, -1) * ((IDS >= 0) & (ROWS < 3))
    assert_same_gradients(run(a, b), products.movedim(-1, 0), [a, b])
    check_derivatives(run, a, b)


def test_real_inputs_of_a_complex_result():
    def run(x, weights):
        return kf.segment_reduce(x, IDS, 4, weights=weights, dtype="complex128", invalid="drop")

    check_derivatives(run, normal(7, 2), normal(7, seed=1, dtype=torch.complex128))
    check_derivatives(run, normal(7, 2, dtype=torch.complex128), normal(7, seed=1))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("rows", [None, ROWS], ids=["direct", "rows"])
def test_segment_reduce_by_finite_differences(reduce, rows, tiling):
    def run(x):
        return kf.segment_reduce(x, IDS, 4, reduce, rows=rows, fill=0, invalid="drop")

    check_derivatives(run, normal(7, 3))
    if reduce == "prod":
        check_derivatives(run, with_ties(7, 3))
        check_derivatives(run, normal(7, 3, dtype=torch.complex128))


@pytest.mark.parametrize("reduce", ["sum", "prod", "min", "max"])
def test_unsorted_segments(reduce):
    x, ids = with_ties(3, 4, 2), integers(-1, 3, 3, 4)
    result = getattr(kf, f"unsorted_segment_{reduce}")(x, ids, 3)
    assert_same_gradients(result, reference.segment_reduce(x, ids, 3, reduce), [x])


@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_and_variance(axis, tiling):
    x, ids = normal(7, 7), torch.tensor([1, 0, 1, -1, 0, 1, 0])
    options = {"axis": axis, "invalid": "drop"}
    check_derivatives(lambda x: kf.segment_softmax(x, ids, **options), x)
    check_derivatives(lambda x: kf.segment_var(x, ids, correction=1, **options), x)


def test_what_is_dropped_or_undefined_gets_no_gradient():
    x = torch.tensor([1, 3, math.nan, 5], requires_grad=True)
    ids = [0, 0, -1, 1]
    kf.segment_var(x, ids, correction=1, invalid="drop")[0].backward()
    assert x.grad.tolist() == [-2, 2, 0, 0]
    for reduce in REDUCTIONS:
        (grad,) = gradients(kf.segment_reduce(x, ids, 2, reduce, invalid="drop"), [x])
        assert grad[2] == 0
        assert grad.isfinite().all()
    inputs = [x, torch.tensor([1, 1, math.inf, 1], requires_grad=True)]
    for grad in gradients(kf.segment_reduce(x, ids, weights=inputs[1], invalid="drop"), inputs):
        assert grad[2] == 0


@pytest.mark.parametrize("reduce", SCATTERS)
@pytest.mark.parametrize("length", [0, 1, 3])
def test_scatter_nd(reduce, length, tiling):
    data, indices = with_ties(2, 2, 3), integers(-3, 3, 3, 4, length)
    updates = with_ties(3, 4, *data.shape[length:], seed=1)
    result = kf.scatter_nd(data, indices, updates, reduce, invalid="drop")
    expected = reference.scatter_nd(data, indices, updates, reduce)
    assert_same_gradients(result, expected, [data, updates])


@pytest.mark.parametrize("reduce", SCATTERS)
@pytest.mark.parametrize("axis", [0, -1])
def test_scatter_elements(reduce, axis):
    data, indices, updates = with_ties(4, 4), integers(-3, 5, 3, 4), with_ties(3, 4, seed=1)

    def run(data, updates):
        return kf.scatter_elements(data, indices, updates, reduce, axis=axis, invalid="drop")

    expected = reference.scatter_elements(data, indices, updates, reduce, axis)
    assert_same_gradients(run(data, updates), expected, [data, updates])
    check_derivatives(run, normal(4, 4), normal(3, 4, seed=1))


def test_gathers():
    data, indices = normal(3, 4, 2), integers(-5, 5, 3, 6, 1)
    check_derivatives(lambda data: kf.gather_nd(data, indices, invalid="drop"), data)
    check_derivatives(lambda data: kf.gather_nd(data, indices, batch_dims=1, invalid="drop"), data)
    check_derivatives(lambda data: kf.gather_nd(data, integers(-3, 3, 9, 2)), data)
    check_derivatives(lambda data: kf.gather_elements(data, indices, axis=1, invalid="drop"), data)


@pytest.mark.parametrize(("shape", "axis"), [((9,), None), ((4, 5), 0), ((4, 5), -1)])
def test_bincount(shape, axis):
    x = integers(0, 4, *shape)
    check_derivatives(lambda weights: kf.bincount(x, weights, 6, axis=axis), normal(*shape))


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "segments", [None, torch.tensor([5, 5, 5, 5, 2, 7, 7])], ids=["one", "runs"]
)
class TestCumulative:
    @pytest.mark.parametrize("reduce", ["sum", "prod", "min", "max", "logsumexp"])
    def test_reductions(self, reduce, exclusive, reverse, segments):
        options = {"axis": 1, "exclusive": exclusive, "reverse": reverse, "segments": segments}
        x = with_ties(3, 7, 2)
        filled = kf.cumsum(torch.ones_like(x), **options) > 0

        def run(x):
            return torch.where(filled, kf.cumulative(x, reduce, **options), 0)

        assert_same_gradients(run(x), reference.cumulative(x, reduce, **options), [x])
        if exclusive == reverse:
            check_derivatives(run, x if reduce == "prod" else normal(3, 7, 2))

    @pytest.mark.parametrize("shape", [(), (2,), (7, 1), (3, 1, 2), (3, 7, 2)])
    def test_decay(self, shape, exclusive, reverse, segments):
        options = {"axis": 1, "exclusive": exclusive, "reverse": reverse, "segments": segments}
        dtype = torch.complex128 if shape == (7, 1) else torch.float64
        x, decay = normal(3, 7, 2, dtype=dtype), normal(*shape, seed=1, dtype=dtype)

        def run(x, decay):
            return kf.cumsum(x, decay=decay, **options)

        expected = reference.cumulative(x, "sum", decay=decay, **options)
        assert_same_gradients(run(x, decay), expected, [x, decay])
        if shape == (7, 1):
            check_derivatives(run, x, decay)

    @pytest.mark.parametrize("kind", ["sum", "prod", "max", "logsumexp", "decay", "complex"])
    @pytest.mark.parametrize("shape", [(), (3, 1), (3, 2)])
    def test_initial(self, kind, shape, exclusive, reverse, segments):
        options = {"axis": 1, "exclusive": exclusive, "reverse": reverse, "segments": segments}
        inputs = {"x": with_ties(3, 7, 2), "initial": with_ties(*shape, seed=1)}
        if kind in ("decay", "complex"):
            inputs["decay"] = normal(7, 1) if kind == "decay" else normal(2)
        if kind == "complex":
            inputs["x"] = normal(3, 7, 2, dtype=torch.complex128)
        options["reduce"] = "sum" if "decay" in inputs else kind

        def run(*values):
            return kf.cumulative(**dict(zip(inputs, values, strict=True)), **options)

        values = list(inputs.values())
        assert_same_gradients(run(*values), reference.cumulative(**inputs, **options), values)
        if shape == (3, 1) and kind != "max":
            check_derivatives(run, *values)


def test_masked_scores_keep_a_running_logsumexp_finite():
    x = torch.tensor([-math.inf, -math.inf, 0, 0], requires_grad=True)
    kf.cumulative(x, "logsumexp")[-1].backward()
    assert x.grad.tolist() == [0, 0, 0.5, 0.5]


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_arrays(shape):
    x, ids = normal(*shape), torch.zeros(shape[0], dtype=torch.int64)
    weights = normal(shape[0])
    results = [kf.segment_reduce(x, ids, 2, reduce) for reduce in REDUCTIONS]
    results += [kf.segment_softmax(x, ids, 2), kf.segment_var(x, ids, 2)]
    results += [kf.segment_reduce(x, ids, 2, weights=weights), kf.cumsum(x, decay=weights[:, None])]
    results += [kf.cumulative(x, reduce) for reduce in ("prod", "max", "logsumexp")]
    results += [kf.cumulative(x, "prod", initial=x.sum(0)), kf.sampled_dot(x, x, ids, ids)]
    results += [kf.scatter_nd(normal(2, shape[1]), ids[:, None], x, each) for each in SCATTERS]
    for result in results:
        grad_x, grad_weights = gradients(result, [x, weights])
        assert grad_x.shape == shape
        assert not grad_weights.any()


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int16, torch.int32, torch.uint32, torch.uint64]
)
@pytest.mark.parametrize("reduce", ["mean", "prod", "max"])
def test_every_index_type(dtype, reduce):
    x, ids, rows = normal(4, 2), integers(0, 5, 9), integers(0, 5, 9, seed=1)
    options = {"rows": rows.to(dtype), "fill": 0, "invalid": "drop"}
    result = kf.segment_reduce(x, ids.to(dtype), 4, reduce, **options)
    assert_same_gradients(result, reference.segment_reduce(x, ids, 4, reduce, rows=rows), [x])


def test_other_kinds_of_array_mix_with_tensors():
    weights, x = normal(3), np.arange(6.0).reshape(3, 2)[::-1]
    plan = kf.Plan(np.array([1, 0, 1]))
    kf.segment_reduce(x, plan, np.int32(2), weights=weights, rows=[0, 1, 1]).sum().backward()
    assert weights.grad.tolist() == [9, 5, 5]


def test_a_plan_from_offsets():
    x = normal(5, 2)
    result = kf.segment_reduce(x, kf.Plan.from_offsets(torch.tensor([0, 2, 2, 5])), reduce="max")
    expected = reference.segment_reduce(x, torch.tensor([0, 0, 2, 2, 2]), 3, "max")
    assert_same_gradients(result, expected, [x])


@pytest.mark.parametrize("reduce", SCATTERS)
def test_out_works_in_place(reduce):
    start, indices, updates = normal(3, 2), torch.tensor([[0], [2], [0]]), normal(3, 2, seed=1)
    data = start.clone()
    assert kf.scatter_nd(data, indices, updates, reduce, out=data) is data
    expected = reference.scatter_nd(start, indices, updates, reduce)
    assert_same_gradients(data, expected, [start, updates])


def test_overwriting_a_result_cuts_its_history():
    source = normal(3)
    out = source * 2
    kf.segment_reduce(torch.ones(3, dtype=torch.float64), [0, 1, 2], out=out)
    assert not gradients(out, [source])[0].any()


def test_a_sum_or_maximum_may_be_changed_in_place():
    for reduce in ("sum", "max"):
        x = torch.tensor([[-1.0], [2.0]], requires_grad=True)
        kf.segment_reduce(x, [0, 1], reduce=reduce).relu_().sum().backward()
        assert x.grad.tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("error", "text", "options"),
    [
        (IndexError, r"segment_reduce: ids\[1\]", {"ids": [0, 7, 1]}),
        (IndexError, r"segment_reduce: ids\[1\]", {"ids": [0, 7, 1], "reduce": "max"}),
        (TypeError, "segment_reduce: axis", {"axis": "0"}),
        (TypeError, "segment_reduce: reduce", {"reduce": 1}),
        (TypeError, "segment_reduce: fill", {"fill": "0"}),
        (TypeError, "segment_reduce: dtype", {"dtype": "text"}),
        (TypeError, "segment_reduce: ids", {"ids": None}),
        (TypeError, "segment_reduce: out", {"out": torch.zeros(2, 2)}),
        (ValueError, "segment_reduce: out", {"out": torch.zeros(3, 2, 2, dtype=torch.float64)}),
        (ValueError, "segment_reduce: num_segments", {"ids": kf.Plan([0, 1, 2])}),
        (ValueError, "segment_reduce: num_segments", {"num_segments": 2**70}),
        (ValueError, "reduce", {"reduce": "median"}),
    ],
)
def test_errors_are_those_of_a_plain_call(error, text, options):
    for x in (normal(3, 2).detach(), normal(3, 2)):
        with pytest.raises(error, match=text):
            kf.segment_reduce(x, **{"ids": [0, 1, 1], "num_segments": 2, **options})


def test_sparse_results():
    x = normal(3, 2)
    result = kf.segment_reduce(x, torch.tensor([10**11, 4, 10**11]), 10**12, "max", sparse=True)
    assert_same_gradients(result.values, torch.stack([x[1], x[::2].amax(0)]), [x])


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_function_transforms(reduce):
    def run(x):
        return kf.segment_reduce(x, IDS, 4, reduce, invalid="drop").square().sum()

    x = normal(2, 7, 3)
    (expected,) = torch.autograd.grad(run(x[0]) + run(x[1]), x)
    assert torch.equal(torch.func.grad(run)(x[0]), expected[0])
    assert torch.equal(torch.vmap(torch.func.grad(run))(x), expected)


def test_gradients_that_have_no_data():
    x = normal(7)
    kf.segment_reduce(x, IDS, invalid="drop").sgn().sum().backward()
    assert not x.grad.any()
    batched = torch.autograd.functional.jacobian(kf.cumsum, x, vectorize=True)
    assert torch.equal(batched, torch.ones(7, 7, dtype=x.dtype).tril())


@pytest.mark.parametrize("upstream", [0.0, 2.0])
def test_infinities_tie_in_a_logsumexp(upstream):
    x = torch.tensor([-torch.inf, -torch.inf, torch.inf, 3, torch.inf], requires_grad=True)
    result = kf.segment_reduce(x, torch.tensor([0, 0, 1, 1, 1]), 2, "logsumexp")
    (first,) = torch.autograd.grad(result, x, torch.full([2], upstream), create_graph=True)
    assert first.tolist() == [upstream / 2] * 2 + [upstream / 2, 0, upstream / 2]
    assert torch.autograd.grad(first.square().sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("planned", [False, True])
def test_a_softmaxs_gradient_takes_any_number_of_segments(planned):
    x, grad = normal(2, 3, 4), normal(2, 3, 4, seed=1).detach()
    near = torch.tensor([[2, 0, -1], [2, 2, 1]])
    far = kf.Plan(near * 10**13, invalid="drop") if planned else near * 10**13
    results = [kf.segment_softmax(x, ids, invalid="drop") for ids in (near, far)]
    assert torch.equal(*[torch.autograd.grad(each, x, grad)[0] for each in results])
