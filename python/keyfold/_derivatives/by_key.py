"""`cumulative(by=)` as calls that have derivatives and rules for vmap of their own."""

from types import SimpleNamespace

from .._adapters import Array
from .arithmetic import in_range
from .places import spans
from .segments import Segments
from .toolkit import Toolkit


def cumulative_by(tools: Toolkit, call: SimpleNamespace, keys: Array, count: int) -> Array:
    """Sort the positions by key, which makes each key a run, and put the results back.

    `call` has the other arguments, which are checked. A key outside [0, count) is dropped.
    """
    ops, segments = tools.ops, Segments(tools, keys, count)
    order, ranks, runs = segments.sorting
    order = tools.xp.where(in_range(tools, runs, count), order, -1)
    axis, decay = call.axis % call.x.ndim, call.decay
    from_end = axis - call.x.ndim
    if decay is not None and spans(decay, from_end):
        decay = ops.take(decay, order, decay.ndim + from_end)
    options = (call.exclusive, call.reverse, runs, decay, call.dtype, call.initial, call.skipna)
    results = ops.cumulative(ops.take(call.x, order, axis), call.reduce, axis, *options)
    return ops.take(results, tools.xp.where(segments.kept, ranks, -1), axis)
