"""Derivatives of `cumulative`.

Every reduction's derivative flows along one recurrence, h = decay * h + x, so each formula only
says what its steps are. None divides by a value, which keeps products right at zeros.
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from .._adapters import Array
from .._reductions import REDUCTIONS
from .arithmetic import accumulator, cast, conjugate, is_number, share, times
from .runs import Runs, sum_to
from .toolkit import DType, Function, Gradients, Kept, Rule, Tangents, Toolkit, opaque


class _Steps(NamedTuple):
    """dh = decay * dh + own * dx, and the result's derivative is dh, shared among `ties`."""

    decay: Array
    own: Array
    ties: Array | None = None


def _product(runs: Runs, x: Array) -> _Steps:
    return _Steps(x, runs.scan(x, "prod", exclusive=True))


def _extreme(reduce: str, runs: Runs, x: Array) -> _Steps:
    tools, x, counting = runs.tools, runs.tools.constant(x), runs
    if runs.initial is not None:
        runs = runs.starting_from(tools.constant(runs.initial))
        counting = runs.starting_from(tools.ones((), x.dtype, x))
    best, earlier = runs.scan(x, reduce), runs.scan(x, reduce, exclusive=True)
    hits, unchanged = tools.ties(best, x), tools.ties(best, earlier, overwrite=True)
    return _Steps(unchanged, hits, counting.scan(hits, "sum", decay=unchanged))


def _logsumexp(runs: Runs, x: Array) -> _Steps:
    # Each step splits its derivative as the softmax of its two terms. Clamping lets infinities tie.
    tools = runs.tools
    limit = tools.xp.finfo(x.dtype).max
    terms = tools.xp.stack([runs.scan(x, "logsumexp", exclusive=True), x])
    pair = tools.zeros((2,), tools.xp.int8, x)
    carried, own = tools.ops.segment_softmax(
        tools.xp.clip(terms, -limit, limit), pair, 1, False, 0, "drop"
    )
    return _Steps(carried, own)


FORMULAS: dict[str, Function] = {
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "prod": _product,
    "logsumexp": _logsumexp,
}
"""One for each reduction of the table that runs and needs one, but for "last"."""


@opaque
def cumulative_backward(
    tools: Toolkit, x: Array, grad: Array, reduce: str, exclusive: bool, *along: Any
) -> tuple[Array, Array]:
    """Return the gradients of `x` and `initial`."""
    runs, formula = Runs(tools, *along), FORMULAS[REDUCTIONS[reduce].name]
    decay, own, ties = formula(runs, x)
    if formula is _product:
        grad_h = runs.flow_back(grad, decay, exclusive)
    else:
        inclusive = runs.following(grad) if exclusive else grad
        grad_h = runs.flow_back(inclusive if ties is None else share(tools, inclusive, ties), decay)
    grad_x = tools.contiguous(times(tools, grad_h, conjugate(tools, own)))
    if runs.initial is None:
        return grad_x, tools.zeros((0,), x.dtype, x)
    return grad_x, tools.contiguous(runs.flow_to_initial(grad, grad_h, decay, exclusive))


@opaque
def decay_backward(tools: Toolkit, x: Array, grad_h: Array, decay: Array, *along: Any) -> Array:
    earlier = Runs(tools, *along).scan(x, "sum", exclusive=True, decay=decay)
    products = times(tools, grad_h, conjugate(tools, earlier))
    return tools.contiguous(sum_to(tools, products, decay.shape))


@opaque
def initial_backward(
    tools: Toolkit, grad: Array, grad_h: Array, decay: Array, exclusive: bool, *along: Any
) -> Array:
    return tools.contiguous(Runs(tools, *along).flow_to_initial(grad, grad_h, decay, exclusive))


def _keep(call: SimpleNamespace, _result: Array, wanted: set[str]) -> dict[str, Any]:
    needs_x = REDUCTIONS[call.reduce].needs_formula or "decay" in wanted or call.skipna
    axis = call.axis if call.axis < 0 else call.axis - call.x.ndim
    x, initial = (
        call.x if needs_x else None,
        call.initial if needs_x or "initial" in wanted else None,
    )
    return {**vars(call), "x": x, "initial": initial, "x_dtype": call.x.dtype, "axis": axis}


