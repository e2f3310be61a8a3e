"""Moving nodes into keyfold's domain."""

from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from ._files import Source
from ._graphs import (
    STANDARD_DOMAINS,
    Scope,
    Unsupported,
    all_nodes,
    attributes_of,
    dtype_name,
    is_candidate,
    is_pure,
    remove_unused,
    standard_opset,
    subgraphs,
    walk,
)
from ._prepare import copy_of, operator_version, prepare, restore_weights
from ._scan import lower_scan

DOMAIN = "keyfold"
VERSION = 1

_REDUCTIONS = (b"none", b"add", b"mul", b"min", b"max", b"mean")
# Every attribute is written out, so that a saved model does not depend on defaults.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "CumSum": {"exclusive": 0, "reverse": 0},
    "GatherElements": {"axis": 0},
    "GatherND": {"batch_dims": 0},
    "ScatterElements": {"axis": 0, "reduction": b"none", "broadcast_indices": 0},
    "ScatterND": {"reduction": b"none"},
}
# A sum of up to this many terms is a plain loop.
_BLOCK = 256
# The last opset before the scatters gained "mean" and int32 indices.
_LAST_OPSET_BEFORE_MEAN = 28


@dataclass(frozen=True)
class Verdict:
    operator: str
    place: str
    reason: str | None = None  # Why the node stays with ONNX Runtime.


@dataclass
class Rewritten:
    model: ModelProto
    verdicts: list[Verdict]


def rewrite_model(source: Source) -> Rewritten:
    """Return a new model, in which large external tensors still point into `source.folder`."""
    if not any(is_candidate(node) or node.domain == DOMAIN for node in all_nodes(source.model)):
        return Rewritten(copy_of(source.model), [])
    model = prepare(source)
    rewriter = _Rewriter(model)
    rewriter.visit(model.graph, None, "")
    for function in model.functions:
        reason = "its function is never called, or is of another opset than the model"
        for node in filter(is_candidate, walk(function.node)):
            rewriter.verdicts.append(
                Verdict(node.op_type, f"{function.name}/{_label(node)}", reason)
            )
    if all(verdict.reason for verdict in rewriter.verdicts):
        return Rewritten(copy_of(source.model), rewriter.verdicts)
    remove_unused(model.graph)
    _update_opsets(model)
    restore_weights(model, source.model)
    return Rewritten(model, rewriter.verdicts)


def _label(node: NodeProto) -> str:
    return node.name or next(iter(node.output), node.op_type)


def _update_opsets(model: ModelProto) -> None:
    if all(entry.domain != DOMAIN for entry in model.opset_import):
        model.opset_import.add(domain=DOMAIN, version=VERSION)
    # A runtime refuses an opset that it does not know, even if only keyfold's nodes needed it.
    opset = standard_opset(model)
    if opset > _LAST_OPSET_BEFORE_MEAN:
        left = (node for node in all_nodes(model) if node.domain in STANDARD_DOMAINS)
        needed = max([_LAST_OPSET_BEFORE_MEAN, *(operator_version(node, opset) for node in left)])
        for holder in (model, *model.functions):
            for entry in holder.opset_import:
                if entry.domain in STANDARD_DOMAINS:
                    entry.version = min(entry.version, needed)


class _Rewriter:
    def __init__(self, model: ModelProto) -> None:
        self.verdicts: list[Verdict] = []
        self._opset = standard_opset(model)

    def visit(self, graph: GraphProto, outer: Scope | None, path: str) -> None:
        scope = Scope(graph, outer)
        folded: set[str] = set()
        for node in graph.node:
            place = path + _label(node)
            is_folded = _is_folded(node, scope, folded)
            if node.domain == DOMAIN:
                self.verdicts.append(Verdict(node.op_type, place))
            elif is_candidate(node):
                self._decide(node, scope, place, is_folded)
            if is_folded and node.domain != DOMAIN:
                folded.update(node.output)
            for inner in subgraphs(node):
                self.visit(inner, scope, f"{place}/")

    def _decide(self, node: NodeProto, scope: Scope, place: str, is_folded: bool) -> None:
        operator, reason = node.op_type, None
        try:
            if is_folded and self._runtime_computes_it_right(node, scope):
                raise Unsupported("its inputs are constant, so ONNX Runtime computes it at load")
            if operator == "Scan":
                inputs, attributes = lower_scan(node, scope, self._opset)
            else:
                inputs, attributes = _lower_indexing(node, scope)
            _move(node, inputs, attributes)
        except Unsupported as error:
            reason = str(error)
        self.verdicts.append(Verdict(operator, place, reason))

    def _runtime_computes_it_right(self, node: NodeProto, scope: Scope) -> bool:
        """Whether its kernel has the type, and would give keyfold's bits on any thread count."""
        if operator_version(node, self._opset) > _LAST_OPSET_BEFORE_MEAN:
            return False
        if node.op_type != "CumSum":
            return attributes_of(node).get("reduction", b"none") == b"none"
        element_type, shape = scope.element_type(node.input[0]), scope.shape(node.input[0])
        if element_type in (TensorProto.FLOAT, TensorProto.DOUBLE) and shape is not None:
            return all(length is not None and length <= _BLOCK for length in shape)
        return element_type in (TensorProto.INT32, TensorProto.INT64)


def _is_folded(node: NodeProto, scope: Scope, folded: set[str]) -> bool:
    """Whether ONNX Runtime replaces the node by its value, which it cannot do for keyfold's."""
    if not is_pure(node):
        return False
    if node.op_type == "Shape" and scope.has_fixed_shape(node.input[0]):
        return True
    return all(not name or name in folded or scope.tensor(name) is not None for name in node.input)


def _lower_indexing(node: NodeProto, scope: Scope) -> tuple[list[str], dict[str, Any]]:
    defaults = _DEFAULTS[_kernel_name(node)]
    given = attributes_of(node)
    if unknown := given.keys() - defaults.keys():
        raise Unsupported(f"keyfold does not know its attribute {min(unknown)}")
    attributes = defaults | given
    reduction = attributes.get("reduction", b"none")
    if reduction not in _REDUCTIONS:
        raise Unsupported(f"keyfold does not know the reduction {reduction!r}")
    inputs = list(node.input)
    if len(inputs) != (3 if "reduction" in defaults else 2) or len(node.output) != 1:
        raise Unsupported("it has the wrong number of inputs or outputs")
    element_type = scope.element_type(node.output[0]) or scope.element_type(inputs[0])
    if "reduction" in defaults:
        element_type = element_type or scope.element_type(inputs[2])
    # What is reduced is a number, and the runtime finds a scatter's type by itself.
    if element_type or reduction == b"none":
        dtype_name(element_type, "its data")
        scope.declare(node.output[0], element_type)
    producer = scope.producer(inputs[1])
    if "broadcast_indices" in defaults and producer is not None and _is_expand(producer):
        # Graph networks repeat each index along a row. Unrepeated, it moves the row whole.
        inputs[1], attributes["broadcast_indices"] = producer.input[0], 1
    return inputs, attributes


def _is_expand(node: NodeProto) -> bool:
    return node.op_type == "Expand" and node.domain in STANDARD_DOMAINS


def _kernel_name(node: NodeProto) -> str:
    return "ScatterElements" if node.op_type == "Scatter" else node.op_type


def _move(node: NodeProto, inputs: list[str], attributes: dict[str, Any]) -> None:
    written = [helper.make_attribute(*item) for item in {"version": VERSION, **attributes}.items()]
    node.op_type, node.domain = _kernel_name(node), DOMAIN
    node.input[:] = inputs
    del node.attribute[:]
    node.attribute.extend(written)
