"""Ordinary layouts and options, each against the plain way to the same numbers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import keyfold as kf

from .. import peers
from ..case import Call, Case, Config, close_to, installed
from ..workloads import KI, MI, make_ids, make_values

_Race = tuple[Call, dict[str, Call], np.ndarray]
"""keyfold's call, the plain ways, and the right result."""


def _expected(x: np.ndarray, ids: np.ndarray, segments: int, axis: int) -> np.ndarray:
    return np.moveaxis(peers.expected_reduction(np.moveaxis(x, axis, 0), ids, segments), 0, axis)


def _index_add(x: np.ndarray, ids: np.ndarray, segments: int, axis: int) -> dict[str, Call]:
    if not installed("torch"):
        return {}
    values, index = peers.as_torch(x), peers.as_torch(ids)
    shape = (*x.shape[:axis], segments, *x.shape[axis + 1 :])
    expanded = index.view(-1, *[1] * (x.ndim - axis - 1)).expand_as(values)
    return {
        "torch index_add": lambda: values.new_zeros(shape).index_add_(axis, index, values),
        "torch scatter_add": lambda: values.new_zeros(shape).scatter_add_(axis, expanded, values),
    }


def _along_axis_1(shape: tuple[int, ...], segments: int, config: Config) -> _Race:
    longest = shape.index(max(shape))
    x = make_values(*shape[:longest], config.scaled(max(shape)), *shape[longest + 1 :])
    ids = make_ids("uniform", x.shape[1], segments, seed=1)
    return (
        lambda: kf.segment_reduce(x, ids, segments, axis=1),
        _index_add(x, ids, segments, 1),
        _expected(x, ids, segments, 1),
    )


def _transposed(config: Config) -> _Race:
    x = make_values(config.scaled(2 * MI), 4)
    ids = make_ids("uniform", len(x), 1000)
    return (
        lambda: kf.segment_reduce(x.T, ids, 1000, axis=1),
        {"keyfold along axis 0": lambda: kf.segment_reduce(x, ids, 1000).T},
        _expected(x.T, ids, 1000, 1),
    )


def _expanded_index(config: Config) -> _Race:
    x, ids = make_values(config.scaled(700_000), 3), np.array([1, 0, 1])
    data, index = np.zeros((len(x), 2), x.dtype), np.broadcast_to(ids, x.shape)
    return (
        lambda: kf.scatter_elements(data, index, x, "add", axis=1),
        _index_add(x, ids, 2, 1),
        _expected(x, ids, 2, 1),
    )


def _moved_axis(config: Config) -> _Race:
    cube, months = make_values(730, config.scaled(90), 180), np.arange(730) // 30 % 12
    moved = np.moveaxis(cube, 0, -1)
    return (
        lambda: kf.segment_reduce(moved, months, 12, axis=-1),
        {"keyfold along axis 0": lambda: np.moveaxis(kf.segment_reduce(cube, months, 12), 0, -1)},
        _expected(moved, months, 12, 2),
    )


def _scalars(keys: int, config: Config) -> tuple[np.ndarray, np.ndarray, int]:
    n, segments = config.scaled(8 * MI), config.scaled(keys)
    return make_values(n), make_ids("uniform", n, segments), segments


def _weighted(keys: int, config: Config) -> _Race:
    x, ids, segments = _scalars(keys, config)
    weights = make_values(len(x), seed=2)

    def add_at() -> np.ndarray:
        out = np.zeros(segments, x.dtype)
        np.add.at(out, ids, x * weights)
        return out

    return (
        lambda: kf.segment_reduce(x, ids, segments, weights=weights),
        {"numpy at": add_at, "numpy bincount": lambda: np.bincount(ids, x * weights, segments)},
        peers.expected_reduction(x * weights, ids, segments),
    )


