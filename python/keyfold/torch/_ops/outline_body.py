"""The graph that Dynamo made of one step, as a body again."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from ..._fuse import Trace
from ..._fuse.graph import Node, type_name
from ..._fuse.repeats import refuse_change
from .unrolled import one_for_each

_SIZES = (torch.SymInt, torch.Size)
_RESHAPES = ("view", "reshape", torch.reshape)


class OutlineBody(fx.Interpreter):
    """It takes the results of the node `enter`, and returns the first argument of `leave`."""

    def __init__(
        self, outline: fx.GraphModule, operands: Sequence[Any], enter: fx.Node, leave: fx.Node
    ) -> None:
        super().__init__(outline, garbage_collect_values=False)
        nodes = list(outline.graph.nodes)
        placeholders = [node for node in nodes if node.op == "placeholder"]
        # Dynamo draws from Python's generator before the graph runs, and so only once.
        if any(node.name.startswith("random_value") for node in placeholders):
            refuse_change()
        self._given = dict(zip(placeholders, operands, strict=True))
        self._enter, self._leave = enter, leave
        self._nodes = [
            node
            for node in nodes[: nodes.index(leave)]
            if node not in self._given and node != enter
        ]
        self.batch: Any = None
        """A symbolic length that the stand-ins have as unknown."""

    def arguments_of(self, node: fx.Node) -> Any:
        return fx.map_arg(node.args, self._given.__getitem__)

    def __call__(self, *arguments: Any) -> Any:
        self.env = {**self._given, self._enter: arguments}
        for node in self._nodes:
            example = node.meta.get("example_value")
            is_symbolic = self.batch is not None and isinstance(example, _SIZES)
            self.env[node] = example if is_symbolic else self.run_node(node)
        return fx.map_arg(self._leave.args[0], self.env.__getitem__)

    def fetch_args_kwargs_from_env(self, node: fx.Node) -> Any:
        def pinned(value: Any) -> Any:
            """A traced body holds plain numbers, so another value makes Dynamo compile again."""
            if isinstance(value, torch.SymInt):
                return -1 if node.target in _RESHAPES and self.is_batch(value) else int(value)
            return float(value) if isinstance(value, torch.SymFloat) else value

        args, kwargs = super().fetch_args_kwargs_from_env(node)
        return _mapped(pinned, args), {key: _mapped(pinned, each) for key, each in kwargs.items()}

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        given: list[Any] = []
        fx.node.map_aggregate((args, kwargs), given.append)
        is_traced = any(isinstance(each, Node) for each in given)
        return (_as_written(target) if is_traced else target)(*args, **kwargs)

    def is_batch(self, length: Any) -> bool:
        # An equation would be traced, but Dynamo's lengths belong to another trace.
        return str(length) == str(self.batch)

    def has_dynamos_shapes(self) -> bool:
        """Tell whether the last call's values have the shapes that Dynamo found."""
        return all(
            self._fits(self.env[each], each.meta.get("example_value")) for each in self._nodes
        )

    def _fits(self, value: Any, example: Any) -> bool:
        if isinstance(value, tuple | list) and not isinstance(value, torch.Size):
            return len(value) == len(example) and all(map(self._fits, value, example))
        if not isinstance(value, Node) or not isinstance(example, Tensor):
            return True
        return value.ndim == example.dim() and all(
            self.is_batch(length) if own < 0 else str(length) == str(own)
            for own, length in zip(value.known_lengths(), example.shape, strict=True)
        )


def _mapped(function: Any, value: Any) -> Any:
    """Unlike fx's own, this gives plain lists."""
    if isinstance(value, list):
        return [_mapped(function, each) for each in value]
    if isinstance(value, tuple):
        return tuple(_mapped(function, each) for each in value)
    return fx.node.map_aggregate(value, function)


def _as_written(target: Any) -> Any:
    """Undo Dynamo's translation of NumPy's calls, which takes only real tensors."""
    wrapper = target.__name__ if inspect.isfunction(target) else type(target).__name__
    if wrapper == "numpy_to_tensor_wrapper":
        return getattr(np, target.f.__name__, target)
    if wrapper == "numpy_method_wrapper":
        return lambda array, *args, **kwargs: getattr(array, target.method)(*args, **kwargs)
    if wrapper == "numpy_operator_wrapper":
        return target.op
    return getattr if wrapper == "numpy_attr_wrapper" else target


def trace_for_any_batch(
    body: OutlineBody, states: list[Tensor], inputs: list[Tensor], input_axes: Any
) -> Trace | None:
    """Trace with the first symbolic length of a step left unknown, if the body allows that."""
    shapes = [list(each.shape) for each in (*states, *inputs)]
    axes = one_for_each(input_axes, len(inputs), "input_axes")
    for shape, axis in zip(shapes[len(states) :], axes, strict=True):
        del shape[axis]
    body = copy.copy(body)
    body.batch = next((n for shape in shapes for n in shape if not is_concrete_int(n)), None)
    if body.batch is None:
        return None
    specs = [
        ([-1 if body.is_batch(n) else int(n) for n in shape], type_name(array.dtype))
        for shape, array in zip(shapes, (*states, *inputs), strict=True)
    ]
    trace = Trace(body, states, inputs)
    try:
        trace.record_for_all_steps(specs)
    except (IndexError, RuntimeError, TypeError, ValueError):
        return None  # A trace with known lengths either succeeds or says what is wrong.
    return trace if body.has_dynamos_shapes() and not is_concrete_int(body.batch) else None
