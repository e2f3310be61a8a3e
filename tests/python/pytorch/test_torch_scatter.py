"""keyfold.compat.torch_scatter against the original's recorded answers, and plain loops."""

import importlib.util
import inspect
import math
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")
ts = importlib.import_module("keyfold.compat.torch_scatter")
original = importlib.import_module("torch_scatter_answers")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_answers_are_the_originals_but_for_the_documented_differences():
    with np.load(original.RECORDED) as recorded:
        answers = np.split(recorded["values"], np.cumsum(recorded["sizes"])[:-1])
    for (name, src, arguments), expected in zip(original.calls(), answers, strict=True):
        if name == "scatter_std":
            expected = np.nan_to_num(expected)
        if name != "scatter_mul" or src.numel():
            actual = original.answer(ts, name, src, arguments)
            np.testing.assert_allclose(actual, expected, atol=1e-9, err_msg=f"{name} {arguments}")


def members(shape, index, dim, size):
    """Yield each place in the result, with the positions along `dim` that go there."""
    lengths = [1] * dim + list(index.shape) if index.ndim == 1 else list(index.shape)
    index = np.broadcast_to(
        index.numpy().reshape(lengths + [1] * (len(shape) - len(lengths))), shape
    )
    for place in np.ndindex(*shape[:dim], size, *shape[dim + 1 :]):
        line = (*place[:dim], slice(None), *place[dim + 1 :])
        yield place, line, np.flatnonzero(index[line] == place[dim]).tolist()


def plain(src, index, dim, size, reduce, start=None, round_mean=math.floor):
    shape = (*src.shape[:dim], size, *src.shape[dim + 1 :])
    result, args = src.new_zeros(shape), torch.full(shape, src.shape[dim])
    for place, line, positions in members(src.shape, index, dim, size):
        own = src[line][positions].tolist()
        first = [] if start is None else [start[place].item()]
        if reduce in ("min", "max"):
            result[place] = best = {"min": min, "max": max}[reduce](first + own, default=0)
            if own and best not in first:
                args[place] = positions[own.index(best)]
        elif reduce == "mean":
            mean = sum(first + own) / max(len(own), 1)
            result[place] = mean if src.is_floating_point() else round_mean(mean)
        else:
            result[place] = math.prod(first + own) if reduce == "mul" else sum(first + own)
    return (result, args) if reduce in ("min", "max") else result


def first_of(result):
    return result[0] if isinstance(result, tuple) else result


