"""A fused scan without its arrays: plain data that can be run, differentiated and stored."""

import base64
import functools
import json
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .graph import Graph, Node, Record
from .trace import Trace

ROLES = ("state", "input", "capture")
CACHE_SIZE = 128
_FORMAT = 1


class Direction(NamedTuple):
    """How the steps lie in a sequence."""

    axis: int = 0
    reverse: bool = False

    def backwards(self) -> "Direction":
        return Direction(self.axis, not self.reverse)


@dataclass(frozen=True, eq=False)
class Loop:
    """Its arrays are the states, the inputs and the captures, and those are its first records.

    It holds no shapes, but its operations may fit only those for which it was made.
    """

    records: tuple[Record, ...]
    results: tuple[int, ...]
    """The new states, then what is emitted."""
    inputs: tuple[Direction, ...]
    outputs: tuple[Direction, ...]

    @functools.cached_property
    def num_states(self) -> int:
        return len(self.results) - len(self.outputs)

    @functools.cached_property
    def num_arrays(self) -> int:
        return sum(record.op in ROLES for record in self.records)

    @functools.cached_property
    def options(self) -> list[Any]:
        """`scan`'s four options."""
        sides = (self.inputs, self.outputs)
        lists = [[each[part] for each in side] for side in sides for part in (0, 1)]
        return [each[0] if len(set(each)) == 1 else each for each in lists]

    @functools.cached_property
    def program(self) -> Any:
        graph = Graph(Node)
        nodes: list[Node] = []
        for record in self.records:
            is_array = record.op in ROLES
            nodes.append(
                graph.declare(record.op, (None, record.kind))
                if is_array
                else graph.repeat(record, nodes)
            )
        results = [nodes[each].number for each in self.results]
        return graph.finish(results[: self.num_states], results[self.num_states :])

    def split(self, arrays: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        """Return the states, the inputs and the captures."""
        first, last = self.num_states, self.num_states + len(self.inputs)
        return arrays[:first], arrays[first:last], arrays[last:]

    def slice_shapes(self, whole: Sequence[Sequence[Any]]) -> list[list[Any]]:
        """Return the shapes in which a step sees arrays of those shapes."""
        shapes = [list(shape) for shape in whole]
        for shape, direction in zip(self.split(shapes)[1], self.inputs, strict=True):
            del shape[direction.axis]
        return shapes

    def shapes(self, step_shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Return the shape of every record."""
        shapes = list(step_shapes)
        for op, _, operands, attributes, stands_for in self.records[self.num_arrays :]:
            if op == "constant":
                shape = attributes.shape
            elif op == "cast" or stands_for is not None:
                shape = shapes[operands[0] if stands_for is None else stands_for]
            else:
                shape = _core.node_shape(op, [shapes[each] for each in operands], attributes)
            shapes.append(tuple(shape))
        return shapes

    def output_shapes(
        self, step_shapes: Sequence[tuple[int, ...]], steps: Any
    ) -> list[tuple[int, ...]]:
        shapes, stacked = self.shapes(step_shapes), []
        for number, (axis, _) in zip(self.results[self.num_states :], self.outputs, strict=True):
            shape = list(shapes[number])
            shape.insert(axis % (len(shape) + 1), steps)
            stacked.append(tuple(shape))
        return stacked

    def run(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Return the final states, then the outputs. No framework sees this."""
        states, inputs, captures = self.split(arrays)
        finals, outputs = _core.scan_program(self.program, states, inputs, *self.options, captures)
        return (*finals, *outputs)

    @functools.cached_property
    def text(self) -> str:
        """What `parse` reads. Frameworks store it in their exported graphs."""
        records = [
            record._replace(attributes=_encode(record)) if record.op == "constant" else record
            for record in self.records
        ]
        parts = [_FORMAT, records, self.results, self.inputs, self.outputs]
        return json.dumps(parts, separators=(",", ":"))


def _stored_type(kind: str) -> np.dtype:
    return np.dtype("float32" if kind == "bfloat16" else kind).newbyteorder("<")


def _encode(constant: Record) -> tuple[Any, str]:
    dtype = _stored_type(constant.kind)
    array = _core.Tensor(constant.attributes).to(dtype.name).numpy().astype(dtype)
    return array.shape, base64.b64encode(array.tobytes()).decode()


def _decode(kind: str, shape: Sequence[int], data: str) -> Any:
    array = np.frombuffer(base64.b64decode(data), _stored_type(kind)).reshape(shape)
    return _core.Tensor(array.astype(array.dtype.name)).to(kind)


@functools.lru_cache(CACHE_SIZE)
def parse(text: str) -> Loop:
    version, *parts = json.loads(text)
    if version != _FORMAT:
        raise ValueError(f"scan: the stored body has format {version}; install a newer keyfold")
    records, results, *sides = parts
    for index, (op, kind, operands, given, stands_for) in enumerate(records):
        attributes = _decode(kind, *given) if op == "constant" else tuple(given)
        records[index] = Record(op, kind, tuple(operands), attributes, stands_for)
    inputs, outputs = (tuple(Direction(*each) for each in side) for side in sides)
    return Loop(tuple(records), tuple(results), inputs, outputs)


def ancestors(records: Sequence[Record], numbers: Sequence[int]) -> set[int]:
    """Return those records, and all that they are computed from."""
    found = set(numbers)
    for number in reversed(range(len(records))):
        if number in found:
            record = records[number]
            found.update(record.operands)
            if record.stands_for is not None:
                found.add(record.stands_for)
    return found


def extract(
    records: Sequence[Record],
    arrays: Sequence[int],
    results: Sequence[int],
    inputs: Sequence[Direction],
    outputs: Sequence[Direction],
) -> Loop:
    """Make a loop whose arrays are the records `arrays`. Unused operations are left out."""
    order = [*arrays, *sorted(ancestors(records, results).difference(arrays))]
    place = {old: new for new, old in enumerate(order)}
    moved = [
        record._replace(
            operands=tuple(place[each] for each in record.operands),
            stands_for=None if record.stands_for is None else place[record.stands_for],
        )
        for record in map(records.__getitem__, order)
    ]
    return Loop(tuple(moved), tuple(place[each] for each in results), tuple(inputs), tuple(outputs))


class _Traced:
    """Equal ones give equal loops. It holds none of the caller's arrays."""

    def __init__(self, trace: Trace, options: tuple[Any, ...]) -> None:
        self.records, self.results, self.options = trace.graph.records, trace.results, options
        self._key = (trace.serialized, *trace.results, options, *trace.graph.explanations.items())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: Any) -> bool:
        return bool(self._key == other._key)


def directions(options: Sequence[Any], count: int) -> list[Direction]:
    """Take the checked axes and reverse options of that many inputs, or outputs."""
    plain = map(_plain, options, (operator.index, bool))
    axes, reverse = (each if type(each) is tuple else [each] * count for each in plain)
    return list(map(Direction, axes, reverse))


@functools.lru_cache(CACHE_SIZE)
def _loop_of(traced: _Traced) -> Loop:
    roles = [record.op for record in traced.records]
    arrays = [number for number, role in enumerate(roles) if role in ROLES]
    inputs = directions(traced.options[:2], roles.count("input"))
    outputs = directions(traced.options[2:], len(traced.results) - roles.count("state"))
    return extract(traced.records, arrays, traced.results, inputs, outputs)


def _plain(option: Any, convert: Callable[[Any], Any]) -> Any:
    is_list = isinstance(option, (tuple, list)) or getattr(option, "ndim", None) == 1
    return tuple(map(convert, option)) if is_list else convert(option)


def loop_of(trace: Trace, options: Sequence[Any]) -> Loop:
    """Take options that have been checked. A trace like an earlier one gives the same object."""
    return _loop_of(_Traced(trace, tuple(map(_plain, options, (operator.index, bool) * 2))))
