"""Hands arrays to the extension module's printer, without converting what it will not show."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._adapters import Array, adapter_of
from .options import Options, current_options

Excerpt = tuple[Array | None, Sequence[int] | None]
"""An array and None; or the elements that are shown of an array, and its whole shape."""

NO_STORAGE: Excerpt = (None, None)


def end_slices(length: int, shown: int) -> list[slice]:
    """Return the parts of an axis that are shown."""
    if shown == length:
        return [slice(0, length)]
    return [slice(0, shown // 2), slice(length - shown // 2, length)]


def read_ends(
    array: Any,
    shape: Sequence[int],
    shown: Sequence[int],
    concatenate: Callable[..., Array] = np.concatenate,
    index: tuple[slice, ...] = (),
) -> Array:
    """Return the shown elements of anything that can be sliced."""
    axis = len(index)
    if axis == len(shape):
        return array[index]
    ends = [
        read_ends(array, shape, shown, concatenate, (*index, end))
        for end in end_slices(shape[axis], shown[axis])
    ]
    return concatenate(ends, axis) if len(ends) > 1 else ends[0]


class Printable(abc.ABC):
    """One of keyfold's own types, which hands its parts to a Printer."""

    @abc.abstractmethod
    def _to_string(self, prefix: str) -> str: ...

    def __repr__(self) -> str:
        return self._to_string("Tensor")


class Printer(NamedTuple):
    prefix: str
    options: Options
    stop_gradient: bool

    @classmethod
    def current(cls, prefix: str = "Tensor", requires_grad: bool = False) -> "Printer":
        return cls(prefix, current_options(), not requires_grad)

    def shown_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(_core.shown_shape(shape, self.options))

    def excerpt(self, x: Array) -> Excerpt:
        return adapter_of(x).excerpt(x, self)

    def cut(self, x: Array, concatenate: Callable[..., Array]) -> Array:
        return read_ends(x, x.shape, self.shown_shape(x.shape), concatenate)

    def dense(self, excerpt: Excerpt) -> str:
        return str(_core.print_dense(self, excerpt))

    def coo(self, shape: Sequence[int], indices: Excerpt, values: Array) -> str:
        parts = {"indices": indices, "values": self.excerpt(values)}
        return str(_core.print_sparse(self, shape, parts))

    def csr(self, shape: Sequence[int], crows: Array, cols: Array, values: Array) -> str:
        parts = {"crows": (crows, None), "cols": (cols, None), "values": self.excerpt(values)}
        return str(_core.print_sparse(self, shape, parts))

    def selected_rows(self, rows: Array, values: Array) -> str:
        return str(_core.print_selected_rows(self, rows, self.excerpt(values)))
