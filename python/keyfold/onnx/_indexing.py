"""Moving the scatters, the gathers and CumSum into keyfold's domain."""

from typing import Any

from onnx import TensorProto

from .._reductions import BLOCK
from ._graphs import Unsupported, attributes_of, dtype_name
from ._messages import fuse_messages
from ._prepare import operator_version
from ._site import Site

LAST_OPSET_BEFORE_MEAN = 28
"""After it, the scatters gained "mean" and int32 indices."""

_REDUCTIONS = (b"none", b"add", b"mul", b"min", b"max", b"mean")
# Every attribute is written out, so that a saved model does not depend on defaults.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "CumSum": {"exclusive": 0, "reverse": 0},
    "GatherElements": {"axis": 0},
    "GatherND": {"batch_dims": 0},
    "ScatterElements": {"axis": 0, "reduction": b"none", "broadcast_indices": 0},
    "ScatterND": {"reduction": b"none"},
}


def lower_indexing(site: Site) -> None:
    node, scope = site.node, site.scope
    operator = "ScatterElements" if node.op_type == "Scatter" else node.op_type
    defaults, given = _DEFAULTS[operator], attributes_of(node)
    if unknown := given.keys() - defaults.keys():
        raise Unsupported(f"keyfold does not know its attribute {min(unknown)}")
    attributes = defaults | given
    reduction = attributes.get("reduction", b"none")
    if reduction not in _REDUCTIONS:
        raise Unsupported(f"keyfold does not know the reduction {reduction!r}")
    inputs = list(node.input)
    element_type = scope.element_type(node.output[0]) or scope.element_type(inputs[0])
    if "reduction" in defaults:
        element_type = element_type or scope.element_type(inputs[2])
    # What is reduced is a number, and the runtime finds a scatter's type by itself.
    if element_type or reduction == b"none":
        dtype_name(element_type, "its data")
        if _sets_one_slice(site):
            site.leave_for_speed("it sets one slice, which ONNX Runtime does as well")
        scope.declare(node.output[0], element_type)
    if "broadcast_indices" in defaults and (expanded := scope.inputs_of(inputs[1], "Expand")):
        # Graph networks repeat each index along a row. Unrepeated, it moves the row whole.
        inputs[2] = _uncut(site, inputs[2], inputs[1])
        inputs[1], attributes["broadcast_indices"] = expanded[0], 1
    if not (reduction == b"add" and fuse_messages(site, inputs, attributes, element_type)):
        site.replace_with(operator, inputs, version=1, **attributes)


def runtime_computes_it_right(site: Site) -> bool:
    """Whether its kernel has the type, and would give keyfold's bits on any thread count."""
    node, scope = site.node, site.scope
    if operator_version(node, site.opset) > LAST_OPSET_BEFORE_MEAN:
        return False
    if node.op_type != "CumSum":
        return attributes_of(node).get("reduction", b"none") == b"none"
    element_type, shape = scope.element_type(node.input[0]), scope.shape(node.input[0])
    if element_type in (TensorProto.FLOAT, TensorProto.DOUBLE) and shape is not None:
        return all(length is not None and length <= BLOCK for length in shape)
    return element_type in (TensorProto.INT32, TensorProto.INT64)


def _sets_one_slice(site: Site) -> bool:
    """Whether it is a loop's `out[t] = row`, which amounts to a copy of `out`."""
    shape = site.scope.shape(site.node.input[1])
    is_one_tuple = shape is not None and all(length == 1 for length in shape[:-1])
    is_scatter = site.node.op_type == "ScatterND"
    return is_scatter and site.scope.is_nested and is_one_tuple and runtime_computes_it_right(site)


def _uncut(site: Site, updates: str, indices: str) -> str:
    """TorchScript cuts the updates to the shape of indices that it has expanded to theirs."""
    scope = site.scope
    match scope.inputs_of(updates, "Slice"):
        case [whole, starts, ends] if (zeros := scope.small_constant(starts)) is not None:
            _, shape = scope.inputs_of(indices, "Expand")
            measured = scope.measured_by(ends), scope.measured_by(shape)
            ranks = {len(scope.shape(each) or ()) for each in (whole, indices)}
            if not zeros.any() and measured == (indices, whole) and ranks == {zeros.size}:
                return whole
    return updates
