"""Each reduction as steps on the ranks that hold the rows and on those that own the keys."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._autograd.arithmetic import accumulator, share
from .._plan import Plan
from .._scan import Body, fuse, scan
from .._scatter import scatter_nd
from .._segment import segment_reduce
from ._blocks import Blocks
from ._groups import Groups
from ._owners import Owners, pick

_NOWHERE = 2**63 - 1

# PyTorch's exp and log differ from keyfold's in their last bits. A fused body has keyfold's.
_shifted_exp = fuse(lambda x, shift: (np.exp(x - shift),))
_shifted_log = fuse(lambda total, shift: (shift + np.log(total),))


@dataclass
class Reduction:
    groups: Groups
    owners: Owners
    reduce: str
    empty: Tensor  # One row: the result for an empty segment.
    first_position: int  # Of this rank's rows, among all.

    def run(self, x: Tensor, weights: Tensor | None) -> Tensor:
        """Return the rows of the result that this rank owns."""
        result = _rounded(self._unrounded(x, weights), self.empty.dtype)
        unused = (self.owners.totals == 0).nonzero()
        return scatter_nd(result, unused, self.empty.expand(len(unused), *x.shape[1:]), out=result)

    def _unrounded(self, x: Tensor, weights: Tensor | None) -> Tensor:
        if self.reduce.startswith("arg"):
            return self._positions(x)
        if self.reduce in ("min", "max"):
            return self.in_any_order(x, self.reduce, self.empty.dtype)
        if not (self.empty.is_floating_point() or self.empty.is_complex()):
            return self.in_any_order(x, self.reduce, self.empty.dtype, weights)
        working = self.accumulator(x)
        if self.reduce == "logsumexp":
            shifts, _, totals = self.exponentials(x)
            return _apply(_shifted_log, totals, shifts)
        if self.reduce == "mean":
            return self.per_contribution(self._blocks.fold(x, weights, "sum", working))
        return self._blocks.fold(x, weights, self.reduce, working)

    def accumulator(self, x: Tensor) -> torch.dtype:
        if x.is_floating_point() or x.is_complex():
            return accumulator(x.dtype, self.empty.dtype)
        becomes_float64 = self.reduce in ("mean", "logsumexp")
        return accumulator(torch.float64 if becomes_float64 else torch.float32, self.empty.dtype)

    def per_contribution(self, per_owned_key: Tensor) -> Tensor:
        totals = self.owners.totals
        return share(per_owned_key, totals.view(len(totals), *[1] * (per_owned_key.ndim - 1)))

    def in_any_order(
        self, x: Tensor, reduce: str, dtype: torch.dtype, weights: Tensor | None = None
    ) -> Tensor:
        """Reduce to the owned keys where order changes nothing, so one row for each key travels."""
        return self.owners.combine(self._locally(x, reduce, dtype, weights), reduce)

    def spread(self, per_owned_key: Tensor) -> Tensor:
        """Return, for each of this rank's rows, its key's row; zeros if it was dropped."""
        return pick(self.owners.fetch(per_owned_key), self.groups.slots)

    def exponentials(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each owned key's shift, each row's exp(x - shift), and each owned key's sum."""
        working = self.accumulator(x)
        largest = self.in_any_order(x, "max", working)
        shifts = largest.masked_fill_(largest.isinf(), 0)
        terms = _apply(_shifted_exp, x.to(working), self.spread(shifts))
        return shifts, terms, self._blocks.fold(terms, None, "sum", working)

    @functools.cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.groups, self.owners)

    def _locally(
        self, x: Tensor, reduce: str, dtype: torch.dtype | None, weights: Tensor | None = None
    ) -> Tensor:
        order, runs = self.groups.order, self.groups.runs
        weights = None if weights is None else pick(weights, order)
        return segment_reduce(x, runs, None, reduce, rows=order, weights=weights, dtype=dtype)

    def _positions(self, x: Tensor) -> Tensor:
        extreme = self.reduce.removeprefix("arg")
        here = self._locally(x, extreme, None)
        overall = self.owners.fetch(self.owners.combine(here, extreme))
        wins = (here == overall) | here.isnan()
        positions = self.groups.order[self._locally(x, self.reduce, None)] + self.first_position
        return self.owners.combine(positions.masked_fill_(~wins, _NOWHERE), "min")


def _apply(body: Body, values: Tensor, shifts: Tensor) -> Tensor:
    _, (result,) = scan(body, (), (values.reshape(1, -1), shifts.reshape(1, -1)))
    return result.view(values.shape)


def _rounded(values: Tensor, dtype: torch.dtype) -> Tensor:
    if values.dtype != torch.float64 or dtype.itemsize != 2:
        return values.to(dtype)
    # PyTorch would round twice, through float32. The maximum of one value is that value.
    singly = Plan.from_offsets(torch.arange(len(values) + 1, device=values.device))
    return segment_reduce(values, singly, None, "max", dtype=dtype)
