"""ATen's operators, written on keyfold's.

They run below autograd, so they call the extension directly. None calls an ATen operator that is
replaced here, and none writes to an operand before it has accepted the call.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import _core
from .._indices import identity, resized, unexpanded
from .operands import (
    FLOAT_TYPES,
    INDEX_TYPES,
    INTEGER_TYPES,
    NUMBER_TYPES,
    REAL_TYPES,
    destination,
    never_waits,
    require,
    require_in_range,
    rule_for,
)

_REDUCTIONS = {"sum": "sum", "mean": "sum", "prod": "prod", "amin": "min", "amax": "max"}


def index_add(
    data: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: complex = 1,
    out: Tensor | None = None,
) -> Tensor:
    dim = _axis(dim, data)
    require(data.dtype in NUMBER_TYPES and index.ndim <= 1)
    require(source.shape == resized(data.shape, dim, index.numel()))
    require_in_range(index, data, dim)
    out = destination(out, data, data.dtype, index, source)
    if alpha != 1:
        source = source * _scale(alpha, data.dtype)
    strides = resized((0,) * data.ndim, dim, index.stride(0) if index.ndim else 0)
    _scatter(data, dim, index.as_strided(source.shape, strides), source, "sum", out)
    return out


def scatter_add(
    data: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    return scatter_reduce(data, dim, index, src, "sum", out=out)


def scatter_reduce(
    data: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    dim = _axis(dim, data)
    require(reduce in _REDUCTIONS and src.dtype == data.dtype and src.device == data.device)
    require(data.dtype in (NUMBER_TYPES if reduce == "sum" else REAL_TYPES))
    require(index.ndim == src.ndim == data.ndim and index.numel() > 0)
    reach = resized(index.shape, dim, data.shape[dim])
    updates, start = _corner(src, index.shape), _corner(data, reach)
    require_in_range(unexpanded(index, dim), data, dim)
    out = destination(out, data, data.dtype, index, src)
    if out is not data and (start is not data or not include_self):
        out.copy_(data)
    target = start if out is data else _corner(out, reach)
    if not include_self:
        start = _forget(target, dim, index, identity(_REDUCTIONS[reduce], data.dtype))
    if reduce == "mean":
        _average(start, dim, index, updates, include_self, target)
    else:
        _scatter(start, dim, index, updates, _REDUCTIONS[reduce], target)
    return out


def index_put_(
    data: Tensor,
    indices: list[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    require(accumulate and data.dtype in NUMBER_TYPES)
    destination(data, data, data.dtype, values, *(each for each in indices if each is not None))
    by_axis = _indices_by_axis(data, indices)
    axes, leading = list(by_axis), list(range(len(by_axis)))
    try:
        columns = torch.broadcast_tensors(*by_axis.values())
        target = data.movedim(axes, leading)
        # The indices' shape stands where the indexed axes did if they are adjacent, else first.
        place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        rest, rank = target.shape[len(axes) :], columns[0].ndim
        updates = values.expand((*rest[:place], *columns[0].shape, *rest[place:]))
    except RuntimeError as error:
        raise ValueError("the indices and the values do not broadcast") from error
    if place:
        updates = updates.movedim(list(range(place, place + rank)), list(range(rank)))
    if values.ndim == 0 and values.device != data.device:
        updates = data.new_full((), values.item(), dtype=values.dtype).expand(updates.shape)
    tuples = columns[0].unsqueeze(-1) if len(axes) == 1 else torch.stack(columns, -1)
    lengths = zip(columns, target.shape, strict=False)
    invalid = rule_for(*((column, -length, length) for column, length in lengths))
    _core.scatter_nd(target, tuples, updates, "sum", invalid, target)
    return data


def put_(data: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    require(accumulate and data.dtype in NUMBER_TYPES and index.dtype == torch.int64)
    require(index.numel() == source.numel() and index.device == data.device)
    destination(data, data, source.dtype, index, source)
    flat = data.contiguous().view(-1)
    invalid = rule_for((index, -len(flat), len(flat)))
    _core.scatter_nd(flat, index.reshape(-1, 1), source.reshape(-1), "sum", invalid, flat)
    return data if data.is_contiguous() else data.copy_(flat.view(data.shape))


def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    require(x.dtype in INTEGER_TYPES and x.ndim == 1 and len(x) > 0)
    if weights is not None and weights.dtype != torch.float32:
        require(weights.dtype in REAL_TYPES)
        weights = weights.double()
    return _core.bincount(x, weights, minlength, None, None).clone()


def cumsum(
    x: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    dim = _axis(dim, x)
    if dtype is None and out is not None:
        dtype = out.dtype
    elif dtype is None:
        dtype = x.dtype if x.is_floating_point() or x.is_complex() else torch.int64
    require(dtype in NUMBER_TYPES and (x.dtype in NUMBER_TYPES or x.dtype == torch.bool))
    out = destination(out, x, dtype)
    # PyTorch converts each element first, which only matters where that can change its value.
    if x.dtype != dtype and not (dtype == torch.int64 and x.dtype in {*INTEGER_TYPES, torch.bool}):
        x = x.to(dtype)
    _core.cumulative(x, "sum", dim, False, False, None, None, dtype, out, None, None, False)
    return out


def embedding_dense_backward(
    grad: Tensor, indices: Tensor, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    require(grad.dtype in FLOAT_TYPES and indices.dtype in INDEX_TYPES)
    require(grad.ndim > 0 and grad.shape[:-1] == indices.shape)
    require(num_weights >= 0)
    out = grad.new_empty((num_weights, grad.shape[-1]))
    reduce = "mean" if scale_grad_by_freq else "sum"
    _core.segment_reduce(
        grad.reshape(indices.numel(), grad.shape[-1]),
        indices.reshape(-1),
        num_weights,
        reduce,
        0,
        None,
        None,
        None,
        None,
        rule_for((indices, 0, num_weights)),
        out,
        False,
        None,
    )
    if 0 <= padding_idx < num_weights:
        out[padding_idx].zero_()
    return out


def _axis(dim: int, tensor: Tensor) -> int:
    require(-tensor.ndim <= dim < tensor.ndim)
    return int(dim % tensor.ndim)


def _scale(alpha: complex, dtype: torch.dtype) -> complex:
    if dtype in INTEGER_TYPES:
        require(type(alpha) is int and torch.iinfo(dtype).min <= alpha <= torch.iinfo(dtype).max)
    else:
        require(dtype.is_complex or type(alpha) in (int, float))
    return alpha


def _corner(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return the leading part of that shape, which is all that a smaller index reaches."""
    if tensor.shape == shape:
        return tensor
    require(all(have >= want for have, want in zip(tensor.shape, shape, strict=True)))
    return tensor.as_strided(shape, tensor.stride())


