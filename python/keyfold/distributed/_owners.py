"""Which rank holds how many rows of each key, and the traffic between them and the key's owner."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .._scatter import gather_nd, scatter_nd
from .._segment import segment_reduce
from .._types import ReduceName
from ..torch._indices import identity
from ._groups import offsets_of
from ._ranks import Ranks


def pick(rows: Tensor, positions: Tensor) -> Tensor:
    """Return those rows, of any type; zeros for a position past the end."""
    return gather_nd(rows, positions.unsqueeze(1), invalid="drop")


@dataclass(frozen=True)
class Round:
    outgoing: Tensor  # Positions in the sender's rows.
    sends: list[int]
    incoming: slice  # Positions in all that the receiver gets.
    receives: list[int]


def rounds(
    ranks: Ranks, sends: Sequence[int], receives: Sequence[int], limit: int
) -> Iterator[Round]:
    """Cut an exchange into rounds in which no rank gets more than `limit` rows.

    A rank still gets its rows in rank order, so it can fold each round's and forget them.
    """
    arrivals = list(itertools.accumulate(receives, initial=0))
    departures = itertools.accumulate(sends[:-1], initial=0)
    heard = ranks.trade([[arrival, arrivals[-1]] for arrival in arrivals[:-1]])
    queues = [
        (departure, place, count)
        for departure, (place, _), count in zip(departures, heard, sends, strict=True)
    ]
    for begin in range(0, max(total for _, total in heard), limit):
        end = begin + limit
        spans = [
            (departure + _clamp(begin - place, count), departure + _clamp(end - place, count))
            for departure, place, count in queues
        ]
        cuts = [min(max(arrival, begin), end) for arrival in arrivals]
        yield Round(
            torch.cat([torch.arange(*span, device=ranks.device) for span in spans]),
            [stop - start for start, stop in spans],
            slice(begin, end),
            [stop - start for start, stop in itertools.pairwise(cuts)],
        )


def _clamp(value: int, highest: int) -> int:
    return min(max(value, 0), highest)


class Owners:
    """Tells each key's owner how often the key occurs on this rank.

    Each rank owns the keys from its bound to the next. As an owner, a rank keeps one *entry* for
    each rank and key, ordered by rank and then by key; `entry_keys` count from its first key.
    """

    def __init__(
        self, ranks: Ranks, keys: Tensor, counts: Tensor, bounds: list[int], largest_shard: int
    ) -> None:
        self.ranks = ranks
        self.length = length = bounds[-1]
        self.limit = max(largest_shard, 1)
        self.first_key = bounds[ranks.rank]
        self.owned = bounds[ranks.rank + 1] - self.first_key
        self._slot_cuts = torch.searchsorted(keys, keys.new_tensor(bounds))
        self.sends: list[int] = self._slot_cuts.diff().tolist()
        self.receives = [count for (count,) in ranks.trade([[count] for count in self.sends])]
        wire = torch.int32 if max(length, largest_shard) < 2**31 else torch.int64
        pairs = torch.stack([keys.to(wire), counts.to(wire)], 1)
        entries = ranks.exchange(pairs, self.sends, self.receives).long()
        self.entry_keys, self.entry_counts = entries[:, 0] - self.first_key, entries[:, 1]
        self.totals = segment_reduce(self.entry_counts, self.entry_keys, self.owned)

    def per_owner(self, per_slot: Tensor) -> list[int]:
        """Sum a number that each of this rank's keys has, by the key's owner."""
        return list(offsets_of(per_slot)[self._slot_cuts].diff().tolist())

    def per_sender(self, per_entry: Tensor) -> list[int]:
        """Sum a number that each entry has, by the rank that sent it."""
        cuts = list(itertools.accumulate(self.receives, initial=0))
        return list(offsets_of(per_entry)[cuts].diff().tolist())

    @functools.cached_property
    def _rounds(self) -> list[Round]:
        return list(rounds(self.ranks, self.sends, self.receives, self.limit))

    def combine(self, per_slot: Tensor, reduce: ReduceName) -> Tensor:
        """Return a row for each owned key from a row for each slot, where order does not matter."""
        start = identity(reduce, per_slot.dtype)
        result = per_slot.new_full((self.owned, *per_slot.shape[1:]), start)
        for each in self._rounds:
            rows = self.ranks.exchange(pick(per_slot, each.outgoing), each.sends, each.receives)
            scatter_nd(result, self.entry_keys[each.incoming, None], rows, reduce, out=result)
        return result

    def fetch(self, per_owned_key: Tensor) -> Tensor:
        """Return a row for each slot, from the row that its key's owner has."""
        result = per_owned_key.new_empty((sum(self.sends), *per_owned_key.shape[1:]))
        for each in self._rounds:
            asked = pick(per_owned_key, self.entry_keys[each.incoming])
            rows = self.ranks.exchange(asked, each.receives, each.sends)
            scatter_nd(result, each.outgoing.unsqueeze(1), rows, out=result)
        return result
