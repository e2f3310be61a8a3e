"""Reading the nodes of a graph of ATen operators."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true, sym_eq

from . import inductor


def name_of(target: Any, namespace: str = "aten") -> str:
    """Return an operator's name without its overload, or "" for anything else."""
    is_operator = isinstance(target, inductor.Operator) and target.namespace == namespace
    return str(target.overloadpacket.__name__) if is_operator else ""


def named_arguments(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    defaults = inductor.parameters_of(operator)
    return {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}


def arguments_of(node: Node) -> dict[str, Any]:
    return named_arguments(node.target, node.args, node.kwargs)


def value_of(node: Node) -> Tensor:
    """Return the fake tensor that has the node's shape and type."""
    return node.meta["val"]


def shape_of(node: Node) -> tuple[Any, ...]:
    return tuple(value_of(node).shape)


def is_tensor(argument: Any) -> bool:
    return isinstance(argument, Node) and isinstance(argument.meta.get("val"), Tensor)


def same(a: Any, b: Any) -> bool:
    """Compare sizes or shapes. The compiled code is guarded on the answer."""
    return bool(guard_or_false(sym_eq(a, b)))


def is_one(size: Any) -> bool:
    return isinstance(size, int) and size == 1


def sizes_from(graph: Graph, shape: Sequence[Any], tensors: list[Node]) -> list[Node | int]:
    """Return the shape as arguments. A size that depends on data has no node but its tensor's."""

    def argument(size: Any) -> Node | int:
        for tensor in [] if isinstance(size, int) else tensors:
            for dim, own in enumerate(shape_of(tensor)):
                if not isinstance(own, int) and statically_known_true(own == size):
                    return graph.create_size_node(tensor, dim)
        return graph.materialize_symint(size)

    return [argument(size) for size in shape]