def _variance(keys: int, config: Config) -> _Race:
    x, ids, segments = _scalars(keys, config)

    def by_hand(mean: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return mean(np.square(x - mean(x)[ids]))

    own = partial(kf.segment_reduce, ids=ids, num_segments=segments, reduce="mean")
    plain = partial(peers.expected_reduction, ids=ids, segments=segments, reduce="mean")
    return (
        lambda: np.fmax(kf.segment_var(x, ids, segments), 0),  # An empty segment's is NaN.
        {"keyfold, two means": lambda: by_hand(own)},
        by_hand(plain),
    )


def _logsumexp(keys: int, config: Config) -> _Race:
    x, ids, segments = _scalars(keys, config)

    def by_hand() -> np.ndarray:
        largest = kf.segment_reduce(x, ids, segments, "max")
        return largest + np.log(kf.segment_reduce(np.exp(x - largest[ids]), ids, segments, fill=1))

    totals = np.bincount(ids, np.exp(x), segments)
    return (
        lambda: kf.segment_reduce(x, ids, segments, "logsumexp", fill=0),
        {"keyfold and NumPy, by hand": by_hand},
        np.log(np.where(totals > 0, totals, 1)),
    )


def _argmax(keys: int, config: Config) -> _Race:
    x, ids, segments = _scalars(keys, config)
    # Both sides give the maxima, so that one check serves. An empty segment's -1 finds the 0.
    padded = np.append(x, np.float32(0))
    return (
        lambda: padded[kf.segment_reduce(x, ids, segments, "argmax")],
        {"keyfold max": lambda: kf.segment_reduce(x, ids, segments, "max")},
        peers.expected_reduction(x, ids, segments, "max"),
    )


def _few_of_many(n: int, spread: bool, config: Config) -> tuple[np.ndarray, int]:
    segments = config.scaled(16 * MI)
    used = make_ids("uniform", 300, segments if spread else min(300, segments), seed=1)
    return used[make_ids("uniform", config.scaled(n), len(used))], segments


def _few_keys(n: int, spread: bool, config: Config) -> _Race:
    ids, segments = _few_of_many(n, spread, config)
    x = make_values(len(ids))
    return (
        lambda: kf.segment_reduce(x, ids, segments),
        peers.reductions(x, ids, segments),
        peers.expected_reduction(x, ids, segments),
    )


def _few_bins(config: Config) -> _Race:
    ids, bins = _few_of_many(4 * MI, True, config)
    return (
        lambda: kf.bincount(ids, minlength=bins),
        peers.counts(ids, bins),
        np.bincount(ids, minlength=bins),
    )


_LAYOUTS: dict[str, Callable[[Config], Any]] = {
    "short-axis": partial(_along_axis_1, (700_000, 3), 2),
    "short-axis-pairs": partial(_along_axis_1, (350_000, 3, 2), 2),
    "short-axis-32": partial(_along_axis_1, (100_000, 32), 8),
    "middle-axis": partial(_along_axis_1, (16 * KI, 512), 128),
    "long-axis": partial(_along_axis_1, (4, 2 * MI), 1000),
    "long-axis-64": partial(_along_axis_1, (64, 128 * KI), 1000),
    "long-axis-transposed": _transposed,
    "expanded-index": _expanded_index,
    "moved-axis": _moved_axis,
    "few-keys": partial(_few_keys, 4 * MI, True),
    "few-keys-low": partial(_few_keys, 4 * MI, False),
    "few-keys-few-ids": partial(_few_keys, 256 * KI, False),
    "few-bins": _few_bins,
}
_OF_SCALARS = {"weighted": _weighted, "variance": _variance, "logsumexp": _logsumexp}
_KEYS = {"1k": KI, "1m": MI}


def cases(config: Config) -> Iterator[Case]:
    def by_keys(races: dict[str, Any]) -> dict[str, Any]:
        return {
            f"{name}-{label}": partial(race, keys)
            for name, race in races.items()
            for label, keys in _KEYS.items()
        }

    groups = {
        "layouts and options": _LAYOUTS | by_keys(_OF_SCALARS),
        "argmax, against max": by_keys({"argmax": _argmax}),
    }
    for group, races in groups.items():
        for name, race in races.items():
            if config.wants(name):
                own, plain_ways, expected = race(config)
                yield Case(name, group, own, plain_ways, close_to(expected))
