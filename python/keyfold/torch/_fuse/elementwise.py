"""PyTorch's elementwise functions on nodes, with its names for their arguments."""

from typing import Any

from ..._fuse import arithmetic
from ..._fuse.arithmetic import COMPARISONS, UFUNCS
from ..._fuse.graph import graph_of, refuse
from ..._fuse.stand_in import Function, recast
from ..._fuse.value import Value
from .promotion import (
    NUMBERS,
    as_number,
    cast,
    follows_numpy,
    is_one_float_type,
    promote,
    result_kind,
)

_16_BITS = ("float16", "bfloat16")


def _apply(ufunc: str, *values: Any, is_inexact: bool = False) -> Any:
    if is_one_float_type(values):
        return UFUNCS[ufunc](*map(Value.of, values))
    operands = recast(Value, values) if follows_numpy(values) else promote(values, is_inexact)
    return UFUNCS[ufunc](*operands)


def _unary(ufunc: str, is_inexact: bool = False) -> Function:
    return lambda input: _apply(ufunc, input, is_inexact=is_inexact)


def _binary(ufunc: str) -> Function:
    return lambda input, other: _apply(ufunc, input, other)


def _on_truth(ufunc: str) -> Function:
    return lambda input, other: UFUNCS[ufunc](*recast(Value, (input, other)))


def _scale(ufunc: str, input: Any, other: Any, is_inexact: bool = False) -> Any:
    """A single factor or divisor of a 16-bit float is not rounded to 16 bits first."""
    graph, values = graph_of(input, other), (input, other)
    if (
        is_one_float_type(values)
        or follows_numpy(values)
        or (kind := result_kind(values, is_inexact)) not in _16_BITS
    ):
        return _apply(ufunc, input, other, is_inexact=is_inexact)
    if type(as_number(input)) not in NUMBERS or ufunc == "floor_divide":
        input = cast(graph, input, kind)
    if getattr(other, "ndim", 0):
        other = cast(graph, other, kind)
    if all(getattr(each, "kind", None) == kind for each in (input, other)):
        return UFUNCS[ufunc](*recast(Value, (input, other)))
    return graph.cast(UFUNCS[ufunc](*[cast(graph, v, "float32") for v in (input, other)]), kind)


def _with_alpha(ufunc: str) -> Function:
    def call(input: Any, other: Any, *, alpha: Any = 1) -> Any:
        if as_number(alpha) == 1:
            return _apply(ufunc, input, other)
        x, y = promote((input, other))
        return UFUNCS[ufunc](x, y * cast(y.graph, alpha, y.kind))

    return call


def divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return _scale("divide", input, other, is_inexact=True)
    if rounding_mode != "floor":
        refuse(f"div with rounding_mode={rounding_mode!r}")
    return _scale("floor_divide", input, other)


def power(input: Any, exponent: Any) -> Any:
    if follows_numpy((input, exponent)):
        return _apply("power", input, exponent)
    base, cast_exponent = promote((input, exponent))
    number = as_number(exponent)
    if type(number) not in NUMBERS:
        return base.graph.cast(arithmetic.power(base, cast_exponent), base.kind)
    is_plain = type(number) is float or (type(number) is int and abs(number) < 128)
    result = base.graph.cast(
        arithmetic.power(base, number if is_plain else cast_exponent), base.kind
    )
    if "float" not in base.kind:
        return result
    return base.graph.explain(result, "raise to", base, attributes=[float(number)])


def sign(input: Any) -> Any:
    (x,) = promote([input])
    if x.kind == "bool":
        return x
    return x.graph.explain(arithmetic.where(x == x, arithmetic.sign(x), 0), "sign", x)


