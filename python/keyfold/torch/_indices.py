"""What the PyTorch adapters need to know about an index tensor."""

import torch
from torch import Tensor


def check_integers(where: str, argument: str, index: Tensor) -> None:
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise TypeError(f"{where}: {argument} is {index.dtype}; it must have an integer type")


def resized(shape: tuple[int, ...], dim: int, length: int) -> tuple[int, ...]:
    return (*shape[:dim], length, *shape[dim + 1 :])


def unexpanded(index: Tensor, dim: int) -> Tensor:
    """View `index` with length 1 on each axis but `dim` along which it is only expanded."""
    strides = index.stride()
    if 0 not in strides:
        return index
    lengths = enumerate(index.shape)
    shape = [n if strides[axis] or axis == dim else min(n, 1) for axis, n in lengths]
    return index.as_strided(shape, strides)


def extremes(index: Tensor) -> tuple[int, int]:
    """Return the lowest and the highest index; 0 and -1 if there is none."""
    if index.numel() == 0:
        return 0, -1
    ends = torch.aminmax(index)
    low, high = ends if index.is_cpu else torch.stack(ends).tolist()  # A GPU is waited for once.
    return int(low), int(high)


def identity(reduce: str, dtype: torch.dtype) -> bool | float:
    """Return the start that leaves a "sum", "prod", "min" or "max" unchanged."""
    if reduce in ("sum", "prod"):
        return int(reduce == "prod")
    if dtype == torch.bool:
        return reduce == "min"
    if dtype.is_floating_point:
        return torch.inf if reduce == "min" else -torch.inf
    return int(torch.iinfo(dtype).max if reduce == "min" else torch.iinfo(dtype).min)
