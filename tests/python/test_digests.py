"""Digests of every operator's results, which all back ends and all later releases must reproduce.

Lines of data/digests.txt are only ever added; `python tests/python/test_digests.py` prints them.
"""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import keyfold as kf
from reference import DTYPES, FLOATS, INTEGERS, canonical_bits

N, WIDTH, SEGMENTS = 1500, 5, 12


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


def gated(h, x):
    h = np.tanh(h * x) + np.exp(-np.abs(x)) * np.log(x * x + 1)
    return h, h


def results(ops, dtype):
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


def lines(ops, dtype):
    for name, result in results(ops, dtype):
        content = f"{result.dtype}{result.shape}".encode() + canonical_bits(result).tobytes()
        yield f"{dtype} {name} {hashlib.sha256(content).hexdigest()[:16]}"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_results_have_the_recorded_digests(ops, isa, dtype):
    recorded = (Path(__file__).parent / "data" / "digests.txt").read_text().splitlines()
    assert list(lines(ops, dtype)) == [line for line in recorded if line.split()[0] == str(dtype)]


if __name__ == "__main__":
    print("\n".join(line for dtype in DTYPES for line in lines(kf, dtype)))
