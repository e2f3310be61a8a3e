"""COO, CSR and SelectedRows.

Each shares the arrays that it is given, after checking them. Entries may come in any order, and may
name a place twice.
"""

import abc
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._adapters import Array, adapter_named, adapter_of, is_instance
from .._printing.printer import Printable, Printer
from . import parts

_Format = TypeVar("_Format", bound="_Sparse")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class _Sparse(Printable):
    def _set(self, *values: Any) -> None:
        for field, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, field.name, value)

    @classmethod
    def _unchecked(cls: type[_Format], *values: Any) -> _Format:
        made = cls.__new__(cls)
        made._set(*values)
        return made

    @classmethod
    @abc.abstractmethod
    def _converted(cls: type[_Format], other: "_Sparse") -> _Format: ...

    @classmethod
    def from_scipy(cls: type[_Format], array: Any) -> _Format:
        """Convert a SciPy sparse array or matrix of any format."""
        if not hasattr(array, "tocoo"):
            raise TypeError(
                f"from_scipy: array is of type {type(array).__name__}; pass a SciPy sparse array"
            )
        if array.format == "csr" and array.ndim == 2:
            stored = slice(array.nnz)
            return cls._converted(
                CSR(array.indptr, array.indices[stored], array.data[stored], array.shape)
            )
        coo = array.tocoo(copy=False)
        return cls._converted(COO(np.stack(coo.coords), coo.data, coo.shape))

    @classmethod
    def from_torch(cls: type[_Format], tensor: Any) -> _Format:
        """Convert a PyTorch sparse tensor of any layout."""
        if not is_instance(tensor, "torch", "Tensor") or "sparse" not in str(tensor.layout):
            came = getattr(tensor, "layout", type(tensor).__name__)
            raise TypeError(f"from_torch: tensor is {came}; pass a sparse PyTorch tensor")
        return cls._from_framework(tensor)

    @classmethod
    def from_paddle(cls: type[_Format], tensor: Any) -> _Format:
        """Convert a Paddle sparse tensor: COO, CSR, or the gradient of a sparse embedding."""
        is_tensor = is_instance(tensor, "paddle", "Tensor")
        if not (is_tensor and (tensor.is_sparse() or tensor.is_selected_rows())):
            came = "dense" if is_tensor else f"of type {type(tensor).__name__}"
            raise TypeError(f"from_paddle: tensor is {came}; pass a sparse Paddle tensor")
        return cls._from_framework(tensor)

    @classmethod
    def _from_framework(cls: type[_Format], tensor: Any) -> _Format:
        layout, arrays = adapter_of(tensor).sparse_parts(tensor)
        if layout == "rows":
            return cls._converted(SelectedRows(*arrays))
        own: Any = CSR if layout == "csr" else COO
        return cls._converted(own(*arrays, tensor.shape))

    @abc.abstractmethod
    def to_coo(self) -> "COO":
        """Return the same entries, duplicates included, as a COO."""

    def to_dense(self, fill: complex | None = None) -> Array:
        """Sum the entries into a dense array. A place without one holds `fill`, by default 0."""
        coo = self.to_coo()
        positions, count, reduce = _core.sparse.densify(coo)
        ids = parts.indices_like(coo.values, positions, positions)
        return parts.reduce_by(coo.values, ids, count, reduce, fill).reshape(coo.shape)

    def to_csr(self, reduce: str = "sum") -> "CSR":
        """Return the matrix with ascending columns, its duplicates merged as by `COO.coalesce`."""
        coo = self.to_coo()
        crows, cols, merging = _core.sparse.compress(coo, reduce)
        values = parts.merged(coo._elements(), *merging)
        return CSR._unchecked(coo._like_indices(crows), coo._like_indices(cols), values, coo.shape)

    def to_selected_rows(self, reduce: str = "sum") -> "SelectedRows":
        """Return the rows that have an entry, ascending, duplicates merged as by `COO.coalesce`."""
        coo = self.to_coo().coalesce(reduce)
        height = coo.shape[0]
        if coo.indices.shape[0] == 1:
            return SelectedRows._unchecked(coo.indices.reshape(coo._entries), coo.values, height)
        rows, entries = _core.sparse.ranked_rows(coo)
        values = parts.picked(coo.values, entries).reshape((rows.size, *coo.shape[1:]))
        return SelectedRows._unchecked(coo._like_indices(rows), values, height)

    def to_scipy(self) -> Any:
        """Return a copy as a SciPy `coo_array`."""
        import scipy.sparse

        coo = self.to_coo()
        coords = tuple(parts.to_numpy(_core.sparse.indices_of_elements(coo)))
        return scipy.sparse.coo_array((parts.to_numpy(coo.values).ravel(), coords), coo.shape)

    def to_torch(self) -> Any:
        """Return a PyTorch sparse COO tensor."""
        coo = self.to_coo()
        return adapter_named("torch").make_sparse("coo", (coo.indices, coo.values), coo.shape)

    def to_paddle(self) -> Any:
        """Return a Paddle sparse COO tensor. Paddle's operators need the duplicates summed."""
        coo = self.to_coo().coalesce()
        return adapter_named("paddle").make_sparse("coo", (coo.indices, coo.values), coo.shape)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class COO(_Sparse):
    """A sparse tensor whose entry `i` is the block `values[i]`, at `indices[:, i]`.

    It shares the arrays that it is given. Entries may come in any order, and may repeat a place.

    Args:
        indices: Integers shaped `(k, n)`: coordinates along the first `k` axes.
        values: Shaped `(n, *shape[k:])`.
        shape: That of the dense tensor.

    Raises:
        IndexError: An index lies outside the shape.
        TypeError: A type or device is wrong.
        ValueError: The arrays' shapes do not fit together.

    Examples:
        >>> kf.COO([[2, 0, 2]], [5, 1, 2], (4,)).to_dense()
        array([1, 0, 7, 0])
    """

    indices: Array
    values: Array
    shape: tuple[int, ...]

    def __init__(self, indices: Array, values: Array, shape: Sequence[int]) -> None:
        places, data, lengths = _core.sparse.check_coo(indices, values, shape)
        self._set(
            parts.kept_indices(values, indices, places), parts.kept_values(values, data), lengths
        )

    def coalesce(self, reduce: str = "sum") -> "COO":
        """Return one entry for each place, in row-major order.

        Duplicates are reduced as by `segment_reduce`, in input order, except that bools stay bools
        in a sum. With "none" the last one wins.
        """
        indices, merging = _core.sparse.coalesce(self, reduce)
        values = parts.merged(self.values, *merging)
        return COO._unchecked(self._like_indices(indices), values, self.shape)

    def to_coo(self) -> "COO":
        return self

    @classmethod
    def _converted(cls, other: _Sparse) -> "COO":
        return other.to_coo()

    def _to_string(self, prefix: str) -> str:
        printer = _printer(prefix, self.values)
        return printer.coo(self.shape, printer.excerpt(self.indices), self.values)

    @property
    def _entries(self) -> tuple[int]:
        return (self.indices.shape[1],)

    def _elements(self) -> Array:
        return self.values.reshape((math.prod(self.values.shape),))

    def _like_indices(self, indices: Any) -> Array:
        return parts.indices_like(self.values, self.indices, indices)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class CSR(_Sparse):
    """A matrix whose row `r` holds `values[i]` at `cols[i]`, for `crows[r] <= i < crows[r + 1]`.

    It shares the arrays that it is given. A row's columns may come in any order, and may repeat.

    Args:
        crows: Where each row starts, and where the last one ends.
        cols: Each entry's column.
        values: Each entry's value.
        shape: The numbers of rows and columns.

    Raises:
        IndexError: An index lies outside the shape.
        TypeError: A type or device is wrong.
        ValueError: The arrays' shapes do not fit together.

    Examples:
        >>> kf.CSR([0, 2], [2, 0], [5, 1], (1, 3)).to_dense()
        array([[1, 0, 5]])
    """

    crows: Array
    cols: Array
    values: Array
    shape: tuple[int, int]

    def __init__(self, crows: Array, cols: Array, values: Array, shape: Sequence[int]) -> None:
        starts, columns, data, lengths = _core.sparse.check_csr(crows, cols, values, shape)
        self._set(
            parts.kept_indices(values, crows, starts),
            parts.kept_indices(values, cols, columns),
            parts.kept_values(values, data),
            lengths,
        )

    def to_coo(self) -> COO:
        indices = _core.sparse.expand(self.crows, self.cols, self.values, self.shape)
        return COO._unchecked(
            parts.indices_like(self.values, self.cols, indices), self.values, self.shape
        )

    def to_scipy(self) -> Any:
        """Return a copy as a SciPy `csr_array`."""
        import scipy.sparse

        arrays = tuple(map(parts.to_numpy, (self.values, self.cols, self.crows)))
        return scipy.sparse.csr_array(arrays, self.shape)

    def to_torch(self) -> Any:
        """Return a PyTorch sparse CSR tensor. It needs columns sorted and duplicates summed."""
        return self._to_framework("torch")

    def to_paddle(self) -> Any:
        """Return a Paddle sparse CSR tensor, with columns sorted and duplicates summed."""
        return self._to_framework("paddle")

    def _to_framework(self, name: str) -> Any:
        csr = self.to_csr()
        return adapter_named(name).make_sparse("csr", (csr.crows, csr.cols, csr.values), self.shape)

    def _to_string(self, prefix: str) -> str:
        return _printer(prefix, self.values).csr(self.shape, self.crows, self.cols, self.values)

    @classmethod
    def _converted(cls, other: _Sparse) -> "CSR":
        return other if isinstance(other, CSR) else other.to_csr()


