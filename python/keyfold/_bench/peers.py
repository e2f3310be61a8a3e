"""Other libraries' ways to reduce and count by key on the CPU, each with its best index type."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .case import Call, installed


def _numpy_reductions(
    x: np.ndarray, ids: np.ndarray, segments: int, reduce: str
) -> dict[str, Call]:
    def at() -> np.ndarray:
        out = np.zeros((segments, *x.shape[1:]), x.dtype)
        if reduce == "max":
            out[ids] = x
        (np.maximum if reduce == "max" else np.add).at(out, ids, x)
        return out

    if x.dtype != np.float32 or x.ndim > 1 or reduce == "mean":
        return {}  # On rows, ufunc.at is tens of times slower than every other peer.
    calls: dict[str, Call] = {"numpy at": at}
    if reduce == "sum":
        calls["numpy bincount"] = lambda: np.bincount(ids, x, segments)
    return calls


def _scipy_reductions(
    x: np.ndarray, ids: np.ndarray, segments: int, reduce: str
) -> dict[str, Call]:
    from scipy import sparse

    n = len(ids)
    narrow = ids.astype(np.int32)

    def by_columns() -> Any:
        parts = (np.ones(n, x.dtype), narrow, np.arange(n + 1, dtype=np.int32))
        return sparse.csc_array(parts, shape=(segments, n))

    if x.dtype != np.float32 or reduce != "sum":
        return {}
    return {"scipy csc": lambda: by_columns() @ x, "scipy csr": lambda: by_columns().tocsr() @ x}


def as_torch(x: np.ndarray) -> Any:
    import torch

    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def _sorted_bags(values: Any, index: Any, segments: int, reduce: str) -> dict[str, Call]:
    """Return what an expert calls who knows that the ids are in order."""
    import torch

    if not bool((index[1:] >= index[:-1]).all()):
        return {}
    table, shape = values.reshape(len(index), -1), (segments, *values.shape[1:])
    positions, keys = torch.arange(len(index), dtype=torch.int32), torch.arange(segments)

    def pool() -> Any:
        starts = torch.searchsorted(index, keys, out_int32=True)
        return torch.nn.functional.embedding_bag(positions, table, starts, mode=reduce).view(shape)

    return {"torch embedding_bag": pool}


def _torch_reductions(
    x: np.ndarray, ids: np.ndarray, segments: int, reduce: str
) -> dict[str, Call]:
    import torch

    values, index = as_torch(x), torch.from_numpy(ids)
    expanded = index.view(-1, *[1] * (x.ndim - 1)).expand_as(values)
    zeros = functools.partial(torch.zeros, (segments, *x.shape[1:]), dtype=values.dtype)
    bags = _sorted_bags(values, index, segments, reduce)
    if reduce == "sum":
        return bags | {
            "torch index_add": lambda: zeros().index_add_(0, index, values),
            "torch scatter_add": lambda: zeros().scatter_add_(0, expanded, values),
        }
    name = "amax" if reduce == "max" else reduce
    return bags | {
        "torch scatter_reduce": lambda: zeros().scatter_reduce_(
            0, expanded, values, name, include_self=False
        )
    }


def _jax_reductions(x: np.ndarray, ids: np.ndarray, segments: int, reduce: str) -> dict[str, Call]:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def run(values: Any, index: Any) -> Any:
        if reduce == "max":
            largest = jax.ops.segment_max(values, index, segments)
            return jnp.where(jnp.isneginf(largest), 0, largest)
        # Summing in bfloat16 would stall, and be listed as wrong.
        total = jax.ops.segment_sum(values.astype(jnp.float32), index, segments)
        if reduce == "mean":
            counts = jnp.bincount(index, length=segments).reshape(-1, *[1] * (x.ndim - 1))
            total /= jnp.maximum(counts, 1)
        return total.astype(values.dtype)

    arrays = jax.device_put((x, ids.astype(np.int32)), jax.devices("cpu")[0])
    return {"jax": lambda: run(*arrays).block_until_ready()}


def reductions(
    x: np.ndarray, ids: np.ndarray, segments: int, reduce: str = "sum"
) -> dict[str, Call]:
    """Return the installed libraries' calls for "sum", "mean" or "max". Empty segments are 0."""
    makers = {
        "numpy": _numpy_reductions,
        "scipy": _scipy_reductions,
        "torch": _torch_reductions,
        "jax": _jax_reductions,
    }
    calls: dict[str, Call] = {}
    for package, make in makers.items():
        if installed(package):
            calls |= make(x, ids, segments, reduce)
    return calls or {"numpy at": lambda: expected_reduction(x, ids, segments, reduce, x.dtype)}


def expected_reduction(
    x: np.ndarray, ids: np.ndarray, segments: int, reduce: str = "sum", dtype: Any = np.float64
) -> np.ndarray:
    """Return the result by NumPy alone, to check every contender against."""
    rows = x.reshape(len(ids), -1)
    width = rows.shape[1]
    counts = np.bincount(ids, minlength=segments)
    out = np.full((segments, width), -np.inf if reduce == "max" else 0, dtype)
    step = max(1, (1 << 18) // width)
    for first in range(0, len(ids), step):
        # Flat indices keep ufunc.at on its fast path.
        places = ids[first : first + step, None] * width + np.arange(width)
        values = rows[first : first + step].astype(dtype)
        (np.maximum if reduce == "max" else np.add).at(out.ravel(), places.ravel(), values.ravel())
    if reduce == "max":
        out[counts == 0] = 0
    if reduce == "mean":
        out /= np.maximum(counts, 1)[:, None]
    return out.reshape(segments, *x.shape[1:])


def counts(ids: np.ndarray, bins: int) -> dict[str, Call]:
    calls: dict[str, Call] = {"numpy": lambda: np.bincount(ids, minlength=bins)}
    narrow = ids.astype(np.int32)
    if installed("torch"):
        import torch

        calls["torch"] = functools.partial(torch.bincount, torch.from_numpy(narrow), minlength=bins)
    if installed("jax"):
        import jax

        run = jax.jit(functools.partial(jax.numpy.bincount, length=bins))
        index = jax.device_put(narrow, jax.devices("cpu")[0])
        calls["jax"] = lambda: run(index).block_until_ready()
    return calls


def _add_scalars(x: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(ids)):
        out[ids[i]] += x[i]


def _add_rows(x: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(ids)):
        target, source = out[ids[i]], x[i]
        for j in range(len(source)):
            target[j] += source[j]


@functools.cache
def _compiled(loop: Callable[..., None]) -> Any:
    import numba

    return numba.njit(loop)


def numba_loop(x: np.ndarray, ids: np.ndarray, segments: int) -> dict[str, Call]:
    """Return a plain one-thread loop without bounds checks, as a reference line."""

    def run() -> np.ndarray:
        out = np.zeros((segments, *x.shape[1:]), x.dtype)
        _compiled(_add_scalars if x.ndim == 1 else _add_rows)(x, ids, out)
        return out

    return {"numba loop": run} if installed("numba") else {}
