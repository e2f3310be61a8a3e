"""The operators that the rewritten graphs call. None has a gradient: they come after autograd.

Most take an expression's text and tensors, a shape, the axis of the positions in that shape, and
the result's shape and type. The results have the bits that the replaced operators have in eager
mode, except for `dot_rows`.
"""

import functools
import itertools
import math
from typing import Any

import torch
from torch import Tensor

from ... import _core
from .._indices import resized
from .._ops import plans
from .._ops.library import define
from .._override.kernels import scatter_reduce
from . import evaluation, groupings
from .expression import Gathered, Given, Step, from_text, leaves

_define = functools.partial(define, torch.library.Library("keyfold", "FRAGMENT"))
_EXPRESSION = (
    "str expression, Tensor[] tensors, SymInt[] shape, int axis, SymInt[] result_shape,"
    " ScalarType dtype"
)
# On a CPU a tile's temporaries stay in the cache. On a GPU they only have to fit.
_TILE_ELEMENTS = {"cpu": 1 << 19}
_GPU_TILE_ELEMENTS = 1 << 24
_NAMES = {"amin": "min", "amax": "max"}
_NARROW_BYTES = 64  # Stored rows up to this size fold as fast without a Plan.


def _new_result(
    _text: str, tensors: list[Tensor], _shape: Any, _axis: int, shape: Any, dtype: Any, *rest: Any
) -> Tensor:
    return (tensors or rest)[0].new_empty(shape, dtype=dtype)


def _width(shape: list[int], axis: int) -> int:
    return math.prod(resized(tuple(shape), axis, 1))


