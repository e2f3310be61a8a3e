"""Rules for the scatters, the gathers and their keys."""

import math

from .batch import Batch, Result


def _elements(batch: Batch) -> Result:
    batch.check()
    names = [name for name in ("data", "indices", "updates") if hasattr(batch.call, name)]
    axis = batch.call.axis % len(batch.shape("data")) + 1
    return batch.run(axis=axis, **{name: batch.whole(name) for name in names}), 0


def _scatter_nd(batch: Batch) -> Result:
    batch.check()
    tools, call = batch.tools, batch.call
    data, updates = batch.whole("data"), batch.whole("updates")
    if not batch.varies("indices"):
        last = {"data": batch.moved(data, 0, -1), "updates": batch.moved(updates, 0, -1)}
        return batch.run(**last), data.ndim - 1
    # Each tuple, with its item's number in front, becomes one index.
    shape, length = batch.shape("data"), int(call.indices.shape[-1])
    batch.check_room(math.prod(shape[:length]))
    rows = tools.xp.broadcast_to(batch.starts(call.indices, 1)[..., 0], call.indices.shape[:-1])
    dropped = rows < 0
    for entry, limit in enumerate(shape[:length]):
        names = ("scatter_nd", f"indices[..., {entry}]")
        key = batch.to_keys(call.indices[..., entry], 0, limit, True, call.invalid, None, *names)
        rows, dropped = rows * limit + key, dropped | (key < 0)
    height = batch.size * math.prod(shape[:length])
    indices = tools.xp.where(dropped, height, rows)[..., None]
    flat = data.reshape((height, *shape[length:]))
    return tools.ops.scatter_nd(flat, indices, updates, call.reduce, "drop").reshape(data.shape), 0


def _gather_nd(batch: Batch) -> Result:
    batch.check()
    call = batch.call
    if not batch.varies("data"):
        return batch.run(indices=batch.moved(call.indices, 0, call.batch_dims)), call.batch_dims
    return batch.run(indices=batch.whole("indices"), batch_dims=call.batch_dims + 1), 0


def _take(batch: Batch) -> Result:
    shape = batch.shape("values")
    axis = batch.call.axis % len(shape)
    if not batch.varies("ids"):
        return batch.run(axis=axis + 1), 0
    values, ids = batch.table("values", axis, batch.keys("ids", shape[axis], "drop"))
    taken = batch.tools.ops.take(values, batch.joined(ids, 0), axis)
    return batch.parted(taken, axis, ids.shape[1]), axis


def _locate(batch: Batch) -> Result:
    rows = batch.run(position_scales=[0, *batch.call.position_scales])
    return batch.parted(rows, 0, math.prod(batch.shape("indices")[:-1])), 0


def _to_keys(batch: Batch) -> Result:
    return batch.run(ids=batch.whole("ids"), among=batch.whole("among")), 0


RULES = {
    "scatter_elements": _elements,
    "gather_elements": _elements,
    "scatter_nd": _scatter_nd,
    "gather_nd": _gather_nd,
    "take": _take,
    "locate": _locate,
    "to_keys": _to_keys,
}
