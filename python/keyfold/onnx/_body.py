"""Lowering the body of a Scan or a Loop to a fused program."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from .. import _core
from ._body_operators import LOWERINGS
from ._graphs import (
    DTYPE_NAMES,
    STANDARD_DOMAINS,
    Unsupported,
    attributes_of,
    copy_of,
    dtype_name,
    is_pure,
)
from ._products import require_small_products
from ._scope import Scope
from ._site import Site
from ._values import Call, Item, Lengths, Value

_ELEMENT_TYPES = {name: element_type for element_type, name in DTYPE_NAMES.items()}

# Of the operators whose names start so, the later inputs are axes, shapes, indices or an exponent.
_STEERED = (
    "Expand",
    "Gather",
    "Pow",
    "Reduce",
    "Reshape",
    "SequenceAt",
    "Slice",
    "Split",
    "Squeeze",
    "Unsqueeze",
)


class Body:
    """A name stands for a program's value, a constant, a list of values, or part of a shape."""

    def __init__(
        self,
        site: Site,
        scope: Scope,
        nodes: Sequence[NodeProto],
        known: dict[str, Item] | None = None,
    ) -> None:
        self._site, self._scope, self._nodes = site, scope, nodes
        self._builder = _core.ProgramBuilder()
        self._items: dict[str, Item] = known or {}
        self._steering = _steering_names(nodes)
        self._captures: list[str] = []
        self._assumed: dict[str, np.ndarray] = {}

    def lower(
        self, arguments: Sequence[tuple[str, int]], states: int, results: Sequence[str]
    ) -> list[int]:
        """Take each argument's name and outer type, and return the type of each result."""
        builder = self._builder
        for index, (name, outer_type) in enumerate(arguments):
            own_type = self._scope.element_type(name)
            if outer_type and own_type and outer_type != own_type:
                raise Unsupported(f"its body declares another type for {name}")
            make = builder.state if index < states else builder.input
            self._items[name] = Value(builder, make(dtype_name(outer_type or own_type, name)))
        for node in self._nodes:
            if not node.output or self._scope.tensor(node.output[0]) is None:
                self._lower_node(node)
        try:
            values = [Value.of(builder, self._item(name)) for name in results]
            numbers = [value.number for value in values]
            self._program = builder.finish(numbers[:states], numbers[states:])
        except (TypeError, ValueError) as error:
            raise Unsupported(f"its body's results cannot be fused: {error}") from None
        require_small_products(self._site, self._scope)
        return [_ELEMENT_TYPES[value.dtype] for value in values]

    def operands(self, keeps_body: bool) -> tuple[list[str], dict[str, Any]]:
        """Return the last inputs of the fused node, and the attributes that hold the program."""
        names = [*self._captures, *self._assumed]
        attributes: dict[str, Any] = {"program": self._program.serialize()}
        if self._assumed:
            attributes["assumed_count"] = len(self._assumed)
            attributes["assumed"] = b"".join(each.tobytes() for each in self._assumed.values())
        return [self._exposed(name, keeps_body) for name in names], attributes

    def _exposed(self, name: str, keeps_body: bool) -> str:
        """Return a value's name outside the body, putting it there if it is the body's weight."""
        if not self._scope.owns(name):
            return name
        weight = copy_of(self._scope.tensor(name))
        keeps_name = self._site.names.is_unique(name) and not keeps_body
        weight.name = name if keeps_name else self._site.fresh(name)
        self._site.scope.graph.initializer.add().CopyFrom(weight)
        return weight.name

    def _item(self, name: str) -> Item:
        if name not in self._items:
            constant = self._scope.small_constant(name)
            # An initializer stays an input if it can, because a session's options may replace it.
            is_replaceable = self._scope.is_initializer(name)
            is_wanted = name in self._steering or not is_replaceable
            if constant is not None and is_wanted and (self._scope.owns(name) or _steers(constant)):
                self._items[name] = constant
                if is_replaceable and constant.size:
                    self._assumed[name] = constant
            else:
                dtype = dtype_name(self._scope.element_type(name), name)
                self._items[name] = Value(self._builder, self._builder.capture(dtype))
                self._captures.append(name)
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
        if node.op_type == "Shape" and (shape := self._scope.shape(node.input[0])) is not None:
            bounds = attributes_of(node)
            return Lengths.of(shape[bounds.get("start") : bounds.get("end")])
        items = [self._item(name) if name else None for name in node.input]
        given = {name: item for name, item in zip(node.input, items, strict=True) if name}
        constants = {name: each for name, each in given.items() if isinstance(each, np.ndarray)}
        selects = node.op_type in ("Gather", "Slice") and len(constants) == len(given) - 1
        if selects and isinstance(lengths := items[0], Lengths):
            (chosen,) = self._evaluate(node, constants | {node.input[0]: lengths.values})
            return Lengths.of(chosen)
        lowering = LOWERINGS.get(node.op_type)
        # Arithmetic on floats stays in the program, where its bits are the same on every machine.
        is_exact = all(value.dtype.kind in "biu" for value in constants.values())
        if len(constants) == len(given) and (is_exact or lowering is None):
            return self._evaluate(node, constants)
        if lowering is None:
            raise _unknown(node)
        return lowering(Call(self._builder, node, items, self._scope, self._site.opset))

    def _evaluate(self, node: NodeProto, constants: dict[str, np.ndarray]) -> tuple[Any, ...]:
        from onnx.reference import ReferenceEvaluator  # It is slow to import.

        inputs = [helper.make_empty_tensor_value_info(name) for name in constants]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "constant", inputs, outputs)
        try:
            opsets = dict.fromkeys(STANDARD_DOMAINS, self._site.opset)
            results = ReferenceEvaluator(graph, opsets).run(None, constants)
        except RuntimeError:
            raise _unknown(node) from None
        return tuple(np.asarray(r) if isinstance(r, np.generic) else r for r in results)


def _steering_names(nodes: Sequence[NodeProto]) -> set[str]:
    """Return the values that must be known when the program is made."""
    names: set[str] = set()
    for node in reversed(nodes):
        if node.op_type == "Shape":
            continue
        if node.op_type not in LOWERINGS or not names.isdisjoint(node.output):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
        elif node.op_type.startswith(_STEERED):
            names.update(node.input[1:])
    return names


def _steers(constant: np.ndarray) -> bool:
    """Whether an outer constant may be axes, a shape or an exponent, and not a weight."""
    return constant.size == 1 or (constant.dtype.kind == "i" and constant.ndim <= 1)


def _unknown(node: NodeProto) -> Unsupported:
    name = ".".join(filter(None, (node.domain, node.op_type)))
    return Unsupported(f"its body uses {name}, which keyfold cannot fuse")
