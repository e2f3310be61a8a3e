"""Chooses who runs a call: the extension module, or an adapter with the same functions.

Dynamo traces these functions, so they stay plain Python.
"""

import sys
from types import ModuleType
from typing import Any

from numpy import ndarray

from . import _core


def route(*arrays: object) -> ModuleType:
    """Return the module that serves a call on these arrays."""
    for array in arrays:
        if array is not None and type(array) is not ndarray:
            return adapter() if needs_torch(arrays) else _core
    return _core


def route_loop(*arrays: object) -> ModuleType:
    """The same for a scan, whose body may capture a tensor that needs a gradient."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.is_grad_enabled():
        for array in arrays:
            if isinstance(array, torch.Tensor):
                return adapter()
    return route(*arrays)


def is_compiling() -> bool:
    """Tell whether Dynamo is reading this code. It cannot follow a call into the extension."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


def adapter() -> ModuleType:
    from . import _autograd

    return _autograd


def needs_torch(arrays: tuple[object, ...]) -> bool:
    """Tell whether PyTorch has to see a call: to differentiate, trace or cast it."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    tensors = [array for array in arrays if isinstance(array, torch.Tensor)]
    return bool(tensors) and (is_recorded(torch, tensors) or needs_dispatcher(torch, tensors))


def is_recorded(torch: Any, tensors: list[Any]) -> bool:
    return bool(torch.is_grad_enabled() and [each for each in tensors if each.requires_grad])


def needs_dispatcher(torch: Any, tensors: list[Any]) -> bool:
    """Tell whether something is intercepting operators, or a tensor has no plain data to read."""
    if _is_watching(torch):
        return True
    for tensor in tensors:
        if tensor.is_meta or tensor._is_zerotensor() or not torch._C._has_storage(tensor):
            return True
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return True
    return False


def _is_watching(torch: Any) -> bool:
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_any_autocast_enabled()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )
