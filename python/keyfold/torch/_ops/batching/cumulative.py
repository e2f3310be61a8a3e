"""The rule for running reductions."""

import torch
from torch import Tensor

from .. import operators
from .batch import Batch, Result, joined, repeated, rule_of


@rule_of(operators.cumulative)
def _cumulative(batch: Batch) -> Result:
    batch.check()
    call, x, rank = batch.call, batch.whole("x"), len(batch.shape("x"))
    axis = call.axis % rank
    if not batch.varies("segments"):
        decay = _aligned(batch, "decay", rank) if batch.varies("decay") else call.decay
        initial = _aligned(batch, "initial", rank - 1) if batch.varies("initial") else call.initial
        return batch.run(x=x, axis=axis + 1, decay=decay, initial=initial), 0
    if batch.varies("initial") and batch.size > 0:
        return _one_by_one(batch), 0

    # The items lie end to end along the axis, and each begins a new run.
    segments, length, decay = call.segments.long(), x.shape[axis + 1], call.decay
    starts = (segments != segments.roll(1, 1)) | (torch.arange(length, device=x.device) == 0)
    runs = operators.cumulative(starts.flatten(), "sum", 0, False, False, None, None, None)
    if decay is not None and (batch.varies("decay") or _spans(decay, axis - rank)):
        decay = _aligned(batch, "decay", rank)
        decay = decay if _spans(decay, axis - rank) else repeated(decay, axis + 1, length)
        decay = joined(decay, axis)
    initial = None if batch.varies("initial") else call.initial
    result = batch.run(x=joined(x, axis), axis=axis, segments=runs, decay=decay, initial=initial)
    return result.unflatten(axis, (batch.size, length)), axis


def _aligned(batch: Batch, name: str, rank: int) -> Tensor:
    """Return an argument that broadcasts, with the batch in front of `rank` axes."""
    shape = batch.shape(name)
    return batch.whole(name).reshape(batch.size, *[1] * (rank - len(shape)), *shape)


def _spans(decay: Tensor, axis_from_end: int) -> bool:
    return bool(decay.dim() >= -axis_from_end and decay.shape[axis_from_end] != 1)


def _one_by_one(batch: Batch) -> Tensor:
    """One call has one set of runs for all columns, and one start for all runs."""
    names = [name for name in batch.operator.names if batch.varies(name)]
    items = zip(*(batch.whole(name).unbind() for name in names), strict=True)
    return torch.stack([batch.run(**dict(zip(names, item, strict=True))) for item in items])
