"""Questions that have another answer while PyTorch traces or transforms a call."""

import torch
from torch import Tensor

from ...torch import _private
from ...torch._watching import has_plain_data


def is_traced(index: Tensor) -> bool:
    """Tell whether Python cannot read `index`, or a graph would keep what it read as a constant."""
    return bool(
        torch.compiler.is_compiling()
        or _private.count_dispatch_modes()
        or _private.are_transforms_active()
        or _private.is_jit_tracing()
        or not has_plain_data(index)
    )


def is_stored() -> bool:
    """Tell whether the graph will run on any strides, with or without gradients, unguarded."""
    return bool(torch.compiler.is_exporting() or _private.is_jit_tracing())


def may_be_differentiated(src: Tensor) -> bool:
    if _private.is_in_forward_mode() or is_stored():
        return bool(src.is_floating_point())
    if not torch.is_grad_enabled():
        return False
    if src.requires_grad or not _private.are_transforms_active():
        return bool(src.requires_grad)
    # A transform's wrapper hides whether the tensor inside it needs a gradient.
    if torch.compiler.is_compiling():
        return bool(src.is_floating_point())
    inner = torch.func.debug_unwrap(src, recurse=False)
    return inner is not src and may_be_differentiated(inner)


def surely(condition: bool) -> bool:
    """Return a condition on sizes; False if only the data can tell."""
    if not torch.compiler.is_compiling():
        return condition
    # This loads SymPy, which an eager call does not need.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return bool(guard_or_false(condition))


def agree(length: int, other: int) -> bool:
    """Compare two sizes. If only the data can tell, the graph will, and fail if they differ."""
    if not torch.compiler.is_compiling():
        return length == other
    if surely(length != other):
        return False
    _private.check(length == other)
    return True
