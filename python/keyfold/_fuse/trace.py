"""A fused body, and its trace for one scan."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .graph import Graph, PlainSpec
from .value import Value

Body = Callable[..., Any]


def as_tuple(values: Any) -> tuple[Any, ...]:
    if isinstance(values, (tuple, list)):
        return tuple(values)
    return () if values is None else (values,)


class Fused:
    """A body that `scan` runs natively."""

    def __init__(self, body: Body) -> None:
        functools.update_wrapper(self, body, updated=())
        self.body = body

    def __call__(self, *arguments: Any) -> Any:
        return self.body(*arguments)

    def __get__(self, instance: Any, owner: type | None = None) -> "Fused":
        return self if instance is None else Fused(functools.partial(self.body, instance))

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator it has taken its function's name, so pickle finds only it there.
        name = getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_named else (Fused, (self.body,))

    def __repr__(self) -> str:
        return f"fuse({self.body!r})"


class Trace:
    """It is made anew for each scan, so a body never sees stale values of what it closes over."""

    program: Any

    def __init__(self, body: Body, num_states: int) -> None:
        self.body = body
        self._num_states = num_states
        self.graph = Graph(Value)
        self.results: list[int] = []

    @property
    def captures(self) -> list[Any]:
        """The arrays that the body read from outside, as the objects that they were."""
        return self.graph.captures

    def record(self, arguments: Sequence[PlainSpec]) -> list[PlainSpec]:
        """Trace the body on the states and slices, and describe what it returns."""
        graph, count = self.graph, self._num_states
        states = [graph.declare("state", spec) for spec in arguments[:count]]
        slices = [graph.declare("input", spec) for spec in arguments[count:]]
        results = [graph.node(value) for value in as_tuple(self.body(*states, *slices))]
        self.results = [result.number for result in results]
        self.program = graph.builder.finish(self.results[:count], self.results[count:])
        return [(result.lengths, result.kind) for result in results]
