"""Rules for the scatters and gathers."""

import math

import torch

from .. import keys, operators
from .batch import Batch, Result, rule_of


@rule_of(operators.scatter_elements, operators.gather_elements)
def _elements(batch: Batch) -> Result:
    batch.check()
    names = [name for name in ("data", "indices", "updates") if hasattr(batch.call, name)]
    axis = batch.call.axis % len(batch.shape("data")) + 1
    return batch.run(axis=axis, **{name: batch.whole(name) for name in names}), 0


@rule_of(operators.scatter_nd)
def _scatter_nd(batch: Batch) -> Result:
    batch.check()
    call, data, updates = batch.call, batch.whole("data"), batch.whole("updates")
    if not batch.varies("indices"):
        return batch.run(data=data.movedim(0, -1), updates=updates.movedim(0, -1)), data.dim() - 1
    # Each tuple, with its item's number in front, becomes one index.
    shape, length = batch.shape("data"), int(call.indices.shape[-1])
    rows = batch.starts(call.indices, 1).squeeze(-1).expand(call.indices.shape[:-1])
    dropped = rows < 0
    for entry, limit in enumerate(shape[:length]):
        names = ("scatter_nd", f"indices[..., {entry}]")
        key = keys.to_keys(call.indices[..., entry], 0, limit, True, call.invalid, None, *names)
        rows, dropped = rows * limit + key, dropped | (key < 0)
    height = batch.size * math.prod(shape[:length])
    indices = torch.where(dropped, height, rows).unsqueeze(-1)
    flat = data.reshape(height, *shape[length:])
    return operators.scatter_nd(flat, indices, updates, call.reduce, "drop").reshape(data.shape), 0


@rule_of(operators.gather_nd)
def _gather_nd(batch: Batch) -> Result:
    batch.check()
    call = batch.call
    if not batch.varies("data"):
        return batch.run(indices=call.indices.movedim(0, call.batch_dims)), call.batch_dims
    return batch.run(indices=batch.whole("indices"), batch_dims=call.batch_dims + 1), 0


@rule_of(operators.take)
def _take(batch: Batch) -> Result:
    shape = batch.shape("values")
    axis = batch.call.axis % len(shape)
    if not batch.varies("ids"):
        return batch.run(axis=axis + 1), 0
    values, ids = batch.table("values", axis, batch.keys("ids", shape[axis], "drop"))
    return operators.take(values, ids.flatten(), axis).unflatten(axis, ids.shape), axis


@rule_of(operators.locate)
def _locate(batch: Batch) -> Result:
    rows = batch.run(position_scales=[0, *batch.call.position_scales])
    return rows.reshape(batch.size, math.prod(batch.shape("indices")[:-1])), 0
