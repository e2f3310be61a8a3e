"""A body's values as nested tuples, so that exporters' patterns can be matched against them."""

from typing import Any

from onnx import NodeProto, TensorProto

from ._graphs import attributes_of, is_pure, is_standard
from ._scope import Scope

END = 2**63 - 1

_DEEPEST = 16
_DEFAULTS = {("axis", 0), ("keepdims", 1), ("noop_with_empty_axes", 0), ("start", 0)}
_WITHOUT_EFFECT = ("allowzero", "saturate", "round_mode")  # In any pattern that is matched.

Term = Any
"""A constant of one integer or bool as Python's value, the name of an outer value or of the body's
input, or a tuple of an operator, its inputs, and the attributes that differ from their defaults."""


class Terms:
    def __init__(self, scope: Scope, outer: "Terms | None" = None) -> None:
        self._scope, self._outer = scope, outer
        self._known: dict[str, Term] = {}

    def of(self, name: str, depth: int = 0) -> Term:
        if name not in self._known:
            self._known[name] = self._find(name, depth) if name else None
        return self._known[name]

    def _find(self, name: str, depth: int) -> Term:
        constant = self._scope.small_constant(name)
        if constant is not None and constant.dtype.kind in "bi" and constant.size == 1:
            return constant.tolist()
        if not self._scope.owns(name):
            return name if self._outer is None else self._outer.of(name, depth)
        if (tensor := self._scope.tensor(name)) is not None:
            return ("Constant", tensor)
        node = self._scope.producer(name)
        if node is None:
            return name
        if depth == _DEEPEST or len(node.output) != 1:
            return object()
        if is_standard(node, "If"):
            branches = [attributes_of(node)[f"{each}_branch"] for each in ("then", "else")]
            inner = [Terms(Scope(each, self._scope), self) for each in branches]
            results = [
                t.of(b.output[0].name, depth + 1) for t, b in zip(inner, branches, strict=True)
            ]
            return ("If", self.of(node.input[0], depth + 1), *results)
        inputs = [self.of(each, depth + 1) for each in node.input]
        return _simplified(_plain(node, inputs)) if is_pure(node) else object()


def _plain(node: NodeProto, inputs: list[Term]) -> Term:
    attributes = attributes_of(node)
    if "axes" in attributes:  # Later opsets pass them as an input.
        inputs.append(attributes.pop("axes"))
    kept = [
        (name, value)
        for name, value in sorted(attributes.items())
        if name not in _WITHOUT_EFFECT and not (type(value) is int and (name, value) in _DEFAULTS)
    ]
    return (node.op_type, *inputs, *kept)


def _simplified(term: Term) -> Term:
    match term:
        case ("Identity", value) | ("CastLike", int(value), _):
            return value
        case ("Cast", bool(value), ("to", TensorProto.BOOL)):
            return value
        case ("Unsqueeze", int(value), [0]):
            return [value]
        case ("Slice", value, [0], [end], [_], [1]) | ("Slice", value, [0], [end], [_]) if (
            end == END
        ):
            return value
        case ("Slice", value, start, end, [0]) | ("Slice", value, start, end, [0], [1]):
            return ("Slice", value, start, end)
    return term
