"""Fused scans on PyTorch's tensors, forward plus backward, against jax.grad of jax.lax.scan."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._scan import fuse, scan
from ..case import Call, Case, Config, close_to, installed
from .scan import RULES, Rule

_SHAPES = {"wide": (4096, 4096), "long": (65536, 16), "short": (4096, 16)}
"""Steps and width."""
_CELL_SHAPES = {"wide": (256, 32, 128), "narrow": (4096, 1, 16)}
"""Steps, batch and width."""


class _Model(NamedTuple):
    """Its step takes an array library, the weights, the states and the slices."""

    step: Callable[..., Sequence[Any]]
    weights: Sequence[np.ndarray]
    states: Sequence[np.ndarray]
    inputs: Sequence[np.ndarray]


def _normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _elementwise(rule: Rule, steps: int, width: int) -> _Model:
    a = np.random.default_rng(0).random((steps, width), np.float32)
    inputs = a, _normal(1, steps, width)
    return _Model(lambda xp, _, *given: [rule(xp, *given)], [], [_normal(2, width)], inputs)


def _learned_decay(steps: int, width: int) -> _Model:
    def step(xp: Any, weights: Any, h: Any, x: Any) -> Any:
        return [weights[0] * h + x]

    a = np.random.default_rng(0).random(width, np.float32)
    return _Model(step, [a], [_normal(2, width)], [_normal(1, steps, width)])


def _gru(xp: Any, weights: Any, h: Any, x: Any) -> Any:
    if xp.__name__ == "torch":
        return [xp.gru_cell(x, h, *weights)]
    from jax.nn import sigmoid

    (a, b, c), (d, e, f) = (xp.split(each, 3, 1) for each in _projected(weights, h, x))
    new = xp.tanh(c + f * sigmoid(a + d))
    return [(h - new) * sigmoid(b + e) + new]


def _lstm(xp: Any, weights: Any, h: Any, c: Any, x: Any) -> Any:
    if xp.__name__ == "torch":
        return xp.lstm_cell(x, (h, c), *weights)
    from jax.nn import sigmoid

    enter, keep, new, leave = xp.split(sum(_projected(weights, h, x)), 4, 1)
    c = sigmoid(keep) * c + sigmoid(enter) * xp.tanh(new)
    return [sigmoid(leave) * xp.tanh(c), c]


def _projected(weights: Any, h: Any, x: Any) -> list[Any]:
    w_ih, w_hh, b_ih, b_hh = weights
    return [x @ w_ih.T + b_ih, h @ w_hh.T + b_hh]


def _cell(step: Any, gates: int, num_states: int, steps: int, batch: int, width: int) -> _Model:
    shapes = [(gates * width, width)] * 2 + [(gates * width,)] * 2
    weights = [_normal(seed, *shape) * width**-0.5 for seed, shape in enumerate(shapes)]
    states = [_normal(4 + seed, batch, width) for seed in range(num_states)]
    return _Model(step, weights, states, [_normal(6, steps, batch, width)])


def _keyfold_call(model: _Model, upstream: np.ndarray) -> Call:
    import torch

    weights, states, inputs = (
        [torch.from_numpy(each).requires_grad_() for each in arrays] for arrays in model[1:]
    )
    seed, library = torch.from_numpy(upstream), torch if weights else np

    @fuse
    def body(*given: Any) -> Any:
        new = model.step(library, weights, *given)
        return (*new, new[0])

    return lambda: torch.autograd.grad(
        scan(body, states, inputs)[1], [*weights, *states, *inputs], seed
    )


def _jax_call(model: _Model, upstream: np.ndarray) -> Call:
    import jax

    def loss(weights: Any, states: Any, inputs: Any, seed: Any) -> Any:
        def step(states: Any, slices: Any) -> Any:
            new = model.step(jax.numpy, weights, *states, *slices)
            return new, new[0]

        return (jax.lax.scan(step, list(states), inputs)[1] * seed).sum()

    run = jax.jit(jax.grad(loss, argnums=(0, 1, 2)))
    placed = jax.device_put((*model[1:], upstream), jax.devices("cpu")[0])
    return lambda: jax.block_until_ready(jax.tree.leaves(run(*placed)))


def _case(name: str, model: _Model) -> Case:
    upstream = _normal(7, *model.inputs[-1].shape)
    peer = _jax_call(model, upstream)
    checks = [close_to(each) for each in peer()]
    return Case(
        name,
        "training: fused scan",
        _keyfold_call(model, upstream),
        {"jax grad": peer},
        lambda found: all(check(each) for check, each in zip(checks, found, strict=True)),
    )


_FAMILIES: list[tuple[dict[str, Callable[..., _Model]], dict[str, Any]]] = [
    ({name: functools.partial(_elementwise, rule) for name, rule in RULES.items()}, _SHAPES),
    ({"decay": _learned_decay}, _SHAPES),
    ({"gru": functools.partial(_cell, _gru, 3, 1)}, _CELL_SHAPES),
    ({"lstm": functools.partial(_cell, _lstm, 4, 2)}, _CELL_SHAPES),
]


def cases(config: Config) -> Iterator[Case]:
    if not (installed("torch") and installed("jax")):
        return
    for models, shapes in _FAMILIES:
        for label, (steps, *lengths) in shapes.items():
            for model, build in models.items():
                if config.wants(name := f"train-scan-{model}-{label}"):
                    yield _case(name, build(config.scaled(steps), *lengths))
