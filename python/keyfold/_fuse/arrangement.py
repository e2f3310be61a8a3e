"""NumPy's indexing and rearranging functions on nodes."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from .arithmetic import promote
from .graph import Node, graph_of, refuse

_FAR = 2**62
"""Past either end of any axis."""


def numbers(value: Any) -> list[int]:
    is_one = not hasattr(value, "__len__") or getattr(value, "ndim", None) == 0
    return [operator.index(each) for each in ([value] if is_one else value)]


def from_zero(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"scan: the body names axis {axis} of a value of rank {rank}")
    return axis % rank


def reshape(a: Node, shape: Any) -> Node:
    return a.graph.apply("reshape", [a], [max(length, -1) for length in numbers(shape)])


def ravel(a: Node) -> Node:
    return reshape(a, -1)


def transpose(a: Node, axes: Any = None) -> Node:
    return a.graph.apply("transpose", [a], [] if axes is None else numbers(axes))


def swapaxes(a: Node, axis1: int, axis2: int) -> Node:
    order = list(range(a.ndim))
    first, second = from_zero(axis1, a.ndim), from_zero(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


def expand_dims(a: Node, axis: Any) -> Node:
    return a.graph.apply("expand_dims", [a], numbers(axis))


def squeeze(a: Node, axis: Any = None) -> Node:
    return a if axis == () else a.graph.apply("squeeze", [a], [] if axis is None else numbers(axis))


def broadcast_to(array: Node, shape: Any) -> Node:
    result = array.graph.apply("broadcast", [array], numbers(shape))
    if result.lengths is not None and -1 not in result.lengths and result.lengths != numbers(shape):
        raise ValueError(
            f"scan: the body cannot broadcast {tuple(array.known_lengths())} to {shape}"
        )
    return result


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Node:
    graph = graph_of(*arrays)
    parts = promote(graph, [graph.node(each) for each in arrays])
    if axis is None:
        return concatenate([ravel(part) for part in parts])
    return graph.apply("concatenate", parts, [operator.index(axis)])


def stack(arrays: Sequence[Any], axis: int = 0) -> Node:
    graph = graph_of(*arrays)
    return concatenate([expand_dims(graph.node(each), axis) for each in arrays], axis)


def outer(a: Any, b: Any) -> Any:
    graph = graph_of(a, b)
    column: Any = reshape(graph.node(a), (-1, 1))
    return column * ravel(graph.node(b))


def sliced(a: Node, axis: int, part: slice) -> Node:
    if part == slice(None):
        return a
    step = 1 if part.step is None else operator.index(part.step)
    first, last = (0, _FAR) if step > 0 else (_FAR, -_FAR)
    start = first if part.start is None else operator.index(part.start)
    stop = last if part.stop is None else operator.index(part.stop)
    bounds = [min(max(each, -_FAR), _FAR) for each in (start, stop, step)]
    return a.graph.apply("slice", [a], [axis, *bounds])


def flip(m: Node, axis: Any = None) -> Node:
    for each in range(m.ndim) if axis is None else numbers(axis):
        m = sliced(m, each, slice(None, None, -1))
    return m


def split(ary: Node, indices_or_sections: Any, axis: int = 0) -> list[Node]:
    if hasattr(indices_or_sections, "__len__"):
        cuts = [0, *indices_or_sections, None]
    else:
        length, count = ary.known_lengths()[from_zero(axis, ary.ndim)], indices_or_sections
        if length < 0 or count < 1 or length % count:
            raise ValueError(f"scan: the body cannot split a length of {length} into {count} parts")
        cuts = [length // count * index for index in range(count + 1)]
    return [sliced(ary, axis, slice(*pair)) for pair in itertools.pairwise(cuts)]


def _pick(a: Node, axis: int, position: Any) -> Node:
    is_mask = isinstance(position, bool) or "bool" in str(getattr(position, "dtype", ""))
    if (
        isinstance(position, Node | list | tuple | range)
        or is_mask
        or getattr(position, "ndim", None)
    ):
        refuse("indexing with an array, a mask or a traced value", "use numbers, slices or where")
    position, length = operator.index(position), a.known_lengths()[axis]
    if length >= 0 and not -length <= position < length:
        raise IndexError(f"scan: the body takes index {position} of an axis of length {length}")
    return squeeze(sliced(a, axis, slice(position, position + 1 or None)), axis)


def index(a: Node, key: Any) -> Node:
    parts = key if isinstance(key, tuple) else (key,)
    skipped = a.ndim - sum(part is not None and part is not ... for part in parts)
    if skipped < 0 or sum(part is ... for part in parts) > 1:
        raise IndexError(f"scan: the body has too many indices for a value of rank {a.ndim}")
    axis = 0
    for part in parts:
        if part is ...:
            axis += skipped
        elif part is None or isinstance(part, slice):
            a = expand_dims(a, axis) if part is None else sliced(a, axis, part)
            axis += 1
        else:
            a = _pick(a, axis, part)
    return a
