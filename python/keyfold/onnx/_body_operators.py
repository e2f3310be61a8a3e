"""How each ONNX operator of a loop's body is written in the operations of a fused program."""

import functools
import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from .._fuse.special import normal_tail
from ._body_moves import MOVES
from ._einsum import einsum
from ._graphs import dtype_name
from ._values import Call, Lowering, Value

_FLOAT16 = np.finfo(np.float16)
_FIRST_OPSET_WITH_BATCHED_GEMM = 29

_DIRECT = {
    "Abs": "absolute",
    "Add": "add",
    "And": "bitwise_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "invert",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Ceil": "ceil",
    "Div": "divide",
    "Equal": "equal",
    "Exp": "exp",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Log": "log",
    "MatMul": "matmul",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "invert",
    "Or": "bitwise_or",
    "Sigmoid": "sigmoid",
    "Sqrt": "sqrt",
    "Sub": "subtract",
    "Tanh": "tanh",
    "Where": "where",
    "Xor": "bitwise_xor",
}


def _direct(op: str, call: Call) -> Value:
    first, *others = call.operands()
    return first.apply(op, *others)


def _chain(op: str, call: Call) -> Value:
    return functools.reduce(lambda a, b: a.apply(op, b), call.operands())


def _is_finite(x: Value) -> Value:
    return abs(x).apply("less", math.inf)


def _in_range(lowering: Callable[[Call], Value], call: Call) -> Value:
    """Take float32's answer where a step in float16 overflows. Other results keep their bits."""
    narrow = lowering(call)
    if narrow.dtype != "float16":
        return narrow
    return _is_finite(narrow).apply("where", narrow, lowering(call.widened()).cast(narrow.dtype))


def _power(call: Call) -> Value:
    base, exponent, given = call[0], call[1], call.items[1]

    def raised_in(dtype: str) -> Value:
        is_constant = isinstance(given, np.ndarray) and exponent.dtype != dtype
        power = Value.of(base.builder, np.asarray(given, dtype)) if is_constant else exponent
        return base.cast(dtype).apply("power", power.cast(dtype)).cast(base.dtype)

    if exponent.is_float or not base.is_float:
        is_mixed = exponent.is_float and exponent.dtype != base.dtype
        return raised_in("float64" if is_mixed else base.dtype)
    # The base's type may not hold an integer exponent, whose parity decides the sign.
    if isinstance(given, np.ndarray):
        with np.errstate(over="ignore"):
            is_held = np.array_equal(given.astype(base.dtype).astype(float), given)
        return raised_in(base.dtype if is_held else "float64")
    held = exponent.cast(base.dtype).cast("float64").apply("equal", exponent.cast("float64"))
    return held.apply("where", raised_in(base.dtype), raised_in("float64"))


def _mod(call: Call) -> Value:
    if call.attributes.get("fmod"):
        raise ValueError("fmod is set")
    return _direct("remainder", call)


def _clip(call: Call) -> Value:
    x = call[0]
    for index, name, op in ((1, "min", "maximum"), (2, "max", "minimum")):
        extreme = float(getattr(ml_dtypes.finfo(x.dtype), name)) if x.is_float else None
        bound = call[index] if call.has(index) else call.attributes.get(name, extreme)
        x = x if bound is None else x.apply(op, bound)
    return x


def _below_zero(x: Value, replacement: Value) -> Value:
    return x.apply("less", 0).apply("where", replacement, x)


def _softplus(call: Call) -> Value:
    x = call[0]
    return x.apply("maximum", 0) + x.apply("absolute").apply("negative").apply("exp").apply("log1p")


def _hard_sigmoid(call: Call) -> Value:
    line = call[0] * call.attributes.get("alpha", 0.2) + call.attributes.get("beta", 0.5)
    return line.apply("minimum", 1).apply("maximum", 0)


def _softmax(call: Call, *, log: bool) -> Value:
    axes = [call.attributes.get("axis", -1)]
    if call.opset < 13:
        rank = len(call.shape())
        axes = list(range(call.attributes.get("axis", 1) % rank, rank))
    shifted = call[0] - call[0].arrange("max", 1, *axes)
    powers = shifted.apply("exp")

    def normalized(terms: Value) -> tuple[Value, Value]:
        total = terms.arrange("sum", 1, *axes)
        result = shifted.cast(terms.dtype) - total.apply("log") if log else terms / total
        return total, result.cast(powers.dtype)

    total, result = normalized(powers)
    lengths = [None] if call.known_shape() is None else [call.shape()[axis] for axis in axes]
    largest_total = math.prod(length or math.inf for length in lengths)
    if powers.dtype != "float16" or largest_total <= float(_FLOAT16.max):
        return result
    return _is_finite(total).apply("where", result, normalized(powers.widened())[1])


