"""torch_scatter's index tensors and pointers as keyfold's ids."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..._count import int_bincount
from ..._plan import Plan
from ..._scatter import gather_elements, scatter_elements
from ..._segment import segment_reduce, segment_softmax
from ..._types import ReduceName
from ...torch import _private
from ...torch._indices import check_integers, resized, unexpanded
from ._reading import checked_index, implied_size
from ._tracing import agree, is_stored, is_traced, surely


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expand `src` like `other`: a vector lies along `dim`, anything else on the leading axes."""
    before = dim % other.dim() if src.dim() == 1 else 0
    after = other.dim() - src.dim() - before
    return src.reshape([1] * before + list(src.shape) + [1] * after).expand(other.shape)


def check_dim(where: str, dim: int, src: Tensor) -> int:
    if not -src.ndim <= dim < src.ndim:
        raise IndexError(
            f"{where}: dim is {dim} but src has rank {src.ndim}; "
            f"it must lie in [{-src.ndim}, {src.ndim})"
        )
    return operator.index(dim % src.ndim)


def last_axis(where: str, argument: str, index: Tensor, src: Tensor) -> int:
    if not 0 < index.ndim <= src.ndim:
        raise ValueError(
            f"{where}: {argument} has rank {index.ndim}; it must have from 1 to {src.ndim} axes, "
            "as many as src at most"
        )
    return int(index.ndim - 1)


def check_out(where: str, out: Tensor | None, shape: tuple[int, ...], src: Tensor) -> None:
    if out is None:
        return
    if out.ndim != len(shape) or not all(map(agree, out.shape, shape)):
        raise ValueError(f"{where}: out has the shape {tuple(out.shape)}; it must be {shape}")
    if (out.dtype, out.device) != (src.dtype, src.device):
        raise TypeError(
            f"{where}: out is {out.dtype} on {out.device}; "
            f"it must be {src.dtype} on {src.device}, as src is"
        )


def spread(where: str, argument: str, index: Tensor, shape: tuple[int, ...], dim: int) -> Tensor:
    """Give `index` the rank of `shape`, and length 1 on every axis along which it is constant."""
    check_integers(where, argument, index)
    before = dim if index.ndim == 1 else 0
    lengths = [1] * before + list(index.shape) + [1] * (len(shape) - index.ndim - before)
    if len(lengths) > len(shape) or not all(map(_broadcasts, lengths, shape)):
        raise ValueError(
            f"{where}: {argument} has the shape {tuple(index.shape)}; it must broadcast to "
            f"{tuple(shape)}, a vector along axis {dim} and any other along the leading axes"
        )
    index = index.reshape(lengths)
    if surely(lengths[dim] == 1):
        index = index.expand(resized(tuple(lengths), dim, shape[dim]))
    return _unexpanded(index, dim)


def _broadcasts(length: int, wanted: int) -> bool:
    return surely(length == 1) or agree(length, wanted)


def _unexpanded(index: Tensor, dim: int) -> Tensor:
    if not is_traced(index):
        return unexpanded(index, dim)
    if is_stored():
        return index
    # A graph would keep the strides and the offset that `unexpanded` gives to `as_strided`.
    for axis, stride in enumerate(index.stride()):
        if axis != dim and surely(stride == 0) and surely(index.shape[axis] > 1):
            index = index.narrow(axis, 0, 1)
    return index


def _given_size(dim_size: int | Tensor) -> int:
    """Return an integer, which in a graph may be symbolic."""
    if isinstance(dim_size, (int, torch.SymInt)):
        return dim_size
    if not (isinstance(dim_size, Tensor) and torch.compiler.is_compiling()):
        return int(dim_size)
    size = dim_size.long().item()
    _private.check(size >= 0)
    return size


def _varying_axes(index: Tensor, dim: int) -> list[int]:
    return [axis for axis, n in enumerate(index.shape) if axis == dim or not surely(n == 1)]


def _divisor(size: int, like: Tensor) -> int | Tensor:
    """Return `size`, but 1 for 0. A tracer would simplify `max` away, as it takes no size for 0."""
    return like.new_full((), size).clamp(min=1) if torch.compiler.is_compiling() else max(size, 1)


