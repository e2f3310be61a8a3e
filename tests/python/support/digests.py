"""The inputs behind data/digests.txt, which all back ends and all later releases must reproduce.

Lines of that file are only ever added. Run this one to print them.
"""

import hashlib
from pathlib import Path

import numpy as np

import keyfold as kf
from reference import COMPLEXES, DTYPES, FLOATS, INTEGERS, canonical_bits

N, WIDTH, SEGMENTS = 1500, 5, 12
TANGENT_TYPES = [np.dtype(name) for name in ("float16", "float32", "complex64")]


def scrambled(count, salt):
    """Integers below 2^24 from exact arithmetic alone: NumPy's generators may change."""
    state = (np.arange(count, dtype=np.uint64) + np.uint64(salt << 20)) * np.uint64(2**61 - 1)
    for _ in range(2):
        state = (state ^ state >> np.uint64(29)) * np.uint64(6364136223846793005)
    return (state >> np.uint64(40)).astype(np.int64)


def values(shape, dtype, salt):
    numbers = scrambled(int(np.prod(shape)), salt).reshape(shape)
    if dtype.kind in "biu":
        return (numbers % 50 > 0) if dtype.kind == "b" else (numbers - 2**23 | 1).astype(dtype)
    near_one = ((numbers - 2**23) / 2**26 + 1) * (numbers % 2 * 2 - 1)
    if dtype.kind == "c":
        return (near_one + (numbers % 1001 - 500) / 4001 * 1j).astype(dtype)
    return (
        near_one.astype(np.float32).astype(dtype) if dtype.itemsize == 2 else near_one.astype(dtype)
    )


def with_gaps(x):
    """NaN in place of every fifth value or so, if the type has one."""
    if x.dtype.kind in "biu":
        return x
    return np.where(scrambled(x.size, 15).reshape(x.shape) % 5 == 0, np.nan, x).astype(x.dtype)


def gated(h, x):
    h = np.tanh(h * x) + np.exp(-np.abs(x)) * np.log(x * x + 1)
    return h, h


