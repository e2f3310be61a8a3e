"""The extension module's functions, with the same arguments, on PyTorch's operators."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ..._adapters import Grouping
from ..._errors import errors_named
from ..._plan import Plan, product_of, sampled_rows, strict
from ..._reductions import names_of
from .. import _private
from .._watching import is_exporting_onnx, is_recorded
from . import export, operators, plans, products
from .arguments import Arguments

_FOLD_AGAIN = names_of(lambda rule: rule.needs_formula)
_EXTREMES = names_of(lambda rule: rule.combine in ("min", "max"))
# Under autocast these give float32, since 16 bits would soon overflow.
_SENSITIVE = names_of(lambda rule: rule.needs_formula and rule.name not in _EXTREMES)


def _operators() -> ModuleType:
    return export if is_exporting_onnx() else operators


def _planned(
    call: Arguments, segments: tuple[Tensor, Any, bool], invalid: str
) -> tuple[Tensor, Any, bool]:
    """Group the ids now, so that the backward pass finds them grouped."""
    ids, count, planned = segments
    if planned or is_exporting_onnx():
        return segments
    keys, extent = plans.plan(ids, count, invalid, call.where)
    return keys, extent.shape[0], True


def plan(ids: Tensor, num_segments: Any, invalid: Any) -> tuple[Tensor, Any]:
    call = Arguments("Plan", ids)
    segments = call.segments(ids, num_segments)
    return _planned(call, segments, call.text(invalid, "invalid"))[:2]


def plan_rows(grouping: Grouping, rows: Any, invalid: Any) -> tuple[Tensor, Tensor]:
    keys = plans.keys_for(grouping)
    call = Arguments("Plan", keys)
    rows = call.array(rows, "rows", holds_indices=True)
    return products.plan_rows(keys, grouping.num_segments, rows, call.text(invalid, "invalid"))


def segment_reduce(
    x: Any,
    ids: Any,
    num_segments: Any,
    reduce: Any,
    axis: Any,
    rows: Any,
    weights: Any,
    fill: Any,
    dtype: Any,
    invalid: Any,
    out: Any,
    skipna: Any,
    where: Any,
) -> Tensor:
    call = Arguments("segment_reduce", x, weights, out=out)
    x, weights = call.array(x, "x"), call.tensor(weights, "weights")
    rows = call.tensor(rows, "rows", holds_indices=True)
    reduce, invalid = call.text(reduce, "reduce"), call.text(invalid, "invalid")
    segments = call.segments(ids, num_segments)
    if (product := product_of(ids, rows)) is not None:
        keys, rows = products.tensors_for(product)
        segments, invalid = (keys, *segments[1:]), strict(invalid)
    # Single values fold faster without a Plan.
    has_columns = x.dim() > (segments[0].dim() if rows is None else 1)
    if reduce in _FOLD_AGAIN and has_columns and is_recorded([x]):
        segments = _planned(call, segments, invalid)
    dtype = call.dtype(dtype)
    if dtype is None and call.autocast:
        sensitive = reduce in _SENSITIVE
        dtype = call.full_precision(x) if sensitive else call.autocast_dtype(x, weights)
        dtype = None if dtype == x.dtype else dtype
    fill = None if fill is None else call.number(fill, "fill")
    options = (reduce, call.integer(axis, "axis"), rows, weights, fill, dtype, invalid)
    return call.deliver(
        _operators().segment_reduce(x, *segments, *options, *call.gaps(skipna, where))
    )


def segment_softmax(x: Any, ids: Any, num_segments: Any, axis: Any, invalid: Any) -> Tensor:
    call = Arguments("segment_softmax", x)
    x, invalid = call.array(x, "x"), call.text(invalid, "invalid")
    segments = call.segments(ids, num_segments)
    # A Plan needs one number of segments for all items of a batch, and a softmax does not.
    is_open = segments[1] is None and _private.are_transforms_active()
    if is_recorded([x]) and not (x.is_meta or is_open):
        segments = _planned(call, segments, invalid)
    x = x.to(call.full_precision(x))
    return _operators().segment_softmax(x, *segments, call.integer(axis, "axis"), invalid)


def _spread(
    name: str,
    x: Any,
    ids: Any,
    num_segments: Any,
    axis: Any,
    correction: Any,
    invalid: Any,
    *gaps: Any,
) -> Tensor:
    call = Arguments(name, x)
    x, invalid = call.array(x, "x"), call.text(invalid, "invalid")
    segments = call.segments(ids, num_segments)
    if is_recorded([x]):
        segments = _planned(call, segments, invalid)
    options = (call.integer(axis, "axis"), call.number(correction, "correction"), invalid)
    x = x.to(call.full_precision(x))
    return getattr(operators, name)(x, *segments, *options, *call.gaps(*gaps))


def segment_var(*arguments: Any) -> Tensor:
    return _spread("segment_var", *arguments)


def segment_std(*arguments: Any) -> Tensor:
    return _spread("segment_std", *arguments)


def sampled_dot(a: Any, b: Any, a_rows: Any, b_rows: Any, invalid: Any) -> Tensor:
    call = Arguments("sampled_dot", a, b)
    a, b, invalid = call.array(a, "a"), call.array(b, "b"), call.text(invalid, "invalid")
    if call.autocast:
        a, b = a.to(call.autocast_dtype(a, b)), b.to(call.autocast_dtype(b, a))
    keys, _, planned = call.segments(a_rows, None, "a_rows")
    if isinstance(a_rows, Plan) and a.dim() > 1:
        a_rows._grouping.check_rows_of_a(a.shape[0])
    if (product := sampled_rows(a_rows, b_rows)) is not None:
        (keys, b_rows), invalid = products.tensors_for(product), strict(invalid)
    b_rows = call.array(b_rows, "b_rows", holds_indices=True)
    return _operators().sampled_dot(a, b, keys, b_rows, invalid, planned)


def _unsorted_segment(reduce: str, x: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    call = Arguments(f"unsorted_segment_{reduce}", x)
    x = call.array(x, "x")
    segments = call.segments(segment_ids, call.integer(num_segments, "num_segments"), "segment_ids")
    if reduce in _SENSITIVE:
        x = x.to(call.full_precision(x))
    return _operators().unsorted_segment(x, *segments, reduce)


def unsorted_segment_sum(x: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    return _unsorted_segment("sum", x, segment_ids, num_segments)


def unsorted_segment_prod(x: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    return _unsorted_segment("prod", x, segment_ids, num_segments)


def unsorted_segment_min(x: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    return _unsorted_segment("min", x, segment_ids, num_segments)


def unsorted_segment_max(x: Any, segment_ids: Any, num_segments: Any) -> Tensor:
    return _unsorted_segment("max", x, segment_ids, num_segments)


def _scatter_operands(
    call: Arguments, data: Any, indices: Any, updates: Any, reduce: Any
) -> tuple[Tensor, Tensor, Tensor, str]:
    data, updates = call.array(data, "data"), call.array(updates, "updates")
    indices = call.array(indices, "indices", holds_indices=True)
    if call.autocast:
        data_dtype = call.autocast_dtype(data, updates)
        data, updates = data.to(data_dtype), updates.to(call.autocast_dtype(updates, data))
    return data, indices, updates, call.text(reduce, "reduce")


def scatter_nd(
    data: Any, indices: Any, updates: Any, reduce: Any, invalid: Any, out: Any
) -> Tensor:
    call = Arguments("scatter_nd", data, updates, out=out)
    operands = _scatter_operands(call, data, indices, updates, reduce)
    return call.deliver(_operators().scatter_nd(*operands, call.text(invalid, "invalid")))


def scatter_elements(
    data: Any, indices: Any, updates: Any, reduce: Any, axis: Any, invalid: Any, out: Any
) -> Tensor:
    call = Arguments("scatter_elements", data, updates, out=out)
    operands = _scatter_operands(call, data, indices, updates, reduce)
    options = (call.integer(axis, "axis"), call.text(invalid, "invalid"))
    return call.deliver(_operators().scatter_elements(*operands, *options))


def gather_nd(data: Any, indices: Any, batch_dims: Any, invalid: Any) -> Tensor:
    call = Arguments("gather_nd", data)
    operands = (call.array(data, "data"), call.array(indices, "indices", holds_indices=True))
    options = (call.integer(batch_dims, "batch_dims"), call.text(invalid, "invalid"))
    return _operators().gather_nd(*operands, *options)


def gather_elements(data: Any, indices: Any, axis: Any, invalid: Any) -> Tensor:
    call = Arguments("gather_elements", data)
    operands = (call.array(data, "data"), call.array(indices, "indices", holds_indices=True))
    options = (call.integer(axis, "axis"), call.text(invalid, "invalid"))
    return _operators().gather_elements(*operands, *options)


def int_bincount(x: Any, low: Any, high: Any, dtype: Any, invalid: Any) -> Tensor:
    call = Arguments("int_bincount", x)
    bounds = (call.integer(low, "low"), call.integer(high, "high"))
    options = (call.dtype(dtype), call.text(invalid, "invalid"))
    return _operators().int_bincount(call.array(x, "x", holds_indices=True), *bounds, *options)


def bincount(x: Any, weights: Any, minlength: Any, axis: Any, out: Any) -> Tensor:
    call = Arguments("bincount", x, weights, out=out)
    operands = (call.array(x, "x", holds_indices=True), call.tensor(weights, "weights"))
    axis = None if axis is None else call.integer(axis, "axis")
    return call.deliver(
        _operators().bincount(*operands, call.integer(minlength, "minlength"), axis)
    )


def _cumulative(
    where: str,
    x: Any,
    reduce: Any,
    axis: Any,
    exclusive: Any,
    reverse: Any,
    segments: Any,
    decay: Any,
    dtype: Any,
    out: Any,
    initial: Any,
    by: Any,
    skipna: Any,
) -> Tensor:
    call = Arguments(where, x, decay, initial, out=out)
    x, reduce, dtype = call.array(x, "x"), call.text(reduce, "reduce"), call.dtype(dtype)
    if dtype is None and reduce not in _EXTREMES and call.full_precision(x) != x.dtype:
        dtype = torch.float32
    flags = (call.flag(exclusive, "exclusive"), call.flag(reverse, "reverse"))
    arrays = (call.tensor(segments, "segments", holds_indices=True), call.tensor(decay, "decay"))
    axis, initial = call.integer(axis, "axis"), call.tensor(initial, "initial")
    arguments = (x, reduce, axis, *flags, *arrays, dtype, initial, call.flag(skipna, "skipna"))
    if by is None:
        return call.deliver(_operators().cumulative(*arguments))
    return call.deliver(operators.cumulative_by(*call.segments(by, None, "by")[:2], *arguments))


def cumsum(x: Any, *options: Any) -> Tensor:
    if torch.compiler.is_compiling():
        return _cumulative("cumsum", x, "sum", *options)
    with errors_named("cumsum"):
        return _cumulative("cumsum", x, "sum", *options)


def cumulative(*arguments: Any) -> Tensor:
    return _cumulative("cumulative", *arguments)
