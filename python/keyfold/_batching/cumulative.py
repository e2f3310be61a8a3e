"""The rule for running reductions."""

from .._adapters import Array
from .._derivatives.places import spans
from .batch import Batch, Result


def _cumulative(batch: Batch) -> Result:
    batch.check()
    tools, call, x, rank = batch.tools, batch.call, batch.whole("x"), len(batch.shape("x"))
    axis = call.axis % rank
    if not batch.varies("segments"):
        decay = batch.aligned("decay", rank) if batch.varies("decay") else call.decay
        initial = batch.aligned("initial", rank - 1) if batch.varies("initial") else call.initial
        return batch.run(x=x, axis=axis + 1, decay=decay, initial=initial), 0
    if batch.varies("initial") and batch.size > 0:
        return _one_by_one(batch), 0

    # The items lie end to end along the axis, and each begins a new run.
    length, decay = x.shape[axis + 1], call.decay
    segments = tools.astype(call.segments, tools.xp.int64)
    starts = (segments != tools.xp.roll(segments, 1, 1)) | (tools.arange(length, x) == 0)
    runs = tools.ops.cumulative(batch.joined(starts, 0), "sum", 0, False, False, *[None] * 4)
    if decay is not None and (batch.varies("decay") or spans(decay, axis - rank)):
        decay = batch.aligned("decay", rank)
        decay = decay if spans(decay, axis - rank) else batch.repeated(decay, axis + 1, length)
        decay = batch.joined(decay, axis)
    initial = None if batch.varies("initial") else call.initial
    x = batch.joined(x, axis)
    result = batch.run(x=x, axis=axis, segments=runs, decay=decay, initial=initial)
    return batch.parted(result, axis, length), axis


def _one_by_one(batch: Batch) -> Array:
    """One call has one set of runs for all columns, and one start for all runs."""
    names = [name for name in vars(batch.call) if batch.varies(name)]
    items = zip(*map(batch.whole, names), strict=True)
    return batch.tools.xp.stack([batch.run(**dict(zip(names, x, strict=True))) for x in items])


RULES = {"cumulative": _cumulative}
