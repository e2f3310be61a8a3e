"""The types and shapes of a model's values, whatever its `value_info` claims or leaves out."""

import contextlib
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, shape_inference

from ._graphs import all_graphs, all_nodes, copy_of, subgraphs
from ._operators import DOMAIN
from ._scope import Scope

_FIRST_IR_WITH_DEFAULTS = 4


def infer(model: ModelProto) -> ModelProto:
    """Return a copy that declares all it can. Declared shapes count unless one is stale."""
    bare = copy_of(model)
    for value in (each for graph in all_graphs(bare) for each in _declared(graph)):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    operators = {(node.domain, node.op_type) for node in all_nodes(model)}
    operators -= {(function.domain, function.name) for function in model.functions}
    with_types = _by_onnx if all(_is_known(*each) for each in operators) else _also_by_runtime
    inferred = with_types(bare)
    pairs = list(_shape_pairs(model, inferred))
    if _is_stale(model, pairs):
        return inferred
    outputs = {each.name for each in model.graph.output}
    if any(name not in outputs and _adds_to(declared, found) for name, declared, found in pairs):
        inferred = with_types(model)
    # Callers see the outputs' declared shapes, which should not gain invented names.
    for output, declared in zip(inferred.graph.output, model.graph.output, strict=True):
        if declared.type.tensor_type.HasField("shape"):
            output.CopyFrom(declared)
    return inferred


def _declared(graph: GraphProto) -> list[ValueInfoProto]:
    return [*graph.value_info, *graph.output]


def _shape_pairs(model: ModelProto, inferred: ModelProto) -> Iterator[tuple[str, Any, Any]]:
    """Yield each value with a declared shape, its dimensions, and the inferred ones or None."""
    for graph, other in zip(all_graphs(model), all_graphs(inferred), strict=True):
        found = {each.name: each for each in _declared(other)}
        for value in _declared(graph):
            if value.type.tensor_type.HasField("shape"):
                known = found[value.name].type.tensor_type
                dims = known.shape.dim if known.HasField("shape") else None
                yield value.name, value.type.tensor_type.shape.dim, dims


def _is_stale(model: ModelProto, pairs: list[tuple[str, Any, Any]]) -> bool:
    """Whether some declared shape contradicts the inputs, or fixes one of their free lengths."""
    free = {d.dim_param for each in model.graph.input for d in each.type.tensor_type.shape.dim}
    free.discard("")

    def contradicts(declared: Any, found: Any) -> bool:
        differs = found.HasField("dim_value") and found.dim_value != declared.dim_value
        return _is_fixed(declared) and (differs or found.dim_param in free)

    return any(
        len(declared) != len(found) or any(map(contradicts, declared, found))
        for _, declared, found in pairs
        if found is not None
    )


def _is_fixed(dim: Any) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def _adds_to(declared: Any, found: Any) -> bool:
    return found is None or list(declared) != list(found)


def _also_by_runtime(model: ModelProto) -> ModelProto:
    model = _by_onnx(model)
    with contextlib.suppress(ImportError):  # A rewrite does not need the runtime.
        _declare_by_schemas(model.graph, None, _runtime_schemas(model))
    return _by_onnx(model)


def _is_known(domain: str, operator: str) -> bool:
    return domain == DOMAIN or onnx.defs.has(operator, _domain(domain))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _by_onnx(model: ModelProto) -> ModelProto:
    """ONNX would read the default of an input as if it were a constant."""
    inputs = {each.name for each in model.graph.input}
    has_defaults = model.ir_version >= _FIRST_IR_WITH_DEFAULTS
    defaults = [t for t in model.graph.initializer if has_defaults and t.name in inputs]
    scratch = copy_of(model)
    if defaults:
        del scratch.graph.initializer[:]
        scratch.graph.initializer.extend(t for t in model.graph.initializer if t.name not in inputs)
    # ONNX Runtime forgives some models that this refuses; their declared types then have to do.
    with contextlib.suppress(shape_inference.InferenceError, onnx.checker.ValidationError):
        scratch = shape_inference.infer_shapes(scratch, data_prop=True)
    scratch.graph.initializer.extend(defaults)
    return scratch


def _runtime_schemas(model: ModelProto) -> dict[tuple[str, str], Any]:
    """Return the runtime's definition of each operator, its own included, at the model's opsets."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
    schemas = sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(s.domain, s.name): s for s in schemas if s.since_version <= opsets.get(s.domain, 0)}


def _declare_by_schemas(graph: GraphProto, outer: Scope | None, schemas: dict[Any, Any]) -> None:
    """Give an output its only possible type, or that of an input with the same type variable."""
    scope = Scope(graph, outer)
    for node in scope.nodes:
        inner = subgraphs(node)
        for each in inner:
            _declare_by_schemas(each, scope, schemas)
        schema = schemas.get((_domain(node.domain), node.op_type))
        if schema is None or inner:
            continue
        inputs = zip(schema.inputs, node.input, strict=False)
        bound = {p.typeStr: known for p, name in inputs if (known := scope.element_type(name))}
        for index, name in enumerate(node.output):
            parameter = schema.outputs[min(index, len(schema.outputs) - 1)]
            if name and (found := _type_of(parameter, bound)):
                scope.declare(name, found)


def _type_of(parameter: Any, bound: dict[str, int]) -> int:
    if not parameter.isHomogeneous:
        return TensorProto.UNDEFINED
    if len(parameter.types) > 1:
        return bound.get(parameter.typeStr, TensorProto.UNDEFINED)
    name = min(parameter.types, default="").removeprefix("tensor(").removesuffix(")")
    return getattr(TensorProto, name.upper(), TensorProto.UNDEFINED)