_IDENTITIES = {"prod": 1, "min": math.inf, "max": -math.inf, "logsumexp": -math.inf}


def _without_gaps(tools: Toolkit, call: Kept, working: DType) -> tuple[Kept, Array | None]:
    """Return a call without `skipna` or "last" that has the same result, and its gaps."""
    name, same = REDUCTIONS[call.reduce].name, SimpleNamespace(**vars(call))
    gaps = ~is_number(tools, call.x) if call.skipna else None
    if name == "last":
        same.reduce, same.decay = "sum", tools.zeros((), working, call.x)
    if gaps is not None:
        same.x = tools.xp.where(gaps, _IDENTITIES.get(name, 0), tools.astype(call.x, working))
        if same.decay is not None:
            same.decay = tools.xp.where(gaps, 1, tools.astype(same.decay, working))
    return same, gaps


def _backward(tools: Toolkit, given: Kept, grad: Array, wanted: set[str]) -> Gradients:
    working = accumulator(tools, grad.dtype, given.x_dtype)
    kept, gaps = _without_gaps(tools, given, working)
    along = (kept.axis, kept.reverse, kept.segments, kept.initial)
    runs = Runs(tools, *along)
    widened = partial(tools.astype, dtype=working)
    found = {}
    if REDUCTIONS[kept.reduce].needs_formula:
        options = (kept.reduce, kept.exclusive, *along)
        found["x"], found["initial"] = cumulative_backward(
            tools, widened(kept.x), widened(grad), *options
        )
    elif kept.decay is None:
        if "x" in wanted:
            terms = grad if grad.dtype == kept.x_dtype else widened(grad)
            found["x"] = runs.backward().scan(terms, "sum", kept.exclusive)
        if "initial" in wanted:
            found["initial"] = runs.sum_to_initial(widened(grad))
    else:
        grad = widened(grad)
        grad_h = found["x"] = runs.flow_back(grad, kept.decay, kept.exclusive)
        if "decay" in wanted:
            found["decay"] = decay_backward(tools, widened(kept.x), grad_h, kept.decay, *along)
        if "initial" in wanted:
            options = (kept.decay, kept.exclusive, *along)
            found["initial"] = initial_backward(tools, grad, grad_h, *options)
    if gaps is not None:
        found |= {
            name: tools.zero_where(gaps, found[name]) for name in sorted(wanted - {"initial"})
        }
        if "decay" in wanted:
            found["decay"] = sum_to(tools, found["decay"], given.decay.shape)
    return {
        name: cast(tools, found[name], kept.x_dtype if name == "x" else getattr(given, name).dtype)
        for name in sorted(wanted)
    }


def _tangent(tools: Toolkit, call: Kept, result: Array, tangents: Tangents) -> Array:
    axis = call.axis if call.axis < 0 else call.axis - call.x.ndim
    runs = Runs(tools, axis, call.reverse, call.segments, call.initial)
    working = accumulator(tools, result.dtype, call.x.dtype)
    widened = partial(tools.astype, dtype=working)
    terms = (
        widened(tangents["x"]) if "x" in tangents else tools.zeros(result.shape, working, result)
    )
    call, gaps = _without_gaps(tools, call, working)
    decay, ties = call.decay, None
    if REDUCTIONS[call.reduce].needs_formula:
        decay, own, ties = FORMULAS[REDUCTIONS[call.reduce].name](runs, widened(call.x))
        terms = times(tools, terms, own) if "x" in tangents else terms
    elif "decay" in tangents:
        earlier = runs.scan(widened(call.x), "sum", exclusive=True, decay=decay)
        terms = terms + times(tools, earlier, widened(tangents["decay"]))
    terms = terms if gaps is None else tools.zero_where(gaps, terms)
    total = runs.starting_from(tangents.get("initial")).scan(terms, "sum", call.exclusive, decay)
    if ties is not None:
        total = share(tools, total, runs.backward().following(ties) if call.exclusive else ties)
    return tools.astype(total, result.dtype)


RULES = {"cumulative": Rule(_keep, _backward, _tangent)}
