"""A Plan as a container of tensors, which torch.export and torch.func then take.

Its leaves are its keys, a tensor without elements whose length is the number of segments, and, if
it has rows, the two tensors of `products`.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..._adapters import adapter_named
from ..._plan import Plan
from .. import _private
from .._watching import has_plain_data
from . import plans, products

_EXTENT = "torch extent"


def _flatten(plan: Plan) -> tuple[list[Any], None]:
    grouping = plan._grouping
    keys, extent = plans.keys_for(grouping), grouping.stand_ins.get(_EXTENT)
    if _EXTENT not in grouping.stand_ins:
        # One program serves all Plans, whatever the type of their ids.
        extent = keys.new_empty((grouping.num_segments, 0), dtype=torch.int64)
        if torch.compiler.is_dynamo_compiling() or not has_plain_data(extent):
            keys = keys if keys.dtype == torch.int64 else keys.long()
        else:
            keys = keys if keys.dtype == torch.int64 else plans.keys_of(grouping.native)
            # Callers tell leaves apart by their identity.
            grouping.stand_ins |= {plans.KEYS: keys, _EXTENT: extent}
    rows = () if plan._product is None else products.tensors_for(plan._product)
    return [keys, extent, *rows], None


def _flatten_with_keys(plan: Plan) -> tuple[list[tuple[Any, Any]], None]:
    return [(_private.sequence_key(at), leaf) for at, leaf in enumerate(_flatten(plan)[0])], None


def _unflatten(leaves: Iterable[Any], _context: None) -> Plan:
    """The leaves may be anything, if the Plan is only going to be flattened again."""
    keys, extent, *rows = leaves
    adapter, count = adapter_named("torch"), extent.shape[-2] if isinstance(extent, Tensor) else 0
    grouping = plans.TracedGrouping(adapter, keys, count)
    grouping.stand_ins[_EXTENT] = extent
    return Plan._of(grouping, products.TracedProduct(adapter, grouping, *rows) if rows else None)


_private.register_pytree_node(
    Plan,
    _flatten,
    _unflatten,
    serialized_type_name="keyfold.Plan",
    flatten_with_keys_fn=_flatten_with_keys,
)
