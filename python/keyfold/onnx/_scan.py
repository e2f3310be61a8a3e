"""Turning a Scan node into one that holds a fused program."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper
from onnx.reference import ReferenceEvaluator

from .. import _core
from ._body_operators import LOWERINGS
from ._graphs import (
    DTYPE_NAMES,
    STANDARD_DOMAINS,
    Scope,
    Unsupported,
    attributes_of,
    dtype_name,
    is_pure,
)
from ._values import Call, Item, Value

_ELEMENT_TYPES = {name: element_type for element_type, name in DTYPE_NAMES.items()}

# Fusing saves about a microsecond for each node of each step. ONNX Runtime's products use fused
# multiply-adds, which keyfold's promise rules out, and win that back in about this many.
_PRODUCTS_PER_NODE = 8192
_ASSUMED_LENGTH = 8


def lower_scan(node: NodeProto, scope: Scope, opset: int) -> tuple[list[str], dict[str, Any]]:
    """Return the new node's inputs and attributes. `scope`'s graph changes only on success."""
    if opset < 9:
        raise Unsupported("the Scan of opset 8 is another operator, with a batch axis")
    given = attributes_of(node)
    graph, sequences = given.get("body"), given.get("num_scan_inputs", 0)
    states = len(node.input) - sequences
    if graph is None or not _is_well_formed(node, graph, states):
        raise Unsupported("its inputs and outputs do not match its body's")
    attributes = {}
    for side, count in (("input", sequences), ("output", len(node.output) - states)):
        for name in (f"scan_{side}_axes", f"scan_{side}_directions"):
            values = given.get(name, [0] * count)
            if len(values) != count or (name.endswith("directions") and set(values) - {0, 1}):
                raise Unsupported(f"{name} is {values}, for {count} sequences")
            if values:
                attributes[name] = values
    body = _Body(graph, scope, opset)
    program, dtypes = body.lower(node.input, states)
    if (products := body.products()) > _PRODUCTS_PER_NODE * len(graph.node):
        raise Unsupported(
            f"ONNX Runtime is faster at its matrix products, about {products} terms a step"
        )
    for name, dtype in zip(node.output, dtypes, strict=True):
        scope.declare(name, _ELEMENT_TYPES[dtype])
    captures = [body.expose(name, node.output[0]) for name in body.captures]
    return [*node.input, *captures], {"program": program.serialize(), **attributes}


def _is_well_formed(node: NodeProto, body: GraphProto, states: int) -> bool:
    counts_agree = (len(body.input), len(body.output)) == (len(node.input), len(node.output))
    in_range = 0 <= states < len(node.input) and max(states, 1) <= len(node.output)
    return counts_agree and in_range and all(node.input) and all(node.output)


class _Body:
    """Lowers one body. A name stands for a program's value, a constant, or a list of values."""

    def __init__(self, graph: GraphProto, outer: Scope, opset: int) -> None:
        self.captures: list[str] = []
        self._outer = outer
        self._scope = Scope(graph, outer)
        self._opset = opset
        self._builder = _core.ProgramBuilder()
        self._items: dict[str, Item] = {}

    def lower(self, arguments: Sequence[str], states: int) -> tuple[Any, list[str]]:
        """Return the program, and the type of each result."""
        graph, builder = self._scope.graph, self._builder
        for index, (value, argument) in enumerate(zip(graph.input, arguments, strict=True)):
            element_type = self._outer.element_type(argument) or self._scope.element_type(
                value.name
            )
            make = builder.state if index < states else builder.input
            self._items[value.name] = Value(builder, make(dtype_name(element_type, argument)))
        for node in graph.node:
            if not node.output or self._scope.tensor(node.output[0]) is None:
                self._lower_node(node)
        try:
            results = [Value.of(builder, self._item(value.name)) for value in graph.output]
            numbers = [value.number for value in results]
            return builder.finish(numbers[:states], numbers[states:]), [v.dtype for v in results]
        except (TypeError, ValueError) as error:
            raise Unsupported(f"its body's results cannot be fused: {error}") from None

    def products(self) -> int:
        """Estimate how many terms the matrix products of one step add up."""

        def lengths(name: str) -> list[int]:
            shape = self._scope.shape(name) or (None,)
            return [_ASSUMED_LENGTH if length is None else length for length in shape]

        total = 0
        for node in self._scope.graph.node:
            if node.op_type in ("MatMul", "Gemm"):
                left, right, result = map(lengths, (*node.input[:2], node.output[0]))
                depth = left[0 if attributes_of(node).get("transA") else -1]
                total += max(depth * math.prod(result), math.prod(left), math.prod(right))
        return total

    def expose(self, capture: str, prefix: str) -> str:
        """Return a capture's name outside the body, moving it there if it is the body's weight."""
        if not self._scope.owns(capture):
            return capture
        weight: TensorProto = self._outer.graph.initializer.add()
        weight.CopyFrom(self._scope.tensor(capture))
        weight.name = f"{prefix}/{capture}"
        return weight.name

    def _item(self, name: str) -> Item:
        if name not in self._items:
            constant = self._scope.small_constant(name)
            if constant is not None and (self._scope.owns(name) or _steers(constant)):
                self._items[name] = constant
            else:
                dtype = dtype_name(self._scope.element_type(name), name)
                self._items[name] = Value(self._builder, self._builder.capture(dtype))
                self.captures.append(name)
        return self._items[name]

    def _lower_node(self, node: NodeProto) -> None:
        try:
            results = self._results(node)
            results = results if isinstance(results, tuple) else (results,)
            self._items.update(zip(node.output, results, strict=True))
        except (TypeError, ValueError, LookupError) as error:
            raise Unsupported(f"the {node.op_type} in its body cannot be fused: {error}") from None

    def _results(self, node: NodeProto) -> Item | tuple[Item, ...]:
        if not is_pure(node):
            raise _unknown(node)
        if node.op_type == "Shape" and self._scope.has_fixed_shape(node.input[0]):
            bounds = attributes_of(node)
            shape = np.array(self._scope.shape(node.input[0]), np.int64)
            return shape[bounds.get("start") : bounds.get("end")]
        items = [self._item(name) if name else None for name in node.input]
        lowering = LOWERINGS.get(node.op_type)
        constants = {
            n: v for n, v in zip(node.input, items, strict=True) if isinstance(v, np.ndarray)
        }
        # Arithmetic on floats stays in the program, where its bits are the same on every machine.
        is_exact = all(value.dtype.kind in "biu" for value in constants.values())
        if constants.keys() >= set(filter(None, node.input)) and (is_exact or lowering is None):
            return self._evaluate(node, constants)
        if lowering is None:
            raise _unknown(node)
        return lowering(Call(self._builder, node, items, self._scope, self._opset))

    def _evaluate(self, node: NodeProto, constants: dict[str, np.ndarray]) -> tuple[Item, ...]:
        inputs = [helper.make_empty_tensor_value_info(name) for name in constants]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "constant", inputs, outputs)
        try:
            opsets = dict.fromkeys(STANDARD_DOMAINS, self._opset)
            return tuple(ReferenceEvaluator(graph, opsets).run(None, constants))
        except RuntimeError:
            raise _unknown(node) from None


def _steers(constant: np.ndarray) -> bool:
    """Whether an outer constant may be axes, a shape or an exponent, and not a weight."""
    return constant.size == 1 or (constant.dtype.kind == "i" and constant.ndim <= 1)


def _unknown(node: NodeProto) -> Unsupported:
    name = ".".join(filter(None, (node.domain, node.op_type)))
    return Unsupported(f"its body uses {name}, which keyfold cannot fuse")
