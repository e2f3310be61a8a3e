"""Reading one gathered row for each segment and column, and the gradient of that.

This is how torch_scatter takes a minimum or maximum. Both go straight to the table's own rows.
"""

import torch
from torch.fx import Node

from . import inductor, operators
from .nodes import name_of, shape_of, sizes_for, value_of
from .patterns import Scatter, read_gather, uniform_value


def fuse_pick(node: Node) -> bool:
    if name_of(node.target, "keyfold") != "gather_elements":
        return False
    values, positions, axis, invalid = node.args
    gathered = read_gather(values)
    if invalid != "drop" or gathered is None or gathered.dim != axis % len(shape_of(values)):
        return False
    rows = _rows(node, positions, gathered.table, *gathered[1:])
    inductor.retarget(node, node.target, gathered.table, rows, axis, "drop")
    return True


def fuse_picks_gradient(node: Node, scatter: Scatter) -> bool:
    picks = scatter.values
    if name_of(picks.target, "keyfold") != "scatter_elements" or not inductor.is_backward(node):
        return False
    start, positions, gradient, reduce, axis, invalid = picks.args
    shape = shape_of(picks)
    is_sum = reduce in ("add", "sum") and scatter.reduce == "sum" and scatter.include_self
    if not (is_sum and invalid == "drop" and uniform_value(start) == 0):
        return False
    if axis % len(shape) != scatter.axis:
        return False
    table = node.args[0]
    rows = _rows(node, positions, table, scatter.axis, scatter.index, scatter.invalid)
    inductor.retarget(node, picks.target, table, rows, gradient, reduce, axis, "drop")
    return True


def _rows(user: Node, positions: Node, table: Node, dim: int, index: Node, invalid: str) -> Node:
    length = sizes_for(user, [shape_of(table)[dim]], [table])[0]
    rows = user.graph.call_function(operators.look_up, (positions, index, length, invalid))
    value = value_of(positions).new_empty(shape_of(positions), dtype=torch.int64)
    rows.meta = {**user.meta, "val": value}
    return rows
