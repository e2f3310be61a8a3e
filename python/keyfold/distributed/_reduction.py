"""A row of the table of reductions, as steps on the ranks that hold rows and that own keys."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import _core
from .._derivatives.arithmetic import accumulator, share
from .._plan import Plan
from .._reductions import REDUCTIONS, Reduction
from .._scatter import scatter_nd
from .._segment import segment_reduce
from ..torch._ops.gradients import TOOLS
from ._agreement import Facts, agree
from ._blocks import Blocks
from ._groups import Groups
from ._owners import Owners, pick

_NOWHERE = 2**63 - 1


@dataclass
class Folder:
    """Folds this rank's rows, with those of all others, into a row for each key that it owns."""

    groups: Groups
    owners: Owners
    first_position: int  # Of this rank's rows, among all.

    def reduce(self, rule: Reduction, x: Tensor, weights: Tensor | None, empty: Tensor) -> Tensor:
        """`empty` is one row: the result for an empty segment."""
        if rule.gives_positions:
            result = self._positions(rule, x)
        else:
            working = _accumulator(rule, x.dtype, empty.dtype)
            if weights is not None and _may_not_fit(weights.dtype, working):
                weights = self._narrowed(x, weights, working)
            result = self.unrounded(rule, x, working, weights)
        result, unused = rounded(result, empty.dtype), (self.owners.totals == 0).nonzero()
        return scatter_nd(result, unused, empty.expand(len(unused), *x.shape[1:]), out=result)

    def unrounded(
        self, rule: Reduction, x: Tensor, working: torch.dtype, weights: Tensor | None = None
    ) -> Tensor:
        assert rule.combine is not None
        if _is_exact(rule, working):
            return self.in_any_order(x, rule.combine, working, weights)
        center, terms = self.terms(rule, x, working)
        total = self._blocks.fold(terms, weights, rule.combine, working)
        if rule.averages:
            sizes = self.owners.totals
            total = share(TOOLS, total, sizes.view(len(sizes), *[1] * (total.ndim - 1)))
        return _core.evaluate_finish(rule.name, total, center) if rule.has_finish else total

    def terms(
        self, rule: Reduction, x: Tensor, working: torch.dtype
    ) -> tuple[Tensor | None, Tensor]:
        """Return each owned key's center, if the rule has one, and what each row contributes."""
        center = (
            None if rule.center is None else self.unrounded(REDUCTIONS[rule.center], x, working)
        )
        if not rule.has_term:
            return center, x
        centers = None if center is None else self.spread(center)
        return center, _core.evaluate_term(rule.name, x.to(working), centers)

    def in_any_order(
        self, x: Tensor, reduce: str, dtype: torch.dtype, weights: Tensor | None = None
    ) -> Tensor:
        """Reduce to the owned keys where order changes nothing, so one row for each key travels."""
        return self.owners.combine(self._locally(x, reduce, dtype, weights), reduce)

    def spread(self, per_owned_key: Tensor) -> Tensor:
        """Return, for each of this rank's rows, its key's row; zeros if it was dropped."""
        return pick(self.owners.fetch(per_owned_key), self.groups.slots)

    def total(self, rows: Tensor) -> Tensor:
        """Sum the rows by key. It is the adjoint of `spread`."""
        working = accumulator(TOOLS, rows.dtype)
        return self.unrounded(REDUCTIONS["sum"], rows, working).to(rows.dtype)

    def _narrowed(self, x: Tensor, weights: Tensor, working: torch.dtype) -> Tensor:
        """Convert the weights now, while a rank that finds one too large can tell the others."""
        problem = None
        try:
            self._locally(x, "sum", working, weights)
        except ValueError as error:
            problem = error
        agree(self.owners.ranks, "", Facts(), problem)
        return weights.to(working)

    @functools.cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.groups, self.owners)

    def _locally(
        self, x: Tensor, reduce: str, dtype: torch.dtype | None, weights: Tensor | None = None
    ) -> Tensor:
        order, runs = self.groups.order, self.groups.runs
        weights = None if weights is None else pick(weights, order)
        return segment_reduce(x, runs, None, reduce, rows=order, weights=weights, dtype=dtype)

    def _positions(self, rule: Reduction, x: Tensor) -> Tensor:
        extreme = str(rule.center)
        here = self._locally(x, extreme, None)
        overall = self.owners.fetch(self.owners.combine(here, extreme))
        wins = (here == overall) | here.isnan()
        positions = self.groups.order[self._locally(x, rule.name, None)] + self.first_position
        return self.owners.combine(positions.masked_fill_(~wins, _NOWHERE), "min")


def _is_exact(rule: Reduction, dtype: torch.dtype) -> bool:
    """Tell whether nothing is rounded, so that the order does not matter."""
    return rule.combine in ("min", "max") or not (dtype.is_floating_point or dtype.is_complex)


def _may_not_fit(weights: torch.dtype, working: torch.dtype) -> bool:
    if not (working.is_floating_point or working.is_complex):
        return weights not in (working, torch.bool)
    return bool(weights.to_real() == torch.float64 and working.to_real() == torch.float32)


def _accumulator(rule: Reduction, values: torch.dtype, result: torch.dtype) -> torch.dtype:
    if _is_exact(rule, result):
        return result
    if not (values.is_floating_point or values.is_complex):
        values = torch.float64 if rule.is_inexact else torch.float32
    return accumulator(TOOLS, values, result)


def rounded(values: Tensor, dtype: torch.dtype) -> Tensor:
    if values.dtype != torch.float64 or dtype.itemsize != 2:
        return values.to(dtype)
    # PyTorch would round twice, through float32. The maximum of one value is that value.
    singly = Plan.from_offsets(torch.arange(len(values) + 1, device=values.device))
    return segment_reduce(values, singly, None, "max", dtype=dtype)
