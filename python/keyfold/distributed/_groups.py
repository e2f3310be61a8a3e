"""One rank's ids, sorted by key."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from .._plan import Plan
from ..torch._indices import extremes

# Up to this many keys for each id, a table with a place for every key beats a comparison sort.
DENSE_KEYS_PER_ID = 4


def offsets_of(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def kept_ids(argument: str, ids: Tensor, low: int, high: int | None, invalid: str) -> Tensor:
    """Return the ids, flat and less `low`, with -1 in place of those outside [low, high)."""
    flat = ids.reshape(-1).long()
    floor = max(low, 0) if ids.dtype == torch.uint64 else low  # Its largest values turn negative.
    lowest, highest = extremes(flat)
    if len(flat) == 0 or (lowest >= floor and (high is None or highest < high)):
        return flat - low if low else flat
    outside = flat < floor if high is None else (flat < floor) | (flat >= high)
    if invalid == "drop":
        return (flat - low).masked_fill_(outside, -1)
    position = outside.view(ids.shape).nonzero()[0].tolist()
    rule = "lie in [0, 2**63)" if high is None else f"lie in [{low}, {high})"
    place, advice = position or "", ', or pass invalid="drop" to skip it'
    raise IndexError(f"{argument}{place} is {ids[tuple(position)].item()}; it must {rule}{advice}")


@dataclass(frozen=True)
class Groups:
    keys: Tensor  # Those that occur, ascending. A key's place among them is its slot.
    counts: Tensor
    order: Tensor  # The positions that are kept, in stable order of their keys.
    size: int  # Dropped positions included.

    @classmethod
    def of_ids(cls, ids: Tensor) -> "Groups":
        """Group what `kept_ids` returns, in memory that does not depend on the keys' range."""
        span = max(extremes(ids)[1] + 1, 0)
        if span <= DENSE_KEYS_PER_ID * len(ids):
            return cls.of_plan(Plan(ids, span, invalid="drop"), ids.device)
        ascending, order = ids.sort(stable=True)
        dropped = int((ascending < 0).sum())
        keys, counts = ascending[dropped:].unique_consecutive(return_counts=True)
        return cls(keys, counts, order[dropped:], len(ids))

    @classmethod
    def of_plan(cls, plan: Plan, device: torch.device) -> "Groups":
        counts, order = (torch.as_tensor(each, device=device) for each in (plan.counts, plan.order))
        keys = counts.nonzero().view(-1)
        return cls(keys, counts[keys], order[: int(counts.sum())], len(order))

    @functools.cached_property
    def runs(self) -> Plan:
        """The segments of `order`, one for each slot."""
        return Plan.from_offsets(offsets_of(self.counts))

    @functools.cached_property
    def slots(self) -> Tensor:
        """Each position's slot; the number of slots if it is dropped."""
        slots = self.order.new_full((self.size,), len(self.keys))
        return slots.index_copy_(0, self.order, torch.repeat_interleave(self.counts))
