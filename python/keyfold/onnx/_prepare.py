"""What comes before nodes are moved: inlining local functions and inferring types and shapes."""

import contextlib
from collections.abc import Iterable

import onnx
from onnx import FunctionProto, ModelProto, NodeProto, inliner, shape_inference
from onnx.external_data_helper import uses_external_data

from ._files import Source, load_tensor, point_elsewhere
from ._graphs import (
    STANDARD_DOMAINS,
    all_nodes,
    all_tensors,
    is_candidate,
    is_small,
    standard_opset,
    subgraphs,
    walk,
)

_SET_ASIDE = "keyfold.set_aside"


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def prepare(source: Source) -> ModelProto:
    """Return an inlined and typed copy without its weights; `restore_weights` brings them back.

    ONNX's passes serialise the model, which is slow with weights and impossible past 2 GB.
    """
    model = copy_of(source.model)
    for index, tensor in enumerate(all_tensors(model)):
        if is_small(tensor) and uses_external_data(tensor):
            load_tensor(tensor, source.folder)
        elif not is_small(tensor) and not uses_external_data(tensor):
            point_elsewhere(tensor, **{_SET_ASIDE: index})
    model = _inline_functions(model)
    # ONNX Runtime forgives some models that this refuses; their declared types then have to do.
    with contextlib.suppress(shape_inference.InferenceError, onnx.checker.ValidationError):
        model = shape_inference.infer_shapes(model, data_prop=True)
    # Callers see the outputs' declared shapes, which should not gain invented names.
    for output, declared in zip(model.graph.output, source.model.graph.output, strict=True):
        if declared.type.tensor_type.HasField("shape"):
            output.CopyFrom(declared)
    return model


def restore_weights(model: ModelProto, original: ModelProto) -> None:
    weights = list(all_tensors(original))
    for tensor in all_tensors(model):
        if tensor.external_data and tensor.external_data[0].key == _SET_ASIDE:
            name = tensor.name
            tensor.CopyFrom(weights[int(tensor.external_data[0].value)])
            tensor.name = name


def operator_version(node: NodeProto, opset: int) -> int:
    """Return the opset that defined a standard node's operator, as `opset` has it."""
    try:
        return onnx.defs.get_schema(node.op_type, opset).since_version
    except onnx.defs.SchemaError:
        return opset


def _inline_functions(model: ModelProto) -> ModelProto:
    """Inline the functions that hold keyfold's operators or that a Scan body calls.

    A function has no types of its own: each call may bring others.
    """
    functions = {(function.domain, function.name): function for function in model.functions}

    def called(nodes: Iterable[NodeProto]) -> set[tuple[str, str]]:
        return {(node.domain, node.op_type) for node in walk(nodes)} & functions.keys()

    calls = {key: called(function.node) for key, function in functions.items()}
    holders = {key for key, f in functions.items() if any(map(is_candidate, walk(f.node)))}
    while callers := {key for key in calls if calls[key] & holders} - holders:
        holders |= callers
    scans = (node for node in all_nodes(model) if node.op_type == "Scan")
    in_bodies = called(node for scan in scans for body in subgraphs(scan) for node in body.node)
    while callees := {callee for key in in_bodies for callee in calls[key]} - in_bodies:
        in_bodies |= callees
    chosen = sorted(holders | in_bodies)
    if not chosen:
        return model
    for key in chosen:
        _adopt_opset(functions[key], standard_opset(model))
    return inliner.inline_selected_functions(model, chosen)


def _adopt_opset(function: FunctionProto, opset: int) -> None:
    """The inliner skips a function of another opset, even if its operators are the same in both."""
    standard = [node for node in walk(function.node) if node.domain in STANDARD_DOMAINS]
    for entry in function.opset_import:
        if opset and entry.domain in STANDARD_DOMAINS:
            own = entry.version
            if all(operator_version(n, own) == operator_version(n, opset) for n in standard):
                entry.version = opset
