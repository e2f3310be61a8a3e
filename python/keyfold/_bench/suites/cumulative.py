"""Running sums, and the recurrence h = a * h + x as a decay."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import keyfold as kf

from .. import floors
from ..case import Call, Case, Config, close_to, installed
from ..workloads import MI, make_values

DEVICES = ("cpu", "cuda")

# The shape on each device. Every scan runs along axis 0.
_Shapes = dict[str, dict[str, tuple[int, ...]]]
_SUMS: _Shapes = {
    "cumsum-flat": {"cpu": (16 * MI,), "cuda": (64 * MI,)},
    "cumsum-down": {"cpu": (4096, 4096), "cuda": (4096, 16384)},
}
_DECAYS: _Shapes = {
    "recur-wide-decay": {"cpu": (4096, 4096), "cuda": (4096, 16384)},
    "recur-long-decay": {"cpu": (65536, 16), "cuda": (65536, 16)},
}


def _torch_call(function: Callable[..., Any], device: str, *arrays: np.ndarray) -> Call:
    import torch

    tensors = [torch.from_numpy(array).to(device) for array in arrays]

    def run() -> Any:
        result = function(*tensors)
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    return run


def _keyfold_call(function: Callable[..., Any], device: str, *arrays: np.ndarray) -> Call:
    if device == "cuda":
        return _torch_call(function, device, *arrays)
    return functools.partial(function, *arrays)


def _jax_calls(
    functions: dict[str, Callable[..., Any]], device: str, *arrays: np.ndarray
) -> dict[str, Call]:
    if not installed("jax"):
        return {}
    import jax

    if device == "cuda" and jax.default_backend() != "gpu":
        return {}
    placed = jax.device_put(arrays, jax.devices(device)[0])

    def call(compiled: Any) -> Call:
        return lambda: compiled(*placed).block_until_ready()

    return {name: call(jax.jit(function)) for name, function in functions.items()}


def _sum_case(name: str, x: np.ndarray, device: str) -> Case:
    peers: dict[str, Call] = {"numpy": lambda: x.cumsum(0)} if device == "cpu" else {}
    if installed("torch"):
        peers["torch"] = _torch_call(lambda values: values.cumsum(0), device, x)
    return Case(
        name,
        "cumsum",
        _keyfold_call(kf.cumsum, device, x),
        peers,
        close_to(x.cumsum(0, np.float64)),
        _jax_calls({"jax": lambda values: values.cumsum(0)}, device, x),
        floors.streamed(x) if device == "cpu" else None,
    )


def _loop(x: np.ndarray, decay: np.ndarray) -> np.ndarray:
    out = x.copy()
    for step in range(1, len(x)):
        out[step] += decay[step] * out[step - 1]
    return out


def _jax_scan(x: Any, decay: Any) -> Any:
    import jax

    def step(h: Any, inputs: tuple[Any, Any]) -> tuple[Any, Any]:
        h = inputs[0] * h + inputs[1]
        return h, h

    return jax.lax.scan(step, jax.numpy.zeros_like(x[0]), (decay, x))[1]


def _jax_associative_scan(x: Any, decay: Any) -> Any:
    import jax

    def compose(first: tuple[Any, Any], then: tuple[Any, Any]) -> tuple[Any, Any]:
        return first[0] * then[0], then[0] * first[1] + then[1]

    return jax.lax.associative_scan(compose, (decay, x))[1]


def _decay_case(name: str, x: np.ndarray, device: str) -> Case:
    decay = make_values(*x.shape, seed=2) + np.float32(0.5)
    in_jax = {"jax scan": _jax_scan, "jax associative_scan": _jax_associative_scan}
    peers = _jax_calls(in_jax, device, x, decay)
    if device == "cpu":
        peers["numpy loop"] = lambda: _loop(x, decay)
    return Case(
        name,
        "decay",
        _keyfold_call(lambda values, a: kf.cumsum(values, decay=a), device, x, decay),
        peers,
        close_to(_loop(x, decay)),
        floor=floors.streamed(x, decay) if device == "cpu" else None,
    )


def cases(config: Config) -> Iterator[Case]:
    for make_case, workloads in ((_sum_case, _SUMS), (_decay_case, _DECAYS)):
        for name, shapes in workloads.items():
            if config.wants(name):
                length, *width = shapes[config.device]
                yield make_case(name, make_values(config.scaled(length), *width), config.device)
