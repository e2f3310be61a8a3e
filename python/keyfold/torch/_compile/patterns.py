"""The many ways to write a gather or a scatter along one axis, each read into one form."""

import math
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._indices import resized
from . import inductor
from .eager_kernels import ROUNDS_ONCE
from .expression import Expression, Filled, Gathered, Given, Step
from .nodes import arguments_of, is_one, is_tensor, name_of, same, shape_of, value_of

_RESHAPES = ("view", "_unsafe_view", "reshape", "unsqueeze", "squeeze", "expand", "clone", "alias")
# A quotient is rounded once too, but only by the eager kernel, which is what runs a Step.
_STEPS = ROUNDS_ONCE | {"div"}
_MOST_STEPS = 8
_REDUCTIONS = {"add": "sum", "min": "amin", "max": "amax"} | {
    name: name for name in ("sum", "mean", "argmin", "argmax")
}
_WRAPPING = {"raise": "wrap", "drop": "wrap or drop"}


class Scatter(NamedTuple):
    values: Node
    axis: int
    index: Node
    invalid: str
    reduce: str  # As scatter_reduce names it, or "argmin" or "argmax".
    start: Node | float
    """A number stands for a tensor that is full of it."""
    include_self: bool


def read_scatter(node: Node) -> Scatter | None:
    """Return its parts if the node folds whole slices by a vector of indices."""
    if name_of(node.target, "keyfold") == "segment_reduce":
        return _read_segment_reduce(arguments_of(node))
    name = name_of(node.target) or name_of(node.target, "keyfold")
    if name not in ("index_add", "scatter_add", "scatter_reduce", "index_put", "scatter_elements"):
        return None
    call, invalid = arguments_of(node), "wrap" if name == "index_put" else "raise"
    if name == "scatter_elements":
        data, index, updates, reduce, dim, invalid = node.args
        if reduce not in _REDUCTIONS:
            return None
        call = {"self": data, "dim": dim, "index": index, "src": updates}
        call["reduce"], invalid = _REDUCTIONS[reduce], _WRAPPING[invalid]
    values = call.get("source") or call.get("src") or call["values"]
    shape, given = shape_of(node), shape_of(values)
    if not shape or len(given) != len(shape) or call.get("alpha", 1) != 1:
        return None
    if name == "index_put":
        axis, index = _sole_index(call["indices"]) if call["accumulate"] else (0, None)
    else:
        axis, index = call["dim"] % len(shape), call["index"]
        if name != "index_add":
            index = _column(index, axis) if same(shape_of(index), given) else None
    if not _is_vector(index) or not same(given, resized(shape, axis, shape_of(index)[0])):
        return None
    if value_of(values).dtype != value_of(node).dtype:
        return None
    reduce, include_self = call.get("reduce", "sum"), call.get("include_self", True)
    fill = uniform_value(call["self"])
    start = call["self"] if fill is None else fill
    return Scatter(values, axis, index, invalid, reduce, start, include_self)


def _read_segment_reduce(call: dict[str, Any]) -> Scatter | None:
    options = (call["rows"], call["weights"], call["dtype"], call["fill"])
    if any(each is not None for each in options) or call["num_segments"] is None:
        return None
    if call["reduce"] not in _REDUCTIONS or not _is_vector(call["ids"]):
        return None
    invalid = "drop" if call["planned"] else call["invalid"]
    axis = call["axis"] % len(shape_of(call["x"]))
    return Scatter(call["x"], axis, call["ids"], invalid, _REDUCTIONS[call["reduce"]], 0, False)


def read_gather(node: Node) -> Gathered | None:
    name = name_of(node.target) or name_of(node.target, "keyfold")
    if name in ("index", "_unsafe_index"):
        table, (dim, index) = node.args[0], _sole_index(node.args[1])
        wraps = name_of(inductor.came_from(node)) != "index_select"
        return Gathered(table, dim, index, "wrap" if wraps else "raise") if index else None
    if name_of(node.target, "keyfold") == "take":
        table, index, dim = node.args
        return Gathered(table, dim % len(shape_of(table)), index, "drop")
    invalid = "raise"
    if name == "embedding":
        table, index = node.args[:2]
        return Gathered(table, 0, index, invalid) if _is_vector(index) else None
    if name == "gather_elements":
        table, index, dim, rule = node.args
        invalid = _WRAPPING[rule]
    elif name == "gather" and shape_of(node):
        table, dim, index = node.args[:3]
    else:
        return None
    dim %= len(shape_of(node))
    is_whole = same(shape_of(index), resized(shape_of(table), dim, shape_of(index)[dim]))
    column = _column(index, dim) if is_whole else None
    return column and Gathered(table, dim, column, invalid)


