"""Seeded random bodies and options, fused, against a plain loop bit for bit."""

import random

import numpy as np
import pytest

import keyfold as kf
from reference import random_values
from scan_reference import check_fused, matmul, total

LENGTHS = [1, 2, 3, 8, 17, 33, 70, 130]
LARGEST = 30_000


def fit(rng, value, shape):
    """Reduce or slice `value` until it broadcasts to `shape`."""
    while value.ndim > len(shape):
        value = total(value, rng.randrange(value.ndim))
    for axis in range(-value.ndim, 0):
        if value.shape[axis] not in (1, shape[axis]):
            first = value[(..., slice(1), *[slice(None)] * (-1 - axis))]
            value = np.expand_dims(total(value, axis), axis) if rng.random() < 0.5 else first
    return value


def elementwise(rng, a, b):
    b = fit(rng, b, a.shape)
    a, b = rng.sample([a, b], 2)
    return rng.choice(
        [
            lambda: a + b,
            lambda: a - b,
            lambda: a * b,
            lambda: a * 0.5 + b,
            lambda: b + a * b,
            lambda: a / (abs(b) + 1),
            lambda: np.where((a > b) | (b > 1), a, -b),
            lambda: np.sqrt(abs(a)) - (b < 0),
            lambda: (a.astype("e") * b.astype("e")).astype(a.dtype),
        ]
    )()


def rearrange(rng, a, b):
    if a.ndim == 0:
        return a[None]
    axis = rng.randrange(a.ndim)
    before = [slice(None)] * axis
    small = a.size * b.size < LARGEST and a.ndim + b.ndim < 5
    return rng.choice(
        [
            lambda: a.transpose(rng.sample(range(a.ndim), a.ndim)),
            lambda: a.reshape(*a.shape[:axis], -1),
            lambda: a.reshape(-1, *a.shape[axis + 1 :]),
            lambda: a[(*before, slice(None, None, rng.choice([-1, 2, -3])))],
            lambda: a[(*before, -1)],
            lambda: np.concatenate([a, 1 - a[(*before, slice(2))]], axis),
            lambda: a[(..., *[None] * b.ndim)] * b if small else a,
            lambda: total(a, axis),
            lambda: total(a * fit(rng, b, a.shape), axis),
            lambda: total(a, tuple(rng.sample(range(a.ndim), rng.randint(1, a.ndim)))),
            lambda: (abs(a) + 1).max(axis),
            lambda: (
                matmul(a, np.swapaxes(a, -1, -2) if a.ndim > 1 and a.size < 999 else a[0] * a)
                if a.ndim == 1 or (a.size < 999 and a.size // a.shape[-1] < 100)
                else a
            ),
            lambda: (
                matmul(a, np.linspace(-1, 1, a.shape[-1] * 19, dtype=a.dtype).reshape(-1, 19))
                if a.size < 3000
                else a
            ),
        ]
    )()


def random_body(seed, num_states, captures, num_outputs, share_of_elementwise):
    def body(*arguments):
        rng = random.Random(seed)
        pool = [*captures, *arguments]
        for _ in range(rng.randint(1, 12)):
            grow = elementwise if rng.random() < share_of_elementwise else rearrange
            pool.append(grow(rng, rng.choice(pool[-4:]), rng.choice(pool)))
        states = []
        for state in arguments[:num_states]:
            new = fit(rng, rng.choice(pool[-5:]), state.shape)
            blended = np.clip(0.5 * state + new, -2, 2)
            states.append(rng.choice([state, np.broadcast_to(new, state.shape), blended, blended]))
        return (*states, *(rng.choice(pool[-4:] + states) for _ in range(num_outputs)))

    return body


def random_scan(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    dtype = rng.choice(["f", "f", "d"])
    full = [rng.choice(LENGTHS) for _ in range(rng.randint(0, 3))]
    while np.prod(full) > LARGEST:
        full.pop(0)
    steps = rng.choice([1, 2, 7, 19] if np.prod(full) > 100 else [3, 40, 150])

    def array(*lead):
        shape = full if rng.random() < 0.6 else [rng.choice([1, n]) for n in full[1:]]
        return random_values(numbers, (*lead, *shape), dtype)

    states, captures = ([array() for _ in range(rng.randint(0, n))] for n in (3, 2))
    inputs = [array(steps) for _ in range(rng.randint(1, 3))]
    axes = [rng.choice([0, rng.randrange(-x.ndim, x.ndim)]) for x in inputs]
    inputs = [np.moveaxis(x, 0, axis).copy() for x, axis in zip(inputs, axes, strict=True)]
    count = rng.randint(0 if states else 1, 3)
    options = {
        "input_axes": axes,
        "input_reverse": [rng.random() < 0.3 for _ in inputs],
        "output_axes": [rng.choice([0, 0, -1]) for _ in range(count)],
        "output_reverse": [rng.random() < 0.3 for _ in range(count)],
    }
    body = random_body(seed, len(states), captures, count, rng.choice([1, 0.7, 0.4]))
    return body, states, inputs, options


@pytest.mark.parametrize("batch", range(4))
def test_random_bodies(batch, isa):
    first = 1000 * kf.info()["isas"].index(isa) + 60 * batch
    for seed in range(first, first + 60):
        print("seed", seed)
        kf.set_num_threads(1 + seed % 3)
        body, states, inputs, options = random_scan(seed)
        check_fused(body, states, inputs, **options)
