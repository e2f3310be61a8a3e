"""The reverse-mode rule of each operation, written in the operations of a fused body.

At ties, kinks and poles they choose what PyTorch chooses. Factors that do not depend on the
gradient are formed first, because the interpreter computes those for many steps at once.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import arithmetic, arrangement, special
from .arithmetic import where

Shape = tuple[int, ...]


class Site(NamedTuple):
    """An operation that a gradient has reached. 16-bit floats are here as float32."""

    grad: Any
    result: Any
    operands: Sequence[Any]
    attributes: Any
    position: int
    """The operand whose gradient is wanted."""

    @property
    def x(self) -> Any:
        return self.operands[self.position]

    @property
    def other(self) -> Any:
        return self.operands[1 - self.position]


class Product(NamedTuple):
    """A gradient that `combine` makes of `factors`. Given those of all steps, it sums over them."""

    factors: tuple[Any, ...]
    combine: Callable[..., Any]


class Piece(NamedTuple):
    """A gradient that is zero but for a run along one axis."""

    axis: int
    start: int
    values: Any


def reshaped(x: Any, shape: Sequence[int]) -> Any:
    return x if list(x.lengths) == list(shape) else arrangement.reshape(x, shape)


def spread(x: Any, shape: Sequence[int]) -> Any:
    return x if list(x.lengths) == list(shape) else arrangement.broadcast_to(x, shape)


def zeros(like: Any, shape: Sequence[int]) -> Any:
    return spread(like.graph.cast(0, like.kind), shape)


def _repeated_axes(lengths: Sequence[int], shape: Shape) -> list[int]:
    """Return the axes along which `shape` is repeated when it is broadcast to `lengths`."""
    padded = (1,) * (len(lengths) - len(shape)) + shape
    return [axis for axis, length in enumerate(lengths) if padded[axis] != length]


def summed_to(x: Any, shape: Shape) -> Any:
    axes = _repeated_axes(x.lengths, shape)
    return reshaped(x.sum(axes) if axes else x, shape)


def joined(pieces: Sequence[Piece], length: int) -> Any:
    """Lay pieces side by side, which are in order and do not overlap, with zeros in the gaps."""
    axis, _, like = pieces[0]
    row, end = [], 0
    for _, start, values in (*pieces, Piece(axis, length, None)):
        if start > end:
            row.append(zeros(like, (*like.shape[:axis], start - end, *like.shape[axis + 1 :])))
        if values is not None:
            row.append(values)
            end = start + values.shape[axis]
    return row[0] if len(row) == 1 else arrangement.concatenate(row, axis)


def _slice(site: Site) -> Piece:
    axis, values = site.attributes[0] % site.x.ndim, site.grad
    chosen = range(site.x.shape[axis])[slice(*site.attributes[1:])]
    if chosen.step < 0:
        chosen, values = chosen[::-1], arrangement.flip(values, axis)
    if chosen.step > 1 and len(chosen) > 1:
        lengths = list(values.shape)
        lengths[axis] *= chosen.step
        rows = joined([Piece(axis + 1, 0, arrangement.expand_dims(values, axis + 1))], chosen.step)
        span = slice(chosen[-1] - chosen[0] + 1)
        values = arrangement.sliced(reshaped(rows, lengths), axis, span)
    return Piece(axis, chosen[0], values)


def parts(grad: Any, operands: Sequence[Any], axis: int) -> list[Any]:
    """The rule of `concatenate`, for all its operands at once, since they may be many."""
    ends = itertools.accumulate(each.shape[axis] for each in operands[:-1])
    return arrangement.split(grad, list(ends), axis)


def _transpose(site: Site) -> Any:
    axes = [each % site.x.ndim for each in site.attributes]
    return arrangement.transpose(site.grad, np.argsort(axes).tolist() if axes else None)


def _contract(left: Any, right: Any, matrices: Shape, shape: Shape, flips: Sequence[bool]) -> Any:
    """Multiply matrices, each perhaps transposed first, and sum the products to `matrices`.

    The batch axes that are summed away join the inner axis, so that each element is one fold.
    """
    left, right = (x.mT if flip else x for x, flip in zip((left, right), flips, strict=True))
    rank = left.ndim - 2
    if summed := _repeated_axes(left.lengths[:rank], matrices[:-2]):
        kept = [axis for axis in range(rank) if axis not in summed]
        batch = [left.lengths[axis] for axis in kept]
        left, right = (
            x.transpose(*kept, *summed, rank, rank + 1).reshape(*batch, -1, x.lengths[-1])
            for x in (left.mT, right)
        )
        left = left.mT
    return reshaped(left @ right, shape)


def _matmul(site: Site) -> Product:
    a, b = site.operands
    a, b = (a[None] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    grad = reshaped(site.grad, (*batch, a.shape[-2], b.shape[-1]))
    own, other = (b, a) if site.position else (a, b)
    other = spread(other, (*batch, *other.shape[-2:]))
    factors, flips = (
        ((other, grad), (True, False)) if site.position else ((grad, other), (False, True))
    )
    combine = functools.partial(_contract, matrices=own.shape, shape=site.x.shape, flips=flips)
    return Product(factors, combine)


def _reduced_axes(site: Site) -> list[int]:
    rank = site.x.ndim
    return (
        [each % rank for each in site.attributes[1:]]
        if site.attributes[1:] and rank
        else [*range(rank)]
    )


def _with_axes(site: Site, value: Any) -> Any:
    """Give a value that is shaped like a reduction's result the axes that were reduced."""
    axes = _reduced_axes(site)
    return reshaped(value, [1 if axis in axes else n for axis, n in enumerate(site.x.shape)])


