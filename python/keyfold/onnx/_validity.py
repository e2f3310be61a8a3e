"""A node that breaks the specification stays with ONNX Runtime, which then refuses the model."""

import onnx
from onnx import NodeProto, TensorProto, helper, shape_inference

from ._graphs import STANDARD_DOMAINS, Unsupported, subgraphs
from ._scope import Scope

_ERRORS = (onnx.defs.SchemaError, onnx.checker.ValidationError, shape_inference.InferenceError)


def require_valid(node: NodeProto, scope: Scope, opset: int, any_type: bool = False) -> None:
    """Check a node and its subgraphs. With `any_type`, its data may have a type that ONNX omits."""
    # The runtime reads a Constant as an initializer, whatever the opset.
    if node.domain not in STANDARD_DOMAINS or node.op_type == "Constant":
        return
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        given, defined = {each.name for each in node.attribute}, schema.attributes
        if unknown := given - defined.keys():
            raise onnx.checker.ValidationError(f"it has no attribute {min(unknown)}")
        if missing := {name for name, each in defined.items() if each.required} - given:
            raise onnx.checker.ValidationError(f"it lacks the attribute {min(missing)}")
        if not subgraphs(node):
            _check(schema, node, scope, opset, any_type)
    except _ERRORS as error:
        why = str(error).strip().splitlines()[0]
        raise Unsupported(f"the {node.op_type} is not valid at opset {opset}: {why}") from None
    for graph in subgraphs(node):
        inner = Scope(graph, scope)
        for each in inner.nodes:
            require_valid(each, inner, opset)


def _check(schema: object, node: NodeProto, scope: Scope, opset: int, any_type: bool) -> None:
    names = [name for name in node.input if name]
    imports = [helper.make_opsetid(domain, opset) for domain in STANDARD_DOMAINS]
    if not all(map(scope.element_type, names)):
        context = onnx.checker.C.CheckerContext()
        context.ir_version = onnx.IR_VERSION
        context.opset_imports = dict.fromkeys(STANDARD_DOMAINS, opset)
        onnx.checker.check_node(node, context)
        return
    types = {name: scope.type_of(name) for name in names}
    if any_type and names and node.input[0] not in node.input[1:2]:
        for name in node.input[::2]:  # The data and the updates.
            if name and scope.element_type(name) == scope.element_type(names[0]):
                types[name].tensor_type.elem_type = TensorProto.FLOAT
    constants = {n: scope.tensor(n) for n in names if scope.small_constant(n) is not None}
    shape_inference.infer_node_outputs(schema, node, types, constants, opset_imports=imports)
