"""Keeps PyTorch Geometric's models scriptable once they call this package.

TorchScript cannot compile keyfold's operators. It can call back into Python, but then knows no
default arguments, so each function that those models use gets a form that passes them all.
"""

import torch
from torch import Tensor

from . import _csr, _scatter


def prepare() -> None:
    if not hasattr(torch.jit, "ignore"):
        return
    for function, scriptable in [
        (_scatter.scatter, scatter),
        (_scatter.scatter_max, scatter_max),
        (_csr.segment_csr, segment_csr),
    ]:
        vars(function)["__prepare_scriptable__"] = lambda form=scriptable: form
    for function in (_call_scatter, _call_scatter_max, _call_segment_csr):
        torch.jit.ignore(function)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return _call_scatter(src, index, dim, out, dim_size, reduce)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return _call_scatter_max(src, index, dim, out, dim_size)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    return _call_segment_csr(src, indptr, out, reduce)


def _call_scatter(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str
) -> Tensor:
    return _scatter.scatter(src, index, dim, out, dim_size, reduce)


def _call_scatter_max(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> tuple[Tensor, Tensor]:
    return _scatter.scatter_max(src, index, dim, out, dim_size)


def _call_segment_csr(src: Tensor, indptr: Tensor, out: Tensor | None, reduce: str) -> Tensor:
    return _csr.segment_csr(src, indptr, out, reduce)
