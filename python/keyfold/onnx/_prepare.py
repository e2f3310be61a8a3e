"""What comes before nodes are moved: putting them in order, and inlining functions."""

import contextlib
import graphlib
from collections.abc import Iterable
from dataclasses import replace

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, inliner
from onnx.external_data_helper import uses_external_data

from ._files import Source, load_tensor
from ._graphs import (
    STANDARD_DOMAINS,
    all_graphs,
    all_nodes,
    all_tensors,
    copy_of,
    is_candidate,
    is_small,
    is_standard,
    names_read,
    standard_opset,
    subgraphs,
    unread_names,
    walk,
)


def prepare(source: Source, has_loops: bool) -> Source:
    """Return a sorted and inlined copy, with the values of its small external tensors."""
    prepared = replace(source, model=copy_of(source.model), weights=[*source.weights])
    for tensor in all_tensors(prepared.model) if source.has_external_data else ():
        if is_small(tensor) and uses_external_data(tensor):
            original = copy_of(tensor)
            # A session's options may supply it, and then there need be no file.
            with contextlib.suppress(OSError, ValueError):
                load_tensor(tensor, source.folder)
                prepared.set_aside(tensor, original)
    _sort(prepared.model.graph)
    prepared.model = _inline_functions(prepared.model)
    if has_loops:
        _drop_unread_copies(prepared.model)
    return prepared


def make_external_again(source: Source) -> None:
    """Undo the loading of small tensors, so that a session's options can still replace them."""
    for tensor in all_tensors(source.model) if source.has_external_data else ():
        if not uses_external_data(tensor):
            source.restore(tensor)


def _drop_unread_copies(model: ModelProto) -> None:
    """Exporters leave some beside a Loop, which would keep alive the values that fusing spares."""
    unread = unread_names(model)
    for graph in list(all_graphs(model)):
        for index in reversed(range(len(graph.node))):
            if is_standard(graph.node[index], "Identity") and unread >= {*graph.node[index].output}:
                del graph.node[index]


def _sort(graph: GraphProto) -> None:
    """ONNX Runtime takes nodes in any order, but ONNX's passes do not."""
    nodes, read, is_sorted = list(graph.node), set[str](), True
    for node in nodes:
        for inner in subgraphs(node):
            _sort(inner)
        is_sorted = is_sorted and read.isdisjoint(filter(None, node.output))
        read |= names_read(node)
    if is_sorted:
        return
    places = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = {
        at: {places[name] for name in names_read(node) if name in places} - {at}
        for at, node in enumerate(nodes)
    }
    with contextlib.suppress(graphlib.CycleError):
        ordered = [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
        del graph.node[:]
        graph.node.extend(ordered)


def operator_version(node: NodeProto, opset: int) -> int:
    """Return the opset that defined a standard node's operator, as `opset` has it."""
    try:
        return onnx.defs.get_schema(node.op_type, opset).since_version
    except onnx.defs.SchemaError:
        return opset


def _inline_functions(model: ModelProto) -> ModelProto:
    """Inline the functions that hold keyfold's operators or that a loop's body calls.

    A function has no types of its own: each call may bring others.
    """
    functions = {(function.domain, function.name): function for function in model.functions}
    if not functions:
        return model

    def called(nodes: Iterable[NodeProto]) -> set[tuple[str, str]]:
        return {(node.domain, node.op_type) for node in walk(nodes)} & functions.keys()

    calls = {key: called(function.node) for key, function in functions.items()}
    holders = {key for key, f in functions.items() if any(map(is_candidate, walk(f.node)))}
    while callers := {key for key in calls if calls[key] & holders} - holders:
        holders |= callers
    scans = (node for node in all_nodes(model) if node.op_type in ("Scan", "Loop"))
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
