"""Other libraries' ways to sum and count by key on a GPU. All share PyTorch's arrays."""

import functools
import importlib
import os
from typing import Any

from .case import Call, installed


def finished(call: Call, like: Any) -> Call:
    """Return `call`, made to wait for the device that holds `like`."""
    import torch

    wait = torch.get_device_module(like.device).synchronize

    def run() -> Any:
        result = call()
        wait()
        return result

    return run


def _all_finished(calls: dict[str, Call], like: Any) -> dict[str, Call]:
    return {name: finished(call, like) for name, call in calls.items()}


def _torch_adds(x: Any, ids: Any, segments: int) -> dict[str, Call]:
    import torch

    shape = (segments, *x.shape[1:])
    narrow = ids.int()
    expanded = ids.view(-1, *[1] * (x.ndim - 1)).expand_as(x)
    calls: dict[str, Call] = {
        "torch index_add": lambda: x.new_zeros(shape).index_add_(0, narrow, x),
        "torch scatter_add": lambda: x.new_zeros(shape).scatter_add_(0, expanded, x),
    }
    if x.dtype != torch.float32:  # Adding in bfloat16 stalls on long segments.
        wide = functools.partial(x.new_zeros, shape, dtype=torch.float32)
        calls["torch index_add in float32"] = lambda: (
            wide().index_add_(0, narrow, x.float()).to(x.dtype)
        )
    return calls


def _as_csr(ids: Any, segments: int) -> Any:
    import torch

    keys, order = ids.int().sort(stable=True)
    every_key = torch.arange(segments + 1, dtype=torch.int32, device=ids.device)
    offsets = torch.searchsorted(keys, every_key, out_int32=True)
    ones = torch.ones(len(ids), device=ids.device)
    shape = (segments, len(ids))
    return torch.sparse_csr_tensor(offsets, order.int(), ones, shape, check_invariants=False)


def _torch_sorts(x: Any, ids: Any, segments: int) -> dict[str, Call]:
    import torch

    backward = torch.ops.aten.embedding_dense_backward
    rows, narrow = x.view(len(x), -1), ids.int()
    calls: dict[str, Call] = {
        "torch embedding backward": lambda: backward(rows, narrow, segments, -1, False).view(
            segments, *x.shape[1:]
        )
    }
    if x.dtype == torch.float32:
        calls["torch csr"] = lambda: _as_csr(ids, segments) @ x
    return calls


def _jax_beside(array: Any) -> Any:
    """Return JAX if it is installed and computes where `array` lies."""
    if not installed("jax"):
        return None
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes most of the GPU.
    jax = importlib.import_module("jax")
    return jax if (jax.default_backend() == "gpu") == array.is_cuda else None


def _cupy_beside(array: Any) -> Any:
    return importlib.import_module("cupy") if array.is_cuda and installed("cupy") else None


def _jax_sums(jax: Any, x: Any, ids: Any, segments: int) -> dict[str, Call]:
    values, index = jax.numpy.from_dlpack(x), jax.numpy.from_dlpack(ids.int())

    def add_in(dtype: Any) -> Call:
        run = jax.jit(
            lambda v, i: jax.ops.segment_sum(v.astype(dtype), i, segments).astype(v.dtype)
        )
        return lambda: run(values, index).block_until_ready()

    return {f"jax in {dtype}": add_in(dtype) for dtype in {"float32", values.dtype.name}}


def _cupy_sum(cupy: Any, x: Any, ids: Any, segments: int) -> Call:
    values, index = cupy.from_dlpack(x), cupy.from_dlpack(ids.int())

    def add_at() -> Any:
        out = cupy.zeros((segments, *values.shape[1:]), values.dtype)
        cupy.add.at(out, index, values)
        return out

    return add_at


def sums(x: Any, ids: Any, segments: int) -> dict[str, Call]:
    """Return each library's fastest calls, which need not give the same bits twice."""
    calls = _torch_adds(x, ids, segments) | _torch_sorts(x, ids, segments)
    if jax := _jax_beside(x):
        calls |= _jax_sums(jax, x, ids, segments)
    if (cupy := _cupy_beside(x)) and x.element_size() == 4:
        calls["cupy add.at"] = _cupy_sum(cupy, x, ids, segments)
    return _all_finished(calls, x)


def deterministic_sums(x: Any, ids: Any, segments: int) -> dict[str, Call]:
    import torch

    def deterministically(call: Call) -> Any:
        torch.set_deterministic_debug_mode("error")
        try:
            return call()
        finally:
            torch.set_deterministic_debug_mode("default")

    adds = _torch_adds(x, ids, segments).items()
    return _all_finished({name: functools.partial(deterministically, add) for name, add in adds}, x)


def planned_sums(x: Any, ids: Any, segments: int) -> dict[str, Call]:
    if x.element_size() != 4:
        return {}
    matrix = _as_csr(ids, segments)
    return {"torch csr, planned": finished(lambda: matrix @ x, x)}


def counts(ids: Any, bins: int) -> dict[str, Call]:
    narrow = ids.int()
    calls: dict[str, Call] = {"torch": lambda: narrow.bincount(minlength=bins)}
    if jax := _jax_beside(ids):
        run = jax.jit(functools.partial(jax.numpy.bincount, length=bins))
        index = jax.numpy.from_dlpack(narrow)
        calls["jax"] = lambda: run(index).block_until_ready()
    if cupy := _cupy_beside(ids):
        calls["cupy"] = functools.partial(cupy.bincount, cupy.from_dlpack(narrow), minlength=bins)
    return _all_finished(calls, ids)