def _sum(site: Site) -> Any:
    return spread(_with_axes(site, site.grad), site.x.shape)


def _mean(site: Site) -> Any:
    return _sum(site._replace(grad=site.grad / (site.x.size // site.grad.size)))


def _shared(site: Site, counts_nan: bool) -> Any:
    """The elements that equal the result share its gradient evenly."""
    is_tied = site.x == _with_axes(site, site.result)
    mask = (is_tied | (site.x != site.x) if counts_nan else is_tied).astype(site.x.kind)
    share = _with_axes(site, site.grad) / mask.sum(_reduced_axes(site), keepdims=True)
    return where(mask, share, 0) if counts_nan else share * mask


def _first(site: Site) -> Any:
    if site.x.ndim == 0:
        return site.grad
    (axis,) = _reduced_axes(site)
    first = arithmetic.first_position(site.x, _with_axes(site, site.result), axis, True)
    return where(arithmetic.positions(site.x, axis) == first, _with_axes(site, site.grad), 0)


def _softmax(site: Site) -> Any:
    total = (site.grad * site.result).sum(site.attributes or None, keepdims=True)
    return (site.grad - total) * site.result


def _zero(site: Site) -> Any:
    return zeros(site.grad, site.x.shape)


def _power(site: Site) -> Any:
    base, exponent = site.operands
    if site.position == 0:
        return where(exponent == 0, 0, site.grad * (exponent * base ** (exponent - 1)))
    return site.grad * where((base == 0) & (exponent >= 0), 0, site.result * np.log(base))


def _raise_to(site: Site) -> Any:
    (exponent,) = site.attributes
    if exponent in (0, 1):
        return site.grad if exponent else _zero(site)
    lower = exponent - 1
    power = site.x if lower == 1 else site.x * site.x if lower == 2 else site.x**lower
    return site.grad * (
        exponent * site.x.graph.explain(power, "raise to", site.x, attributes=[lower])
    )


def _chosen(site: Site, loses: Any, ties: Any) -> Any:
    half, one = (site.grad.graph.cast(each, site.grad.kind) for each in (0.5, 1))
    return where(loses, 0, site.grad * where(ties, half, one))


def _clip(site: Site) -> Any:
    x, low, high = site.operands
    is_open = low < high
    if site.position == 0:
        return _chosen(site, (x < low) | (x > high), ((x == low) | (x == high)) & is_open)
    wins = (x < low) & (low <= high) if site.position == 1 else (x > high) | (high < low)
    ties = (x == site.x) & is_open
    return _chosen(site, ~(wins | ties), ties)


def _clamp(site: Site) -> Any:
    low, high = site.attributes
    grad = site.grad if low is None else where(site.x > low, site.grad, 0)
    return grad if high is None else where(site.x < high, grad, 0)


def _silu(site: Site) -> Any:
    gate: Any = arithmetic.sigmoid(site.x)
    return site.grad * (gate * (1 + site.x * (1 - gate)))


def _softplus(site: Site) -> Any:
    beta, threshold = site.attributes
    scaled = site.x * beta
    gate = arithmetic.sigmoid(scaled)
    flat = where(scaled > threshold, 1, gate)
    return site.grad * where(scaled < threshold, gate, flat.graph.explain(flat, "detach", flat))


def _where(site: Site) -> Any:
    branches = (site.grad, 0) if site.position == 1 else (0, site.grad)
    return where(site.operands[0], *branches)


def _sign(x: Any) -> Any:
    return (x > 0).astype(x.kind) - (x < 0).astype(x.kind)


RULES: dict[str, Callable[[Site], Any]] = {
    **dict.fromkeys(("add", "broadcast"), lambda s: s.grad),
    **dict.fromkeys(("floor", "ceil", "floor_divide", "sign"), _zero),
    **dict.fromkeys(("reshape", "expand_dims", "squeeze"), lambda s: reshaped(s.grad, s.x.shape)),
    **dict.fromkeys(("min", "max"), functools.partial(_shared, counts_nan=False)),
    **dict.fromkeys(("whole min", "whole max"), functools.partial(_shared, counts_nan=True)),
    **dict.fromkeys(("first min", "first max"), _first),
    "cast": lambda s: s.grad.astype(s.x.kind),
    "negative": lambda s: -s.grad,
    "absolute": lambda s: s.grad * _sign(s.x),
    "sqrt": lambda s: s.grad / (2 * s.result),
    "exp": lambda s: s.grad * s.result,
    "log": lambda s: s.grad / s.x,
    "log1p": lambda s: s.grad / (s.x + 1),
    "tanh": lambda s: s.grad * (1 - s.result * s.result),
    "sigmoid": lambda s: s.grad * ((1 - s.result) * s.result),
    "subtract": lambda s: -s.grad if s.position else s.grad,
    "multiply": lambda s: s.grad * s.other,
    "divide": lambda s: s.grad * -(s.other / s.x / s.x) if s.position else s.grad / s.other,
    "remainder": lambda s: s.grad * -(s.other // s.x) if s.position else s.grad,
    "minimum": lambda s: _chosen(s, s.x > s.other, s.x == s.other),
    "maximum": lambda s: _chosen(s, s.x < s.other, s.x == s.other),
    "logaddexp": lambda s: s.grad * arithmetic.sigmoid(s.x - s.other),
    "relu": lambda s: where(s.x <= 0, 0, s.grad),
    "normal_cdf": lambda s: s.grad * (special.bell(s.x) * (1 / math.sqrt(2 * math.pi))),
    "raise to": _raise_to,
    **{each.__name__[1:]: each for each in (_power, _where, _clip, _clamp, _silu, _softplus)},
    **{each.__name__[1:]: each for each in (_sum, _mean, _softmax, _matmul)},
    **{each.__name__[1:]: each for each in (_transpose, _slice)},
}
"""Each returns a Product, a Piece, or a value that is still to be summed to the operand's shape.

A complex gradient travels as its conjugate, for which the rules are those of real numbers.
"""
