"""Elementwise steps of gradients, each rounded the same way on every device and thread count."""

import torch
from torch import Tensor

from .library import sealed


def accumulator(*dtypes: torch.dtype) -> torch.dtype:
    widest = torch.float32
    for dtype in dtypes:
        widest = torch.promote_types(widest, dtype)
    return widest


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert a gradient to its input's type. A real input takes the real part."""
    return (values.real if values.is_complex() and not dtype.is_complex else values).to(dtype)


def times(a: Tensor, b: Tensor) -> Tensor:
    """Multiply. PyTorch's complex product rounds differently inside and outside its vectors."""
    if not a.is_complex():
        return a * b
    return torch.complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def mark_ties(extremes: Tensor, values: Tensor) -> Tensor:
    """Overwrite each value's minimum or maximum with 1 if the value ties for it, else with 0.

    Any NaN has become the extreme. Comparing in place is several times as fast as making bools.
    """
    values = values.detach()
    return extremes.eq_(values).add_(values.clone().ne_(values))


@sealed(
    "share(Tensor values, Tensor counts) -> Tensor",
    lambda values, _: values.new_empty(values.shape),
)
def share(values: Tensor, counts: Tensor) -> Tensor:
    """Divide by counts that broadcast. A count of 0 acts as 1, since nothing takes that share."""
    divisors = counts.clamp(min=1).to(values.real.dtype)
    if values.is_complex():
        return torch.complex(values.real / divisors, values.imag / divisors).contiguous()
    return (values / divisors).contiguous()
