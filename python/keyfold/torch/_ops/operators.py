"""The operators under `torch.ops.keyfold`: each is a schema, a kernel and a shape rule.

Where `planned` is set, `ids` or `a_rows` are a Plan's keys.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _core
from . import keys, products, shapes
from .library import Function, Operator
from .plans import native_plan, plan_part

__all__ = ["plan_part"]  # The derivative rules expect it among the operators.

_GAPS = "bool skipna=False, Tensor? mask=None"
_SEGMENTS = "Tensor x, Tensor ids, SymInt? num_segments, bool planned"


def _with_plans(kernel: Function) -> Function:
    def run(x: Tensor, ids: Tensor, num_segments: int, planned: bool, *options: Any) -> Tensor:
        grouped = native_plan(ids, num_segments) if planned else ids
        return kernel(x, grouped, num_segments, *options)

    return run


def _kernel(name: str, takes_out: bool = False) -> Function:
    # PyTorch never releases a kernel, so it gets a Python function and not the extension's own.
    out = (None,) if takes_out else ()
    return lambda *arguments: getattr(_core, name)(*arguments, *out)


def _segment_reduce(
    x: Tensor, ids: Tensor, num_segments: int, planned: bool, *options: Any
) -> Tensor:
    reduce, axis, rows, *rest, invalid, skipna, mask = options
    grouped = None if rows is None else products.find(ids, num_segments, rows, invalid)
    if grouped is not None:
        rows = None
    else:
        grouped = native_plan(ids, num_segments) if planned else ids
    options = (reduce, axis, rows, *rest, invalid, None, skipna, mask)
    return _core.segment_reduce(x, grouped, num_segments, *options)


def _unsorted_segment(x: Tensor, ids: Any, num_segments: int, reduce: str) -> Tensor:
    return getattr(_core, f"unsorted_segment_{reduce}")(x, ids, num_segments)


def _sampled_dot(
    a: Tensor, b: Tensor, a_rows: Tensor, b_rows: Tensor, invalid: str, planned: bool
) -> Tensor:
    # A Plan's keys may lie out of range, which only the Plan can tell from an error.
    grouped = native_plan(a_rows, len(a)) if planned and invalid != "drop" else a_rows
    return _core.sampled_dot(a, b, grouped, b_rows, invalid)


def _bincount(
    x: Tensor, weights: Tensor | None, minlength: int, axis: int | None, batch_dims: int
) -> Tensor:
    if batch_dims:  # Those first axes are vmap's.
        integers = x.view(torch.uint8) if x.dtype == torch.bool else x
        keys.common_length(integers, batch_dims, "bincount", "minlength", minlength)
    return _core.bincount(x, weights, minlength, axis, None)


def _cumulative(by: Any, *arguments: Any) -> Tensor:
    *first, initial, skipna = arguments
    return _core.cumulative(*first, None, initial, by, skipna)


segment_reduce = Operator(
    f"segment_reduce({_SEGMENTS}, str reduce, int axis, Tensor? rows, Tensor? weights,"
    f" Scalar? fill, ScalarType? dtype, str invalid, {_GAPS}) -> Tensor",
    _segment_reduce,
    shapes.segment_reduce,
)
unsorted_segment = Operator(
    f"unsorted_segment({_SEGMENTS}, str reduce) -> Tensor",
    _with_plans(_unsorted_segment),
    shapes.unsorted_segment,
)
segment_softmax = Operator(
    f"segment_softmax({_SEGMENTS}, int axis, str invalid) -> Tensor",
    _with_plans(_kernel("segment_softmax")),
    shapes.segment_softmax,
)
segment_var, segment_std = (
    Operator(
        f"{name}({_SEGMENTS}, int axis, float correction, str invalid, {_GAPS}) -> Tensor",
        _with_plans(_kernel(name)),
        partial(shapes.spread, name),
    )
    for name in ("segment_var", "segment_std")
)
sampled_dot = Operator(
    "sampled_dot(Tensor a, Tensor b, Tensor a_rows, Tensor b_rows, str invalid, bool planned)"
    " -> Tensor",
    _sampled_dot,
    shapes.sampled_dot,
)
scatter_nd = Operator(
    "scatter_nd(Tensor data, Tensor indices, Tensor updates, str reduce, str invalid) -> Tensor",
    _kernel("scatter_nd", takes_out=True),
    shapes.scatter_nd,
)
scatter_elements = Operator(
    "scatter_elements(Tensor data, Tensor indices, Tensor updates, str reduce, int axis,"
    " str invalid) -> Tensor",
    _kernel("scatter_elements", takes_out=True),
    shapes.scatter_elements,
)
gather_nd = Operator(
    "gather_nd(Tensor data, Tensor indices, int batch_dims, str invalid) -> Tensor",
    _kernel("gather_nd"),
    shapes.gather_nd,
)
gather_elements = Operator(
    "gather_elements(Tensor data, Tensor indices, int axis, str invalid) -> Tensor",
    _kernel("gather_elements"),
    shapes.gather_elements,
)
int_bincount = Operator(
    "int_bincount(Tensor x, SymInt low, SymInt high, ScalarType? dtype, str invalid) -> Tensor",
    _kernel("int_bincount"),
    shapes.int_bincount,
)
bincount = Operator(
    "bincount(Tensor x, Tensor? weights, SymInt minlength, int? axis, int batch_dims=0) -> Tensor",
    _bincount,
    shapes.bincount,
)
cumulative = Operator(
    "cumulative(Tensor x, str reduce, int axis, bool exclusive, bool reverse, Tensor? segments,"
    " Tensor? decay, ScalarType? dtype, Tensor? initial=None, bool skipna=False) -> Tensor",
    partial(_cumulative, None),
    shapes.cumulative,
)
# With `num_keys`, `by` is a Plan's keys. The rest is as above.
cumulative_by = Operator(
    "cumulative_by(Tensor by, SymInt? num_keys, Tensor x, str reduce, int axis, bool exclusive,"
    " bool reverse, Tensor? segments, Tensor? decay, ScalarType? dtype, Tensor? initial,"
    " bool skipna) -> Tensor",
    lambda by, count, *rest: _cumulative(by if count is None else native_plan(by, count), *rest),
    lambda by, _count, *rest: shapes.cumulative(*rest, by),
)

# These three serve the gradients; src/ops/primitives.h describes them.
take = Operator("take(Tensor values, Tensor ids, int axis) -> Tensor", _kernel("take"), shapes.take)
dot = Operator(
    "dot(Tensor a, Tensor a_ids, Tensor b, Tensor? b_ids, ScalarType dtype) -> Tensor",
    _kernel("dot"),
    shapes.dot,
)
locate = Operator(
    "locate(Tensor indices, SymInt[] limits, SymInt[] scales, SymInt[] position_scales) -> Tensor",
    _kernel("locate"),
    shapes.locate,
)
