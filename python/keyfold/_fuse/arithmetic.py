"""NumPy's elementwise functions, reductions and products on nodes, with NumPy 2's promotion."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .graph import PYTHON_NUMBERS, Graph, Node, graph_of, refuse, type_name

_ON_BOOL = {"add": "bitwise_or", "multiply": "bitwise_and"}


def _in_numpy(resolve: Callable[..., np.dtype], kinds: tuple[str | type, ...]) -> str:
    """Name the type that `resolve` finds for these. bfloat16 promotes as float16 does."""
    half = "float32" if "float16" in kinds else "float16"
    given = [
        kind if isinstance(kind, type) else np.dtype(half if kind == "bfloat16" else kind)
        for kind in kinds
    ]
    found = resolve(*given).name
    return "bfloat16" if found == "float16" and "bfloat16" in kinds else str(found)


@functools.cache
def _loop_kind(ufunc: np.ufunc, *kinds: str | type) -> str:
    """Name the type in which that ufunc computes."""
    try:
        return _in_numpy(lambda *given: ufunc.resolve_dtypes((*given, None))[0], kinds)
    except TypeError:
        names = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        refuse(f"{ufunc.__name__} of {names}", "NumPy does not define it")


@functools.cache
def _common_kind(*kinds: str | type) -> str:
    def resolve(*given: Any) -> np.dtype:
        return np.result_type(*[each() if isinstance(each, type) else each for each in given])

    return _in_numpy(resolve, kinds)


def promote(graph: Graph, values: Any, like: np.ufunc | None = None) -> list[Node]:
    """Cast the values to their common type, or to that in which the ufunc `like` computes."""
    values = [each if type(each) in PYTHON_NUMBERS else graph.node(each) for each in values]
    # A Python number has only a kind of type, and takes the width of what it meets.
    kinds: list[Any] = [each.kind if isinstance(each, Node) else type(each) for each in values]
    kind = _common_kind(*kinds) if like is None else _loop_kind(like, *kinds)
    pairs = zip(values, kinds, strict=True)
    return [value if own == kind else graph.cast(value, kind) for value, own in pairs]


def is_integral(kind: str) -> bool:
    return kind == "bool" or "int" in kind


def _lies_outside(number: Any, array: Any) -> bool:
    """Tell whether this is a Python integer that the integer array's type cannot hold."""
    if type(number) is not int or not isinstance(array, Node) or "int" not in array.kind:
        return False
    return not np.iinfo(array.kind).min <= number <= np.iinfo(array.kind).max


def _native(op: str, like: np.ufunc) -> Callable[..., Node]:
    def call(*values: Any) -> Node:
        graph = graph_of(*values)
        nodes = promote(graph, values, like)
        return graph.apply(_ON_BOOL.get(op, op) if nodes[0].kind == "bool" else op, nodes)

    return call


def _comparison(op: str) -> Callable[..., Node]:
    def call(a: Any, b: Any) -> Node:
        graph = graph_of(a, b)
        if _lies_outside(a, b) or _lies_outside(b, a):
            array, left, right = (a, 0, b) if isinstance(a, Node) else (b, a, 0)
            return full_like(array, getattr(operator, COMPARISONS[op])(left, right), "bool")
        a, b = (each if type(each) in PYTHON_NUMBERS else graph.node(each) for each in (a, b))
        if {getattr(each, "kind", None) for each in (a, b)} == {"int64", "uint64"}:
            refuse(f"{op} of int64 and uint64", "cast them to one type")
        return graph.apply(op, promote(graph, (a, b)))

    return call


def _logical(op: str) -> Callable[..., Node]:
    def call(*values: Any) -> Node:
        graph = graph_of(*values)
        return graph.apply(op, [truth(graph, value) for value in values])

    return call


def truth(graph: Graph, value: Any) -> Node:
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
    if type(exponent) is int and exponent == 2 and base.kind != "bool":
        return square(base)
    return _native("power", np.power)(base, exponent)


def square(x: Node) -> Node:
    return x.graph.apply("multiply", promote(x.graph, [x], np.square) * 2)


def reciprocal(x: Node) -> Node:
    (x,) = promote(x.graph, [x], np.reciprocal)
    return x.graph.apply("divide", promote(x.graph, (1, x)))


def sigmoid(x: Node) -> Node:
    return x.graph.apply("sigmoid", promote(x.graph, [x], np.exp))


def absolute(x: Node) -> Node:
    return x if x.kind == "bool" else x.graph.apply("absolute", [x])


def sign(x: Any) -> Node:
    return where(x > 0, 1, abs(x) if "uint" in x.kind else where(x < 0, -1, abs(x)))


