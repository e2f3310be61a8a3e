"""Rules for the segment operators, counts and dot products."""

import math

import torch
from torch import Tensor

from ...._derivatives.places import covered_axes
from ...._derivatives.segments import UNLIMITED
from ...._reductions import REDUCTIONS
from .. import keys, operators, shapes
from .batch import Batch, Result, rule_of

_MOST_SEGMENTS_APART = 1 << 32  # With more, a large batch's keys might not fit int64.


@rule_of(
    operators.segment_reduce,
    operators.unsorted_segment,
    operators.segment_softmax,
    operators.segment_var,
)
def _segments(batch: Batch) -> Result:
    call = batch.call
    batch.check(num_segments=0 if call.num_segments is None else call.num_segments)
    rows, axis = getattr(call, "rows", None), getattr(call, "axis", 0)
    first, last = covered_axes(len(batch.shape("x")), batch.item("ids"), axis, rows)
    if batch.varies("ids", "rows"):
        return _with_keys_apart(batch, first)
    if hasattr(call, "axis") and batch.shape("x") and not batch.varies("weights"):
        return batch.run(axis=first + 1), 0
    # The batch becomes the first axis of each row, where weights can vary.
    changes = {"x": batch.whole("x").movedim(0, last)}
    if hasattr(call, "axis"):
        changes["axis"] = first
    if batch.varies("weights"):
        changes["weights"] = call.weights.movedim(0, call.ids.dim())
    return batch.run(**changes), last if batch.operator is operators.segment_softmax else first + 1


def _item_keys(batch: Batch) -> tuple[Tensor, int]:
    """Return each item's checked keys, and the number of segments that they lie below."""
    call, count, ids = batch.call, batch.call.num_segments, batch.whole("ids")
    where, argument, invalid = batch.operator.name, "ids", getattr(call, "invalid", "drop negative")
    if batch.operator is operators.unsorted_segment:
        where, argument = f"unsorted_segment_{call.reduce}", "segment_ids"
    is_softmax = batch.operator is operators.segment_softmax
    if count is None:
        count = UNLIMITED if is_softmax else keys.span(ids, 1, where).shape[0]
    rule = "drop" if call.planned else invalid
    item_keys = keys.to_keys(ids, 0, count, False, rule, None, where, argument)
    if is_softmax and isinstance(count, int) and count > _MOST_SEGMENTS_APART:
        # Its result has no row for a segment, so a key's rank among the item's keys serves as well.
        flat = item_keys.unsqueeze(-1).flatten(1)
        ranks = torch.searchsorted(flat.sort().values, flat).reshape(item_keys.shape)
        return torch.where(item_keys < 0, -1, ranks), flat.shape[1]
    return item_keys, count


def _with_keys_apart(batch: Batch, first: int) -> Result:
    call, (item_keys, count) = batch.call, _item_keys(batch)
    changes = {"axis": first, "invalid": "drop"} if hasattr(call, "axis") else {}
    if getattr(call, "rows", None) is None:
        changes["x"] = batch.whole("x").movedim(0, first)
    else:
        length = batch.shape("x")[first]
        if call.invalid != "drop":
            item_keys = batch.keys("rows", length, call.invalid, among=item_keys)
        changes["x"], changes["rows"] = batch.table("x", first, batch.keys("rows", length, "drop"))
    gives_positions = False
    if batch.operator is operators.segment_reduce:
        gives_positions = REDUCTIONS[call.reduce].gives_positions
        changes |= {
            "weights": batch.whole("weights"),
            "fill": None if gives_positions else call.fill,
        }
    all_keys = batch.apart(item_keys, count)
    result = batch.run(ids=all_keys, num_segments=batch.size * count, planned=False, **changes)
    if batch.operator is operators.segment_softmax:
        return result, first
    result = result.unflatten(first, (batch.size, count))
    if gives_positions:
        fill = -1 if call.fill is None else int(call.fill)
        starts = batch.starts(result, math.prod(batch.shape("ids")), first)
        result = torch.where(result < 0, fill, result - starts)
    return result, first


@rule_of(operators.int_bincount)
def _int_bincount(batch: Batch) -> Result:
    call, dtype = batch.call, batch.check().dtype
    bins = call.high - call.low
    item_keys = keys.to_keys(call.x, call.low, bins, False, call.invalid, None, "int_bincount", "x")
    counts = operators.int_bincount(
        batch.apart(item_keys, bins), 0, batch.size * bins, dtype, "drop"
    )
    return counts.reshape(batch.size, bins), 0


@rule_of(operators.bincount)
def _bincount(batch: Batch) -> Result:
    call, rank = batch.call, len(batch.shape("x"))
    weights = None if call.weights is None else batch.item("weights")
    shapes.check_bincount(batch.item("x"), weights, call.minlength, call.axis)
    axes = {"axis": (call.axis or 0) % rank + 1, "batch_dims": call.batch_dims + 1}
    return batch.run(x=batch.whole("x"), weights=batch.whole("weights"), **axes), 0


@rule_of(operators.sampled_dot)
def _sampled_dot(batch: Batch) -> Result:
    call = batch.call
    batch.check()
    if not batch.varies("a_rows", "b_rows") and batch.varies("a") and batch.varies("b"):
        return batch.run(a=call.a.movedim(0, 1), b=call.b.movedim(0, 1)), call.a_rows.dim()
    a_length, b_length = batch.shape("a")[0], batch.shape("b")[0]
    a_keys = batch.keys("a_rows", a_length, "drop" if call.planned else call.invalid)
    if call.invalid != "drop":
        a_keys = batch.keys("b_rows", b_length, call.invalid, among=a_keys)
    a, a_rows = batch.table("a", 0, a_keys)
    b, b_rows = batch.table("b", 0, batch.keys("b_rows", b_length, "drop"))
    return operators.sampled_dot(a, b, a_rows, b_rows, "drop", False), 0


@rule_of(operators.dot)
def _dot(batch: Batch) -> Result:
    call, (positions,) = batch.call, batch.shape("a_ids")
    a_keys = batch.keys("a_ids", batch.shape("a")[1], "drop")
    if call.b_ids is None:
        b_keys = torch.arange(positions, device=a_keys.device).expand_as(a_keys)
    else:
        b_keys = batch.keys("b_ids", batch.shape("b")[1], "drop")
    (a, a_ids), (b, b_ids) = batch.table("a", 1, a_keys), batch.table("b", 1, b_keys)
    products = operators.dot(a, a_ids.flatten(), b, b_ids.flatten(), call.dtype)
    return products.unflatten(0, (batch.size, positions)), 0
