"""Rules for the segment operators, counts and dot products."""

import math
from collections.abc import Callable

from .._adapters import Array
from .._derivatives.places import covered_axes
from .._reductions import REDUCTIONS
from .batch import Batch, Result


def _values(batch: Batch, arrange: Callable[[Array], Array]) -> dict[str, Array]:
    """Return x and any mask, each with the batch as its first axis and then arranged."""
    x, found = batch.whole("x"), {}
    if getattr(batch.call, "mask", None) is not None:
        found["mask"] = arrange(
            batch.tools.xp.broadcast_to(batch.aligned("mask", x.ndim - 1), x.shape)
        )
    return {"x": arrange(x), **found}


def _segments(batch: Batch) -> Result:
    call = batch.call
    batch.check(num_segments=0 if call.num_segments is None else call.num_segments)
    rows, axis = getattr(call, "rows", None), getattr(call, "axis", 0)
    first, last = covered_axes(len(batch.shape("x")), len(batch.shape("ids")), axis, rows)
    if batch.varies("ids", "rows"):
        return _with_keys_apart(batch, first)
    if hasattr(call, "axis") and batch.shape("x") and not batch.varies("weights"):
        changes = _values(batch, lambda whole: whole) if batch.varies("mask") else {}
        return batch.run(axis=first + 1, **changes), 0
    # The batch becomes the first axis of each row, where weights can vary.
    changes = _values(batch, lambda whole: batch.moved(whole, 0, last))
    if hasattr(call, "axis"):
        changes["axis"] = first
    if batch.varies("weights"):
        changes["weights"] = batch.moved(call.weights, 0, call.ids.ndim)
    return batch.run(**changes), last if batch.name == "segment_softmax" else first + 1


def _item_keys(batch: Batch) -> tuple[Array, int]:
    call = batch.call
    where, argument, invalid = batch.name, "ids", getattr(call, "invalid", "drop negative")
    if batch.name == "unsorted_segment":
        where, argument = f"unsorted_segment_{call.reduce}", "segment_ids"
    return batch.segment_keys("drop" if call.planned else invalid, where, argument)


def _with_keys_apart(batch: Batch, first: int) -> Result:
    call, (item_keys, count) = batch.call, _item_keys(batch)
    changes = {"axis": first, "invalid": "drop"} if hasattr(call, "axis") else {}
    if getattr(call, "rows", None) is None:
        changes |= _values(batch, lambda whole: batch.moved(whole, 0, first))
    else:
        length = batch.shape("x")[first]
        if call.invalid != "drop":
            item_keys = batch.keys("rows", length, call.invalid, among=item_keys)
        changes["rows"] = batch.keys("rows", length, "drop")
        if batch.varies("x", "mask"):
            changes |= _values(batch, lambda whole: batch.joined(whole, first))
            changes["rows"] = batch.apart(changes["rows"], length)
    gives_positions = False
    if batch.name == "segment_reduce":
        gives_positions = REDUCTIONS[call.reduce].gives_positions
        changes |= {
            "weights": batch.whole("weights"),
            "fill": None if gives_positions else call.fill,
        }
    all_keys = batch.apart(item_keys, count)
    result = batch.run(ids=all_keys, num_segments=batch.size * count, planned=False, **changes)
    if batch.name == "segment_softmax":
        return result, first
    result = batch.parted(result, first, count)
    if gives_positions:
        fill = -1 if call.fill is None else int(call.fill)
        starts = batch.starts(result, math.prod(batch.shape("ids")), first)
        result = batch.tools.xp.where(result < 0, fill, result - starts)
    return result, first


def _int_bincount(batch: Batch) -> Result:
    call, dtype = batch.call, batch.check().dtype
    bins = call.high - call.low
    keys = batch.to_keys(call.x, call.low, bins, False, call.invalid, None, "int_bincount", "x")
    all_keys = batch.apart(keys, bins)
    counts = batch.tools.ops.int_bincount(all_keys, 0, batch.size * bins, dtype, "drop")
    return batch.parted(counts, 0, bins), 0


def _sampled_dot(batch: Batch) -> Result:
    call = batch.call
    batch.check()
    if not batch.varies("a_rows", "b_rows") and batch.varies("a") and batch.varies("b"):
        a, b = batch.moved(call.a, 0, 1), batch.moved(call.b, 0, 1)
        return batch.run(a=a, b=b), call.a_rows.ndim
    a_length, b_length = batch.shape("a")[0], batch.shape("b")[0]
    a_keys = batch.keys("a_rows", a_length, "drop" if call.planned else call.invalid)
    if call.invalid != "drop":
        a_keys = batch.keys("b_rows", b_length, call.invalid, among=a_keys)
    a, a_rows = batch.table("a", 0, a_keys)
    b, b_rows = batch.table("b", 0, batch.keys("b_rows", b_length, "drop"))
    return batch.tools.ops.sampled_dot(a, b, a_rows, b_rows, "drop", False), 0


def _dot(batch: Batch) -> Result:
    tools, call, (positions,) = batch.tools, batch.call, batch.shape("a_ids")
    a_keys = batch.keys("a_ids", batch.shape("a")[1], "drop")
    if call.b_ids is None:
        b_keys = tools.xp.broadcast_to(tools.arange(positions, a_keys), a_keys.shape)
    else:
        b_keys = batch.keys("b_ids", batch.shape("b")[1], "drop")
    (a, a_ids), (b, b_ids) = batch.table("a", 1, a_keys), batch.table("b", 1, b_keys)
    products = tools.ops.dot(a, batch.joined(a_ids, 0), b, batch.joined(b_ids, 0), call.dtype)
    return batch.parted(products, 0, positions), 0


RULES = {
    "segment_reduce": _segments,
    "unsorted_segment": _segments,
    "segment_softmax": _segments,
    "segment_var": _segments,
    "segment_std": _segments,
    "int_bincount": _int_bincount,
    "sampled_dot": _sampled_dot,
    "dot": _dot,
}
