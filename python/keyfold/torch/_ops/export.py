"""The operators as PyTorch's own, which its exporter turns into standard ONNX nodes.

Every reduction becomes a ScatterElements, since ONNX Runtime's ScatterND loses updates when it runs
on several threads. An invalid index is sent one row past the end: the runtime rejects it there,
unless `invalid="drop"` has added that row. A call with no standard form stays keyfold's
operator, which the exporter then names in its error.
"""

from typing import Any

import torch
from torch import Tensor

from ..._derivatives import places
from ..._reductions import REDUCTIONS
from .._indices import identity
from . import operators, shapes

_SCATTERS = {
    "sum": "sum",
    "add": "sum",
    "prod": "prod",
    "mul": "prod",
    "min": "amin",
    "max": "amax",
}


bincount = operators.bincount


def _along(vector: Tensor, like: Tensor, axis: int) -> Tensor:
    return vector.reshape(vector.shape[0], *[1] * (like.dim() - 1 - axis))


def _with_spare_row(values: Tensor, axis: int) -> Tensor:
    shape = list(values.shape)
    shape[axis] = 1
    return torch.cat([values, values.new_zeros(shape)], axis)


def _scatter(
    start: Tensor, keys: Tensor, values: Tensor, reduce: str, axis: int, drop: bool
) -> Tensor:
    """Combine `values` into `start` along `axis`. A key equal to that axis's length is invalid."""
    length = start.shape[axis]
    start = _with_spare_row(start, axis) if drop else start
    index = _along(keys, values, axis).expand_as(values)
    if reduce == "none":
        result = start.scatter(axis, index, values)
    elif _SCATTERS[reduce] == "sum":
        result = start.scatter_add(axis, index, values)
    else:
        result = start.scatter_reduce(axis, index, values, _SCATTERS[reduce])
    return result.narrow(axis, 0, length) if drop else result


def _gather(values: Tensor, keys: Tensor, axis: int, drop: bool) -> Tensor:
    return (_with_spare_row(values, axis) if drop else values).index_select(axis, keys)


def _in_range(ids: Tensor, limit: int) -> Tensor:
    return (ids >= 0) & (ids < limit)


def _keys(ids: Tensor, count: int) -> Tensor:
    flat = ids.reshape(-1).long()
    return flat.masked_fill(~_in_range(flat, count), count)


def _finite_limit(dtype: torch.dtype, highest: bool) -> Any:
    facts = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return facts.max if highest else facts.min


def _fold(values: Tensor, keys: Tensor, count: int, reduce: str, axis: int, drop: bool) -> Tensor:
    shape = list(values.shape)
    shape[axis] = count
    start = identity(str(REDUCTIONS[reduce].combine), values.dtype)
    return _scatter(values.new_full(shape, start), keys, values, reduce, axis, drop)


