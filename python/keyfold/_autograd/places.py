"""Where the indices of a scatter or gather point, as rows of `data` seen as a matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class Places(NamedTuple):
    """A tuple's row is the sum of its entries times `scales`, and of its own coordinates times
    `position_scales`. Entry `j` must lie within `limits[j]`."""

    tuples: Tensor
    limits: list[int]
    scales: list[int]
    position_scales: list[int]
    height: int
    width: int


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def of_tuples(shape: Sequence[int], indices: Tensor, batch_dims: int = 0) -> Places:
    indexed = batch_dims + int(indices.shape[-1])
    strides = _strides(shape[:indexed])
    position_scales = strides[:batch_dims] + [0] * (indices.dim() - 1 - batch_dims)
    height, width = math.prod(shape[:indexed]), math.prod(shape[indexed:])
    limits = list(shape[batch_dims:indexed])
    return Places(indices, limits, strides[batch_dims:], position_scales, height, width)


def of_elements(shape: Sequence[int], indices: Tensor, axis: int) -> Places:
    position_scales = _strides(shape)
    scale, position_scales[axis] = position_scales[axis], 0
    tuples = indices.unsqueeze(-1)
    return Places(tuples, [shape[axis]], [scale], position_scales, math.prod(shape), 1)
