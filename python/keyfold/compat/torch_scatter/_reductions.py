"""The reductions by torch_scatter's conventions. One that is given `out` starts from it."""

import torch
from torch import Tensor

from ..._scatter import gather_elements
from ...torch._watching import is_exporting_onnx
from ._segments import Segments
from ._tracing import may_be_differentiated


def deliver(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else out.copy_(result)


def check_reduce(where: str, reduce: str, allowed: tuple[str, ...]) -> str:
    if reduce not in allowed:
        raise ValueError(f"{where}: reduce is {reduce!r}; use one of {', '.join(allowed)}")
    return {"add": "sum", "mul": "prod"}.get(reduce, reduce)


def fold(segments: Segments, src: Tensor, reduce: str, start: Tensor | None) -> Tensor:
    """Return the "sum" or "prod", in the type of `src`."""
    if start is None:
        return segments.reduce(src, reduce).to(src.dtype)
    # The caller overwrites `start`, which the gradient of a product needs.
    keeps_start = reduce == "prod" and (may_be_differentiated(src) or may_be_differentiated(start))
    return segments.fold_onto(start.clone() if keeps_start else start, src, reduce)


def mean(segments: Segments, src: Tensor, start: Tensor | None, rounding: str) -> Tensor:
    """Return the mean; that of integers is an integer, rounded by "floor" or "trunc"."""
    is_integer = not (src.is_floating_point() or src.is_complex())
    if start is None and not is_integer:
        return segments.reduce(src, "mean")
    wide = torch.int64 if is_integer else torch.promote_types(src.dtype, torch.float32)
    totals = fold(segments, src.to(wide), "sum", None if start is None else start.to(wide))
    sizes = segments.sizes().clamp(min=1)
    return (_quotient(totals, sizes, rounding) if is_integer else totals / sizes).to(src.dtype)


def _quotient(totals: Tensor, sizes: Tensor, rounding: str) -> Tensor:
    if not is_exporting_onnx():
        return totals.div(sizes, rounding_mode=rounding)
    # The exporter would take `div` through float32.
    floors = totals // sizes
    return floors if rounding == "floor" else floors + ((totals < 0) & (floors * sizes != totals))


def extreme(
    segments: Segments, src: Tensor, reduce: str, start: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return each "min" or "max" and its position, which alone gets the gradient."""
    length = src.shape[segments.dim]
    positions = segments.positions(src, reduce)
    values = gather_elements(src, positions, axis=segments.dim, invalid="drop")
    if start is None:
        return values, positions
    stays = start <= values if reduce == "min" else start >= values
    stays = stays | (start != start) | (positions == length)
    return torch.where(stays, start, values), positions.masked_fill(stays, length)


def reduce_values(
    segments: Segments, src: Tensor, reduce: str, start: Tensor | None, rounding: str
) -> Tensor:
    if reduce == "mean":
        return mean(segments, src, start, rounding)
    if reduce in ("sum", "prod"):
        return fold(segments, src, reduce, start)
    if start is None and not may_be_differentiated(src):
        return segments.reduce(src, reduce)
    return extreme(segments, src, reduce, start)[0]