def logaddexp(a: Any, b: Any) -> Any:
    x: Any
    y: Any
    x, y = promote(graph_of(a, b), (a, b), np.logaddexp)
    result = where(x == y, x + math.log(2), np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))))
    return x.graph.explain(result, "logaddexp", x, y)


def where(condition: Any, x: Any, y: Any) -> Node:
    graph = graph_of(condition, x, y)
    return graph.apply("where", [truth(graph, condition), *promote(graph, (x, y))])


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    graph = graph_of(a, a_min, a_max, min, max)
    a, low, high = graph.node(a), min if a_min is None else a_min, max if a_max is None else a_max
    bounds = {
        "maximum": None if _lies_outside(low, a) and low < 0 else low,
        "minimum": None if _lies_outside(high, a) and high > 0 else high,
    }
    bounds = {op: bound for op, bound in bounds.items() if bound is not None}
    if not bounds:
        return a
    result, *limits = operands = promote(graph, (a, *bounds.values()))
    for op, limit in zip(bounds, limits, strict=True):
        result = graph.apply(op, [result, limit])
    return graph.explain(result, "clip", *operands) if len(limits) == 2 else result


def astype(x: Node, dtype: Any, *, copy: bool = True) -> Node:
    kind = type_name(dtype)
    return truth(x.graph, x) if kind == "bool" else x.graph.cast(x, kind)


def full_like(a: Node, fill_value: Any, dtype: Any = None) -> Node:
    like = a if dtype is None else astype(a, dtype)
    return where(False, like, a.graph.cast(fill_value, like.kind))


def _reduce(op: str, x: Node, axis: Any, keepdims: bool) -> Node:
    if axis is None:
        return x.graph.apply(op, [x], [int(keepdims)])
    axes = [operator.index(each) for each in (axis if isinstance(axis, tuple | list) else [axis])]
    return x.graph.apply(op, [x], [int(keepdims), *axes]) if axes else x


def total(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    if dtype is None and is_integral(a.kind):
        dtype = "uint64" if "uint" in a.kind else "int64"
    return _reduce("sum", a if dtype is None else astype(a, dtype), axis, keepdims)


def mean(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    if dtype is None and is_integral(a.kind):
        dtype = "float64"
    return _reduce("mean", a if dtype is None else astype(a, dtype), axis, keepdims)


def extreme(op: str, of_truth: bool = False) -> Callable[..., Node]:
    def call(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
        return _reduce(op, truth(a.graph, a) if of_truth else a, axis, keepdims)

    return call


def positions(x: Node, axis: int) -> Node:
    """Number the places along an axis, which is not negative, in a shape that broadcasts to x."""
    count = x.known_lengths()[axis]
    return x.graph.constant(np.arange(count).reshape(count, *[1] * (x.ndim - axis - 1)))


def first_position(x: Any, value: Node, axis: int, keepdims: bool) -> Node:
    """Find the first element along an axis that equals `value` or is NaN."""
    found = where((x == value) | (x != x), positions(x, axis), x.known_lengths()[axis])
    return _reduce("min", found, axis, keepdims)


def matmul(a: Any, b: Any) -> Node:
    graph = graph_of(a, b)
    left, right = promote(graph, (a, b))
    if left.kind == "bool":
        return truth(graph, matmul(graph.cast(left, "float32"), right))
    return graph.apply("matmul", [left, right])


def dot(a: Any, b: Any) -> Node:
    graph = graph_of(a, b)
    left, right = graph.node(a), graph.node(b)
    if right.ndim > 2 and left.ndim > 1:
        refuse("dot with a second operand of more than two axes", "use matmul")
    return matmul(left, right) if left.ndim and right.ndim else UFUNCS["multiply"](left, right)


_NATIVE = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "minimum", "maximum"),
    *("negative", "sqrt", "exp", "log", "log1p", "tanh"),
    *("invert", "bitwise_and", "bitwise_or", "bitwise_xor"),
)
COMPARISONS = {
    **{"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"},
    **{"greater": "gt", "greater_equal": "ge"},
}
"""NumPy's names, and Python's."""

UFUNCS: dict[str, Callable[..., Node]] = {
    **{op: _native(op, getattr(np, op)) for op in _NATIVE},
    **{op: _comparison(op) for op in COMPARISONS},
    **{f"logical_{op}": _logical(f"bitwise_{op}") for op in ("and", "or", "xor")},
    "logical_not": _logical("invert"),
    "expit": sigmoid,
    "fabs": _native("absolute", np.fabs),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "isnan": lambda x: x != x,
    "positive": lambda x: x,
    "absolute": absolute,
    **{each.__name__: each for each in (power, square, reciprocal, sign, logaddexp, matmul, clip)},
}
"""By the ufunc's name, so that SciPy's `expit` needs no import."""
