"""PyTorch's reductions and products on nodes, with its names for their arguments."""

import operator
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._fuse import arithmetic, arrangement
from ..._fuse.arithmetic import UFUNCS
from ..._fuse.graph import Node, graph_of, type_name
from ..._fuse.stand_in import Function
from ..._fuse.value import Value
from . import elementwise
from .promotion import follows_numpy, promote


class WithIndices(NamedTuple):
    values: Node
    indices: Function
    """Called when they are first asked for, which is seldom."""


def _axes(input: Node, dim: Any, none_is_all: bool = True) -> Any:
    """A tensor without axes takes 0 and -1 too."""
    if dim is None:
        return None
    axes = tuple(arrangement.numbers(dim))
    if (not axes and none_is_all) or (input.ndim == 0 and axes in ((0,), (-1,))):
        return None
    return axes


def _folding(fold: Function, widens: bool) -> Function:
    def call(input: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None) -> Any:
        if not isinstance(keepdim, int | np.bool_):  # NumPy's methods have the type there.
            keepdim, dtype = False, keepdim
        if dtype is None and widens and input.kind == "uint8" and not follows_numpy([input]):
            dtype = "int64"
        return fold(Value.of(input), _axes(input, dim), dtype, keepdims=keepdim)

    return call


def _extreme(op: str) -> Function:
    def call(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return arithmetic.extreme(op)(input, _axes(input, dim), keepdims=keepdim)

    return call


def _of_truth(op: str) -> Function:
    def call(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        axes = _axes(input, dim, none_is_all=False)
        result = arithmetic.extreme(op, of_truth=True)(input, axes, keepdims=keepdim)
        return input.graph.cast(result, "uint8") if input.kind == "uint8" else result

    return call


def _first_extreme(op: str) -> Function:
    def call(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        x: Any = Value.of(input)
        if dim is None or x.ndim == 0:
            found = call(x.reshape(-1), 0)
            return found.reshape((1,) * x.ndim) if keepdim else found
        axis = arrangement.from_zero(dim, x.ndim)
        extreme = arithmetic.extreme(op)(x, axis, keepdims=True)
        return arithmetic.first_position(x, extreme, axis, keepdim)

    return call


def _min_or_max(op: str) -> Function:
    def call(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        if other is not None or isinstance(dim, Node | torch.Tensor):
            return elementwise.FUNCTIONS[f"{op}imum"](input, dim if other is None else other)
        values = _extreme(op)(input, dim, keepdim)
        if dim is None:
            return input.graph.explain(values, f"whole {op}", input)
        if isinstance(dim, tuple | list):
            return values
        where = (int(keepdim), operator.index(dim))
        values = input.graph.explain(values, f"first {op}", input, attributes=where)
        return WithIndices(values, lambda: _first_extreme(op)(input, dim, keepdim))

    return call


def softmax(input: Any, dim: int, dtype: Any = None) -> Any:
    x: Any = Value.of(input) if dtype is None else arithmetic.astype(input, dtype)
    wide = x.astype("float32") if x.kind in ("float16", "bfloat16") else x
    axes = _axes(x, dim)
    powers = np.exp(wide - wide.max(axes, keepdims=True))
    result = (powers / powers.sum(axes, keepdims=True)).astype(x.kind)
    return x.graph.explain(result, "softmax", x, attributes=axes or ())


def _factors(*values: Any) -> list[Any]:
    """Return the operands of a product, in the type that autocast gives it."""
    graph = graph_of(*values)
    nodes = [graph.node(value) for value in values]
    device = "cpu" if graph.context is None else graph.context.device.type
    if not torch.amp.is_autocast_available(device) or not torch.is_autocast_enabled(device):
        return nodes
    narrow = type_name(torch.get_autocast_dtype(device))
    is_cast = ("float32", "float16", "bfloat16")
    return [graph.cast(node, narrow) if node.kind in is_cast else node for node in nodes]


def matmul(input: Any, other: Any) -> Any:
    return arithmetic.matmul(*_factors(input, other))


def linear(input: Any, weight: Any, bias: Any = None) -> Any:
    x, matrix, *added = _factors(input, weight, *([] if bias is None else [bias]))
    product = arithmetic.matmul(x, matrix.T)
    return UFUNCS["add"](product, *added) if added else product


FUNCTIONS: dict[str, Function] = {
    "sum": _folding(arithmetic.total, widens=True),
    "mean": _folding(arithmetic.mean, widens=False),
    **{op: _min_or_max(op) for op in ("min", "max")},
    **{f"a{op}": _extreme(op) for op in ("min", "max")},
    **{f"arg{op}": _first_extreme(op) for op in ("min", "max")},
    "all": _of_truth("min"),
    "any": _of_truth("max"),
    "softmax": softmax,
    "linear": linear,
    "matmul": matmul,
    "mm": lambda input, mat2: matmul(input, mat2),
    "bmm": lambda input, mat2: matmul(input, mat2),
    "mv": lambda input, vec: arithmetic.matmul(input, vec),
    "dot": lambda input, tensor: arithmetic.dot(input, tensor),
    "outer": lambda input, vec2: arrangement.outer(*promote((input, vec2))),
}