def _working(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def _implied_count(ids: Tensor) -> Any:
    return torch.nn.functional.pad(ids.reshape(-1).long() + 1, (1, 0)).max().item()


def _first_extremes(
    values: Tensor, keys: Tensor, count: int, reduce: str, axis: int, drop: bool
) -> Tensor:
    """Return the position of each first NaN, or else of the first "min" or "max"."""
    length = keys.shape[0]
    extremes = _gather(_fold(values, keys, count, reduce, axis, drop), keys, axis, drop)
    positions = _along(torch.arange(length, device=keys.device), values, axis)
    ranks = torch.where(values == extremes, positions, length)
    ranks = torch.where(values != values, positions - length, ranks)
    firsts = _fold(ranks, keys, count, "min", axis, drop)
    return torch.where(firsts < 0, firsts + length, firsts)


def _logsumexp(values: Tensor, keys: Tensor, count: int, axis: int, drop: bool) -> Tensor:
    largest = _fold(values, keys, count, "max", axis, drop)
    shifts = largest.masked_fill(largest.isinf(), 0)
    powers = (values - _gather(shifts, keys, axis, drop)).exp()
    return shifts + _fold(powers, keys, count, "sum", axis, drop).log()


def segment_reduce(*arguments: Any) -> Tensor:
    x, ids, count, planned, reduce, axis, rows, weights, fill, _, invalid, skipna, mask = arguments
    is_position = reduce in ("argmin", "argmax")
    has_form = is_position or reduce in (*_SCATTERS, "mean", "logsumexp")
    if not has_form or skipna or mask is not None:
        return operators.segment_reduce(*arguments)
    if count is None:
        count = _implied_count(ids)
        arguments = (x, ids, count, *arguments[3:])
    dtype = shapes.segment_reduce(*arguments).dtype
    first, last = places.covered_axes(x.dim(), ids.dim(), axis, rows)
    keys, drop = _keys(ids, count), planned or invalid == "drop"
    values = x.reshape(*x.shape[:first], keys.shape[0], *x.shape[last:]) if last != first + 1 else x
    if rows is not None:
        sources = _keys(rows, x.shape[first])
        if drop:
            keys = keys.masked_fill(sources == x.shape[first], count)
        values = _gather(x, sources, first, drop)
    working = _working(x.dtype if is_position else torch.promote_types(x.dtype, dtype))
    values = values.to(torch.int64 if working == torch.bool else working)
    if weights is not None:
        heads = weights.shape[ids.dim() :]
        ones = [1] * (values.dim() - first - 1 - len(heads))
        values = values * weights.reshape(-1, *heads, *ones).to(values.dtype)
    if is_position:
        result = _first_extremes(values, keys, count, reduce.removeprefix("arg"), first, drop)
        return result.masked_fill(result >= keys.shape[0], -1 if fill is None else fill).to(dtype)
    if reduce == "logsumexp":
        result = _logsumexp(values, keys, count, first, drop)
    else:
        result = _fold(values, keys, count, "sum" if reduce == "mean" else reduce, first, drop)
    if reduce in ("mean", "min", "max") or fill is not None:
        sizes = _along(_fold(torch.ones_like(keys), keys, count, "sum", 0, drop), result, first)
        result = result / sizes.to(result.dtype) if reduce == "mean" else result
        result = result.masked_fill(sizes == 0, fill or 0)
    return result.to(dtype)


def unsorted_segment(x: Tensor, ids: Tensor, count: int, planned: bool, reduce: str) -> Tensor:
    fill = _finite_limit(x.dtype, reduce == "min") if reduce in ("min", "max") else None
    return segment_reduce(
        x, ids, count, planned, reduce, 0, None, None, fill, None, "drop", False, None
    )


def segment_softmax(*arguments: Any) -> Tensor:
    x, ids, count, planned, axis, invalid = arguments
    if count is None:
        return operators.segment_softmax(*arguments)
    dtype = shapes.segment_softmax(*arguments).dtype
    first, last = places.covered_axes(x.dim(), ids.dim(), axis, None)
    keys, drop = _keys(ids, count), planned or invalid == "drop"
    values = x.reshape(*x.shape[:first], -1, *x.shape[last:]).to(_working(dtype))
    largest = _fold(values, keys, count, "max", first, drop)
    powers = (values - _gather(largest.masked_fill(largest.isinf(), 0), keys, first, drop)).exp()
    result = powers / _gather(_fold(powers, keys, count, "sum", first, drop), keys, first, drop)
    return result.masked_fill(_along(keys == count, result, first), 0).reshape(x.shape).to(dtype)


def sampled_dot(*arguments: Any) -> Tensor:
    a, b, a_rows, b_rows, invalid, planned = arguments
    result, drop = shapes.sampled_dot(*arguments), planned or invalid == "drop"
    a_keys, b_keys = _keys(a_rows, a.shape[0]), _keys(b_rows, b.shape[0])
    left, right = (
        _gather(values, keys, 0, drop).to(_working(result.dtype))
        for values, keys in ((a, a_keys), (b, b_keys))
    )
    total = (left * right).sum(-1)
    if drop:  # The row of zeros may have met an infinity.
        dropped = (a_keys == a.shape[0]) | (b_keys == b.shape[0])
        total = total.masked_fill(_along(dropped, total, 0), 0)
    return total.reshape(result.shape).to(result.dtype)


def _rows(located: places.Places) -> Tensor:
    """Return each tuple's row, or the height for an invalid one."""
    tuples = located.tuples.long()
    rows = tuples.new_zeros(tuples.shape[:-1])
    valid = rows == 0
    for entry, (limit, scale) in enumerate(zip(located.limits, located.scales, strict=True)):
        index = tuples[..., entry]
        index = torch.where(index < 0, index + limit, index)
        valid, rows = valid & _in_range(index, limit), rows + index * scale
    for axis, scale in enumerate(located.position_scales):
        if not (isinstance(scale, int) and scale == 0):
            coordinates = torch.arange(rows.shape[axis], device=rows.device)
            rows = rows + _along(coordinates, rows, axis) * scale
    return rows.masked_fill(~valid, located.height).reshape(-1)


def _scatter_at(
    located: places.Places, data: Tensor, updates: Tensor, reduce: str, invalid: str
) -> Tensor:
    rows, working = _rows(located), _working(data.dtype)
    start = data.reshape(located.height, located.width).to(working)
    values = updates.reshape(rows.shape[0], located.width).to(working)
    result = _scatter(start, rows, values, reduce, 0, invalid == "drop")
    return result.reshape(data.shape).to(data.dtype)


def _gather_at(located: places.Places, data: Tensor, shape: torch.Size, invalid: str) -> Tensor:
    matrix = data.reshape(located.height, located.width)
    return _gather(matrix, _rows(located), 0, invalid == "drop").reshape(shape)


def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduce: str, invalid: str) -> Tensor:
    shapes.scatter_nd(data, indices, updates, reduce, invalid)
    return _scatter_at(places.of_tuples(data.shape, indices), data, updates, reduce, invalid)


