"""Replaces scatters and sums of gathered rows with operators that never store those rows.

It sees both passes at once, and the backward pass of these patterns consists of the same patterns.
"""

import math
from typing import Any

from torch.fx import Graph, Node

from .._indices import resized
from . import inductor, operators
from .eager_kernels import accumulates
from .expression import Expression, Gathered, Given, Step, leaves, to_text
from .nodes import (
    UnknownSize,
    arguments_of,
    is_one,
    is_tensor,
    name_of,
    same,
    shape_of,
    sizes_for,
    value_of,
)
from .patterns import Scatter, read_expression, read_scatter, without_reshapes
from .picks import fuse_pick, fuse_picks_gradient

_STORED = "whose values must be stored"


def fuse(graph: Graph) -> tuple[list[str], list[str]]:
    """Return a description of each node that was fused, and of each other one that accumulates."""
    fused: list[str] = []
    unfused: list[str] = []
    for node in list(graph.nodes):
        name = name_of(node.target) or name_of(node.target, "keyfold")
        name += " (backward)" if inductor.is_backward(node) else ""
        try:
            with graph.inserting_before(node):
                obstacle = _fuse_node(node)
        except UnknownSize:
            obstacle = "whose size depends on the data"
        if obstacle is not None:
            (unfused if obstacle else fused).append(f"{name} {obstacle}".strip())
    return fused, unfused


def _fuse_node(node: Node) -> str | None:
    """Return why it was not fused, or "" if it was, or None if it is of no concern."""
    if _fuse_sum(node) or fuse_pick(node):
        return ""
    if scatter := read_scatter(node):
        return _fuse_scatter(node, scatter)
    if accumulates(node.target, node.args, node.kwargs):
        return "that is not a plain scatter by one vector of indices"
    return None


def _is_stored(leaf: Expression, shape: tuple[Any, ...]) -> bool:
    return isinstance(leaf, Given) and same(shape_of(leaf.tensor), shape)


def _has_other_uses(values: Node, scatter: Node) -> bool:
    """Tell whether the same pass computes the values anyway."""
    users = [
        each for each in values.users if inductor.is_backward(each) == inductor.is_backward(scatter)
    ]
    return len(users) > 1 and not all(map(read_scatter, users))


def _is_product_of_gathers(expression: Expression) -> bool:
    if not isinstance(expression, Step) or expression.name != "mul.Tensor":
        return False
    return all(isinstance(each, Gathered) for each in expression.operands)


def _fuse_scatter(node: Node, scatter: Scatter) -> str:
    """Return why the values are still stored, or ""."""
    result = value_of(node)
    if not value_of(scatter.values).is_floating_point() or not result.is_contiguous():
        return "whose result is not a contiguous tensor of floats"
    if len(result.shape) == 1:
        return "of single values"
    if fuse_picks_gradient(node, scatter):
        return ""
    values, axis = without_reshapes(scatter.values, scatter.axis)
    expression, obstacle = read_expression(values, axis), ""
    is_plain = isinstance(expression, Gathered) and "drop" not in expression.invalid
    if scatter.reduce in ("argmin", "argmax") and not is_plain:
        return _STORED
    is_needed = isinstance(expression, Step) and _has_other_uses(values, node)
    if is_needed or any(_is_stored(leaf, shape_of(values)) for leaf in leaves(expression)):
        expression, obstacle = Given(values, 0, True), _STORED
        if name_of(node.target, "keyfold"):
            return obstacle
    shape = resized(shape_of(values), axis, result.shape[scatter.axis])
    start = (
        (scatter.start, 0.0) if isinstance(scatter.start, Node) else (None, float(scatter.start))
    )
    how = (scatter.index, scatter.invalid, scatter.reduce, *start, scatter.include_self)
    _replace(node, operators.fold_expression, expression, shape, axis, *how)
    return obstacle


def _fuse_sum(node: Node) -> bool:
    if name_of(node.target) != "sum":
        return False
    call, result = arguments_of(node), value_of(node)
    values = call["self"]
    shape = shape_of(values)
    if not call.get("dim") or not shape or result.dtype != value_of(values).dtype:
        return False
    if not (result.is_floating_point() and value_of(values).is_contiguous()):
        return False
    summed = {each % len(shape) for each in call["dim"]}
    kept = [dim for dim in range(len(shape)) if dim not in summed and not is_one(shape[dim])]
    if not kept or len(kept) != kept[-1] + 1 - kept[0] or is_one(math.prod(shape[kept[-1] + 1 :])):
        return False
    is_weights_gradient = inductor.is_backward(node)
    if not is_weights_gradient and min(summed) < kept[0]:
        return False
    # Inductor fuses any other sum of a backward pass by itself.
    for axis in kept[:1] if is_weights_gradient else kept:
        expression = read_expression(values, axis)
        gathers = any(isinstance(leaf, Gathered) for leaf in leaves(expression))
        if _is_product_of_gathers(expression) if is_weights_gradient else gathers:
            operator = operators.dot_rows if is_weights_gradient else operators.sum_expression
            _replace(node, operator, expression, shape, axis, kept[-1] + 1)
            return True
    return False


def _replace(
    node: Node, operator: Any, values: Expression, shape: tuple[Any, ...], axis: int, *rest: Any
) -> None:
    tensors: list[Node] = []
    text, result = to_text(values, tensors), value_of(node)
    known = [*tensors, *filter(is_tensor, rest)]
    sizes, result_sizes = (sizes_for(node, each, known) for each in (shape, result.shape))
    inductor.retarget(node, operator, text, tensors, sizes, axis, result_sizes, result.dtype, *rest)
