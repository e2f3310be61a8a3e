"""Single operations as loops, for a framework whose compiler would not keep their bits."""

import functools
from collections.abc import Callable

import numpy as np

from .graph import Graph, Node
from .loop import CACHE_SIZE, Direction, Loop, extract
from .value import Value


def _mapping(compute: Callable[..., Node], *kinds: str) -> Loop:
    graph = Graph(Value)
    inputs = [graph.declare("input", (None, kind)) for kind in kinds]
    result, arrays = compute(graph, *inputs), [each.number for each in inputs]
    return extract(
        graph.records, arrays, [result.number], [Direction()] * len(kinds), [Direction()]
    )


@functools.cache
def conversion(source: str, target: str) -> Loop:
    return _mapping(lambda graph, x: graph.cast(x, target), source)


@functools.cache
def binary(op: str, kind: str) -> Loop:
    return _mapping(lambda graph, a, b: graph.apply(op, [a, b]), kind, kind)


@functools.lru_cache(CACHE_SIZE)
def less(source: str, amount: float, target: str) -> Loop:
    """Subtract in float64."""

    def compute(graph: Graph, x: Node) -> Node:
        operands = [graph.cast(x, "float64"), graph.constant(np.array(amount, "float64"))]
        return graph.cast(graph.apply("subtract", operands), target)

    return _mapping(compute, source)
