"""Fused scan bodies against jax.lax.scan, on a wide shape and a long one."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._scan import fuse, scan
from .. import floors
from ..case import Call, Case, Config, close_to, installed

DEVICES = ("cpu", "cuda")

Rule = Callable[..., Any]
"""Maps an array library, the state and two slices to the new state, which is also emitted."""


def _gated(xp: Any, h: Any, a: Any, x: Any) -> Any:
    gate = 1 / (1 + xp.exp(-a))
    return gate * h + (1 - gate) * xp.tanh(x)


RULES: dict[str, Rule] = {
    "recur": lambda xp, h, a, x: a * h + x,
    "gated": _gated,
    "tanh": lambda xp, h, a, x: xp.tanh(a * h + x),
    "clipped": lambda xp, h, a, x: xp.clip(a * h + x, -1, 1),
    "spiking": lambda xp, h, a, x: xp.where(h > 1, 0, h / 2) + abs(x) / (1 + a),
    "peak": lambda xp, h, a, x: xp.maximum(a * h, abs(x)),
}


def _plain_loop(rule: Rule, h: np.ndarray, a: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for step in range(len(x)):
        out[step] = h = rule(np, h, a[step], x[step])
    return out


def _jax_call(rule: Rule, arrays: Any) -> Call:
    import jax

    def step(h: Any, slices: Any) -> Any:
        return (rule(jax.numpy, h, *slices),) * 2

    run = jax.jit(lambda h, a, x: jax.lax.scan(step, h, (a, x))[1])
    return lambda: run(*arrays).block_until_ready()


def _keyfold_call(rule: Rule, arrays: Any) -> Call:
    body = fuse(lambda h, a, x: (rule(np, h, a, x),) * 2)

    def run() -> Any:
        output = scan(body, arrays[:1], arrays[1:])[1][0]
        return output if isinstance(output, np.ndarray) else output.block_until_ready()

    return run


def _case(name: str, rule: Rule, device: str, arrays: tuple[np.ndarray, ...]) -> Case:
    plain = functools.partial(_plain_loop, rule, *arrays)
    peers: dict[str, Call] = {"numpy loop": plain}
    own: Any = arrays
    if device == "cuda" or installed("jax"):
        import jax

        placed = jax.device_put(arrays, jax.devices(device)[0])
        peers = {"jax scan": _jax_call(rule, placed)}
        own = placed if device == "cuda" else arrays
    return Case(
        name,
        "fused scan",
        _keyfold_call(rule, own),
        peers,
        close_to(plain()),
        floor=floors.streamed(*arrays) if device == "cpu" else None,
    )


def cases(config: Config) -> Iterator[Case]:
    wide = (4096, 16384 if config.device == "cuda" else 4096)
    for label, (steps, width) in {"wide": wide, "long": (65536, 16)}.items():
        names = {f"scan-{name}-{label}": rule for name, rule in RULES.items()}
        if not any(map(config.wants, names)):
            continue
        rng, shape = np.random.default_rng(0), (config.scaled(steps), width)
        a, x = rng.random(shape, np.float32), rng.standard_normal(shape, np.float32)
        for name, rule in names.items():
            if config.wants(name):
                yield _case(name, rule, config.device, (np.zeros(width, np.float32), a, x))
