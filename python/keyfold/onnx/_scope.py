"""What is known about the values of one graph."""

import functools
from collections import defaultdict

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from ._graphs import attributes_of, is_small, is_standard, names_read


def _is_typed(value: ValueInfoProto) -> bool:
    return bool(value.type.tensor_type.elem_type)


def _tensor_of(constant: NodeProto) -> TensorProto | None:
    attributes = attributes_of(constant)
    for name, value in attributes.items():
        if name.startswith(("value_int", "value_float")):
            return numpy_helper.from_array(
                np.array(value, np.int64 if "int" in name else "float32")
            )
    return attributes.get("value")


class Scope:
    """The values that one graph can see: its own, then those of the graphs around it."""

    def __init__(self, graph: GraphProto, outer: "Scope | None" = None) -> None:
        self.graph = graph
        self.nodes = list(graph.node)
        self.is_nested = outer is not None
        self.taken: set[str] = set()  # The outputs of the nodes that keyfold has taken so far.
        self._outer = outer
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._declared = {each.name: each for each in graph.value_info}
        self._declared |= {
            each.name: each for each in (*graph.output, *graph.input) if _is_typed(each)
        }
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        self._inputs = {value.name for value in graph.input}

    def _owner(self, name: str) -> "Scope":
        return self if self.owns(name) or self._outer is None else self._outer._owner(name)

    def owns(self, name: str) -> bool:
        return name in self._producers or name in self._inputs or name in self._initializers

    def producer(self, name: str) -> NodeProto | None:
        return self._owner(name)._producers.get(name)

    def inputs_of(self, name: str, operator: str) -> list[str]:
        """Return the inputs of the node that makes a value, or none if it is another operator."""
        while (node := self.producer(name)) is not None and is_standard(node, "Identity"):
            name = node.input[0]
        return list(node.input) if node is not None and is_standard(node, operator) else []

    def measured_by(self, name: str) -> str | None:
        """Return the value whose whole shape this one is."""
        node = self.producer(name)
        if node is None or not is_standard(node, "Shape"):
            return None
        return node.input[0] if attributes_of(node) in ({}, {"start": 0}) else None

    def replace_nodes(self, replacements: dict[int, list[NodeProto]]) -> None:
        """Put nodes in the place of those with these `id`s. The Scope is of no use afterwards."""
        for at in reversed(range(len(self.nodes))):
            if (new := replacements.get(id(self.nodes[at]))) is not None:
                del self.graph.node[at]
                for node in reversed(new):
                    self.graph.node.insert(at, node)

    @functools.cached_property
    def _readers(self) -> dict[str, list[NodeProto | None]]:
        readers: dict[str, list[NodeProto | None]] = defaultdict(list)
        for node in self.nodes:
            for name in names_read(node):
                readers[name].append(node)
        for output in self.graph.output:
            readers[output.name].append(None)
        return readers

    def readers(self, name: str) -> list[NodeProto | None]:
        """Return this graph's nodes that read a value, and None if it is an output."""
        return self._readers[name] if name else []

    def is_empty_list(self, name: str) -> bool:
        return is_standard(self.producer(name), "SequenceEmpty")

    def is_initializer(self, name: str) -> bool:
        """Whether it is a constant that a session's options can replace."""
        return self.tensor(name) is not None and self.producer(name) is None

    def tensor(self, name: str) -> TensorProto | None:
        """Return the tensor behind a constant."""
        owner = self._owner(name)
        if (node := owner._producers.get(name)) is not None:
            return _tensor_of(node) if is_standard(node, "Constant") else None
        # An initializer that is also an input is only its default.
        return None if name in owner._inputs else owner._initializers.get(name)

    def small_constant(self, name: str) -> np.ndarray | None:
        tensor = self.tensor(name)
        if tensor is None or uses_external_data(tensor) or not is_small(tensor):
            return None
        return numpy_helper.to_array(tensor)

    def _type(self, name: str) -> onnx.TypeProto.Tensor:
        return self._owner(name)._declared.get(name, ValueInfoProto()).type.tensor_type

    def element_type(self, name: str) -> int:
        tensor = self.tensor(name)
        return self._type(name).elem_type if tensor is None else tensor.data_type

    def type_of(self, name: str) -> onnx.TypeProto:
        return helper.make_tensor_type_proto(self.element_type(name), self.shape(name))

    def declare(self, name: str, element_type: int, shape: list[None] | None = None) -> None:
        """Give a value of this graph its type, if inference found none."""
        if not self.element_type(name):
            self.graph.value_info.append(helper.make_tensor_value_info(name, element_type, shape))
            self._declared[name] = self.graph.value_info[-1]

    def shape(self, name: str) -> tuple[int | None, ...] | None:
        """Return None for an unknown rank, and None in place of each unknown dimension."""
        if (tensor := self.tensor(name)) is not None:
            return tuple(tensor.dims)
        known = self._type(name)
        if not known.HasField("shape"):
            return None
        sizes = (dim.dim_value if dim.HasField("dim_value") else -1 for dim in known.shape.dim)
        return tuple(size if size >= 0 else None for size in sizes)

    def is_first_axis(self, name: str, axis: int) -> bool:
        return axis in (0, -len(self.shape(name) or ()))

    def has_fixed_shape(self, name: str) -> bool:
        shape = self.shape(name)
        return shape is not None and None not in shape
