"""Rules for Plans and keys. A batch of Plans is only its keys, and nothing is grouped yet."""

import torch

from ...._derivatives.segments import UNLIMITED
from .. import keys, operators, plans, products
from .batch import Batch, Result, rule_of


@rule_of(keys.to_keys)
def _to_keys(batch: Batch) -> Result:
    return batch.run(ids=batch.whole("ids"), among=batch.whole("among")), 0


@rule_of(keys.span)
def _span(batch: Batch) -> Result:
    return batch.run(batch_dims=batch.call.batch_dims + 1), None


@rule_of(plans.plan)
def _plan(batch: Batch) -> Result:
    call, count = batch.call, batch.call.num_segments
    batch.check(num_segments=0 if count is None else count)
    extent = keys.span(call.ids, 1, call.where) if count is None else call.ids.new_empty(count, 0)
    return (batch.keys("ids", extent.shape[0], call.invalid, call.where), extent), (0, None)


@rule_of(plans.plan_from_offsets)
def _plan_from_offsets(batch: Batch) -> Result:
    return batch.run(batch_dims=batch.call.batch_dims + 1), 0


@rule_of(products.plan_rows)
def _plan_rows(batch: Batch) -> Result:
    batch.check()
    kept = batch.keys("keys", batch.call.num_segments, "drop")
    kept = batch.keys("rows", UNLIMITED, batch.call.invalid, "Plan", among=kept)
    return (kept, batch.keys("rows", UNLIMITED, "drop")), (0, 0)


@rule_of(plans.plan_part)
def _plan_part(batch: Batch) -> Result:
    count, name = batch.call.num_segments, batch.call.name
    item_keys = batch.keys("keys", count, "drop").unsqueeze(-1).flatten(1)
    if name == "order":
        return torch.where(item_keys < 0, count, item_keys).argsort(dim=1, stable=True), 0
    all_keys = batch.apart(item_keys, count)
    counts = operators.int_bincount(all_keys, 0, batch.size * count, torch.int64, "drop")
    counts = counts.reshape(batch.size, count)
    return counts if name == "counts" else torch.nn.functional.pad(counts.cumsum(1), (1, 0)), 0