@dataclass(frozen=True)
class Segments:
    """Where each element of a source goes along `dim`, in a result of that `shape`.

    `ids` covers the axes from `first` to `last` along which the index varies, and numbers the
    places on those axes of the result. For a column that is the index itself, so rows move whole.
    """

    ids: Tensor | Plan
    first: int
    last: int
    dim: int
    shape: tuple[int, ...]
    index: Tensor | None = None  # As `spread` returns it.
    invalid: str = "raise"

    @classmethod
    def of_index(
        cls,
        where: str,
        src: Tensor,
        index: Tensor,
        dim: int,
        out: Tensor | None,
        dim_size: int | None,
        shows_size: bool = True,
    ) -> "Segments":
        dim = check_dim(where, dim, src)
        shaped = spread(where, "index", index, src.shape, dim)
        if out is not None and out.ndim == src.ndim:
            dim_size = out.shape[dim]
        if dim_size is None:
            size = implied_size(where, shaped, 1, "dim_size" if shows_size else None)
        else:
            size = _given_size(dim_size)
        shape = resized(src.shape, dim, size)
        check_out(where, out, shape, src)
        # A reduction checks a column itself; a scatter would wrap it, and flat ids would alias.
        if out is not None or len(_varying_axes(shaped, dim)) > 1:
            shaped = checked_index(where, shaped, size)
        elif index.ndim == 1 and surely(index.shape[0] == src.shape[dim]):
            return cls(index, dim, dim + 1, dim, shape, shaped)
        return cls.of_spread(shaped, dim, shape)

    @classmethod
    def of_spread(cls, index: Tensor, dim: int, shape: tuple[int, ...]) -> "Segments":
        axes = _varying_axes(index, dim)
        first, last = axes[0], axes[-1] + 1
        ids = index.reshape(index.shape[first:last])
        if last - first > 1:
            ids = ids.long() * math.prod(shape[dim + 1 : last])
            for axis in set(range(first, last)) - {dim}:
                steps = torch.arange(shape[axis], device=ids.device)
                steps = steps * math.prod(shape[axis + 1 : last])
                ids = ids + steps.view([shape[axis]] + [1] * (last - 1 - axis))
        return cls(ids, first, last, dim, shape, index)

    @property
    def count(self) -> int:
        return math.prod(self.shape[self.first : self.last])

    def reduce(self, src: Tensor, reduce: ReduceName) -> Tensor:
        flat = self._run(segment_reduce, src, reduce)
        return flat if self.last - self.first == 1 else flat.reshape(self.shape)

    def softmax(self, src: Tensor) -> Tensor:
        return self._run(segment_softmax, src)

    def _run(self, function: Callable[..., Tensor], src: Tensor, *reduce: ReduceName) -> Tensor:
        try:
            return function(
                src, self.ids, self.count, *reduce, axis=self.first, invalid=self.invalid
            )
        except IndexError as error:  # torch_scatter has no such argument to advise.
            raise IndexError(str(error).partition(", or pass invalid")[0]) from None

    def sizes(self) -> Tensor:
        """Return how many elements each segment has, in a shape that broadcasts to the result."""
        ids = self.ids
        counts = ids.counts if isinstance(ids, Plan) else int_bincount(ids, 0, self.count, "int64")
        return counts.view(
            self.shape[self.first : self.last] + (1,) * (len(self.shape) - self.last)
        )

    def positions(self, src: Tensor, reduce: ReduceName) -> Tensor:
        """Return where along `dim` each first "min" or "max" is; `src`'s length if nowhere."""
        length = src.shape[self.dim]
        # In a graph the call reads `src` itself, so that a gather before it can be fused.
        flat = self.reduce(src if torch.compiler.is_compiling() else src.detach(), f"arg{reduce}")
        empty = flat < 0
        if self.last - self.first > 1:
            inner = math.prod(src.shape[self.dim + 1 : self.last])
            flat = flat // _divisor(inner, flat) % _divisor(length, flat)
        return flat.masked_fill_(empty, length)

    def fold_onto(self, start: Tensor, src: Tensor, reduce: ReduceName) -> Tensor:
        assert self.index is not None
        return scatter_elements(start, self.index.expand(src.shape), src, reduce, axis=self.dim)

    def gather(self, result: Tensor) -> Tensor:
        """Return, for each element of the source, its segment's element of `result`."""
        assert self.index is not None
        shape = resized(self.shape, self.dim, self.index.shape[self.dim])
        return gather_elements(result, self.index.expand(shape), axis=self.dim)