@dataclass(frozen=True, init=False, repr=False, eq=False)
class SelectedRows(_Sparse):
    """A tensor of `height` rows, of which row `rows[i]` is `values[i]`, and the others are 0.

    It shares the arrays that it is given. Rows may come in any order, and may repeat.

    Args:
        rows: A vector of row numbers.
        values: One row for each of them.
        height: The length of the dense tensor's first axis.

    Raises:
        IndexError: An index lies outside the shape.
        TypeError: A type or device is wrong.
        ValueError: The arrays' shapes do not fit together.

    Examples:
        >>> sums = kf.segment_reduce([5, 1, 2], [10**9, 3, 10**9], sparse=True)
        >>> sums.rows.tolist(), sums.values.tolist(), sums.height
        ([3, 1000000000], [1, 7], 1000000001)
    """

    rows: Array
    values: Array
    height: int

    def __init__(self, rows: Array, values: Array, height: int) -> None:
        ids, data, length = _core.sparse.check_selected_rows(rows, values, height)
        self._set(parts.kept_indices(values, rows, ids), parts.kept_values(values, data), length)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense tensor."""
        return (self.height, *self.values.shape[1:])

    def to_coo(self) -> COO:
        return COO._unchecked(self.rows.reshape((1, self.rows.shape[0])), self.values, self.shape)

    @classmethod
    def _converted(cls, other: _Sparse) -> "SelectedRows":
        return other.to_selected_rows()

    def _to_string(self, prefix: str) -> str:
        return _printer(prefix, self.values).selected_rows(self.rows, self.values)


def _printer(prefix: str, values: Array) -> Printer:
    return Printer.current(prefix, getattr(values, "requires_grad", False))
