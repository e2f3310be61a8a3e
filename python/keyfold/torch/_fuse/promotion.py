"""The type in which PyTorch computes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..._fuse import arithmetic
from ..._fuse.graph import Graph, Node, graph_of, type_name
from ..._fuse.value import Value

NUMBERS = (bool, int, float, complex)
_NUMPYS = (Value, np.ndarray, list, tuple)
_WIDE_UNSIGNED = ("uint16", "uint32", "uint64")


def as_number(value: Any) -> Any:
    """To PyTorch, a NumPy scalar is a Python number."""
    if isinstance(value, np.bool_):
        return float(value)
    return value.item() if isinstance(value, np.generic) else value


def follows_numpy(values: Sequence[Any]) -> bool:
    """Tell whether PyTorch would leave an operation on these to NumPy, or has no rule for it."""
    kinds = set()
    for value in values:
        if isinstance(value, _NUMPYS):
            return True
        if isinstance(value, Node):
            kinds.add(value.kind)
    is_mixed = len(kinds) > 1 and not kinds.isdisjoint(_WIDE_UNSIGNED)
    return is_mixed and all(map(arithmetic.is_integral, kinds))


def is_one_float_type(values: Sequence[Any]) -> bool:
    """Tell whether all are traced and of one float type, which is the usual case."""
    kinds = {each.kind if isinstance(each, Node) else "" for each in values}
    return len(kinds) == 1 and "float" in kinds.pop()


def _category(dtype: torch.dtype) -> int:
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int(dtype != torch.bool)


def _number_type(number: type, default: torch.dtype) -> torch.dtype:
    if number is complex:
        return torch.promote_types(default, torch.complex64)
    return {bool: torch.bool, int: torch.int64, float: default}[number]


def _yield_to(strong: torch.dtype, weak: torch.dtype) -> torch.dtype:
    """The weaker operands count only if they are of a higher category."""
    if _category(weak) <= _category(strong):
        return strong
    return torch.promote_types(strong, torch.complex64) if strong.is_floating_point else weak


def result_kind(values: Sequence[Any], is_inexact: bool = False) -> str:
    """Tensors with axes come before those without, and those before numbers."""
    graph = graph_of(*values)
    operands: list[Any] = []
    for value in map(as_number, values):
        node = None if type(value) in NUMBERS else graph.node(value)
        operands.append(type(value) if node is None else (node.kind, node.ndim > 0))
    return _result_kind(torch.get_default_dtype(), is_inexact, *operands)


@functools.lru_cache(1024)
def _result_kind(default: torch.dtype, is_inexact: bool, *operands: Any) -> str:
    """Each operand is the class of a number, or a type's name and whether it has axes."""
    groups: tuple[list[torch.dtype], ...] = ([], [], [])
    numbers, without_axes, with_axes = groups
    for operand in operands:
        if operand in NUMBERS:
            numbers.append(_number_type(operand, default))
        else:
            (with_axes if operand[1] else without_axes).append(getattr(torch, operand[0]))
    types = [functools.reduce(torch.promote_types, group) for group in groups if group]
    dtype = functools.reduce(lambda weak, strong: _yield_to(strong, weak), types)
    if is_inexact and _category(dtype) < 2:
        dtype = default
    return type_name(dtype)


def cast(graph: Graph, value: Any, kind: str) -> Any:
    """Return the value as a node of that type. Integers wrap."""
    value = as_number(value)
    if type(value) is int and "int" in kind:
        value = graph.node(value)
    return graph.cast(value, kind)


def promote(values: Sequence[Any], is_inexact: bool = False) -> list[Any]:
    graph = graph_of(*values)
    if follows_numpy(values):
        return arithmetic.promote(graph, values, np.exp if is_inexact else None)
    kind = result_kind(values, is_inexact)
    return [cast(graph, value, kind) for value in values]
