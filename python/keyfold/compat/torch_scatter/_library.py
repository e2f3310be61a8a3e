"""The stand-in's operators, under `torch.ops.keyfold_scatter`.

Saved programs name them, so their schemas must stay as they are.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ...torch._ops.library import define

Function = TypeVar("Function", bound=Callable[..., Any])

_LIBRARY = torch.library.Library("keyfold_scatter", "FRAGMENT")


def scriptable(function: Function) -> Function:
    """Make an operator that runs `function`, for TorchScript to call in place of compiling it."""
    # TorchScript then assumes that any argument may be written to or returned, as `out` is.
    name = _LIBRARY.define(_schema(function), alias_analysis="CONSERVATIVE")
    _LIBRARY.impl(name, function, "CompositeImplicitAutograd")
    return function


def opaque(kernel: Callable[..., Any], fake: Callable[..., Any], rule: Callable[..., Any]) -> Any:
    """Return an operator that tracing does not look into. `rule` maps it over a batch."""
    operator = define(_LIBRARY, _schema(kernel), kernel, fake)
    torch.library.register_vmap(operator, rule, lib=_LIBRARY)
    return operator


def _schema(function: Callable[..., Any]) -> str:
    name = function.__name__.lstrip("_")
    return str(torch.library.infer_schema(function, mutates_args=(), op_name=name))
