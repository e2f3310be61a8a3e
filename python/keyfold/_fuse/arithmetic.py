"""NumPy's elementwise functions, reductions and products on nodes, with NumPy 2's promotion."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .graph import PYTHON_NUMBERS, Graph, Node, graph_of, refuse, type_name

_ON_BOOL = {"add": "bitwise_or", "multiply": "bitwise_and"}


@functools.cache
def _loop_kind(ufunc: np.ufunc, *kinds: str | type) -> str:
    """Name the type in which NumPy computes. bfloat16 promotes as float16 does."""
    half = "float32" if "float16" in kinds else "float16"
    given = [
        kind if isinstance(kind, type) else np.dtype(half if kind == "bfloat16" else kind)
        for kind in kinds
    ]
    try:
        found = ufunc.resolve_dtypes((*given, None))[0].name
    except TypeError:
        names = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        refuse(f"{ufunc.__name__} of {names}", "NumPy does not define it")
    return "bfloat16" if found == "float16" and "bfloat16" in kinds else str(found)


def _kind(graph: Graph, value: Any) -> str | type:
    """A Python number has only a kind of type, and takes the width of what it meets."""
    return type(value) if type(value) in PYTHON_NUMBERS else graph.node(value).kind


def promote(graph: Graph, values: Any, like: np.ufunc = np.maximum) -> list[Node]:
    values = [each if type(each) in PYTHON_NUMBERS else graph.node(each) for each in values]
    kinds = [_kind(graph, value) for value in values]
    if like.nin == len(kinds):
        kind = _loop_kind(like, *kinds)
    else:
        kind = str(functools.reduce(functools.partial(_loop_kind, like), kinds, "bool"))
    return [graph.cast(value, kind) for value in values]


def _native(op: str, like: np.ufunc) -> Callable[..., Node]:
    def call(*values: Any) -> Node:
        graph = graph_of(*values)
        nodes = promote(graph, values, like)
        return graph.apply(_ON_BOOL.get(op, op) if nodes[0].kind == "bool" else op, nodes)

    return call


def _comparison(op: str) -> Callable[..., Node]:
    def call(a: Any, b: Any) -> Node:
        graph = graph_of(a, b)
        if {getattr(each, "kind", None) for each in (a, b)} == {"int64", "uint64"}:
            refuse(f"{op} of int64 and uint64", "cast them to one type")
        return graph.apply(op, promote(graph, (a, b)))

    return call


def _logical(op: str) -> Callable[..., Node]:
    def call(*values: Any) -> Node:
        graph = graph_of(*values)
        return graph.apply(op, [_truth(graph, value) for value in values])

    return call


def _truth(graph: Graph, value: Any) -> Node:
    node = graph.node(value)
    return node if node.kind == "bool" else UFUNCS["not_equal"](node, 0)


def _rounding(op: str) -> Callable[[Node], Node]:
    return lambda x: x.graph.apply(op, [x]) if "float" in x.kind or "complex" in x.kind else x


def power(base: Any, exponent: Any) -> Node:
    # NumPy takes these shortcuts too.
    if type(exponent) in (int, float) and "float" in base.kind:
        if exponent == 0.5:
            return UFUNCS["sqrt"](base)
        if exponent == -1:
            return UFUNCS["divide"](1, base)
    if type(exponent) is int and exponent == 2:
        return square(base)
    return _native("power", np.power)(base, exponent)


def square(x: Node) -> Node:
    return x.graph.apply("multiply", promote(x.graph, [x], np.square) * 2)


def reciprocal(x: Node) -> Node:
    return x.graph.apply("divide", promote(x.graph, (1, x)))


def sign(x: Any) -> Node:
    return where(x > 0, 1, abs(x) if "uint" in x.kind else where(x < 0, -1, abs(x)))


def logaddexp(a: Any, b: Any) -> Any:
    x: Any
    y: Any
    x, y = promote(graph_of(a, b), (a, b), np.logaddexp)
    return where(x == y, x + math.log(2), np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))))


def where(condition: Any, x: Any, y: Any) -> Node:
    graph = graph_of(condition, x, y)
    return graph.apply("where", [_truth(graph, condition), *promote(graph, (x, y))])


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    node = graph_of(a, a_min, a_max, min, max).node(a)
    for op, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        for bound in bounds:
            node = node if bound is None else UFUNCS[op](node, bound)
    return node


def astype(x: Node, dtype: Any, *, copy: bool = True) -> Node:
    kind = type_name(dtype)
    return _truth(x.graph, x) if kind == "bool" else x.graph.cast(x, kind)


def full_like(a: Node, fill_value: Any, dtype: Any = None) -> Node:
    like = a if dtype is None else astype(a, dtype)
    return where(False, like, a.graph.cast(fill_value, like.kind))


def _reduce(op: str, x: Node, axis: Any, keepdims: bool) -> Node:
    if axis is None:
        return x.graph.apply(op, [x], [int(keepdims)])
    axes = [operator.index(each) for each in (axis if isinstance(axis, tuple | list) else [axis])]
    return x.graph.apply(op, [x], [int(keepdims), *axes]) if axes else x


def total(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    if dtype is None and (a.kind == "bool" or "int" in a.kind):
        dtype = "uint64" if "uint" in a.kind else "int64"
    return _reduce("sum", a if dtype is None else astype(a, dtype), axis, keepdims)


def mean(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    if dtype is None and (a.kind == "bool" or "int" in a.kind):
        dtype = "float64"
    return _reduce("mean", a if dtype is None else astype(a, dtype), axis, keepdims)


def extreme(op: str, of_truth: bool = False) -> Callable[..., Node]:
    def call(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
        return _reduce(op, _truth(a.graph, a) if of_truth else a, axis, keepdims)

    return call


def matmul(a: Any, b: Any) -> Node:
    graph = graph_of(a, b)
    return graph.apply("matmul", promote(graph, (a, b)))


def dot(a: Any, b: Any) -> Node:
    graph = graph_of(a, b)
    left, right = graph.node(a), graph.node(b)
    if right.ndim > 2 and left.ndim > 1:
        refuse("dot with a second operand of more than two axes", "use matmul")
    return matmul(left, right) if left.ndim and right.ndim else UFUNCS["multiply"](left, right)


_NATIVE = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "minimum", "maximum"),
    *("negative", "absolute", "sqrt", "exp", "log", "log1p", "tanh"),
    *("invert", "bitwise_and", "bitwise_or", "bitwise_xor"),
)
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

UFUNCS: dict[str, Callable[..., Node]] = {
    **{op: _native(op, getattr(np, op)) for op in _NATIVE},
    **{op: _comparison(op) for op in _COMPARISONS},
    **{f"logical_{op}": _logical(f"bitwise_{op}") for op in ("and", "or", "xor")},
    "logical_not": _logical("invert"),
    "expit": _native("sigmoid", np.exp),
    "fabs": _native("absolute", np.fabs),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "isnan": lambda x: x != x,
    "positive": lambda x: x,
    **{each.__name__: each for each in (power, square, reciprocal, sign, logaddexp, matmul, clip)},
}
"""By the ufunc's name, so that SciPy's `expit` needs no import."""
