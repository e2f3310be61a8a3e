"""The record of a body's operations. It feeds the native builder, and promotes no types."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import _core
from .._arrays import dtype_name

PlainShape = Sequence[int] | None
"""-1 is an unknown dimension, and None an unknown rank."""
PlainSpec = tuple[PlainShape, str]

PYTHON_NUMBERS = (int, float, complex)


def refuse(what: str, advice: str = "rewrite it, or leave the body unfused") -> NoReturn:
    raise TypeError(f"fuse: cannot compile {what}; {advice}")


@functools.cache
def type_name(dtype: Any) -> str:
    return dtype_name(dtype, "scan", "a type")


def describe(array: Any, argument: str) -> PlainSpec:
    """Return an array's or a Spec's shape and type, without reading data where that is possible."""
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        return _core.describe(array, argument)
    dtype = type_name(array.dtype)
    if dtype.startswith(("str", "bytes", "object", "void", "datetime", "timedelta")):
        return _core.describe(array, argument)  # It raises the usual error.
    if array.shape is None:
        return None, dtype
    return [-1 if length is None else int(length) for length in array.shape], dtype


class Node:
    """A value of one step."""

    __slots__ = ("graph", "kind", "lengths", "number")

    def __init__(self, graph: "Graph", number: int, lengths: PlainShape, kind: str) -> None:
        self.graph = graph
        self.number = number
        self.lengths = lengths
        self.kind = kind
        """The name of its type."""

    @property
    def ndim(self) -> int:
        return len(self.known_lengths())

    def known_lengths(self) -> Sequence[int]:
        if self.lengths is None:
            raise ValueError("scan: the body needs the rank of a value; give its Spec a shape")
        return self.lengths


class Record(NamedTuple):
    """An operation by its native name, or "state", "input", "capture" or "constant"."""

    op: str
    kind: str
    operands: Sequence[int] = ()
    attributes: Any = ()
    """For a constant, its array."""


class Graph:
    def __init__(self, node_class: type[Node]) -> None:
        self.builder = _core.ProgramBuilder()
        self.records: list[Record] = []
        self.captures: list[Any] = []
        # It holds no nodes: they point back here, and a cycle would keep the arrays alive.
        self._captured: dict[int, tuple[int, PlainShape, str]] = {}
        self._node_class = node_class

    def _add(self, number: int, lengths: PlainShape, record: Record) -> Node:
        self.records.append(record)
        return self._node_class(self, number, lengths, record.kind)

    def declare(self, role: str, spec: PlainSpec) -> Node:
        lengths, kind = spec
        return self._add(getattr(self.builder, role)(kind), lengths, Record(role, kind))

    def constant(self, array: np.ndarray) -> Node:
        number = self.builder.constant(array)
        record = Record("constant", self.builder.dtype(number), attributes=array)
        return self._add(number, array.shape, record)

    def node(self, value: Any) -> Node:
        """Return the node of a traced value, a number, a list of numbers or an array."""
        if isinstance(value, Node):
            if value.graph is not self:
                refuse("a value that was traced in another scan", "use only this body's own values")
            return value
        if isinstance(value, (*PYTHON_NUMBERS, np.generic, list, tuple)):
            return self.constant(np.array(value))
        if id(value) not in self._captured:
            spec = describe(value, "a value in the body")
            self._captured[id(value)] = (self.declare("capture", spec).number, *spec)
            self.captures.append(value)
        return self._node_class(self, *self._captured[id(value)])

    def cast(self, value: Any, kind: str) -> Node:
        if type(value) in PYTHON_NUMBERS and kind != "bfloat16":
            return self.constant(np.array(value, kind))
        node = self.node(value)
        if node.kind == kind:
            return node
        number = self.builder.cast(node.number, kind)
        return self._add(number, node.lengths, Record("cast", kind, [node.number]))

    def apply(self, op: str, operands: Sequence[Node], attributes: Sequence[int] = ()) -> Node:
        numbers = [operand.number for operand in operands]
        number = self.builder.apply(op, numbers, attributes)
        lengths = _core.node_shape(op, [operand.lengths for operand in operands], attributes)
        return self._add(
            number, lengths, Record(op, self.builder.dtype(number), numbers, attributes)
        )


def graph_of(*values: Any) -> Graph:
    for value in values:
        if isinstance(value, Node):
            return value.graph
    refuse("a traced value in the place of an option, such as an axis or a length")
