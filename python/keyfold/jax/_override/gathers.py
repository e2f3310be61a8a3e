"""Large gathers of whole rows on one CPU, which keyfold copies faster. No bit depends on this."""

import math
from typing import Any

from jax import lax

from .indices import clipped, widened
from .operands import computed, handled, operand

NARROWEST_ROW_BYTES = 64
# From here the handler's result gets huge pages. Below, XLA gains more by fusing the gather.
FEWEST_BYTES = 32 << 20


def is_of_many_rows(
    ctx: Any, *, dimension_numbers: Any, slice_sizes: Any, mode: Any, fill_value: Any, **_: Any
) -> bool:
    (data, indices), (result,), numbers = ctx.avals_in, ctx.avals_out, dimension_numbers
    if len(numbers.start_index_map) != 1 or numbers.operand_batching_dims or indices.ndim == 1:
        return False
    # JAX lowers a filling as a gather that clips, which then comes here.
    if _fills(mode) and str(fill_value) not in ("0", "0.0"):
        return False
    (axis,) = numbers.start_index_map
    before, after = data.shape[:axis], data.shape[axis + 1 :]
    row_axes = range(result.ndim - len(after), result.ndim)
    return (
        tuple(numbers.collapsed_slice_dims) == (axis,)
        and tuple(slice_sizes) == (*before, 1, *after)
        and tuple(numbers.offset_dims) == (*range(axis), *row_axes)
        and math.prod(after) * data.dtype.itemsize >= NARROWEST_ROW_BYTES
        and result.size * data.dtype.itemsize >= FEWEST_BYTES
    )


def _fills(mode: Any) -> bool:
    return mode == lax.GatherScatterMode.FILL_OR_DROP


def lower(ctx: Any, *values: Any, dimension_numbers: Any, mode: Any, **_: Any) -> Any:
    data, indices = map(operand, values, ctx.avals_in)
    axis = int(dimension_numbers.start_index_map[0])

    def ids(array: Any) -> Any:
        array = lax.reshape(widened(array), (array.size,))
        return array if _fills(mode) else clipped(array, data.aval.shape[axis] - 1)

    operands = {"values": data, "ids": computed(ctx, ids, indices)}
    return handled(ctx, "take", operands, {"axis": axis})
