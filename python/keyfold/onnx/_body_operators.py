"""How each ONNX operator of a Scan body is written in the operations of a fused program."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from ._graphs import dtype_name
from ._values import Call, Item, Value

Lowering = Callable[[Call], Item | tuple[Item, ...]]

_SAME_LENGTH = -2
_END = 2**63 - 1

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


def _power(call: Call) -> Value:
    base, exponent = call[0], call[1]
    common = "float64" if exponent.is_float and exponent.dtype != base.dtype else base.dtype
    if isinstance(call.items[1], np.ndarray) and exponent.dtype != common:
        exponent = Value.of(base.builder, call.items[1].astype(common))
    return base.cast(common).apply("power", exponent.cast(common)).cast(base.dtype)


def _mod(call: Call) -> Value:
    if call.attributes.get("fmod"):
        raise ValueError("fmod is set")
    return _direct("remainder", call)


def _clip(call: Call) -> Value:
    x = call[0]
    for index, name, op in ((1, "min", "maximum"), (2, "max", "minimum")):
        bound = call[index] if call.has(index) else call.attributes.get(name)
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
    total = powers.arrange("sum", 1, *axes)
    return shifted - total.apply("log") if log else powers / total


def _gemm(call: Call) -> Value:
    def operand(index: int, flag: str) -> Value:
        return call[index].arrange("transpose") if call.attributes.get(flag) else call[index]

    def scaled(value: Value, name: str) -> Value:
        factor = call.attributes.get(name, 1)
        return value if factor == 1 else value * factor

    product = scaled(operand(0, "transA").apply("matmul", operand(1, "transB")), "alpha")
    has_bias = call.has(2) and call.attributes.get("beta") != 0
    return product + scaled(call[2], "beta") if has_bias else product


def _reduce(op: str, call: Call, terms: Value) -> Value:
    axes = call.integers("axes", 1)
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return terms
    return terms.arrange(op, call.attributes.get("keepdims", 1), *axes)


def _sum_of_squares(call: Call) -> Value:
    x = call[0]
    return _reduce("sum", call, x * x)


def _reshape(call: Call) -> Value:
    lengths = call.integers("shape", 1)
    if not call.attributes.get("allowzero"):
        lengths = [length or _SAME_LENGTH for length in lengths]
    return call[0].arrange("reshape", *lengths)


def _flatten(call: Call) -> Value:
    axis = call.attributes.get("axis", 1)
    if axis in (0, 1):
        return call[0].arrange("reshape", _SAME_LENGTH if axis else 1, -1)
    rank = len(call.shape())
    trailing = range(axis + rank if axis < 0 else axis, rank)
    return call[0].arrange("reshape", -1, math.prod(map(call.length, trailing)))


def _slice(call: Call) -> Value:
    starts, ends = call.integers("starts", 1), call.integers("ends", 2)
    axes = call.integers("axes", 3) or range(len(starts))
    steps = call.integers("steps", 4) or [1] * len(starts)
    x = call[0]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and start < -1:
            # Going backwards from before the first element, ONNX takes it and Python does not.
            start = max(start, -call.length(axis))
        x = x.arrange("slice", axis, start, end, step)
    return x


def _pieces(call: Call, lengths: list[int]) -> list[Value]:
    x, axis = call[0], call.attributes.get("axis", 0)
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [x.arrange("slice", axis, start, stop, 1) for start, stop in bounds]


def _split(call: Call) -> tuple[Value, ...]:
    lengths = call.integers("split", 1)
    if not lengths:
        total = call.length(call.attributes.get("axis", 0))
        lengths = [math.ceil(total / call.output_count)] * call.output_count
    return tuple(_pieces(call, lengths))


def _split_to_sequence(call: Call) -> list[Value]:
    if call.has(1) and call.constant(1).ndim == 1:
        return _pieces(call, call.integers("split", 1))
    axis = call.attributes.get("axis", 0)
    each = max(int(call.constant(1)), 1) if call.has(1) else 1
    pieces = _pieces(call, [each] * math.ceil(call.length(axis) / each))
    if call.has(1) or call.attributes.get("keepdims", 1):
        return pieces
    return [piece.arrange("squeeze", axis) for piece in pieces]


def _sequence_at(call: Call) -> Value:
    sequence = call.items[0]
    if not isinstance(sequence, list):
        raise TypeError("a sequence was expected")
    return Value.of(sequence[0].builder, sequence[call.constant(1).item()])


def _concatenate(values: list[Value], axis: int) -> Value:
    builder = values[0].builder
    return Value(builder, builder.apply("concatenate", [v.number for v in values], [axis]))


def _gather(call: Call) -> Value:
    x, axis, indices = call[0], call.attributes.get("axis", 0), call.constant(1)
    if indices.ndim > 1:
        raise ValueError("its indices have more than one axis")
    rows = [x.arrange("slice", axis, i, i + 1 or _END, 1) for i in call.integers("indices", 1)]
    # Squeezing fails, as it should, on the empty slice that an index out of range gives.
    rows = [row.arrange("squeeze", axis) for row in rows]
    if indices.ndim == 0:
        return rows[0]
    return _concatenate([row.arrange("expand_dims", axis) for row in rows], axis)


LOWERINGS: dict[str, Lowering] = {
    **{name: functools.partial(_direct, op) for name, op in _DIRECT.items()},
    "Identity": lambda c: c[0],
    "Cast": lambda c: c[0].cast(dtype_name(c.attributes["to"], "a Cast in its body")),
    "CastLike": lambda c: c[0].cast(c[1].dtype),
    "Sum": lambda c: _chain("add", c),
    "Mean": lambda c: _chain("add", c) / len(c.items),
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
    "ReduceL2": lambda c: _sum_of_squares(c).apply("sqrt"),
    "ReduceLogSum": lambda c: _reduce("sum", c, c[0]).apply("log"),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Transpose": lambda c: c[0].arrange("transpose", *c.attributes.get("perm", [])),
    "Squeeze": lambda c: c[0].arrange("squeeze", *c.integers("axes", 1)),
    "Unsqueeze": lambda c: c[0].arrange("expand_dims", *c.integers("axes", 1)),
    "Expand": lambda c: c[0].arrange("broadcast", *c.integers("shape", 1)),
    "Concat": lambda c: _concatenate(c.operands(), c.attributes["axis"]),
    "Slice": _slice,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "SequenceAt": _sequence_at,
    "Gather": _gather,
}
