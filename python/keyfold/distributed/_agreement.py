"""Before any rows move, all ranks learn whether every one of them can go on."""

import zlib
from typing import NamedTuple, NoReturn

import torch

from ._ranks import Ranks

SHARED_ERRORS = (IndexError, TypeError, ValueError, MemoryError)
"""What a rank may find wrong with its own arguments, and the others then raise too."""


class Facts(NamedTuple):
    """What the other ranks need to know of a shard."""

    size: int = 0
    largest_id: int = -1
    gradients: int = 0  # A bit for each input that needs one.


def agree(ranks: Ranks, call: str, facts: Facts, problem: Exception | None) -> list[Facts]:
    """Return every rank's facts; or raise on all, if one has a problem or their calls differ."""
    kind = next((n for n, each in enumerate(SHARED_ERRORS) if isinstance(problem, each)), -1)
    heard = ranks.trade([[kind, zlib.crc32(call.encode()), *facts]] * ranks.size)
    kinds, digests = [each[0] for each in heard], [each[1] for each in heard]
    if max(kinds) >= 0:
        _raise_first(ranks, kinds, problem)
    if len(set(digests)) > 1:
        calls = _gather_text(ranks, call)
        other = next(rank for rank, digest in enumerate(digests) if digest != digests[0])
        raise ValueError(
            f"{ranks.where}: the ranks must make the same call, but rank 0 has {calls[0]} "
            f"and rank {other} has {calls[other]}"
        )
    return [Facts(*each[2:]) for each in heard]


def _raise_first(ranks: Ranks, kinds: list[int], problem: Exception | None) -> NoReturn:
    messages = _gather_text(ranks, str(problem or ""))
    first = next(rank for rank, kind in enumerate(kinds) if kind >= 0)
    operator = ranks.where.removeprefix("distributed.")
    message = messages[first].removeprefix(f"{operator}: ")
    raise SHARED_ERRORS[kinds[first]](f"{ranks.where}: on rank {first}, {message}") from problem


def _gather_text(ranks: Ranks, text: str) -> list[str]:
    encoded = torch.tensor(list(text.encode()), dtype=torch.uint8, device=ranks.device)
    lengths = [length for (length,) in ranks.trade([[len(encoded)]] * ranks.size)]
    return [bytes(part.tolist()).decode() for part in ranks.gather(encoded, lengths).split(lengths)]
