"""A tensor with NumPy's arithmetic, for the derivative rules.

A framework's operators have too many habits of their own to give PyTorch's bits. Paddle's, for one,
lose the sign of zero beside a Python number, and cannot select 16-bit floats on the CPU. So they
only ever get non-empty tensors of one common type.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._adapters import Array
from .framework import Arithmetic, is_inexact

_MOVED_AS = {
    **dict.fromkeys(("float16", "bfloat16"), "float32"),
    **dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16", "uint32"), "int64"),
}
"""The wider types in which values are selected and stacked."""


def promoted(a: str, b: str) -> str:
    """As in PyTorch, an integer does not widen a float."""
    if is_inexact(a) != is_inexact(b):
        return a if is_inexact(a) else b
    return a if a == b else np.promote_types(_MOVED_AS.get(a, a), _MOVED_AS.get(b, b)).name


def computed(
    function: Callable[..., Array], operands: Sequence["Operand"], shape: Sequence[int], dtype: str
) -> "Operand":
    """Apply a function to their tensors, if its result of that shape and type has any element."""
    first = operands[0]
    if 0 in shape:
        return first.zeros(shape, dtype)
    return first.holding(first.library.apply(function, *[each.tensor for each in operands]))


def moved(
    function: Callable[..., Array], operands: Sequence["Operand"], shape: Sequence[int]
) -> "Operand":
    """Apply a function that only arranges the values of Operands of one type."""
    wide = [each.movable() for each in operands]
    return computed(function, wide, shape, wide[0].dtype).astype(operands[0].dtype)


def _binary(function: Callable[[Array, Array], Array], dtype: str | None = None) -> Any:
    def method(self: "Operand", other: Any) -> "Operand":
        a, b = self.matched(self, other)
        return computed(function, (a, b), np.broadcast_shapes(a.shape, b.shape), dtype or a.dtype)

    return method


class Operand:
    def __init__(
        self, library: Arithmetic, tensor: Array, plan: Any = None, product: Any = None
    ) -> None:
        self.library, self.tensor = library, tensor
        self.plan = plan
        """The extension's Plan, if these are its keys."""
        self.product = product
        """The extension's Plan with rows, if these are its keys or its rows."""
        self.shape = tuple(tensor.shape)
        self.ndim = len(self.shape)
        self.dtype = library.dtype_name(tensor.dtype)

    def holding(self, tensor: Array) -> "Operand":
        return Operand(self.library, tensor)

    def zeros(self, shape: Sequence[int], dtype: str) -> "Operand":
        return self.holding(self.library.zeros(shape, dtype, self.tensor))

    def matched(self, *values: Any) -> list["Operand"]:
        """Return Operands and Python numbers as Operands of one type."""
        dtype = self.dtype
        for value in values:
            dtype = promoted(dtype, value.dtype) if isinstance(value, Operand) else dtype
        return [
            value.astype(dtype) if isinstance(value, Operand) else self._number(value, dtype)
            for value in values
        ]

    def _number(self, value: float, dtype: str) -> "Operand":
        return self.holding(self.library.own(_core.Tensor(value).to(dtype), self.tensor))

    def astype(self, dtype: str) -> "Operand":
        if dtype == self.dtype:
            return self
        if 0 in self.shape:
            return self.zeros(self.shape, dtype)
        return self.holding(self.library.astype(self.tensor, dtype))

    def movable(self) -> "Operand":
        return self.astype(_MOVED_AS.get(self.dtype, self.dtype))

    def reshape(self, shape: Sequence[int]) -> "Operand":
        lengths = tuple(shape)
        if lengths == self.shape:
            return self
        if 0 in lengths:
            return self.zeros(lengths, self.dtype)
        return self.holding(self.tensor.reshape(lengths))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Operand":
        if shape == self.shape:
            return self
        broadcast_to = self.library.functions.broadcast_to
        return computed(lambda tensor: broadcast_to(tensor, shape), [self], shape, self.dtype)

    def __getitem__(self, key: Any) -> "Operand":
        """Take integers, None, and slices that run forward."""
        shape = np.shape(np.broadcast_to(False, self.shape)[key])
        if math.prod(shape) == math.prod(self.shape):
            return self.reshape(shape)
        return moved(lambda tensor: tensor[key], [self], shape)

    def __iter__(self) -> Iterator["Operand"]:
        # Indexing would cost a whole gradient for each row.
        if 0 in self.shape:
            return (self[row] for row in range(self.shape[0]))
        rows = self.library.unbind(self.movable().tensor)
        return (self.holding(row).astype(self.dtype) for row in rows)

    __add__ = _binary(operator.add)
    __sub__ = _binary(operator.sub)
    __mul__ = __rmul__ = _binary(operator.mul)
    __truediv__ = _binary(operator.truediv)
    __mod__ = _binary(operator.mod)
    __and__ = _binary(operator.and_)
    __or__ = _binary(operator.or_)
    __lt__ = _binary(operator.lt, "bool")
    __le__ = _binary(operator.le, "bool")
    __gt__ = _binary(operator.gt, "bool")
    __ge__ = _binary(operator.ge, "bool")

    def __eq__(self, other: Any) -> Any:
        return (self <= other) & (self >= other)  # Paddle's own takes close floats for equal.

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __neg__(self) -> "Operand":
        return self * -1

    def __invert__(self) -> "Operand":
        return computed(operator.invert, [self], self.shape, self.dtype)
