"""Reading the nodes of a graph of ATen operators."""

import itertools
from collections.abc import Sequence
from typing import Any

from torch import SymInt, Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import (
    guard_or_false,
    has_free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)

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


class UnknownSize(Exception):
    """A size depends on data, and nothing before the node holds it."""


def sizes_for(node: Node, shape: Sequence[Any], tensors: list[Node]) -> list[Node | int]:
    """Return the shape as arguments for that node, which also reads those tensors."""

    def argument(size: Any) -> Node | int:
        if not has_free_unbacked_symbols(size):
            return node.graph.materialize_symint(size)
        # PyTorch might read such a size from a later tensor, or from one that fusion removes.
        for tensor in tensors:
            for dim, own in enumerate(shape_of(tensor)):
                if statically_known_true(own == size):
                    return node.graph.create_size_node(tensor, dim)
        for earlier in itertools.takewhile(lambda each: each is not node, node.graph.nodes):
            own = earlier.meta.get("val")
            if isinstance(own, SymInt) and statically_known_true(own == size):
                return earlier
        raise UnknownSize

    return [argument(size) for size in shape]