def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    given = [each for each in (input, min, max) if each is not None]
    if follows_numpy(given):
        return arithmetic.clip(*recast(Value, (input, min, max)))
    graph, kind = graph_of(*given), result_kind(given)
    x = cast(graph, input, kind)
    bounds = [as_number(min), as_number(max)]
    if all(bound is None or type(bound) in NUMBERS for bound in bounds):
        limits = [each if each is None else float(each) for each in bounds]
        return graph.explain(arithmetic.clip(x, *bounds), "clamp", x, attributes=limits)
    return arithmetic.clip(
        x, *[each if each is None else cast(graph, each, kind) for each in bounds]
    )


def where(condition: Any, input: Any, other: Any) -> Any:
    graph = graph_of(condition, input, other)
    truth = arithmetic.truth(graph, condition)
    if follows_numpy((condition,)) and all(type(each) in NUMBERS for each in (input, other)):
        return arithmetic.where(truth, input, other)
    if all(type(as_number(each)) in NUMBERS for each in (input, other)):
        # A bool without axes gives way to any number.
        kind = result_kind((type(condition).of(graph.node(False)), input, other))
        return arithmetic.where(truth, cast(graph, input, kind), cast(graph, other, kind))
    return arithmetic.where(truth, *promote((input, other)))


def masked_fill(input: Any, mask: Any, value: Any) -> Any:
    return arithmetic.where(mask, cast(input.graph, value, input.kind), input)


def sigmoid(input: Any) -> Any:
    return arithmetic.sigmoid(*promote([input], is_inexact=True))


def relu(input: Any) -> Any:
    return input.graph.explain(UFUNCS["maximum"](input, 0), "relu", input)


def silu(input: Any) -> Any:
    (x,) = promote([input], is_inexact=True)
    return x.graph.explain(x * sigmoid(x), "silu", x)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    (x,) = promote([input], is_inexact=True)
    beta, threshold = float(beta), float(threshold)
    scaled = x if beta == 1 else x * beta
    smooth = arithmetic.logaddexp(scaled, 0)
    result = arithmetic.where(scaled > threshold, x, smooth if beta == 1 else smooth / beta)
    return x.graph.explain(result, "softplus", x, attributes=(beta, threshold))


def dropout(input: Any, p: float = 0.5, training: bool = True) -> Any:
    if training and p != 0:
        refuse("dropout, which is a random draw", "pass a mask for each step as an input")
    return input


_INEXACT = ("sqrt", "exp", "log", "log1p", "tanh", "reciprocal", "fabs")
_EXACT = ("negative", "absolute", "positive", "floor", "ceil", "isnan", "invert", "logical_not")
_BINARY = ("minimum", "maximum", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor")

FUNCTIONS: dict[str, Function] = {
    **{name: _unary(name, is_inexact=True) for name in _INEXACT},
    **{name: _unary(name) for name in _EXACT},
    **{name: _binary(name) for name in (*_BINARY, "logaddexp")},
    **{name: _binary(name) for name in COMPARISONS if name != "equal"},
    **{short: _binary(name) for name, short in COMPARISONS.items()},
    **{f"logical_{name}": _on_truth(f"logical_{name}") for name in ("and", "or", "xor")},
    **{each.__name__: each for each in (divide, power, sign, clamp, where, masked_fill)},
    **{each.__name__: each for each in (sigmoid, relu, silu, softplus, dropout)},
    "add": _with_alpha("add"),
    "subtract": _with_alpha("subtract"),
    "multiply": lambda input, other: _scale("multiply", input, other),
    "floor_divide": lambda input, other: _scale("floor_divide", input, other),
    "square": lambda input: power(input, 2),
    "rsqrt": lambda input: 1 / _apply("sqrt", input, is_inexact=True),
}
_ALIASES = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "true_divide": "divide"},
    **{"pow": "power", "neg": "negative", "abs": "absolute", "clip": "clamp"},
    **{"bitwise_not": "invert", "special_expit": "sigmoid"},
}
FUNCTIONS.update({alias: FUNCTIONS[name] for alias, name in _ALIASES.items()})
