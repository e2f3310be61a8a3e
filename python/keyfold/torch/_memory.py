"""GPU results and scratch, in PyTorch's own memory.

PyTorch's graphs, statistics and `record_stream` know only the storages that its allocator made.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._adapters.streams import Block


def device_of(gpu: int) -> torch.device:
    return torch.device("cuda", gpu)


def allocate(gpu: int, size: int) -> Block | None:
    try:
        # No mode sees a bare storage being made, and deterministic mode does not fill it.
        storage = torch.UntypedStorage(size, device=device_of(gpu))
    except torch.cuda.OutOfMemoryError:
        return None
    return storage.data_ptr(), storage


def in_own_storage(tensor: Any) -> Tensor | None:
    """Return a keyfold Tensor as PyTorch's, if it lies in memory from `allocate`."""
    storage, offset = _core.find_block(tensor) or (None, 0)
    if not isinstance(storage, torch.UntypedStorage):
        return None
    result = torch.empty(0, dtype=getattr(torch, tensor._dtype_name), device=storage.device)
    size = result.element_size()
    strides = [stride // size for stride in tensor.strides]
    return result.set_(storage, offset // size, tensor.shape, strides)
