"""Where indices point: the axes that ids cover, and the rows of `data` seen as a matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._adapters import Array


def spans(values: Array, axis_from_end: int) -> bool:
    """Tell whether values that broadcast against `x` have a length of their own on that axis."""
    return bool(values.ndim >= -axis_from_end and values.shape[axis_from_end] != 1)


def covered_axes(x_rank: int, ids_rank: int, axis: int, rows: Array | None) -> tuple[int, int]:
    """Return the range of `x`'s axes that a segment operator reduces."""
    first = axis + x_rank if axis < 0 else axis
    return first, first + (ids_rank if rows is None else 1)


class Places(NamedTuple):
    """A tuple's row is the sum of its entries times `scales`, and of its own coordinates times
    `position_scales`. Entry `j` must lie within `limits[j]`."""

    tuples: Array
    limits: list[int]
    scales: list[int]
    position_scales: list[int]
    height: int
    width: int


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def of_tuples(shape: Sequence[int], indices: Array, batch_dims: int = 0) -> Places:
    indexed = batch_dims + int(indices.shape[-1])
    strides = _strides(shape[:indexed])
    position_scales = strides[:batch_dims] + [0] * (indices.ndim - 1 - batch_dims)
    height, width = math.prod(shape[:indexed]), math.prod(shape[indexed:])
    limits = list(shape[batch_dims:indexed])
    return Places(indices, limits, strides[batch_dims:], position_scales, height, width)


def of_elements(shape: Sequence[int], indices: Array, axis: int) -> Places:
    position_scales = _strides(shape)
    scale, position_scales[axis] = position_scales[axis], 0
    tuples = indices[..., None]
    return Places(tuples, [shape[axis]], [scale], position_scales, math.prod(shape), 1)