def _gemm(call: Call) -> Value:
    def operand(index: int, flag: str) -> Value:
        x = call[index].widened() if call[index].dtype == "float16" else call[index]
        if not call.attributes.get(flag):
            return x
        has_any_rank = index == 0 and call.opset >= _FIRST_OPSET_WITH_BATCHED_GEMM
        rank = len(call.shape()) if has_any_rank else 2
        return x if rank == 1 else x.arrange("transpose", *range(rank - 2), -1, -2)

    def scaled(value: Value, name: str) -> Value:
        factor = call.attributes.get(name, 1)
        return value if factor == 1 else value * factor

    def finished(call: Call) -> Value:
        result = scaled(product.cast(call[0].dtype), "alpha")
        has_bias = call.has(2) and call.attributes.get("beta") != 0
        return result + scaled(call[2], "beta") if has_bias else result

    product = operand(0, "transA").apply("matmul", operand(1, "transB"))
    return _in_range(finished, call)


def _gelu(call: Call) -> Value:
    x = call[0].widened()
    if call.attributes.get("approximate", b"none") == b"tanh":
        # Half of 1 + tanh(u) is the sigmoid of 2u, which keeps the digits of the negative tail.
        share = ((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)).apply("sigmoid")
    else:
        tail = normal_tail(x, x.dtype)
        share = x.apply("less", 0).apply("where", tail, tail.like(1) - tail)
    return (x * share).cast(call[0].dtype)


def _layer_normalization(call: Call) -> tuple[Value, ...]:
    x, first = call[0].widened(), call.attributes.get("axis", -1)
    axes = range(first, 0 if first < 0 else len(call.shape()))
    mean = x.arrange("mean", 1, *axes)
    deviation = x - mean
    variance = (deviation * deviation).arrange("mean", 1, *axes)
    inverse = x.like(1) / (variance + call.attributes.get("epsilon", 1e-5)).apply("sqrt")
    result = deviation * inverse * call[1].widened()
    if call.has(2):
        result += call[2].widened()
    stash = dtype_name(call.attributes.get("stash_type", 1), "a LayerNormalization in its body")
    return (result.cast(call[0].dtype), mean.cast(stash), inverse.cast(stash))[: call.output_count]


def _reduce(op: str, call: Call, terms: Value) -> Value:
    axes = call.integers("axes", 1)
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return terms
    return terms.arrange(op, call.attributes.get("keepdims", 1), *axes)


def _sum_of_squares(call: Call) -> Value:
    x = call[0]
    return _reduce("sum", call, x * x)


def _norm(call: Call) -> Value:
    squares = _sum_of_squares(call)
    root = squares.apply("sqrt")
    if root.dtype != "float16":
        return root
    is_normal = squares.apply("greater_equal", float(_FLOAT16.tiny))
    is_right = is_normal.apply("bitwise_and", _is_finite(squares))
    return is_right.apply("where", root, _norm(call.widened()).cast(root.dtype))


LOWERINGS: dict[str, Lowering] = {
    **{name: functools.partial(_direct, op) for name, op in _DIRECT.items()},
    "Identity": lambda c: c[0],
    "Cast": lambda c: c[0].cast(dtype_name(c.attributes["to"], "a Cast in its body")),
    "CastLike": lambda c: c[0].cast(c[1].dtype),
    "Sum": functools.partial(_in_range, lambda c: _chain("add", c)),
    "Mean": functools.partial(_in_range, lambda c: _chain("add", c) / len(c.items)),
    "Min": lambda c: _chain("minimum", c),
    "Max": lambda c: _chain("maximum", c),
    "Pow": _power,
    "Mod": _mod,
    "Reciprocal": lambda c: c[0].like(1) / c[0],
    "IsNaN": lambda c: c[0].apply("not_equal", c[0]),
    "Clip": _clip,
    "Relu": lambda c: c[0].apply("maximum", 0),
    "LeakyRelu": lambda c: _below_zero(c[0], c[0] * c.attributes.get("alpha", 0.01)),
    "PRelu": lambda c: _below_zero(c[0], c[0] * c[1]),
    "Elu": lambda c: _below_zero(c[0], (c[0].apply("exp") - 1) * c.attributes.get("alpha", 1)),
    "Softplus": _softplus,
    "Softsign": lambda c: c[0] / (c[0].apply("absolute") + 1),
    "HardSigmoid": _hard_sigmoid,
    "Swish": lambda c: c[0] * (c[0] * c.attributes.get("alpha", 1)).apply("sigmoid"),
    "Softmax": functools.partial(_softmax, log=False),
    "LogSoftmax": functools.partial(_softmax, log=True),
    "Gemm": _gemm,
    "ReduceSum": lambda c: _reduce("sum", c, c[0]),
    "ReduceMean": lambda c: _reduce("mean", c, c[0]),
    "ReduceMin": lambda c: _reduce("min", c, c[0]),
    "ReduceMax": lambda c: _reduce("max", c, c[0]),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda c: _reduce("sum", c, c[0].apply("absolute")),
    "ReduceL2": _norm,
    "ReduceLogSum": functools.partial(_in_range, lambda c: _reduce("sum", c, c[0]).apply("log")),
    "Einsum": einsum,
    "Gelu": _gelu,
    "LayerNormalization": _layer_normalization,
    **MOVES,
}
