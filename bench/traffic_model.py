"""The bytes that keyfold.distributed.segment_reduce sends for a sum, from each rank's key counts.

`python bench/traffic_model.py` prints the table in docs/distributed.md.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

BLOCK = 256
# To each other rank: five words to agree on the call, one for the number of keys, two for rounds.
CONTROL_BYTES = 8 * (5 + 1 + 2)
KEY_AND_COUNT_BYTES = 8  # 16 from 2^31 segments, or rows on one rank.
ROOM_BYTES = 1

ROWS, ROW_BYTES = 2**24, 64 * 4
WORKLOADS = {"uniform": 2**17, "zipf": 2**17, "few": 64}
WORLD_SIZES = (2, 8, 32)


@dataclass(frozen=True)
class Traffic:
    """Bytes for each rank. What a rank sends to itself does not count."""

    sent: np.ndarray
    received: np.ndarray


def traffic(
    counts_by_rank: Iterable[np.ndarray], ranks: int, row_bytes: int, sum_bytes: int
) -> Traffic:
    """`counts_by_rank` gives, rank by rank, how many rows of each segment the rank holds."""
    sent = np.full(ranks, CONTROL_BYTES * (ranks - 1))
    received = sent.copy()
    earlier: np.ndarray | int = 0
    for rank, counts in enumerate(counts_by_rank):
        owner = np.arange(len(counts)) // -(-len(counts) // ranks)
        continuing = np.minimum(counts, -earlier % BLOCK)
        opened = -(-(counts - continuing) // BLOCK)
        earlier = earlier + counts
        remote = (counts > 0) & (owner != rank)
        owner = owner[remote]
        out = (KEY_AND_COUNT_BYTES + continuing * row_bytes + opened * sum_bytes)[remote]
        sent[rank] += out.sum()
        received += np.bincount(owner, out, ranks).astype(np.int64)
        sent += ROOM_BYTES * np.bincount(owner, minlength=ranks)
        received[rank] += ROOM_BYTES * len(owner)
    return Traffic(sent, received)


def workload_counts(name: str, ranks: int) -> Iterator[np.ndarray]:
    random = np.random.RandomState(0)  # Its stream is the same in every version of NumPy.
    segments = WORKLOADS[name]
    shares = np.arange(1, segments + 1) ** (-1.1 if name == "zipf" else 0.0)
    shares = random.permutation(shares / shares.sum())
    for _ in range(ranks):
        yield random.multinomial(ROWS // ranks, shares)


def table_row(name: str, ranks: int) -> str:
    model = traffic(workload_counts(name, ranks), ranks, ROW_BYTES, ROW_BYTES)
    all_reduce = 2 * (ranks - 1) * WORKLOADS[name] * ROW_BYTES
    sizes = (model.sent.sum(), model.sent.max(), model.received.max(), all_reduce)
    return " | ".join(
        ["", name, str(ranks), *(f"{size / 2**20:,.1f}" for size in sizes), ""]
    ).strip()


def main() -> None:
    print("| Ids | Ranks | Sent in all | Most sent by a rank | Most received | A ring all-reduce |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in WORKLOADS:
        for ranks in WORLD_SIZES:
            print(table_row(name, ranks), flush=True)


if __name__ == "__main__":
    main()