def values(*shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(dtype)


LAYOUTS = [
    ((6,), (6,), 0),
    ((6, 3), (6,), 0),
    ((2, 6), (6,), 1),
    ((2, 6, 2), (6,), 1),
    ((2, 6, 2), (1, 6), 1),
    ((2, 6, 2), (2, 6), 1),
    ((6, 2, 2), (6, 2), 0),
    ((2, 6, 3), (2, 6, 3), 1),
    ((2, 2, 6), (2, 1, 6), 2),
    ((3, 6), (3, 1), 1),
    ((1, 3), (1, 3), 0),
    ((0, 3), (0,), 0),
    ((4, 0), (4,), 0),
    ((0, 4), (0, 4), 1),
]


@pytest.mark.parametrize("reduce", ["sum", "add", "mul", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_scatter(reduce, dtype):
    named = getattr(ts, f"scatter_{reduce}")
    for shape, index_shape, dim in LAYOUTS:
        src, index = values(*shape, dtype=dtype), torch.randint(3, index_shape)
        expected = plain(src, index, dim, 4, reduce)
        torch.testing.assert_close(named(src, index, dim - len(shape), dim_size=4), expected)
        torch.testing.assert_close(ts.scatter(src, index, dim, None, 4, reduce), first_of(expected))
        size = int(index.max()) + 1 if index.numel() else 0
        torch.testing.assert_close(named(src, index, dim), plain(src, index, dim, size, reduce))

        out = values(*first_of(expected).shape, 2, dtype=dtype)[..., 0]
        expected = plain(src, index, dim, 4, reduce, start=out)
        result = named(src, index, dim, out, dim_size=9)
        assert first_of(result) is out
        torch.testing.assert_close(result, expected)


RANGES = [
    ((7,), [0, 2, 2, 7]),
    ((7, 2), [1, 3, 3, 6]),
    ((2, 7, 2), [[0, 4, 5, 7]]),
    ((2, 7, 2), [[0, 4, 5, 7], [0, 0, 1, 7]]),
    ((2, 7), [[2, 4, 4, 5], [1, 2, 6, 6]]),
    ((0, 2), [0, 0, 0, 0]),
]


def index_of(pointers, length):
    """Positions outside every range get -1 or 3, which `plain` never asks for."""
    return (pointers[..., None, :] <= torch.arange(length)[:, None]).sum(-1) - 1


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
def test_segment_csr_and_coo(reduce, dtype):
    csr, coo = (getattr(ts, f"segment_{reduce}_{form}") for form in ("csr", "coo"))
    for shape, pointers in RANGES:
        src, pointers = values(*shape, dtype=dtype), torch.tensor(pointers)
        dim = pointers.ndim - 1
        index = index_of(pointers, shape[dim])
        expected = plain(src, index, dim, 3, reduce, round_mean=math.trunc)
        torch.testing.assert_close(csr(src, pointers), expected)
        out = torch.full_like(first_of(expected), 9)
        assert ts.segment_csr(src, pointers.int(), out, reduce) is out
        torch.testing.assert_close(out, first_of(expected))

        index = index.clamp(0, 2)
        expected = plain(src, index, dim, 3, reduce, round_mean=math.trunc)
        torch.testing.assert_close(coo(src, index, dim_size=3), expected)
        torch.testing.assert_close(ts.segment_coo(src, index, None, 3, reduce), first_of(expected))
        expected = plain(src, index, dim, 3, reduce, start=out, round_mean=math.trunc)
        torch.testing.assert_close(coo(src, index, out), expected)
        torch.testing.assert_close(out, first_of(expected))


@pytest.mark.parametrize(("shape", "pointers"), RANGES)
def test_gathers(shape, pointers):
    pointers = torch.tensor(pointers)
    dim = pointers.ndim - 1
    src, index = values(*shape[:dim], 3, *shape[dim + 1 :]), index_of(pointers, shape[dim])

    def expected(index, outside):
        result = torch.full(shape, outside)
        for place, line, positions in members(shape, index, dim, 3):
            result[line][positions] = src[place]
        return result

    out = torch.full(shape, 9.0)
    assert ts.gather_csr(src, pointers, out) is out
    assert torch.equal(out, expected(index, 9.0))
    covered = expected(index, 0.0).narrow(dim, 0, int(pointers.max()))
    assert torch.equal(ts.gather_csr(src, pointers), covered)
    index = index.clamp(0, 2)
    assert torch.equal(ts.gather_coo(src, index), expected(index, 0.0))
    assert ts.gather_coo(src, index, out) is out
    assert torch.equal(out, expected(index, 0.0))


@pytest.mark.parametrize(("shape", "index_shape", "dim"), LAYOUTS)
def test_composites(shape, index_shape, dim):
    src, index = torch.randn(shape, dtype=torch.float64) + 1e4, torch.randint(3, index_shape)
    softmax, log_softmax = (
        ts.scatter_softmax(src, index, dim),
        ts.scatter_log_softmax(src, index, dim),
    )
    logsumexp = ts.scatter_logsumexp(src, index, dim, dim_size=4)
    start = torch.full_like(logsumexp, 1e4)
    continued = ts.scatter_logsumexp(src, index, dim, start.clone())
    stds = [ts.scatter_std(src, index, dim, dim_size=4, unbiased=each) for each in (False, True)]
    for place, line, positions in members(shape, index, dim, 4):
        own = src[line][positions]
        torch.testing.assert_close(softmax[line][positions], own.softmax(0))
        torch.testing.assert_close(log_softmax[line][positions], own.log_softmax(0))
        assert logsumexp[place].item() == pytest.approx(
            own.logsumexp(0).item() if positions else 0, abs=1e-9
        )
        with_start = torch.cat([own, start[place][None]]).logsumexp(0).item()
        assert continued[place].item() == pytest.approx(with_start, abs=1e-9)
        for correction, std in enumerate(stds):
            expected = own.std(correction=correction).item() if len(own) > 1 else 0
            assert std[place].item() == pytest.approx(expected, rel=1e-6)


def test_eps_is_added_to_the_sum_of_exponentials():
    src, index = torch.tensor([5.0, 5.0, -math.inf]), torch.tensor([0, 0, 1])
    expected = torch.tensor([5 + math.log(2.5), 0, 0])
    torch.testing.assert_close(ts.scatter_logsumexp(src, index, dim_size=3, eps=0.5), expected)
    assert ts.scatter_log_softmax(src, index, eps=0.5)[0].item() == pytest.approx(-math.log(2.5))


INDEX = torch.tensor([[0, 0, 1, 3, 3], [1, 1, 1, 2, 3]])
POINTERS = torch.tensor([[0, 2, 3, 3, 5], [1, 1, 3, 4, 4]])
DIFFERENTIABLE = [
    *(
        lambda x, which, reduce=reduce: ts.scatter(x, INDEX[which], 1, reduce=reduce)
        for reduce in ("sum", "mul", "mean", "min", "max")
    ),
    *(
        lambda x, which, reduce=reduce: ts.scatter(
            x, INDEX[which], 1, x[:, :4].cos(), reduce=reduce
        )
        for reduce in ("sum", "mul", "mean", "max")
    ),
    *(
        lambda x, which, reduce=reduce: ts.segment_csr(x, POINTERS[which], reduce=reduce)
        for reduce in ("sum", "mean", "min")
    ),
    lambda x, which: ts.gather_coo(x, INDEX[which]),
    lambda x, which: ts.gather_csr(x[:, :4], POINTERS[which]),
    lambda x, which: ts.scatter_softmax(x, INDEX[which], 1),
    lambda x, which: ts.scatter_log_softmax(x, INDEX[which], 1),
    lambda x, which: ts.scatter_logsumexp(x, INDEX[which], 1),
    lambda x, which: ts.scatter_logsumexp(x, INDEX[which], 1, x[:, :4].cos()),
    lambda x, which: ts.scatter_std(x, INDEX[which], 1),
]


@pytest.mark.parametrize("function", DIFFERENTIABLE)
@pytest.mark.parametrize("which", [slice(1), slice(2)], ids=["shared", "batched"])
def test_gradients(function, which):
    x = torch.randn(2, 5, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(function, (x, which), fast_mode=True)


def test_a_tie_gives_its_gradient_to_the_first():
    x = torch.tensor([7.0, 2, 7, 1], requires_grad=True)
    ts.scatter(x, torch.tensor([0, 0, 0, 1]), dim_size=3, reduce="max").sum().backward()
    assert x.grad.tolist() == [1, 0, 0, 1]


def test_extreme_values_are_not_taken_for_empty_segments():
    src = torch.tensor([-math.inf, torch.finfo(torch.float32).min, 1, math.nan])
    result = ts.scatter_max(src, torch.tensor([0, 1, 2, 2]), dim_size=4)
    expected = torch.tensor([-math.inf, src[1], math.nan, 0]), torch.tensor([0, 1, 3, 4])
    torch.testing.assert_close(result, expected, equal_nan=True)


def test_types_are_kept_and_narrow_ones_do_not_stall():
    zeros = torch.zeros(3000, dtype=torch.int64)
    threes = torch.full((3000,), 3, dtype=torch.bfloat16)
    for out in (None, threes.new_zeros(1)):
        torch.testing.assert_close(ts.scatter_mean(threes, zeros, out=out), threes[:1])
    torch.testing.assert_close(ts.scatter_mean(threes.byte(), zeros), threes[:1].byte())
    assert ts.scatter_sum(threes.bool(), zeros, dim_size=2).tolist() == [True, False]


def test_sums_follow_the_promised_order():
    x = ((torch.arange(1000) * 7919 % 2003 - 900).double() / 7).float()
    zeros = torch.zeros(1000, dtype=torch.int64)
    for total in (ts.scatter_sum(x, zeros), ts.segment_sum_csr(x, torch.tensor([0, 1000]))):
        assert total.view(torch.int32).item() == 0x466BAC92
    assert ts.scatter_sum(x, zeros, out=torch.tensor([1e7])).view(torch.int32).item() == 0x4B18D168


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda x, out: ts.scatter(x, torch.tensor([0, 1, 2]), dim_size=2),
            IndexError,
            r"\[2\] is 2",
        ),
        (lambda x, out: ts.scatter(x, torch.tensor([0, -1, 1]), out=out), IndexError, "is -1"),
        (
            lambda x, out: ts.scatter(x, torch.tensor([[0, 2, 0], [0, 0, 0]]), out=out),
            IndexError,
            r"index\[0, 1\] is 2",
        ),
        (lambda x, out: ts.scatter(x, torch.tensor([[0, 0, 0], [0, -1, 0]])), IndexError, "is -1"),
        (lambda x, out: ts.scatter(x, torch.tensor([0, 1])), ValueError, "must broadcast"),
        (
            lambda x, out: ts.scatter(x[:, :0], x[:, :0].long(), dim_size=-1),
            ValueError,
            "0 or more",
        ),
        (lambda x, out: ts.scatter(x, x[0]), TypeError, "index is torch.float32"),
        (lambda x, out: ts.scatter(x, x[0].long(), 2), IndexError, "dim is 2"),
        (lambda x, out: ts.scatter(x, x[0].long(), reduce="any"), ValueError, "reduce is 'any'"),
        (lambda x, out: ts.scatter(x, x[0].long(), out=out[0]), ValueError, "out has the shape"),
        (lambda x, out: ts.scatter(x.double(), x[0].long(), out=out), TypeError, "out is"),
        (lambda x, out: ts.gather_coo(x, torch.tensor([[0, -1]]), out), IndexError, "is -1"),
        (lambda x, out: ts.segment_coo(x[0], x.long()), ValueError, "index has rank 2"),
        (lambda x, out: ts.segment_csr(x, torch.tensor([[0, 2, 4]]), out), IndexError, "0 to 4"),
        (lambda x, out: ts.segment_csr(x, torch.tensor([[0, 2, 1]]), out), ValueError, "sorted"),
        (lambda x, out: ts.gather_csr(x, torch.tensor([0, 2])), ValueError, "must have 3"),
        (lambda x, out: ts.scatter_softmax(x.long(), x.long()), ValueError, "floating-point"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, text):
    out = torch.full((2, 2), 5.0)
    with pytest.raises(error, match=text):
        call(torch.ones(2, 3), out)
    assert (out == 5).all()


def test_signatures_are_the_originals():
    scatter, coo, csr = "src index dim=-1 out dim_size", "src index out dim_size", "src indptr out"
    expected = {
        "scatter": f"{scatter} reduce=sum",
        "segment_coo": f"{coo} reduce=sum",
        "segment_csr": f"{csr} reduce=sum",
        "gather_coo": "src index out",
        "gather_csr": csr,
        "scatter_mul": scatter,
        "scatter_softmax": "src index dim=-1 dim_size",
        "scatter_log_softmax": "src index dim=-1 eps=1e-12 dim_size",
        "scatter_logsumexp": f"{scatter} eps=1e-12",
        "scatter_std": f"{scatter} unbiased=True",
        "install": "",
    }
    for name in ("sum", "add", "mean", "min", "max"):
        expected |= {
            f"scatter_{name}": scatter,
            f"segment_{name}_coo": coo,
            f"segment_{name}_csr": csr,
        }

    def spell(name):
        return " ".join(
            each.name if each.default in (None, each.empty) else f"{each.name}={each.default}"
            for each in inspect.signature(getattr(ts, name)).parameters.values()
        )

    assert {name: spell(name) for name in ts.__all__} == expected


INSTALLED = """
import importlib.util
import torch
import keyfold.compat.torch_scatter as ours

# PyTorch 2.16 has no torch.jit.script, which PyTorch Geometric 2.8 calls on import.
vars(torch.jit).setdefault("script", torch.jit._script.script)
import torch_geometric
from torch_geometric import nn, utils
from torch_geometric.utils._scatter import scatter_argmax

torch.manual_seed(0)
x, pointers = torch.randn(6, 4), torch.tensor([0, 2, 5, 6])
index, edges = torch.tensor([0, 0, 1, 1, 1, 2]), torch.randint(6, (2, 20))
layer = nn.SAGEConv(4, 3, "max")

def run():
    return (
        [utils.segment(x, pointers, reduce) for reduce in ("sum", "mean", "max")],
        utils.softmax(x, ptr=pointers),
        scatter_argmax(x[:, 0], index),
        nn.MeanAggregation()(x, ptr=pointers),
        layer(x, edges),
    )

expected = run()
assert not torch_geometric.typing.WITH_TORCH_SCATTER
ours.install()
ours.install()
torch.testing.assert_close(run(), expected)
torch.testing.assert_close(torch.jit.script(layer)(x, edges), expected[-1])
torch.testing.assert_close(torch.jit.script(utils.segment)(x, pointers), expected[0][0])
torch.testing.assert_close(torch.jit.script(scatter_argmax)(x[:, 0], index), expected[2])
# PyTorch Geometric cannot do this without torch_scatter.
assert utils.segment(x[None], pointers[None]).shape == (1, 3, 4)

import torch_scatter.composite
from torch_scatter import scatter
from torch_scatter.composite.softmax import scatter_softmax
from torch_scatter.utils import broadcast

assert scatter is ours.scatter and scatter_softmax is ours.scatter_softmax
assert torch_scatter.composite.scatter_std is ours.scatter_std
assert torch.equal(broadcast(index, x, -2), index[:, None].expand(6, 4))
assert importlib.util.find_spec("torch_scatter") and torch_scatter.__version__ == "2.1.2"

# As if install() had come first.
torch_geometric.typing.WITH_TORCH_SCATTER = False
assert importlib.reload(torch_geometric.typing).WITH_TORCH_SCATTER
"""


def test_install_serves_pytorch_geometric(tmp_path):
    if not importlib.util.find_spec("torch_geometric"):
        pytest.skip("needs torch_geometric")
    subprocess.run([sys.executable, "-c", INSTALLED], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["scatter_sum", "scatter_softmax", "segment_coo"])
def test_an_error_advises_no_argument_that_the_package_lacks(name):
    with pytest.raises(IndexError, match=r"is 5; it must lie in \[0, 2\)$"):
        getattr(ts, name)(torch.ones(2), torch.tensor([0, 5]), dim_size=2)
