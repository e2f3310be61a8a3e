"""A loop that runs many of another side by side, each with the bits that it has alone."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import arrangement
from .graph import Graph, Record
from .loop import CACHE_SIZE, Direction, Loop, extract
from .pullbacks import Shape, reshaped, spread
from .value import Value

_REDUCTIONS = ("sum", "mean", "min", "max", "whole min", "whole max", "first min", "first max")


class _Batch:
    def __init__(self, size: int, shapes: Sequence[Shape]) -> None:
        self.graph = Graph(Value)
        self.nodes: list[Any] = []
        self._size, self._shapes = size, shapes

    def has_batch(self, number: int) -> bool:
        return bool(self.nodes[number].ndim > len(self._shapes[number]))

    def whole(self, number: int) -> Any:
        return spread(self.nodes[number], (self._size, *self._shapes[number]))

    def _aligned(self, number: int, shape: Shape, rank: int) -> Any:
        """Return a value in that shape, with its batch before `rank` axes."""
        lead = (self._size, *[1] * (rank - len(shape))) if self.has_batch(number) else ()
        return reshaped(self.nodes[number], (*lead, *shape))

    def compute(self, record: Record, shape: Shape) -> Any:
        op, _, operands, attributes, stands_for = record
        if not any(map(self.has_batch, operands)):
            return self.graph.repeat(record, self.nodes)
        first, rank, full = operands[0], len(self._shapes[operands[0]]), (self._size, *shape)
        if op in ("reshape", "expand_dims", "squeeze"):
            return reshaped(self.nodes[first], full)
        if op == "broadcast":
            return spread(self._aligned(first, self._shapes[first], len(shape)), full)
        if op == "matmul":
            return reshaped(self._matmul(*operands), full)
        if op in (*_REDUCTIONS, "softmax") and rank == 0:
            if stands_for is not None:
                return self.nodes[stands_for]
            return self.graph.apply(op, [arrangement.expand_dims(self.nodes[first], 1)], [0, 1])
        moved = _moved(op, attributes, rank)
        nodes = {
            each: self._aligned(each, self._shapes[each], len(shape))
            if moved is None
            else self.whole(each)
            for each in operands
        }
        if stands_for is not None:
            nodes[stands_for] = self.whole(stands_for)
        return self.graph.repeat(record._replace(attributes=moved or attributes), nodes)

    def _matmul(self, a: int, b: int) -> Any:
        left, right = self._shapes[a], self._shapes[b]
        right = (*right, 1) if len(right) == 1 else right
        rank = max(len(left), len(right))
        return self._aligned(a, left, rank) @ self._aligned(b, right, rank)


def _moved(op: str, attributes: Any, rank: int) -> tuple[int, ...] | None:
    """Return the attributes for operands with a batch axis, or None if `op` is elementwise."""

    def later(axes: Sequence[int]) -> list[int]:
        return [axis % rank + 1 for axis in axes]

    if op in _REDUCTIONS:
        return (*(attributes[:1] or [0]), *later(attributes[1:] or range(rank)))
    if op == "transpose":
        return (0, *later(attributes or range(rank)[::-1]))
    if op in ("slice", "concatenate", "softmax"):
        return (*later(attributes[:1]), *attributes[1:])
    return None


def _after_batch(direction: Direction, shape: Shape) -> Direction:
    return Direction(direction.axis % (len(shape) + 1) + 1, direction.reverse)


@functools.lru_cache(CACHE_SIZE)
def batched(loop: Loop, shapes: Sequence[Shape], has_batch: Sequence[bool], size: int) -> Loop:
    """Give the marked arrays, which include all states, and every result a first axis."""
    every_shape = loop.shapes(shapes)
    batch = _Batch(size, every_shape)
    for record, shape, is_marked in zip(loop.records, shapes, has_batch, strict=False):
        lengths = [size, *shape] if is_marked else list(shape)
        batch.nodes.append(batch.graph.declare(record.op, (lengths, record.kind)))
    for number in range(loop.num_arrays, len(loop.records)):
        batch.nodes.append(batch.compute(loop.records[number], every_shape[number]))
    results = [batch.whole(number).number for number in loop.results]
    inputs = [
        _after_batch(direction, shapes[number]) if has_batch[number] else direction
        for number, direction in enumerate(loop.inputs, loop.num_states)
    ]
    emitted = [every_shape[number] for number in loop.results[loop.num_states :]]
    outputs = list(map(_after_batch, loop.outputs, emitted))
    return extract(batch.graph.records, range(loop.num_arrays), results, inputs, outputs)


def side_by_side(
    loop: Loop,
    given: Sequence[Any],
    axes: Sequence[int | None],
    size: int,
    moveaxis: Callable[[Any, int, int], Any],
    broadcast_to: Callable[[Any, Shape], Any],
) -> tuple[Loop, list[Any]]:
    """Return the loop and arrays for vmap's batch, which lies along those axes of the arrays."""
    has_batch = [axis is not None or i < loop.num_states for i, axis in enumerate(axes)]
    arrays = list(given)
    for index, (array, axis) in enumerate(zip(given, axes, strict=True)):
        if axis is not None:
            arrays[index] = moveaxis(array, axis, 0)
        elif has_batch[index]:
            arrays[index] = broadcast_to(array, (size, *array.shape))
    members = [x.shape[lead:] for x, lead in zip(arrays, has_batch, strict=True)]
    shapes = tuple(tuple(map(int, shape)) for shape in loop.slice_shapes(members))
    return batched(loop, shapes, tuple(has_batch), size), arrays
