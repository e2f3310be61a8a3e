"""Softmax, logsumexp and standard deviation by index."""

import math

import torch
from torch import Tensor

from ...torch._watching import is_exporting_onnx
from ._library import scriptable
from ._reductions import deliver, fold, mean
from ._segments import Segments

_STD_EPSILON = 1e-6  # The original adds it to the divisor.


@scriptable
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """Return the softmax among the elements that share an index along `dim`."""
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.scatter_softmax(src, index, dim, dim_size)
    _check_floats("scatter_softmax", src)
    segments = Segments.of_index(
        "scatter_softmax", src, index, dim, None, dim_size, shows_size=False
    )
    return segments.softmax(src)


@scriptable
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """Return the logarithm of `scatter_softmax`, with `eps` added to each sum of exponentials."""
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.scatter_log_softmax(src, index, dim, eps, dim_size)
    _check_floats("scatter_log_softmax", src)
    segments = Segments.of_index(
        "scatter_log_softmax", src, index, dim, None, dim_size, shows_size=False
    )
    _, centered, log_totals = _centered(segments, src, eps)
    return (centered - segments.gather(log_totals)).to(src.dtype)


@scriptable
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """Return the logarithm of each sum of exponentials, `out`'s included; 0 in place of -inf."""
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.scatter_logsumexp(src, index, dim, out, dim_size, eps)
    _check_floats("scatter_logsumexp", src)
    segments = Segments.of_index("scatter_logsumexp", src, index, dim, out, dim_size)
    shifts, _, log_totals = _centered(segments, src, eps)
    result = shifts + log_totals
    if out is not None:
        result = _logaddexp(out.to(result.dtype, copy=True), result)
    return deliver(result.masked_fill(result == -math.inf, 0).to(src.dtype), out)


@scriptable
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Return each standard deviation; 0 for fewer than two elements.

    `out` is where the sum of squared deviations starts, and where the result goes.
    """
    if torch.jit.is_scripting():
        return torch.ops.keyfold_scatter.scatter_std(src, index, dim, out, dim_size, unbiased)
    segments = Segments.of_index("scatter_std", src, index, dim, out, dim_size)
    wide = src.to(torch.promote_types(src.dtype, torch.float32))
    deviations = wide - segments.gather(mean(segments, wide, None, "floor"))
    start = None if out is None else out.to(wide.dtype)
    squares = fold(segments, deviations * deviations, "sum", start)
    sizes = (segments.sizes() - int(unbiased)).clamp(min=1)
    variances = squares / (sizes.to(wide.dtype) + _STD_EPSILON)
    # The root has no derivative at 0, where a lone element would get a gradient of NaN.
    flat = variances == 0
    result = variances.masked_fill(flat, 1).sqrt().masked_fill(flat, 0)
    return deliver(result.to(src.dtype) if src.is_floating_point() else result, out)


def _check_floats(where: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{where}: src is {src.dtype}; it must have a floating-point type")


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    if not is_exporting_onnx():
        return torch.logaddexp(a, b)
    # The exporter's own form overflows.
    return torch.maximum(a, b) + (-(a - b).abs().masked_fill(a == b, 0)).exp().log1p()


def _centered(segments: Segments, src: Tensor, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return each segment's shift, the shifted values, and log(sum of their exponentials + eps)."""
    wide = src.to(torch.promote_types(src.dtype, torch.float32))
    shifts = segments.reduce(wide.detach(), "max").nan_to_num(0, 0, 0)
    centered = wide - segments.gather(shifts)
    log_totals = segments.reduce(centered, "logsumexp")
    # A sum that is not 0 is at least 1, so a smaller `eps` would be rounded away.
    if eps >= torch.finfo(wide.dtype).eps / 2:
        empty = log_totals == -math.inf
        padded = _logaddexp(log_totals.masked_fill(empty, 0), wide.new_full((), math.log(eps)))
        log_totals = padded.masked_fill(empty, -math.inf)
    return shifts, centered, log_totals
