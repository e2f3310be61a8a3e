"""A graph layer's Gather, Mul and scatter-add as one node."""

from typing import Any

from onnx import NodeProto, TensorProto

from ._graphs import attributes_of, is_standard
from ._scope import Scope
from ._site import Site
from ._terms import END

_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)


def fuse_messages(
    site: Site, inputs: list[str], attributes: dict[str, Any], element_type: int
) -> bool:
    """Replace a scatter with these inputs and attributes if it is one, and tell whether it was."""
    scope, (data, ids, messages) = site.scope, inputs
    # A Mul of narrower floats rounds each product, and a weighted sum does not.
    if element_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        return False
    ids_are_tuples = site.node.op_type == "ScatterND"
    if not (_is_column(scope, ids) and scope.is_first_axis(data, attributes.get("axis", 0))):
        return False
    is_expanded_or_flat = attributes.get("broadcast_indices") or len(scope.shape(ids) or ()) == 1
    if not (ids_are_tuples or is_expanded_or_flat):
        return False
    product = scope.producer(messages) if scope.owns(messages) else None
    choices = [(messages, "")]
    if product is not None and is_standard(product, "Mul"):
        pairs = (tuple(product.input), tuple(product.input)[::-1])
        choices = [
            (rows, weights) for rows, weights in pairs if _scales_rows(scope, weights, element_type)
        ]
    for gathered, weights in choices:
        gather = scope.producer(gathered) if scope.owns(gathered) else None
        if gather is None or not _gathers_rows(site, gather):
            continue
        operands = {gathered: [*gather.input], messages: [*gather.input, *filter(None, [weights])]}
        chain = [site.node, product, scope.producer(site.node.input[2])]
        others = [
            reader
            for name in {*operands, site.node.input[2]}
            for reader in scope.readers(name)
            if reader is None or not any(reader is link for link in chain)
        ]
        shapes = [each for each in others if each and is_standard(each, "Shape")]
        if len(shapes) < len(others) or any(each.input[0] not in operands for each in shapes):
            continue
        layout = {"rows_are_tuples": int(gather.op_type == "GatherND")}
        site.others += [
            (each, _shape(site, each, operands[each.input[0]], layout)) for each in shapes
        ]
        inputs = [data, ids, *operands[messages]]
        site.replace_with("ScatterMessages", inputs, ids_are_tuples=int(ids_are_tuples), **layout)
        site.remark = f"fused with its {gather.op_type}" + (" and Mul" if weights else "")
        return True
    return False


def _is_column(scope: Scope, name: str) -> bool:
    shape = scope.shape(name)
    return bool(shape) and all(length == 1 for length in (shape or ())[1:])


def _scales_rows(scope: Scope, weights: str, element_type: int) -> bool:
    shape = scope.shape(weights) or ()
    is_per_row = len(shape) == 1 or (len(shape) > 1 and shape[-1] == 1)
    return is_per_row and scope.element_type(weights) == element_type


def _gathers_rows(site: Site, node: NodeProto) -> bool:
    scope, attributes = site.scope, attributes_of(node)
    if len(node.input) != 2 or len(node.output) != 1:
        return False
    x, rows = node.input
    if is_standard(node, "Gather"):
        is_vector = len(scope.shape(rows) or ()) == 1 and scope.element_type(rows) in _INDEX_TYPES
        return is_vector and scope.is_first_axis(x, attributes.get("axis", 0))
    is_taken = is_standard(node, "GatherND") and node.output[0] in scope.taken
    return is_taken and not attributes.get("batch_dims") and (scope.shape(rows) or ())[1:] == (1,)


def _shape(
    site: Site, node: NodeProto, operands: list[str], layout: dict[str, int]
) -> list[NodeProto]:
    """Return what stands for a Shape of messages that are never made."""
    apart = Site(node, site.scope, site.opset, site.names, site.is_forced)
    whole, bounds = apart.fresh("whole"), attributes_of(node)
    site.scope.declare(whole, TensorProto.INT64, [None])
    apart.nodes.append(site.own("MessagesShape", operands, [whole], **layout))
    start, end = ([bounds.get(name, default)] for name, default in (("start", 0), ("end", END)))
    apart.add("Slice", whole, apart.constant(start), apart.constant(end))
    apart.nodes[-1].output[:] = node.output
    return apart.nodes
