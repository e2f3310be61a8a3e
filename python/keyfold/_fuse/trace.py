"""A fused body, and its trace for one scan."""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .._adapters import PLAIN, Adapter, adapter_of
from .graph import Graph, PlainSpec
from .repeats import Outcome, check_repeats
from .stand_in import StandIn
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


def _library_of(arrays: Sequence[Any]) -> Adapter:
    """Return the adapter of the arrays that the body would get if it were not fused."""
    adapters = [adapter_of(array) for array in arrays if hasattr(array, "__dlpack__")]
    for adapter in dict.fromkeys(adapters[1:]):
        if adapter is not adapters[0] and adapter.operators_for(tuple(arrays), True) is not None:
            return adapter
    return adapters[0] if adapters else PLAIN


class Trace:
    """It is made anew for each scan, so a body never sees stale values of what it closes over."""

    program: Any
    serialized: bytes
    graph: Graph
    results: list[int]

    def __init__(self, body: Body, states: Sequence[Any], inputs: Sequence[Any]) -> None:
        self.body = body
        self._num_states = len(states)
        self._library = _library_of((*states, *inputs))
        self._stand_in: type[StandIn] = self._library.stand_in() or Value
        self._context = self._stand_in.context((*states, *inputs))
        self._arguments: Sequence[PlainSpec] = ()
        self.is_repeatable = True
        """False if the body makes arrays that cannot be read, which may differ at each step."""

    @property
    def captures(self) -> list[Any]:
        """The arrays that the body read from outside, as the objects that they were."""
        return self.graph.captures

    def record(self, arguments: Sequence[PlainSpec]) -> list[PlainSpec]:
        """Trace the body on the states and slices, and describe what it returns."""
        self._arguments = arguments
        graph, count = Graph(Value, self._context, self._stand_in.is_parameter), self._num_states
        states = [graph.declare("state", spec) for spec in arguments[:count]]
        slices = [graph.declare("input", spec) for spec in arguments[count:]]
        returned = self._library.run_unseen(self.body, *map(self._stand_in.of, (*states, *slices)))
        values = returned.as_results() if isinstance(returned, StandIn) else as_tuple(returned)
        results = [graph.node(value) for value in values]
        self.graph, self.results = graph, [result.number for result in results]
        self.program = graph.finish(self.results[:count], self.results[count:])
        self.serialized = self.program.serialize()
        return [(result.lengths, result.kind) for result in results]

    def again(self) -> "Trace":
        other = copy.copy(self)
        other.record(self._arguments)
        return other

    def record_for_all_steps(self, arguments: Sequence[PlainSpec]) -> list[PlainSpec]:
        """Like `record`, but refuse a body that would do something else at the next step."""
        specs = self.record(arguments)
        self.is_repeatable = check_repeats(
            self.body, self._outcome(), lambda: self.again()._outcome()
        )
        return specs

    def _outcome(self) -> Outcome:
        return Outcome(self.serialized, self.graph.glimpses)
