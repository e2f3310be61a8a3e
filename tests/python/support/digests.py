"""The derivatives behind data/digests.txt. The results' own cases ship with `keyfold check`.

Lines of that file are only ever added. Run this one to print them.
"""

from pathlib import Path

import numpy as np

import keyfold as kf
from keyfold._check.cases import SEGMENTS, WIDTH, N, large_results, small_results
from keyfold._check.digests import digest
from keyfold._check.inputs import scrambled, values, with_gaps
from reference import COMPLEXES, DTYPES, FLOATS

TANGENT_TYPES = [np.dtype(name) for name in ("float16", "float32", "complex64")]


def differentiable_calls(dtype):
    """Yield a name, a function of the operators and arrays, and NumPy arrays to call it with."""
    x, data = values((N, WIDTH), dtype, 1), values((SEGMENTS, WIDTH), dtype, 2)
    weights = values((N,), dtype, 3)
    ids = (scrambled(N, 4) % 1000) ** 4 * (SEGMENTS - 1) // 1000**4
    rows, grid = scrambled(N, 5) % 4, scrambled(N * WIDTH, 6).reshape(N, WIDTH) % 4 - 2
    ordered = [] if dtype.kind == "c" else ["min", "max"]
    exponential = ["logsumexp"] * bool(ordered)

    def call(operator, *options, **named):
        return lambda ops, *arrays: getattr(ops, operator)(*arrays, *options, **named)

    def by_rows(reduce):
        return lambda ops, x, ids, rows, weights=None: ops.segment_reduce(
            x, ids, SEGMENTS, reduce, rows=rows, weights=weights
        )

    for reduce in ["sum", "prod", "mean", *ordered, *exponential]:
        yield f"segment_reduce-{reduce}", call("segment_reduce", SEGMENTS, reduce), (x, ids)
        yield f"segment_reduce-rows-{reduce}", by_rows(reduce), (data, ids, rows)
    for reduce in ("sum", "mean"):
        yield f"segment_reduce-weighted-{reduce}", by_rows(reduce), (data, ids, rows, weights)
    yield "unsorted_segment_sum", call("unsorted_segment_sum", SEGMENTS), (x, ids - 1)
    for reduce in ["none", "sum", "prod", *ordered]:
        yield f"scatter_nd-{reduce}", call("scatter_nd", reduce), (data, ids[:, None], x)
        yield f"scatter_elements-{reduce}", call("scatter_elements", reduce), (data, grid, x)
    yield "gather_nd", call("gather_nd"), (data, grid[:, :1])
    yield "gather_elements", call("gather_elements"), (data, grid)
    for reduce in ["sum", "prod", *ordered, *exponential]:
        yield f"cumulative-{reduce}", call("cumulative", reduce), (x,)
        backward = call("cumulative", reduce, exclusive=True, reverse=True)
        yield f"cumulative-backward-{reduce}", backward, (x,)

    def decayed(ops, x, decay, runs):
        return ops.cumsum(x, decay=decay, segments=runs)

    yield "cumsum-decay", decayed, (x, weights[:, None], np.arange(N) // 700)
    if ordered:
        yield "segment_softmax", call("segment_softmax", SEGMENTS), (x, ids)
        yield "segment_var", call("segment_var", SEGMENTS, correction=1), (x, ids)
        yield "bincount-weighted", call("bincount"), (ids, weights)

    def started(reduce):
        return lambda ops, x, initial, runs, decay=None: ops.cumulative(
            x, reduce, exclusive=True, segments=runs, decay=decay, initial=initial
        )

    cubes, runs = [values((SEGMENTS, 2, 37), dtype, salt) for salt in (7, 8)], np.arange(N) // 700
    yield "sampled_dot", call("sampled_dot"), (*cubes, ids, rows)
    yield "weights-broadcast", by_rows("sum"), (cubes[0], ids, rows, values((N, 1, 37), dtype, 9))
    for reduce in ["sum", "prod", *ordered, *exponential]:
        yield f"initial-{reduce}", started(reduce), (x, data[0], runs)
    yield "initial-decay", started("sum"), (x, data[0], runs, weights[:, None])

    def gapped(reduce):
        return lambda ops, x, ids, kept, rows=None, weights=None: ops.segment_reduce(
            x, ids, SEGMENTS, reduce, rows=rows, weights=weights, skipna=True, where=kept
        )

    holes, kept = with_gaps(x), np.arange(WIDTH) != 3
    for reduce in ["sum", "prod", "mean", "first", "last", *ordered, *exponential]:
        yield f"gaps-{reduce}", gapped(reduce), (holes, ids, kept)
    for reduce in ["mean", *(["average"] * bool(ordered))]:
        yield f"gaps-weighted-{reduce}", gapped(reduce), (with_gaps(data), ids, kept, rows, weights)
    yield "last", call("segment_reduce", SEGMENTS, "last"), (x, ids)
    if ordered:
        yield "gaps-std", call("segment_std", SEGMENTS, correction=1, skipna=True), (holes, ids)
    for reduce in ["sum", "prod", "last", *ordered, *exponential]:
        yield f"running-gaps-{reduce}", call("cumulative", reduce, skipna=True), (holes,)

    def moving(ops, x, decay, by):
        return ops.cumsum(x, decay=decay, by=by, skipna=True)

    yield "by-decay", moving, (holes, weights[:, None], ids)


def as_tensor(array):
    import torch

    return torch.from_dlpack(kf.Tensor(array).to(copy=True))


def tangent_results(dtype):
    """The result's tangent when all differentiable inputs have one, through PyTorch."""
    from torch.autograd import forward_ad

    def as_dual(array):
        return forward_ad.make_dual(as_tensor(array), as_tensor(values(array.shape, dtype, 14)))

    for name, function, arrays in differentiable_calls(dtype):
        with forward_ad.dual_level():
            tensors = [as_dual(each) if each.dtype == dtype else as_tensor(each) for each in arrays]
            tangent = forward_ad.unpack_dual(function(kf, *tensors)).tangent
        yield name, kf.Tensor(tangent).numpy()


def gradient_results(dtype):
    """The gradient of each differentiable input, through PyTorch."""
    import torch

    for name, function, arrays in differentiable_calls(dtype):
        tensors = [as_tensor(array).requires_grad_(array.dtype == dtype) for array in arrays]
        result = function(kf, *tensors)
        seed = as_tensor(values(result.shape, dtype, 13))
        inputs = [tensor for tensor in tensors if tensor.requires_grad]
        for index, gradient in enumerate(torch.autograd.grad(result, inputs, seed)):
            yield f"{name}-{index}", kf.Tensor(gradient).numpy()


def lines(group, results):
    return (f"{group} {name} {digest(result)}" for name, result in results)


def recorded(group):
    every = (Path(__file__).parents[1] / "data" / "digests.txt").read_text().splitlines()
    return [line for line in every if line.split()[0] == group]


def assert_recorded(group, results):
    assert list(lines(group, results)) == recorded(group)


if __name__ == "__main__":
    groups = {str(dtype): small_results(kf, dtype) for dtype in DTYPES}
    groups["large"] = large_results(kf)
    groups |= {f"gradient-{dtype}": gradient_results(dtype) for dtype in [*FLOATS, *COMPLEXES]}
    groups |= {f"tangent-{dtype}": tangent_results(dtype) for dtype in TANGENT_TYPES}
    print("\n".join(line for group, results in groups.items() for line in lines(group, results)))
