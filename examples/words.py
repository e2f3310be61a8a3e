"""Count the words of real text, sum a vector for each, and scatter their co-occurrences."""

import argparse
import hashlib
import re
import sys
import sysconfig
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

import keyfold as kf

WIDTH = 32
COMMON_WORDS = 1000
WINDOW = 2
REPEATS = 3

Call = Callable[[], np.ndarray]


class Job(NamedTuple):
    keyfold: Call
    peers: dict[str, Call]
    exact: Call
    """A plain float32 loop drifts on a common word, so this judge sums in float64."""


def standard_library() -> list[Path]:
    root = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "dist-packages", "test", "tests"}
    return sorted(p for p in root.rglob("*.py") if skipped.isdisjoint(p.relative_to(root).parts))


def read_words(paths: list[Path]) -> tuple[np.ndarray, list[str]]:
    """Return each word's number in order of appearance, and the vocabulary."""
    numbers: dict[str, int] = {}
    ids: list[int] = []
    for path in paths:
        try:
            text = path.read_text("utf-8")
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as that") from None
        if "\0" in text:
            raise ValueError(f"{path} holds NUL bytes, so it is not UTF-8 text; save it as that")
        words = re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", text).lower())
        ids += (numbers.setdefault(word, len(numbers)) for word in words)
    if not ids:
        raise ValueError("the text has no words")
    return np.array(ids), list(numbers)


def add_at(shape: tuple[int, ...], index: object, values: np.ndarray, dtype: str) -> np.ndarray:
    out = np.zeros(shape, dtype)
    np.add.at(out, index, values.astype(dtype, copy=False))
    return out


def make_jobs(ids: np.ndarray, by_frequency: np.ndarray) -> dict[str, Job]:
    size = len(by_frequency)
    # Each occurrence contributes the random vector of the word before it.
    contexts = np.random.default_rng(0).random((size, WIDTH), np.float32)[np.roll(ids, 1)]

    ranks = np.argsort(by_frequency)[ids]
    gaps = range(1, WINDOW + 1)
    pairs = np.concatenate([np.stack([ranks[:-gap], ranks[gap:]], 1) for gap in gaps])
    closeness = np.concatenate([np.full(len(ranks[gap:]), 1 / (gap + 1), "f4") for gap in gaps])
    common = pairs.max(1, initial=0) < COMMON_WORDS
    pairs, closeness = pairs[common], closeness[common]
    matrix = np.zeros((COMMON_WORDS, COMMON_WORDS), np.float32)

    def flat_pairs() -> np.ndarray:
        return pairs[:, 0] * COMMON_WORDS + pairs[:, 1]

    def one_hot() -> sparse.csc_array:
        parts = (np.ones(len(ids), "f4"), ids, np.arange(len(ids) + 1))
        return sparse.csc_array(parts, (size, len(ids)))

    return {
        "count words": Job(
            lambda: kf.int_bincount(ids, 0, size),
            {"NumPy": lambda: np.bincount(ids, minlength=size)},
            lambda: np.bincount(ids, minlength=size),
        ),
        "sum vectors": Job(
            lambda: kf.segment_reduce(contexts, ids, size),
            {"SciPy": lambda: one_hot() @ contexts},
            lambda: add_at((size, WIDTH), ids, contexts, "f8"),
        ),
        "co-occurrence": Job(
            lambda: kf.scatter_nd(matrix, pairs, closeness, "add"),
            {
                "NumPy": lambda: add_at((matrix.size,), flat_pairs(), closeness, "f4"),
                "SciPy": lambda: sparse.coo_array((closeness, pairs.T), matrix.shape).toarray(),
            },
            lambda: add_at(matrix.shape, tuple(pairs.T), closeness, "f8"),
        ),
    }


def timed(call: Call) -> tuple[np.ndarray, float]:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:12]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="UTF-8 text (default: Python's library)"
    )
    try:
        ids, vocabulary = read_words(parser.parse_args().files or standard_library())
    except (OSError, ValueError) as problem:
        parser.exit(1, f"{parser.prog}: {problem}\n")
    sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may lack the text's letters.
    counts = kf.bincount(ids)
    by_frequency = np.argsort(-counts, kind="stable")
    threads = kf.get_num_threads()
    top = ", ".join(f"{vocabulary[word]} {counts[word]:,}" for word in by_frequency[:4])
    print(f"{len(ids):,} words, {len(vocabulary):,} distinct; the most common: {top}")
    print(f"instruction set {kf.info()['isa']}, {threads} threads\n")
    print(f"{'':14}{'keyfold':>11}{'fastest peer':>18}{'ratio':>8}  {'1 thread':14}all threads")

    all_agree = True
    for name, job in make_jobs(ids, by_frequency).items():
        peer_seconds, peer = min((timed(call)[1], peer) for peer, call in job.peers.items())
        kf.set_num_threads(1)
        alone = digest(job.keyfold())
        kf.set_num_threads(threads)
        result, seconds = timed(job.keyfold)
        agrees = alone == digest(result) and np.allclose(result, job.exact(), rtol=1e-4)
        all_agree &= agrees
        print(
            f"{name:14}{seconds * 1e3:8.2f} ms{peer:>7}{peer_seconds * 1e3:8.2f} ms"
            f"{peer_seconds / seconds:7.1f}x  {alone:14}{digest(result):14}"
            f"{'same bits' if agrees else 'MISMATCH'}"
        )
    return int(not all_agree)


if __name__ == "__main__":
    raise SystemExit(main())
