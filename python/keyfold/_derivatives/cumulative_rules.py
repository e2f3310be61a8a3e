"""Gradients of `cumulative`.

Every reduction's gradient flows back along one recurrence, h = decay * h + x, so each formula only
says what its decay is. None divides by a value, which keeps products right at zeros.
"""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from .._adapters import Array
from .._reductions import REDUCTIONS
from .arithmetic import accumulator, cast, conjugate, share, times
from .linear import sum_by
from .toolkit import Function, Gradients, Kept, Rule, Toolkit, opaque


@dataclasses.dataclass
class _Runs:
    tools: Toolkit
    axis: int  # Counted from the end, so that it also fits a decay that broadcasts.
    reverse: bool
    segments: Array | None

    def scan(
        self, x: Array, reduce: str, exclusive: bool = False, decay: Array | None = None
    ) -> Array:
        return self.tools.ops.cumulative(
            x, reduce, self.axis, exclusive, self.reverse, self.segments, decay, None
        )

    def following(self, values: Array) -> Array:
        """Return the value at each position's next step, or 0 at the end of a run."""
        tools, roll = self.tools, self.tools.xp.roll
        step, length = 1 if self.reverse else -1, values.shape[self.axis]
        ends = tools.arange(length, values) == (0 if self.reverse else length - 1)
        if self.segments is not None:
            segments = tools.astype(self.segments, tools.xp.int64)
            ends |= segments != roll(segments, step)
        ends = ends.reshape((length, *[1] * (-1 - self.axis)))
        return tools.zero_where(ends, roll(values, step, self.axis), overwrite=True)

    def flow_back(self, grad: Array, decay: Array, exclusive: bool = False) -> Array:
        """Return the gradient of each h, given that of the result."""
        varies = decay.ndim >= -self.axis and decay.shape[self.axis] > 1
        if varies and not exclusive:
            decay = self.following(decay)
        backward = dataclasses.replace(self, reverse=not self.reverse)
        return backward.scan(grad, "sum", exclusive, conjugate(self.tools, decay))


def _sum_to(tools: Toolkit, values: Array, shape: Sequence[int]) -> Array:
    """Fold over the axes along which `shape` was broadcast, in row-major order."""
    padded = (1,) * (values.ndim - len(shape)) + tuple(shape)
    summed = [axis for axis, size in enumerate(padded) if size != values.shape[axis]]
    if not summed:
        return values.reshape(shape)
    leading = tools.xp.moveaxis(values, summed, list(range(len(summed))))
    length = math.prod(leading.shape[: len(summed)])
    ids = tools.zeros((length,), tools.xp.int8, values)
    return sum_by(tools, leading.reshape((length, math.prod(shape))), ids, 1, 0).reshape(shape)


def _product(runs: _Runs, x: Array, grad: Array, exclusive: bool) -> Array:
    earlier = conjugate(runs.tools, runs.scan(x, "prod", exclusive=True))
    return times(runs.tools, runs.flow_back(grad, x, exclusive), earlier)


def _extreme(reduce: str, runs: _Runs, x: Array, grad: Array, exclusive: bool) -> Array:
    tools, grad = runs.tools, runs.following(grad) if exclusive else grad
    x = tools.constant(x)
    best, earlier = runs.scan(x, reduce), runs.scan(x, reduce, exclusive=True)
    hits, unchanged = tools.ties(best, x), tools.ties(best, earlier, overwrite=True)
    ties = runs.scan(hits, "sum", decay=unchanged)
    return runs.flow_back(share(tools, grad, ties), unchanged) * hits


def _logsumexp(runs: _Runs, x: Array, grad: Array, exclusive: bool) -> Array:
    tools, grad = runs.tools, runs.following(grad) if exclusive else grad
    # Each step splits its gradient as the softmax of its two terms. Clamping lets infinities tie.
    limit = tools.xp.finfo(x.dtype).max
    terms = tools.xp.stack([runs.scan(x, "logsumexp", exclusive=True), x])
    pair = tools.zeros((2,), tools.xp.int8, x)
    carried, own = tools.ops.segment_softmax(
        tools.xp.clip(terms, -limit, limit), pair, 1, False, 0, "drop"
    )
    return runs.flow_back(grad, carried) * own


FORMULAS: dict[str, Function] = {
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "prod": _product,
    "logsumexp": _logsumexp,
}
"""One for each reduction of the table that runs and needs one."""


@opaque
def cumulative_backward(
    tools: Toolkit, x: Array, grad: Array, reduce: str, exclusive: bool, *along: Any
) -> Array:
    formula = FORMULAS[REDUCTIONS[reduce].name]
    return tools.contiguous(formula(_Runs(tools, *along), x, grad, exclusive))


@opaque
def decay_backward(tools: Toolkit, x: Array, grad_h: Array, decay: Array, *along: Any) -> Array:
    earlier = _Runs(tools, *along).scan(x, "sum", exclusive=True, decay=decay)
    products = times(tools, grad_h, conjugate(tools, earlier))
    return tools.contiguous(_sum_to(tools, products, decay.shape))


def _keep(call: SimpleNamespace, _result: Array, wanted: set[str]) -> dict[str, Any]:
    needs_x = REDUCTIONS[call.reduce].needs_formula or "decay" in wanted
    axis = call.axis if call.axis < 0 else call.axis - call.x.ndim
    return {**vars(call), "x": call.x if needs_x else None, "x_dtype": call.x.dtype, "axis": axis}


def _backward(tools: Toolkit, kept: Kept, grad: Array, wanted: set[str]) -> Gradients:
    along = (kept.axis, kept.reverse, kept.segments)
    widened = partial(tools.astype, dtype=accumulator(tools, grad.dtype, kept.x_dtype))
    if REDUCTIONS[kept.reduce].needs_formula:
        options = (kept.reduce, kept.exclusive, *along)
        grad_x = cumulative_backward(tools, widened(kept.x), widened(grad), *options)
        return {"x": cast(tools, grad_x, kept.x_dtype)}
    if kept.decay is None:
        backward = _Runs(tools, kept.axis, not kept.reverse, kept.segments)
        grad = grad if grad.dtype == kept.x_dtype else widened(grad)
        return {"x": cast(tools, backward.scan(grad, "sum", kept.exclusive), kept.x_dtype)}
    grad_h = _Runs(tools, *along).flow_back(widened(grad), kept.decay, kept.exclusive)
    gradients = {"x": cast(tools, grad_h, kept.x_dtype)} if "x" in wanted else {}
    if "decay" in wanted:
        grad_decay = decay_backward(tools, widened(kept.x), grad_h, kept.decay, *along)
        gradients["decay"] = cast(tools, grad_decay, kept.decay.dtype)
    return gradients


RULES = {"cumulative": Rule(_keep, _backward)}
