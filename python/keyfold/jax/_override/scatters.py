"""XLA's scatter, with any dimension numbers, as one scatter of rows by a vector of keys.

The operand becomes (outer, keys, inner). Its middle runs from the first to the last axis that a
window does not cover whole, so the operand is never moved, and may be updated in place.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from .indices import clipped, widened
from .operands import computed, filling, handled, operand


class Windows:
    """Where the updates of one scatter go."""

    def __init__(
        self, shape: Sequence[int], update_shape: Sequence[int], numbers: Any, clips: bool
    ) -> None:
        self.shape, self.clips = shape, clips
        self.indexed = [int(axis) for axis in numbers.scatter_dims_to_operand_dims]
        self.batching = dict(
            zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
        )
        absent = (*numbers.inserted_window_dims, *self.batching)
        present = [axis for axis in range(len(shape)) if axis not in absent]
        update_axes = dict(zip(present, numbers.update_window_dims, strict=True))
        self.sizes = [
            update_shape[update_axes[axis]] if axis in present else 1 for axis in range(len(shape))
        ]

        keyed = [*self.indexed, *self.batching]
        keyed += [axis for axis, size in enumerate(self.sizes) if size != shape[axis]]
        first, last = min(keyed, default=0), max(keyed, default=-1) + 1
        self.middle = range(first, last)
        self.split = math.prod(shape[:first]), math.prod(shape[first:last]), math.prod(shape[last:])

        # Positions come before the middle's window axes, so each element folds in their order.
        positions = [axis for axis in range(len(update_shape)) if axis not in update_axes.values()]
        self.update_order = [
            *[update_axes[axis] for axis in present if axis < first],
            *positions,
            *[update_axes[axis] for axis in present if axis >= first],
        ]

    def keys(self, indices: Any) -> Any:
        """Return a key for each position and place in its window. One out of range is dropped."""
        indices = widened(indices)
        is_one_axis = list(self.middle) == self.indexed and len(self.indexed) == 1
        if is_one_axis and self.sizes[self.indexed[0]] == 1 and not self.clips:
            return indices

        key_type = np.int32 if self.split[1] < 2**31 else np.int64
        starts, fits = self._starts(indices, key_type)
        shape = (*fits.shape, *[self.sizes[axis] for axis in self.middle])

        def over_window(array: Any) -> Any:
            return lax.broadcast_in_dim(array, shape, tuple(range(fits.ndim)))

        keys = lax.full(shape, 0, key_type)
        for place, axis in enumerate(self.middle, fits.ndim):
            step = lax.broadcasted_iota(key_type, shape, int(self.batching.get(axis, place)))
            keys = lax.add(lax.mul(keys, key_type(self.shape[axis])), step)
            if axis in starts:
                keys = lax.add(keys, over_window(starts[axis]))
        return lax.select(over_window(fits), keys, lax.full(shape, -1, key_type))

    def _starts(self, indices: Any, key_type: Any) -> tuple[dict[int, Any], Any]:
        """Return each window's start along the indexed axes, and whether it is kept."""
        starts, fits = {}, lax.full(indices.shape[:-1], True, np.bool_)
        for column, axis in enumerate(self.indexed):
            given = lax.index_in_dim(indices, column, indices.ndim - 1, keepdims=False)
            nearest = clipped(given, self.shape[axis] - self.sizes[axis])
            starts[axis] = lax.convert_element_type(nearest, key_type)
            if not self.clips:
                fits = lax.bitwise_and(fits, lax.eq(given, nearest))
        return starts, fits


def is_one_window(ctx: Any, dimension_numbers: Any, **_: Any) -> bool:
    """With one in each batch, as in `x.at[2:5]`, the arithmetic is elementwise and has no order."""
    return ctx.avals_in[1].ndim - 1 == len(dimension_numbers.operand_batching_dims)


def lower(reduce: str, ctx: Any, *values: Any, dimension_numbers: Any, mode: Any, **_: Any) -> Any:
    data, indices, updates = map(operand, values, ctx.avals_in)
    clips = mode == lax.GatherScatterMode.CLIP
    windows = Windows(data.aval.shape, updates.aval.shape, dimension_numbers, clips)

    def as_row(scalar: Any) -> Any:
        return lax.broadcast(scalar, windows.split[-1:])

    def arranged(array: Any) -> Any:
        array = lax.transpose(array, windows.update_order) if array.ndim else as_row(array)
        return lax.neg(array) if reduce == "subtract" else array

    fill = filling(data)
    operands = {
        "data": computed(ctx, as_row, fill) if fill else data,
        "ids": computed(ctx, windows.keys, indices),
        "updates": computed(ctx, arranged, filling(updates) or updates),
    }
    options = {"reduce": "sum" if reduce == "subtract" else reduce, "split": windows.split}
    return handled(ctx, "scatter_rows", operands, options, in_place=not fill)
