"""keyfold's own array. The class lives in the extension module; _tensor.pyi has its types."""

from typing import Any

from ._core import Tensor

__all__ = ["Tensor"]

Tensor.__module__ = "keyfold"


def reduce_tensor(tensor: Any) -> tuple[Any, ...]:
    """Serve `pickle` and `copy`."""
    if tensor.ndim == 0 and tensor.size == 0:  # No storage.
        return Tensor, ()
    return restore_tensor, (tensor.to(device="cpu").numpy(), tensor.device)


def restore_tensor(array: Any, device: str) -> Any:
    return Tensor(array).to(device=device)
