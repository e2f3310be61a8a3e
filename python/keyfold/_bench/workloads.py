"""The standard keyed workloads, and their data."""

from typing import NamedTuple

import numpy as np

KI = 1 << 10
MI = 1 << 20
ZIPF_EXPONENT = 1.1
HOT_PART = 0.9
"""Of "hot" ids, one key has this part, and the rest are uniform."""


class Workload(NamedTuple):
    name: str
    distribution: str
    cpu_rows: int
    gpu_rows: int
    width: int
    cpu_segments: int
    gpu_segments: int


ROWS = (
    Workload("graph", "uniform", 2 * MI, 4 * MI, 64, 128 * KI, 256 * KI),
    Workload("graph-skew", "zipf", 2 * MI, 4 * MI, 64, 128 * KI, 256 * KI),
    Workload("pool", "sorted", 2 * MI, 4 * MI, 64, 64, 64),
    Workload("embed", "zipf", 64 * KI, 256 * KI, 1024, 50257, 50257),
    Workload("small", "uniform", 10556, 10556, 64, 2708, 2708),
)
SCALARS = (
    Workload("scalar", "uniform", 16 * MI, 64 * MI, 1, MI, MI),
    Workload("scalar-skew", "zipf", 16 * MI, 64 * MI, 1, MI, MI),
    Workload("scalar-few", "uniform", 16 * MI, 64 * MI, 1, 256, 256),
)
COUNTS = (
    Workload("count-256", "uniform", 16 * MI, 64 * MI, 1, 256, 256),
    Workload("count-64k", "uniform", 16 * MI, 64 * MI, 1, 64 * KI, 64 * KI),
    Workload("count-skew", "zipf", 16 * MI, 64 * MI, 1, 64 * KI, 64 * KI),
)


def make_ids(distribution: str, n: int, segments: int, seed: int = 0) -> np.ndarray:
    """Return int64 ids that are "uniform", "sorted", "zipf" over shuffled keys, or "hot"."""
    rng = np.random.default_rng(seed)
    if distribution == "uniform":
        return rng.integers(0, segments, n)
    if distribution == "hot":
        hot_key = rng.integers(segments)
        return np.where(rng.random(n) < HOT_PART, hot_key, rng.integers(0, segments, n))
    odds = np.ones(segments)
    if distribution == "zipf":
        odds = rng.permutation(np.arange(1.0, segments + 1) ** -ZIPF_EXPONENT)
    ids = np.repeat(np.arange(segments), rng.multinomial(n, odds / odds.sum()))
    if distribution == "zipf":
        rng.shuffle(ids)
    return ids


def make_values(*shape: int, seed: int = 1) -> np.ndarray:
    """Return float32 values in [-0.5, 0.5)."""
    values = np.random.default_rng(seed).random(shape, np.float32)
    values -= 0.5
    return values
