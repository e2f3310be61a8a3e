"""Walking ONNX graphs."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from ._operators import DOMAIN, OPERATORS

STANDARD_DOMAINS = ("", "ai.onnx")
_WITHOUT_SUBGRAPHS = {
    schema.name
    for schema in onnx.defs.get_all_schemas()
    if not any(each.type.name.startswith("GRAPH") for each in schema.attributes.values())
}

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


def copy_of(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def is_standard(node: NodeProto | None, *operators: str) -> bool:
    return node is not None and node.op_type in operators and node.domain in STANDARD_DOMAINS


def is_candidate(node: NodeProto) -> bool:
    return is_standard(node, *OPERATORS)


def is_pure(node: NodeProto) -> bool:
    """Whether the node is a standard one whose results follow from its inputs alone."""
    is_random = node.op_type.startswith(("Random", "Bernoulli", "Dropout", "Multinomial"))
    return node.domain in STANDARD_DOMAINS and not is_random and not subgraphs(node)


def is_small(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= _SMALL_ELEMENTS


def standard_opset(model: ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def subgraphs(node: NodeProto) -> list[GraphProto]:
    if node.op_type in _WITHOUT_SUBGRAPHS and not node.domain:
        return []  # Reading every node's attributes would be most of a rewrite's time.
    return [g for each in node.attribute for g in ([each.g] if each.HasField("g") else each.graphs)]


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yield the nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from walk(graph.node)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for holder in (model.graph, *model.functions):
        yield from walk(holder.node)


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    yield model.graph
    for node in all_nodes(model):
        yield from subgraphs(node)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    yield from model.graph.initializer
    for node in all_nodes(model):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for graph in subgraphs(node):
            yield from graph.initializer


def names_read(node: NodeProto) -> set[str]:
    """Return a node's inputs, and every name that its subgraphs read."""
    names = set(node.input)
    for graph in subgraphs(node):
        names.update(*map(names_read, graph.node), (value.name for value in graph.output))
    return names


def unread_names(model: ModelProto) -> set[str]:
    """Return the values that nothing reads. The runtime still checks the nodes that make them."""
    made = {name for node in all_nodes(model) for name in node.output}
    made |= {tensor.name for graph in all_graphs(model) for tensor in graph.initializer}
    read = {name for node in all_nodes(model) for name in node.input}
    return made - read - {each.name for graph in all_graphs(model) for each in graph.output} - {""}


def remove_unused(graph: GraphProto, kept: set[str]) -> None:
    """Drop the nodes and initializers that neither an output nor a `kept` value depends on."""
    used = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        is_needed = any(name and (name in used or name in kept) for name in node.output)
        if node.domain in (*STANDARD_DOMAINS, DOMAIN) and not is_needed:
            del graph.node[index]
            continue
        for inner in subgraphs(node):
            remove_unused(inner, kept)
        used |= names_read(node) | set(node.output)
    used |= kept | {value.name for value in graph.input}
    for entries in (graph.initializer, graph.value_info):
        for index in reversed(range(len(entries))):
            if entries[index].name not in used:
                del entries[index]
