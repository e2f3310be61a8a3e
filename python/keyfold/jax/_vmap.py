"""The rules of keyfold._batching, as JAX's rules for the operators. Importing attaches them."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax.interpreters import batching

from .._adapters import Array
from .._batching import RULES, Batch, Result
from . import _handlers, _placement
from ._exact import Exact, unwrapped, wrapped
from ._handlers import Call, call_p
from ._tools import TOOLS, usual_promotion


class _JaxBatch(Batch):
    tools = TOOLS

    def __init__(self, call: Call, arrays: Sequence[Array], axes: Sequence[int | None]) -> None:
        self._spec = call.spec
        size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
        by_name = dict(zip(call.array_names, axes, strict=True))
        super().__init__(call.operator, size, call.arguments([*map(wrapped, arrays)]), by_name)

    def check(self, **changes: Any) -> Any:
        return self._spec  # The item's call was checked before it came here.

    def run(self, **changes: Any) -> Any:
        arguments = {name: unwrapped(each) for name, each in (self._arguments | changes).items()}
        return wrapped(_handlers.call(self.name, **arguments))

    def to_keys(self, ids: Array, *rule: Any) -> Array:
        return _handlers.call("to_keys", ids, *rule)

    def may_have_gradient(self, values: Array) -> bool:
        return isinstance(values, Exact)


def _bincount(batch: Batch) -> Result:
    axis = (batch.call.axis or 0) % len(batch.shape("x")) + 1
    return batch.run(x=batch.whole("x"), weights=batch.whole("weights"), axis=axis), 0


def _order(batch: Batch) -> Result:
    # Each item gets one more segment, for its dropped positions.
    count, length = batch.call.num_segments, math.prod(batch.shape("ids"))
    keys = batch.keys("ids", count, "drop")
    keys = batch.apart(jnp.where(keys < 0, count, keys), count + 1)
    order = batch.parted(batch.run(ids=keys, num_segments=batch.size * (count + 1)), 0, length)
    return order - batch.starts(order, length), 0


def _after(batch: Batch) -> Result:
    return batch.run(), 0 if batch.varies("ids") else None


_RULES = {**RULES, "bincount": _bincount, "order": _order, "after": _after}


@usual_promotion()
def _vectorize(operands: Sequence[Array], axes: Sequence[int | None], *, call: Call) -> Result:
    arrays = _placement.alike([*map(jnp.asarray, operands)])
    result, axis = _RULES[call.operator](_JaxBatch(call, arrays, axes))
    return unwrapped(result), axis


batching.primitive_batchers[call_p] = _vectorize
