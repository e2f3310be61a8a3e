"""A row of the table of reductions, as steps on the ranks that hold rows and that own keys."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._derivatives.arithmetic import accumulator, share
from .._reductions import REDUCTIONS, Reduction
from .._scatter import scatter_nd
from .._segment import segment_reduce
from .._types import ReduceName
from ..torch._indices import identity
from ..torch._ops.gradients import TOOLS
from ._agreement import Facts, agree
from ._blocks import Blocks, singly, weighed
from ._groups import Groups
from ._owners import Owners, pick

_NOWHERE = 2**63 - 1


@dataclass
class Folder:
    """Folds this rank's rows, with those of all others, into a row for each key that it owns."""

    groups: Groups
    owners: Owners
    first_position: int  # Of this rank's rows, among all.

    def reduce(
        self,
        rule: Reduction,
        x: Tensor,
        weights: Tensor | None,
        empty: Tensor,
        present: Tensor | None,
    ) -> Tensor:
        """`empty` is one row: the result for an empty segment. `present` is False at x's gaps."""
        if rule.gives_positions:
            result = self._positions(rule, x, present)
        elif rule.picks:
            result = self._picked(rule, x, present)
        elif rule.is_discrete:
            here = self._locally(x, rule.name, None, where=present)
            result = self.owners.combine(here.long(), str(rule.combine))
        else:
            working = _accumulator(rule, x.dtype, empty.dtype)
            if weights is not None and _may_not_fit(weights.dtype, working):
                weights = self._narrowed(x, weights, working)
            result = self.unrounded(rule, x, working, weights, present)
        result = rounded(result, empty.dtype)
        if present is not None:
            return torch.where(self.counts(x, present) == 0, empty, result)
        unused = (self.owners.totals == 0).nonzero()
        return scatter_nd(result, unused, empty.expand(len(unused), *x.shape[1:]), out=result)

    def unrounded(
        self,
        rule: Reduction,
        x: Tensor,
        working: torch.dtype,
        weights: Tensor | None = None,
        present: Tensor | None = None,
    ) -> Tensor:
        assert rule.combine is not None
        if _is_exact(rule, working):
            return self.in_any_order(x, rule.combine, working, weights, present)
        center, terms = self.terms(rule, x, working, present)
        total = self._in_order(terms, rule.combine, working, weights, present)
        if rule.by_weights and weights is not None:
            ones = total.new_ones(()).expand(x.shape)
            total = total / self._in_order(ones, "sum", working, weights, present)
        elif rule.averages:
            total = share(TOOLS, total, self.counts(x, present))
        return _core.evaluate_finish(rule.name, total, center) if rule.has_finish else total

    def counts(self, x: Tensor, present: Tensor | None) -> Tensor:
        """Return how many values each owned key has, in a shape that broadcasts to its results."""
        if present is not None:
            return self.in_any_order(present, "sum", torch.int64)
        return self.owners.totals.view(self.owners.owned, *[1] * (x.ndim - 1))

    def terms(
        self, rule: Reduction, x: Tensor, working: torch.dtype, present: Tensor | None = None
    ) -> tuple[Tensor | None, Tensor]:
        """Return each owned key's center, if the rule has one, and what each row contributes."""
        center = (
            None
            if rule.center is None
            else self.unrounded(REDUCTIONS[rule.center], x, working, None, present)
        )
        if not rule.has_term:
            return center, x
        centers = None if center is None else self.spread(center)
        return center, _core.evaluate_term(rule.name, x.to(working), centers)

    def in_any_order(
        self,
        x: Tensor,
        reduce: ReduceName,
        dtype: torch.dtype,
        weights: Tensor | None = None,
        present: Tensor | None = None,
    ) -> Tensor:
        """Reduce to the owned keys where order changes nothing, so one row for each key travels."""
        here = self._locally(x, reduce, dtype, weights, where=present, fill=identity(reduce, dtype))
        return self.owners.combine(here, reduce)

    def spread(self, per_owned_key: Tensor) -> Tensor:
        """Return, for each of this rank's rows, its key's row; zeros if it was dropped."""
        return pick(self.owners.fetch(per_owned_key), self.groups.slots)

    def total(self, rows: Tensor) -> Tensor:
        """Sum the rows by key. It is the adjoint of `spread`."""
        working = accumulator(TOOLS, rows.dtype)
        return self.unrounded(REDUCTIONS["sum"], rows, working).to(rows.dtype)

    def _in_order(
        self,
        x: Tensor,
        reduce: ReduceName,
        working: torch.dtype,
        weights: Tensor | None,
        present: Tensor | None,
    ) -> Tensor:
        if present is not None:  # A gap's weight may be NaN too, so the products come first.
            x = x if weights is None else weighed(x, weights, working)
            x, weights = torch.where(present, x.to(working), identity(reduce, working)), None
        return self._blocks.fold(x, weights, reduce, working)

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
        self,
        x: Tensor,
        reduce: ReduceName,
        dtype: torch.dtype | None,
        weights: Tensor | None = None,
        **gaps: Any,
    ) -> Tensor:
        order, runs = self.groups.order, self.groups.runs
        weights = None if weights is None else pick(weights, order)
        return segment_reduce(
            x, runs, None, reduce, rows=order, weights=weights, dtype=dtype, **gaps
        )

    def _positions(self, rule: Reduction, x: Tensor, present: Tensor | None) -> Tensor:
        extreme = str(rule.center)
        here = self._locally(x, extreme, None, where=present, fill=identity(extreme, x.dtype))
        overall = self.owners.fetch(self.owners.combine(here, extreme))
        found = self._locally(x, rule.name, None, where=present)
        wins = ((here == overall) | here.isnan()) & (found >= 0)
        positions = self.groups.order[found] + self.first_position
        return self.owners.combine(positions.masked_fill_(~wins, _NOWHERE), "min")

    def _picked(self, rule: Reduction, x: Tensor, present: Tensor | None) -> Tensor:
        """The first or last rank that has a value sends its bytes, and the others send zeros."""
        extreme, rank = str(rule.combine), self.owners.ranks.rank
        has_none = self._locally(x, "count", None, where=present) == 0
        offers = torch.where(has_none, identity(extreme, torch.int64), rank)
        loses = self.owners.fetch(self.owners.combine(offers, extreme)) != rank
        here = self._locally(x, rule.name, None, where=present).unsqueeze(-1).view(torch.uint8)
        sent = here.masked_fill_(loses.unsqueeze(-1), 0)
        return self.owners.combine(sent, "sum").view(x.dtype).squeeze(-1)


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
    return segment_reduce(values, singly(values), None, "max", dtype=dtype)