def without_reshapes(node: Node, axis: int) -> tuple[Node, int]:
    """Go back past copies, and past reshapes that leave that axis whole."""
    while name_of(node.target) in _RESHAPES:
        before, after = shape_of(node.args[0]), shape_of(node)
        if not same(math.prod(before), math.prod(after)):
            break
        for dim, length in enumerate(before):
            if same((math.prod(before[:dim]), length), (math.prod(after[:axis]), after[axis])):
                node, axis = node.args[0], dim
                break
        else:
            break
    return node, axis


def read_expression(node: Node, axis: int) -> Expression:
    """Follow the values back to gathers, and to tensors that cannot be followed further."""
    shape, steps = shape_of(node), 0

    def read(part: Node) -> Expression:
        nonlocal steps
        while name_of(part.target) == "expand" and shape_of(part.args[0]):
            part = part.args[0]
        own = shape_of(part)
        if same(own, shape):
            source, dim = without_reshapes(part, axis)
            if (gathered := read_gather(source)) and gathered.dim == dim:
                return gathered
            if (fill := uniform_value(source)) is not None:
                return Filled(fill, _dtype_name(part))
            if same(shape_of(source), shape) and steps < _MOST_STEPS and (step := _step(source)):
                steps += 1
                operands = [read(each) if is_tensor(each) else each for each in step.operands]
                return Step(step.name, tuple(operands))
        padding = len(shape) - len(own)
        by_position = axis >= padding and not is_one(own[axis - padding])
        # Without axes, a tensor takes another part in type promotion.
        return Given(part, padding if own else 0, by_position)

    return read(node)


def _step(node: Node) -> Step | None:
    if name_of(node.target, "prims") == "convert_element_type":
        return Step("to", (node.args[0], _dtype_name(node)))
    is_plain = all(is_tensor(each) or isinstance(each, int | float | None) for each in node.args)
    if name_of(node.target) in _STEPS and is_plain and not node.kwargs:
        return Step(f"{name_of(node.target)}.{node.target.__name__.partition('.')[2]}", node.args)
    return None


def _dtype_name(node: Node) -> str:
    return str(value_of(node).dtype).removeprefix("torch.")


def uniform_value(node: Node) -> float | None:
    name = name_of(node.target)
    if name in ("empty", "empty_strided"):
        return 0
    return node.args[1] if name == "full" and isinstance(node.args[1], int | float) else None


def _is_vector(index: Node | None) -> bool:
    is_index = index is not None and value_of(index).dtype in (torch.int32, torch.int64)
    return is_index and len(shape_of(index)) == 1


def _sole_index(indices: list[Node | None]) -> tuple[int, Node | None]:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    return given[0] if len(given) == 1 and _is_vector(given[0][1]) else (0, None)


def _column(index: Node, axis: int) -> Node | None:
    """Return the vector of which the index is a copy along that axis."""
    while not _is_vector(index):
        source, axis = without_reshapes(index, axis)
        if source is not index:
            index = source
            continue
        if name_of(index.target) not in ("expand", "repeat"):
            return _flattened(index, axis)
        length, source = shape_of(index)[axis], index.args[0]
        axis -= len(shape_of(index)) - len(shape_of(source))
        if axis < 0 or not same(shape_of(source)[axis], length):
            return None
        index = source
    return index


def _flattened(index: Node, axis: int) -> Node | None:
    """Return a new node for an index that is a vector in all but its rank."""
    if not all(map(is_one, resized(shape_of(index), axis, 1))):
        return None
    with index.graph.inserting_before(min(index.users)):
        flat = index.graph.call_function(torch.ops.aten.view.default, (index, [-1]))
    flat.meta["val"] = value_of(index).view(-1)
    return flat if _is_vector(flat) else None