def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, reduce: str, axis: int, invalid: str
) -> Tensor:
    shapes.scatter_elements(data, indices, updates, reduce, axis, invalid)
    return _scatter_at(
        places.of_elements(data.shape, indices, axis), data, updates, reduce, invalid
    )


def gather_nd(data: Tensor, indices: Tensor, batch_dims: int, invalid: str) -> Tensor:
    shape = shapes.gather_nd(data, indices, batch_dims, invalid).shape
    return _gather_at(places.of_tuples(data.shape, indices, batch_dims), data, shape, invalid)


def gather_elements(data: Tensor, indices: Tensor, axis: int, invalid: str) -> Tensor:
    shape = shapes.gather_elements(data, indices, axis, invalid).shape
    return _gather_at(places.of_elements(data.shape, indices, axis), data, shape, invalid)


def int_bincount(x: Tensor, low: int, high: int, dtype: torch.dtype | None, invalid: str) -> Tensor:
    dtype = shapes.int_bincount(x, low, high, dtype, invalid).dtype
    keys = _keys(x.long() - low, high - low)
    return _fold(torch.ones_like(keys), keys, high - low, "sum", 0, invalid == "drop").to(dtype)


def cumulative(*arguments: Any) -> Tensor:
    x, reduce, axis, exclusive, reverse, segments, decay, _, initial, skipna = arguments
    if reduce not in ("sum", "add") or segments is not None or decay is not None or skipna:
        return operators.cumulative(*arguments)
    dtype = shapes.cumulative(*arguments).dtype
    values = x.to(_working(torch.promote_types(x.dtype, dtype)))
    total = torch.onnx.ops.symbolic(
        "CumSum",
        (values, torch.tensor(axis, device=x.device)),
        {"exclusive": int(exclusive), "reverse": int(reverse)},
        dtype=values.dtype,
        shape=values.shape,
    )
    if initial is not None:
        missing = [1] * (x.dim() - 1 - initial.dim())
        total = total + initial.reshape([*missing, *initial.shape]).unsqueeze(axis).to(total.dtype)
    return total.to(dtype)
