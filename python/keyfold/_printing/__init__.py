"""Tensors as text, in Paddle's layout."""

from typing import Any

import numpy as np

from .._arrays import is_instance
from .._sparse import COO, CSR, SelectedRows
from . import pytorch
from .options import printoptions, set_printoptions
from .printer import Printer, read_ends

__all__ = ["printoptions", "set_printoptions", "to_string"]


def to_string(x: Any, prefix: str = "Tensor") -> str:
    """Return an array as text, in Paddle's layout. A summary reads only what it shows.

    Args:
        x: A NumPy, PyTorch, JAX or CuPy array, a SciPy or PyTorch sparse one, one of keyfold's
            own, or a list. A DTensor must be printed by all ranks of its mesh together.
        prefix: The word before the opening bracket.
    """
    printer = Printer.current(prefix, getattr(x, "requires_grad", False))
    if isinstance(x, COO | CSR | SelectedRows):
        return _own_sparse(x, Printer.current(prefix, getattr(x.values, "requires_grad", False)))
    if is_instance(x, "torch", "Tensor"):
        return pytorch.to_string(x, printer)
    if hasattr(x, "tocoo"):
        return _scipy_sparse(x, printer)
    if x is None:
        raise TypeError("to_string: x is None; pass an array")
    return printer.dense(printer.excerpt(x))


def _own_sparse(x: COO | CSR | SelectedRows, printer: Printer) -> str:
    if isinstance(x, SelectedRows):
        return printer.selected_rows(x.rows, x.values)
    if isinstance(x, CSR):
        return printer.csr(x.shape, x.crows, x.cols, x.values)
    return printer.coo(x.shape, printer.excerpt(x.indices), x.values)


def _scipy_sparse(x: Any, printer: Printer) -> str:
    if x.format == "csr" and x.ndim == 2:
        return printer.csr(x.shape, x.indptr, x.indices[: x.nnz], x.data[: x.nnz])
    x = x.tocoo(copy=False)
    coords = x.coords if hasattr(x, "coords") else (x.row, x.col)
    # SciPy keeps each axis's coordinates apart, so they are cut before they are stacked.
    shape = (len(coords), x.nnz)
    shown = printer.shown_shape(shape)
    columns = np.stack([read_ends(axis, shape[1:], shown[1:]) for axis in coords])
    return printer.coo(x.shape, (read_ends(columns, columns.shape, shown), shape), x.data)
