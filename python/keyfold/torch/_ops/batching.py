"""The operators' rules for vmap. Importing this attaches them.

Most are those of keyfold._batching. The rest serve Plans, and sizes that depend on the data. A
batch of Plans is only its keys, and nothing is grouped yet.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._batching import RULES, Batch, Result
from ..._derivatives.segments import UNLIMITED
from .._watching import is_recorded
from . import keys, operators, plans, products, shapes
from .gradients import TOOLS
from .library import Operator

_MOST_SEGMENTS_APART = 1 << 32  # With more, a large batch's keys might not fit int64.


class _TorchBatch(Batch):
    tools = TOOLS

    def __init__(
        self, operator: Operator, size: int, axes: Sequence[Any], arguments: Sequence[Any]
    ) -> None:
        self._operator = operator
        by_name = (dict(zip(operator.names, each, strict=True)) for each in (arguments, axes))
        super().__init__(operator.name, size, *by_name)

    def item(self, name: str) -> Tensor:
        """Return a meta tensor like one item's argument."""
        return torch.empty(self.shape(name), dtype=self._arguments[name].dtype, device="meta")

    def check(self, **changes: Any) -> Any:
        given = self._arguments.items()
        item = {name: self.item(name) for name, value in given if isinstance(value, Tensor)}
        return self._operator.fake(*{**self._arguments, **item, **changes}.values())

    def run(self, **changes: Any) -> Any:
        return self._operator(*{**self._arguments, **changes}.values())

    def to_keys(self, ids: Tensor, *rule: Any) -> Tensor:
        return keys.to_keys(ids, *rule)

    def may_have_gradient(self, values: Tensor) -> bool:
        return is_recorded([values])

    def segment_keys(self, invalid: str, where: str, argument: str) -> tuple[Tensor, int]:
        count, ids = self.call.num_segments, self.whole("ids")
        is_softmax = self.name == "segment_softmax"
        if count is None:
            count = UNLIMITED if is_softmax else keys.span(ids, 1, where).shape[0]
        item_keys = keys.to_keys(ids, 0, count, False, invalid, None, where, argument)
        if is_softmax and isinstance(count, int) and count > _MOST_SEGMENTS_APART:
            # Its result has no row for a segment, so a key's rank among the item's serves as well.
            flat = item_keys.unsqueeze(-1).flatten(1)
            ranks = torch.searchsorted(flat.sort().values, flat).reshape(item_keys.shape)
            return torch.where(item_keys < 0, -1, ranks), flat.shape[1]
        return item_keys, count


def _bincount(batch: _TorchBatch) -> Result:
    call, rank = batch.call, len(batch.shape("x"))
    weights = None if call.weights is None else batch.item("weights")
    shapes.check_bincount(batch.item("x"), weights, call.minlength, call.axis)
    axes = {"axis": (call.axis or 0) % rank + 1, "batch_dims": call.batch_dims + 1}
    return batch.run(x=batch.whole("x"), weights=batch.whole("weights"), **axes), 0


def _span(batch: Batch) -> Result:
    return batch.run(batch_dims=batch.call.batch_dims + 1), None


def _plan(batch: Batch) -> Result:
    call, count = batch.call, batch.call.num_segments
    batch.check(num_segments=0 if count is None else count)
    extent = keys.span(call.ids, 1, call.where) if count is None else call.ids.new_empty(count, 0)
    return (batch.keys("ids", extent.shape[0], call.invalid, call.where), extent), (0, None)


def _plan_from_offsets(batch: Batch) -> Result:
    return batch.run(batch_dims=batch.call.batch_dims + 1), 0


def _plan_rows(batch: Batch) -> Result:
    batch.check()
    kept = batch.keys("keys", batch.call.num_segments, "drop")
    kept = batch.keys("rows", UNLIMITED, batch.call.invalid, "Plan", among=kept)
    return (kept, batch.keys("rows", UNLIMITED, "drop")), (0, 0)


def _plan_part(batch: Batch) -> Result:
    count, name = batch.call.num_segments, batch.call.name
    item_keys = batch.keys("keys", count, "drop").unsqueeze(-1).flatten(1)
    if name == "order":
        return torch.where(item_keys < 0, count, item_keys).argsort(dim=1, stable=True), 0
    all_keys = batch.apart(item_keys, count)
    counts = operators.int_bincount(all_keys, 0, batch.size * count, torch.int64, "drop")
    counts = counts.reshape(batch.size, count)
    return counts if name == "counts" else torch.nn.functional.pad(counts.cumsum(1), (1, 0)), 0


def _attach(operator: Operator, rule: Callable[[Any], Result]) -> None:
    operator.vectorize(lambda *given: rule(_TorchBatch(operator, *given)))


for _name, _rule in RULES.items():
    _attach(getattr(keys if _name == "to_keys" else operators, _name), _rule)
_attach(operators.bincount, _bincount)
_attach(keys.span, _span)
_attach(plans.plan, _plan)
_attach(plans.plan_from_offsets, _plan_from_offsets)
_attach(products.plan_rows, _plan_rows)
_attach(plans.plan_part, _plan_part)
