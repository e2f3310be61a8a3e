"""Tensors as text, in Paddle's layout."""

from typing import Any

import numpy as np

from .._adapters import adapter_of
from .options import printoptions, set_printoptions
from .printer import Printable, Printer, read_ends

__all__ = ["printoptions", "set_printoptions", "to_string"]


def to_string(x: Any, prefix: str = "Tensor") -> str:
    """Return an array as text, in Paddle's layout. A summary reads only what it shows.

    Args:
        x: An array of any framework, a sparse one of SciPy, PyTorch or Paddle, one of keyfold's
            own, or a list. A DTensor must be printed by all ranks of its mesh together.
        prefix: The word before the opening bracket.

    Returns:
        The text, without a final newline.

    Raises:
        TypeError: `x` is no array of a type that keyfold has.

    Examples:
        >>> print(kf.to_string([1, 20]))
        Tensor(shape=[2], dtype=int64, place=Place(cpu), stop_gradient=True,
               [1 , 20])
    """
    if isinstance(x, Printable):
        return x._to_string(prefix)
    printer = Printer.current(prefix, getattr(x, "requires_grad", False))
    if hasattr(x, "tocoo"):
        return _scipy_sparse(x, printer)
    if x is None:
        raise TypeError("to_string: x is None; pass an array")
    return adapter_of(x).to_string(x, printer)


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
