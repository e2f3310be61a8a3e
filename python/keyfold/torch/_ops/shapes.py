"""Results without data, for meta tensors and tracing.

keyfold's inference rules check each call and give its type and shape. They see a symbolic dimension
as unknown, so each function here also says where those come from.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _spec, infer
from ..._derivatives.places import covered_axes
from .. import _private
from .library import Function, size_from_data


def _known(size: Any) -> int | None:
    return size if isinstance(size, int) else None


def _describe(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _spec.Spec(tuple(_known(size) for size in value.shape), value.dtype)
    return None if isinstance(value, torch.SymInt) else value


def _infer(rule: Function, *arguments: Any, **options: Any) -> Any:
    described = {name: _describe(value) for name, value in options.items()}
    return rule(*map(_describe, arguments), **described)


def _allocate(like: Tensor, spec: Any, symbolic: Sequence[Any]) -> Tensor:
    sizes = zip(symbolic, spec.shape, strict=True)
    shape = [symbol if size is None else size for symbol, size in sizes]
    return like.new_empty(shape, dtype=getattr(torch, str(spec.dtype)))


def check_ids(ids: Tensor, count: int | None, invalid: str, rows: Tensor | None = None) -> None:
    x = _spec.Spec(None, "float32")
    _infer(infer.segment_reduce, x, ids, count, rows=rows, invalid=invalid)


def _reduced_shape(
    where: str, x: Tensor, ids: Tensor, count: int | None, axis: int, rows: Tensor | None = None
) -> tuple[Any, ...]:
    first, last = covered_axes(x.dim(), ids.dim(), axis, rows)
    positions = x.shape[first:last] if rows is None else rows.shape
    for own, others in zip(ids.shape, positions, strict=True):
        _private.check(own == others)
    if count is None:
        count = size_from_data(x, f"{where}: x is a meta tensor; pass num_segments")
    return (*x.shape[:first], count, *x.shape[last:])


def segment_reduce(
    x: Tensor,
    ids: Tensor,
    count: int | None,
    _planned: bool,
    reduce: str,
    axis: int,
    rows: Tensor | None,
    weights: Tensor | None,
    fill: complex | None,
    dtype: torch.dtype | None,
    invalid: str,
    _skipna: bool = False,
    mask: Tensor | None = None,
) -> Tensor:
    options = {"rows": rows, "weights": weights, "fill": fill, "dtype": dtype, "invalid": invalid}
    spec = _infer(infer.segment_reduce, x, ids, count, reduce, axis=axis, where=mask, **options)
    return _allocate(x, spec, _reduced_shape("segment_reduce", x, ids, count, axis, rows))


def unsorted_segment(x: Tensor, ids: Tensor, count: int, _planned: bool, reduce: str) -> Tensor:
    name = f"unsorted_segment_{reduce}"
    spec = _infer(getattr(infer, name), x, ids, count)
    return _allocate(x, spec, _reduced_shape(name, x, ids, count, 0))


def segment_softmax(
    x: Tensor, ids: Tensor, count: int | None, _planned: bool, axis: int, invalid: str
) -> Tensor:
    spec = _infer(infer.segment_softmax, x, ids, count, axis=axis, invalid=invalid)
    return _allocate(x, spec, x.shape)


def spread(
    name: str,
    x: Tensor,
    ids: Tensor,
    count: int | None,
    _planned: bool,
    axis: int,
    correction: float,
    invalid: str,
    _skipna: bool,
    mask: Tensor | None,
) -> Tensor:
    options = {"axis": axis, "correction": correction, "invalid": invalid, "where": mask}
    spec = _infer(getattr(infer, name), x, ids, count, **options)
    return _allocate(x, spec, _reduced_shape(name, x, ids, count, axis))


def sampled_dot(
    a: Tensor, b: Tensor, a_rows: Tensor, b_rows: Tensor, invalid: str, _planned: bool
) -> Tensor:
    spec = _infer(infer.sampled_dot, a, b, a_rows, b_rows, invalid=invalid)
    for own, others in zip(a_rows.shape + a.shape[1:], b_rows.shape + b.shape[1:], strict=True):
        _private.check(own == others)
    return _allocate(a, spec, (*a_rows.shape, *a.shape[1:-1]))


def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduce: str, invalid: str) -> Tensor:
    spec = _infer(infer.scatter_nd, data, indices, updates, reduce, invalid=invalid)
    return _allocate(data, spec, data.shape)


def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, reduce: str, axis: int, invalid: str
) -> Tensor:
    spec = _infer(
        infer.scatter_elements, data, indices, updates, reduce, axis=axis, invalid=invalid
    )
    return _allocate(data, spec, data.shape)


def gather_nd(data: Tensor, indices: Tensor, batch_dims: int, invalid: str) -> Tensor:
    # The length of the tuples decides the result's rank, so it cannot stay symbolic.
    shape = (*map(_known, indices.shape[:-1]), *map(int, indices.shape[-1:]))
    tuples = _spec.Spec(shape, indices.dtype)
    spec = _infer(infer.gather_nd, data, tuples, batch_dims=batch_dims, invalid=invalid)
    block = data.shape[batch_dims + int(indices.shape[-1]) :]
    return _allocate(data, spec, (*indices.shape[:-1], *block))


def gather_elements(data: Tensor, indices: Tensor, axis: int, invalid: str) -> Tensor:
    spec = _infer(infer.gather_elements, data, indices, axis=axis, invalid=invalid)
    return _allocate(data, spec, indices.shape)


def int_bincount(x: Tensor, low: int, high: int, dtype: torch.dtype | None, invalid: str) -> Tensor:
    if _known(low) is None or _known(high) is None:
        dtype = int_bincount(x, 0, 0, dtype, invalid).dtype
        return x.new_empty((high - low,), dtype=dtype)
    return _allocate(x, _infer(infer.int_bincount, x, low, high, dtype, invalid=invalid), [None])


def check_bincount(x: Tensor, weights: Tensor | None, minlength: int, axis: int | None) -> Any:
    return _infer(infer.bincount, x, weights, _known(minlength) or 0, axis=axis)


def bincount(
    x: Tensor, weights: Tensor | None, minlength: int, axis: int | None, _batch_dims: int
) -> Tensor:
    spec = check_bincount(x, weights, minlength, axis)
    shape = list(x.shape)
    bins = axis or 0
    shape[bins] = minlength
    if spec.shape[bins] is None:
        shape[bins] = size_from_data(x, "bincount: x is a meta tensor; use segment_reduce")
        _private.check(shape[bins] >= minlength)
    return x.new_empty(shape, dtype=getattr(torch, str(spec.dtype)))


def cumulative(*arguments: Any) -> Tensor:
    x = arguments[0]
    return _allocate(x, check_cumulative(*arguments), x.shape)


def check_cumulative(
    x: Tensor,
    reduce: str,
    axis: int,
    exclusive: bool,
    reverse: bool,
    segments: Tensor | None,
    decay: Tensor | None,
    dtype: torch.dtype | None,
    initial: Tensor | None,
    _skipna: bool,
    by: Tensor | None = None,
) -> _spec.Spec:
    options = {"exclusive": exclusive, "reverse": reverse, "segments": segments, "decay": decay}
    spec = _infer(
        infer.cumulative, x, reduce, axis=axis, initial=initial, dtype=dtype, by=by, **options
    )
    if by is not None:
        _private.check(by.shape[0] == x.shape[axis])
    return spec


def take(values: Tensor, ids: Tensor, axis: int) -> Tensor:
    shape = list(values.shape)
    shape[axis] = ids.shape[0]
    return values.new_empty(shape)


def dot(a: Tensor, a_ids: Tensor, _b: Tensor, _b_ids: Tensor | None, dtype: torch.dtype) -> Tensor:
    return a.new_empty((a_ids.shape[0], a.shape[2]), dtype=dtype)


def locate(indices: Tensor, *_rule: Sequence[int]) -> Tensor:
    return indices.new_empty((math.prod(indices.shape[:-1]),), dtype=torch.int64)
