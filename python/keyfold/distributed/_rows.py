"""`rows`, which name rows of x on any rank."""

import itertools

import torch
from torch import Tensor

from ._agreement import Facts, agree
from ._groups import Groups, kept_ids
from ._owners import Owners
from ._ranks import Ranks
from ._reduction import Folder


def apply_rows(
    ranks: Ranks, groups: Groups, rows: Tensor, own_length: int, largest_shard: int, invalid: str
) -> tuple[Groups, Folder]:
    """Return the ids' groups without the dropped rows, and a Folder whose keys are the rows."""
    lengths = [length for (length,) in ranks.trade([[own_length]] * ranks.size)]
    bounds = list(itertools.accumulate(lengths, initial=0))
    is_dropped = groups.slots == len(groups.keys)
    # The row of a dropped id is never wrong.
    named = rows.long().masked_fill(is_dropped.view(rows.shape), 0)
    problem = None
    try:
        named = kept_ids("rows", named, 0, bounds[-1], "drop" if is_dropped.all() else invalid)
    except IndexError as error:
        problem = error
    agree(ranks, "", Facts(), problem)
    named = named.masked_fill(is_dropped, -1)
    if invalid == "drop":
        ids = torch.nn.functional.pad(groups.keys, (0, 1), value=-1)[groups.slots]
        groups = Groups.of_ids(ids.masked_fill_(named < 0, -1))
    by_row = Groups.of_ids(named)
    return groups, Folder(
        by_row, Owners(ranks, by_row.keys, by_row.counts, bounds, largest_shard), 0
    )
