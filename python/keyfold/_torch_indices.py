"""What the PyTorch adapters need to know about an index tensor."""

import torch
from torch import Tensor


def check_integers(where: str, argument: str, index: Tensor) -> None:
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise TypeError(f"{where}: {argument} is {index.dtype}; it must have an integer type")


def varying_axes(index: Tensor) -> list[int]:
    """Return the axes along which `index` is not merely expanded."""
    steps = enumerate(zip(index.shape, index.stride(), strict=True))
    return [axis for axis, (length, stride) in steps if length > 1 and stride != 0]


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """View a vector so that it broadcasts along `axis` of a tensor of that rank."""
    return vector.view([len(vector) if each == axis else 1 for each in range(rank)])


def extremes(index: Tensor) -> tuple[int, int]:
    """Return the lowest and the highest index; 0 and -1 if there is none."""
    if index.numel() == 0:
        return 0, -1
    low, high = torch.aminmax(index)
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
