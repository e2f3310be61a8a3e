"""Turning a Scan node into one that holds a fused program."""

from onnx import GraphProto, NodeProto

from ._body import Body
from ._graphs import Unsupported, attributes_of
from ._scope import Scope
from ._site import Site


def lower_scan(site: Site) -> None:
    node = site.node
    if site.opset < 9:
        raise Unsupported("the Scan of opset 8 is another operator, with a batch axis")
    given = attributes_of(node)
    graph, sequences = given.get("body"), given.get("num_scan_inputs", 0)
    states = len(node.input) - sequences
    if graph is None or not _is_well_formed(node, graph, states):
        raise Unsupported("its inputs and outputs do not match its body's")
    layout = {}
    for side, count in (("input", sequences), ("output", len(node.output) - states)):
        for name in (f"scan_{side}_axes", f"scan_{side}_directions"):
            values = given.get(name, [0] * count)
            if len(values) != count or (name.endswith("directions") and set(values) - {0, 1}):
                raise Unsupported(f"{name} is {values}, for {count} sequences")
            if values:
                layout[name] = values
    scope = Scope(graph, site.scope)
    body = Body(site, scope, scope.nodes)
    arguments = [
        (inner.name, site.scope.element_type(outer))
        for inner, outer in zip(graph.input, node.input, strict=True)
    ]
    types = body.lower(arguments, states, [each.name for each in graph.output])
    for name, element_type in zip(node.output, types, strict=True):
        site.scope.declare(name, element_type)
    inputs, attributes = body.operands(keeps_body=False)
    version = 2 if "assumed" in attributes else 1
    site.replace_with("Scan", [*node.input, *inputs], version=version, **attributes, **layout)


def _is_well_formed(node: NodeProto, body: GraphProto, states: int) -> bool:
    counts_agree = (len(body.input), len(body.output)) == (len(node.input), len(node.output))
    in_range = 0 <= states < len(node.input) and max(states, 1) <= len(node.output)
    return counts_agree and in_range and all(node.input) and all(node.output)
