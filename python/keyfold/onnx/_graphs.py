"""Walking ONNX graphs, and what is known about the values in them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

STANDARD_DOMAINS = ("", "ai.onnx")
OPERATORS = (
    "CumSum",
    "GatherElements",
    "GatherND",
    "Scan",
    "Scatter",
    "ScatterElements",
    "ScatterND",
)

# Larger tensors are weights, whose values neither shape inference nor the rewrite reads.
_SMALL_ELEMENTS = 1024

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# The element types that both keyfold and ONNX Runtime compute with.
DTYPE_NAMES = {
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    **{getattr(TensorProto, n.upper()): n for n in ["bool", "float16", "bfloat16", *_INTEGERS]},
}


class Unsupported(Exception):
    """Why a node stays with ONNX Runtime."""


def dtype_name(element_type: int, what: str) -> str:
    if element_type == TensorProto.UNDEFINED:
        raise Unsupported(f"the type of {what} is unknown; declare it in the graph's value_info")
    if element_type not in DTYPE_NAMES:
        raise Unsupported(f"{what} has type {TensorProto.DataType.Name(element_type).lower()}")
    return DTYPE_NAMES[element_type]


def is_candidate(node: NodeProto) -> bool:
    return node.op_type in OPERATORS and node.domain in STANDARD_DOMAINS


def is_pure(node: NodeProto) -> bool:
    """Whether the node is a standard one whose results follow from its inputs alone."""
    is_random = node.op_type.startswith(("Random", "Bernoulli", "Dropout", "Multinomial"))
    return node.domain in STANDARD_DOMAINS and not is_random and not list(subgraphs(node))


def is_small(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= _SMALL_ELEMENTS


def standard_opset(model: ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yield the nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from walk(graph.node)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for holder in (model.graph, *model.functions):
        yield from walk(holder.node)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    yield from model.graph.initializer
    for node in all_nodes(model):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for graph in subgraphs(node):
            yield from graph.initializer


def names_read(node: NodeProto) -> set[str]:
    """Return a node's inputs, and every name that its subgraphs read."""
    names: set[str] = set()
    for inner in walk([node]):
        names.update(inner.input)
        names.update(value.name for graph in subgraphs(inner) for value in graph.output)
    return names


def remove_unused(graph: GraphProto) -> None:
    """Drop the nodes and initializers that no output depends on."""
    used = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.domain in STANDARD_DOMAINS and used.isdisjoint(node.output):
            del graph.node[index]
            continue
        for inner in subgraphs(node):
            remove_unused(inner)
        used |= names_read(node) | set(node.output)
    used.update(value.name for value in graph.input)
    for entries in (graph.initializer, graph.value_info):
        for index in reversed(range(len(entries))):
            if entries[index].name not in used:
                del entries[index]


class Scope:
    """The values that one graph can see: its own, then those of the graphs around it."""

    def __init__(self, graph: GraphProto, outer: "Scope | None" = None) -> None:
        self.graph = graph
        self._outer = outer
        self._producers = {name: node for node in graph.node for name in node.output}
        self._types = {
            tensor.name: helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            for tensor in graph.initializer
        }
        for value in (*graph.output, *graph.value_info, *graph.input):
            if value.type.tensor_type.elem_type:
                self._types[value.name] = value.type
        inputs = {value.name for value in graph.input}
        # An initializer that is also an input is only its default.
        self._tensors = {t.name: t for t in graph.initializer if t.name not in inputs}
        for node in graph.node:
            if node.op_type == "Constant" and node.domain in STANDARD_DOMAINS:
                self._add_constant(node)
        self._own = {*inputs, *self._tensors, *self._producers}

    def _add_constant(self, node: NodeProto) -> None:
        for name, value in attributes_of(node).items():
            if name.startswith(("value_int", "value_float")):
                dtype = np.int64 if "int" in name else np.float32
                self._tensors[node.output[0]] = numpy_helper.from_array(np.array(value, dtype))
            elif name == "value":
                self._tensors[node.output[0]] = value

    def _owner(self, name: str) -> "Scope":
        return self if self.owns(name) or self._outer is None else self._outer._owner(name)

    def owns(self, name: str) -> bool:
        return name in self._own

    def producer(self, name: str) -> NodeProto | None:
        return self._owner(name)._producers.get(name)

    def tensor(self, name: str) -> TensorProto | None:
        """Return the tensor behind a constant."""
        return self._owner(name)._tensors.get(name)

    def small_constant(self, name: str) -> np.ndarray | None:
        tensor = self.tensor(name)
        if tensor is None or uses_external_data(tensor) or not is_small(tensor):
            return None
        return numpy_helper.to_array(tensor)

    def _type(self, name: str) -> onnx.TypeProto.Tensor:
        return self._owner(name)._types.get(name, onnx.TypeProto()).tensor_type

    def element_type(self, name: str) -> int:
        tensor = self.tensor(name)
        return self._type(name).elem_type if tensor is None else tensor.data_type

    def declare(self, name: str, element_type: int) -> None:
        """Give a value of this graph its type, if inference found none."""
        if not self.element_type(name):
            self.graph.value_info.append(helper.make_tensor_value_info(name, element_type, None))
            self._types[name] = self.graph.value_info[-1].type

    def shape(self, name: str) -> tuple[int | None, ...] | None:
        """Return None for an unknown rank, and None in place of each unknown dimension."""
        if (tensor := self.tensor(name)) is not None:
            return tuple(tensor.dims)
        known = self._type(name)
        if not known.HasField("shape"):
            return None
        sizes = (dim.dim_value if dim.HasField("dim_value") else -1 for dim in known.shape.dim)
        return tuple(size if size >= 0 else None for size in sizes)

    def has_fixed_shape(self, name: str) -> bool:
        shape = self.shape(name)
        return shape is not None and None not in shape
