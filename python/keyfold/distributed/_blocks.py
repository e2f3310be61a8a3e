"""The promised order across ranks: blocks of 256 contributions, counted from each key's first.

A rank folds every block that *opens* among its rows, whole or not, and sends one row for it. Only
the rows that *continue* a block from an earlier rank travel as they are, at most 255 for each key.
"""

import torch
from torch import Tensor

from .._plan import Plan
from .._reductions import BLOCK
from .._scatter import scatter_nd
from .._segment import segment_reduce
from .._types import ReduceName
from ._groups import Groups, offsets_of
from ._owners import Owners, pick, rounds


class Blocks:
    """Where the blocks fall, which depends on the ids alone."""

    def __init__(self, groups: Groups, owners: Owners) -> None:
        self._owners = owners
        earlier = _rows_on_earlier_ranks(owners)
        room = -earlier % BLOCK
        answers = owners.ranks.exchange(room.to(torch.uint8), owners.receives, owners.sends)
        self._plan_as_sender(groups, answers.long())
        self._plan_as_owner(earlier, room)
        self._rounds = list(
            rounds(owners.ranks, self._continuing_sends, self._continuing_receives, owners.limit)
        )

    def _plan_as_sender(self, groups: Groups, room: Tensor) -> None:
        continuing, rest, opened = _split(groups.counts, room)
        begins = offsets_of(groups.counts)[:-1]
        self._continuing_rows = groups.order[_ranges(begins, continuing)]
        self._opening_rows = groups.order[_ranges(begins + continuing, rest)]
        starts = _ranges(offsets_of(rest)[:-1], opened, BLOCK)
        self._opened = Plan.from_offsets(torch.cat([starts, rest.sum().view(1)]))
        self._opened_sends = self._owners.per_owner(opened)
        self._continuing_sends = self._owners.per_owner(continuing)

    def _plan_as_owner(self, earlier: Tensor, room: Tensor) -> None:
        owners = self._owners
        continuing, _, opened = _split(owners.entry_counts, room)
        self._first_blocks = offsets_of(_blocks_for(owners.totals))
        first_opened = self._first_blocks[owners.entry_keys] + _blocks_for(earlier)
        self._opened_blocks = _ranges(first_opened, opened)
        self._continued_blocks = first_opened - 1
        self._continuing_offsets = offsets_of(continuing)
        self._opened_receives = owners.per_sender(opened)
        self._continuing_receives = owners.per_sender(continuing)

    def fold(
        self, x: Tensor, weights: Tensor | None, reduce: ReduceName, accumulator: torch.dtype
    ) -> Tensor:
        """Return the "sum" or "prod" of each owned key's contributions, not yet rounded."""
        ranks = self._owners.ranks
        opened = _fold_runs(x, weights, self._opening_rows, self._opened, reduce, accumulator)
        opened = ranks.exchange(opened, self._opened_sends, self._opened_receives)
        blocks = torch.empty_like(opened).index_copy_(0, self._opened_blocks, opened)
        del opened
        for each in self._rounds:
            rows = _contributions(x, weights, self._continuing_rows[each.outgoing], accumulator)
            rows = ranks.exchange(rows, each.sends, each.receives).to(accumulator)
            counts = self._continuing_offsets.clamp(each.incoming.start, each.incoming.stop).diff()
            targets = self._continued_blocks.repeat_interleave(counts, output_size=len(rows))
            scatter_nd(blocks, targets.unsqueeze(1), rows, reduce, out=blocks)
        result = segment_reduce(blocks, Plan.from_offsets(self._first_blocks), None, reduce)
        if reduce == "prod" and accumulator.is_complex:
            # A lone block is the result as it is, and multiplying by 1 + 0i can change it.
            lone = (self._first_blocks.diff() == 1).nonzero().view(-1)
            result.index_copy_(0, lone, blocks[self._first_blocks[lone]])
        return result


def _rows_on_earlier_ranks(owners: Owners) -> Tensor:
    by_key = Plan(owners.entry_keys, owners.owned).order
    before = offsets_of(owners.entry_counts[by_key])[:-1]
    before = torch.empty_like(before).index_copy_(0, by_key, before)
    return before - offsets_of(owners.totals)[owners.entry_keys]


def _blocks_for(counts: Tensor) -> Tensor:
    return (counts + (BLOCK - 1)) // BLOCK


def _split(counts: Tensor, room: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return how many rows fill the room in an open block, how many are left, and their blocks."""
    continuing = torch.minimum(counts, room)
    return continuing, counts - continuing, _blocks_for(counts - continuing)


def _ranges(starts: Tensor, lengths: Tensor, step: int = 1) -> Tensor:
    """Concatenate, for each start and length, that many numbers `step` apart."""
    offsets = offsets_of(lengths)
    total = int(offsets[-1])
    bases = (starts - offsets[:-1] * step).repeat_interleave(lengths, output_size=total)
    return bases.add_(torch.arange(total, device=starts.device), alpha=step)


def _fold_runs(
    x: Tensor,
    weights: Tensor | None,
    rows: Tensor,
    runs: Plan,
    reduce: ReduceName,
    accumulator: torch.dtype,
) -> Tensor:
    weights = None if weights is None else pick(weights, rows)
    return segment_reduce(x, runs, None, reduce, rows=rows, weights=weights, dtype=accumulator)


def _contributions(
    x: Tensor, weights: Tensor | None, rows: Tensor, accumulator: torch.dtype
) -> Tensor:
    picked = pick(x, rows)
    return picked if weights is None else weighed(picked, pick(weights, rows), accumulator)


def weighed(x: Tensor, weights: Tensor, accumulator: torch.dtype) -> Tensor:
    """Multiply each row by its weights, as a fold does."""
    return segment_reduce(x, singly(x), weights=weights, dtype=accumulator)


def singly(x: Tensor) -> Plan:
    """Return the Plan that makes each row a segment of its own."""
    return Plan.from_offsets(torch.arange(len(x) + 1, device=x.device))
