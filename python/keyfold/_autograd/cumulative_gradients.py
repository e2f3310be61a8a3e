"""Gradients of `cumulative`.

Every reduction's gradient flows back along one recurrence, h = decay * h + x, so each formula only
says what its decay is. None divides by a value, which keeps products right at zeros.
"""

import dataclasses
import math
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import operators
from .arithmetic import accumulator, cast, mark_ties, share, times
from .library import sealed
from .linear import sum_by

_SUMS = ("sum", "add")


@dataclasses.dataclass
class _Runs:
    axis: int  # Counted from the end, so that it also fits a decay that broadcasts.
    reverse: bool
    segments: Tensor | None

    def scan(
        self, x: Tensor, reduce: str, exclusive: bool = False, decay: Tensor | None = None
    ) -> Tensor:
        return operators.cumulative(
            x, reduce, self.axis, exclusive, self.reverse, self.segments, decay, None
        )

    def following(self, values: Tensor) -> Tensor:
        """Return the value at each position's next step, or 0 at the end of a run."""
        step, length = 1 if self.reverse else -1, values.shape[self.axis]
        ends = torch.arange(length, device=values.device) == (0 if self.reverse else length - 1)
        if self.segments is not None:
            segments = self.segments.long()
            ends |= segments != segments.roll(step)
        ends = ends.reshape(length, *[1] * (-1 - self.axis))
        return values.roll(step, self.axis).masked_fill_(ends, 0)

    def flow_back(self, grad: Tensor, decay: Tensor, exclusive: bool = False) -> Tensor:
        """Return the gradient of each h, given that of the result."""
        varies = decay.dim() >= -self.axis and decay.shape[self.axis] > 1
        if varies and not exclusive:
            decay = self.following(decay)
        backward = dataclasses.replace(self, reverse=not self.reverse)
        return backward.scan(grad, "sum", exclusive, decay.conj())


def _sum_to(values: Tensor, shape: torch.Size) -> Tensor:
    """Fold over the axes along which `shape` was broadcast, in row-major order."""
    padded = (1,) * (values.dim() - len(shape)) + tuple(shape)
    summed = [axis for axis, size in enumerate(padded) if size != values.shape[axis]]
    if not summed:
        return values.reshape(shape)
    leading = values.movedim(summed, list(range(len(summed))))
    length = math.prod(leading.shape[: len(summed)])
    ids = torch.zeros(length, dtype=torch.int8, device=values.device)
    return sum_by(leading.reshape(length, math.prod(shape)), ids, 1, 0).reshape(shape)


def _extreme(runs: _Runs, x: Tensor, grad: Tensor, reduce: str) -> Tensor:
    x = x.detach()
    best, earlier = runs.scan(x, reduce), runs.scan(x, reduce, exclusive=True)
    hits, unchanged = mark_ties(best.clone(), x), mark_ties(best, earlier)
    ties = runs.scan(hits, "sum", decay=unchanged)
    return runs.flow_back(share(grad, ties), unchanged) * hits


def _logsumexp(runs: _Runs, x: Tensor, grad: Tensor) -> Tensor:
    # Each step splits its gradient as the softmax of its two terms. Clamping lets infinities tie.
    limit = torch.finfo(x.dtype).max
    terms = torch.stack([runs.scan(x, "logsumexp", exclusive=True), x]).clamp(-limit, limit)
    pair = torch.zeros(2, dtype=torch.int8, device=x.device)
    carried, own = operators.segment_softmax(terms, pair, 1, False, 0, "drop")
    return runs.flow_back(grad, carried) * own


_RUNS = "int axis, bool reverse, Tensor? segments"


@sealed(
    f"cumulative_backward(Tensor x, Tensor grad, str reduce, bool exclusive, {_RUNS}) -> Tensor",
    lambda x, *_: x.new_empty(x.shape),
)
def _nonlinear(x: Tensor, grad: Tensor, reduce: str, exclusive: bool, *along: Any) -> Tensor:
    runs = _Runs(*along)
    if reduce in ("prod", "mul"):
        earlier = runs.scan(x, "prod", exclusive=True)
        return times(runs.flow_back(grad, x, exclusive), earlier.conj()).contiguous()
    if exclusive:
        grad = runs.following(grad)
    if reduce == "logsumexp":
        return _logsumexp(runs, x, grad).contiguous()
    return _extreme(runs, x, grad, reduce).contiguous()


@sealed(
    f"decay_backward(Tensor x, Tensor grad_h, Tensor decay, {_RUNS}) -> Tensor",
    lambda x, _grad_h, decay, *_: x.new_empty(decay.shape),
)
def _decay_gradient(x: Tensor, grad_h: Tensor, decay: Tensor, *along: Any) -> Tensor:
    earlier = _Runs(*along).scan(x, "sum", exclusive=True, decay=decay)
    return _sum_to(times(grad_h, earlier.conj()), decay.shape).contiguous()


def _keep(call: SimpleNamespace, _result: Tensor) -> dict[str, Any]:
    needs_x = call.reduce not in _SUMS or (call.decay is not None and call.decay.requires_grad)
    axis = call.axis if call.axis < 0 else call.axis - call.x.dim()
    return {**vars(call), "x": call.x if needs_x else None, "x_dtype": call.x.dtype, "axis": axis}


def _backward(kept: SimpleNamespace, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    along = (kept.axis, kept.reverse, kept.segments)
    working = accumulator(grad.dtype, kept.x_dtype)
    if kept.reduce not in _SUMS:
        grad_x = _nonlinear(
            kept.x.to(working), grad.to(working), kept.reduce, kept.exclusive, *along
        )
        return {"x": cast(grad_x, kept.x_dtype)}
    if kept.decay is None:
        backward = _Runs(kept.axis, not kept.reverse, kept.segments)
        grad = grad if grad.dtype == kept.x_dtype else grad.to(working)
        return {"x": cast(backward.scan(grad, "sum", kept.exclusive), kept.x_dtype)}
    grad_h = _Runs(*along).flow_back(grad.to(working), kept.decay, kept.exclusive)
    gradients = {"x": cast(grad_h, kept.x_dtype)} if "x" in wanted else {}
    if "decay" in wanted:
        grad_decay = _decay_gradient(kept.x.to(working), grad_h, kept.decay, *along)
        gradients["decay"] = cast(grad_decay, kept.decay.dtype)
    return gradients


operators.cumulative.differentiate(_keep, _backward)
