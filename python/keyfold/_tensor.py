"""keyfold's own array. The class lives in the extension module; _tensor.pyi has its types."""

from typing import Any

from ._core import Tensor
from ._printing import to_string
from ._spec import dtype_named

__all__ = ["Tensor"]


def _reduce(tensor: Any) -> tuple[Any, ...]:
    """Serve `pickle` and `copy`."""
    if tensor.ndim == 0 and tensor.size == 0:  # No storage.
        return Tensor, ()
    return restore_tensor, (tensor.to(device="cpu").numpy(), tensor.device)


def restore_tensor(array: Any, device: str) -> Any:
    return Tensor(array).to(device=device)


Tensor.__module__ = "keyfold"
Tensor.__repr__ = to_string
Tensor.__reduce__ = _reduce
Tensor.dtype = property(lambda tensor: dtype_named(tensor._dtype_name))
