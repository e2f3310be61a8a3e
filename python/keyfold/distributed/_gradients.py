"""A reduction as one node of autograd's graph, with the derivative rules of one process."""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._derivatives.arithmetic import accumulator, cast
from .._derivatives.nonlinear import FORMULAS
from .._derivatives.segment_rules import keep_reduction, linear_backward
from .._derivatives.segments import Segments
from .._reductions import Reduction
from ..torch._ops.gradients import TOOLS
from ._autograd import InStep, Linear
from ._reduction import Folder, rounded
from ._spanning import spanning


@dataclass(frozen=True)
class Job:
    folder: Folder
    sources: Folder | None  # With `rows`: its keys are the rows of x, which it fetches.
    rule: Reduction
    empty: Tensor  # One row: the result for an empty segment.
    replicate: bool
    wanted: tuple[str, ...]  # The gradients that any rank needs, which all then compute.
    skipna: bool
    mask: Tensor | None  # Shaped like this rank's x.

    def contributions(self, x: Tensor) -> Tensor:
        """Return a row of x for each of this rank's ids."""
        return (
            x if self.sources is None else Linear.apply(self.sources.spread, self.sources.total, x)
        )

    def present(self, contributions: Tensor) -> Tensor | None:
        """Tell which of them are not left out, unless there can be no gap."""
        mask = self.mask
        if mask is not None and self.sources is not None:
            mask = self.sources.spread(mask)
        if not self.skipna:
            return mask
        return ~contributions.isnan() if mask is None else mask & ~contributions.isnan()

    def assemble(self, owned: Tensor) -> Tensor:
        return self.folder.owners.ranks.assemble(owned, self.folder.owners.length)

    def own_part(self, whole: Tensor) -> Tensor:
        return whole.narrow(0, self.folder.owners.first_key, self.folder.owners.owned).clone()


class Differentiated(torch.autograd.Function):
    """`anchor` decides whether there is a backward pass, in which every rank takes part."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor | None, anchor: Tensor, job: Job) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            values = job.contributions(x)
            present = job.present(values)
            owned = job.folder.reduce(job.rule, values, weights, job.empty, present)
        # Of the ids, the rule reads only their rank.
        call = {"x": values, "ids": job.folder.groups.keys, "planned": False, "weights": weights}
        kept = keep_reduction(SimpleNamespace(**call, reduce=job.rule.name), owned, {*job.wanted})
        ctx.save_for_backward(None if kept.pop("x") is None else x, kept.pop("weights"))
        kept["present"] = None if present is None else present.reshape(kept["layout"])
        ctx.job, ctx.kept = job, kept
        return job.assemble(owned) if job.replicate else owned

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(("x", "weights"), ctx.saved_tensors, strict=True)
        saved = {name: each for name, each in pairs if each is not None}
        steps = partial(_backward, ctx.job, ctx.kept, tuple(saved))
        found = dict(zip(ctx.job.wanted, InStep.apply(steps, grad, *saved.values()), strict=True))
        return found.get("x"), found.get("weights"), None, None


def _backward(
    job: Job, known: dict[str, Any], names: tuple[str, ...], grad: Tensor, *saved: Tensor
) -> tuple[Tensor, ...]:
    kept = SimpleNamespace(
        **{**known, "x": None, "weights": None, **dict(zip(names, saved, strict=True))}
    )
    x_dtype = kept.x_dtype
    if job.replicate:
        grad = Linear.apply(job.own_part, job.assemble, grad)
    with torch.autocast(grad.device.type, enabled=False):
        if kept.x is not None:
            kept.x = job.contributions(kept.x)
        if job.sources is not None and "x" in job.wanted:  # Round once, after the sum by row.
            real = grad.dtype if x_dtype.is_complex else grad.dtype.to_real()
            kept.x_dtype = accumulator(TOOLS, x_dtype, real)
        segments = spanning(job.folder)
        if job.rule.is_linear:
            gradients = linear_backward(segments, kept, grad, {*job.wanted}, None, kept.present)
        else:
            gradients = {"x": _by_formula(segments.with_gaps(kept.present), kept, grad)}
        if job.sources is not None and "x" in job.wanted:
            sums = Linear.apply(job.sources.total, job.sources.spread, gradients["x"])
            gradients["x"] = rounded(sums, x_dtype)
    return tuple(gradients[name] for name in job.wanted)


def _by_formula(segments: Segments, kept: SimpleNamespace, grad: Tensor) -> Tensor:
    working = accumulator(TOOLS, kept.x_dtype, grad.dtype)
    x, grad = (each.reshape(1, len(each), kept.layout[2]).to(working) for each in (kept.x, grad))
    grad_x, _ = FORMULAS[kept.reduce](segments, segments.filled(x, 0), grad, None)
    return cast(TOOLS, segments.filled(grad_x, 0), kept.x_dtype).reshape(kept.x_shape)
