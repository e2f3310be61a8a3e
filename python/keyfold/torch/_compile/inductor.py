"""Every private name of Dynamo's and Inductor's that keyfold uses."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, ImportSource
from torch._functorch import config as autograd_config
from torch._guards import TracingContext
from torch._inductor import config, lowering
from torch._inductor.custom_graph_pass import CustomGraphPass, get_custom_graph_passes
from torch._inductor.virtualized import V
from torch.fx import Graph, Node

__all__ = ["CustomGraphPass"]

Operator = torch._ops.OpOverload

_EAGER = "fallback_to_eager"


def guard_on(path: str) -> None:
    """Make Dynamo compile the current frame again when that module attribute changes."""
    if TracingContext.try_get() is not None:
        package, *names = path.split(".")
        source = functools.reduce(AttrSource, names, ImportSource(package))
        install_guard(source.make_guard(GuardBuilder.CONSTANT_MATCH))


def forget_compiled_code() -> None:
    torch._dynamo.reset_code_caches()


def parameters_of(operator: Any) -> dict[str, Any]:
    """Return the default of each, by name."""
    return {each.name: each.default_value for each in operator._schema.arguments}


def is_ahead_of_time() -> bool:
    return V.aot_compilation is True


def with_last_joint_pass(graph_pass: Any) -> Any:
    """Return a context, or decorator, in which that pass follows the user's own."""
    own = get_custom_graph_passes(config.joint_custom_post_pass)
    return config.patch(joint_custom_post_pass=[*own, graph_pass])


def tracing_again(wanted: bool) -> Any:
    """Return a context in which passes run even if their result is in the cache."""
    return autograd_config.patch({"enable_autograd_cache": False} if wanted else {})


def is_tracing_backward() -> bool:
    return torch._C._current_autograd_node() is not None


def is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def came_from(node: Node) -> Any:
    """Return the operator that was decomposed into this node."""
    return node.meta.get("original_aten", node.target)


def retarget(node: Node, target: Callable[..., Any], *arguments: Any) -> None:
    """Make the node another call with the same result."""
    node.target, node.args, node.kwargs = target, arguments, {}
    node.meta.pop("eager_input_vals", None)


def allow_undecomposed(operator: Any) -> None:
    if operator not in lowering.lowerings:
        lowering.make_fallback(operator, warn=False, override_decomp=True)


def run_eagerly(node: Node) -> None:
    """Make the compiled code call the node's eager kernel, with the strides that it would get."""
    node.meta["custom"] = {**node.meta.get("custom", {}), _EAGER: True}
    if lowering.maybe_layout_constraints(node.target) is None:
        lowering.add_layout_constraint(node.target, _eager_strides)


def with_eager_layouts(graph: Graph) -> Any:
    """Return a context in which a convolution that runs eagerly does not get its channels last."""
    convolutions = graph.find_nodes(op="call_function", target=torch.ops.aten.convolution.default)
    return config.patch({"layout_optimization": False} if any(map(_is_eager, convolutions)) else {})


def _is_eager(node: Node) -> bool:
    return bool(node.meta.get("custom", {}).get(_EAGER))


def _eager_strides(node: Node, *args: Any, **kwargs: Any) -> Any:
    if _is_eager(node):
        return lowering.constrain_to_fx_strides(node, *args, **kwargs)
    return args, kwargs
