"""Whether PyTorch has to see a call.

Dynamo traces these functions, and that of PyTorch 2.11 cannot take the truth of a list.
"""

import torch
from torch import Tensor

from . import _private


def needs_torch(arrays: tuple[object, ...]) -> bool:
    """Tell whether it has to differentiate, trace or cast a call on these arrays."""
    tensors = [array for array in arrays if isinstance(array, Tensor)]
    return len(tensors) > 0 and (is_recorded(tensors) or needs_dispatcher(tensors))


def is_recorded(tensors: list[Tensor]) -> bool:
    return bool(torch.is_grad_enabled()) and True in [each.requires_grad for each in tensors]


def needs_dispatcher(tensors: list[Tensor]) -> bool:
    """Tell whether something is intercepting operators, or a tensor has no plain data to read."""
    return _is_watching() or not all(map(has_plain_data, tensors))


def has_plain_data(tensor: Tensor) -> bool:
    if tensor.is_meta or _private.is_zero_tensor(tensor) or not _private.has_storage(tensor):
        return False
    return type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__


def is_exporting_onnx() -> bool:
    # The first test keeps torch.onnx from being imported.
    tracing = torch.compiler.is_exporting() or torch.jit.is_tracing()
    return bool(tracing and torch.onnx.is_in_onnx_export())


def _is_watching() -> bool:
    return bool(
        torch.compiler.is_compiling()
        or _private.is_any_autocast_enabled()
        or _private.count_dispatch_modes()
        or _private.are_transforms_active()
        or _private.is_jit_tracing()
        or _private.is_in_forward_mode()
    )
