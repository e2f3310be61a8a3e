"""The operators for which compiled code calls the kernels of eager mode.

Those that accumulate reach keyfold that way. The others are the steps of a forward pass that
Inductor would round differently, and one that it makes slow.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate

from . import inductor, operators
from .nodes import name_of, named_arguments

_ACCUMULATE = {
    "index_add", "scatter_add", "scatter_reduce", "bincount", "cumsum", "embedding_dense_backward",
    "_unsafe_masked_index_put_accumulate",
}  # fmt: skip
_MAY_ACCUMULATE = {"index_put", "_unsafe_index_put", "put"}

ROUNDS_ONCE = {
    "add", "sub", "rsub", "mul", "neg", "abs", "sign", "relu", "leaky_relu", "threshold",
    "hardtanh", "clamp", "clamp_min", "clamp_max", "minimum", "maximum", "where", "masked_fill",
    "eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf",
}  # fmt: skip
"""Elementwise operators whose bits are the same however they are computed."""
_MOVES = {
    "clone", "copy", "_to_copy", "_unsafe_view", "lift_fresh_copy", "cat", "stack", "repeat",
    "flip", "roll", "tril", "triu", "constant_pad_nd", "index", "_unsafe_index", "index_select",
    "gather", "embedding", "index_put", "_unsafe_index_put", "index_copy", "index_fill", "scatter",
    "slice_scatter", "select_scatter", "as_strided_scatter", "fill", "zero", "empty_like",
    "zeros_like", "ones_like", "full_like", "new_empty", "new_empty_strided", "new_zeros",
    "new_ones", "new_full", "amin", "amax", "argmin", "argmax", "sym_size", "sym_stride",
    "sym_numel", "sym_storage_offset", "_local_scalar_dense", "_assert_tensor_metadata",
}  # fmt: skip


def accumulates(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if name_of(operator) in _MAY_ACCUMULATE:
        return bool(named_arguments(operator, args, kwargs)["accumulate"])
    return name_of(operator) in _ACCUMULATE


def _may_round_differently(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    name = name_of(operator)
    if not name or name in _MOVES or name.endswith("_") or operator.is_view:
        return False
    if name in ROUNDS_ONCE:  # Eager kernels apply an alpha in a fused multiply-add.
        return bool(named_arguments(operator, args, kwargs).get("alpha", 1) != 1)
    if {torch.Tag.nondeterministic_seeded, torch.Tag.view_copy} & set(operator.tags):
        return False
    operands: list[Any] = []
    map_aggregate(args, lambda each: operands.append(_value(each)))
    tensors = [each for each in operands if isinstance(each, Tensor) and each.is_cpu]
    # A quotient of integers is a float too.
    return any(name == "div" or each.dtype in (torch.float32, torch.float64) for each in tensors)


def _would_store_a_mask(operator: Any, args: Sequence[Any]) -> bool:
    """For the gradient of relu, Inductor stores bools. On a CPU that takes ten times as long as the
    relu, whose result the next layer usually keeps anyway."""
    return name_of(operator) == "threshold_backward" and _value(args[0]).is_cpu


def _value(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def sparing(get_decompositions: Callable[[], dict[Any, Any]]) -> dict[Any, Any]:
    """Return Inductor's decompositions, each changed to leave such a call whole."""
    table = get_decompositions().items()
    return {operator: functools.partial(_decompose, operator, each) for operator, each in table}


def _decompose(operator: Any, decompose: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if _is_eager(operator, args, kwargs, inductor.is_tracing_backward()):
        inductor.allow_undecomposed(operator)
        return NotImplemented
    return decompose(*args, **kwargs)


def _is_eager(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], backward: bool) -> bool:
    rounds = not backward and _may_round_differently(operator, args, kwargs)
    return rounds or accumulates(operator, args, kwargs) or _would_store_a_mask(operator, args)


def choose(graph: Graph) -> None:
    for node in graph.nodes:
        if not _is_eager(node.target, node.args, node.kwargs, inductor.is_backward(node)):
            continue
        # Inductor would turn the two into addmm, which starts its sums from the addend.
        if name_of(node.target) == "mm" and [name_of(each.target) for each in node.users] == [
            "add"
        ]:
            inductor.retarget(node, operators.mm, *node.args)
        if name_of(node.target) == "_unsafe_index_put":  # Its form in place has no eager kernel.
            node.target = torch.ops.aten.index_put.default
        inductor.run_eagerly(node)