def _scatter(
    start: Tensor, dim: int, index: Tensor, updates: Tensor, reduce: str, out: Tensor
) -> None:
    """Fold `updates` at a checked index. Where it is only expanded, keyfold moves whole rows."""
    _core.scatter_elements(start, index, updates, reduce, dim, "drop", out)


def _forget(target: Tensor, dim: int, index: Tensor, value: float) -> Tensor:
    """Overwrite the elements that the index names, so that their old values take no part."""
    named = unexpanded(index, dim)
    if named.numel() != index.shape[dim]:
        return target.scatter_(dim, index, value)
    named = named.reshape(-1)
    if len(named) > target.shape[dim] and not never_waits(named):
        named = _core.int_bincount(named, 0, target.shape[dim], None, "drop").nonzero().view(-1)
    return target.index_fill_(dim, named.long(), value)


def _average(
    start: Tensor, dim: int, index: Tensor, updates: Tensor, include_self: bool, out: Tensor
) -> None:
    named = unexpanded(index, dim)
    shape = resized(named.shape, dim, out.shape[dim])
    counts = named.new_full(shape, int(include_self), dtype=torch.int64)
    _scatter(counts, dim, named, counts.new_ones(()).expand(named.shape), "sum", counts)
    totals = out
    if out.is_floating_point() and out.itemsize < 4:  # Round once, after the division.
        totals = start = start.float()
        updates = updates.float()
    _scatter(start, dim, index, updates, "sum", totals)
    rounding = None if out.is_floating_point() else "floor"
    torch.div(totals, counts.clamp_(min=1), rounding_mode=rounding, out=out)


def _indices_by_axis(data: Tensor, indices: list[Tensor | None]) -> dict[int, Tensor]:
    """Return the integer index of each indexed axis. A mask indexes as many axes as it has."""
    by_axis, axis = {}, 0
    for index in indices:
        if index is None:
            axis += 1
            continue
        require(index.device == data.device or index.is_cpu)
        if index.dtype == torch.bool:
            require(index.ndim > 0 and index.shape == data.shape[axis : axis + index.ndim])
            columns = index.nonzero().unbind(1)
        else:
            require(index.dtype in INDEX_TYPES)
            columns = (index,)
        for column in columns:
            by_axis[axis] = column.to(data.device)
            axis += 1
    require(by_axis and axis <= data.ndim)
    return by_axis


def _in_place(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda data, *args, **kwargs: kernel(data, *args, **kwargs, out=data)


KERNELS: dict[str, Callable[..., Any]] = {
    "index_add": index_add,
    "index_add_": _in_place(index_add),
    "index_add.out": index_add,
    "scatter_add": scatter_add,
    "scatter_add_": _in_place(scatter_add),
    "scatter_add.out": scatter_add,
    "scatter_reduce.two": scatter_reduce,
    "scatter_reduce_.two": _in_place(scatter_reduce),
    "scatter_reduce.two_out": scatter_reduce,
    # Every form of index_put ends here, and so does the backward pass of indexing.
    "_index_put_impl_": index_put_,
    # So do `put`, and the backward pass of `take`, here.
    "put_": put_,
    "bincount": bincount,
    "cumsum": cumsum,
    "cumsum_": _in_place(cumsum),
    "cumsum.out": cumsum,
    "embedding_dense_backward": embedding_dense_backward,
}
