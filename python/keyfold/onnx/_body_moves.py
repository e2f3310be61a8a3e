"""How the operators that only move elements are written in a fused program."""

import itertools
import math

from ._terms import END
from ._values import Call, Lowering, Value

_SAME_LENGTH = -2


def _reshape(call: Call) -> Value:
    lengths = call.integers("shape", 1)
    if not call.attributes.get("allowzero"):
        lengths = [length or _SAME_LENGTH for length in lengths]
    return call[0].arrange("reshape", *lengths)


def _flatten(call: Call) -> Value:
    """A length of -1 cannot be found beside one of 0, so known lengths are spelled out."""
    x, axis = call[0], call.attributes.get("axis", 1)
    if axis == 0 or (axis == 1 and call.known_shape() is None):
        return x.arrange("reshape", _SAME_LENGTH if axis else 1, -1)
    shape = call.shape()
    rows, columns = (
        None if None in part else math.prod(length or 0 for length in part)
        for part in (shape[:axis], shape[axis:])
    )
    if len(shape[:axis]) == 1:
        rows = _SAME_LENGTH
        columns = _SAME_LENGTH if len(shape) == 2 else columns
    if rows is None and columns is None:
        raise ValueError("the lengths of its input are unknown")
    return x.arrange("reshape", *(-1 if length is None else length for length in (rows, columns)))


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
    if sum(lengths):
        # Only an axis of the right length leaves one element here, as squeezing demands.
        axis = call.attributes.get("axis", 0)
        call[0].arrange("slice", axis, sum(lengths) - 1, END, 1).arrange("squeeze", axis)
    elif not lengths:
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
    rows = [x.arrange("slice", axis, i, i + 1 or END, 1) for i in call.integers("indices", 1)]
    # Squeezing fails, as it should, on the empty slice that an index out of range gives.
    rows = [row.arrange("squeeze", axis) for row in rows]
    if indices.ndim == 0:
        return rows[0]
    return _concatenate([row.arrange("expand_dims", axis) for row in rows], axis)


MOVES: dict[str, Lowering] = {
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
