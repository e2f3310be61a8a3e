"""Every way to call the torch_scatter stand-in, each as a function of the same few tensors."""

import itertools
from typing import NamedTuple

import pytest
import torch
from torch import Tensor

from keyfold.compat import torch_scatter as ts


class Inputs(NamedTuple):
    src: Tensor  # (2, positions, 3)
    table: Tensor  # (2, segments, 3): what `out` holds, and what the gathers read
    vector: Tensor  # (positions,)
    full: Tensor  # like `src`
    pointers: Tensor  # (2, segments + 1)


def inputs(positions=11, segments=5, dtype=torch.float32, seed=0):
    """There are ties, segment 1 is empty, and the pointers leave out the last position."""
    torch.manual_seed(seed)
    choices = torch.randn(7) * 3
    src, table = (choices[torch.randint(7, (2, n, 3))].to(dtype) for n in (positions, segments))
    vector, full = (torch.randint(1, segments, n) for n in ((positions,), src.shape))
    vector[:1], full[:, :1] = segments - 1, segments - 1
    pointers = torch.randint(max(positions, 1), (2, segments + 1)).sort().values
    pointers[0, -1] = max(positions - 1, 0)
    vector, full = (each.masked_fill(each == 1, 0) for each in (vector, full))
    return Inputs(src, table, vector, full, pointers)


INDICES = {
    "vector": lambda given: given.vector,
    "expanded": lambda given: given.vector[None, :, None].expand_as(given.src),
    "batched": lambda given: given.full[..., 0],
    "full": lambda given: given.full,
}
COO = {"shared": lambda given: given.vector[None], "batched": INDICES["batched"]}
CSR = {"shared": lambda given: given.pointers[:1], "batched": lambda given: given.pointers}
SIZES = {
    "implied": lambda given: {},
    "dim_size": lambda given: {"dim_size": given.table.shape[1]},
    "out": lambda given: {"out": given.table.abs()},
}
REDUCTIONS = ("sum", "mean", "min", "max")


def _forms(name, indices, sizes, variant="", **options):
    function = getattr(ts, name)

    def form(index, size):
        def call(given):
            result = function(given.src, index(given), **size(given), **options)
            return result if isinstance(result, tuple) else (result,)

        return call

    pairs = itertools.product(indices, sizes)
    return {f"{name}{variant}-{i}-{s}": form(indices[i], SIZES[s]) for i, s in pairs}


def _gathers(name, indices):
    function = getattr(ts, name)

    def form(index, has_out):
        return lambda given: (
            function(given.table, index(given), given.src.clone() if has_out else None),
        )

    pairs = itertools.product(indices, ("implied", "out"))
    return {f"{name}-{i}-{s}": form(indices[i], s == "out") for i, s in pairs}


FORMS = {**_gathers("gather_coo", COO), **_gathers("gather_csr", CSR)}
for reduce in (*REDUCTIONS, "mul", "std", "logsumexp"):
    FORMS |= _forms(f"scatter_{reduce}", INDICES, SIZES, dim=1)
for reduce in ("softmax", "log_softmax"):
    FORMS |= _forms(f"scatter_{reduce}", INDICES, ("implied", "dim_size"), dim=1)
for reduce in REDUCTIONS:
    FORMS |= _forms(f"segment_{reduce}_coo", COO, SIZES)
    FORMS |= _forms(f"segment_{reduce}_csr", CSR, ("implied", "out"))
FORMS |= _forms("scatter", INDICES, SIZES, "_of_max", dim=-2, reduce="max")
FORMS |= _forms("segment_csr", CSR, ("implied",), "_of_min", reduce="min")
FORMS |= _forms("scatter_logsumexp", COO, ("dim_size",), "_with_eps", dim=1, eps=0.5)


class Model(torch.nn.Module):
    """Calls the forms of those names, and returns all their results."""

    def __init__(self, *names):
        super().__init__()
        self.forms = [FORMS[name] for name in names]

    def forward(self, src, table, vector, full, pointers):
        given = Inputs(src, table, vector, full, pointers)
        return [result for form in self.forms for result in form(given)]


# Between them these take each path through the stand-in once. `make stress` runs the others.
SAMPLE = [
    "gather_coo-shared-implied",
    "gather_csr-batched-out",
    "gather_csr-shared-implied",
    "scatter_sum-vector-out",
    "scatter_mean-expanded-implied",
    "scatter_mul-batched-out",
    "scatter_max-full-implied",
    "scatter_min-vector-out",
    "scatter_std-vector-dim_size",
    "scatter_logsumexp-vector-out",
    "scatter_softmax-batched-implied",
    "segment_mean_csr-shared-implied",
    "segment_max_csr-batched-out",
]


def sampled(sample=SAMPLE):
    return [
        pytest.param(name, marks=() if name in sample else pytest.mark.stress) for name in FORMS
    ]


_POSITIONS, _SEGMENTS = torch.export.Dim("positions"), torch.export.Dim("segments")
DYNAMIC = ({1: _POSITIONS}, {1: _SEGMENTS}, {0: _POSITIONS}, {1: _POSITIONS}, {1: _SEGMENTS + 1})

# A form, the tensor to spoil, where, with what, and what an eager call then says.
FAULTS = [
    ("scatter_sum-vector-dim_size", "vector", 3, 5, r"\[3\] is 5"),
    ("scatter_sum-vector-out", "vector", 3, -1, "is -1"),
    ("scatter_max-full-dim_size", "full", (0, 3, 0), 5, r"index\[0, 3, 0\] is 5"),
    ("scatter_mean-batched-implied", "full", (1, 3, 0), -1, "is -1"),
    ("gather_coo-shared-implied", "vector", 3, -1, "is -1"),
    ("segment_sum_csr-shared-implied", "pointers", (0, 0), -1, "runs from -1"),
    ("segment_sum_csr-batched-out", "pointers", (1, 5), 12, "to 12"),
    ("gather_csr-batched-implied", "pointers", (1, 0), 11, "must be sorted"),
]


def spoiled(field, place, value):
    given = inputs()
    getattr(given, field)[place] = value
    return given


def with_gradients(model, given):
    """Return the model's results, and then the gradients of `src` and `table`."""
    leaves = [each.clone().requires_grad_() for each in given[:2]]
    results = model(*leaves, *given[2:])
    floats = [each for each in results if each.is_floating_point()]
    upstream = [torch.arange(each.numel()).view(each.shape).sin().to(each.dtype) for each in floats]
    return [*results, *torch.autograd.grad(floats, leaves, upstream, materialize_grads=True)]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
