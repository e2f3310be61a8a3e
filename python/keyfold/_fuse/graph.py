"""The record of a body's operations. It feeds the native builder, and promotes no types."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .. import _core
from .._arrays import dtype_name
from .glimpse import Glimpse

PlainShape = Sequence[int] | None
"""-1 is an unknown dimension, and None an unknown rank."""
PlainSpec = tuple[PlainShape, str]

PYTHON_NUMBERS = (int, float, complex)
_SCALARS = (*PYTHON_NUMBERS, np.generic)


def refuse(what: str, advice: str = "rewrite it, or leave the body unfused") -> NoReturn:
    raise TypeError(f"fuse: cannot compile {what}; {advice}")


@functools.cache
def type_name(dtype: Any) -> str:
    return dtype_name(dtype, "scan", "a type")


def describe(array: Any, argument: str, free_axis: Any = None) -> PlainSpec:
    """Return an array's or a Spec's shape and type, without reading data where that is possible.

    A framework's symbolic length is pinned to its present value, except along `free_axis`.
    """
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        return _core.describe(array, argument)
    if hasattr(array.dtype, "na_value"):  # One of pandas's own types.
        return _core.describe(array, argument)
    dtype = type_name(array.dtype)
    if dtype.startswith(("str", "bytes", "object", "void", "datetime", "timedelta")):
        return _core.describe(array, argument)  # It raises the usual error.
    if array.shape is None:
        return None, dtype
    lengths = list(array.shape)
    is_axis = type(free_axis) is int and -len(lengths) <= free_axis < len(lengths)
    if is_axis and not isinstance(lengths[free_axis], int):
        lengths[free_axis] = None
    return [-1 if length is None else int(length) for length in lengths], dtype


class Node:
    """A value of one step."""

    __slots__ = ("graph", "kind", "lengths", "number")

    def __init__(self, graph: "Graph", number: int, lengths: PlainShape, kind: str) -> None:
        self.graph = graph
        self.number = number
        self.lengths = lengths
        self.kind = kind
        """The name of its type."""

    @classmethod
    def of(cls, node: "Node") -> Self:
        """Return the same value as an object of this class."""
        return cls(node.graph, node.number, node.lengths, node.kind)

    @property
    def ndim(self) -> int:
        return len(self.known_lengths())

    def known_lengths(self) -> Sequence[int]:
        if self.lengths is None:
            raise ValueError("scan: the body needs the rank of a value; give its Spec a shape")
        return self.lengths


class Record(NamedTuple):
    """An operation of the body."""

    op: str
    """A native operation, "state", "input", "capture", "constant", or what `Graph.explain` got."""
    kind: str
    operands: tuple[int, ...] = ()
    attributes: Any = ()
    """For a constant, its array."""
    stands_for: int | None = None
    """The record whose value this one has, if it only explains that value's derivative."""


class Graph:
    def __init__(
        self,
        node_class: type[Node],
        context: Any = None,
        is_parameter: Callable[[Any], bool] = lambda array: False,
    ) -> None:
        self._is_parameter = is_parameter
        self.builder = _core.ProgramBuilder()
        self.context = context
        """What the stand-ins of the body's library know of the call."""
        self.records: list[Record] = []
        self.explanations: dict[int, Record] = {}
        """The records that the native program does not show."""
        self.captures: list[Any] = []
        self.glimpses: list[Glimpse] = []
        self._native: list[int] = []  # The builder's value for each record.
        # It holds no nodes: they point back here, and a cycle would keep the arrays alive.
        self._captured: dict[int, tuple[int, PlainShape, str]] = {}
        self._node_class = node_class

    def _add(self, native: int, lengths: PlainShape, record: Record) -> Node:
        self._native.append(native)
        self.records.append(record)
        return self._node_class(self, len(self.records) - 1, lengths, record.kind)

    def declare(self, role: str, spec: PlainSpec) -> Node:
        lengths, kind = spec
        return self._add(getattr(self.builder, role)(kind), lengths, Record(role, kind))

    def constant(self, array: Any) -> Node:
        """Take a NumPy array or a keyfold Tensor."""
        native = self.builder.constant(array)
        record = Record("constant", self.builder.dtype(native), attributes=array)
        return self._add(native, array.shape, record)

    def node(self, value: Any) -> Node:
        """Return the node of a traced value, a number, a list of numbers or an array."""
        if isinstance(value, Node):
            if value.graph is not self:
                refuse("a value that was traced in another scan", "use only this body's own values")
            return value if type(value) is self._node_class else self._node_class.of(value)
        if isinstance(value, _SCALARS):
            return self.constant(np.array(value))
        if isinstance(value, (list, tuple)):
            return self.constant(_core.Tensor(value).to(copy=True))
        if isinstance(value, np.matrix):
            refuse("numpy.matrix, whose operators differ from an array's", "use numpy.asarray")
        if id(value) not in self._captured:
            spec = describe(value, "a value in the body")
            self._captured[id(value)] = (self.declare("capture", spec).number, *spec)
            self.captures.append(value)
            self.glimpses.append(Glimpse(value, spec[1], self._is_parameter(value)))
        return self._node_class(self, *self._captured[id(value)])

    def cast(self, value: Any, kind: str) -> Node:
        if type(value) in PYTHON_NUMBERS:
            return self.constant(_number_as(value, kind))
        node = self.node(value)
        if node.kind == kind:
            return node
        native = self.builder.cast(self._native[node.number], kind)
        return self._add(native, node.lengths, Record("cast", kind, (node.number,)))

    def apply(self, op: str, operands: Sequence[Node], attributes: Sequence[int] = ()) -> Node:
        numbers = tuple([operand.number for operand in operands])
        native = self.builder.apply(op, [self._native[each] for each in numbers], attributes)
        lengths = _core.node_shape(op, [operand.lengths for operand in operands], attributes)
        return self._add(
            native, lengths, Record(op, self.builder.dtype(native), numbers, tuple(attributes))
        )

    def explain(self, result: Node, op: str, *operands: Node, attributes: Any = ()) -> Node:
        """Return `result` as one operation on `operands`, and leave the program as it is.

        Differentiating its parts would give another derivative than the library's at a tie.
        """
        numbers = tuple([operand.number for operand in operands])
        record = Record(op, result.kind, numbers, tuple(attributes), result.number)
        self.explanations[len(self.records)] = record
        return self._add(self._native[result.number], result.lengths, record)

    def repeat(self, record: Record, nodes: Any) -> Node:
        """Add another graph's constant or operation. `nodes` maps that graph's numbers to nodes."""
        op, kind, numbers, attributes, stands_for = record
        operands = [nodes[each] for each in numbers]
        if stands_for is not None:
            return self.explain(nodes[stands_for], op, *operands, attributes=attributes)
        if op == "constant":
            return self.constant(attributes)
        return (
            self.cast(operands[0], kind) if op == "cast" else self.apply(op, operands, attributes)
        )

    def finish(self, new_states: Sequence[int], emitted: Sequence[int]) -> Any:
        return self.builder.finish(
            [self._native[each] for each in new_states], [self._native[each] for each in emitted]
        )


def _number_as(value: Any, kind: str) -> Any:
    if "float" not in kind and "complex" not in kind:
        return np.array(value, kind)
    # NumPy would round it in the caller's floating-point mode, which may flush it to zero.
    return _core.Tensor(np.array(value, complex if "complex" in kind else float)).to(kind)


def graph_of(*values: Any) -> Graph:
    for value in values:
        if isinstance(value, Node):
            return value.graph
    refuse("a traced value in the place of an option, such as an axis or a length")