def small_results(ops, dtype):
    """Every operator on one type, at a size that one worker takes."""
    x, data = values((N, WIDTH), dtype, 1), values((SEGMENTS, WIDTH), dtype, 2)
    weights = values((N,), dtype, 3)
    ids = (scrambled(N, 4) % 1000) ** 4 * (SEGMENTS - 1) // 1000**4
    rows, grid = scrambled(N, 5) % N, scrambled(N * WIDTH, 6).reshape(N, WIDTH) % 4 - 2
    ordered = [] if dtype.kind == "c" else ["min", "max"]
    for reduce in [
        "sum",
        "prod",
        "mean",
        *ordered,
        *(["argmin", "argmax", "logsumexp"] * bool(ordered)),
    ]:
        yield f"segment_reduce-{reduce}", ops.segment_reduce(x, ids, SEGMENTS, reduce)
    yield "segment_reduce-weighted", ops.segment_reduce(x, ids, rows=rows, weights=weights)
    for reduce in ["sum", "prod", *ordered]:
        unsorted = getattr(ops, f"unsorted_segment_{reduce}")
        yield f"unsorted_segment_{reduce}", unsorted(x, ids - 1, SEGMENTS)
    for reduce in ["none", "sum", "prod", *ordered]:
        yield f"scatter_nd-{reduce}", ops.scatter_nd(data, ids[:, None], x, reduce)
        yield f"scatter_elements-{reduce}", ops.scatter_elements(data, grid, x, reduce)
    yield "gather_nd", ops.gather_nd(data, grid[:, :2])
    yield "gather_elements", ops.gather_elements(data, grid)
    for reduce in ["sum", "prod", *ordered, *(["logsumexp"] * bool(ordered))]:
        yield f"cumulative-{reduce}", ops.cumulative(x, reduce)
    yield "cumsum-runs", ops.cumsum(x, exclusive=True, reverse=True, segments=np.arange(N) // 700)
    if ordered:
        yield "segment_softmax", ops.segment_softmax(x, ids)
        yield "segment_var", ops.segment_var(x, ids, correction=1)
        yield "bincount-weighted", ops.bincount(ids, weights)
    if dtype in INTEGERS:
        yield "bincount", ops.bincount(ids.astype(dtype))
        yield "int_bincount", ops.int_bincount(grid.astype(dtype), -1, 3)
    if dtype in FLOATS:
        yield "cumsum-decay", ops.cumsum(x, decay=weights[:, None])
        yield "scan-fused", ops.scan(kf.fuse(gated), (data[0],), (x[:300],))[1][0]
    cube = values((SEGMENTS, 2, 37), dtype, 7)
    yield "sampled_dot", ops.sampled_dot(cube, cube[::-1], ids, rows % SEGMENTS)
    by_depth = values((N, 1, 37), dtype, 8)
    yield "weights-broadcast", ops.segment_reduce(cube, ids, rows=rows % 7, weights=by_depth)
    for reduce in ["sum", "prod", *ordered, *(["logsumexp"] * bool(ordered))]:
        yield f"initial-{reduce}", ops.cumulative(x, reduce, exclusive=True, initial=data[0])
    yield "initial-decay", ops.cumsum(x, decay=x, segments=np.arange(N) // 700, initial=data[0])
    gapped, kept = with_gaps(x), scrambled(N * WIDTH, 16).reshape(N, WIDTH) % 7 > 0
    gaps = {"skipna": True, "where": kept}
    of_reals = [*ordered, "argmin", "argmax", "logsumexp", "average"] * bool(ordered)
    for reduce in ["sum", "prod", "mean", "count", "first", "last", "any", "all", *of_reals]:
        yield f"gaps-{reduce}", ops.segment_reduce(gapped, ids, SEGMENTS, reduce, **gaps)
    for reduce in ["count", "first", "last", "any", "all"]:
        yield f"segment_reduce-{reduce}", ops.segment_reduce(x, ids, SEGMENTS, reduce)
    if ordered:
        yield "average", ops.segment_reduce(x, ids, SEGMENTS, "average", weights=weights)
        yield "segment_std", ops.segment_std(x, ids, correction=1)
        yield "gaps-var", ops.segment_var(gapped, ids, correction=1, **gaps)
    for reduce in ["sum", "prod", "last", *ordered, *(["logsumexp"] * bool(ordered))]:
        yield f"by-{reduce}", ops.cumulative(gapped, reduce, by=ids, skipna=True)
    yield "by-decay", ops.cumsum(gapped, decay=x, by=ids, skipna=True)


def uniform_ids(count, keys):
    return scrambled(count, 7) % keys


def skewed_ids(count, keys):
    """Key 0 has about a quarter of the ids, and each later key fewer."""
    return (scrambled(count, 8) % keys) >> (scrambled(count, 9) % (keys.bit_length() + 2))


def large_results(ops):
    """Sizes that many workers share. The hot keys have a third level of blocks."""
    float32, n = np.dtype("float32"), 1 << 21
    x = values((n,), float32, 10)
    rows, short_rows = x.reshape(-1, 32), x.reshape(-1, 4)
    many, few, skewed = uniform_ids(n, 150000), uniform_ids(n, 3), skewed_ids(n, 5000)
    for name, ids in [("many", many), ("few", few), ("skewed", skewed), ("sorted", np.sort(many))]:
        for reduce in ("sum", "mean", "max"):
            yield f"scalars-{name}-{reduce}", ops.segment_reduce(x, ids, None, reduce)
        yield f"bincount-{name}", ops.bincount(ids)
        yield f"plan-{name}", ops.Plan(ids).order
    yield "integers-few-sum", ops.segment_reduce(values((n,), np.dtype("int32"), 11), few)
    yield "scalars-planned-sum", ops.segment_reduce(x, ops.Plan(many))
    yield "short-rows-skewed-sum", ops.segment_reduce(short_rows, skewed[: len(short_rows)])
    yield "short-rows-sorted-sum", ops.segment_reduce(short_rows, np.sort(many[: len(short_rows)]))
    yield "rows-many-sum", ops.segment_reduce(rows, many[: len(rows)])
    yield "rows-weighted", ops.segment_reduce(rows[:, :8], skewed, rows=many % 999, weights=x)
    for reduce in ("prod", "argmin", "logsumexp"):
        yield f"scalars-skewed-{reduce}", ops.segment_reduce(x, skewed, None, reduce)
    yield "segment_softmax", ops.segment_softmax(x, skewed)
    yield "segment_var", ops.segment_var(x, skewed)
    data, grid = values((5000, 32), float32, 12), (many % 5000).reshape(rows.shape)
    for reduce in ("none", "sum", "min"):
        yield f"scatter_nd-{reduce}", ops.scatter_nd(data[:, 0], skewed[:, None], x, reduce)
        yield f"scatter_elements-{reduce}", ops.scatter_elements(data, grid, rows, reduce)
    yield "gather_elements", ops.gather_elements(data, grid)
    yield "cumsum-flat", ops.cumsum(x)
    yield "cumsum-down", ops.cumsum(short_rows)
    yield "cumsum-decay", ops.cumsum(x, decay=np.float32(0.75))
    gapped = with_gaps(x)
    for reduce in ("mean", "last"):
        yield f"gaps-{reduce}", ops.segment_reduce(gapped, skewed, None, reduce, skipna=True)
    yield "gaps-std", ops.segment_std(gapped, many, skipna=True)
    yield "by-sum", ops.cumsum(gapped, by=skewed, skipna=True)
    yield "from_keys", ops.Plan.from_keys(many << 45, skewed % 3).order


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
    for name, result in results:
        content = f"{result.dtype}{result.shape}".encode() + canonical_bits(result).tobytes()
        yield f"{group} {name} {hashlib.sha256(content).hexdigest()[:16]}"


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