def _tile_length(out: Tensor, shape: list[int], axis: int) -> int:
    elements = _TILE_ELEMENTS.get(out.device.type, _GPU_TILE_ELEMENTS)
    return max(elements // max(_width(shape, axis), 1), 2)


def _fold_expression(
    text: str,
    tensors: list[Tensor],
    shape: list[int],
    axis: int,
    result_shape: list[int],
    dtype: torch.dtype,
    ids: Tensor,
    invalid: str,
    reduce: str,
    start: Tensor | None,
    fill: float,
    include_self: bool,
) -> Tensor:
    """`shape` is the result's, with the axes that the values have."""
    result = ids.new_empty(result_shape, dtype=dtype)
    out, count = result.view(shape), shape[axis]
    values = evaluation.prepare(text, [*tensors, ids], shape, axis)
    is_plain_sum = reduce == "sum" and fill == 0 and math.copysign(1, fill) > 0
    starts_afresh = start is None and (is_plain_sum or not include_self)
    ids = groupings.in_range(ids, count, invalid)

    def fold(x: Tensor, keys: Any, rows: Tensor | None = None, weights: Any = None) -> Tensor:
        empty, wanted = (fill, dtype) if dtype.is_floating_point else (None, None)
        options = (rows, weights, None if is_plain_sum else empty, wanted, "drop", out, False, None)
        _core.segment_reduce(x, keys, count, _NAMES.get(reduce, reduce), axis, *options)
        return result

    stored_shape = resized(tuple(shape), axis, len(ids))
    is_stored = isinstance(values, Given) and values.tensor.shape == stored_shape
    if starts_afresh and is_stored:
        is_narrow = _width(shape, axis) * out.itemsize <= _NARROW_BYTES
        return fold(values.tensor, ids if is_narrow else groupings.plan_for(ids, count))
    rows, weights = _as_product(values, axis, reduce)
    if starts_afresh and rows is not None:
        return fold(rows.table, groupings.plan_for(ids, count), rows.index, weights)

    if start is None:
        result.fill_(fill)
    else:
        result.copy_(start)
    onto = (out, axis, reduce, include_self and not starts_afresh)
    if is_stored:
        _scatter(values.tensor, ids, *onto)
    else:
        _scatter_in_tiles(values, ids, *onto)
    return result


def _as_product(values: Any, axis: int, reduce: str) -> tuple[Gathered | None, Tensor | None]:
    """Return the rows and weights, if `segment_reduce` can compute the values from such."""
    rows, weights = values, None
    if isinstance(values, Step) and values.name == "mul.Tensor" and reduce in ("sum", "mean"):
        rows, scale = sorted(values.operands, key=lambda each: not isinstance(each, Gathered))
        if not isinstance(scale, Given) or math.prod(scale.tensor.shape[:axis]) != 1:
            return None, None
        weights = scale.tensor.reshape(scale.tensor.shape[axis:])
    is_float = weights is None or weights.is_floating_point()
    if isinstance(rows, Gathered) and rows.table.is_floating_point() and is_float:
        # A dropped row is a row of zeros, which keeps its place in the fold.
        return (None, None) if rows.invalid == "drop" else (rows, weights)
    return None, None


def _scatter(
    values: Tensor, ids: Tensor, out: Tensor, axis: int, reduce: str, include_self: bool
) -> None:
    shape = resized(out.shape, axis, len(ids))
    if math.prod(shape):
        index = ids.view(resized((1,) * out.ndim, axis, -1)).expand(shape)
        scatter_reduce(
            out, axis, index, values.expand(shape), reduce, include_self=include_self, out=out
        )


def _scatter_in_tiles(values: Any, ids: Tensor, out: Tensor, axis: int, *how: Any) -> None:
    """Each tile holds whole segments, so that their folds are not cut."""
    count = out.shape[axis]
    plan, read = groupings.plan_for(ids, count), evaluation.reader(values, axis)
    order, offsets = (plans.read_part(plan, each) for each in ("order", "offsets"))
    marks = torch.arange(0, len(order), _tile_length(out, out.shape, axis), device=order.device)
    cuts = torch.cat([torch.searchsorted(offsets, marks), marks.new_full((1,), count)])
    cuts = cuts.clamp_(max=count).unique_consecutive()
    bounds = zip(cuts.tolist(), offsets[cuts].tolist(), strict=True)
    for (first, begin), (last, end) in itertools.pairwise(bounds):
        positions = order[begin:end]
        part = out.narrow(axis, first, last - first)
        _scatter(read(positions), ids[positions] - first, part, axis, *how)


def _sum_expression(
    text: str,
    tensors: list[Tensor],
    shape: list[int],
    axis: int,
    result_shape: list[int],
    dtype: torch.dtype,
    first_summed: int,
) -> Tensor:
    """PyTorch sums each row in one order however many rows there are, if there are several."""
    result = tensors[0].new_empty(result_shape, dtype=dtype)
    read = evaluation.reader(evaluation.prepare(text, tensors, shape, axis), axis)
    length, out = shape[axis], result.view(shape[:first_summed])
    tiles = max(length // _tile_length(out, shape, axis), 1)
    for begin, end in itertools.pairwise(length * tile // tiles for tile in range(tiles + 1)):
        values = read(slice(begin, end)).expand(resized(tuple(shape), axis, end - begin))
        totals = values.contiguous().sum(list(range(first_summed, len(shape))))
        out.narrow(axis, begin, end - begin).copy_(totals)
    return result


def _dot_rows(
    text: str,
    tensors: list[Tensor],
    shape: list[int],
    axis: int,
    result_shape: list[int],
    dtype: torch.dtype,
    first_summed: int,
) -> Tensor:
    """Sum a product of two gathers in the order of a weight's gradient."""
    factors = [
        evaluation.prepare_gather(each, shape, axis) for each in leaves(from_text(text, tensors))
    ]
    outer, heads = math.prod(shape[:axis]), math.prod(shape[axis + 1 : first_summed])
    depth, operands = math.prod(shape[first_summed:]), []
    for table, _, index, _ in factors:
        operands += [table.to(dtype).reshape(outer, table.shape[axis], heads, depth), index]
    products = _core.dot(*operands, torch.promote_types(dtype, torch.float32))
    return products.to(dtype).view(result_shape)


def _look_up(positions: Tensor, index: Tensor, length: int, invalid: str) -> Tensor:
    """Return `index[positions]`, with `length` where either is dropped."""
    rows = groupings.in_range(index, length, invalid).long()
    shifted = torch.where(rows < 0, 0, rows - length)
    found = _core.gather_elements(shifted, positions.reshape(-1), 0, "drop")
    return found.view(positions.shape) + length


fold_expression = _define(
    f"fold_expression({_EXPRESSION}, Tensor ids, str invalid, str reduce, Tensor? start,"
    " float fill, bool include_self) -> Tensor",
    _fold_expression,
    _new_result,
)
sum_expression = _define(
    f"sum_expression({_EXPRESSION}, int first_summed) -> Tensor", _sum_expression, _new_result
)
dot_rows = _define(f"dot_rows({_EXPRESSION}, int first_summed) -> Tensor", _dot_rows, _new_result)
look_up = _define(
    "look_up(Tensor positions, Tensor index, SymInt length, str invalid) -> Tensor",
    _look_up,
    lambda positions, *_: positions.new_empty(positions.shape, dtype=torch.int64),
)
mm = _define("mm(Tensor a, Tensor b) -> Tensor", torch.mm, torch.mm)
